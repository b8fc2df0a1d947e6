"""Several tags a text."""

import json
import random
import zlib

import numpy as np
import pandas as pd
import pytest
import spacy
import torch
import transformers
from spacy.language import Language
from spacy.tokens import DocBin

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.datasets.tag_examples import read_tags
from spacy_selective.datasets.tag_matching import for_tags
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.promises.betting import chance

from .. import tiny
from .test_review import data_of

TAGS = ["a", "b", "c, d"]
PLAIN = {"sts_model": "none"}


def rows(count, seed=0):
    """Tag k applies if the word wk is there."""
    rng = random.Random(seed)
    drawn = [
        rng.sample(tiny.WORDS[:3], rng.randint(0, 2)) + rng.sample(tiny.WORDS[3:], 5)
        for _ in range(count)
    ]
    return [
        {
            "text": " ".join(row_tags),
            "label": [tag for at, tag in enumerate(TAGS) if f"w{at}" in row_tags],
        }
        for row_tags in drawn
    ]


@Language.factory("tests_tagger", default_config={"names": TAGS})
def tagger(nlp, name, names):
    """Overconfident, and too fond of its second tag."""

    def component(doc):
        rng, words = random.Random(zlib.crc32(doc.text.encode())), doc.text.split()
        logits = [
            (6 if f"w{at}" in words else -6) + 4 * (at == 1) + rng.gauss(0, 4)
            for at in range(len(names))
        ]
        doc.cats = {tag: float(1 / (1 + np.exp(-z))) for tag, z in zip(names, logits, strict=True)}
        return doc

    return component


