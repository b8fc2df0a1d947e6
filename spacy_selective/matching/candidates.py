"""The pairs that are worth judging: each text with its nearest others."""

from collections.abc import Sequence

import numpy as np

from ..core.numeric import Array
from ..core.progress import run_rows
from .index import Index
from .vectors import VectorFile


def embedded_pairs(vectors: VectorFile, known: int, asking: Array | None, count: int) -> Array:
    """(n, 2), sorted: each of `asking`, with its `count` nearest among the first `known` others.

    Without `asking` the known ones ask, and a pair comes once, with its lower number first.
    """
    index, size = Index(), len(vectors)
    run_rows("Indexing", range(known), lambda own: index.add(vectors[np.array(own)]), _no_texts)

    def search(chunk: Sequence[int]) -> Array:
        own = np.array(chunk)[:, None]
        found = index.nearest(vectors[own[:, 0]], count + 1)
        is_other = (found >= 0) & (found != own)
        is_kept = is_other & (is_other.cumsum(axis=1) <= count)
        if asking is None:
            own, found = np.minimum(own, found), np.maximum(own, found)
        return np.asarray((own * size + found)[is_kept])

    keys = run_rows("Searching", range(known) if asking is None else asking, search, _no_texts)
    return np.column_stack(np.divmod(np.unique(np.concatenate(keys)), size)).astype(np.int32)


def _no_texts(_row: int) -> tuple[str, ...]:
    return ()
