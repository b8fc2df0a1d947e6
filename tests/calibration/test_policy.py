import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacy_selective import CertificationError
from spacy_selective.calibration.certify import certify, rows_needed
from spacy_selective.calibration.policy import OperatingPoint, Policy, Scores, choose_policy

LABELS = ("a", "b")


def scores(confidence, correct, predicted=None, groups=None):
    count = len(correct)
    predicted = np.zeros(count, int) if predicted is None else predicted
    groups = np.arange(count) if groups is None else groups
    return Scores(confidence, correct, predicted, groups.astype(np.uint64), np.ones(count, bool))


def choose(rows, earlier=None, **point):
    return choose_policy(earlier or Policy(), OperatingPoint(**point), rows, LABELS, 0)


def test_rows_needed():
    assert (rows_needed(0.05, 0.1), rows_needed(0.01, 0.1)) == (45, 230)
    assert certify(np.linspace(0, 1, 45), np.ones(45, bool), 0.05, 0.1) < 0
    assert certify(np.linspace(0, 1, 44), np.ones(44, bool), 0.05, 0.1) is None


@pytest.mark.parametrize(("count", "least_coverage"), [(400, 0.30), (2000, 0.48)])
def test_the_promise_holds_on_the_simulation(count, least_coverage):
    rng, coverages = np.random.default_rng(0), []
    for _ in range(1000):
        confidence = rng.random(count)
        correct = rng.random(count) > 0.45 * (1 - confidence) ** 2
        threshold = certify(confidence, correct, 0.05, 0.1)
        coverages.append(0 if threshold is None else min(1 - threshold, 1))
    true_risks = 0.15 * np.array(coverages) ** 2
    assert (true_risks > 0.05).sum() <= 125
    assert np.mean(coverages) >= least_coverage


def test_confident_mistakes_do_not_end_the_sequence():
    correct = np.arange(2000) >= 15
    assert certify(np.linspace(1, 0, 2000), correct, 0.05, 0.1) < 0


@given(st.lists(st.integers(0, 6), min_size=1, max_size=40), st.floats(0.01, 1))
def test_coverage_is_reached_with_ties_whole_and_no_more(levels, coverage):
    confidence = np.array(levels) / 6
    cut = choose(scores(confidence, confidence > 0.5), coverage=coverage).overall
    answered = confidence > cut.threshold
    assert cut.coverage == answered.mean() >= coverage - 1e-9
    assert (confidence > confidence[answered].min()).mean() < coverage


def test_related_rows_count_once():
    rows = scores(np.linspace(0, 1, 400), np.ones(400, bool), groups=np.arange(400) // 10)
    with pytest.raises(
        CertificationError, match=r"40 independent rows.*would pass --max-risk 0\.06"
    ):
        choose(rows, max_risk=0.05)


def test_labels_share_delta_and_void_the_pooled_certificate():
    rows = scores(np.linspace(0, 1, 400), np.ones(400, bool), np.arange(400) % 2)
    pooled = choose(rows, max_risk=0.05)
    both = choose(rows, pooled, max_risk=0.05, for_labels=["A", "b"])
    assert [(cut.delta, cut.certified, cut.rows) for cut in both.by_label.values()] == [
        (0.05, True, 200)
    ] * 2
    one = choose(rows, pooled, threshold=0.9, for_labels=["b"])
    assert pooled.overall.certified
    assert not one.overall.certified
    assert one.accepts(np.array([0.5, 0.5]), np.array([0, 1]), LABELS).tolist() == [True, False]
