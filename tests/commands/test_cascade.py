"""Pipelines that are joined so that a later one runs only on the rows that reach it."""

import json
import random
import shutil
import zlib

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.calibration.planning import Goal, plan
from spacy_selective.calibration.routing import StageScores, fit_corrections
from spacy_selective.core.numeric import logit, sigmoid
from spacy_selective.promises.options import PointOptions

from ..topics import ELSEWHERE, TOPICS, rows, texts

SEEN = {"cheap": [], "costly": []}
ROUGH = "w0 w0 w0 w1"


@Language.factory("tests_stage_cats", default_config={"role": "cheap", "names": "abcd"})
def stage_cats(nlp, name, role, names):
    """Its score is the chance that it is right. The costly one is surer, and raises on ROUGH."""

    def component(doc):
        SEEN[role].append(doc.text)
        if role == "costly" and doc.text == ROUGH:
            raise ValueError("it broke")
        rng = random.Random(zlib.crc32(f"{role}{doc.text}".encode()))
        sure = 1 - 0.6 * rng.random() ** (2 if role == "cheap" else 12) - 1e-3
        sure = 0.4 if doc.text == ROUGH else sure
        top = next((label for label, words in TOPICS.items() if doc[:1].text in words), "a")
        top = top if rng.random() < sure else rng.choice([x for x in "abcd" if x != top])
        doc.cats = {label: sure if label == top else (1 - sure) / 3 for label in names}
        return doc

    return component


