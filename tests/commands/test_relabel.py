"""Answers with the label that all the evidence favours."""

import json
from dataclasses import replace

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective import SelectiveError
from spacy_selective.calibration.choice import fit_method
from spacy_selective.calibration.fitting import fit_selector, set_aside
from spacy_selective.calibration.methods import FitSettings
from spacy_selective.core.header import Header, Request, SourceStamp
from spacy_selective.core.table import Omissions, SignalTable
from spacy_selective.measures.changes import LabelChanges
from spacy_selective.promises.operating_point import OperatingPoint

from ..topics import rows, texts

SETTINGS = FitSettings(("maxprob", "stacked"), relabel=True)


@pytest.fixture(scope="module")
def relabelling(model, words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("relabelling") / "out"
    options = {"max_risk": 0.05, "shortlist": 0.9, "sts_model": words}
    return api.calibrate(model, rows(600), folder, relabel=True, **options)


def test_every_output_is_about_the_new_label(relabelling, model, tmp_path):
    some = rows(300, 1)
    gold = np.array([row["label"] for row in some])
    docs = list(spacy.load(relabelling.output).pipe(texts(some)))
    of_model = [max(doc.cats, key=doc.cats.get) for doc in spacy.load(model).pipe(texts(some))]
    assert [doc._.model_predicted for doc in docs] == of_model
    assert all(doc._.maxprob == doc.cats[doc._.model_predicted] for doc in docs)
    assert all(doc._.shortlist[0] == doc._.predicted for doc in docs)
    right = np.array([doc._.predicted for doc in docs]) == gold
    assert np.mean(of_model == gold) < 0.75 < 0.95 < right.mean()
    assert np.mean([doc._.calibrated_conf for doc in docs]) == pytest.approx(right.mean(), abs=0.03)
    assert relabelling.certified and relabelling.coverage > 0.9

    pooled = api.evaluate(relabelling.output, some, tmp_path / "report")["pooled"]
    assert pooled["accuracy"] == pooled["relabelling"]["right_after"] == right.mean()
    assert pooled["relabelling"]["right_before"] == np.mean(of_model == gold)

    changed = next(doc for doc in docs if doc._.predicted != doc._.model_predicted)
    reasons = api.explain(spacy.load(relabelling.output), changed)
    assert reasons.calibrated_conf == pytest.approx(reasons.typical + sum(reasons.signals.values()))
    assert reasons.runner_up != reasons.predicted == changed._.predicted
    assert f"own label, {changed._.model_predicted}." in str(reasons)
    moved = replace(reasons, signals={"its wording": 0.5})
    assert "typical confidence for a label that the model did not choose" in str(moved)


def test_later_commands_keep_the_new_label(relabelling, tmp_path):
    moved = api.threshold(relabelling.output, rows(200, 2), output=tmp_path / "a", max_risk=0.05)
    assert moved.coverage > 0.9
    api.apply(moved.output, [*rows(40, 3), {"text": " ", "label": "a"}], tmp_path / "out.jsonl")
    *records, empty = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert sum(x["model_predicted"] != x["label"] == x["predicted"] for x in records) > 5
    assert empty["model_predicted"] is None


def test_a_no_to_the_new_label_is_no_mistake_of_the_model(relabelling, tmp_path):
    some = rows(60, 4)
    records = api.score(spacy.load(relabelling.output), texts(some))
    answers = [
        row | {"label": x["predicted"], "answer": verdict}
        for row, x in zip(some, records, strict=True)
        for verdict in ["accept" if x["predicted"] == x["model_predicted"] else "reject"]
    ]
    pooled = api.evaluate(relabelling.output, answers, tmp_path / "report")["pooled"]
    assert pooled["accuracy"] < 0.9 and "relabelling" not in pooled


def test_without_the_flag_the_label_stays_and_calibrate_says_what_it_would_bring(routed, model):
    assert routed.details.relabelling.clearly_help and "Consider --relabel" in routed.remarks[-1]
    for doc in spacy.load(routed.output).pipe(texts(rows(40, 1))):
        assert (doc._.predicted, doc._.model_predicted) == (max(doc.cats, key=doc.cats.get), None)


def test_no_advice_where_the_evidence_adds_nothing(model, tmp_path):
    result = api.calibrate(model, rows(300), tmp_path / "out", sts_model="none", method="maxprob")
    assert result.details.relabelling is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "forest"}, "Leave out `method`"),
        ({"max_slowdown": 2}, "Leave out max_slowdown"),
        ({"multi_label": True}, "exclusive labels"),
        ({}, "needs 50 different labelled rows"),
    ],
)
def test_what_it_refuses(model, tmp_path, options, message):
    with pytest.raises(SelectiveError, match=message):
        api.calibrate(model, rows(40), tmp_path / "out", relabel=True, sts_model="none", **options)
    assert not (tmp_path / "out").exists()


