"""Hashes that recognise a row by its content, and the groups and splits built on them."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from .numeric import Array


def digest(strings: Iterable[str]) -> int:
    """Return a 64-bit hash of a sequence of strings, which is the same on every machine."""
    state = hashlib.blake2b(digest_size=8)
    for string in strings:
        data = string.encode("utf-8", "surrogatepass")
        state.update(len(data).to_bytes(8, "little") + data)
    return int.from_bytes(state.digest(), "little")


def exact_keys(rows: Iterable[Sequence[str]]) -> Array:
    """Return a uint64 hash for each row of texts, equal for rows that the model cannot tell apart.

    Only white space around a text is ignored.
    """
    return np.array([digest(text.strip() for text in row) for row in rows], dtype=np.uint64)


def content_keys(rows: Iterable[Sequence[str]]) -> Array:
    """Return a uint64 hash for each row of texts, equal for duplicates of a row.

    Letter case, spacing and the order of a pair's texts are ignored.
    """
    keys = [digest(sorted("".join(text.casefold().split()) for text in row)) for row in rows]
    return np.array(keys, dtype=np.uint64)


def sample_name(keys: Array) -> str:
    """Return one hash of all these content keys together, whatever their order."""
    return f"{digest([np.sort(keys).astype('<u8').tobytes().hex()]):016x}"


def join_groups(keys: Array, related: Sequence[Hashable | None]) -> Array:
    """Return a group id for each row, shared by rows that equal `keys` or `related` values link.

    The groups are connected components, and None in `related` links nothing. The id is the group's
    smallest key, so it does not depend on the order of the rows.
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
    """Return a mask that selects about `size` rows at random, without splitting any group.

    `groups` and `strata` have a value for each row, and each stratum keeps its share. With two
    groups or more, at least one is selected and at least one is not.
    """
    _, first, member, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.random.default_rng(seed).permutation(len(sizes))
    stratum = np.zeros(len(sizes), dtype=int) if strata is None else strata[first]
    # Spread each stratum evenly over (0, 1), so that any prefix is a stratified sample.
    place = np.empty(len(sizes))
    for value in np.unique(stratum):
        in_stratum = order[stratum[order] == value]
        place[in_stratum] = (np.cumsum(sizes[in_stratum]) - sizes[in_stratum] / 2) / sizes[
            in_stratum
        ].sum()
    order = order[np.argsort(place[order], kind="stable")]
    count = int(np.abs(np.cumsum(sizes[order]) - size).argmin()) + 1
    return np.isin(member, order[: min(count, len(sizes) - 1)])


def group_folds(groups: Array, count: int, seed: int) -> list[Array]:
    """Return a row mask for each of up to `count` random folds, without splitting any group."""
    distinct, member = np.unique(groups, return_inverse=True)
    count = min(count, len(distinct))
    fold = (np.random.default_rng(seed).permutation(len(distinct)) % count)[member]
    return [fold == index for index in range(count)]


def ranks_within(groups: Array, values: Array) -> Array:
    """Return the rank of each value among the values of its group, from 0 for the lowest."""
    order, ranks = np.lexsort((values, groups)), np.empty(len(groups), dtype=np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def common_copies(groups: Array) -> int:
    """Return the greatest common divisor of the sizes of the groups.

    A result of five suggests that the whole file was copied five times.
    """
    return int(np.gcd.reduce(np.unique(groups, return_counts=True)[1]))


def one_per_group(groups: Array, seed: int) -> Array:
    """Return the position of one random row of each group, in ascending order."""
    order = np.random.default_rng(seed).permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])
