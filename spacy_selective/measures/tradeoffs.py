"""What a cascade's rows would cost, and how many would be answered, if routed in several ways."""

from dataclasses import dataclass

import numpy as np

from ..core.stored import Stored

SAME_COVERAGE = 0.015
"""Two ways of routing count as equally good if their coverages differ by less than this."""


@dataclass(frozen=True)
class Tradeoff(Stored):
    """One way of routing rows."""

    kind = "tradeoff"
    reached: tuple[float, ...]
    """For each stage, the share of the rows that it runs on."""
    coverage: float
    """The share of the rows that is expected to be answered."""


@dataclass(frozen=True)
class Tradeoffs(Stored):
    """The routing that a cascade uses, beside others, as estimated when it was made."""

    kind = "tradeoffs"
    chosen: Tradeoff
    alone: tuple[Tradeoff, ...]
    """Each stage by itself."""
    others: tuple[Tradeoff, ...]
    """The best routings under a few limits on the share that reaches the last stage."""
    rows: int
    """The number of labelled rows behind the estimates."""
    costs: tuple[float, ...] | None = None
    """What one row costs at each stage, if that is known."""
    in_seconds: bool = False
    """Whether `costs` are measured times, and not the user's prices."""

    def cost_of(self, reached: tuple[float, ...]) -> float | None:
        """Return the mean cost of a row if the stages run on these shares, or None if unknown."""
        return None if self.costs is None else float(np.dot(self.costs, reached))
