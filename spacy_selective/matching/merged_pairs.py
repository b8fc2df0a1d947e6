"""Sample the pairs of texts that share a cluster, and find the weakest link that each one needs."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from ..core.numeric import Array

_STEPS = 200
"""A link's confidence is rounded down to one of this many steps."""


def link_strengths(confidence: Array) -> Array:
    """Return the links' confidences, rounded down to the steps at which clusters can be cut."""
    return np.asarray(np.floor(confidence * _STEPS) / _STEPS)


def split_clusters(lowest: Array, links: Array, is_kept: Array) -> Array:
    """Return each text's cluster, as its lowest text, once only the kept links hold them together.

    `lowest` has the clusters before that in the same form, and `links` is (n, 2).
    """
    inside = links[is_kept & (lowest[links[:, 0]] == lowest[links[:, 1]])]
    graph = coo_array((np.ones(len(inside), dtype=bool), tuple(inside.T)), (len(lowest),) * 2)
    component = csgraph.connected_components(graph, directed=False)[1]
    return np.asarray(np.unique(component, return_index=True)[1][component])


def sample_pairs(lowest: Array, most: int, seed: int = 0) -> Array:
    """Return up to `most` pairs of texts, (n, 2), drawn uniformly from all that share a cluster.

    `lowest` gives each text's cluster, as the number of its lowest text.
    """
    order = np.argsort(lowest, kind="stable")
    # The text at each place pairs with those before it in its cluster.
    earlier = np.arange(len(order)) - np.searchsorted(lowest[order], lowest[order])
    ends = np.cumsum(earlier)
    drawn = np.random.default_rng(seed).choice(ends[-1], min(most, ends[-1]), replace=False)
    place = np.searchsorted(ends, drawn, side="right")
    return np.asarray(np.c_[order[place - (ends[place] - drawn)], order[place]])


def weakest_links(lowest: Array, links: Array, strengths: Array, pairs: Array) -> Array:
    """Return for each of `pairs` the highest cut on link strength that keeps it in one cluster.

    `links` and `pairs` are (n, 2), `strengths` comes from `link_strengths`, and `lowest` is as in
    `split_clusters`.
    """
    weakest = np.zeros(len(pairs))
    for strength in np.unique(strengths):
        cluster = split_clusters(lowest, links, strengths >= strength)
        weakest[cluster[pairs[:, 0]] == cluster[pairs[:, 1]]] = strength
    return weakest
