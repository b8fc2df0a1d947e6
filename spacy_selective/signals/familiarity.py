"""Measure how far a row is from the labelled ones, so that the policy can abstain on it.

No calibrator reads these distances: one that was fitted on rows in scope has never learnt to doubt
any others.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..calibration.geometry import Cloud, Clusters, cluster_means, noise_source, unit
from ..core.header import Role
from ..core.numeric import Array
from ..core.stored import not_stored
from ..core.table import SignalTable
from .base import EMBEDDING, Context, Derived, Known
from .sts import Sts
from .words import WORDING, WordFeatures

_LEAST_ROWS = 30
_MOST_CLUSTERS = 1000
_LEAST_SPREAD = 0.02
"""A floor on a feature's standard deviation, so that a slight change turns no row away."""


@dataclass(frozen=True)
class SubjectDistance(Derived):
    """The distance of a row's sentence embedding from those of the labelled rows.

    It is the cosine distance to the nearest cluster, for a pair (`sides` is 2) from the mean of its
    two embeddings. Pair pipelines of format 2 hold a `Cloud` in place of the clusters.
    """

    kind = "subject_distance"
    role = Role.DISTANCE
    needs = (EMBEDDING,)
    takes_any_row = True
    sides: int
    distance: Cloud | Clusters | None = None
    training: Known | None = not_stored()  # noqa: RUF009

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        encoders = context.offered_of(Sts) if Role.DISTANCE in context.roles else []
        return [cls(1 + encoder.pairs, training=encoder.training) for encoder in encoders]

    @property
    def roles(self) -> Mapping[str, Role]:
        return {} if self.distance is None else {self.kind: Role.DISTANCE}

    def topic(self, column: str) -> str:
        return "its subject"

    def learn_from(self, table: SignalTable) -> Self | None:
        known = Known.of(table, self.training)
        if len(known.keys) < _LEAST_ROWS:
            return None
        vectors = unit(self._vectors(known.embeddings))
        means = cluster_means(vectors, _MOST_CLUSTERS, noise_source(known.keys, self.kind))
        return replace(self, distance=Clusters(means)) if len(means) else None

    def derive(self, table: SignalTable) -> dict[str, Array]:
        assert self.distance is not None
        return {self.kind: self.distance(self._vectors(table.columns[EMBEDDING]))}

    def _vectors(self, embeddings: Array) -> Array:
        return np.asarray(np.mean(np.split(embeddings, self.sides, axis=1), axis=0))


@dataclass(frozen=True)
class WordingDistance(Derived):
    """A row's Mahalanobis distance from the labelled rows in length, repetition and overlap."""

    kind = "wording_distance"
    role = Role.DISTANCE
    inputs: str
    distance: Cloud | None = None
    floor: Array | None = None
    """Lower features are raised to these: long texts make a model sure, and short ones do not."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        words = context.offered_of(WordFeatures) if Role.DISTANCE in context.roles else []
        return [cls(signal.inputs) for signal in words]

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return WORDING[self.inputs]

    @property
    def roles(self) -> Mapping[str, Role]:
        return {} if self.distance is None else {self.kind: Role.DISTANCE}

    def topic(self, column: str) -> str:
        return "its wording"

    def learn_from(self, table: SignalTable) -> Self | None:
        features = table.take(table.gold >= 0).matrix(self.needs)
        if len(features) < _LEAST_ROWS:
            return None
        floor = np.median(features, axis=0) if self.inputs == "text" else None
        features = features.clip(floor) if floor is not None else features
        scales = np.maximum(features.std(axis=0), _LEAST_SPREAD)
        return replace(self, distance=Cloud.fit(features, 0.05, scales), floor=floor)

    def derive(self, table: SignalTable) -> dict[str, Array]:
        assert self.distance is not None
        features = table.matrix(self.needs)
        return {
            self.kind: self.distance(features if self.floor is None else features.clip(self.floor))
        }
