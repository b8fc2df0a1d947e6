"""Summarise many embeddings, without keeping what would confirm a single one of them.

Pipelines get shipped. An exact mean of embeddings is a linear equation that can be solved for its
members among thousands of guessed texts, so every sum over rows gets Gaussian noise.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from ..core.identity import digest
from ..core.numeric import Array
from ..core.stored import Stored

LEAST_ROWS = 3
"""A mean is kept only if it averages at least this many distinct texts."""
NOISE = 0.25
"""The standard deviation of the noise on each element of a sum of unit vectors."""
_ROWS_PER_CLUSTER, _MOST_CLUSTERED = 20, 10_000
_SAME_TEXT = 0.995
"""If the mean of unit vectors is this long, they are spellings of one text, and it shows that."""


def unit(vectors: Array) -> Array:
    """Return the rows of `vectors` scaled to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))


def noise_source(keys: Array, purpose: str) -> np.random.Generator:
    """Return a generator that only someone who has all the rows with these content keys can repeat.

    The same rows give the same noise, so it cannot be averaged away over several pipelines.
    """
    return np.random.default_rng(digest([purpose, np.sort(keys).astype("<u8").tobytes().hex()]))


def cluster_means(vectors: Array, most: int, noise: np.random.Generator) -> Array:
    """Cluster (n, width) unit `vectors` by k-means, and return up to `most` noisy means.

    Each is scaled so that its dot product with the exact direction is 1, which keeps the noise from
    shifting the cosines of a whole cluster. The mean of nearly equal vectors is
    dropped, so the result can be empty.
    """
    vectors = vectors[:: -(-len(vectors) // _MOST_CLUSTERED)]
    member = _clustered(vectors, min(most, len(vectors) // _ROWS_PER_CLUSTER))
    sums = np.zeros((member.max() + 1, vectors.shape[1]))
    np.add.at(sums, member, vectors)
    revealing = np.linalg.norm(sums, axis=1) > _SAME_TEXT * np.bincount(member)
    means = sums + noise.normal(0, NOISE, sums.shape)
    means /= (means * unit(sums)).sum(axis=1, keepdims=True).clip(1.0)
    return np.asarray(means[~revealing], np.float32)


def _clustered(vectors: Array, count: int) -> Array:
    """Return each vector's cluster, from 0. Members of a small cluster join the nearest other."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if count < 2:
        return np.zeros(len(vectors), dtype=int)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(count, n_init=1, max_iter=10, random_state=0).fit(vectors)
    found, centres = model.labels_, unit(model.cluster_centers_)
    is_kept = np.bincount(found, minlength=count) >= _ROWS_PER_CLUSTER // 4
    is_kept &= np.linalg.norm(model.cluster_centers_, axis=1) <= _SAME_TEXT
    if not len(kept := np.flatnonzero(is_kept)):
        return np.zeros(len(vectors), dtype=int)
    member = np.where(is_kept[found], found, kept[(vectors @ centres[kept].T).argmax(axis=1)])
    return np.asarray(np.unique(member, return_inverse=True)[1])


def noisy_covariance(deviations: Array, noise: np.random.Generator) -> Array:
    """Return an invertible covariance of centred (n, width) `deviations`, with noise on its sums.

    Directions whose variance the noise alone could explain count as 0. The mean variance is then
    added to every direction.
    """
    count, width = deviations.shape
    scatter = deviations.T @ deviations + noise.normal(0, NOISE, (width, width))
    variances, directions = np.linalg.eigh(scatter / count)  # Reads one triangle.
    variances[variances < 2 * NOISE * np.sqrt(width) / count] = 0
    variances += max(float(np.mean(deviations**2)), 1e-12)
    return np.asarray((directions * variances) @ directions.T)


@dataclass(frozen=True)
class Cloud(Stored):
    """The mean and covariance of some vectors. Calling it gives each row's Mahalanobis distance."""

    kind = "cloud"
    centre: Array
    whitening: Array

    @classmethod
    def fit(cls, vectors: Array, shrinkage: float, scales: Array | float = 1.0) -> "Cloud":
        """Return the cloud of (n, width) `vectors`, whose columns are first divided by `scales`.

        `shrinkage`, from 0 to 1, is the weight of a scaled identity in the covariance, which keeps
        it invertible.
        """
        centre = vectors.mean(axis=0)
        deviations = (vectors - centre) / scales
        covariance = deviations.T @ deviations / len(vectors)
        identity = max(float(np.mean(deviations**2)), 1e-12) * np.eye(len(centre))
        factor = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * identity)
        return cls(centre, np.ascontiguousarray((np.linalg.inv(factor) / scales).T, np.float32))

    def __call__(self, vectors: Array) -> Array:
        return np.asarray(np.linalg.norm((vectors - self.centre) @ self.whitening, axis=1))


@dataclass(frozen=True)
class Clusters(Stored):
    """What `cluster_means` returns. Calling it gives each row's cosine distance to the nearest."""

    kind = "clusters"
    means: Array

    def __call__(self, vectors: Array) -> Array:
        return np.asarray(1 - (unit(vectors) @ self.means.T).max(axis=1))
