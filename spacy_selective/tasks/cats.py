"""How a task reads the gold in `doc.cats`, when spaCy trains its model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from ..core.numeric import Array

Cats = Mapping[str, float]


class CatsReader(ABC):
    """Turns the cats of reference Docs into a model's targets."""

    @abstractmethod
    def gold(self, cats: Cats, labels: Sequence[str]) -> Cats | None:
        """Return those of a Doc's `cats` that a model with `labels` learns, or None to skip it."""

    @abstractmethod
    def targets(self, rows: Sequence[Cats], positions: Mapping[str, int], count: int) -> Array:
        """Return the targets for `rows` from `gold`, given the `positions` among `count` labels."""

    def shares(self, count: int) -> Array | None:
        """Return how often a new head is to expect each of `count` labels, if it needs to know."""
        return None
