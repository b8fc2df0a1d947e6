"""The mean log-odds of several calibrators, which holds up in a new domain better than any one."""

from dataclasses import dataclass

import numpy as np

from ..core.header import Role
from ..core.numeric import Array
from ..core.table import SignalTable
from .estimator import Estimator
from .mapped import Mapped
from .stacked import fit_stacked, views_among


@dataclass(frozen=True)
class Blend(Estimator):
    kind = "blend"
    parts: tuple[Estimator, ...]
    weights: tuple[float, ...]

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts for name in part.signals))

    def log_odds(self, table: SignalTable) -> Array:
        scores = [part.log_odds(table) for part in self.parts]
        return np.asarray(np.average(scores, axis=0, weights=self.weights))


def fit_blend(table: SignalTable) -> Blend:
    """MaxProb, and at twice its weight each, `stacked` without per-label signals and with them."""
    parts = [Mapped.fit(table), fit_stacked(table, views=False)]
    if views_among(table, table.names(Role.GENERAL, Role.PUBLISHED)):
        parts.append(fit_stacked(table))
    return Blend(tuple(parts), (1.0, 2.0, 2.0)[: len(parts)])
