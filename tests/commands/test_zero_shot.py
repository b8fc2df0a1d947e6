"""An NLI model as a classifier of single texts."""

import re

import pytest
import spacy
import transformers

import spacy_selective as api
from spacy_selective import SelectiveError

from .. import tiny

TEMPLATE = "w9 {} w8"
OPTIONS = {"zero_shot": TEMPLATE, "sts_model": "none"}
TEXTS = ["w1 w2 maybe", "w3 " * 100]


def rows(labels):
    return [
        {"text": row["text"], "label": labels[at % len(labels)]}
        for at, row in enumerate(tiny.texts(30))
    ]


@pytest.mark.parametrize("order", [tiny.NLI, tiny.NLI[::-1], ("entailment", "not_entailment")])
@pytest.mark.parametrize("tags", [False, True])
def test_its_probabilities_are_those_of_transformers(order, tags, tmp_path):
    model = tiny.save_model(
        tmp_path / "nli", labels=order, label2id={k: at for at, k in enumerate(order)}
    )
    data = rows([["yes", "no"], ["w4"]] if tags else ["yes", "no", "w4"])
    api.calibrate(
        model, data, tmp_path / "out", describe=["W4=w5 w6"], long_texts="truncate", **OPTIONS
    )
    peer = transformers.pipeline("zero-shot-classification", model)
    for doc in spacy.load(tmp_path / "out").pipe(TEXTS):
        found = peer(
            doc.text, ["yes", "no", "w5 w6"], hypothesis_template=TEMPLATE, multi_label=tags
        )
        expected = {
            "w4" if k == "w5 w6" else k: v
            for k, v in zip(found["labels"], found["scores"], strict=True)
        }
        assert doc.cats == pytest.approx(expected, abs=1e-5)
        assert (doc._.truncated, doc._.tags is not None) == (len(doc) > 50, tags)


def test_another_template_or_description_ends_the_selector(nli, tmp_path):
    api.calibrate(nli, rows(["yes", "no"]), tmp_path / "out", **OPTIONS)
    for change in ({"template": "w1 {}"}, {"descriptions": ["w1", "w2"]}):
        with pytest.raises(SelectiveError, match="another template"):
            spacy.load(tmp_path / "out", config={"components": {"selective_zero_shot": change}})
    with pytest.raises(SelectiveError, match="and not maybe"):
        api.evaluate(tmp_path / "out", rows(["yes", "maybe"]), tmp_path / "report")
    api.calibrate(tmp_path / "out", rows(["yes", "no"]), tmp_path / "same", sts_model="none")
    api.calibrate(
        tmp_path / "out", rows(["yes", "no"]), tmp_path / "new", **OPTIONS | {"zero_shot": "w1 {}"}
    )
    first, same, new = (
        spacy.load(tmp_path / folder)("w2").cats for folder in ("out", "same", "new")
    )
    assert first == same != new


def test_labels_can_be_renamed_and_left_out_of_scope(nli, tmp_path):
    options = OPTIONS | {"describe": {"yes": "w1", "no": "w2"}, "label_map": ["1=yes,0=no"]}
    api.calibrate(nli, rows([0, 1, "other"]), tmp_path / "out", unknown_labels="wrong", **options)
    assert set(spacy.load(tmp_path / "out")("w2").cats) == {"yes", "no"}


def test_what_cannot_work_is_refused(nli, model, tmp_path):
    plain, data = tiny.save_model(tmp_path / "plain", labels=("good", "bad")), rows(["yes", "no"])
    (tmp_path / "setfit").mkdir()
    for name, content in (("config.json", "{}"), ("model_head.pkl", "")):
        (tmp_path / "setfit" / name).write_text(content)
    for source, given, options, message in (
        (nli, data, {}, 'pass zero_shot="This text is about {}."'),
        (nli, data, {"zero_shot": "This is"}, "needs one {}"),
        (nli, data, {"zero_shot": "{label}"}, "needs one {}"),
        (plain, data, OPTIONS, "needs one called entailment"),
        (model, data, OPTIONS, "holds no single Hugging Face model"),
        (nli, rows([0, 1]), OPTIONS, "describe="),
        (nli, data, OPTIONS | {"describe": ["yes"]}, "not LABEL=TEXT"),
        (plain, data, {"describe": ["yes=w1"]}, "belongs to zero_shot"),
        (nli, tiny.pairs(9), OPTIONS, "takes texts"),
        (tmp_path / "setfit", data, {}, "docs/other-models.md"),
    ):
        with pytest.raises(SelectiveError, match=re.escape(message)):
            api.calibrate(source, given, tmp_path / "out", **options)


def test_dollars_survive_the_config(nli, tmp_path):
    options = OPTIONS | {"zero_shot": "w1 ${}", "describe": {"$$": "w2 ${fee}", "$5": "w3 $5 $"}}
    api.calibrate(nli, rows(["$$", "$5"]), tmp_path / "out", **options)
    by_hand = spacy.blank("en")
    by_hand.add_pipe("selective_zero_shot", config={"model_name": nli, "labels": ["$5 $$", "w1"]})
    for nlp in (spacy.load(tmp_path / "out"), by_hand):
        nlp.to_disk(tmp_path / "again")
        assert spacy.load(tmp_path / "again")("w4").cats == pytest.approx(nlp("w4").cats)


def test_calibrating_again_keeps_the_descriptions(nli, tmp_path):
    def wording(folder):
        return spacy.load(folder).pipeline[-1][1].judge.source.settings.hypotheses

    first, again, data = tmp_path / "first", tmp_path / "again", rows(["a", "b", "c"])
    api.calibrate(nli, data, first, describe={"a": "w1", "b": "w2", "c": "w3"}, **OPTIONS)
    api.calibrate(first, data, again, **OPTIONS | {"zero_shot": "{}"})
    assert wording(again) == ("w1", "w2", "w3")
    api.calibrate(first, data, again, multi_label=True, sts_model="none")
    assert wording(again) == wording(first)
    assert sum(spacy.load(again)("w4").cats.values()) != pytest.approx(1)
    api.calibrate(first, data, again, describe={"a": "w1", "b": "w5"}, unknown_labels="wrong")
    assert wording(again) == ("w9 w1 w8", "w9 w5 w8")
