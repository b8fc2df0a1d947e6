"""Which rows are so near a boundary that lower precision may have put them on the wrong side."""

from dataclasses import replace

import numpy as np

from ..core.numeric import Array
from ..core.table import SignalTable

_FLIPS = 0.001
"""The share of labels that may be expected to differ from float32's."""
_MARGINS = (0.0, *np.geomspace(1 / 64, 16, 21).tolist())


def nudged(table: SignalTable, step: float) -> SignalTable:
    """With the top label's lead changed by `step`, or the log-odds of each tag."""
    labels = np.arange(table.logits.shape[1])
    moved = table.header.request.tags | (labels == table.predicted[:, None])
    return replace(table, logits=table.logits + step * moved)


def is_close(table: SignalTable, margin: float) -> Array:
    return np.asarray((np.abs(_leads(table, table.logits)) < margin).any(axis=1))


def margin_for(table: SignalTable, exact: Array) -> float:
    """The least one beyond which next to no label would differ, given these float32 logits.

    Too few labels do differ to count them. So each float32 lead is tried with the errors of all
    the nearest third, since errors are larger near a boundary.
    """
    leads = _leads(table, exact)
    nearest = np.abs(leads).argmin(axis=1)[:, None]
    leads, errors = (
        np.abs(np.take_along_axis(own, nearest, 1))[:, 0]
        for own in (leads, leads - _leads(table, table.logits))
    )
    errors = np.sort(errors[leads <= np.quantile(leads, 1 / 3)])

    def flips(margin: float) -> float:
        """Half of the errors point the wrong way."""
        return float(1 - np.searchsorted(errors, leads + margin, "right").mean() / len(errors)) / 2

    return next((own for own in _MARGINS if flips(own) <= _FLIPS), _MARGINS[-1])


def _leads(table: SignalTable, logits: Array) -> Array:
    """In `logits`: that of the table's top label over its runner-up, or each tag's over 0."""
    if table.header.request.tags:
        return logits
    return np.diff(np.take_along_axis(logits, np.argsort(table.logits, axis=1)[:, -2:], 1))
