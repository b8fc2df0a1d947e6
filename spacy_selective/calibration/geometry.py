"""Summaries of many vectors, none of which is close to a single one of them.

A text can be partly recovered from its embedding, and pipelines get shipped.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array
from ..core.stored import Stored

LEAST_ROWS = 3
"""No mean of fewer distinct texts is kept."""
_MOST_CLUSTERED = 10_000
_SAME_TEXT = 0.995
"""A mean with this cosine to one of its members gives that text away."""


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))


def cluster_means(vectors: Array, count: int) -> Array:
    """The directions of up to `count` clusters, each of at least `LEAST_ROWS` of these vectors.

    There are none if the vectors are all next to equal.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    vectors = vectors[:: -(-len(vectors) // _MOST_CLUSTERED)]
    member = np.zeros(len(vectors), dtype=int)
    if (count := min(count, len(vectors) // LEAST_ROWS)) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = KMeans(count, init="random", n_init=1, max_iter=10, random_state=0).fit(vectors)
        found, centres = model.labels_, unit(model.cluster_centers_)
        is_kept = np.bincount(found, minlength=count) >= LEAST_ROWS
        is_kept[found[(unit(vectors) * centres[found]).sum(axis=1) > _SAME_TEXT]] = False
        if len(kept := np.flatnonzero(is_kept)):  # The others' members join the nearest of these.
            member = np.where(
                is_kept[found], found, kept[(vectors @ centres[kept].T).argmax(axis=1)]
            )
    clusters, member = np.unique(member, return_inverse=True)
    means = unit(np.array([vectors[member == at].mean(axis=0) for at in range(len(clusters))]))
    revealing = member[(unit(vectors) * means[member]).sum(axis=1) > _SAME_TEXT]
    return np.delete(means, revealing, axis=0).astype(np.float32)


def shrunk_covariance(deviations: Array, shrinkage: float) -> Array:
    """Pulled toward equal spread in all directions, since there are few rows for so many."""
    covariance = deviations.T @ deviations / len(deviations)
    spread = max(np.trace(covariance) / len(covariance), 1e-12)
    return np.asarray((1 - shrinkage) * covariance + shrinkage * spread * np.eye(len(covariance)))


@dataclass(frozen=True)
class Cloud(Stored):
    """Gives the Mahalanobis distance from the rows that it was fitted on."""

    kind = "cloud"
    centre: Array
    whitening: Array

    @classmethod
    def fit(cls, vectors: Array, shrinkage: float, scales: Array | float = 1.0) -> "Cloud":
        centre = vectors.mean(axis=0)
        factor = np.linalg.cholesky(shrunk_covariance((vectors - centre) / scales, shrinkage))
        return cls(centre, np.ascontiguousarray((np.linalg.inv(factor) / scales).T, np.float32))

    def __call__(self, vectors: Array) -> Array:
        return np.asarray(np.linalg.norm((vectors - self.centre) @ self.whitening, axis=1))


@dataclass(frozen=True)
class Clusters(Stored):
    """Gives one minus the cosine to the nearest cluster."""

    kind = "clusters"
    means: Array

    def __call__(self, vectors: Array) -> Array:
        return np.asarray(1 - (vectors @ self.means.T).max(axis=1))
