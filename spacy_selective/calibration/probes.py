"""Linear probes: what the middle layers of the classifier would have answered."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.numeric import Array
from .estimator import Stored
from .inputs import PROBE
from .linear import Linear

MOST_ROWS = 8000
"""More training rows than this no longer improve a probe, and each costs a forward pass."""
_C = 0.01


@dataclass(frozen=True)
class Probes(Stored):
    kind = "probes"
    layers: tuple[int, ...]
    models: tuple[Linear, ...]
    labels: int

    @classmethod
    def fit(cls, layers: Sequence[int], states: Array, gold: Array, labels: int) -> "Probes":
        """From the first token's states on training rows: (n, layers, width)."""
        models = [Linear.fit(states[:, at], gold, _C) for at in range(len(layers))]
        return cls(tuple(layers), tuple(models), labels)

    @property
    def signals(self) -> list[str]:
        return [f"{PROBE}{layer}" for layer in self.layers]

    @cached_property
    def fingerprint(self) -> str:
        weights = b"".join(model.weights.tobytes() for model in self.models)
        return hashlib.sha256(weights).hexdigest()[:32]

    def layers_for(self, signals: Collection[str]) -> list[int]:
        return list(self.layers) if any(name in signals for name in self.signals) else []

    def columns(self, states: Array) -> dict[str, Array]:
        """Centred logits, (n, labels). A label that no training row had gets zero."""
        columns = {}
        for at, (name, model) in enumerate(zip(self.signals, self.models, strict=True)):
            logits = model(states[:, at].astype(np.float64))
            columns[name] = np.zeros((len(states), self.labels))
            columns[name][:, model.classes] = logits - logits.mean(axis=1, keepdims=True)
        return columns
