"""Fit `stacked`, which predicts the gold label again and scores the model's choice by that."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..core.header import Role
from ..core.numeric import Array, label_log_odds, softmax
from ..core.table import SignalTable
from .estimator import Estimator
from .linear import Linear
from .mapped import Mapped, tamed

_C = 0.15
_LOGIT_SCALE = 2.0
"""The model's own logits are shrunk less than the signals that correct them."""
_OFFSET_SCALE = 0.1
"""Where labels share their weights, each label has only an offset, which is shrunk hard."""
_ROWS_PER_LABEL = 3
_MOST_LABELS = 10


def views_among(table: SignalTable, names: Iterable[str]) -> tuple[str, ...]:
    """Return those of the named columns that have a score for each label, as a probe's has."""
    return tuple(name for name in names if table.columns[name].shape == table.logits.shape)


def fit_stacked(table: SignalTable, *, views: bool = True) -> Estimator:
    """Return the `stacked` calibrator, fitted on the graded rows of `table`.

    Separate weights for each label need rows in proportion to the square of the number of labels.
    So the result is `Shared` for many labels or few rows, and also if some gold is none of the
    labels. It is `Mapped` if at most one label has enough rows, and otherwise `Stacked`. With
    `views=False`, the signals that have a score for each label are left out.
    """
    labels, features = len(table.header.labels), table.names(Role.PUBLISHED, Role.GENERAL)
    if not views:
        features = tuple(name for name in features if name not in views_among(table, features))
    too_many = labels > _MOST_LABELS or (labels > 2 and len(table) < 10 * labels**2)
    if too_many or (table.gold < 0).any():  # A mistake without a gold label can only be "wrong".
        inputs = _shared_inputs(table, features)
        scales = np.where(np.arange(inputs.shape[1]) < labels, _OFFSET_SCALE, 1.0)
        return Shared(features, Linear.fit(inputs, table.correct, 2 * _C, scales))
    usable = np.bincount(table.gold, minlength=labels)[table.gold] >= _ROWS_PER_LABEL
    if len(np.unique(table.gold[usable])) < 2:
        return Mapped.fit(table)
    inputs = _inputs(table, features)[usable]
    scales = np.where(np.arange(inputs.shape[1]) < labels, _LOGIT_SCALE, 1.0)
    model = Linear.fit(inputs, table.gold[usable], _C, scales)
    return Stacked(features, model, Mapped.fit(table))


@dataclass(frozen=True)
class Stacked(Estimator):
    """A multinomial regression of the gold label on the logits and signals.

    The confidence is the probability that this regression gives to the model's predicted label.
    """

    kind = "stacked"
    features: tuple[str, ...]
    model: Linear
    fallback: Mapped
    """The calibrator for a predicted label that had too few held-out rows."""

    @property
    def signals(self) -> tuple[str, ...]:
        return self.features

    def log_odds(self, table: SignalTable) -> Array:
        inputs = _inputs(table, self.features)
        return self.model.log_odds_of(inputs, table.predicted, self.fallback.log_odds(table))


def _inputs(table: SignalTable, features: tuple[str, ...]) -> Array:
    centred = table.logits - table.logits.mean(axis=1, keepdims=True)
    return np.column_stack([centred, table.matrix(features)])


@dataclass(frozen=True)
class Shared(Estimator):
    """A regression of right against wrong, on features that mean the same for every label."""

    kind = "shared"
    features: tuple[str, ...]
    model: Linear

    @property
    def signals(self) -> tuple[str, ...]:
        return self.features

    def log_odds(self, table: SignalTable) -> Array:
        return self.model.log_odds(_shared_inputs(table, self.features))


def _shared_inputs(table: SignalTable, features: tuple[str, ...]) -> Array:
    probes, probabilities = views_among(table, features), softmax(table.logits)
    views = [table.logits, table.logits / 3, *(table.columns[name] for name in probes)]
    second, first = np.partition(table.logits, -2, axis=1)[:, -2:].T
    return np.column_stack(
        [
            table.predicted[:, None] == np.arange(table.logits.shape[1]),
            *(tamed(label_log_odds(logits, table.predicted)) for logits in views),
            tamed(first - second),
            -(probabilities * np.log(probabilities + 1e-300)).sum(axis=1),
            table.matrix([name for name in features if name not in probes]),
        ]
    )
