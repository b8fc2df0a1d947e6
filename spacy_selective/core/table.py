"""The one table that passes between model, selector, metrics and annotation files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from .header import Header, Role
from .numeric import Array, softmax
from .stored import Stored
from .words import Findable

SAMPLES = ("", "audit", "uncertain")
"""How a row came to be labelled: not known, drawn at random, or picked because it is hard."""


@dataclass(frozen=True)
class Omissions(Stored):
    """How labelled rows fall short of being a random sample, which a certificate has to know."""

    kind = "omissions"

    unsure: int = 0
    """The number of rows that were left out and may be mistakes, so they count as mistakes."""
    bias: str | None = None
    """Why the rows cannot certify at all, and what to do about it."""
    texts: int = 0
    """The number of texts, if some may have no prediction."""
    silent: int = 0
    """The number of those in which no span was judged, or on which an annotator gave no answer."""
    truncated: int = 0
    """The number of rows that are too long for the model to read in full."""
    answers_truncated: bool = False
    """Whether truncated rows were scored. Otherwise they abstain, and have no prediction."""
    unknown_tags: int = 0
    """The number of likely tags of which the gold says nothing. They count as wrong."""
    outdated: str | None = None
    """Why the rows are too old to certify, though they can fit, and what to do about it."""
    spared: int = 0
    """The number of rows that were left out, and would be `unsure` had the model got them wrong."""

    def __add__(self, other: "Omissions") -> "Omissions":
        counts = ("unsure", "texts", "silent", "truncated", "unknown_tags", "spared")
        sums = {name: getattr(self, name) + getattr(other, name) for name in counts}
        answers = self.answers_truncated or other.answers_truncated
        bias, outdated = self.bias or other.bias, self.outdated or other.outdated
        return Omissions(bias=bias, answers_truncated=answers, outdated=outdated, **sums)

    def __post_init__(self) -> None:
        if not isinstance(self.unsure, int) or self.unsure < 0:
            raise ValueError("its count of unsure rows is no count")


@dataclass(frozen=True)
class Provenance(Stored):
    """Which labelled rows a table was made from, whether or not each has a prediction."""

    kind = "provenance"

    keys: Array = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    """The content key of each sampled row."""
    reviews: tuple[int, ...] | None = None
    """Short hashes of the `review` batches that the rows came from, or None if unknown."""
    scope: str | None = None
    """How `match` found the rows, if all of them are pairs that it wrote."""


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class SignalTable:
    """Predictions with their signals and their gold, one row for each prediction.

    An array that does not apply, or is not known yet, is empty.
    """

    header: Header
    predicted: Array
    """(n,) positions in `header.labels`."""
    columns: Mapping[str, Array]
    """Signals by name, each (n,) or (n, k)."""
    logits: Array = field(default_factory=_nothing)
    """(n, labels), float64."""
    gold: Array = field(default_factory=_nothing)
    """(n,) positions in `header.labels`, or -1 for a mistake whose gold is not among them."""
    correct: Array = field(default_factory=_nothing)
    gold_probs: Array = field(default_factory=_nothing)
    """(n, epochs): what the model gave the gold label after each epoch."""
    keys: Array = field(default_factory=_nothing)
    """(n,) hashes of the rows' content."""
    groups: Array = field(default_factory=_nothing)
    """(n,) ids that related rows share."""
    sampled: Array = field(default_factory=_nothing)
    """(n,) positions in `SAMPLES`."""
    unused: Array = field(default_factory=_nothing)
    """(n,) True where a row is set aside for a certificate, so that nothing may be fitted on it."""
    rows: Array = field(default_factory=_nothing)
    """(n,) which of the input rows each prediction is about."""
    offsets: Array = field(default_factory=_nothing)
    """(n, 2): the start and end of each predicted span, in characters."""
    vetoes: Array = field(default_factory=_nothing)
    """(n,) reasons to abstain whatever the confidence, or None."""
    truncated: Array = field(default_factory=_nothing)
    """(n,) True where the model did not read all of the text."""
    tags: Array = field(default_factory=_nothing)
    """(n, labels): 1 where a tag applies to the row, 0 where it does not, -1 if that is unknown."""
    omissions: Omissions = field(default_factory=Omissions)
    provenance: Provenance = field(default_factory=Provenance)
    findable: Findable | None = None
    """For spans, all gold spans of the rows, whether or not the model proposed them."""

    def __len__(self) -> int:
        return len(self.predicted)

    @property
    def maxprob(self) -> Array:
        """The model's probability for each row's predicted label, with shape (n,)."""
        return np.asarray(softmax(self.logits)[np.arange(len(self)), self.predicted])

    @property
    def model_predicted(self) -> Array:
        """The (n,) labels with the highest logits. `predicted` differs only after relabelling."""
        return np.asarray(self.logits.argmax(axis=1))

    @property
    def is_uncertain(self) -> Array:
        """A mask of the rows that were picked for being hard, and so are not a random sample."""
        return np.asarray(self.sampled == SAMPLES.index("uncertain"))

    def names(self, *roles: Role) -> tuple[str, ...]:
        """Return the names of the columns that have one of these roles."""
        known = self.header.roles
        return tuple(name for name in self.columns if known.get(name, Role.GENERAL) in roles)

    def matrix(self, names: Sequence[str]) -> Array:
        """Return the named columns side by side, as a float64 array of shape (n, total width)."""
        blocks = [np.empty((len(self), 0)), *(self.columns[name] for name in names)]
        return np.column_stack(blocks).astype(np.float64, copy=False)

    def take(self, rows: Array) -> "SignalTable":
        """Return a table of the rows that `rows` selects, as positions or as a mask."""
        arrays: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in _ROW_FIELDS if len(getattr(self, name))
        }
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, **arrays)

    def predicting(self, predicted: Array) -> "SignalTable":
        """Return a copy with these (n,) predicted labels, which is graded anew if it was graded.

        A changed label counts as wrong where the gold label is not known.
        """
        correct = self.correct
        if len(correct):
            correct = np.where(predicted == self.predicted, correct, predicted == self.gold)
        return replace(self, predicted=predicted, correct=correct)

    def without(self, names: Collection[str]) -> "SignalTable":
        """Return a copy of the table that lacks the named columns."""
        return replace(self, columns={k: v for k, v in self.columns.items() if k not in names})

    def with_columns(self, columns: Mapping[str, Array]) -> "SignalTable":
        """Return a copy of the table with these columns added, replacing any of the same name."""
        return replace(self, columns={**self.columns, **columns})

    @classmethod
    def join(cls, tables: Sequence["SignalTable"]) -> "SignalTable":
        """Return one table with the rows of all `tables`, which must have the same header.

        Their `omissions`, `provenance` and `findable` are not carried over.
        """
        filled = [table for table in tables if len(table)] or [tables[0]]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(table, name) for table in filled]) for name in _ROW_FIELDS
        }
        columns = {
            name: np.concatenate([table.columns[name] for table in filled])
            for name in filled[0].columns
        }
        return cls(filled[0].header, columns=columns, **arrays)


_ROW_FIELDS = [field.name for field in fields(SignalTable) if field.type is Array]
