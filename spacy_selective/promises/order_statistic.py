"""The test for promises of recall: a cut that a stated share of new items will reach."""

import math
from abc import ABC
from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array
from .base import Promise
from .document_mean import highest_mean_cut
from .draws import Draws
from .held_out import NEVER


def order_statistic(scores: Array, target: float, delta: float, copies: int = 1) -> float:
    """Return the highest score that a share `target` of new ones reach, except with chance `delta`.

    `copies` of the scores make one independent draw. With too few scores, the result is `NEVER`.
    """
    from scipy.special import bdtr  # Serving needs no scipy.

    ordered = np.sort(scores)[::copies]
    allowed = int((bdtr(np.arange(len(ordered)), len(ordered), 1 - target) <= delta).sum())
    return float(ordered[allowed - 1]) if allowed else NEVER


@dataclass(frozen=True)
class Recall(Promise, ABC):
    """At least `target` of the gold items have a score that reaches the cut."""

    is_feature = True

    @property
    def bound(self) -> float:
        return round(1 - self.target, 12)

    def rows_needed(self, delta: float) -> int:
        return math.ceil(math.log(delta) / math.log(self.target))

    def highest_cut(self, draws: Draws, delta: float) -> float:
        """Return the highest cut that passes under every counting, or `NEVER` if none does."""
        self.require_draws(draws.count, delta, draws.unit)
        unsure = np.full(draws.omissions.unsure, NEVER)
        cuts = [
            order_statistic(np.r_[counted.score, unsure], self.target, delta, copies)
            for counted, copies in draws.countings()
        ]
        if len(draws.places):  # A group's share of misses says more than one random item of it.
            cuts[0] = highest_mean_cut(draws.score, draws.places, len(unsure), self.bound, delta)
        return min(cuts)
