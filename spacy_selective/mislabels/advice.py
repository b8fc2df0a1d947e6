"""Tell whether a certificate failed for wrong labels, and how many rows to have labelled again.

A wrong label can be on any row, so the mistakes that it causes look just like the model's right
answers. The model's own mistakes do not: it is less sure of them, or the words of the other
labelled rows speak against them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr
from scipy.stats import binom, rankdata

from ..core.formatting import percent
from ..core.identity import group_folds, one_per_group
from ..core.numeric import Array
from .features import word_scores, word_weights
from .kind import Claims

_MOST_ROWS, _FOLDS, _LEAST_MISTAKES = 5000, 5, 6
_MOST_WRONG, _LEAST_SKILL = 0.3, 0.3
"""Beyond these, the model or the words know too little to contradict a label."""
_TAIL = 0.25
"""Mistakes are the model's if the words back most of them less than this share of answers."""
_SLACK = 0.05
"""How much better than chance the evidence may find the mistakes, since some are the model's."""
_POWER = 0.8


@dataclass(frozen=True)
class WrongLabels:
    """Confident mistakes that look like wrong labels."""

    mistakes: int
    answers: int
    """The more confident half of the answers, among which the mistakes are."""
    rows_needed: int
    """The carefully labelled rows that would probably certify the risk."""

    def advice(self, certifying_share: float) -> str:
        """Return cause and fix, for a command that certifies on this share of the rows it gets."""
        rows = math.ceil(self.rows_needed / certifying_share / 50) * 50
        return (
            f"The cause looks like wrong labels: {self.mistakes:,} of the {self.answers:,} most "
            f"confident answers ({percent(self.mistakes / self.answers)}) count as mistakes, yet "
            "similar rows back the model as much there as where it is right. More rows labelled "
            f"the same way will help little. Have about {rows:,} random rows relabelled with care, "
            "and certify on those alone. Rechecking only the mistakes, or what `suspects` lists, "
            "helps to train but cannot certify."
        )


def find_wrong_labels(
    claims: Claims, texts: Sequence[str], truth: Array, groups: Array, risk: float, delta: float
) -> WrongLabels | None:
    """Return the finding if wrong labels seem to keep `risk` from being certified, or else None.

    `truth` is (texts, labels), and True where the gold gives a text that label. `groups` is equal
    for related texts.
    """
    rows = np.random.default_rng(0).permutation(one_per_group(groups, seed=0))
    rows = np.sort(rows[:_MOST_ROWS])
    claims = claims.take(np.isin(claims.rows, rows))
    order = np.argsort(-claims.log_odds, kind="stable")
    sure = claims.take(rankdata(claims.log_odds, "max") > len(order) / 2)
    mistakes, answers = int(sure.is_wrong.sum()), len(sure.rows)
    if not max(_LEAST_MISTAKES, risk / 2 * answers) <= mistakes <= _MOST_WRONG * answers:
        return None
    margins, skill = _by_words([texts[row] for row in rows], truth[rows])
    support = margins[np.searchsorted(rows, sure.rows), sure.labels]
    if skill < _LEAST_SKILL or np.median(support[sure.is_wrong]) < np.quantile(support, _TAIL):
        return None
    # The chance that a mistake ranks below another answer is a half if nothing tells them apart.
    ranks = rankdata(rankdata(support) + rankdata(sure.log_odds)) / (answers + 1)
    if 1 - ranks[sure.is_wrong].mean() > 0.5 + _SLACK + math.sqrt(1 / 12 / mistakes):
        return None
    answered = np.arange(1, len(order) + 1)
    true_risk = claims.is_wrong[order].cumsum() / answered - mistakes / answers
    coverage = answered[true_risk <= risk / 2].max(initial=answers) / len(rows)
    return WrongLabels(mistakes, answers, math.ceil(answers_needed(risk, delta) / min(coverage, 1)))


def answers_needed(risk: float, delta: float) -> int:
    """Return the answers that certify `risk` four times in five, if half as many are wrong."""
    count = math.ceil(1 / risk)
    while bdtr(binom.ppf(_POWER, count, risk / 2), count, risk) > delta:
        count += 1 + count // 20
    return count


def _by_words(texts: Sequence[str], truth: Array) -> tuple[Array, float]:
    """Return each label's out-of-fold margin for each text, and how far those beat chance."""
    words, scores = word_weights(texts), np.zeros(truth.shape)
    # A text with several labels is an example of each.
    for fold in group_folds(np.arange(len(texts)), _FOLDS, seed=0):
        rows, labels = np.nonzero(truth & ~fold[:, None])
        scores[fold] = word_scores(words[rows], labels, words[fold], truth.shape[1])
    top, shares = scores.argmax(axis=1), truth.mean(axis=0)
    chance = shares[top].mean()
    skill = (truth[np.arange(len(texts)), top].mean() - chance) / max(1 - chance, 1e-9)
    second, best = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
    return scores - np.where(scores == best, second, best), float(skill)
