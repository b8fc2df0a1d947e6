"""Merge accepted pairs into clusters, so that one stray link does not chain two clusters."""

import numpy as np
from scipy import sparse

from ..core.numeric import Array
from ..core.progress import progress

_MOST_WITNESSES = 3
_PASSES, _BLOCK = 3, 2**16


def clusters(size: int, links: Array, confidence: Array, refuted: Array) -> Array:
    """Cluster `size` texts, and return for each the number of the lowest text in its cluster.

    `links` has the accepted pairs, with a `confidence` for each, and `refuted` has the pairs that
    were judged not to match. Both are (n, 2). Links whose ends share many neighbours are merged
    first, so that a link between two clusters is tested only once both are complete.
    """
    linked = _symmetric(size, links)
    groups = _Groups(linked, _symmetric(size, refuted))
    waiting = links[np.lexsort((-confidence, -_overlap(linked, links)))]
    for done in range(_PASSES):  # A merge can give a refused link the support that it lacked.
        count = len(waiting)
        with progress(f"Clustering, pass {done + 1}", count) as advance:
            for start in range(0, count, _BLOCK):
                block = waiting[start : start + _BLOCK]
                for first, second in block.tolist():
                    groups.try_to_merge(first, second)
                advance(len(block))
        found = np.array(groups.of)
        waiting = waiting[found[waiting[:, 0]] != found[waiting[:, 1]]]
        if len(waiting) in (0, count):
            break
    _, lowest, member = np.unique(found, return_index=True, return_inverse=True)
    return np.asarray(lowest[member])


class _Groups:
    """The clusters as they are being merged. `of` gives the id of each text's cluster."""

    def __init__(self, linked: sparse.csr_array, refuted: sparse.csr_array) -> None:
        self.of = list(range(linked.shape[0]))
        self._linked, self._refuted = linked, refuted
        self._members: dict[int, list[int]] = {}
        self._refused: dict[tuple[int, int], int] = {}

    def try_to_merge(self, first: int, second: int) -> None:
        """Merge the clusters of the texts `first` and `second`, if enough links support that."""
        ends = self.of[first], self.of[second]
        if ends[0] == ends[1]:
            return
        small, large = sorted((self._members.get(end) or [end] for end in ends), key=len)
        key, total = (small[0], large[0]), len(small) + len(large)
        if self._refused.get(key) == total:
            return
        if not self._belongs(small, large[0]):
            if len(small) > _MOST_WITNESSES:  # For a smaller one, looking again costs as little.
                self._refused[key] = total
            return
        for member in small:
            self.of[member] = large[0]
        self._members.pop(small[0], None)
        self._members.setdefault(large[0], large).extend(small)

    def _belongs(self, members: list[int], other: int) -> bool:
        """Return True if the cluster of `members` may join the cluster whose id is `other`.

        On each side, the links must reach half as many texts as `members` has, but at most three.
        Refuted pairs must not outnumber the links.
        """
        links = self._between(self._linked, members, other)
        witnesses = min(len(set(side)) for side in zip(*links, strict=True))
        if witnesses < min((len(members) + 1) // 2, _MOST_WITNESSES):
            return False
        return len(links) >= len(self._between(self._refuted, members, other))

    def _between(
        self, graph: sparse.csr_array, members: list[int], other: int
    ) -> list[tuple[int, int]]:
        starts, ends, of = graph.indptr, graph.indices, self.of
        return [
            (member, end)
            for member in members
            for end in ends[starts[member] : starts[member + 1]].tolist()
            if of[end] == other
        ]


def _symmetric(size: int, pairs: Array) -> sparse.csr_array:
    ends = np.concatenate([pairs, pairs[:, ::-1]]).T
    graph = sparse.csr_array((np.ones(ends.shape[1], dtype=bool), tuple(ends)), (size, size))
    graph.sum_duplicates()
    return graph


def _overlap(linked: sparse.csr_array, links: Array) -> Array:
    """Return the Jaccard similarity of the neighbours of each link's two ends."""
    size, degrees = linked.shape[0], np.diff(linked.indptr)
    keys = np.repeat(np.arange(size, dtype=np.int64) * size, degrees) + linked.indices
    common = np.zeros(len(links))
    for start in range(0, len(links), _BLOCK):
        block = links[start : start + _BLOCK].astype(np.int64)
        # From the end with fewer neighbours, or one text with very many would take quadratic time.
        few, many = np.take_along_axis(block, np.argsort(degrees[block], axis=1), 1).T
        link = np.repeat(np.arange(len(block)), degrees[few])
        wanted = many[link] * size + linked[few].indices
        is_shared = keys[np.searchsorted(keys, wanted).clip(max=len(keys) - 1)] == wanted
        common[start : start + _BLOCK] = np.bincount(link, is_shared, len(block))
    return np.asarray(common / (degrees[links].sum(axis=1) - common))
