import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacy_selective import CertificationError
from spacy_selective.promises.fixed_sequence import Evidence, advice, rows_needed
from spacy_selective.promises.fixed_sequence import certify as certify_evidence

from .samples import LABELS, choose, scores


def certify(confidence, correct, risk, delta):
    return certify_evidence(Evidence.of((confidence, correct)), risk, delta)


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
    answered = confidence > cut.value
    assert cut.figures["coverage"] == answered.mean() >= coverage - 1e-9
    assert (confidence > confidence[answered].min()).mean() < coverage


def test_related_rows_count_once():
    rows = scores(np.linspace(0, 1, 400), np.ones(400, bool), groups=np.arange(400) // 10)
    with pytest.raises(CertificationError, match=r"40 independent rows.*would pass max_risk=0\.06"):
        choose(rows, max_risk=0.05)


def test_labels_share_delta_and_void_the_pooled_certificate():
    rows = scores(np.linspace(0, 1, 400), np.ones(400, bool), np.arange(400) % 2)
    pooled = choose(rows, max_risk=0.05)
    both = choose(rows, pooled, max_risk=0.05, for_labels=["A", "b"])
    by_label = both.to_dict()["by_label"].values()
    assert [(cut["delta"], cut["certified"], cut["rows"]) for cut in by_label] == [
        (0.05, True, 200)
    ] * 2
    one = choose(rows, pooled, threshold=0.9, for_labels=["b"])
    assert pooled.overall.certified
    assert not one.overall.certified
    assert one.thresholds(LABELS).tolist() == [pooled.overall.value, 0.9]


@given(st.integers(0, 999), st.integers(2, 5))
def test_copies_of_a_whole_file_change_nothing(seed, copies):
    rng = np.random.default_rng(seed)
    confidence = rng.random(300)
    rows = scores(confidence, rng.random(300) > 0.6 * (1 - confidence) ** 4)
    copied = rows.take(np.tile(np.arange(300), copies))
    once, again = (choose(x, max_risk=0.15).overall for x in (rows, copied))
    assert (again.value, again.figures) == (once.value, once.figures)


def test_a_certified_threshold_keeps_the_risk_on_all_rows_and_on_one_of_each():
    risks, refused = [], 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        confidence = rng.random(3000)
        texts = scores(confidence, rng.random(3000) > 0.02 + 0.5 * (1 - confidence) ** 2)
        drawn = rng.zipf(1.2, 2000) % 3000
        try:
            threshold = choose(texts.take(drawn), max_risk=0.1).overall.value
        except CertificationError:
            refused += 1
            continue
        for rows in (texts.take(drawn), texts.take(np.unique(drawn))):
            risks.append((~rows.correct[rows.confidence > threshold]).mean())
    assert refused <= 15
    assert 0.05 < max(risks) <= 0.1


@pytest.mark.parametrize(
    ("count", "wrong_every", "expected"),
    [
        (27, 4, "too few to tell"),
        (27, 99, "rows like these might certify it"),
        (600, 4, "More rows are unlikely to help"),
        (300, 10, "too few to tell"),
    ],
)
def test_advice_says_no_more_than_the_rows_show(count, wrong_every, expected):
    rows = np.linspace(1, 0, count), np.arange(1, count + 1) % wrong_every > 0
    assert expected in advice(Evidence.of(rows), 0.09 if wrong_every < 99 else 0.05, 0.1)
