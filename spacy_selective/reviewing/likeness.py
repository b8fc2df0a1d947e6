"""Find, in a stream, the rows that are most like those of some files."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, zip_longest

import numpy as np

from ..core.errors import SelectiveError
from ..core.identity import content_keys
from ..core.numeric import Array
from ..datasets.dataset import TextRow
from ..io.marks import place_of
from ..judge.judge import Judge
from ..sources.base import Texts
from .subjects import Lowest, embedder

_MOST_COMPARED = 1000
"""Of a longer file, a random sample of this many rows stands for it."""
_NEAREST_SHARE = 0.25
"""A row is compared with the nearest part of a file, since a file may hold several subjects."""


class Likeness:
    """Keeps, for each file of examples, the `count` rows of a stream that are most like it."""

    def __init__(self, judge: Judge, count: int) -> None:
        self._judge, self._count = judge, count
        self._examples: list[list[Texts]] = []
        self._nearest: list[Lowest[tuple[int, TextRow]]] = []
        self._asked = set[int]()
        self._embed: Callable[[Sequence[Texts]], Array] | None = None
        self._vectors: list[Array] = []

    def add_examples(self, name: str, rows: Iterable[TextRow]) -> None:
        """Take the `rows` of the file `name`. Those that were review tasks are not drawn again."""
        sample = Lowest[Texts](_MOST_COMPARED)
        for row in (row for row in rows if row.scorable):
            key = int(content_keys([row.texts])[0])
            sample.add(key, key, row.texts)
            self._asked.update([key] if place_of(row.fields) else ())
        if not sample.items():
            raise SelectiveError(f"{name} has no text for --like. Give a file with some rows.")
        self._examples.append(sample.items())
        self._nearest.append(Lowest(self._count))

    def see(self, rows: Sequence[tuple[int, TextRow]]) -> None:
        """Take the next rows of the stream, each after its content key."""
        if not (rows := [(key, row) for key, row in rows if key not in self._asked]):
            return
        texts = [row.texts for _, row in rows]
        if self._embed is None:  # Without an encoder, words are weighted on the first rows too.
            self._embed = embedder(self._judge, [*chain(*self._examples), *texts])
            self._vectors = [*map(self._embed, self._examples)]
        vectors = self._embed(texts)
        for examples, nearest in zip(self._vectors, self._nearest, strict=True):
            compared = max(round(_NEAREST_SHARE * len(examples)), 1)
            cosines = np.sort(vectors @ examples.T, axis=1)[:, -compared:].mean(axis=1)
            for (key, row), cosine in zip(rows, cosines.tolist(), strict=True):
                nearest.add(key, -cosine, (key, row))

    def picked(self, count: int, taken: Collection[int]) -> list[TextRow]:
        """Return up to `count` rows whose keys are not `taken`. The files take turns."""
        queues = [[x for x in nearest.items() if x[0] not in taken] for nearest in self._nearest]
        return list(dict(filter(None, chain(*zip_longest(*queues)))).values())[:count]
