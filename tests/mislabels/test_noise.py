"""The suspicion is a probability, and wrong labels are told from a model's own mistakes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from spacy_selective.core.identity import group_folds
from spacy_selective.core.numeric import softmax
from spacy_selective.mislabels import labels, noise, tags
from spacy_selective.mislabels.advice import find_wrong_labels
from spacy_selective.mislabels.kind import OutOfFold

from .. import tiny, topics


def simulated(rows, count, rate):
    """Return scores that are the true logits, the given labels, and which of those are wrong."""
    random = np.random.default_rng(0)
    logits = random.normal(size=(rows, count))
    logits[np.arange(rows), random.integers(count, size=rows)] += random.uniform(0, 12, rows)
    truth = (softmax(logits).cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    is_wrong = random.random(rows) < rate
    given = (truth + is_wrong * random.integers(1, count, size=rows)) % count
    return (
        OutOfFold(logits[:, :, None], group_folds(np.arange(rows), 5, 0), logits),
        given,
        is_wrong,
    )


@pytest.mark.parametrize(("count", "rate"), [(2, 0.05), (4, 0), (4, 0.2), (30, 0.1)])
def test_the_suspicion_is_calibrated_where_texts_are_also_ambiguous(count, rate):
    found, given, is_wrong = simulated(1500, count, rate)
    wrong = labels.LabelKind().verdicts(found, given, seed=0).wrong.mean(axis=0)
    assert (found.scores[:, :, 0].argmax(axis=1) != given)[~is_wrong].mean() > 0.04
    for band in (wrong < 0.2, (wrong >= 0.2) & (wrong < 0.8), wrong >= 0.8):
        planted = is_wrong[band].sum()
        assert wrong[band].sum() == pytest.approx(planted, abs=8 + 3 * np.sqrt(planted))


def test_the_gradient_is_that_of_the_loss():
    found, given, _ = simulated(60, 20, 0.1)
    for answers in (
        labels._answers(found, given)[1],
        tags._Cells(found, np.eye(20, dtype=np.int8)[given]).sample(seed=0),
    ):
        size = answers.scores.shape[2] + answers.to_given.shape[2]
        point = np.random.default_rng(0).uniform(0.1, 0.4, size)
        slopes = approx_fprime(point, lambda near, x=answers: noise._loss(near, x)[0], 1e-7)
        assert noise._loss(point, answers)[1] == pytest.approx(slopes, rel=1e-3, abs=1e-2)


@pytest.mark.parametrize("is_the_label", [True, False])
def test_a_missing_tag_is_told_from_a_tag_that_the_model_makes_up(is_the_label):
    rows = topics.rows(600)
    truth = np.array([[row["label"] == tag for tag in "abcd"] for row in rows])
    gold, said = truth.astype(np.int8), truth.copy()
    if is_the_label:
        gold[::12] = 0
    else:
        said[::12] = np.roll(said[::12], 1, axis=1)
    logits = np.where(said, 1, -1) * np.random.default_rng(0).uniform(2, 6, truth.shape)
    claims, mask = tags.TagKind().claims(
        replace(tiny.signal_table(600, 4), logits=logits, tags=gold)
    )
    found = find_wrong_labels(claims, topics.texts(rows), mask, np.arange(600), 0.03, 0.05)
    assert (found is not None) == is_the_label
