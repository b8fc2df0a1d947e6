"""Find the pairs that are worth judging, which join each text to its nearest neighbours."""

from collections.abc import Sequence

import numpy as np

from ..core.numeric import Array
from ..core.progress import run_rows
from .index import Index
from .vectors import VectorFile


def embedded_pairs(vectors: VectorFile, known: int, asking: Array | None, count: int) -> Array:
    """Return candidate pairs as a sorted (n, 2) array of row numbers in `vectors`.

    Each row in `asking` is paired with its `count` nearest other rows among the first `known`. If
    `asking` is None, the known rows are paired with each other, and each pair comes once, with its
    lower number first.
    """
    index, size = Index(), len(vectors)
    run_rows("Indexing", range(known), lambda rows: index.add(vectors[np.array(rows)]), _no_texts)

    def search(chunk: Sequence[int]) -> Array:
        queries = np.array(chunk)[:, None]
        found = index.nearest(vectors[queries[:, 0]], count + 1)
        is_other = (found >= 0) & (found != queries)
        is_kept = is_other & (is_other.cumsum(axis=1) <= count)
        if asking is None:
            queries, found = np.minimum(queries, found), np.maximum(queries, found)
        return np.asarray((queries * size + found)[is_kept])

    keys = run_rows("Searching", range(known) if asking is None else asking, search, _no_texts)
    return np.column_stack(np.divmod(np.unique(np.concatenate(keys)), size)).astype(np.int32)


def _no_texts(_row: int) -> tuple[str, ...]:
    return ()
