"""Labels that are already in a file: `column:NAME`."""

import csv
import math
import random
from functools import partial

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core import progress
from spacy_selective.sources.annotator import words_in
from spacy_selective.sources.stated import Scale

from .. import tiny
from ..kinds import KINDS, LABELS, recorded

QUICK = {"sts_model": "none", "unfamiliar": 0}
calibrate = partial(api.calibrate, method="stacked", **QUICK)
ROWS = recorded(tiny.texts(200, seed=1), seed=1)


def changed(rows, **columns):
    return [row | {name: make(row) for name, make in columns.items()} for row in rows]


def renamed(rows, **names):
    return [{names.get(name, name): value for name, value in row.items()} for row in rows]


def confidences(folder, rows):
    return [record["calibrated_conf"] for record in api.score(spacy.load(folder), rows)]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("column") / "out"
    calibrate("column:gpt", ROWS, folder, score_column="sure", coverage=0.5)
    return folder


@pytest.fixture(scope="module")
def judged(out):
    return spacy.load(out)


def test_copies_of_a_text_keep_their_own_label_and_score(judged):
    said = [("same", 0.95), ("different", 0.3), (" SAME. ", 0.6), ("", 0.9), ("unsure", 0.9)]
    records = api.score(judged, [{"text": "w1", "gpt": x, "sure": p} for x, p in said])
    assert [x["predicted"] for x in records] == ["same", "different", "same", None, None]
    assert [x["maxprob"] for x in records[:3]] == [0.95, 0.3, 0.6]
    assert records[0]["calibrated_conf"] > records[2]["calibrated_conf"]
    assert [x["abstain_reason"] for x in records[3:]] == ["no_answer"] * 2


def test_a_doc_without_the_columns_abstains_and_says_which(out):
    nlp = spacy.load(out)
    with pytest.warns(SelectiveWarning, match="without gpt, sure.*user_data"):
        doc = nlp("w1")
    assert doc._.abstain_reason == "no_answer"
    assert "no usable label" in str(api.explain(nlp, doc))


def test_a_docbin_has_them_in_user_data(out, judged, tmp_path):
    docs = [judged.make_doc(row["text"]) for row in ROWS[:5]]
    for doc, row in zip(docs, ROWS, strict=False):
        doc.user_data.update(gpt=row["gpt"], sure=row["sure"])
    DocBin(docs=docs, store_user_data=True).to_disk(tmp_path / "rows.spacy")
    api.apply(out, tmp_path / "rows.spacy", tmp_path / "scored.jsonl")
    found = [row["calibrated_conf"] for row in tiny.read_jsonl(tmp_path / "scored.jsonl")]
    assert found == confidences(out, ROWS[:5])


def test_a_resumed_run_gives_the_same_rows_and_notices_other_labels(out, tmp_path, monkeypatch):
    def interrupted():
        yield from ROWS[:150]
        raise KeyboardInterrupt

    monkeypatch.setattr(progress, "CHUNK_ROWS", 50)
    with pytest.raises(KeyboardInterrupt):
        api.apply(out, interrupted(), scored := tmp_path / "scored.jsonl")
    with pytest.raises(SelectiveError, match="input has changed"):
        api.apply(out, changed(ROWS, gpt=lambda _: "same"), scored, resume=True)
    api.apply(out, ROWS, scored, resume=True)
    assert [row["calibrated_conf"] for row in tiny.read_jsonl(scored)] == confidences(out, ROWS)


@pytest.mark.parametrize(
    "write",
    [lambda p: round(100 * p), lambda p: f"{p:.0%}", math.log, lambda p: str(p).replace(".", ",")],
)
def test_every_scale_gives_the_same_confidence(out, write, tmp_path):
    rows = changed(ROWS, sure=lambda row: write(row["sure"]))
    calibrate("column:gpt", rows, tmp_path / "out", score_column="sure")
    assert confidences(tmp_path / "out", rows) == pytest.approx(confidences(out, ROWS), abs=0.01)


