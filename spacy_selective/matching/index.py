"""Search unit vectors for nearest neighbours: exactly up to `MOST_EXACT`, and then with usearch."""

from typing import Any

import numpy as np

from ..core.numeric import Array

MOST_EXACT = 30_000
_LINKS, _BREADTH = 16, 96


class Index:
    """A nearest-neighbour index by cosine, whose vectors are numbered from 0 as they are added."""

    def __init__(self) -> None:
        self._blocks: list[Array] = []
        self._graph: Any = None
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, vectors: Array) -> None:
        """Add (n, width) unit `vectors`. Beyond `MOST_EXACT` in all, they go into an HNSW graph."""
        self._blocks.append(np.asarray(vectors, dtype=np.float32))
        self._size += len(vectors)
        if self._size <= MOST_EXACT:
            return
        if self._graph is None:
            from usearch.index import Index as Graph

            self._graph = Graph(
                ndim=vectors.shape[1],
                metric="cos",
                dtype="bf16",
                connectivity=_LINKS,
                expansion_add=_BREADTH,
                expansion_search=_BREADTH,
            )
        waiting, self._blocks = np.concatenate(self._blocks), []
        # With more threads, each run would build another graph, and find other neighbours.
        self._graph.add(np.arange(self._size - len(waiting), self._size), waiting, threads=1)

    def nearest(self, queries: Array, count: int) -> Array:
        """Return the numbers of the `count` vectors nearest to each query, the nearest first.

        The result is (queries, count), or narrower if the index has fewer vectors. Where the
        approximate search finds too few, the row is padded with -1.
        """
        queries, count = np.asarray(queries, dtype=np.float32), min(count, self._size)
        if not count:
            return np.empty((len(queries), 0), dtype=np.int64)
        if self._graph is None:
            self._blocks = [np.concatenate(self._blocks)] if len(self._blocks) > 1 else self._blocks
            distances = -queries @ self._blocks[0].T
            best = np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count], axis=1)
            order = np.argsort(np.take_along_axis(distances, best, 1), axis=1, kind="stable")
            return np.take_along_axis(best, order, 1)
        found = self._graph.search(queries, count)
        if len(queries) == 1:  # Then usearch gives one row, cut to what it found.
            keys = found.keys.astype(np.int64)
            return np.pad(keys, (0, count - len(keys)), constant_values=-1)[None]
        return np.where(np.arange(count) < found.counts[:, None], found.keys.astype(np.int64), -1)
