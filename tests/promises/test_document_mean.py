"""The test of a mask, on each document's share of misses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import bdtr

from spacy_selective.promises.document_mean import highest_mean_cut, p_value, places
from spacy_selective.promises.held_out import NEVER
from spacy_selective.promises.order_statistic import order_statistic


@given(st.integers(4, 200_000), st.floats(0, 2), st.sampled_from([0.001, 0.01, 0.05, 0.5, 0.9]))
def test_whole_misses_give_the_binomial_test(count, rate, bound):
    missed = min(int(count * bound * rate), count)
    found = p_value(np.array([0, 1.0]), np.array([count - missed, missed]), bound)
    assert found == pytest.approx(bdtr(missed, count, bound), abs=1e-6)


def test_partial_misses_give_the_chance_under_random_weights():
    shares, counts = np.array([0, 0.125, 0.5, 1]), np.array([60, 9, 3, 1])
    values = np.r_[np.repeat(shares, counts), 1]
    means = np.random.default_rng(0).dirichlet(np.ones(len(values)), 40_000) @ values
    assert p_value(shares, counts, 0.08) == pytest.approx((means > 0.08).mean(), abs=0.01)


@pytest.mark.parametrize("unsure", [0, 2, 30])
def test_with_one_item_each_the_cut_is_the_order_statistic(unsure):
    scores = np.random.default_rng(0).random(200).round(2)
    found = highest_mean_cut(scores, places(scores, np.arange(200), 0), unsure, 0.05, 0.1)
    assert found == order_statistic(np.r_[scores, [NEVER] * unsure], 0.95, 0.1)


@pytest.mark.parametrize("related", [0, 0.5, 1])
def test_the_promise_breaks_no_more_often_than_allowed(related):
    """Scores are uniform, so a cut misses just its own value. Some share their document's."""
    cuts = []
    for trial in range(150):
        rng = np.random.default_rng(trial)
        documents = np.repeat(np.arange(60), rng.integers(1, 14, 60))
        own = rng.random(len(documents))
        scores = np.where(rng.random(len(own)) < related, rng.random(60)[documents], own)
        cuts.append(highest_mean_cut(scores, places(scores, documents, 0), 0, 0.1, 0.1))
    assert np.mean(np.array(cuts) > 0.1) <= 0.14
    assert np.median(cuts) > 0.04
