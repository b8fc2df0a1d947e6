"""Set a limit on each distance, so that only a small share of ordinary rows count as unfamiliar."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from ..core.errors import warn
from ..core.header import Role
from ..core.numeric import Array, rounded
from ..core.table import SignalTable
from .held_out import Sampling

DEFAULT_UNFAMILIAR = 0.02
LENGTH = "row_characters"
_LONGER, _SPARE_CHARS = 2, 100
_MARGIN = 1e-4
"""This is added to each limit, so that rounding cannot turn away rows that are tied at it."""


def distance_limits(
    table: SignalTable, names: Sequence[str], share: float, sampling: Sampling
) -> dict[str, float]:
    """Return a limit for each named distance, so that about `share` of new rows exceed any.

    `table` has out-of-fold distances, which are all cut at the same rank. A new row lies beyond
    the m-th farthest of n with probability m / (n + 1).
    """
    if not share:
        return {}
    table, unit = sampling.ordinary(table), sampling.checked_unit
    allowed = share * (len(table) + 1)
    # With few rows, even the farthest makes a limit that turns away more than was asked for.
    names = names[: max(int(allowed - 0.5), 0)]
    if not names:
        warn(
            f"{len(table)} held-out {unit}s are too few to tell what is unfamiliar at --unfamiliar "
            f"{share:g}, so no {unit} is turned away as such. Label more, or raise that share."
        )
    ordered = {name: np.sort(table.columns[name])[::-1] for name in names}

    def limits_at(rank: int) -> dict[str, float]:
        return {name: float(distances[rank]) + _MARGIN for name, distances in ordered.items()}

    def turned_away(rank: int) -> int:
        return int((~within(table, limits_at(rank))).sum()) + len(names)

    # Distances overlap, and some have ties, so the rank that they share is searched for.
    ranks = range(min(int(allowed) + 1, len(table)))
    return (
        limits_at(max(bisect_right(ranks, allowed + 0.5, key=turned_away) - 1, 0)) if names else {}
    )


def length_limit(table: SignalTable) -> dict[str, float]:
    """Return the limit on `LENGTH`, if `table` has that: about twice that of its longest row."""
    if LENGTH not in table.names(Role.LIMIT):
        return {}
    return {LENGTH: float(rounded(_LONGER * table.columns[LENGTH].max() + _SPARE_CHARS, np.ceil))}


def beyond(table: SignalTable, limits: dict[str, float]) -> Array:
    """Return an (n, limits) mask that is True where a row's distance exceeds its limit."""
    return np.asarray(table.matrix(list(limits)) > np.array(list(limits.values())))


def within(table: SignalTable, limits: dict[str, float]) -> Array:
    """Return a mask of the rows of `table` that exceed none of the `limits`, keyed by column."""
    return np.asarray(~beyond(table, limits).any(axis=1))