def saved(folder, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_tagger", config=config)
    nlp.to_disk(folder)
    return folder


@pytest.fixture(scope="module")
def tagging(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("tagger"))


@pytest.fixture(scope="module")
def tagged(tagging, tmp_path_factory):
    return api.calibrate(
        tagging, rows(600), tmp_path_factory.mktemp("tagged") / "out", **PLAIN
    ).output


def truth(data, labels=TAGS, **options):
    read = read_tags(Reader(ReadOptions(**options), "unused"), data, None, None)
    return for_tags(read, labels).targets(labels).tolist()


def test_every_form_of_gold():
    expected, names = [[1, 1, 0], [0, 0, 0], [0, 0, 1]], ["a", "b", "c"]
    for cells in (
        [["a", "b"], [], ["C"]],
        ["a, b", "", "c"],
        ["a|b", " ", "c"],
        ["a b", "", "c"],
        ["['a', 'b']", "[]", '["c"]'],
        [dict(zip(names, marks, strict=True)) for marks in expected],
    ):
        assert truth(column(*cells), names) == expected
    flags = [{"id": 1, "text": "t"} | dict(zip(names, marks, strict=True)) for marks in expected]
    assert truth(pd.DataFrame(flags), names) == expected
    vectors = [{"text": "t", "labels": marks} for marks in expected]
    assert truth(vectors, ["LABEL_0", "LABEL_1", "LABEL_2"]) == expected
    assert truth(column("c, d", "a;b")) == [[0, 0, 1], [1, 1, 0]]
    assert truth([{"text": "t", "cats": {"a": 1, "b": 0}}] * 2)[0] == [1, 0, -1]
    answers = [{"text": "t", "label": "a", "answer": answer} for answer in ("accept", "reject")]
    assert truth(answers) == [[1, -1, -1], [0, -1, -1]]
    votes = [
        {"result": [{"value": {"choices": choices}}] * bool(choices)}
        for choices in (["a", "b"], ["a"], [])
    ]
    assert truth(
        [
            {"data": {"text": "t"}, "annotations": annotations}
            for annotations in (votes, votes[2:], [])
        ]
    ) == [[1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("values", [(1, 0), ("yes", "no"), ("spam", "ham"), (["spam"], [])])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_tag_is_a_binary_classifier(values, tmp_path):
    some = [row | {"label": values["a" not in row["label"]]} for row in rows(300)]
    api.calibrate(saved(tmp_path / "model", names=["spam"]), some, tmp_path / "out", **PLAIN)
    assert api.evaluate(tmp_path / "out", some, tmp_path / "report")["pooled"]["precision"] > 0.9


def test_each_tag_gets_a_probability_and_a_decision(tagged, tmp_path):
    nlp, some = spacy.load(tagged), rows(500, 1)
    docs, found = list(nlp.pipe(row["text"] for row in some)), []
    for doc, row in zip(docs, some, strict=True):
        assert (doc._.predicted, doc._.maxprob, doc._.calibrated_conf, doc._.shortlist) == (
            None,
        ) * 4
        assert doc._.abstain == any(
            judged["decision"] == "abstain" for judged in doc._.tags.values()
        )
        for tag, tag_rows in doc._.tags.items():
            chance = tag_rows["calibrated_conf"]
            decision = "yes" if chance > 0.8 else "no" if chance < 0.2 else "abstain"
            assert tag_rows["decision"] == (
                "abstain" if doc._.abstain_reason == "unfamiliar" else decision
            )
            found.append((tag, chance, tag_rows["decision"] == "yes", tag in row["label"]))
    frame = pd.DataFrame(found, columns=["tag", "chance", "yes", "applies"])
    metrics = api.evaluate(tagged, some, tmp_path / "report")
    f1 = [
        1 / (1 / figures["precision"] + 1 / figures["recall"])
        for figures in metrics["labels"].values()
    ]
    assert f1 == sorted(f1)
    for tag, tag_rows in frame.groupby("tag"):
        assert tag_rows.chance.mean() == pytest.approx(tag_rows.applies.mean(), abs=0.04)
        assert metrics["labels"][tag]["precision"] == pytest.approx(
            tag_rows.applies[tag_rows.yes].mean()
        )
        assert metrics["labels"][tag]["recall"] == pytest.approx(
            tag_rows.yes[tag_rows.applies].mean()
        )
        assert len(list(api.accepted(docs, label=tag.upper()))) == tag_rows.yes.sum()
    assert metrics["pooled"]["gain"] > 0.2
    stored = DocBin(store_user_data=True).from_bytes(
        DocBin(docs=docs[:1], store_user_data=True).to_bytes()
    )
    assert next(stored.get_docs(nlp.vocab))._.tags == docs[0]._.tags
    with pytest.raises(SelectiveError, match="no tag z"):
        next(api.accepted(docs, label="z"))
    assert (nlp(" ")._.tags, nlp(" ")._.abstain_reason) == ({}, "empty")


def test_neighbours_help_tags(tagging, tagged, words, tmp_path):
    api.calibrate(tagging, rows(600), tmp_path / "out", sts_model=words)
    gains = [
        api.evaluate(folder, rows(400, 1), tmp_path / "r")["pooled"]["gain"]
        for folder in (tagged, tmp_path / "out")
    ]
    assert gains[1] > max(0.9, gains[0])


@pytest.mark.parametrize("for_labels", [None, ["b"]])
def test_the_wrong_share_of_yes_is_certified(for_labels, tagging, tmp_path):
    point = {"max_risk": 0.08, "for_labels": for_labels}
    result = api.calibrate(tagging, rows(1800), tmp_path / "out", **point, **PLAIN)
    assert result.certified
    assert result.operating_point.get("cap") == (None if for_labels else 2)
    metrics = api.evaluate(tmp_path / "out", rows(2000, 1), tmp_path / "report")
    (check,) = metrics["certificates"]
    assert 0.01 < check["wrong"] / check["answered"] < 0.08
    if not for_labels:
        docs = spacy.load(tmp_path / "out").pipe(f"w0 w1 w2 w5 w6 w{n}" for n in range(7, 30))
        assert (
            max(sum(judged["decision"] == "yes" for judged in doc._.tags.values()) for doc in docs)
            == 2
        )


def test_unknown_tags_count_against_a_certificate_and_not_in_the_figures(tagged, tmp_path):
    hidden = [
        row | {"label": dict.fromkeys(row["label"], 1) | ({} if "a" in row["label"] else {"a": 0})}
        for row in rows(1500, 2)
    ]
    assert api.evaluate(tagged, hidden, tmp_path / "r")["labels"]["b"]["precision"] == 1
    sure, unsure = (
        api.threshold(tagged, part, output=tmp_path / name / "out", max_risk=0.015)
        for name, part in (("c", rows(1500, 2)), ("d", hidden))
    )
    assert sure.threshold == unsure.threshold > 0.5
    assert unsure.risk < sure.risk


def test_the_bet_is_lost_as_a_rule_at_the_bound():
    rng, risk = np.random.default_rng(0), 0.1
    draws = [risk - (rng.random(400) < risk) for _ in range(500)]  # Both tags are wrong together.
    assert 10 < sum(chance(sample, risk, 2) <= 0.1 for sample in draws) <= 60
    assert chance(np.full(60, risk), risk, 2) < 0.1


def test_apply_explain_review_and_monitor(tagged, cli, tmp_path):
    some, nlp = rows(400, 3), spacy.load(tagged)
    file = tiny.write_jsonl(tmp_path / "rows.jsonl", some)
    for name in ("out.jsonl", "out.csv"):
        cli("apply", tagged, file, "-o", tmp_path / name, "--explain")
        found = api.monitor(tagged, tmp_path / name, tmp_path / "monitor")
        assert (found["alarm"], found["shift"]["rows_scored_now"]) == (False, 0)
    for row in tiny.read_jsonl(tmp_path / "out.jsonl")[:40]:
        explanation = api.explain(nlp, nlp(row["text"]))
        assert (str(explanation), explanation.abstain) == (row["explanation"], row["abstain"])
        assert explanation.typical + sum(explanation.signals.values()) == pytest.approx(
            row["tags"][explanation.predicted]["calibrated_conf"]
        )
    assert api.monitor(tagged, [row for row in some if not row["label"]], tmp_path / "monitor")[
        "alarm"
    ]
    api.review(tagged, file, tmp_path / "tasks.json", audit=30, uncertain=10)
    assert len(data_of(tmp_path / "tasks.json")) == 40
    assert 'choice="multiple"' in (tmp_path / "tasks.xml").read_text()
    api.review(tagged, file, tmp_path / "tasks.csv", audit=300, uncertain=0)
    table = pd.read_csv(tmp_path / "tasks.csv")
    table.assign(label=table.predicted).to_csv(tmp_path / "agreed.csv", index=False)
    agreed = api.evaluate(tagged, tmp_path / "agreed.csv", tmp_path / "report")["pooled"]
    assert (agreed["texts"], agreed["precision"]) == (300, 1)
    table.assign(label="none of these").loc[:299].pipe(
        lambda t: t.assign(label=["a", *t.label[1:]])
    ).to_csv(tmp_path / "wrong.csv", index=False)
    assert api.monitor(tagged, file, tmp_path / "monitor", reviewed=tmp_path / "wrong.csv")[
        "reasons"
    ] == ["risk"]
    assert (
        "Taking the model's own tags"
        in cli("evaluate", tagged, file, "-o", tmp_path / "report").stdout
    )


def test_rows_stay_small_with_many_tags(tmp_path):
    model = saved(tmp_path / "model", names=[*TAGS, *(f"t{n}" for n in range(300))])
    with pytest.warns(SelectiveWarning, match="No row of The data has the tag t0, t1"):
        api.calibrate(model, rows(100), tmp_path / "out", **PLAIN)
    nlp = spacy.load(tmp_path / "out")
    (record,), doc = api.score(nlp, ["w0 w5"]), nlp("w0 w5")
    assert (len(doc._.tags), len(record["tags"]), len(record["cats"])) == (303, 50, 50)
    assert len(json.dumps(record)) < 7000


def test_train_makes_a_multi_label_model(config, tmp_path):
    some = [row | {"label": [tag[0] for tag in row["label"]]} for row in rows(500)]
    base = tiny.save_model(tmp_path / "base", labels=None, spread=0.05)  # With less, it can stall.
    result = api.train(some, tmp_path / "model", config=config, base_model=base, epochs=12)
    assert result.labels == ("a", "b", "c")
    assert result.heldout_accuracies[-1] > 0.9
    row = next(line for line in tiny.read_jsonl(tmp_path / "model/dynamics.jsonl") if line["label"])
    assert list(row["tag_probs"]) == row["label"]
    assert row["gold_probs"][-1] > row["gold_probs"][0]
    folder = tmp_path / "model/selective_classifier/model"
    api.calibrate(folder, tmp_path / "model/heldout.jsonl", tmp_path / "out", **PLAIN)
    expected = transformers.pipeline("text-classification", str(folder), top_k=None)(["w0 w1 w9"])[
        0
    ]
    for nlp in (spacy.load(tmp_path / "out"), tiny.blank_with(folder, inputs="text")):
        doc = nlp("w0 w1 w9")
        assert doc.cats == pytest.approx(
            {entry["label"]: entry["score"] for entry in expected}, abs=1e-5
        )
        assert doc._.tags["c"]["decision"] != "yes"


def test_the_gradient_is_that_of_transformers(tmp_path):
    options = {
        "problem_type": "multi_label_classification",
        "hidden_dropout_prob": 0,
        "attention_probs_dropout_prob": 0,
    }
    nlp = tiny.blank_with(tiny.save_model(tmp_path, **options), inputs="text")
    classifier = nlp.get_pipe("selective_classifier").judge.source.classifier
    gold, module = np.array([[1, 0, 1], [0, 0, 0]]), classifier.module
    loss, ours = (
        classifier.backprop([("w1 w2",), ("w3 w4",)], gold),
        module.classifier.weight.grad.clone(),
    )
    module.zero_grad()
    theirs = (
        3
        * module(
            **classifier.tokenizer(["w1 w2", "w3 w4"], return_tensors="pt"),
            labels=torch.tensor(gold).float(),
        ).loss
    )
    theirs.backward()
    assert loss == pytest.approx(theirs.item(), abs=1e-4)
    assert torch.allclose(ours, module.classifier.weight.grad, atol=1e-4)


def test_what_cannot_work_is_refused(tagging, model, tmp_path):
    several = [{"text": f"w{n}", "label": ["a", "b"]} for n in range(9)]
    for source, data, options, message in (
        (model, several, {}, "several labels, and this model gives one"),
        (model, [{"text": "w1", "label": cell} for cell in ("a", "a;b")], {}, "is several labels"),
        (tagging, [*rows(9), {"text": "w1", "label": ["z"]}], {}, "and not z"),
        (
            tagging,
            [{"text": "w1", "cats": {"a": 1}}] * 2,
            {"multi_label": True},
            "known to be false",
        ),
        (
            tagging,
            several,
            {"threshold": 0.9, "for_labels": ["c, d"]},
            "No row .* has the tag c, d",
        ),
        (tagging, several, {"threshold": 0.3}, "at least 0.5"),
        (tagging, several, {"shortlist": 0.9}, "for exclusive labels"),
        (tagging, several, {"method": "forest"}, "auto, score, per-tag"),
    ):
        with pytest.raises(SelectiveError, match=message):
            api.calibrate(source, data, tmp_path / "out", **options, **PLAIN)


def column(*values, **more):
    return [{"text": f"t{at}", "tags": cell, **more} for at, cell in enumerate(values)]


@pytest.mark.parametrize(
    "form", [list, str, "{0[0]},{0[1]}".format, lambda marks: str(np.array(marks))]
)
def test_vectors_are_told_from_numbered_tags_by_the_whole_file(form):
    expected = [[1, 0], [0, 1], [1, 1], [0, 0]]
    assert truth(column(*map(form, expected)), ["0", "1"]) == expected
    assert truth(column([0], [1], [1, 0], []), ["0", "1"]) == expected
    with pytest.raises(SelectiveError, match="each of 2 tags"):
        truth(column(*map(form, expected * 5), [1]), ["0", "1"])


def test_cells_as_other_tools_write_them():
    assert truth(column("['a' 'b']", "a#b", "a; c, d")) == [[1, 1, 0], [1, 1, 0], [1, 0, 1]]
    assert truth(column("C#", "F#,C#"), ["C#", "F#"]) == [[1, 0], [1, 1]]
    assert truth(column(["spam"], ["ham"]), ["spam"]) == [[1], [0]]


@pytest.mark.filterwarnings("ignore::spacy_selective.SelectiveWarning")
def test_what_the_gold_does_not_say_is_unknown():
    assert truth(column("1", "0", "", "-"), ["spam"]) == [[1], [0], [-1], [-1]]
    assert truth(column({"a": 1, "b": -1})) == [[1, -1, -1]]
    asked = {
        "text": "t",
        "accept": ["a"],
        "answer": "accept",
        "options": [{"id": "a"}, {"id": "b"}],
    }
    assert truth([asked]) == [[1, 0, -1]]
    flags = [{"text": f"t{n}", "a": "?" if n == 0 else n % 2, "b": 1} for n in range(20)]
    with pytest.warns(SelectiveWarning, match="no column of 0 and 1 for the tags c, d"):
        assert truth(flags)[:2] == [[-1, 1, -1], [1, 1, -1]]


def test_a_text_that_comes_once_for_each_tag():
    answers = [("a", "accept"), ("b", "reject"), ("a", "accept")]
    some = [{"text": "t", "label": tag, "answer": answer} for tag, answer in answers]
    assert truth(some) == [[1, 0, -1], [1, -1, -1]]
    with pytest.raises(SelectiveError, match="join them into one row"):
        truth([{"text": "t", "label": tag} for tag in "ab"])


def test_the_model_alone_is_judged_on_its_own_tags(tagged, tmp_path):
    some = rows(300, 9)
    found = api.evaluate(tagged, some, tmp_path / "report")["pooled"]
    records = api.score(spacy.load(tagged), [row["text"] for row in some])
    given = np.array([[record["cats"][tag] > 0.5 for tag in TAGS] for record in records])
    gold = np.array(truth(some)) > 0
    assert found["accuracy"] == pytest.approx(gold[given].mean())
    assert found["recall_without_abstaining"] == pytest.approx(given[gold].mean())
    with_yes = sum(
        any(t["decision"] == "yes" for t in record["tags"].values()) for record in records
    )
    applied = api.apply(tagged, some, tmp_path / "out.jsonl")
    assert applied.rows_with == {"a tag that is yes": with_yes}
