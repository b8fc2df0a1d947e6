"""The one table that passes between model, selector, metrics and annotation files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .errors import SelectiveError
from .numeric import Array, softmax

FORMAT_VERSION = 1
"""Of everything that is stored: components, selectors and annotation files."""
CUSTOM = "custom:"
"""Starts the signal name of a user's feature, so that it can never shadow one of ours."""


def check_format(version: object, what: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise SelectiveError(f"{what} has no valid format version. Restore it, or make it again.")
    if version > FORMAT_VERSION:
        raise SelectiveError(
            f"{what} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade spacy-selective."
        )


@dataclass(frozen=True)
class Header:
    """Where the signals came from. A selector is valid for this source alone."""

    task: str
    """`pair`, `text` or `spans`."""
    labels: tuple[str, ...]
    fingerprint: str
    runtime: str = "spacy"
    precision: str = "float32"
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else changes the signals, such as `max_length`."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Header":
        labels = tuple(values["labels"])
        if values["task"] not in ("pair", "text", "spans"):
            raise ValueError("unknown task")
        if not labels or not all(isinstance(label, str) for label in labels):
            raise ValueError("the labels are not a list of names")
        return cls(**{**values, "labels": labels, "settings": dict(values["settings"])})


@dataclass(frozen=True)
class Omissions:
    """How labelled rows fall short of being a random sample, which a certificate has to know."""

    unsure: int = 0
    """Rows that were left out, perhaps because they are mistakes. They count as such."""
    bias: str | None = None
    """Why the rows cannot certify at all, and what to do about it."""

    def __add__(self, other: "Omissions") -> "Omissions":
        return Omissions(self.unsure + other.unsure, self.bias or other.bias)

    def __post_init__(self) -> None:
        if not isinstance(self.unsure, int) or self.unsure < 0:
            raise ValueError("its count of unsure rows is no count")


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class SignalTable:
    """One row per prediction. The fields from `gold` on are empty while serving."""

    header: Header
    predicted: Array
    """(n,) positions in `header.labels`."""
    columns: Mapping[str, Array]
    """Signals by name, each (n,) or (n, k)."""
    logits: Array = field(default_factory=_nothing)
    """(n, labels), float64. Empty for spans."""
    gold: Array = field(default_factory=_nothing)
    """(n,) positions in `header.labels`, or -1 for a mistake whose gold is not among them."""
    correct: Array = field(default_factory=_nothing)
    gold_probs: Array = field(default_factory=_nothing)
    """(n, epochs): what the model gave the gold label after each epoch."""
    keys: Array = field(default_factory=_nothing)
    """(n,) hashes of the rows' content."""
    groups: Array = field(default_factory=_nothing)
    """(n,) ids that related rows share."""
    omissions: Omissions = field(default_factory=Omissions)

    def __len__(self) -> int:
        return len(self.predicted)

    @property
    def maxprob(self) -> Array:
        return np.asarray(softmax(self.logits).max(axis=1))

    def matrix(self, names: Sequence[str]) -> Array:
        """The named signals side by side, (n, total width)."""
        parts = [np.empty((len(self), 0)), *(self.columns[name] for name in names)]
        return np.column_stack(parts).astype(np.float64, copy=False)

    def take(self, rows: Array) -> "SignalTable":
        """The rows at these positions, or under this mask."""
        arrays: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in _ROW_FIELDS if len(getattr(self, name))
        }
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, **arrays)

    def with_columns(self, columns: Mapping[str, Array]) -> "SignalTable":
        return replace(self, columns={**self.columns, **columns})

    @classmethod
    def join(cls, tables: Sequence["SignalTable"]) -> "SignalTable":
        """Stack tables that have one header."""
        parts = [table for table in tables if len(table)] or [tables[0]]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ROW_FIELDS
        }
        columns = {
            name: np.concatenate([part.columns[name] for part in parts])
            for name in parts[0].columns
        }
        return cls(parts[0].header, columns=columns, **arrays)


_ROW_FIELDS = ("predicted", "logits", "gold", "correct", "gold_probs", "keys", "groups")
