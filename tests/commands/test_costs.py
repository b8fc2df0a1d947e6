"""Paying only for what helps, and running in float32 only the rows near a boundary."""

import json
import random
import zlib
from dataclasses import replace

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.calibration.closeness import TopLabel
from spacy_selective.judge import observing, timing
from spacy_selective.model.classifier import Classifier
from spacy_selective.model.inference import Backend

from .. import tiny
from ..topics import ELSEWHERE, rows, texts

NAME = "selective_classifier"
HELD_OUT, FRESH = tiny.pairs(600, 1), tiny.pairs(500, 2)


@pytest.fixture
def clock(monkeypatch):
    """Sets each kind of signal's time, as a multiple of the model's second for a row."""

    def set_to(seconds=1.0, **times):
        def made_up(runner, rows, header, signals, tries):
            return seconds, [times.get(signal.kind, 0.0) for signal in signals]

        monkeypatch.setattr(timing, "_times", made_up)

    return set_to


def kinds_run(folder):
    return {signal.kind for signal in spacy.load(folder).pipeline[-1][1].judge.signals}


def test_the_budget_decides_whether_a_helpful_encoder_runs(model, words, clock, tmp_path):
    clock(sts=0.3)
    options = {"sts_model": words}
    api.calibrate(model, rows(400), tmp_path / "roomy", max_slowdown=1.4, **options)
    with pytest.warns(SelectiveWarning, match=r"1\.30 times as long with the sentence encoder"):
        api.calibrate(model, rows(400), tmp_path / "tight", max_slowdown=1.2, **options)
    assert {"sts", "neighbours"} <= kinds_run(tmp_path / "roomy")
    assert not {"sts", "neighbours"} & kinds_run(tmp_path / "tight")
    assert not list((tmp_path / "tight").glob("*/sts"))
    strange = api.score(spacy.load(tmp_path / "tight"), texts(rows(50, 1, {"a": ELSEWHERE})))
    assert {record["abstain_reason"] for record in strange} == {"unfamiliar"}


def test_signals_that_fit_alone_may_not_fit_together(model, words, clock, tmp_path):
    times = {"sts": 0.3, "words": 0.3}
    clock(**times)
    api.calibrate(model, rows(400), tmp_path / "out", max_slowdown=1.4, sts_model=words)
    assert kinds_run(tmp_path / "out") & times.keys() == {"sts"}  # Of the two, the one that helps.


def test_the_calibrator_counts_too(model, words, clock, tmp_path):
    clock(seconds=1e-12)
    result = api.calibrate(model, rows(400), tmp_path / "out", max_slowdown=2, sts_model=words)
    assert result.method == "maxprob"
    with pytest.raises(SelectiveError, match='"forest" takes more time than max_slowdown leaves'):
        api.calibrate(model, rows(400), tmp_path / "out", max_slowdown=2, method="forest")


def test_no_time_at_all_leaves_the_models_own_score(model, words, tmp_path):
    with pytest.warns(SelectiveWarning, match="no time to check for unfamiliar rows"):
        result = api.calibrate(model, rows(400), tmp_path / "out", max_slowdown=1, sts_model=words)
    assert (result.method, kinds_run(tmp_path / "out")) == ("maxprob", set())


@pytest.mark.parametrize("slowdown", [0.9, -1, float("nan"), "1.1"])
def test_a_budget_under_1_is_refused(model, tmp_path, slowdown):
    with pytest.raises(SelectiveError, match="Give a number of 1 or more"):
        api.calibrate(model, rows(400), tmp_path / "out", max_slowdown=slowdown)


def test_a_budget_that_cannot_be_kept_is_refused(trained, annotations, rules, tmp_path):
    with pytest.raises(SelectiveError, match='"calib-t" runs a model of its own'):
        api.fit(trained, annotations, tmp_path / "out", method="calib-t", max_slowdown=2)
    with pytest.raises(SelectiveError, match="For spans, beam=False"):
        api.calibrate(rules, tiny.gold_spans(60), tmp_path / "out", spans="ents", max_slowdown=2)