def stage(folder, seed, sts_model="none", **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_stage_cats", config=config)
    nlp.to_disk(model := folder.with_name(f"{folder.name}_model"))
    return api.calibrate(
        model, rows(300, seed), folder, sts_model=sts_model, method="maxprob"
    ).output


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    return [stage(folder / "cheap", 1), stage(folder / "costly", 2, role="costly", names="dcba")]


@pytest.fixture(scope="module")
def joined(stages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined") / "out"
    return api.cascade(stages, rows(1200, 3), folder, max_risk=0.05, cost=[1, 20])


def test_a_later_stage_runs_only_on_the_rows_that_reach_it(joined, stages):
    some, nlp = rows(500, 4), spacy.load(joined.output)
    nlp("w1 w2")
    SEEN["costly"].clear()
    docs = list(nlp.pipe(texts(some), batch_size=64))
    assert [doc.text for doc in docs] == texts(some)
    assert SEEN["costly"] == [doc.text for doc in docs if doc._.stage == 2]
    assert 50 < len(SEEN["costly"]) < 400
    alone = [api.score(spacy.load(folder), texts(some)) for folder in stages]
    for row, doc in enumerate(docs):
        theirs = alone[doc._.stage - 1][row]
        assert (doc._.predicted, doc.cats) == (theirs["predicted"], pytest.approx(theirs["cats"]))
    right = np.array([doc._.predicted == row["label"] for doc, row in zip(docs, some, strict=True)])
    answered = np.array([not doc._.abstain for doc in docs])
    assert joined.certified and answered.mean() > 0.8 and right[answered].mean() > 0.94
    assert np.mean([doc._.calibrated_conf for doc in docs]) == pytest.approx(right.mean(), abs=0.04)
    for record, doc in zip(api.score(nlp, texts(some)[:40]), docs, strict=False):
        assert (record["stage"], record["abstain"]) == (doc._.stage, doc._.abstain)
        assert record["calibrated_conf"] == pytest.approx(doc._.calibrated_conf)


def test_the_later_commands_take_it(joined, cli, tmp_path):
    some, pipeline = rows(300, 5), joined.output
    found = api.evaluate(pipeline, some, tmp_path / "report")["pooled"]
    first, second = found["stages"]
    assert first["answered"] + second["answered"] == pytest.approx(found["coverage"])
    assert found["cost"] == pytest.approx(1 + 20 * second["reached"])
    assert "Coverage against cost" in (tmp_path / "report/report.html").read_text()

    api.apply(pipeline, [*some, {"text": " "}], out := tmp_path / "out.jsonl", explain=True)
    *records, empty = map(json.loads, out.read_text().splitlines())
    assert np.mean([x["stage"] == 2 for x in records]) == second["reached"]
    assert all(("Stage 2 (costly)" in x["explanation"]) == (x["stage"] == 2) for x in records)
    assert (empty["stage"], empty["abstain_reason"]) == (None, "empty")
    assert not api.monitor(pipeline, out, tmp_path / "watch")["alarm"]
    assert api.review(pipeline, out, tmp_path / "tasks.csv", audit=9, uncertain=5).uncertain == 5

    nlp = spacy.load(pipeline)
    why = api.explain(nlp, nlp(next(x["text"] for x in records if x["stage"] == 2)))
    assert why.calibrated_conf == pytest.approx(why.typical + sum(why.signals.values()))
    moved = api.threshold(pipeline, output=tmp_path / "moved", coverage=0.3)
    assert moved.coverage == pytest.approx(0.3, abs=0.02) and "cascade" in moved.remarks[-1]
    with pytest.raises(SelectiveError, match="is a cascade"):
        api.calibrate(pipeline, some, tmp_path / "again")


def test_a_row_on_which_a_stage_fails_abstains_alone(joined):
    some = texts(rows(30, 6))
    nlp = spacy.load(joined.output)
    with pytest.warns(SelectiveWarning, match="raised ValueError"):
        *before, broken, last = api.score(nlp, [*some[:-1], ROUGH, some[-1]])
    assert (broken["abstain_reason"], broken["stage"], broken["predicted"]) == (
        "no_answer",
        2,
        None,
    )
    assert [*before, last] == api.score(nlp, some)


def test_an_unfamiliar_row_is_handed_on_and_then_abstains(words, tmp_path):
    pair = [stage(tmp_path / role, 1, words, role=role) for role in SEEN]
    result = api.cascade(pair, rows(200, 3), tmp_path / "out", threshold=0.1)
    found = api.score(spacy.load(result.output), texts(rows(20, 0, {"x": ELSEWHERE})))
    assert {(x["stage"], x["abstain_reason"]) for x in found} == {(2, "unfamiliar")}
    assert result.coverage > 0.9


def test_max_calls_holds_on_new_rows_and_the_summary_has_the_table(stages, cli, tmp_path):
    (file := tmp_path / "gold.jsonl").write_text("\n".join(map(json.dumps, rows(800, 7))))
    flags = ("--labelled", file, "--max-risk", 0.05, "--max-calls", 0.2, "-o", tmp_path / "out")
    printed = cli("cascade", *stages, *flags).stdout
    assert "cheap alone" in printed and "This cascade" in printed and "Certified" in printed
    reached = np.mean(
        [x["stage"] == 2 for x in api.score(spacy.load(flags[-1]), texts(rows(600, 8)))]
    )
    assert 0.08 < reached <= 0.2


def test_it_says_which_stage_does_not_pay(stages, tmp_path):
    backwards = api.cascade(stages[::-1], rows(400, 3), tmp_path / "a", max_risk=0.15)
    assert "cheap does not pay: costly alone" in backwards.remarks[-1]


def test_no_row_that_a_stage_has_used_counts(stages, joined, tmp_path):
    with pytest.raises(SelectiveError, match="rows that no stage has seen"):
        api.cascade(stages, rows(300, 1) + rows(300, 2), tmp_path / "a", max_risk=0.2)
    with pytest.warns(SelectiveWarning, match="left out"):
        mixed = api.cascade(stages, rows(300, 1) + rows(400, 9), tmp_path / "b", max_risk=0.2)
    assert 240 < mixed.rows <= 300
    with pytest.warns(SelectiveWarning, match="trained or fitted"):
        api.threshold(joined.output, rows(1200, 3), output=tmp_path / "c", coverage=0.5)


def test_a_changed_stage_ends_it(joined, tmp_path):
    folder = shutil.copytree(joined.output, tmp_path / "copy") / "selective_cascade/stage_2"
    config = folder / "config.cfg"
    config.write_text(config.read_text().replace('names = "dcba"', 'names = "abdc"'))
    with pytest.warns(SelectiveWarning, match="in stage 2 .*void"):
        component = spacy.load(tmp_path / "copy").get_pipe("selective_cascade")
    assert not component.operating_point["overall"]["certified"]
    shutil.rmtree(folder)
    shutil.copytree(stage(tmp_path / "other", 11, role="costly", names="dcba"), folder)
    with pytest.raises(SelectiveError, match="stage 2"):
        spacy.load(tmp_path / "copy")


def test_another_routing_of_the_same_models_ends_it(joined, stages, tmp_path):
    other = api.cascade(stages, rows(150, 3), tmp_path / "other", threshold=0.3).output
    outer = api.cascade([joined.output, stages[1]], rows(200, 15), tmp_path / "outer").output
    shutil.copytree(other, outer / "selective_cascade/stage_1", dirs_exist_ok=True)
    with pytest.raises(SelectiveError, match="other weights of stage 1"):
        spacy.load(outer)
    for file in (joined.output / "selective_cascade").glob("selector.*"):
        shutil.copy(file, other / "selective_cascade")
    with pytest.raises(SelectiveError, match="other weights of the routing"):
        spacy.load(other)


def test_the_advice_for_a_pipeline_with_two_judges_works(stages, tmp_path):
    nlp = spacy.load(stages[0])
    nlp.add_pipe("selective_cats", "other")
    nlp.to_disk(two := tmp_path / "two")
    with pytest.raises(SelectiveError, match="under `disabled`"):
        api.cascade([two, stages[1]], rows(150, 3), tmp_path / "out")
    config = two / "config.cfg"
    config.write_text(config.read_text().replace("disabled = []", 'disabled = ["other"]'))
    assert api.cascade([two, stages[1]], rows(150, 3), tmp_path / "out").coverage


def test_recorded_labels_are_a_stage(stages, tmp_path):
    def said(some):
        return [
            x | {"llm": "" if n % 9 == 0 else "b" if n % 20 == 1 else x["label"]}
            for n, x in enumerate(some)
        ]

    llm = api.calibrate("column:llm", said(rows(200, 12)), tmp_path / "llm", sts_model="none")
    result = api.cascade([stages[0], llm.output], said(rows(300, 13)), tmp_path / "out")
    some = said(rows(200, 14))
    found = api.score(spacy.load(result.output), some)
    late = [(x, row) for x, row in zip(found, some, strict=True) if x["stage"] == 2]
    assert len(late) > 30 and all(x["predicted"] == (row["llm"] or None) for x, row in late)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": [1]}, "one price for each"),
        ({"cost": ["1", "much"]}, "takes a number"),
        ({"max_calls": 30}, "share up to 1"),
        ({"max_calls": 0.001}, "cannot be kept"),
        ({"min_recall": 0.9}, "for spans"),
    ],
)
def test_what_it_refuses(stages, tmp_path, options, message):
    with pytest.raises(SelectiveError, match=message):
        api.cascade(stages, rows(150, 3), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def scores_of(count, seed):
    """Two stages that are calibrated alone, and go wrong on the same rows."""
    random = np.random.default_rng(seed)
    luck, hardness = random.random((2, count))
    chances = 1 - 0.6 * hardness**2, np.full(count, 0.9)
    right = luck < chances[0], luck < 1 - 0.3 * hardness**2
    flags = np.ones(count, dtype=bool), np.zeros(count, dtype=bool)
    pairs = zip(right, chances, strict=True)
    return [StageScores(1 - ok.astype(int), logit(p), *flags) for ok, p in pairs], np.zeros(count)


def test_a_later_stage_is_less_sure_of_the_rows_that_were_hard_before():
    corrections, _ = fit_corrections(*scores_of(1000, 0))
    (first, second), _ = scores_of(20_000, 1)
    first = corrections[0](first, None)
    late = corrections[1](second, first).take(first.goes_on(0.6))
    assert (right := np.mean(late.predicted == 0)) < 0.8
    assert sigmoid(late.log_odds).mean() == pytest.approx(right, abs=0.03)


@given(st.floats(0.05, 1), st.sampled_from([{}, {"max_risk": 0.1}, {"coverage": 0.8}]))
def test_a_plan_keeps_to_max_calls(most, point):
    scores, gold = scores_of(100, 2)
    _, tradeoffs = plan(scores, scores, gold, Goal(PointOptions(**point), 500, most))
    assert tradeoffs.chosen.reached[0] == 1 and tradeoffs.chosen.reached[1] <= most
