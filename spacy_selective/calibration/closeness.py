"""Find the rows so near a decision boundary that lower precision may have changed their label."""

from dataclasses import replace

import numpy as np

from ..core.numeric import Array
from ..core.table import SignalTable

_FLIPS = 0.001
"""The expected share of labels that are allowed to differ from those in float32."""
_MARGINS = (0.0, *np.geomspace(1 / 64, 16, 21).tolist())


def nudged(table: SignalTable, step: float) -> SignalTable:
    """Return `table` with `step` added to each predicted label's logit, or to every tag's logit."""
    labels = np.arange(table.logits.shape[1])
    moved = table.header.request.tags | (labels == table.predicted[:, None])
    return replace(table, logits=table.logits + step * moved)


def is_close(table: SignalTable, margin: float) -> Array:
    """Return a mask of the rows whose logits are less than `margin` from a decision boundary."""
    return np.asarray((np.abs(_leads(table, table.logits)) < margin).any(axis=1))


def margin_for(table: SignalTable, exact: Array) -> float:
    """Return the smallest logit margin beyond which almost no label differs from float32's.

    `table` has logits in lower precision, and `exact` has the same rows' logits in float32. Too few
    labels really differ to count them, so each float32 lead is combined with the rounding errors of
    the third of the rows that are nearest to a boundary, where those errors are largest.
    """
    leads = _leads(table, exact)
    nearest = np.abs(leads).argmin(axis=1)[:, None]
    leads, errors = (
        np.abs(np.take_along_axis(values, nearest, 1))[:, 0]
        for values in (leads, leads - _leads(table, table.logits))
    )
    errors = np.sort(errors[leads <= np.quantile(leads, 1 / 3)])

    def flips(margin: float) -> float:
        """Return the expected share of changed labels. Half of the errors point the wrong way."""
        return float(1 - np.searchsorted(errors, leads + margin, "right").mean() / len(errors)) / 2

    return next((margin for margin in _MARGINS if flips(margin) <= _FLIPS), _MARGINS[-1])


def _leads(table: SignalTable, logits: Array) -> Array:
    """Return the lead in `logits` of the table's top label over its second, or each tag's logit."""
    if table.header.request.tags:
        return logits
    return np.diff(np.take_along_axis(logits, np.argsort(table.logits, axis=1)[:, -2:], 1))
