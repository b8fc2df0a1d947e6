"""Measure how much a calibrator relies on each signal, in the same way for every method."""

from dataclasses import replace

import numpy as np

from ..core.table import SignalTable
from .estimator import Estimator

_MOST_ROWS = 2000


def influence(estimator: Estimator, table: SignalTable) -> dict[str, float]:
    """Return the permutation importance of each signal and of the logits, the largest first.

    That is the mean absolute change in confidence when the signal is shuffled among the rows of
    `table` that have the same predicted label.
    """
    random = np.random.default_rng(0)
    rows = random.permutation(len(table))[:_MOST_ROWS]
    table = table.take(rows[np.argsort(table.predicted[rows], kind="stable")])
    shuffled = np.lexsort((random.random(len(table)), table.predicted))
    variants = {
        name: table.with_columns({name: table.columns[name][shuffled]})
        for name in estimator.signals
    }
    if len(table.logits):
        variants["the model's own probabilities"] = replace(table, logits=table.logits[shuffled])
    confidence = estimator.confidence(table)
    changes = {
        name: float(np.abs(estimator.confidence(variant) - confidence).mean())
        for name, variant in variants.items()
    }
    return dict(sorted(changes.items(), key=lambda item: -item[1]))
