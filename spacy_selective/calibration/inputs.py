"""Which signals each classifier calibrator reads."""

from collections.abc import Iterable

from ..core.table import CUSTOM, SignalTable

STS = "sts"
PROBE = "probe_"

_FOREST = (
    *("length_a", "length_b", STS, "shared_words"),
    *("negation_a", "negation_b", "number_a", "number_b"),
    *("length", "negation", "number"),
)
# A pair's raw lengths are left out: they do not carry over to a new domain. A single text has
# little else, and a bag of words grows surer with every word.
_STACKED = (
    *(STS, "jaccard", "overlap_a", "overlap_b", "numbers_differ", "negation_differs"),
    *("bigram_jaccard", "length_ratio", "char_overlap", "gap_a", "gap_b"),
    "log_length",
)


def method_signals(method: str, available: Iterable[str]) -> list[str]:
    """Those that a method could read, so that no others are computed for it."""
    if method in ("maxprob", "calib-t"):
        return []
    forest = method in ("forest", "calib-c")
    return [name for name in available if not forest or name in _FOREST or name.startswith(CUSTOM)]


def forest_signals(table: SignalTable) -> tuple[str, ...]:
    return _present(table, _FOREST)


def stacked_signals(table: SignalTable, *, probes: bool) -> tuple[str, ...]:
    return _present(table, _STACKED) + (probe_signals(table.columns) if probes else ())


def probe_signals(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name.startswith(PROBE))


def _present(table: SignalTable, names: Iterable[str]) -> tuple[str, ...]:
    """Those of `names` that this task has, and the user's own features."""
    custom = [name for name in table.columns if name.startswith(CUSTOM)]
    return (*(name for name in names if name in table.columns), *custom)
