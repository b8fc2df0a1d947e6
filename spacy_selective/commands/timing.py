"""What each signal that runs a model of its own adds to a pipeline's time."""

import time

from ..core.header import Header
from ..data.dataset import Dataset
from ..data.docs import forgetting_words
from ..signals.base import signals_of
from .runner import Runner

_ROWS = 64


def slowdowns(runner: Runner, data: Dataset, header: Header) -> dict[str, float]:
    """By the signal's `cost`: its time, as a multiple of that of the pipeline without signals."""
    costly = [signal for signal in signals_of(header) if signal.cost]
    if not costly:
        return {}
    rows, times = data.texts[:: -(-len(data) // _ROWS)], {}
    with forgetting_words(runner.nlp):
        start = time.perf_counter()
        found = runner.source.predict(runner.batch(rows), header, None)
        bare = time.perf_counter() - start
        for signal in costly if len(found.table) else ():
            signal.forget()
            start = time.perf_counter()
            signal.columns(found, signal.roles, runner.source)
            times[str(signal.cost)] = (time.perf_counter() - start) / bare
    return times
