"""Lower the confidence of rows that seem to have a label that the model lacks.

The labelled rows have no such label, so a calibrator learns only which of the known labels fits
best, and trusts a row that merely fits the others even less. Examples are made by hiding each row's
own label from all of its scores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array, logit, rounded, sigmoid, softmax
from ..core.table import SignalTable
from ..promises.policy import Cut
from .estimator import AnnotatorCount, Estimator
from .linear import Linear
from .stacked import views_among

_ANSWERS_LOST = 0.03
"""The share of ordinary rows above the default threshold that the ceiling takes below it."""
_LEAST_LABELS = 8
"""Fewer labels are usually a complete set, such as five stars, and leave too few to compare."""
_LEAST_ANSWERS, _ANSWERS_PER_LABEL = 200, 4
_REAL_EXAMPLES = 30
"""From this many labelled rows with an unknown label, the calibrator learns it by itself."""
_LEAST_CAUGHT = 0.15
"""The ceiling is kept only if it stops this share of the examples."""
_MOST_LOWERED = 0.015
"""Nor is it kept if it takes more than this off the mean confidence of ordinary rows."""
_TEMPTING = 0.4
"""The share of examples that are used: those of which the model would be surest."""
_RIVALS, _PRIOR_ROWS, _C = 5, 3, 0.05
_SLOPE_BELOW, _SLOPE_ABOVE = 0.25, 3.0
"""The ceiling is flat below its limit and steep above, to move ordinary confidences little."""


@dataclass(frozen=True)
class Capped(Estimator):
    """A calibrator with a ceiling, which is lower the worse a row fits its predicted label."""

    kind = "capped"
    calibrator: Estimator
    views: tuple[str, ...]
    """Those of the calibrator's columns that have a score for each label."""
    usual: Array
    """(labels, features): the mean of `_leads` over the rows that rightly got each label."""
    model: Linear
    """The log-odds that a row's label is known, from its `_leads` less the usual ones."""
    limit: float
    """The log-odds at which the ceiling equals the default threshold."""

    @property
    def signals(self) -> tuple[str, ...]:
        return self.calibrator.signals

    @property
    def relabels(self) -> bool:  # type: ignore[override]
        return self.calibrator.relabels

    def labelled(self, table: SignalTable) -> SignalTable:
        return self.calibrator.labelled(table)

    def log_odds(self, table: SignalTable) -> Array:
        leads = _leads(_scores(table, self.views), table.predicted)
        ceiling = self.ceiling(leads - self.usual[table.predicted])
        return np.asarray(np.minimum(self.calibrator.log_odds(table), ceiling))

    def ceiling(self, features: Array) -> Array:
        """Return the highest log-odds of being right for rows with these inputs of `model`."""
        excess = self.model.log_odds(features) - self.limit
        slope = np.where(excess < 0, _SLOPE_BELOW, _SLOPE_ABOVE)
        return np.asarray(logit(Cut().value) + slope * excess)

    def coefficients(self) -> dict[str, float]:
        return self.calibrator.coefficients()

    def annotator_counts(self) -> list[AnnotatorCount]:
        return self.calibrator.annotator_counts()


def fit_ceiling(
    calibrator: Estimator, table: SignalTable, confidence: Array
) -> tuple[Capped, Array] | None:
    """Put a ceiling on `calibrator`, given its graded fitting rows and their `confidence`.

    It reads no column that the calibrator does not. Returns the capped calibrator, and the ceiling
    on each row's confidence. Returns None if labels or rows are too few, if the rows have real
    examples of unknown labels, if it would stop few of the made ones, or if it would make the
    confidence of ordinary rows too low.
    """
    labels, views = table.logits.shape[1], views_among(table, calibrator.signals)
    is_ordinary = np.zeros(len(table), dtype=bool)
    is_ordinary[np.unique(table.keys, return_index=True)[1]] = True
    is_ordinary &= table.gold >= 0
    is_answered = is_ordinary & (confidence > Cut().value)
    if (
        labels < _LEAST_LABELS
        or (is_answered & table.correct).sum() < max(_LEAST_ANSWERS, _ANSWERS_PER_LABEL * labels)
        or (table.gold < 0).sum() >= _REAL_EXAMPLES
    ):
        return None
    scores = _scores(table, views)
    leads = _leads(scores, table.predicted)
    usual, of_other_rows = _usual(leads, table.predicted, is_ordinary & table.correct, labels)
    features = leads - of_other_rows
    examples = _with_label_hidden(scores[:, is_ordinary], table.gold[is_ordinary], usual)
    known = features[is_answered]
    is_known = np.arange(len(known) + len(examples)) < len(known)
    model = Linear.fit(np.vstack([known, examples]), is_known, _C)
    # Rows that are tied at the limit stay above it.
    limit = math.ceil(100 * np.quantile(model.log_odds(known), _ANSWERS_LOST) - 1) / 100
    capped = Capped(calibrator, views, usual, model, limit)
    ceiling = sigmoid(capped.ceiling(features))
    lowered = np.maximum(confidence - ceiling, 0)[is_ordinary].mean()
    caught = (model.log_odds(examples) < limit).mean()
    return (capped, ceiling) if caught >= _LEAST_CAUGHT and lowered <= _MOST_LOWERED else None


def _scores(table: SignalTable, views: Sequence[str]) -> Array:
    """Return the logits and the named columns, as (1 + views, n, labels)."""
    return np.stack([table.logits, *(table.columns[name] for name in views)])


def _leads(scores: Array, chosen: Array) -> Array:
    """Return how far each row's `chosen` label is ahead of its nearest rivals, and of all labels.

    The result has those two columns for each kind of score in `scores`.
    """
    is_chosen = chosen[:, None] == np.arange(scores.shape[2])
    rivals = np.partition(np.where(is_chosen, -np.inf, scores), -_RIVALS)[..., -_RIVALS:]
    score = scores[:, is_chosen]
    return np.vstack([score - rivals.mean(axis=2), score - scores.mean(axis=2)]).T


def _usual(leads: Array, predicted: Array, is_right: Array, labels: int) -> tuple[Array, Array]:
    """Return each label's mean `leads` over its right rows, shrunk toward the mean of all labels.

    The second result has that mean for each row's predicted label, with the row itself left out.
    Both are rounded to a tenth of the leads' spread, so that they are no fingerprint of the rows.
    """
    sums = np.tile(_PRIOR_ROWS * leads[is_right].mean(axis=0), (labels, 1))
    np.add.at(sums, predicted[is_right], leads[is_right])
    sizes = np.bincount(predicted[is_right], minlength=labels)[:, None] + _PRIOR_ROWS
    itself, step = is_right[:, None], rounded(leads.std(axis=0).clip(1e-3) / 10)
    of_others = (sums[predicted] - itself * leads) / (sizes[predicted] - itself)
    return np.round(sums / sizes / step) * step, np.round(of_others / step) * step


def _with_label_hidden(scores: Array, gold: Array, usual: Array) -> Array:
    """Return the features that rows would have if the model lacked their `gold` label."""
    is_gold = gold[:, None] == np.arange(scores.shape[2])
    hidden = np.where(is_gold, np.median(scores, axis=2, keepdims=True), scores)
    probabilities = softmax(np.where(is_gold, -np.inf, scores[0]))
    surest = np.argsort(-probabilities.max(axis=1), kind="stable")[: int(_TEMPTING * len(gold))]
    chosen = probabilities[surest].argmax(axis=1)
    return np.asarray(_leads(hidden[:, surest], chosen) - usual[chosen])
