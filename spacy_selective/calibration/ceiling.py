"""Cap the confidence of rows that show signs of a mistake that the labelled rows do not contain.

A calibrator cannot learn such a mistake, or how often it will come. So a ceiling is given a price
instead: the share of ordinary answers that it may take below the default threshold.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..core.numeric import Array, logit, sigmoid
from ..core.stored import Stored
from ..core.table import SignalTable
from ..promises.policy import Cut
from .estimator import AnnotatorCount, Estimator

_SLOPE_BEYOND, _SLOPE_WITHIN = 0.25, 3.0
"""A ceiling is flat beyond its limit and steep within it, to move ordinary confidences little."""
_MOST_LOWERED = 0.015
"""No ceiling may take more than this off the mean confidence of ordinary rows."""


@dataclass(frozen=True)
class Doubt(Stored):
    """A score that rises with the signs of one kind of mistake. A step of 1 is a large one."""

    price: ClassVar[float]
    """The share of ordinary answers that its ceiling takes."""
    topic: ClassVar[str]
    """What explanations and summaries call those signs."""
    least_limit: ClassVar[float] = -math.inf
    """A lower score is no sign of anything, however rare it is."""

    @property
    def signals(self) -> tuple[str, ...]:
        """The names of the table's columns that it reads."""
        raise NotImplementedError

    def scores(self, table: SignalTable) -> Array:
        """Return the (n,) scores of the predictions in `table`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Capped(Estimator):
    """A calibrator whose confidence is under the default threshold where `doubt` passes `limit`."""

    kind = "capped"
    calibrator: Estimator
    doubt: Doubt
    limit: float

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.calibrator.signals, *self.doubt.signals)))

    @property
    def relabels(self) -> bool:  # type: ignore[override]
        return self.calibrator.relabels

    def labelled(self, table: SignalTable) -> SignalTable:
        return self.calibrator.labelled(table)

    def log_odds(self, table: SignalTable) -> Array:
        ceiling = self.ceiling(self.doubt.scores(table))
        return np.asarray(np.minimum(self.calibrator.log_odds(table), ceiling))

    def ceiling(self, scores: Array) -> Array:
        """Return the highest log-odds of being right for rows with these `scores` of the doubt."""
        room = np.minimum(self.limit - scores, 10)
        rise = np.where(room < 0, _SLOPE_BEYOND * room, _SLOPE_WITHIN * np.expm1(room))
        return np.asarray(logit(Cut().value) + rise)

    def coefficients(self) -> dict[str, float]:
        return self.calibrator.coefficients()

    def annotator_counts(self) -> list[AnnotatorCount]:
        return self.calibrator.annotator_counts()


@dataclass(frozen=True)
class Calibrated:
    """A calibrator, its graded fitting rows, and their confidences as if it had not seen them."""

    estimator: Estimator
    table: SignalTable
    confidence: Array

    @property
    def is_ordinary(self) -> Array:
        """A mask of the rows that have a known label, with each text only once."""
        is_first = np.zeros(len(self.table), dtype=bool)
        is_first[np.unique(self.table.keys, return_index=True)[1]] = True
        return np.asarray(is_first & (self.table.gold >= 0))

    @property
    def is_answered(self) -> Array:
        """A mask of the ordinary rows that are above the default threshold."""
        return np.asarray(self.is_ordinary & (self.confidence > Cut().value))

    def limit_for(self, doubt: Doubt, scores: Array) -> float:
        """Return the limit on the rows' `scores` that costs the doubt's price. Ties pass it."""
        limit = np.quantile(scores[self.is_answered], 1 - doubt.price, method="weibull")
        return max(math.floor(100 * limit + 1) / 100, doubt.least_limit)

    def capped(self, doubt: Doubt, scores: Array) -> "Calibrated":
        """Return a copy with a ceiling for `doubt`, of which the rows have these `scores`.

        Returns itself if that would make the confidence of ordinary rows too low.
        """
        estimator = Capped(self.estimator, doubt, self.limit_for(doubt, scores))
        confidence = np.minimum(self.confidence, sigmoid(estimator.ceiling(scores)))
        lowered = (self.confidence - confidence)[self.is_ordinary].mean()
        return Calibrated(estimator, self.table, confidence) if lowered <= _MOST_LOWERED else self


def doubts_of(estimator: Estimator) -> list[Doubt]:
    """Return what `estimator` has ceilings for."""
    if not isinstance(estimator, Capped):
        return []
    return [*doubts_of(estimator.calibrator), estimator.doubt]
