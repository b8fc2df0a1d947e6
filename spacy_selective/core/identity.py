"""Hashes that recognise a row by its content, and the groups and splits built on them."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from .numeric import Array


def digest(parts: Iterable[str]) -> int:
    """A 64-bit hash that is the same on every machine."""
    state = hashlib.blake2b(digest_size=8)
    for part in parts:
        data = part.encode("utf-8", "surrogatepass")
        state.update(len(data).to_bytes(8, "little") + data)
    return int.from_bytes(state.digest(), "little")


def exact_keys(rows: Iterable[Sequence[str]]) -> Array:
    """Equal for rows that the model cannot tell apart."""
    return np.array([digest(text.strip() for text in row) for row in rows], dtype=np.uint64)


def content_keys(rows: Iterable[Sequence[str]]) -> Array:
    """Equal for copies of a row, whatever their order of sides, letter case or spacing."""
    keys = [digest(sorted("".join(text.casefold().split()) for text in row)) for row in rows]
    return np.array(keys, dtype=np.uint64)


def sample_name(keys: Array) -> str:
    """Return one hash of all these content keys together, whatever their order."""
    return f"{digest([np.sort(keys).astype('<u8').tobytes().hex()]):016x}"


def join_groups(keys: Array, related: Sequence[Hashable | None]) -> Array:
    """One id per row, shared by rows that a chain of equal keys or `related` values links.

    The id is the group's smallest key, so it does not depend on the order of the rows.
    """
    from scipy.sparse import coo_array, csgraph  # Serving needs no scipy.

    distinct, node = np.unique(keys, return_inverse=True)
    first: dict[Hashable, int] = {}
    pairs = zip(node.tolist(), related, strict=True)
    links = [(key, first.setdefault(value, key)) for key, value in pairs if value is not None]
    ends = np.array(links, dtype=np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links), dtype=bool), tuple(ends)), (len(distinct),) * 2)
    component = csgraph.connected_components(graph, directed=False)[1]
    smallest = np.unique(component, return_index=True)[1]
    return np.asarray(distinct[smallest[component]][node])


def take_groups(groups: Array, size: int, seed: int, strata: Array | None = None) -> Array:
    """Mark whole groups, about `size` rows in all, keeping each stratum's share.

    With two groups or more, both sides get at least one.
    """
    _, first, member, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.random.default_rng(seed).permutation(len(sizes))
    stratum = np.zeros(len(sizes), dtype=int) if strata is None else strata[first]
    # Spread each stratum evenly over (0, 1), so that any prefix is a stratified sample.
    place = np.empty(len(sizes))
    for value in np.unique(stratum):
        own = order[stratum[order] == value]
        place[own] = (np.cumsum(sizes[own]) - sizes[own] / 2) / sizes[own].sum()
    order = order[np.argsort(place[order], kind="stable")]
    count = int(np.abs(np.cumsum(sizes[order]) - size).argmin()) + 1
    return np.isin(member, order[: min(count, len(sizes) - 1)])


def group_folds(groups: Array, count: int, seed: int) -> list[Array]:
    """Masks of up to `count` folds that keep every group whole."""
    distinct, member = np.unique(groups, return_inverse=True)
    count = min(count, len(distinct))
    fold = (np.random.default_rng(seed).permutation(len(distinct)) % count)[member]
    return [fold == index for index in range(count)]


def ranks_within(groups: Array, values: Array) -> Array:
    """Of each value among those of its group, from 0 for the lowest."""
    order, ranks = np.lexsort((values, groups)), np.empty(len(groups), dtype=np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def common_copies(groups: Array) -> int:
    """If every group's size is a multiple of five, the whole file was copied five times."""
    return int(np.gcd.reduce(np.unique(groups, return_counts=True)[1]))


def one_per_group(groups: Array, seed: int) -> Array:
    """The positions of one random row of each group, in order."""
    order = np.random.default_rng(seed).permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])