def table_of(count, seed, labels=3, elsewhere=0.0):
    """A model and a view that are equally good, and independent given the gold."""
    random = np.random.default_rng(seed)
    gold = np.where(random.random(count) < elsewhere, -1, random.integers(labels, size=count))
    logits, view = 1.5 * (gold[:, None] == np.arange(labels)) + random.normal(
        size=(2, count, labels)
    )
    columns = {"view": view, "distance": 2.0 * (gold < 0) + random.normal(size=count)}
    header = Header(Request("text"), tuple(map(str, range(labels))), "", SourceStamp())
    numbers, predicted = np.arange(count, dtype=np.uint64), logits.argmax(axis=1)
    graded = {"gold": gold, "correct": predicted == gold, "keys": numbers, "groups": numbers}
    return SignalTable(header, predicted, columns, logits, rows=np.arange(count), **graded)


@pytest.mark.parametrize(("labels", "elsewhere"), [(2, 0), (3, 0.2), (20, 0.2)])
def test_the_evidence_nears_the_best_label_and_its_probability_is_honest(labels, elsewhere):
    estimator = fit_selector(table_of(1500, 0, labels, elsewhere), SETTINGS)[0].estimator
    new = estimator.labelled(table_of(4000, 1, labels, elsewhere))
    predicted = new.predicted
    best = (new.logits + new.columns["view"]).argmax(axis=1)
    assert np.mean(predicted == new.gold) > np.mean(best == new.gold) - 0.02
    stated = estimator.confidence(new)
    for half in (stated > np.median(stated), stated <= np.median(stated)):
        assert stated[half].mean() == pytest.approx((predicted == new.gold)[half].mean(), abs=0.04)


def test_the_rows_that_certify_teach_nothing():
    table = table_of(600, 0)
    table = replace(table, unused=set_aside(table.groups, SETTINGS, OperatingPoint(max_risk=0.1)))
    gold = np.where(table.unused, 0, table.gold)
    tables = table, replace(table, gold=gold, correct=table.predicted == gold)
    first, second = (fit_selector(rows, SETTINGS)[0].estimator for rows in tables)
    assert (first.labelled(table).predicted == second.labelled(table).predicted).all()
    assert (first.confidence(table) == second.confidence(table)).all()


def test_repeats_of_training_rows_may_be_mistakes_once_labels_change():
    table = replace(table_of(200, 0), omissions=Omissions(unsure=1, spared=7))
    for settings, unsure in ((SETTINGS, 8), (replace(SETTINGS, relabel=False), 1)):
        assert fit_selector(table, settings)[0].sample.omissions.unsure == unsure


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=40), st.integers(1, 9))
def test_copies_do_not_make_a_gain_clear(triples, copies):
    before, after, gold = np.array(triples).T
    once = LabelChanges.of(before, after, gold, groups := np.arange(len(gold)))
    often = LabelChanges.of(*(np.repeat(x, copies) for x in (before, after, gold, groups)))
    assert once.gain_interval[0] < once.right_after - once.right_before < once.gain_interval[1]
    assert often.gain_interval == pytest.approx(once.gain_interval)


def test_labels_without_scores_get_a_calibrator_from_fewer_rows(words, tmp_path):
    some = rows(600)
    some = [row | {"said": "a" if n % 4 == 0 else row["label"]} for n, row in enumerate(some)]
    result = api.calibrate("column:said", some, tmp_path / "out", max_risk=0.05, sts_model=words)
    assert result.certified and result.coverage > 0.7


def test_auto_weighs_the_evidence_only_where_the_scores_are_poor():
    table, settings = table_of(300, 0), FitSettings(("maxprob", "evidence", "blend"))
    assert [x.method for x in fit_method(table, settings).comparison] == ["maxprob", "blend"]
    hard = replace(table, logits=9.0 * (table.predicted[:, None] == np.arange(3)))
    assert fit_method(hard, settings).method == "evidence"
