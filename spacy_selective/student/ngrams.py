"""Turn rows of texts into hashed n-grams of words and characters, a whole batch at a time.

Stored students depend on every detail here: give another definition a new `kind`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.numeric import Array
from ..core.stored import Stored

_WORD = re.compile(r"\w+|\S")
_SPACE, _CHARACTERS = ord(" "), (3, 4, 5)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_LEAST_ROWS = 3
"""An n-gram that fewer rows have is not kept, since its hash would give those rows away."""


@dataclass(frozen=True)
class Ngrams:
    """The distinct n-grams of n rows, sorted by row. A pair's two texts share none."""

    rows: Array
    hashes: Array
    """These two are (entries,). The lowest bit of a hash is 1 for words, and 0 for characters."""
    shape: Array
    """(n, 2): the log of each row's length, and the share of its words that are repeats."""
    overlap: Array
    """(n, 0) for single texts. For pairs, (n, 2): the share of each text's words in the other."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], *, symmetric: bool = False) -> "Ngrams":
        """Find the n-grams of one or more `rows`, which all have one text or all have two.

        With `symmetric`, both orders of a pair give the same result.
        """
        rows = [sorted(row, key=str.strip) for row in rows] if symmetric else rows
        sides = [[_WORD.findall(text.casefold()) for text in x] for x in zip(*rows, strict=True)]
        found = [_keys(words, salt) for salt, words in enumerate(sides)]
        keys = np.sort(np.concatenate(found))
        keys = np.r_[keys[:1], keys[1:][keys[1:] != keys[:-1]]]
        distinct = [[*map(set, words)] for words in sides]
        sizes, types = (np.array([[*map(len, x)] for x in part]).T for part in (sides, distinct))
        repeats = (1 - types / sizes.clip(1)).max(axis=1)
        overlap = np.empty((len(rows), 0))
        if len(sides) == 2:
            shared = np.array([len(a & b) for a, b in zip(*distinct, strict=True)])
            overlap = shared[:, None] / types.clip(1)
        shape = np.column_stack([np.log1p([sum(map(len, row)) for row in rows]), repeats])
        return cls((keys >> np.uint64(32)).astype(np.int32), keys.astype(np.uint32), shape, overlap)

    def __len__(self) -> int:
        return len(self.shape)


def _keys(texts: Sequence[Sequence[str]], salt: int) -> Array:
    """Return a number for each n-gram of these texts: its row's position, and then its hash."""
    lines = [f" {' '.join(words)} " for words in texts]
    joined = "".join(lines).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(joined, dtype=np.uint32).astype(np.uint64)
    rows = np.repeat(np.arange(len(lines), dtype=np.uint64), [*map(len, lines)])
    keys, running = [], codes

    def add(hashes: Array, owners: Array, size: int, is_words: int) -> None:
        is_whole = owners[: len(hashes)] == owners[size - 1 :]
        mixed = _mixed(hashes + np.uint64(salt + 2 * size)) >> np.uint64(33) << np.uint64(1)
        keys.append(
            (owners[: len(hashes)] << np.uint64(32) | mixed | np.uint64(is_words))[is_whole]
        )

    for size in range(2, max(_CHARACTERS) + 1):
        running = running[:-1] * _ODD + codes[size - 1 :]
        if size in _CHARACTERS:
            add(running, rows, size, 0)
    starts = np.flatnonzero((codes[:-1] == _SPACE) & (codes[1:] != _SPACE))
    if len(starts):
        places = np.arange(len(codes))
        places -= np.maximum.accumulate(places * (codes == _SPACE))
        letters = _mixed(codes + (places.astype(np.uint64) << np.uint64(32))) * (codes != _SPACE)
        words = np.add.reduceat(letters, starts)
        add(words, rows[starts], 1, 1)
        add(words[:-1] * _ODD + words[1:], rows[starts], 2, 1)
    return np.concatenate(keys)


def _mixed(values: Array) -> Array:
    values = values * _ODD
    return np.asarray((values ^ values >> np.uint64(29)) * _ODD)


@dataclass(frozen=True)
class Lexicon(Stored):
    """The n-grams that a student knows, each with its inverse document frequency."""

    kind = "lexicon"
    hashes: Array
    """Sorted."""
    rarity: Array
    """One for each of `hashes`, and a last one for all other n-grams."""

    @classmethod
    def of(cls, chunks: Iterable[Ngrams], most: int) -> "Lexicon":
        """Return the `most` commonest n-grams of these chunks of rows, which hold no copies."""
        found, sizes = zip(*((chunk.hashes, len(chunk)) for chunk in chunks), strict=True)
        hashes, counts = np.unique(np.concatenate(found), return_counts=True)
        common = min(most, (counts >= _LEAST_ROWS).sum())
        kept = np.sort(np.argsort(-counts, kind="stable")[:common])
        rarity = 1 + np.log(sum(sizes) / np.r_[counts[kept], _LEAST_ROWS - 1].clip(max=sum(sizes)))
        return cls(hashes[kept], rarity.round(1).astype(np.float32))

    def features(self, ngrams: Ngrams) -> tuple[sparse.csr_array, Array]:
        """Return the rows' TF-IDF vectors, and the (n,) share of each that is unknown n-grams.

        Those count towards a vector's length, so a row with many has weak scores for every label.
        """
        places = np.searchsorted(self.hashes, ngrams.hashes)
        is_known = self._padded[places] == ngrams.hashes
        places[~is_known] = len(self.hashes)
        values, count = self.rarity[places], len(ngrams)
        parts = 2 * ngrams.rows + (ngrams.hashes & 1)  # Words and characters weigh the same.
        values /= np.sqrt(2 * np.bincount(parts, values**2))[parts]
        known = np.bincount(ngrams.rows[is_known], values[is_known] ** 2, count)
        ends = np.r_[0, np.bincount(ngrams.rows[is_known], minlength=count).cumsum()]
        matrix = sparse.csr_array(
            (values[is_known], places[is_known], ends), shape=(count, len(self.hashes))
        )
        if ngrams.overlap.size:
            matrix = sparse.hstack([matrix, ngrams.overlap.astype(np.float32)], format="csr")
        return matrix, 1 - known

    @cached_property
    def _padded(self) -> Array:
        return np.append(self.hashes.astype(np.int64), -1)
