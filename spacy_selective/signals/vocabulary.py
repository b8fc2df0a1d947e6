"""How rare a row's words are among the labelled rows: a distance of subject that needs no model."""

import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..calibration.geometry import LEAST_ROWS
from ..core.header import Role
from ..core.identity import group_folds
from ..core.numeric import Array
from ..core.stored import not_stored
from ..core.table import SignalTable
from ..sources.base import Predictions, Source, Texts
from .base import Context, LabelledRows, Signal

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
"""In Chinese, Japanese, Thai and other scripts without spaces, a character stands for a word."""
_FOLDS, _LEAST_TO_FIT, _MOST_CHARS = 10, 30, 10_000


@dataclass(frozen=True)
class VocabularyDistance(Signal):
    kind = "vocabulary_distance"
    role = Role.DISTANCE
    stands_in_for = "subject_distance"
    is_english_pair: bool
    words: Array | None = None
    """Sorted hashes of those that several rows have."""
    shares: Array | None = None
    """The logarithm of the share of rows that have each, and last that for any other word."""
    served: Array | None = not_stored()  # noqa: RUF009

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        is_of_use = context.subject is str and Role.DISTANCE in context.roles
        request = context.source.request
        return [cls(request.inputs == "pair" and request.lang == "en")] * is_of_use

    @property
    def does_as_well(self) -> bool:
        """As `benchmarks/distances.py` shows. Other languages were not measured."""
        return self.is_english_pair

    @property
    def roles(self) -> Mapping[str, Role]:
        return {} if self.words is None else {self.kind: Role.DISTANCE}

    def topic(self, column: str) -> str:
        return "its subject"

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        """A fitting row gets its value from the words of other groups."""
        table = labelled.table
        rows = [hashed(labelled.texts[row]) for row in table.rows]
        known = np.flatnonzero(labelled.fitting_mask & (table.gold >= 0))
        known = known[np.unique(table.keys[known], return_index=True)[1]]
        folds = group_folds(table.groups, _FOLDS, labelled.seed)
        if min((~fold[known]).sum() for fold in folds) < _LEAST_TO_FIT:
            return self, table
        fitted = self.learnt([rows[at] for at in known], len(known))
        served, column = np.zeros(table.rows.max() + 1), fitted.distances(rows)
        served[table.rows] = column
        for fold in folds:
            own = np.flatnonzero(fold & labelled.fitting_mask)
            others = self.learnt([rows[at] for at in known[~fold[known]]], len(known))
            # Never less than as served, or rows that are tied could all land beyond the limit.
            column[own] = np.maximum(column[own], others.distances([rows[at] for at in own]))
        return replace(fitted, served=served), table.with_columns({self.kind: column})

    def learnt(self, rows: Sequence[Array], total: int) -> Self:
        """Any other word has the share of one row in `total`, which is the same for all folds."""
        words, counts = np.unique(np.concatenate(rows), return_counts=True)
        is_common = counts >= LEAST_ROWS
        shares = np.log(np.append(counts[is_common] / len(rows), 1 / total))
        return replace(self, words=words[is_common], shares=shares)

    def distances(self, rows: Sequence[Array]) -> Array:
        assert self.words is not None and self.shares is not None
        words = np.concatenate([np.empty(0, np.uint32), *rows])
        places = np.searchsorted(self.words, words)
        places[np.append(self.words, 0)[places] != words] = -1
        sizes = np.array([len(own) for own in rows], dtype=int)
        sums = np.bincount(np.repeat(np.arange(len(rows)), sizes), self.shares[places], len(rows))
        return np.asarray(-sums / sizes.clip(1))

    def as_served(self, table: SignalTable) -> SignalTable:
        return (
            table
            if self.served is None
            else table.with_columns({self.kind: self.served[table.rows]})
        )

    def ready(self, context: Context) -> Self:
        return replace(self, served=None)

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {self.kind: self.distances([*map(hashed, found.subjects)])}


def hashed(texts: Texts) -> Array:
    """Of the distinct words and marks, sorted."""
    words = {word for text in texts for word in WORD.findall(text.strip()[:_MOST_CHARS].casefold())}
    return np.sort(np.array([zlib.crc32(word.encode()) for word in words], dtype=np.uint32))
