"""The promise that a short list of labels holds the right one."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.formatting import stated
from .base import Figures
from .blurring import log_rounded_down
from .draws import REPEAT, Draws
from .held_out import NEVER, HeldOut
from .order_statistic import Recall

_MARGIN = 1e-3
"""So that rounding, which depends on the batch, cannot drop a label that is tied with the cut."""
_QUANTILES = 2000


@dataclass(frozen=True)
class Shortlist(Recall):
    """The labels whose log-probability reaches the cut hold the gold one for `target` of rows."""

    kind = "shortlist"
    rule = option = title = "shortlist"
    failure = "missed by the shortlist"

    @property
    def items(self) -> str:
        return "gold labels"

    @classmethod
    def draws(cls, held: HeldOut, *, by_label: bool) -> Draws | None:
        if held.label_scores is None or by_label:
            return None
        scores = held.certifying
        draws = Draws.of(
            log_rounded_down(scores.listed).clip(NEVER),
            np.ones(len(scores), dtype=bool),
            np.zeros(len(scores)),
            scores.groups,
            unused=scores.unused,
            provenance=held.provenance,
            omissions=held.omissions,
            unit=held.unit,
            seed=held.seed,
        )
        # Each column is sorted by itself, so that no row of it belongs to one text.
        ranked = np.sort(np.sort(held.label_scores[held.scores.unused], axis=1), axis=0)
        passing = log_rounded_down(ranked[:: max(len(ranked) // _QUANTILES, 1)])
        return replace(draws, passing=passing.astype(np.float32))

    def cut(self, draws: Draws, delta: float, seed: int) -> float:
        if (cut := self.highest_cut(draws, delta)) <= NEVER:
            scores, unsure = draws.score[draws.role != REPEAT], draws.omissions.unsure
            raise self.refusal(
                delta,
                draws.unit,
                f"{(scores <= NEVER).sum() + unsure} of {len(scores) + unsure} rows have no label "
                "that the model has, so no list holds theirs. Lower --shortlist, or label them.",
            )
        return cut - _MARGIN

    def figures(self, draws: Draws, cut: float) -> Figures:
        return {"rows": draws.count, "size": float((draws.passing >= cut).sum(axis=1).mean())}

    def claim(self, unit: str) -> str:
        return f"the shortlist holds the right label for at least {stated(self.target)} of the rows"

    @classmethod
    def remarks(cls, figures: Figures) -> list[str]:
        return [f"The shortlist has {figures['size']:.1f} labels on average."]
