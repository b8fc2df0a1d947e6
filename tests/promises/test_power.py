"""How much the certificates' tests answer, and how often they err where that is likeliest."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import bdtr, expit

from spacy_selective.core.identity import ranks_within
from spacy_selective.promises.betting import TagEvidence, Tags, tag_cap
from spacy_selective.promises.fixed_sequence import Evidence, certify

RISK, DELTA = 0.05, 0.1
MOST_BROKEN = 122  # Of 1,000: the 99th percentile, if each breaks with probability DELTA.


def coverages(error, count, samples=300, levels=None):
    """Rows lie at uniform places, the most confident at 0, so a threshold is a true coverage."""
    rng, found = np.random.default_rng(count), []
    for _ in range(samples):
        place = rng.random(count)
        correct = rng.random(count) >= error(place)
        if levels:
            place = (np.floor(place * levels) + 0.5) / levels
        threshold = certify(Evidence.of((1 - place, correct)), RISK, DELTA)
        found.append(0 if threshold is None else min(1 - threshold, 1))
    return np.array(found)


@pytest.mark.parametrize("levels", [None, 10])
def test_coverage_of_a_flat_error_rises_with_the_rows(levels):
    means = [coverages(lambda _: 0.03, count, levels=levels).mean() for count in (100, 300, 1000)]
    assert means[0] + 0.1 < means[1] < means[2] - 0.1


def test_a_few_confident_mistakes_leave_coverage():
    assert coverages(lambda x: np.where(x < 0.02, 0.5, 0.3 * x**2), 2000).mean() > 0.06


@pytest.mark.parametrize(("count", "least"), [(200, 0.18), (500, 0.35), (2000, 0.5)])
def test_a_smoothly_rising_error_keeps_its_coverage(count, least):
    assert coverages(lambda x: 0.45 * x**2, count).mean() > least


def test_a_late_start_does_not_overshoot_where_the_error_levels_off():
    assert coverages(lambda x: np.minimum(0.01 + 0.2 * x, 0.11), 5000, 50).mean() > 0.2


@pytest.mark.parametrize(("count", "levels"), [(300, None), (1000, None), (1000, 7)])
def test_a_risk_just_too_high_everywhere_is_rarely_certified(count, levels):
    found = coverages(lambda _: 1.002 * RISK, count, 1000, levels)
    assert 40 < (found > 0).sum() <= MOST_BROKEN


def test_a_risk_too_high_only_at_some_thresholds_is_rarely_passed():
    """Any threshold that closes a pair of levels is false, and those between are true."""
    found = coverages(lambda x: 2.004 * RISK * (np.floor(x * 10) % 2), 1000, 1000, levels=10)
    assert ((found > 0) & (np.round(found * 10) % 2 == 0)).sum() <= MOST_BROKEN


def test_a_late_start_does_not_run_into_the_rows_that_placed_it():
    """All 400 rows would pass as a single test, but their clean tail chose where to test."""
    confidence, correct = np.linspace(1, 0, 400), np.ones(400, bool)
    correct[:10] = False
    threshold = certify(Evidence.of((confidence, correct)), RISK, DELTA)
    assert 0.8 < (confidence > threshold).mean() < 0.95
    # Once the earlier thresholds pass too, the sequence goes on.
    assert certify(Evidence.of((confidence, np.arange(400) % 80 < 79)), RISK, DELTA) < 0


@given(st.integers(0, 999), st.integers(1, 900), st.sampled_from([1, 3, 20, 10**6]))
def test_a_threshold_keeps_ties_whole_and_passes_its_own_test(seed, count, levels):
    rng = np.random.default_rng(seed)
    confidence, correct = rng.integers(levels, size=count) / levels, rng.random(count) > 0.03
    threshold = certify(Evidence.of((confidence, correct)), RISK, DELTA)
    answered = correct[confidence > (1 if threshold is None else threshold)]
    assert threshold not in confidence
    assert (bdtr((~answered).sum(), len(answered), RISK) <= DELTA) == (threshold is not None)


def tags(confidence, correct, rows):
    return Tags(confidence, correct, rows)


def dependent_tags(rng, count, cap=10):
    scores = expit(2.5 * rng.normal(size=(count, 1)) + 1.5 * rng.normal(size=(count, 10)) - 4)
    truth = rng.random((count, 1)) < scores
    found = tags(scores[scores > 0.5], truth[scores > 0.5], np.nonzero(scores > 0.5)[0])
    return found.take(ranks_within(found.rows, -found.confidence) < cap)


def test_dependent_tags_are_mostly_certified_on_3000_texts():
    rng = np.random.default_rng(0)
    cap = tag_cap(dependent_tags(rng, 1000))
    samples = (TagEvidence([dependent_tags(rng, 3000, cap)], cap, 0, 0) for _ in range(100))
    assert sum(sample.certify(0.1, DELTA) is not None for sample in samples) > 55


def test_tags_that_are_wrong_together_just_too_often_are_rarely_certified():
    rng, broken = np.random.default_rng(0), 0
    for _ in range(1000):
        rows = np.repeat(np.arange(150), rng.integers(1, 4, 150))
        confidence, correct = rng.integers(6, 10, 150) / 10, rng.random(150) > 0.1002
        evidence = TagEvidence([tags(confidence[rows], correct[rows], rows)], 3, 0, 0)
        broken += evidence.certify(0.1, DELTA) is not None
    assert 20 < broken <= MOST_BROKEN


@pytest.mark.parametrize("cap", [1, 2])
def test_tags_must_pass_under_every_counting_and_with_unsure_texts(cap):
    rows = np.repeat(np.arange(400), cap)
    confidence = np.random.default_rng(0).uniform(0.5, 1, len(rows))
    right, mixed = tags(confidence, rows >= 0, rows), tags(confidence, rows % 4 > 0, rows)
    assert TagEvidence([right, right], cap, 0, 0).certify(0.1, DELTA) < 0
    assert TagEvidence([right, mixed], cap, 0, 0).certify(0.1, DELTA) is None
    assert TagEvidence([right], cap, 80, 0).certify(0.1, DELTA) is None
