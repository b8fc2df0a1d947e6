"""What is known of a model's training. It never holds the text of a row."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.bundle import read_bundle
from ..core.numeric import Array
from ..core.seen import SeenRows
from ..core.stored import Stored, from_state
from ..core.versions import current_component

COMPONENT_STATE = "component.json"
"""The file in a component's folder that has its history. The folder `model` is beside it."""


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
    added: tuple[str, ...] = ()
    """The outputs that reviewers added, and that no training row from outside a review had."""
    truncates: bool = False
    """Whether `train` was told to answer long texts by their start."""

    def trained_on(self, keys: Array) -> "History":
        """Return the history with the rows of these content `keys` among its training rows."""
        return replace(self, trained=self.trained.adding(keys))

    def without_dynamics(self) -> "History":
        """Return the history without the watched rows, whose scores could confirm a guess."""
        return History(self.base_model, self.trained, added=self.added, truncates=self.truncates)

    def find(self, keys: Array) -> Array:
        """Return the position of each of these exact `keys` among the watched rows, or -1."""
        places = {key: n for n, key in enumerate(self.watched.tolist())}
        return np.array([places.get(key, -1) for key in keys.tolist()], dtype=np.int64)


def history_of(model: str) -> History:
    """Return the history of the Hugging Face folder `model`, if it lies in one of our pipelines.

    Of any other model nothing is known.
    """
    folder = Path(model).resolve()
    file = folder.parent / COMPONENT_STATE
    if folder.name != "model" or not folder.is_dir() or not file.is_file():
        return History()
    history: History = from_state(read_bundle(file, current_component)["source"])["history"]
    return history.without_dynamics()
