"""`doc.cats` that score only the chosen label are one label, and independent scores stay tags."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core.numeric import softmax
from spacy_selective.sources.chosen import spread

from .. import tiny

LABELS = ["a", "b", "c"]


@Language.factory("tests_chooser", default_config={"others": None})
def chooser(nlp, name, others):
    """The text says what to choose, and how surely: `a 0.93`. `others` is the rest's score."""

    def component(doc):
        label, score = doc.text.split()[:2]
        doc.cats = {} if others is None else dict.fromkeys(LABELS, others)
        doc.cats[label] = float(score)
        return doc

    return component


def saved(folder, others=None):
    nlp = spacy.blank("xx")
    nlp.add_pipe("tests_chooser", config={"others": others})
    nlp.to_disk(folder / "model")
    return folder / "model"


def rows(count=240, chosen=LABELS):
    """Sorted by choice, so that the first rows show one label only."""
    rng, found = random.Random(0), []
    for number in range(count):
        label, score = chosen[number * len(chosen) // count], rng.uniform(0.1, 1)
        gold = label if rng.random() < score else rng.choice([x for x in LABELS if x != label])
        found.append({"text": f"{label} {score:.2f} w{number}", "label": gold})
    return found


@pytest.mark.parametrize("others", [None, 0.0])
def test_a_chosen_label_is_one_label(others, tmp_path):
    api.annotate(model := saved(tmp_path, others), rows(), tmp_path / "rows.jsonl")
    api.fit(model, tmp_path / "rows.jsonl", tmp_path / "out", method="maxprob")
    nlp, texts = spacy.load(tmp_path / "out"), ["c 0.95", "a 0.6", "b 0.12"]
    docs = list(nlp.pipe(texts))
    assert [(d._.predicted, d._.maxprob) for d in docs] == [("c", 0.95), ("a", 0.6), ("b", 0.12)]
    high, middle, low = (doc._.calibrated_conf for doc in docs)
    assert high > middle > low
    assert [nlp(text)._.calibrated_conf for text in texts] == pytest.approx([high, middle, low])
    assert docs[1].cats == spacy.load(model)("a 0.6").cats
    assert api.score(nlp, ["a 0.6"])[0]["cats"] == pytest.approx({"a": 0.6, "b": 0.2, "c": 0.2})
    assert nlp("d 0.9")._.abstain_reason == "no_answer"
    right = np.mean([row["text"][0] == row["label"] for row in rows()])
    report = api.evaluate(tmp_path / "out", rows(), tmp_path / "report")
    assert report["pooled"]["accuracy"] == pytest.approx(right)
    with pytest.raises(SelectiveError, match="85, which is no probability"):
        nlp("a 85")


def test_other_names_are_refused_until_they_are_mapped(tmp_path):
    names = {"a": "x", "b": "y", "c": "z"}
    gold = [row | {"label": names[row["label"]]} for row in rows()]
    with pytest.raises(SelectiveError, match=r"chooses a, and the gold labels are x, y, z"):
        api.calibrate(model := saved(tmp_path), gold, tmp_path / "out")
    api.calibrate(model, gold, tmp_path / "out", label_map=names, method="maxprob")
    doc = spacy.load(tmp_path / "out")("c 0.2")
    assert (doc._.predicted, doc._.maxprob) == ("z", 0.2)


@pytest.mark.parametrize(("others", "has_several"), [(0.3, False), (0.0, True)])
def test_independent_scores_stay_tags(others, has_several, tmp_path):
    gold = [row | {"label": [row["label"], "a"]} if has_several else row for row in rows()]
    api.annotate(saved(tmp_path, others), gold, tmp_path / "rows.jsonl")
    assert tiny.read_jsonl(tmp_path / "rows.jsonl")[0]["header"]["request"]["tags"]


@pytest.mark.parametrize(
    ("others", "gold", "options", "message"),
    [
        (None, [r | {"label": ["a", "b"]} for r in rows()], {}, "tags need a score for each"),
        (None, rows(), {"multi_label": True}, "tags need a score for each"),
        (None, rows(chosen=["a"]), {"multi_label": False}, "scores only a on every text"),
        (0.0, rows(30) + [r | {"text": "a 0 " + r["text"]} for r in rows(30)], {}, "none on 30"),
    ],
)
def test_what_cannot_be_told_is_refused(others, gold, options, message, tmp_path):
    with pytest.raises(SelectiveError, match=message):
        api.calibrate(saved(tmp_path, others), gold, tmp_path / "out", **options)


@Language.factory("tests_llm_textcat", default_config={"cache": {"path": "cache"}})
class LlmTextcat:
    """As spacy-llm's textcat: 1 for each label that the reply names, and the text is the reply."""

    task = SimpleNamespace(exclusive_classes=False, label_dict=dict.fromkeys(LABELS))

    def __init__(self, nlp, name, cache):
        self.kept = []

    def __call__(self, doc):
        assert all(old.text == text for old, text in self.kept)  # As its cache reads them.
        self.kept = [(doc, doc.text)]
        doc.cats = {label: float(label in doc.text.split()) for label in LABELS}
        return doc


def test_the_gold_says_how_many_labels_spacy_llm_is_to_give(tmp_path):
    nlp = spacy.blank("xx")
    nlp.add_pipe("tests_llm_textcat")
    nlp.to_disk(tmp_path / "model")
    gold = rows(60) + [{"text": f"{x} {n}", "label": "a"} for x in ("a b", "?") for n in range(20)]
    with pytest.warns(SelectiveWarning, match="no usable label for 40 of 100 rows"):
        api.calibrate(tmp_path / "model", gold, tmp_path / "out", method="maxprob", unfamiliar=0)
    docs = spacy.load(tmp_path / "out").pipe(["b", "b c", "sorry"])
    assert [doc._.predicted or doc._.abstain_reason for doc in docs] == ["b", *["no_answer"] * 2]


def test_without_a_calibrator_the_labels_must_be_named(tmp_path):
    nlp = spacy.load(saved(tmp_path))
    nlp.add_pipe("selective_cats")
    with pytest.warns(SelectiveWarning, match="only the chosen label"):
        assert nlp("a 0.9")._.abstain_reason == "no_cats"
    nlp.replace_pipe("selective_cats", "selective_cats", config={"labels": LABELS})
    assert [doc._.predicted for doc in nlp.pipe(["b 0.9", "c 0.1"])] == ["b", "c"]


@given(st.lists(st.floats(0, 1), min_size=1), st.integers(2, 200))
def test_the_choice_stays_on_top_and_keeps_its_rank(scores, count):
    scores = np.sort(scores)
    probabilities, logits = spread(np.ones(len(scores), int), scores, count)
    assert (logits.argmax(axis=1) == 1).all()
    assert (np.diff(logits[:, 1] - logits[:, 0]) > -1e-12).all()
    assert probabilities.sum(axis=1) == pytest.approx(1)
    is_top = scores > 1.1 / count
    assert softmax(logits)[is_top] == pytest.approx(probabilities[is_top], abs=2e-4)