@pytest.fixture
def no_gain(tmp_path):
    """Pairs whose mistakes no signal can tell."""
    rng, some = random.Random(8), tiny.pairs(600, 8)
    for row in (pair for pair in some if "maybe" in pair["text_b"]):
        row["label"] = rng.choice(["same", "different"])
    return tiny.write_jsonl(tmp_path / "rows.jsonl", some)


def test_auto_keeps_and_reads_an_encoder_that_shows_no_gain(trained, encoder, no_gain, tmp_path):
    result = api.calibrate(trained, no_gain, tmp_path / "out", sts_model=encoder)
    gains = {trial.signal: trial.kept for trial in result.details.trials}
    assert not gains["sts"]
    selector = spacy.load(tmp_path / "out").get_pipe(NAME).judge.selector
    assert "sts" in selector.estimator.signals
    assert set(selector.policy.limits) == {"subject_distance", "wording_distance", "row_characters"}


def test_the_encoder_checks_the_subject_for_a_calibrator_that_does_not_read_it(
    trained, encoder, no_gain, tmp_path
):
    api.calibrate(trained, no_gain, tmp_path / "out", sts_model=encoder, method="maxprob")
    assert {"sts", "subject_distance"} <= kinds_run(tmp_path / "out")


def test_asking_for_speed_drops_an_encoder_that_shows_no_gain(
    trained, encoder, no_gain, clock, tmp_path
):
    clock(sts=0.3)
    api.calibrate(trained, no_gain, tmp_path / "out", sts_model=encoder, max_slowdown=2)
    kinds = kinds_run(tmp_path / "out")
    assert "sts" not in kinds
    assert "vocabulary_distance" in kinds


def test_only_words_of_several_rows_are_kept_as_hashes(model, tmp_path):
    some = rows(300)
    for row, word in zip(some, ["rare"] * 2 + ["usual"] * 3, strict=False):
        row["text"] += f" {word}"
    api.calibrate(model, some, tmp_path / "out", sts_model="none")
    signals = spacy.load(tmp_path / "out").pipeline[-1][1].judge.signals
    (kept,) = (signal.words for signal in signals if signal.kind == "vocabulary_distance")
    assert [zlib.crc32(word) in kept for word in (b"rare", b"usual")] == [False, True]


def unfamiliar(folder, some):
    found = api.score(spacy.load(folder), some)
    return np.mean([record["abstain_reason"] == "unfamiliar" for record in found])


def test_texts_of_rare_words_alone_are_familiar_if_the_labelled_ones_were_so(model, tmp_path):
    some = [row | {"text": f"code{at}"} if at % 2 else row for at, row in enumerate(rows(400))]
    api.calibrate(model, some, tmp_path / "out", sts_model="none")
    assert unfamiliar(tmp_path / "out", [f"other{at}" for at in range(100)]) == 0


def test_a_script_without_spaces_is_judged_by_its_characters(model, tmp_path):
    rng = random.Random(0)

    def drawn(first, count):
        letters = [chr(0x4E00 + first + at) for at in range(60)]
        return ["".join(rng.choices(letters, k=12)) for _ in range(count)]

    some = [row | {"text": text} for row, text in zip(rows(400), drawn(0, 400), strict=True)]
    api.calibrate(model, some, tmp_path / "out", sts_model="none")
    assert unfamiliar(tmp_path / "out", drawn(0, 300)) < 0.06
    assert unfamiliar(tmp_path / "out", drawn(500, 100)) == 1


