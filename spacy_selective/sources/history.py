"""What is known of a model's training. It never holds the text of a row."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..core.numeric import Array
from ..core.seen import SeenRows
from ..core.stored import Stored


def _no_keys() -> Array:
    return np.empty(0, dtype=np.uint64)


@dataclass(frozen=True)
class History(Stored):
    """Hashes of a model's training rows, and its training dynamics on held-out rows."""

    kind = "history"
    base_model: str | None = None
    trained: SeenRows = field(default_factory=SeenRows)
    watched: Array = field(default_factory=_no_keys)
    """The exact keys of the held-out rows that were scored after each epoch."""
    probabilities: Array = field(default_factory=lambda: np.empty((0, 0, 0)))
    """(watched, epochs, outputs). All outputs are kept, so a corrected gold label still works."""

    def trained_on(self, keys: Array) -> "History":
        """Return the history with the rows of these content `keys` among its training rows."""
        return replace(self, trained=self.trained.adding(keys))

    def without_dynamics(self) -> "History":
        """Return the history without the watched rows, whose scores could confirm a guess."""
        return History(self.base_model, self.trained)

    def find(self, keys: Array) -> Array:
        """Return the position of each of these exact `keys` among the watched rows, or -1."""
        places = {key: n for n, key in enumerate(self.watched.tolist())}
        return np.array([places.get(key, -1) for key in keys.tolist()], dtype=np.int64)
