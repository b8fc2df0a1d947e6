"""Measure how far each signal moved a confidence from that of a typical row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.numeric import Array, rounded
from ..core.table import SignalTable
from .ceiling import Capped
from .estimator import Estimator

LOGITS = "logits"
"""The name that stands for the model's logits among the names of columns."""


def typical_values(table: SignalTable, names: Sequence[str]) -> dict[str, Array]:
    """Return the median of each named numeric column of `table`, and of its centred logits.

    A column with a score for each label gets one median for each rank: the predicted label first,
    then the other labels from the highest score down.
    """
    found = {}
    for name, column in _numbers(table, names).items():
        order = _ranks(table, column)
        ranked = column if order is None else np.take_along_axis(column, order, axis=1)
        found[name] = rounded(np.atleast_1d(np.median(ranked, axis=0)))
    return found


def contributions(
    estimator: Estimator,
    table: SignalTable,
    typical: Mapping[str, Array],
    topics: Mapping[str, Sequence[str]],
) -> tuple[Array, dict[str, Array]]:
    """Split each row's confidence into a typical value and one change for each topic.

    `typical` comes from `typical_values`, and `topics` maps each topic to its columns. Returns the
    (n,) confidences with every signal at its typical value, and each topic's (n,) changes.

    The topics get their real values one after another, in one order and in its reverse. The two
    changes are averaged, so the typical value and the changes add up to the real confidence. A
    ceiling is a topic of its own.
    """
    if isinstance(estimator, Capped):
        start, changes = contributions(estimator.calibrator, table, typical, topics)
        lowered = estimator.confidence(table) - estimator.calibrator.confidence(table)
        return start, changes | {estimator.doubt.topic: lowered}
    real, usual = _numbers(table, list(typical)), {}
    for name, column in real.items():
        usual[name] = np.broadcast_to(typical[name], (len(table), len(typical[name]))).copy()
        if (order := _ranks(table, column)) is not None:
            np.put_along_axis(usual[name], order, typical[name], axis=1)
        usual[name] = usual[name].reshape(column.shape)

    def confidence(values: Mapping[str, Array]) -> Array:
        changed = replace(table.with_columns(values), logits=values.get(LOGITS, table.logits))
        return estimator.confidence(changed)

    start, changes = confidence(usual), {topic: np.zeros(len(table)) for topic in topics}
    for sequence in (list(topics), list(topics)[::-1]):
        values, before = dict(usual), start
        for topic in sequence:
            values |= {name: real[name] for name in topics[topic]}
            after = confidence(values)
            changes[topic], before = changes[topic] + (after - before) / 2, after
    return start, changes


def _numbers(table: SignalTable, names: Sequence[str]) -> dict[str, Array]:
    columns = {name: table.columns[name] for name in names if name != LOGITS}
    if len(table.logits):
        columns[LOGITS] = table.logits - table.logits.mean(axis=1, keepdims=True)
    return {name: column for name, column in columns.items() if column.dtype != object}


def _ranks(table: SignalTable, column: Array) -> Array | None:
    """Order each row's labels: the predicted one, then the others by falling score in `column`.

    Returns None if the column does not have a score for each label.
    """
    if column.ndim == 1 or column.shape != table.logits.shape:
        return None
    is_predicted = table.predicted[:, None] == np.arange(column.shape[1])
    return np.argsort(-np.where(is_predicted, np.inf, column), axis=1, kind="stable")
