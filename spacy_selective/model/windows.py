"""Cut a text that is too long for a model into overlapping windows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..core.limits import TEXT_CHARS
from ..core.numeric import Array
from .encoding import Encoder, Texts

_PIECE = re.compile(r"\s{0,8}\S{1,16}|\s{1,8}")
"""A word with the space before it. A longer run, as in a script without spaces, is several."""
_OVERLAP = 16
"""Passages overlap by about 1/_OVERLAP of their length, so that one has each phrase whole."""
_PIECES_AT_ONCE, _SLACK = 4096, 2
_FILLS = (1.0, 0.96, 0.8, 0.5)
_LEAST_ROOM = 0.25
"""The share of a window that the other text of a pair must leave free."""


class Window(NamedTuple):
    """Positions among a text's tokens."""

    read: slice
    kept: slice
    """The part that is more central here than in any other window. These parts tile the text."""


def windows(length: int, room: int, overlap: int) -> Iterator[Window]:
    """Yield full windows of `room` tokens over `length` tokens, sharing 1/`overlap` of each."""
    margin, done = room // overlap // 2, 0
    while done < length:
        start = max(min(done - margin, length - room), 0)
        end = length if start + room >= length else start + room - margin
        yield Window(slice(start, min(start + room, length)), slice(done, end))
        done = end


@dataclass(frozen=True)
class Passages:
    """n rows as m rows that a model can read in full. Those of one row follow one another."""

    rows: Sequence[Texts]
    counts: Array
    """(n,) passages of each row."""
    weights: Array
    """(m,) shares of their row, in which a token that two passages have counts half for each."""

    @classmethod
    def whole(cls, rows: Sequence[Texts]) -> "Passages":
        """Return `rows` as they are."""
        return cls(rows, np.ones(len(rows), dtype=np.int64), np.ones(len(rows)))

    @classmethod
    def of(
        cls, rows: Sequence[Texts], encoder: Encoder, as_input: Callable[[Texts], Texts] = tuple
    ) -> "Passages":
        """Cut the longer text of each row that does not fit. `as_input` adds what a model needs.

        A row over `TEXT_CHARS`, or a pair whose shorter text leaves too little room, stays as it
        is, and so is truncated.
        """
        fits = encoder.fits([*map(as_input, rows)])
        if all(fits):
            return cls.whole(rows)
        cut = [
            [(row, 1.0)] if is_short else _fitting(row, encoder, as_input)
            for row, is_short in zip(rows, fits, strict=True)
        ]
        passages, weights = zip(*(passage for row in cut for passage in row), strict=True)
        return cls(passages, np.array([*map(len, cut)]), np.array(weights))

    @property
    def is_cut(self) -> bool:
        """True if some row has several passages."""
        return len(self.rows) > len(self.counts)

    def mean(self, values: Array) -> Array:
        """Return for each row the weighted mean of its passages' `values`, which are (m, ...)."""
        if not self.is_cut or not values.size:
            return values[: len(self.counts)]
        weighted = values * self.weights.reshape(-1, *[1] * (values.ndim - 1))
        starts = np.cumsum(self.counts) - self.counts
        return np.asarray(np.add.reduceat(weighted, starts), dtype=values.dtype)

    def split(self, values: Array) -> list[Array]:
        """Return for each row its passages' `values`."""
        return np.split(values, np.cumsum(self.counts)[:-1])


def _fitting(
    row: Texts, encoder: Encoder, as_input: Callable[[Texts], Texts]
) -> list[tuple[Texts, float]]:
    """Return passages of `row` with their weights, all of which the model reads in full."""
    side = longer_side(row, encoder)
    bare = encoder.encode([as_input(with_text(row, side, ""))])[0]
    room = encoder.max_length - len(bare.ids) - _SLACK
    if room < max(_LEAST_ROOM * encoder.max_length, 1) or sum(map(len, row)) > TEXT_CHARS:
        return [(row, 1.0)]
    for fill in _FILLS:  # A word at a window's edge can make it overflow.
        parts = passages_of(row[side], encoder, max(int(fill * room), 1))
        found = [(with_text(row, side, text), weight) for text, weight in parts]
        if all(encoder.fits([as_input(passage) for passage, _ in found])):
            break
    return found


def passages_of(text: str, encoder: Encoder, room: int) -> list[tuple[str, float]]:
    """Return the passage in each window of `room` tokens over `text`, with its weight."""
    text = text.strip()
    ends, counts = _measured(text, encoder)
    # A piece without tokens takes room too, or a window could have too many characters.
    tokens = np.r_[0, counts.clip(1).cumsum()]
    read = [window.read for window in windows(int(tokens[-1]), room, _OVERLAP)]
    # No word is cut. One at an edge goes to the later window, unless it opens both.
    firsts = np.searchsorted(tokens, [window.start for window in read], "right") - 1
    lasts = np.searchsorted(tokens, [window.stop for window in read], "right") - 1
    spans = dict.fromkeys(zip(firsts.tolist(), np.maximum(lasts, firsts + 1).tolist(), strict=True))
    kept = [slice(a, b) for a, b in spans if text[ends[a] : ends[b]].strip()]
    counts = counts if any(counts[span].any() for span in kept) else counts + 1
    kept = [span for span in kept if counts[span].any()]
    readers = np.zeros(len(ends) - 1)
    for span in kept:
        readers[span] += 1
    shares = counts / readers.clip(1)
    weights = np.array([shares[span].sum() for span in kept])
    texts = (text[ends[span.start] : ends[span.stop]].strip() for span in kept)
    return list(zip(texts, (weights / weights.sum()).tolist(), strict=True))


def longer_side(row: Texts, encoder: Encoder) -> int:
    """Return the position in `row` of the text with more tokens, whatever the order of a pair."""
    if len(row) == 1:
        return 0
    sizes = [(len(encoder.encode([(text,)])[0].ids), len(text), text) for text in row]
    return sizes.index(max(sizes))


def with_text(row: Texts, side: int, text: str) -> Texts:
    """Return `row` with `text` in place of its text at the position `side`."""
    return (*row[:side], text, *row[side + 1 :])


def _measured(text: str, encoder: Encoder) -> tuple[Array, Array]:
    """Return the characters before each piece of `text` and before its end, and each one's tokens.

    The tokenizer sees only a few thousand words at a time, since it needs much memory for each.
    """
    pieces, sizes, counts = (match[0] for match in _PIECE.finditer(text)), [[0]], []
    while block := list(islice(pieces, _PIECES_AT_ONCE)):
        distinct = list(dict.fromkeys(block))
        known = dict(zip(distinct, encoder.count(distinct), strict=True))
        sizes.append([*map(len, block)])
        counts.append([known[piece] for piece in block])
    return np.concatenate(sizes).cumsum(), np.concatenate(counts)
