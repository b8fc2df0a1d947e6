"""Define the interface of a calibrator, and out-of-fold scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..core.identity import group_folds
from ..core.numeric import Array, sigmoid
from ..core.stored import Stored
from ..core.table import SignalTable

_MARGIN = 1e-9


@dataclass(frozen=True)
class AnnotatorCount:
    """The labelled spans that one annotator gave one label, and how many of them were right."""

    annotator: str
    label: str
    right: int
    spans: int


@dataclass(frozen=True)
class Estimator(Stored):
    """A fitted calibrator, which maps signals to the probability that a prediction is right.

    A subclass implements `signals` and `log_odds`, and needs only numpy to predict.
    """

    relabels: ClassVar[bool] = False
    """Whether `labelled` can change a label."""

    @property
    def signals(self) -> tuple[str, ...]:
        """The names of the table's columns that the calibrator reads."""
        raise NotImplementedError

    def log_odds(self, table: SignalTable) -> Array:
        """Return the (n,) log-odds that each prediction in a non-empty `table` is right."""
        raise NotImplementedError

    def confidence(self, table: SignalTable) -> Array:
        """Return the (n,) probabilities that the predictions in `table` are right, never 0 or 1."""
        if not len(table):
            return np.empty(0)
        return np.asarray(np.clip(sigmoid(self.log_odds(table)), _MARGIN, 1 - _MARGIN))

    def labelled(self, table: SignalTable) -> SignalTable:
        """Return the source's `table` with the labels that the confidence is about."""
        return table

    def coefficients(self) -> dict[str, float]:
        """Return the coefficients of its regression by feature, if people can read them."""
        return {}

    def annotator_counts(self) -> list[AnnotatorCount]:
        """Return how often each annotator was right with each label, if it goes by that."""
        return []


Fitter = Callable[[SignalTable], Estimator]


def fitting_mask(table: SignalTable) -> Array:
    """Return a mask of the rows that may be fitted on: those not set aside for a certificate."""
    return ~table.unused if len(table.unused) else np.ones(len(table), dtype=bool)


def out_of_fold(
    table: SignalTable,
    score: Callable[[SignalTable, SignalTable], Array],
    folds: int,
    seed: int,
) -> Array:
    """Return a score for every row of `table`, from a fit that never saw the row's group.

    `score(fitting, others)` fits on its first table and returns a score for each row of its second.
    It is called once for each of up to `folds` folds, which `seed` shuffles. A table with a single
    group is split by rows, and a single row is scored by a fit on itself.
    """
    masks = group_folds(table.groups, folds, seed)
    if len(masks) < 2:  # One group: rows are the only thing left to hold out.
        masks = group_folds(np.arange(len(table)), folds, seed)
    if len(masks) < 2:
        return score(table, table)
    scores = [score(table.take(~mask), table.take(mask)) for mask in masks]
    order = np.concatenate([np.flatnonzero(mask) for mask in masks])
    return np.asarray(np.concatenate(scores)[np.argsort(order)])
