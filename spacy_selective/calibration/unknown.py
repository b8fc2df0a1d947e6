"""Lower the confidence of rows that seem to have a label that the model lacks.

The labelled rows have no such label, so a calibrator learns only which of the known labels fits
best, and trusts a row that merely fits the others even less. Examples are made by hiding each row's
own label from all of its scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array, rounded, softmax
from ..core.table import SignalTable
from .ceiling import Calibrated, Doubt
from .linear import Linear
from .stacked import views_among

_LEAST_LABELS = 8
"""Fewer labels are usually a complete set, such as five stars, and leave too few to compare."""
_LEAST_ANSWERS, _ANSWERS_PER_LABEL = 200, 4
_REAL_EXAMPLES = 30
"""From this many labelled rows with an unknown label, the calibrator learns it by itself."""
_TEMPTING = 0.4
"""The share of the made examples that are used: those of which the model would be surest."""
_LEAST_CAUGHT = 0.15
"""The ceiling is kept only if it stops this share of them."""
_LEAST_OF_LABEL = 4
"""A label with fewer right rows has no usual lead to go by, and gets no ceiling."""
_NO_SIGN = -100.0
_RIVALS, _PRIOR_ROWS, _C = 5, 3, 0.05


@dataclass(frozen=True)
class UnknownLabel(Doubt):
    """The log-odds that a row has none of the labels, from how far its predicted one leads."""

    kind = "unknown_label"
    price = 0.025
    topic = "signs of a label that the model lacks"
    views: tuple[str, ...]
    """The columns with a score for each label that it reads beside the logits."""
    usual: Array
    """(labels, features): the mean of `_leads` over the rows that rightly got each label."""
    model: Linear
    """A regression on a row's `_leads` less the usual ones."""
    is_checked: Array
    """(labels,) 1 for each label that had enough rows, and otherwise 0."""

    @property
    def signals(self) -> tuple[str, ...]:
        return self.views

    def scores(self, table: SignalTable) -> Array:
        leads = _leads(_scores(table, self.views), table.predicted)
        return self.scores_of(leads - self.usual[table.predicted], table.predicted)

    def scores_of(self, features: Array, predicted: Array) -> Array:
        """Return the scores of rows with these inputs of `model`, and these predicted labels."""
        return np.where(self.is_checked[predicted], self.model.log_odds(features), _NO_SIGN)


def with_unknown_labels(rows: Calibrated) -> Calibrated:
    """Return `rows` with a ceiling for unknown labels, which reads only what the calibrator does.

    They are returned as they are if labels or rows are too few, if the rows have real examples of
    unknown labels, or if the ceiling would stop few of the made ones.
    """
    table, is_ordinary, is_answered = rows.table, rows.is_ordinary, rows.is_answered
    labels, views = len(table.header.labels), views_among(table, rows.estimator.signals)
    if (
        labels < _LEAST_LABELS
        or (is_answered & table.correct).sum() < max(_LEAST_ANSWERS, _ANSWERS_PER_LABEL * labels)
        or (table.gold < 0).sum() >= _REAL_EXAMPLES
    ):
        return rows
    scores = _scores(table, views)
    leads = _leads(scores, table.predicted)
    is_right = is_ordinary & table.correct
    usual, of_other_rows = _usual(leads, table.predicted, is_right, labels)
    features = leads - of_other_rows
    examples = _with_label_hidden(scores[:, is_ordinary], table.gold[is_ordinary], usual)
    is_unknown = np.repeat([False, True], [is_answered.sum(), len(examples)])
    model = Linear.fit(np.vstack([features[is_answered], examples]), is_unknown, _C)
    is_checked = np.bincount(table.predicted[is_right], minlength=labels) >= _LEAST_OF_LABEL
    doubt = UnknownLabel(views, usual, model, is_checked.astype(np.int64))
    of_rows = doubt.scores_of(features, table.predicted)
    caught = (model.log_odds(examples) > rows.limit_for(doubt, of_rows)).mean()
    return rows.capped(doubt, of_rows) if caught >= _LEAST_CAUGHT else rows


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
