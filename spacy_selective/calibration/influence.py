"""Measure how much a calibrator relies on each signal, in the same way for every method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.table import SignalTable
from .contributions import LOGITS
from .estimator import Estimator

_MOST_ROWS = 2000


def influence(
    estimator: Estimator, table: SignalTable, topics: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """Return the permutation importance of each topic, the largest first.

    That is the mean absolute change in confidence when the topic's columns are shuffled together
    among the rows of `table` that have the same predicted label. `LOGITS` can be among the columns.
    """
    random = np.random.default_rng(0)
    rows = random.permutation(len(table))[:_MOST_ROWS]
    table = table.take(rows[np.argsort(table.predicted[rows], kind="stable")])
    shuffled = np.lexsort((random.random(len(table)), table.predicted))
    confidence, changes = estimator.confidence(table), {}
    for topic, names in topics.items():
        variant = table.with_columns({x: table.columns[x][shuffled] for x in names if x != LOGITS})
        if LOGITS in names:
            variant = replace(variant, logits=table.logits[shuffled])
        changes[topic] = float(np.abs(estimator.confidence(variant) - confidence).mean())
    return dict(sorted(changes.items(), key=lambda item: -item[1]))
