"""Score each tag by the labelled rows whose sentence embeddings are near a row's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..calibration.geometry import LEAST_ROWS, NOISE, cluster_means, noise_source, noisy_covariance
from ..core.header import Role
from ..core.numeric import Array, logit, softmax
from ..core.stored import not_stored
from ..core.table import SignalTable
from .base import EMBEDDING, Context, Derived, Known
from .neighbours import as_one_vector
from .sts import Sts

_MOST_CLUSTERS, _LEAST_ROWS = 500, 30
_SHARPNESS, _PRIOR = 25, 0.1
_NAMES = ("tag_neighbours", "tag_probe")


@dataclass(frozen=True)
class TagNeighbours(Derived):
    """A score for each tag from the nearest labelled rows, by their sentence embeddings.

    It keeps cluster means with each tag's share in them, and a linear probe for each tag.
    """

    kind = "tag_neighbours"
    needs = (EMBEDDING,)
    role = Role.GENERAL
    is_optional = True
    takes_any_row = True
    sides: int
    means: Array | None = None
    shares: Array | None = None
    """The smoothed share of each cluster's rows that have each tag, as (clusters, tags)."""
    weights: Array | None = None
    intercepts: Array | None = None
    training: Known | None = not_stored()  # noqa: RUF009

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        if Role.GENERAL not in context.roles:
            return []
        return [cls(1 + sts.pairs, training=sts.training) for sts in context.offered_of(Sts)]

    @property
    def roles(self) -> Mapping[str, Role]:
        return dict.fromkeys(_NAMES if self.means is not None else (), Role.GENERAL)

    def topic(self, column: str) -> str:
        return "the tags of similar rows"

    def learn_from(self, table: SignalTable) -> Self | None:
        from scipy.sparse import csr_array

        known = Known.of(table, self.training)
        if len(known.gold) < _LEAST_ROWS:
            return None
        vectors = as_one_vector(known.embeddings, self.sides)
        noise = noise_source(known.keys, self.kind)
        means = cluster_means(vectors, _MOST_CLUSTERS, noise)
        if not len(means):
            return None
        has, is_known = (known.gold > 0).astype(np.float32), (known.gold >= 0).astype(np.float32)
        usual = (has.sum(axis=0) + 0.5) / (is_known.sum(axis=0) + 1)
        nearest = ((vectors @ means.T).argmax(axis=1), np.arange(len(vectors)))
        members = csr_array((np.ones(len(vectors)), nearest), (len(means), len(vectors)))
        shares = (members @ has + _PRIOR * usual) / (members @ is_known + _PRIOR)
        deviations = vectors - vectors.mean(axis=0)
        # The probe of a tag with one or two rows would give their embeddings away.
        counts = has.sum(axis=0)
        sums = deviations.T @ has + noise.normal(0, NOISE, (vectors.shape[1], len(counts)))
        centres = sums / np.where(counts >= LEAST_ROWS, counts, np.inf)
        weights = np.linalg.solve(noisy_covariance(deviations, noise), centres)
        weights /= np.sqrt((weights * centres).sum(axis=0).clip(1e-12))
        return replace(
            self,
            means=means,
            shares=shares.astype(np.float32),
            weights=weights.astype(np.float32),
            intercepts=-vectors.mean(axis=0) @ weights,
        )

    def derive(self, table: SignalTable) -> dict[str, Array]:
        assert self.means is not None and self.shares is not None and self.weights is not None
        vectors = as_one_vector(table.columns[EMBEDDING], self.sides)
        shares = softmax(_SHARPNESS * vectors @ self.means.T) @ self.shares
        views = logit(shares, margin=1e-4), vectors @ self.weights + self.intercepts
        return dict(zip(_NAMES, views, strict=True))
