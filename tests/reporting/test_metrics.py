import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from spacy_selective.measures import metrics
from spacy_selective.measures.intervals import binomial_interval, bootstrap_gains, interval
from spacy_selective.reporting.summary import Outcomes, summarise

ROWS = st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=1, max_size=50)


def arrays(rows):
    return np.array([row[0] / 8 for row in rows]), np.array([row[1] for row in rows])


@pytest.mark.parametrize(
    ("confidence", "errors", "aurc", "augrc"),
    [
        ([0.95, 0.9, 0.8, 0.7, 0.6], [0, 0, 1, 0, 1], 0.156667, 0.12),
        ([0.9, 0.8, 0.8, 0.8, 0.6], [0, 1, 0, 0, 1], 0.167778, 0.12),
        ([0.9, 0.8, 0.8, 0.8, 0.6], [0, 0, 0, 1, 1], 0.167778, 0.12),
        ([0.7] * 4, [1, 0, 0, 0], 0.25, 0.125),
        ([0.9, 0.8, 0.7, 0.6], [0, 0, 0, 1], 0.03125, 0.03125),
        ([0.9, 0.8, 0.7, 0.6], [1, 0, 0, 0], 0.614583, 0.21875),
    ],
)
def test_known_areas(confidence, errors, aurc, augrc):
    confidence, correct = np.array(confidence), np.array(errors) == 0
    assert metrics.aurc(confidence, correct) == pytest.approx(aurc, abs=1e-6)
    assert metrics.augrc(confidence, correct) == pytest.approx(augrc, abs=1e-6)


@given(ROWS, st.randoms())
def test_order_of_tied_rows_never_matters(rows, random):
    shuffled = random.sample(rows, len(rows))
    for metric in (metrics.aurc, metrics.augrc, metrics.auroc, metrics.ece, metrics.brier):
        assert metric(*arrays(rows)) == pytest.approx(metric(*arrays(shuffled)))


@given(ROWS)
def test_identities(rows):
    confidence, correct = arrays(rows)
    accuracy, auroc = correct.mean(), metrics.auroc(confidence, correct)
    assert metrics.aurc(confidence, correct) >= metrics.least_aurc(correct) - 1e-12
    assert (auroc is None) == (accuracy in (0, 1))
    if auroc is not None:
        assert auroc == pytest.approx(roc_auc_score(correct, confidence))
        expected = (1 - auroc) * accuracy * (1 - accuracy) + (1 - accuracy) ** 2 / 2
        assert metrics.augrc(confidence, correct) == pytest.approx(expected)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_each_threshold_answers_exactly_its_rows(values):
    confidence = np.array([*values, np.nextafter(values[0], 1)])
    steps = metrics.Steps.of(confidence, confidence > 0)
    for step, count in enumerate(steps.answered):
        assert (confidence > steps.threshold(step)).sum() == count


def test_points_on_the_curve_and_calibration_error():
    confidence, correct = np.array([0.9, 0.8, 0.8, 0.6]), np.array([True, True, False, False])
    assert metrics.coverage_at_risk(confidence, correct, 0.1) == 0.25
    assert metrics.risk_at_coverage(confidence, correct, 0.5) == pytest.approx(1 / 3)
    assert metrics.ece(np.full(300, 0.9), np.arange(300) < 210) == pytest.approx(0.2)
    assert binomial_interval(0, 10) == pytest.approx((0, 0.3085), abs=1e-4)


def test_copies_of_a_row_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    correct = rng.random(300) < 0.7
    ours, base, groups = (
        rng.normal(size=300) + 2 * correct,
        rng.normal(size=300) + correct,
        np.arange(300),
    )
    low, high = interval(bootstrap_gains([ours], base, correct, groups, 200))
    ours, base, correct, groups = (np.tile(x, 5) for x in (ours, base, correct, groups))
    assert 0 < low < high < 1
    assert interval(bootstrap_gains([ours], base, correct, groups, 200)) == pytest.approx(
        (low, high), abs=0.02
    )


def test_a_row_without_confidence_is_abstained_and_undefined_is_null():
    confidence, yes = np.array([0.9, np.nan]), np.array([True, False])
    summary = summarise(Outcomes(confidence, confidence, yes, yes, np.arange(2), ~np.ones(2, bool)))
    assert (summary.coverage, summary.risk, summary.unscored) == (0.5, 0, 1)
    assert summary.gain is summary.calibrator.auroc is None
