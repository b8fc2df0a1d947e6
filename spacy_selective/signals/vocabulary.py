"""Measure how rare a row's words are among the labelled rows, without running a model."""

import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..calibration.estimator import fitting_mask
from ..calibration.geometry import LEAST_ROWS
from ..core.header import Role
from ..core.identity import group_folds
from ..core.limits import TEXT_CHARS
from ..core.numeric import Array
from ..core.stored import not_stored
from ..core.table import SignalTable
from ..sources.base import Predictions, Source, Texts
from .base import Context, LabelledRows, Signal

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
"""In Chinese, Japanese, Thai and other scripts without spaces, a character stands for a word."""
_FOLDS, _LEAST_TO_FIT = 10, 30


@dataclass(frozen=True)
class VocabularyDistance(Signal):
    """The mean negative log document frequency of a row's words among the labelled rows.

    It is a cheap stand-in for `SubjectDistance`, which needs a sentence encoder.
    """

    kind = "vocabulary_distance"
    role = Role.DISTANCE
    stands_in_for = "subject_distance"
    is_english_pair: bool
    words: Array | None = None
    """The sorted hashes of the words that at least `LEAST_ROWS` rows have."""
    shares: Array | None = None
    """The log of the share of rows that have each word. The last entry is for all other words."""
    served: Array | None = not_stored()  # noqa: RUF009
    most_chars: int = 10_000
    """How much of each text is read. The default is for format 2."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        is_of_use = Role.DISTANCE in context.roles
        request = context.source.request
        return [
            cls(request.inputs == "pair" and request.lang == "en", most_chars=TEXT_CHARS)
        ] * is_of_use

    @property
    def does_as_well(self) -> bool:
        """True for English pairs, the only language that `benchmarks/distances.py` measures."""
        return self.is_english_pair

    @property
    def roles(self) -> Mapping[str, Role]:
        return {} if self.words is None else {self.kind: Role.DISTANCE}

    def topic(self, column: str) -> str:
        return "its subject"

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        """Count the fitting rows' words, and give those rows out-of-fold distances."""
        table, may_fit = labelled.table, fitting_mask(labelled.table)
        rows = [hashed(labelled.texts[row], self.most_chars) for row in table.rows]
        known = np.flatnonzero(may_fit & (table.gold >= 0))
        known = known[np.unique(table.keys[known], return_index=True)[1]]
        folds = group_folds(table.groups, _FOLDS, labelled.seed)
        if min((~fold[known]).sum() for fold in folds) < _LEAST_TO_FIT:
            return self, table
        fitted = self.learnt([rows[i] for i in known], len(known))
        served, column = np.zeros(table.rows.max() + 1), fitted.distances(rows)
        served[table.rows] = column
        for fold in folds:
            in_fold = np.flatnonzero(fold & may_fit)
            others = self.learnt([rows[i] for i in known[~fold[known]]], len(known))
            # Never less than as served, or rows that are tied could all land beyond the limit.
            column[in_fold] = np.maximum(
                column[in_fold], others.distances([rows[i] for i in in_fold])
            )
        return replace(fitted, served=served), table.with_columns({self.kind: column})

    def learnt(self, rows: Sequence[Array], total: int) -> Self:
        """Return a copy with the document frequencies of `rows`, which come from `hashed`.

        A rare or unknown word counts as one row in `total`, which is the same for every fold.
        """
        words, counts = np.unique(np.concatenate(rows), return_counts=True)
        is_common = counts >= LEAST_ROWS
        shares = np.log(np.append(counts[is_common] / len(rows), 1 / total))
        return replace(self, words=words[is_common], shares=shares)

    def distances(self, rows: Sequence[Array]) -> Array:
        """Return the (n,) distances of `rows`, which come from `hashed`. An empty row gets 0."""
        assert self.words is not None and self.shares is not None
        words = np.concatenate([np.empty(0, np.uint32), *rows])
        places = np.searchsorted(self.words, words)
        places[np.append(self.words, 0)[places] != words] = -1
        sizes = np.array([len(row) for row in rows], dtype=int)
        sums = np.bincount(np.repeat(np.arange(len(rows)), sizes), self.shares[places], len(rows))
        return np.asarray(-sums / sizes.clip(1))

    def as_served(self, table: SignalTable) -> SignalTable:
        if self.served is None:
            return table
        return table.with_columns({self.kind: self.served[table.rows]})

    def ready(self, context: Context) -> Self:
        return replace(self, served=None)

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {self.kind: self.distances([hashed(row, self.most_chars) for row in found.subjects])}


def hashed(texts: Texts, most_chars: int = TEXT_CHARS) -> Array:
    """Return the sorted CRC-32 hashes of the distinct case-folded words and marks in `texts`."""
    words = {word for text in texts for word in WORD.findall(text.strip()[:most_chars].casefold())}
    return np.sort(np.array([zlib.crc32(word.encode()) for word in words], dtype=np.uint32))
