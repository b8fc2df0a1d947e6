"""Remember which rows a pipeline has used, in a form that cannot confirm a guessed text.

The full hash of a short text can be found by trying candidates. So a saved pipeline holds only a
coarse filter, which says yes to every row that was used and to one in 16 of all other texts. That
says little about one text, but it shows clearly when a file has many of the used rows.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from .numeric import Array
from .stored import Stored

_BITS_PER_ROW = 16
_FALSE_OVERLAP = 1e-3
"""The chance that a test finds used rows in a file that has none."""


@dataclass(frozen=True)
class RowFilter(Stored):
    """A bit array with one bit set for each row's content key."""

    kind = "row_filter"

    bits: str
    """The bit array, in hexadecimal."""

    def __post_init__(self) -> None:
        if not bytes.fromhex(self.bits):
            raise ValueError("a filter of rows is empty")

    @classmethod
    def of(cls, keys: Array) -> "RowFilter":
        """Build the filter of these content keys."""
        return cls(filter_bits(keys))

    @property
    def false_hit_rate(self) -> float:
        """The share of texts outside the filter that it reports as present."""
        return float(np.bitwise_count(self._bytes()).mean() / 8)

    def hits(self, keys: Array) -> Array:
        """Return a mask of the content keys that the filter reports as present."""
        packed = self._bytes()
        byte, bit = np.divmod(_positions(keys, 8 * len(packed)), 8)
        return np.asarray(packed[byte] >> (7 - bit) & 1, dtype=bool)

    def overlaps(self, keys: Array) -> bool:
        """Return True if these keys, in file order, hit the filter more than chance explains.

        Either their number is too high, or too many follow one another, as a pasted block does.
        """
        hits = self.hits(keys[np.sort(np.unique(keys, return_index=True)[1])])
        if not hits.any():
            return False
        longest_run = int(np.diff(np.flatnonzero(np.r_[True, ~hits, True])).max()) - 1
        chance_of_run = len(hits) * math.pow(self.false_hit_rate, longest_run)
        return chance_of_run < _FALSE_OVERLAP or exceeds_chance(hits, self.false_hit_rate)

    def _bytes(self) -> Array:
        return np.frombuffer(bytes.fromhex(self.bits), dtype=np.uint8)


def filter_bits(keys: Array) -> str:
    """Return the `bits` of the filter that holds these content keys."""
    bits = np.zeros(_BITS_PER_ROW * max(len(np.unique(keys)), 1), dtype=bool)
    bits[_positions(keys, len(bits))] = True
    return np.packbits(bits).tobytes().hex()


def _positions(keys: Array, size: int) -> Array:
    # By the leading bits, not by a remainder: a second filter of a row then adds little.
    return np.asarray((keys / 2.0**64 * size).astype(np.int64).clip(max=size - 1))


def exceeds_chance(hits: Array, rate: float) -> bool:
    """Return True if this mask has significantly more hits than the given rate would bring."""
    from scipy.special import bdtrc  # Serving needs no scipy.

    return bool(hits.any() and bdtrc(hits.sum() - 1, len(hits), rate) < _FALSE_OVERLAP)


@dataclass(frozen=True)
class SeenRows(Stored):
    """The rows that were used for something. They are known exactly until they are saved."""

    kind = "seen_rows"

    keys: Array = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    filters: tuple[RowFilter, ...] = ()

    def adding(self, keys: Array) -> "SeenRows":
        """Return these rows together with those that have the given content keys."""
        return replace(self, keys=np.union1d(self.keys, keys))

    def __or__(self, other: "SeenRows") -> "SeenRows":
        filters = tuple(dict.fromkeys((*self.filters, *other.filters)))
        return SeenRows(np.union1d(self.keys, other.keys), filters)

    def find(self, keys: Array) -> Array:
        """Return a mask of the rows of one file that have to count as used.

        Where the file overlaps a saved filter, the mask has all used rows, and one in 16 others.
        """
        found = np.isin(keys, self.keys)
        for saved in self.filters:
            if saved.overlaps(keys):
                found |= saved.hits(keys)
        return found

    def hit_rate(self, keys: Array) -> float:
        """Return the share of these rows that `find` would count in a file that has used rows."""
        hits = [np.isin(keys, self.keys), *(saved.hits(keys) for saved in self.filters)]
        return float(np.any(hits, axis=0).mean()) if len(keys) else 1.0

    def for_saving(self) -> "SeenRows":
        """Return a copy in which a coarse filter takes the place of the exact keys."""
        if not len(self.keys):
            return self
        return SeenRows(filters=self.filters) | SeenRows(filters=(RowFilter.of(self.keys),))
