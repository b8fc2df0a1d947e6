"""Summarise many embeddings without keeping anything that is close to a single one of them.

A text can be partly recovered from its embedding, and pipelines get shipped.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array
from ..core.stored import Stored

LEAST_ROWS = 3
"""A mean is kept only if it averages at least this many distinct texts."""
_MOST_CLUSTERED = 10_000
_SAME_TEXT = 0.995
"""A mean with this cosine to one of its members gives that text away."""


def unit(vectors: Array) -> Array:
    """Return the rows of `vectors` scaled to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))


def cluster_means(vectors: Array, count: int) -> Array:
    """Cluster (n, width) `vectors` by k-means, and return up to `count` means of length 1.

    Small clusters are merged, so that each has `LEAST_ROWS` members if there are that many vectors.
    A mean that nearly equals one of its members is dropped, so the result can be empty.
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
    means = unit(np.array([vectors[member == k].mean(axis=0) for k in range(len(clusters))]))
    revealing = member[(unit(vectors) * means[member]).sum(axis=1) > _SAME_TEXT]
    return np.delete(means, revealing, axis=0).astype(np.float32)


def shrunk_covariance(deviations: Array, shrinkage: float) -> Array:
    """Return the covariance of centred (n, width) `deviations`, shrunk toward a scaled identity.

    `shrinkage`, from 0 to 1, is the weight of the identity. It keeps the matrix invertible where
    there are few rows for so many dimensions.
    """
    covariance = deviations.T @ deviations / len(deviations)
    spread = max(np.trace(covariance) / len(covariance), 1e-12)
    return np.asarray((1 - shrinkage) * covariance + shrinkage * spread * np.eye(len(covariance)))


@dataclass(frozen=True)
class Cloud(Stored):
    """The mean and covariance of some vectors. Calling it gives each row's Mahalanobis distance."""

    kind = "cloud"
    centre: Array
    whitening: Array

    @classmethod
    def fit(cls, vectors: Array, shrinkage: float, scales: Array | float = 1.0) -> "Cloud":
        """Return the cloud of (n, width) `vectors`, with `shrinkage` as in `shrunk_covariance`.

        The columns are divided by `scales` first, so that the shrinkage treats them alike.
        """
        centre = vectors.mean(axis=0)
        factor = np.linalg.cholesky(shrunk_covariance((vectors - centre) / scales, shrinkage))
        return cls(centre, np.ascontiguousarray((np.linalg.inv(factor) / scales).T, np.float32))

    def __call__(self, vectors: Array) -> Array:
        return np.asarray(np.linalg.norm((vectors - self.centre) @ self.whitening, axis=1))


@dataclass(frozen=True)
class Clusters(Stored):
    """Cluster means of length 1. Calling it gives each row's cosine distance to the nearest."""

    kind = "clusters"
    means: Array

    def __call__(self, vectors: Array) -> Array:
        return np.asarray(1 - (vectors @ self.means.T).max(axis=1))
