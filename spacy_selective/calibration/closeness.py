"""Find the rows so near a decision boundary that lower precision may have changed their label."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from ..core.numeric import Array, softmax
from ..core.table import SignalTable
from ..measures.metrics import aurc
from .selector import Decisions

_FLIPS = 0.001
"""The expected share of labels that are allowed to differ from those in float32."""
_MARGINS = (0.0, *np.geomspace(1 / 64, 16, 21).tolist())


class Boundary(ABC):
    """The logits at which a prediction flips."""

    @abstractmethod
    def leads(self, table: SignalTable, logits: Array) -> Array:
        """Return the (rows, predictions) distances of `logits` from where `table` would flip."""

    @abstractmethod
    def nudged(self, table: SignalTable, step: float) -> SignalTable:
        """Return the table with each lead changed by `step`."""

    @abstractmethod
    def agreement(self, table: SignalTable, exact: Array) -> tuple[float, list[float | None]]:
        """Compare a graded table with the float32 logits `exact`.

        Returns the share of predictions that are equal, and the AURC of the table and of `exact`.
        """

    def outcomes(self, decisions: Decisions) -> Array:
        """Return a number for each prediction that differs between its possible decisions."""
        return decisions.answered

    def is_close(self, table: SignalTable, margin: float) -> Array:
        """Return, for each row, whether any of its leads is under `margin`."""
        return np.asarray((np.abs(self.leads(table, table.logits)) < margin).any(axis=1))

    def margin_for(self, table: SignalTable, exact: Array) -> float:
        """Return the smallest logit margin beyond which almost no label differs from float32's.

        `table` has logits in lower precision, and `exact` has the same rows' logits in float32. Too
        few labels really differ to count them, so each float32 lead is combined with the rounding
        errors of the third of the rows that are nearest to a boundary, where those errors are
        largest.
        """
        leads = self.leads(table, exact)
        nearest = np.abs(leads).argmin(axis=1)[:, None]
        leads, errors = (
            np.abs(np.take_along_axis(values, nearest, 1))[:, 0]
            for values in (leads, leads - self.leads(table, table.logits))
        )
        errors = np.sort(errors[leads <= np.quantile(leads, 1 / 3)])

        def flips(margin: float) -> float:
            """Return the expected share of changed labels. Half the errors point the wrong way."""
            smaller = np.searchsorted(errors, leads + margin, "right").mean() / len(errors)
            return float(1 - smaller) / 2

        return next((margin for margin in _MARGINS if flips(margin) <= _FLIPS), _MARGINS[-1])


class TopLabel(Boundary):
    """For exclusive labels: where the top label meets its runner-up."""

    def leads(self, table: SignalTable, logits: Array) -> Array:
        return np.diff(np.take_along_axis(logits, np.argsort(table.logits, axis=1)[:, -2:], 1))

    def nudged(self, table: SignalTable, step: float) -> SignalTable:
        is_top = np.arange(table.logits.shape[1]) == table.predicted[:, None]
        return replace(table, logits=table.logits + step * is_top)

    def agreement(self, table: SignalTable, exact: Array) -> tuple[float, list[float | None]]:
        return float((exact.argmax(axis=1) == table.predicted).mean()), [
            aurc(softmax(logits).max(axis=1), logits.argmax(axis=1) == table.gold)
            for logits in (table.logits, exact)
        ]


class EachTag(Boundary):
    """For independent tags: where the log-odds of each is 0."""

    def leads(self, table: SignalTable, logits: Array) -> Array:
        return logits

    def nudged(self, table: SignalTable, step: float) -> SignalTable:
        return replace(table, logits=table.logits + step)

    def agreement(self, table: SignalTable, exact: Array) -> tuple[float, list[float | None]]:
        """Compare only the tags that either precision gives, or that float32 ranks first."""
        given = (table.logits > 0) | (exact > 0) | (exact == exact.max(axis=1, keepdims=True))
        areas = [aurc(logits[given], table.tags[given] > 0) for logits in (table.logits, exact)]
        return float(((table.logits > 0) == (exact > 0))[given].mean()), areas

    def outcomes(self, decisions: Decisions) -> Array:
        return np.asarray(decisions.answered + 2 * decisions.refuted)
