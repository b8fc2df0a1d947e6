"""Decide which rows a cascade's stage hands on, and correct each stage's confidence for that.

A row that reaches a later stage is one that an earlier stage found hard, so the later stage is
right less often than it thinks. Whether the two agree says more still.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.numeric import Array, sigmoid
from ..core.stored import Stored
from ..core.table import SignalTable
from .estimator import Estimator
from .mapped import tamed

LOG_ODDS, UNFAMILIAR, STAGE = "stage_log_odds", "unfamiliar_to_stage", "stage"
"""Columns on the stage where a row stopped: its log-odds, 1 if the row is new to it, its number."""
_PENALTY, _LEAST_SLOPE = 2.0, 0.25


@dataclass(frozen=True)
class StageScores:
    """What one stage says of n rows. All arrays are (n,)."""

    predicted: Array
    log_odds: Array
    """That `predicted` is right."""
    usable: Array
    """False where the row is unfamiliar or too long, or the stage failed on it."""
    failed: Array
    """True where the stage gave no label. Such a row goes no further."""

    def take(self, rows: Array) -> "StageScores":
        """Return the scores of the rows that `rows` selects."""
        return StageScores(*(values[rows] for values in vars(self).values()))

    def goes_on(self, handover: float) -> Array:
        """Return a mask of the rows that are handed on, given the confidence that keeps a row."""
        return np.asarray(~self.failed & ~(self.usable & (sigmoid(self.log_odds) > handover)))


@dataclass(frozen=True)
class Correction(Stored):
    """A regression that is added to a stage's log-odds. Its penalty pulls it to no change."""

    kind = "correction"
    weights: tuple[float, ...] = (0.0,) * 6

    @classmethod
    def fit(cls, now: StageScores, before: StageScores | None, gold: Array) -> "Correction":
        """Fit on the rows that the stage can judge. `before` is the corrected stage before it."""
        from scipy.optimize import minimize

        inputs, start = _inputs(now, before)[now.usable], now.log_odds[now.usable]
        right = (now.predicted == gold)[now.usable]

        def loss(weights: Array) -> tuple[float, Array]:
            log_odds = start + inputs @ weights
            value = (np.logaddexp(0, log_odds) - right * log_odds).sum()
            gradient = inputs.T @ (sigmoid(log_odds) - right)
            return value + _PENALTY * weights @ weights, gradient + 2 * _PENALTY * weights

        bounds = [(2 * (_LEAST_SLOPE - 1), None), *[(None, None)] * 5]
        found = minimize(loss, np.zeros(6), jac=True, bounds=bounds).x
        return cls(tuple(found.round(3).tolist()))

    def __call__(self, now: StageScores, before: StageScores | None) -> StageScores:
        return replace(now, log_odds=now.log_odds + _inputs(now, before) @ self.weights)


def _inputs(now: StageScores, before: StageScores | None) -> Array:
    """Return the stage's log-odds, a one, and how sure the stage before is if it agrees or not."""
    earlier = np.zeros((len(now.predicted), 4))
    if before is not None:
        agrees = before.predicted == now.predicted
        sides = np.column_stack([agrees, ~agrees]) & before.usable[:, None]
        earlier = np.hstack([sides, sides * tamed(before.log_odds)[:, None] / 2])
    return np.column_stack([tamed(now.log_odds) / 2, np.ones(len(earlier)), earlier])


def fit_corrections(
    stages: Sequence[StageScores], gold: Array
) -> tuple[tuple[Correction, ...], list[StageScores]]:
    """Fit each stage's correction on rows that every stage has scored, with (n,) `gold` labels.

    Returns the corrections and the corrected scores. They read the confidence by which a row is
    handed on, so they hold wherever the handover is set.
    """
    corrections, corrected = [], list[StageScores]()
    for scores in stages:
        before = corrected[-1] if corrected else None
        corrections.append(Correction.fit(scores, before, gold))
        corrected.append(corrections[-1](scores, before))
    return tuple(corrections), corrected


@dataclass(frozen=True)
class Router(Stored):
    """All that a cascade adds to its stages."""

    kind = "router"
    corrections: tuple[Correction, ...]
    handovers: tuple[float, ...]
    """For each stage but the last, the confidence above which a row stays there."""

    @classmethod
    def passing_on(cls, stages: int) -> "Router":
        """Return a router that corrects nothing, and hands every row to the last of `stages`."""
        return cls((Correction(),) * stages, (1.0,) * (stages - 1))


@dataclass(frozen=True)
class StageConfidence(Estimator):
    """The confidence of a cascade: that of the stage at which a row stopped, as it is."""

    kind = "stage_confidence"

    @property
    def signals(self) -> tuple[str, ...]:
        return (LOG_ODDS,)

    def log_odds(self, table: SignalTable) -> Array:
        return table.columns[LOG_ODDS]
