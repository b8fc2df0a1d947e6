"""Run a source on one batch, and add the columns of its signals."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..calibration.closeness import Boundary
from ..core.errors import SelectiveError
from ..core.header import Header
from ..core.numeric import Array
from ..core.table import SignalTable
from ..signals.base import signals_of
from ..signals.mask_scores import ALONE, MaskScores
from ..sources.abilities import HasExactLogits
from ..sources.base import Batch, Predictions, Source
from ..sources.doc_spans import DocSpans

if TYPE_CHECKING:
    from .judge import Judge


def observe(
    judge: "Judge", batch: Batch, header: Header | None, wanted: Collection[str], *, serving: bool
) -> Predictions:
    """Return the source's predictions, with the `wanted` columns of the header's signals.

    With the header of the judge's selector, the labels are those that its calibrator answers with.
    In lower precision, rows near another label are run again in float32, and when `serving`, those
    near the threshold too.
    """
    found, source = _in_precision(judge, batch, header, wanted, serving), judge.source
    if header and isinstance(source, DocSpans) and source.scores_words:
        words = MaskScores.of(header).words(batch.docs, source, header, alone=ALONE in wanted)
        found = replace(found, words=words)
    if judge.selector is None or header is not judge.selector.header:
        return found
    return replace(found, table=judge.selector.estimator.labelled(found.table))


def _in_precision(
    judge: "Judge", batch: Batch, header: Header | None, wanted: Collection[str], serving: bool
) -> Predictions:
    found = _with_signals(judge.source, batch, header, wanted)
    table, margin = found.table, found.table.header.source.margin
    if not (margin and len(table) and isinstance(source := judge.source, HasExactLogits)):
        return found
    if source.backend.precision == "float32":
        return found
    close = source.boundary.is_close(table, margin)
    close |= serving and _near_threshold(judge, table, source.boundary, margin)
    if not close.any():
        return found
    exact = batch.exactly(table.rows[close].tolist())
    again = _with_signals(judge.source, exact, header, wanted).table
    table = SignalTable.join([table.take(~close), replace(again, rows=table.rows[close])])
    return replace(found, table=table.take(np.argsort(table.rows)))


def _with_signals(
    source: Source, batch: Batch, header: Header | None, wanted: Collection[str]
) -> Predictions:
    wanted = header.needed_for(wanted) if header else set()
    signals = signals_of(header.giving(wanted)) if header else ()
    states = {asked for signal in signals if (asked := signal.states(source))}
    if len(states) > 1:
        raise RuntimeError("one pass gives only one set of hidden states")
    found = source.predict(batch, header, next(iter(states), None))
    for signal in signals if len(found.table) else ():
        columns = signal.columns(found, wanted, source)
        if not all(np.isfinite(column).all() for column in columns.values()):
            raise SelectiveError(f"The signal {signal.kind} gave NaN or infinity.")
        found = replace(found, table=found.table.with_columns(columns))
    return found


def _near_threshold(judge: "Judge", table: SignalTable, boundary: Boundary, margin: float) -> Array:
    """Mark the rows whose decision would change if their logits moved by `margin`."""
    decider, outcomes = judge.decider(table.header), []
    if decider.policy.certificates:  # They were made for the scores as they first come.
        return np.zeros(len(table), dtype=bool)
    for step in (-margin, margin):
        moved = boundary.nudged(table, step)
        for signal in judge.signals:
            moved = signal.as_served(moved)
        decisions = decider.decide(moved := judge.task.units(decider.estimator.labelled(moved)))
        outcomes.append(boundary.outcomes(decisions))
    return np.isin(table.rows, moved.rows[outcomes[0] != outcomes[1]])