@given(st.floats(0.02, 1), st.integers(2, 4), st.integers(0, 99))
def test_beyond_the_margin_next_to_no_label_differs(noise, labels, seed):
    def noisy(table):
        errors = np.random.default_rng(seed).normal(0, noise, table.logits.shape)
        logits = table.logits + errors
        return replace(table, logits=logits, predicted=logits.argmax(axis=1))

    held, fresh = tiny.signal_table(600, labels, seed), tiny.signal_table(5000, labels, seed + 100)
    margin = TopLabel().margin_for(noisy(held), held.logits)
    close = TopLabel().is_close(lower := noisy(fresh), margin)
    assert ((lower.predicted != fresh.predicted) & ~close).mean() < 0.005
    # Three standard deviations of a lead's error, and one step of the margins that are tried.
    assert margin < 3 * (2**0.5 * noise) * 2**0.5


@pytest.fixture
def rough(monkeypatch):
    """Makes int8 as wrong as it is in a deep model. Gives the rows that were run in float32."""
    infer, exact = Classifier.infer, []

    def shaken(self, some, backend, *more):
        result = infer(self, some, Backend(), *more)
        if backend.precision == "float32":
            exact.extend(some)
            return result
        rngs = (np.random.default_rng(zlib.crc32(repr(row).encode())) for row in some)
        errors = np.array([rng.normal(0, 0.15, result.logits.shape[1]) for rng in rngs])
        return replace(result, logits=result.logits + errors.astype(np.float32))

    monkeypatch.setattr(Classifier, "infer", shaken)
    return exact


def in_int8(trained, folder, **options):
    options = {"method": "maxprob", "sts_model": "none", "unfamiliar": 0} | options
    api.calibrate(trained, HELD_OUT, folder, precision="int8", **options)
    exact = {"components": {NAME: {"precision": "float32"}}}
    return spacy.load(folder), spacy.load(folder, config=exact)


def differing(first, second, field):
    return sum(a[field] != b[field] for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("symmetric", [False, True])
def test_rows_near_a_boundary_get_float32s_answer(trained, rough, tmp_path, symmetric, monkeypatch):
    nlp, exact = in_int8(trained, tmp_path / "out", coverage=0.75, symmetric=symmetric)
    pairs = tiny.sides(FRESH)
    wanted = api.score(exact, pairs)
    rough.clear()
    found = api.score(nlp, pairs)
    assert 0 < len(rough) / (1 + symmetric) < 0.7 * len(pairs)
    assert differing(found, wanted, "predicted") <= 3
    # How many rows lie at the threshold depends on the model, which differs between processors.
    with monkeypatch.context() as patch:
        patch.setattr(observing, "_near_threshold", lambda *_: False)
        unaided = differing(api.score(nlp, pairs), wanted, "abstain")
    assert differing(found, wanted, "abstain") <= min(unaided, 0.015 * len(pairs))
    margin = nlp.get_pipe(NAME).judge.selector.header.source.margin
    for ours, theirs in zip(found, wanted, strict=True):
        error = abs(logit(ours["cats"]["same"]) - logit(theirs["cats"]["same"]))
        assert ours["abstain"] == theirs["abstain"] or error >= margin
    alone = [api.score(nlp, [pair])[0]["calibrated_conf"] for pair in pairs[:40]]
    assert alone == pytest.approx([record["calibrated_conf"] for record in found[:40]], abs=1e-4)
    measured = api.evaluate(tmp_path / "out", FRESH, tmp_path / "report")["pooled"]
    assert measured["coverage"] == np.mean([not record["abstain"] for record in found])


def test_a_certified_threshold_meets_the_scores_that_it_was_made_on(trained, rough, tmp_path):
    api.calibrate(
        *(trained, HELD_OUT, tmp_path / "out"),
        precision="int8",
        method="maxprob",
        sts_model="none",
        max_risk=0.1,
    )
    api.annotate(trained, HELD_OUT, tmp_path / "a.jsonl", precision="int8", sts_model="none")
    annotated = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()[1:])
    served = api.score(spacy.load(tmp_path / "out"), tiny.sides(HELD_OUT))
    assert [record["maxprob"] for record in served] == pytest.approx(
        [record["maxprob"] for record in annotated], abs=1e-5
    )
