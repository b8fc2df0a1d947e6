"""The promise that few of the pairs of texts which share a cluster of `match` are no match."""

from dataclasses import dataclass

from ..core.formatting import stated
from .draws import Draws
from .held_out import HeldOut
from .risk import Risk


@dataclass(frozen=True)
class MergeRisk(Risk):
    """Once links up to the cut are undone, at most `target` of the pairs in a cluster are wrong.

    The score of a pair is the confidence of the weakest link that is needed to join its texts.
    """

    kind = "merge_risk"
    rule, title = "clusters", "cut of the clusters"

    @property
    def items(self) -> str:
        return "pairs that share a cluster"

    @classmethod
    def draws(cls, held: HeldOut, *, by_label: bool) -> Draws | None:
        return super().draws(held, by_label=False) if held.unit == "pair" and not by_label else None

    def claim(self, unit: str) -> str:
        return f"at most {stated(self.target)} of the {self.items} are no match"
