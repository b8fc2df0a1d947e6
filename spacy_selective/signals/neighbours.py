"""Score each label by the labelled rows whose sentence embeddings are near a row's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..calibration.geometry import (
    LEAST_ROWS,
    NOISE,
    cluster_means,
    noise_source,
    noisy_covariance,
    unit,
)
from ..core.header import Role
from ..core.numeric import Array
from ..core.stored import not_stored
from ..core.table import SignalTable
from .base import EMBEDDING, Context, Derived, Known
from .sts import Sts

_MOST_CLUSTERS = 2000
_SHARPNESS = 25
"""Cosines are multiplied by this inverse temperature to make logits."""
_PROBE_SHARPNESS = 0.25
_NAMES = ("neighbours", "neighbours_and_model", "embedding_probe", "embedding_probe_and_model")
_SIMILARITIES = ("label_similarity", "nearest_similarity")


@dataclass(frozen=True)
class Neighbours(Derived):
    """A score for each label from the nearest labelled rows, by their sentence embeddings.

    It keeps a few cluster means for each label, and a linear discriminant between the labels.
    """

    kind = "neighbours"
    needs = (EMBEDDING,)
    role = Role.GENERAL
    is_optional = True
    takes_any_row = True
    sides: int
    means: Array | None = None
    owners: Array | None = None
    """The position of each mean's label, in rising order."""
    weights: Array | None = None
    intercepts: Array | None = None
    training: Known | None = not_stored()  # noqa: RUF009

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        encoders = context.offered_of(Sts)
        if not encoders or Role.GENERAL not in context.roles:
            return []
        return [cls(1 + encoders[0].pairs, training=encoders[0].training)]

    @property
    def roles(self) -> Mapping[str, Role]:
        return dict.fromkeys(
            (*_NAMES, *_SIMILARITIES) if self.means is not None else (), Role.GENERAL
        )

    def topic(self, column: str) -> str:
        return "the labels of similar rows"

    def learn_from(self, table: SignalTable) -> Self | None:
        known = Known.of(table, self.training)
        counts = np.bincount(known.gold, minlength=len(table.header.labels))
        vectors = as_one_vector(known.embeddings, self.sides)
        most = max(_MOST_CLUSTERS // len(counts), 1)
        noise = noise_source(known.keys, self.kind)
        labels, members, means = [], [], []
        for label in np.flatnonzero(counts >= LEAST_ROWS):
            group = vectors[known.gold == label]
            if len(found := cluster_means(group, most, noise)):
                labels.append(label)
                members.append(group)
                means.append(found)
        if len(labels) < 2:
            return None
        sums = np.array([group.sum(axis=0) for group in members])
        centres = (sums + noise.normal(0, NOISE, sums.shape)) / counts[labels, None]
        deviations = np.vstack([group - group.mean(axis=0) for group in members])
        weights = np.linalg.solve(noisy_covariance(deviations, noise), centres.T)
        return replace(
            self,
            means=np.vstack(means),
            owners=np.repeat(labels, [len(found) for found in means]),
            weights=weights,
            intercepts=-(centres.T * weights).sum(axis=0) / 2,
        )

    def derive(self, table: SignalTable) -> dict[str, Array]:
        assert self.means is not None and self.owners is not None and self.weights is not None
        vectors = as_one_vector(table.columns[EMBEDDING], self.sides)
        labels, starts = np.unique(self.owners, return_index=True)

        def for_all_labels(scores: Array) -> Array:
            """Widen `scores` to all labels. One that had too few rows gets the row's median."""
            full = np.repeat(np.median(scores, axis=1, keepdims=True), len(table.header.labels), 1)
            full[:, labels] = scores
            return full

        cosines = for_all_labels(np.maximum.reduceat(vectors @ self.means.T, starts, axis=1))
        probe = _PROBE_SHARPNESS * for_all_labels(vectors @ self.weights + self.intercepts)
        views = [
            scores + share * table.logits
            for scores in (_SHARPNESS * cosines, probe)
            for share in (0, 0.5)
        ]
        centred = [view - view.mean(axis=1, keepdims=True) for view in views]
        similarities = [cosines[np.arange(len(table)), table.predicted], cosines.max(axis=1)]
        return dict(zip((*_NAMES, *_SIMILARITIES), centred + similarities, strict=True))


def as_one_vector(embeddings: Array, sides: int) -> Array:
    """Return one unit vector for each row of `embeddings`, which has `sides` texts a row.

    For a pair, that is the mean of its two embeddings beside their absolute difference.
    """
    if sides == 1:
        return embeddings
    first, second = np.split(embeddings, 2, axis=1)
    return unit(np.hstack([(first + second) / 2, np.abs(first - second)]))
