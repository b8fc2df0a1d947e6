"""The promise that a student in front of a pipeline changes few of that pipeline's outcomes."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.formatting import stated
from ..measures.metrics import share
from .base import Figures, Promise
from .draws import Draws
from .held_out import NEVER, HeldOut
from .order_statistic import order_statistic

_STEP = 1e-4


@dataclass(frozen=True)
class Agreement(Promise):
    """If the student keeps only rows above the cut, at most `target` of all rows change.

    A draw's score is the student's confidence, and it is correct if keeping it changes nothing.
    """

    kind = "agreement"
    rule, option, title, failure = "handover", "max_changed", "student", "changed"
    rests_on_thresholds = True

    @property
    def bound(self) -> float:
        return self.target

    @property
    def items(self) -> str:
        return "outcomes"

    @classmethod
    def draws(cls, held: HeldOut, *, by_label: bool) -> None:
        """Return None, since gold labels do not say what the teacher would have answered."""

    def rows_needed(self, delta: float) -> int:
        return math.ceil(math.log(delta) / math.log1p(-self.target))

    def cut(self, draws: Draws, delta: float, seed: int) -> float:
        """A higher cut can only take changes away, so one order statistic settles it."""
        self.require_draws(draws.count, delta, draws.unit)
        lowest = -min(
            order_statistic(-np.where(x.correct, NEVER, x.score), 1 - self.target, delta, copies)
            for x, copies in draws.countings()
        )
        # Rounded up, it is no row's score, and a batch's rounding cannot move that row past it.
        return float(np.clip(round((math.floor(lowest / _STEP) + 2) * _STEP, 4), 0, 1))

    def figures(self, draws: Draws, cut: float) -> Figures:
        is_kept = (drawn := draws.independent).score > cut
        changed = share(is_kept & ~drawn.correct)
        return {"rows": len(drawn), "kept": share(is_kept), "changed": changed}

    def claim(self, unit: str) -> str:
        return (
            f"at most {stated(self.target)} of the rows get another label or another decision to "
            "abstain than without the student"
        )