@pytest.mark.parametrize(
    "cells",
    [
        ["very low", "Low", "medium confidence", "HIGH.", "very_high"],
        [1, 2, 3, 4, 5],
        [0, 3, 7, 9.5, 10],
        ["2/10", "3/5", "9/10"],
        [-3, -0.1, -1e-7, 1e-7],
        [0, 0.5, 80, 1],
    ],
)
def test_a_scale_keeps_the_order(cells):
    scores = [*map(Scale.of(cells).probability, cells)]
    assert scores == sorted(set(scores))


def test_logits_are_on_no_scale():
    assert Scale.of([-2.5, -0.3, 0.4, 3.1]).forms == ()


@given(st.lists(st.one_of(st.floats(), st.integers(-200, 200), st.text(max_size=4), st.none())))
def test_any_cells_give_probabilities_or_nothing(cells):
    scale = Scale.of(cells)
    assert 0 <= scale.least <= scale.most < 1
    assert all(x is None or 0 <= x <= 1 for x in map(scale.probability, cells))


@pytest.mark.parametrize("write", [lambda p: 100 * p, math.log, lambda _: "high"])
def test_another_scale_later_is_refused(out, write, tmp_path):
    rows = changed(ROWS, sure=lambda row: write(row["sure"]))
    with pytest.raises(SelectiveError, match="calibrated for probabilities from 0 to 1"):
        api.apply(out, rows, tmp_path / "scored.jsonl")


