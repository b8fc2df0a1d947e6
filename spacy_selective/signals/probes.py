"""Fit linear probes, which tell what the classifier's middle layers would have answered."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np

from ..calibration.linear import Linear
from ..core.errors import other_weights
from ..core.header import Role
from ..core.numeric import Array
from ..core.progress import run_rows
from ..core.stored import Stored
from ..sources.abilities import HasHiddenStates
from ..sources.base import Batch, Predictions, Source, States, Texts
from .base import Context, Signal

_MOST_ROWS = 8000
"""More training rows than this no longer improve a probe, and each costs a forward pass."""
_C = 0.01


@dataclass(frozen=True)
class Probes(Stored):
    """A logistic regression of the gold label on the hidden state of each of some layers.

    The probes are saved with the model, whether or not a selector reads them.
    """

    kind = "probes"
    layers: tuple[int, ...]
    models: tuple[Linear, ...]
    labels: int
    token: int = 0

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, by which a selector recognises the probes it was fitted on."""
        weights = b"".join(model.weights.tobytes() for model in self.models)
        return hashlib.sha256(weights).hexdigest()[:32]


@dataclass(frozen=True)
class ProbeLogits(Signal):
    """The logits of each layer's probe. `weights` is the fingerprint of the `Probes`."""

    kind = "probe_logits"
    learns_from_training = True
    layers: tuple[int, ...]
    weights: str

    @classmethod
    def learn(cls, source: Source, rows: Sequence[Texts], gold: Array, seed: int) -> None:
        sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_MOST_ROWS])
        where = source.probed_states() if isinstance(source, HasHiddenStates) else None
        if where is None or len(np.unique(gold[sample])) < 2:
            return

        def states_of(chunk: list[Texts]) -> Array:
            return source.predict(Batch(source.settings.inputs, bare=chunk), None, where).states

        states = np.concatenate(run_rows("Fitting probes", [rows[i] for i in sample], states_of))
        models = [Linear.fit(states[:, k], gold[sample], _C) for k in range(len(where.layers))]
        probes = Probes(tuple(where.layers), tuple(models), len(source.labels), where.token)
        source.learnt[Probes.kind] = probes

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        if Probes.kind not in context.source.learnt:
            return []
        probes = _probes(context.source)
        return [cls(probes.layers, probes.fingerprint)]

    @property
    def roles(self) -> Mapping[str, Role]:
        return {f"probe_{layer}": Role.GENERAL for layer in self.layers}

    def topic(self, column: str) -> str:
        return "what the model's middle layers say"

    def states(self, source: Source) -> States:
        return States(self.layers, _probes(source).token)

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        """Return each probe's centred (n, labels) logits. A label without training rows gets 0."""
        probes, columns = _probes(source), {}
        for k, (name, model) in enumerate(zip(self.roles, probes.models, strict=True)):
            states = found.states[:, k].astype(np.float64)
            columns[name] = model.centred_logits(states, probes.labels)
        return columns

    def lacks(self, source: Source) -> str | None:
        has_them = Probes.kind in source.learnt and _probes(source).fingerprint == self.weights
        return None if has_them else "the probes, which `calibrate --train` fits"

    def ready(self, context: Context) -> Self:
        if self.lacks(context.source):
            raise other_weights(context.source.name, "its probes")
        return self


def _probes(source: Source) -> Probes:
    return cast(Probes, source.learnt[Probes.kind])
