"""The estimate of a label's share, and its interval."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_selective.measures.intervals import binomial_interval
from spacy_selective.measures.shares import Design, Predictors, Share

ROWS = 5000


def population(share, recall, precision):
    """Labels, and predictors that are confident whether or not they are right."""
    rng = np.random.default_rng(0)
    truth = np.arange(ROWS) < share * ROWS
    false_alarms = share * recall * (1 / precision - 1) / (1 - share)
    says = rng.random(ROWS) < np.where(truth, recall, false_alarms)
    sure = rng.uniform(0.8, 1, ROWS)
    return truth.astype(float), np.c_[sure * says, (1 - sure) * ~says]


def estimated(truth, values, audit, weights=None):
    weights = np.full(len(audit), len(truth) / len(audit)) if weights is None else weights
    predictors = Predictors(values[audit], values.mean(0), values.max(0), np.array([1, 0.5]))
    return Share(truth[audit], predictors, Design(len(truth), weights))


def width(found):
    return found.interval[1] - found.interval[0]


@pytest.mark.parametrize(
    ("share", "recall", "precision"), [(0.02, 0.95, 0.95), (0.02, 0, 1), (0.3, 0.9, 0.4)]
)
def test_an_audit_of_50_covers_whatever_the_model_finds(share, recall, precision):
    (truth, values), rng = population(share, recall, precision), np.random.default_rng(1)
    found = [estimated(truth, values, rng.choice(ROWS, 50, replace=False)) for _ in range(300)]
    assert np.mean([x.interval[0] <= share <= x.interval[1] for x in found]) >= 0.94
    assert np.mean([x.estimate for x in found]) == pytest.approx(share, abs=0.008)


@pytest.mark.parametrize(("events", "trials"), [(0, 50), (1, 50), (20, 50), (3, 300), (300, 300)])
def test_without_predictions_it_is_the_exact_binomial_interval(events, trials):
    nothing = Predictors(np.zeros((trials, 2)), np.zeros(2), np.zeros(2), np.ones(2))
    design = Design(10**9, np.full(trials, 10**9 / trials))
    found = Share((np.arange(trials) < events) * 1.0, nothing, design)
    assert found.interval == pytest.approx(binomial_interval(events, trials), abs=0.003)


def test_good_predictions_narrow_it_and_the_rows_that_it_asks_for_halve_it():
    (truth, values), rng = population(0.3, 0.85, 0.85), np.random.default_rng(2)
    order = rng.permutation(ROWS)
    first = estimated(truth, values, order[:300])
    assert width(first) < 0.8 * width(estimated(truth, 0 * values, order[:300]))
    second = estimated(truth, values, order[: 300 + first.rows_to_halve()])
    assert width(second) / width(first) == pytest.approx(0.5, abs=0.06)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.booleans(), st.floats(0, 1), st.booleans()), min_size=1, max_size=30),
    st.integers(1, 30),
)
def test_unknown_labels_leave_room_and_a_census_is_exact(rows, audited):
    truth, chance, is_skipped = np.array(rows, dtype=float).T
    values, everything = np.c_[chance, 0 * chance], np.arange(len(rows))
    census = estimated(truth, values, everything)
    assert (census.estimate, *census.interval) == pytest.approx([truth.mean()] * 3)
    assert census.rows_to_halve() == 0
    known = np.where(is_skipped, np.nan, truth)
    part = estimated(known, values, everything[:audited])
    assert 0 <= part.interval[0] <= part.estimate <= part.interval[1] <= 1
    assert 0 <= part.rows_to_halve() <= max(len(rows) - audited, 0)
    low, high = estimated(known, values, everything).interval
    assert low - 1e-9 <= truth.mean() <= high + 1e-9
