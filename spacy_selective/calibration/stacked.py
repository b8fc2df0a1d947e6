"""`stacked`: predict the gold label again, and read off the probability of the model's choice."""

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
"""Where labels share their weights, each has just an offset of its own, shrunk hard."""
_ROWS_PER_LABEL = 3
_MOST_LABELS = 10


def views_among(table: SignalTable, names: Iterable[str]) -> tuple[str, ...]:
    """The columns that have a score for each label, as a probe's has."""
    return tuple(name for name in names if table.columns[name].shape == table.logits.shape)


def fit_stacked(table: SignalTable, *, views: bool = True) -> Estimator:
    """Weights for each label need rows in the square of the labels, so many labels share theirs."""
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
    kind = "stacked"
    features: tuple[str, ...]
    model: Linear
    fallback: Mapped
    """For a predicted label that the held-out rows lack."""

    @property
    def signals(self) -> tuple[str, ...]:
        return self.features

    def log_odds(self, table: SignalTable) -> Array:
        own = table.predicted[:, None] == self.model.classes
        scores = label_log_odds(self.model(_inputs(table, self.features)), own.argmax(axis=1))
        return np.where(own.any(axis=1), scores, self.fallback.log_odds(table))


def _inputs(table: SignalTable, features: tuple[str, ...]) -> Array:
    centred = table.logits - table.logits.mean(axis=1, keepdims=True)
    return np.column_stack([centred, table.matrix(features)])


@dataclass(frozen=True)
class Shared(Estimator):
    """Right against wrong, from signals that mean the same whichever label was predicted."""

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
