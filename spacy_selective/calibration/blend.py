"""Average several calibrators, which holds up in a new domain better than any one of them."""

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
    """A calibrator whose log-odds are the weighted mean of those of the calibrators in `parts`."""

    kind = "blend"
    parts: tuple[Estimator, ...]
    weights: tuple[float, ...]

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for member in self.parts for name in member.signals))

    def log_odds(self, table: SignalTable) -> Array:
        scores = [member.log_odds(table) for member in self.parts]
        return np.asarray(np.average(scores, axis=0, weights=self.weights))


def fit_blend(table: SignalTable) -> Blend:
    """Return a blend of MaxProb and `stacked`, fitted on the graded rows of `table`.

    `stacked` has twice the weight of MaxProb. If the table has per-label signals, `stacked` is a
    member twice: once without those signals, and once with them.
    """
    members = [Mapped.fit(table), fit_stacked(table, views=False)]
    if views_among(table, table.names(Role.GENERAL, Role.PUBLISHED)):
        members.append(fit_stacked(table))
    return Blend(tuple(members), (1.0, 2.0, 2.0)[: len(members)])
