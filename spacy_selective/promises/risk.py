"""The promise that few of the answers above a threshold are wrong."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import clipped
from ..core.formatting import stated
from ..core.identity import ranks_within
from ..core.numeric import Array
from ..measures.metrics import share
from .base import Figures, Promise
from .blurring import rounded_up
from .draws import Draws
from .held_out import LIKELY, NEVER, HeldOut

if TYPE_CHECKING:
    from .fixed_sequence import Evidence

THRESHOLD = "threshold"


@dataclass(frozen=True)
class Risk(Promise):
    """At most `target` of the answered predictions are wrong."""

    kind = "risk"
    rule, option, title, failure = THRESHOLD, "max_risk", "threshold", "wrong"

    @staticmethod
    def for_all_labels(target: float, cap: int | None) -> "Risk":
        """Return the pooled promise. `cap` is the most tags a text may have, if it has tags."""
        return Risk(target) if cap is None else TagRisk(target, cap=cap)

    @property
    def bound(self) -> float:
        return self.target

    @property
    def items(self) -> str:
        return "answers" if self.label is None else f"answers of {clipped(self.label, 60)}"

    @classmethod
    def draws(cls, held: HeldOut, *, by_label: bool) -> Draws | None:
        scores = held.certifying
        score = np.where(scores.familiar, rounded_up(scores.confidence, scores.groups), NEVER)
        if held.cap is None or by_label:
            return risk_draws(held, score, by_label=by_label)
        score[ranks_within(scores.rows, -scores.confidence) >= held.cap] = NEVER
        return risk_draws(held, score, text=scores.rows)

    def rows_needed(self, delta: float) -> int:
        from .fixed_sequence import rows_needed  # Serving needs no scipy.

        return rows_needed(self.target, delta)

    def cut(self, draws: Draws, delta: float, seed: int) -> float:
        from .fixed_sequence import advice, certify

        if not (draws.independent.score > NEVER).any():
            self.require_draws(0, delta, draws.unit)
        evidence = self._evidence(draws)
        if (threshold := certify(evidence, self.target, delta)) is None:
            cause = f"There are {draws.count} independent rows. "
            cause += advice(evidence, self.target, delta) + _unknown_tags(draws)
            raise self.refusal(delta, draws.unit, cause)
        return _band_edge(draws, threshold)

    def figures(self, draws: Draws, cut: float) -> Figures:
        drawn = draws.independent
        answered = drawn.score > cut
        risk = share(~drawn.correct[answered])
        return {"rows": len(drawn), "coverage": share(answered), "risk": risk}

    def claim(self, unit: str) -> str:
        return f"at most {stated(self.target)} of the {self.items} are wrong"

    @staticmethod
    def _evidence(draws: Draws) -> "Evidence":
        from .fixed_sequence import Evidence

        first, *others = (counting.draws.candidates for counting in draws.countings())
        evidence = Evidence.of(first, others, copies=draws.copies)
        return replace(evidence, unsure=draws.omissions.unsure)


@dataclass(frozen=True)
class TagRisk(Risk):
    """At most `target` of all `yes` tags are wrong, where a text has at most `cap` of them."""

    kind = "tag_risk"

    cap: int = 1

    @property
    def items(self) -> str:
        return "tags that are yes"

    @property
    def items_per_draw(self) -> int:
        return self.cap

    def cut(self, draws: Draws, delta: float, seed: int) -> float:
        from .betting import TagEvidence

        evidence = TagEvidence.of(draws, self.cap, seed)
        if (threshold := evidence.certify(self.target, delta)) is None:
            cause = f"There are {draws.count} independent texts with a likely tag. "
            cause += evidence.advice(self.target, delta) + _unknown_tags(draws)
            raise self.refusal(delta, draws.unit, cause)
        return max(_band_edge(draws, threshold), LIKELY)


def risk_draws(
    held: HeldOut, score: Array, *, by_label: bool = False, text: Array | None = None
) -> Draws:
    """Return the draws of `held.certifying`, with this score for each. See `Draws.of`."""
    scores = held.certifying
    return Draws.of(
        score,
        scores.correct,
        scores.predicted,
        scores.groups,
        unused=scores.unused,
        provenance=held.provenance,
        omissions=replace(held.omissions, unknown_tags=int((scores.unused & ~scores.known).sum())),
        unit=held.unit,
        seed=held.seed,
        by_label=by_label,
        text=text,
    )


def _band_edge(draws: Draws, threshold: float) -> float:
    """Move a threshold down to the edge of a band, where it splits true confidences alike."""
    return float(draws.score[draws.score <= threshold].max(initial=-1.0))


def _unknown_tags(draws: Draws) -> str:
    count = draws.omissions.unknown_tags
    return f" The gold says nothing of {count} likely tags, which count as wrong." * bool(count)