def test_points_are_not_taken_for_percentages(tmp_path):
    rows = changed(ROWS, sure=lambda row: round(100 * row["sure"]))
    calibrate("column:gpt", rows, tmp_path / "out", score_column="sure", method="maxprob")
    with pytest.raises(SelectiveError, match="calibrated for percentages"):
        confidences(tmp_path / "out", changed(rows, sure=lambda row: row["sure"] // 10))


@pytest.mark.parametrize(
    ("cell", "label", "tags"),
    [
        ({"a": 0.9, "b": 0.1, "c": None}, ["a"], ["a"]),
        ({"a": 90, "b": 5}, ["a"], None),
        ({"a": -0.1, "b": -3}, ["a"], None),
        ({"a": 0.0, "b": -30}, ["a"], None),
        ({"a": 0, "b": 0}, [], []),
        ({"tags": ["a"], "confidence": 0.4}, None, None),
    ],
)
def test_a_dict_names_labels_only_by_scores_that_can_be_read(cell, label, tags):
    assert [words_in(cell, {}, are_tags=x) for x in (False, True)] == [label, tags]


def test_a_list_of_scores_is_not_shared_out_among_other_tags(tmp_path):
    rows = [{"text": f"w{n}", "label": ["b", "c"][: n % 3], "gpt": ["c"]} for n in range(30)]
    rows = changed(rows, sure=lambda _: [0.1, 0.9])
    with pytest.raises(SelectiveError, match="where a confidence is needed"):
        api.annotate(
            "column:gpt", rows, tmp_path / "a.jsonl", score_column="sure", sts_model="none"
        )


@pytest.mark.parametrize("stray", [85, None])
def test_one_stray_score_gets_the_lowest_confidence(out, stray):
    lowest = min(row["sure"] for row in ROWS)
    with pytest.warns(SelectiveWarning, match="lowest confidence"):
        found = confidences(out, [ROWS[0] | {"sure": x} for x in (stray, lowest)])
    assert found[0] == pytest.approx(found[1], abs=0.01)


@pytest.mark.parametrize("command", [api.apply, api.evaluate, api.review, api.monitor])
@pytest.mark.parametrize("column", ["gpt", "sure"])
def test_a_missing_column_is_refused(out, command, column, tmp_path):
    with pytest.raises(SelectiveError, match=f"has no column {column}"):
        command(out, renamed(ROWS, **{column: "other"}), tmp_path / "out.jsonl")


@pytest.mark.parametrize(
    ("model", "options", "said"),
    [
        ("column:label", {}, "no label column besides the annotator's label"),
        ("column:gpt", {"label": "GPT"}, "cannot be `label` too"),
        ("column:text", {}, "no text column"),
        ("column:sure", {}, "pair them with"),
        ("column:gpt", {"score_column": "gpt"}, "where a confidence is needed"),
        ("column:gpt", {"second_opinions": "column:gpt"}, "given twice"),
        ("column:gpt", {"zero_shot": "{}"}, "cannot go with"),
        ("column:gpt", {"max_slowdown": 2}, "cannot be measured"),
        ("column:gpt", {"describe": ["same=alike"]}, "belongs to"),
        ("column:", {}, "lacks a name"),
    ],
)
def test_what_cannot_be_meant_is_refused(model, options, said, tmp_path):
    with pytest.raises(SelectiveError, match=said):
        calibrate(model, ROWS, tmp_path / "out", **options)


def test_a_usual_name_for_the_annotator_survives_apply_and_review(out, tmp_path):
    rows = renamed(ROWS, gpt="label", label="truth", sure="confidence")
    options = {"score_column": "confidence", "label": "truth", "coverage": 0.5}
    calibrate("column:label", rows, pipeline := tmp_path / "out", **options)
    assert confidences(pipeline, rows) == confidences(out, ROWS)
    with pytest.raises(SelectiveError, match="no label column besides"):
        api.evaluate(pipeline, rows, tmp_path / "report")
    new = renamed(recorded(tiny.texts(60, 2), 2), gpt="label", label="truth", sure="confidence")
    api.apply(pipeline, new, tmp_path / "scored.jsonl")
    api.review(pipeline, tmp_path / "scored.jsonl", tmp_path / "tasks.csv", audit=60, uncertain=0)
    with (tmp_path / "tasks.csv").open(encoding="utf-8-sig") as file:
        answers = changed(csv.DictReader(file), label=lambda row: row["truth"])
    reviewed = api.evaluate(pipeline, answers, tmp_path / "report")["pooled"]
    direct = api.evaluate(pipeline, new, tmp_path / "report", label="truth")["pooled"]
    assert (reviewed["coverage"], reviewed["risk"]) == (direct["coverage"], direct["risk"])
    assert direct["risk"] > 0


def test_rows_without_an_answer_are_counted_and_raise_no_alarm(tmp_path):
    rows = [row | {"gpt": ("", "other")[n % 2]} if n % 5 < 2 else row for n, row in enumerate(ROWS)]
    with pytest.warns(SelectiveWarning, match="80 of 200 rows, which abstain as no_answer"):
        calibrate("column:gpt", rows, pipeline := tmp_path / "out", coverage=1)
    assert api.apply(pipeline, rows, tmp_path / "scored.jsonl").abstained == {"no_answer": 80}
    assert not api.monitor(pipeline, rows, tmp_path / "monitor")["alarm"]
    assert api.monitor(pipeline, changed(rows, gpt=lambda _: ""), tmp_path / "monitor")["alarm"]


def test_a_label_map_names_the_annotators_words_and_is_kept(out, tmp_path):
    rows = changed(ROWS, gpt=lambda row: {"same": "different", "different": "no"}[row["gpt"]])
    names = {"model:different": "same", "model:no": "different"}
    calibrate("column:gpt", rows, tmp_path / "out", score_column="sure", label_map=names)
    assert confidences(tmp_path / "out", rows) == confidences(out, ROWS)
    api.apply(tmp_path / "out", rows, tmp_path / "scored.jsonl", label_map=names)
    predicted = [row["predicted"] for row in tiny.read_jsonl(tmp_path / "scored.jsonl")]
    assert predicted == [row["gpt"] for row in ROWS]


@pytest.mark.parametrize("words", [{"same": "same", "different": "different"}, {"same": "Y"}])
def test_a_second_annotator_is_read_from_each_row(words, tmp_path):
    rows = changed(
        recorded(tiny.pairs(200, seed=1), seed=1),
        crowd=lambda row: words.get(row["label"], "N") * (row["domain"] == "mail"),
        votes=lambda row: 3 + len(row["text_a"]) % 3,
    )
    options = {"second_opinions": "column:crowd", "score_column": ["sure", "crowd=votes"]}
    api.annotate("column:gpt", rows, tmp_path / "rows.jsonl", sts_model="none", **options)
    api.fit("column:gpt", tmp_path / "rows.jsonl", out := tmp_path / "out", method="stacked")
    row = next(row for row in rows if row["label"] == "different") | {"gpt": "same", "sure": 0.7}
    agrees, silent, differs = confidences(out, [row | {"crowd": x} for x in ("Y", "", "N")])
    if len(words) == 2:
        agrees, differs = confidences(out, [row | {"crowd": x} for x in words])
    assert agrees > silent > differs
    with pytest.raises(SelectiveError, match="column:crowd got a row without crowd"):
        confidences(out, renamed([row], crowd="other"))


def test_a_label_map_names_a_second_annotators_words_too(tmp_path):
    rows = changed(ROWS, crowd=lambda row: "dup" if row["text"][-1] in "12" else row["label"])
    options = {"second_opinions": "column:crowd", "label_map": {"dup": "same"}}
    calibrate("column:gpt", rows, tmp_path / "out", **options)
    said = [rows[0] | {"crowd": x} for x in ("dup", "same", "")]
    mapped, plain, silent = confidences(tmp_path / "out", said)
    assert mapped == plain != silent


def test_a_column_is_a_second_opinion_on_a_pipeline(tmp_path):
    KINDS["textcat"].save_model(tmp_path / "model", 0)
    calibrate(tmp_path / "model", ROWS, tmp_path / "out", second_opinions="column:gpt")
    nlp, rows = spacy.load(tmp_path / "out"), [{"text": "maybe", "gpt": x} for x in LABELS]
    docs = [nlp.make_doc(row["text"]) for row in rows]
    for doc, row in zip(docs, rows, strict=True):
        doc.user_data["gpt"] = row["gpt"]
    found = [doc._.calibrated_conf for doc in nlp.pipe(docs)]
    assert found == confidences(tmp_path / "out", rows)
    assert rows[found.index(max(found))]["gpt"] == docs[0]._.predicted
    assert max(found) > min(found) + 0.2


def test_tags_come_as_lists_strings_or_scores(tmp_path):
    rng, names = random.Random(0), ["a", "b", "c"]
    rows = [{"text": f"w{n}", "label": rng.sample(names, rng.randint(0, 2))} for n in range(200)]
    rows = changed(
        rows,
        gpt=lambda row: [x for x in names if (x in row["label"]) != (rng.random() < 0.2)],
        sure=lambda row: rng.choice([0.3, 0.9]),
        crowd=lambda row: "; ".join(row["label"]) if rng.random() < 0.8 else None,
    )
    options = {"score_column": "sure", "second_opinions": "column:crowd", "method": "per-tag"}
    api.calibrate("column:gpt", rows, tmp_path / "out", **QUICK, **options)
    said = [
        (["a", "c"], 0.3, None),
        ("C, made up, A", [0.3, 0.9, 0.3], None),
        (*[{"a": 0.9, "b": 0.1, "c": 0.9}] * 2, "a"),
        ("none", None, ""),
        ("made up", 0.9, "a"),
        (None, None, "a"),
    ]
    rows = [{"text": "w1", "gpt": x, "sure": p, "crowd": other} for x, p, other in said]
    records = api.score(spacy.load(tmp_path / "out"), rows)
    given = [[name for name, p in record["cats"].items() if p > 0.5] for record in records[:4]]
    assert given == [["a", "c"], ["a", "c"], ["a", "c"], []]
    assert records[0] == records[1]
    assert [records[2]["tags"][name]["decision"] for name in "ac"] == ["yes", "no"]
    assert [record["abstain_reason"] for record in records[4:]] == ["no_answer"] * 2
