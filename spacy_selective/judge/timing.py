"""Measure how much time each signal adds to a pipeline."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from ..calibration.budget import Budget
from ..core.errors import SelectiveError
from ..core.header import Header
from ..core.numeric import Array
from ..io.docs import forgetting_words
from ..signals.base import Signal, signals_of
from ..sources.annotator import Annotator
from ..sources.base import Source, Texts
from .annotators import sources_among

Result = TypeVar("Result")
_ROWS, _MOST_TRIES, _ENOUGH_SECONDS = 64, 5, 1.0


def slowdowns(source: Source, rows: Sequence[Texts], header: Header) -> dict[str, float]:
    """Time the signals of `header` that run a model of their own, on a sample of `rows`.

    Returns each one's time as a multiple of that of `source` without signals, keyed by its `cost`.
    Returns nothing if there is an annotator among the models, whose time cannot be measured here.
    """
    if _has_annotator(source, header):
        return {}
    costly = [signal for signal in signals_of(header) if signal.cost]
    times = _times(source, rows, header, costly, 1)[1] if costly else []
    return {str(signal.cost): share for signal, share in zip(costly, times, strict=False)}


def budget_for(source: Source, rows: Sequence[Texts], header: Header, slowdown: float) -> Budget:
    """Time each signal on a sample of `rows`, and return the budget that `slowdown` allows.

    `slowdown` is the most time that the pipeline may take, as a multiple of that of `source`
    without signals. The signals of `header` must be fitted and ready.
    """
    if _has_annotator(source, header):
        raise SelectiveError(
            "The time that an annotator takes cannot be measured, so leave out --max-slowdown. "
            "--sts-model none gives the fastest pipeline."
        )
    signals = [signal for signal in signals_of(header) if signal.roles]
    seconds, times = _times(source, rows, header, signals, 2)
    return Budget(
        slowdown - 1, seconds, {tuple(s.roles): t for s, t in zip(signals, times, strict=True)}
    )


def _has_annotator(source: Source, header: Header) -> bool:
    return any(isinstance(x, Annotator) for x in sources_among(source, signals_of(header)))


def _times(
    source: Source, rows: Sequence[Texts], header: Header, signals: Sequence[Signal], tries: int
) -> tuple[float, list[float]]:
    """Return the model's seconds for one row, and each signal's time as a multiple of that."""
    rows, times = rows[:: -(-len(rows) // _ROWS)], []
    states = next(filter(None, (signal.states(source) for signal in signals)), None)

    def columns(signal: Signal) -> dict[str, Array]:
        signal.forget()
        return signal.columns(found, signal.roles, source)

    with forgetting_words(source.nlp):
        found, bare = _best(
            lambda: source.predict(source.batch(source.nlp, rows), header, states), tries
        )
        for signal in signals if len(found.table) else ():
            given, seconds = _best(partial(columns, signal), tries)
            found = replace(found, table=found.table.with_columns(given))
            times.append(seconds / bare)
    return bare / len(rows), times


def _best(work: Callable[[], Result], tries: int) -> tuple[Result, float]:
    """Run `work` at least `tries` times, and return its result and its shortest time in seconds.

    The first run may include loading, so with two tries or more, quick work gets several extra.
    """
    times: list[float] = []
    while len(times) < tries or (1 < len(times) < _MOST_TRIES and sum(times) < _ENOUGH_SECONDS):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)
