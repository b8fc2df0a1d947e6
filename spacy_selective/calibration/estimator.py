"""The one shape of every calibrator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.identity import group_folds
from ..core.numeric import Array, sigmoid
from ..core.stored import Stored
from ..core.table import SignalTable

_MARGIN = 1e-9


@dataclass(frozen=True)
class Estimator(Stored):
    """From signals to the probability that a prediction is right. Predicting needs numpy alone."""

    @property
    def signals(self) -> tuple[str, ...]:
        """The columns that it reads."""
        raise NotImplementedError

    def log_odds(self, table: SignalTable) -> Array:
        raise NotImplementedError

    def confidence(self, table: SignalTable) -> Array:
        """(n,), and never 0 or 1."""
        if not len(table):
            return np.empty(0)
        return np.asarray(np.clip(sigmoid(self.log_odds(table)), _MARGIN, 1 - _MARGIN))

    def details(self) -> dict[str, Any]:
        """What it has learnt, as far as people can read that."""
        return {}


Fitter = Callable[[SignalTable], Estimator]


def out_of_fold(
    table: SignalTable,
    score: Callable[[SignalTable, SignalTable], Array],
    folds: int,
    seed: int,
) -> Array:
    """`score(fitting rows, other rows)` for every row, from a fit that never saw its group."""
    masks = group_folds(table.groups, folds, seed)
    if len(masks) < 2:  # One group: rows are the only thing left to hold out.
        masks = group_folds(np.arange(len(table)), folds, seed)
    if len(masks) < 2:
        return score(table, table)
    parts = [score(table.take(~mask), table.take(mask)) for mask in masks]
    order = np.concatenate([np.flatnonzero(mask) for mask in masks])
    return np.asarray(np.concatenate(parts)[np.argsort(order)])
