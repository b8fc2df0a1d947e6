"""Measure what relabelling does, or would do, on the rows that a calibrator is fitted on."""

import numpy as np

from ..calibration.choice import Fitted
from ..calibration.relabelling import relabelled_out_of_fold
from ..core.errors import warn
from ..core.formatting import percent
from ..core.table import SignalTable
from ..measures.changes import LabelChanges

_LEAST_WRONG, _MOST_TRIED = 15, 3000


def relabelling_on(table: SignalTable, fitted: Fitted, seed: int) -> LabelChanges | None:
    """Return how relabelling changes the graded rows of `table`, each by a fit that left it out.

    `fitted` is the calibrator of those rows. If it does not relabel, that is tried here, and the
    result is None unless it would clearly help.
    """
    if fitted.estimator.relabels:
        changes = LabelChanges.of(table.predicted, fitted.predicted, table.gold, table.groups)
        if changes.gain_interval[1] < 0:
            warn(
                f"--relabel does harm here: {percent(changes.right_after)} of the labelled rows "
                f"are right with it, and {percent(changes.right_before)} without. Leave it out."
            )
        return changes
    table = table.take(np.random.default_rng(seed).permutation(len(table))[:_MOST_TRIED])
    if (~table.correct & (table.gold >= 0)).sum() < _LEAST_WRONG:
        return None
    predicted = relabelled_out_of_fold(table, seed)[0]
    changes = LabelChanges.of(table.predicted, predicted, table.gold, table.groups)
    return changes if changes.clearly_help else None
