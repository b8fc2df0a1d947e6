"""What every signal is. It is offered, gives columns, may be fitted, and is saved in the header."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from ..core.header import Header, Role, SignalStamp
from ..core.identity import group_folds
from ..core.numeric import Array
from ..core.stored import not_stored
from ..core.table import SignalTable
from ..datasets.dataset import Dataset
from ..io.options import PathName
from ..sources.base import Batch, Predictions, Source, States, Texts

Kind = TypeVar("Kind", bound="Signal")
EMBEDDING = "embedding"
"""The column of the sentence encoder's vectors. A pair has its two side by side."""
_FOLDS, _MANY_ROWS = 10, 5000


@dataclass(frozen=True)
class Context:
    """What a signal may use to get ready."""

    source: Source
    subject: type
    """What a prediction is about: `str` for whole texts, or `Span`."""
    roles: Collection[Role] = ()
    """Of the columns that will be of use, while signals are offered."""
    offered: Sequence["Signal"] = ()
    """Those that came before this one."""
    training: Dataset | None = None
    """The model's training rows, if they were given."""
    opinions: Mapping[str, Source] = field(default_factory=dict)
    """Other models, by the names that the user gave."""
    open_opinion: Callable[[str], Source] = not_stored()  # noqa: RUF009
    earlier: Sequence["Signal"] = ()
    """Those that are loaded already, whose models need not be fetched again."""
    trial: Batch = field(default_factory=lambda: Batch("text"))
    """A few of the held-out rows, while signals are offered."""
    folder: Path | None = None
    """The component's, while it is loaded."""

    def offered_of(self, kind: type[Kind]) -> list[Kind]:
        return [signal for signal in self.offered if isinstance(signal, kind)]


@dataclass(frozen=True)
class Known:
    """Embedded rows with their gold label, or their tags."""

    embeddings: Array
    gold: Array
    keys: Array

    @classmethod
    def of(cls, table: SignalTable, more: "Known | None") -> "Known":
        """Each text once, so that a mean of three rows is never one text thrice."""
        parts = [
            (table.columns[EMBEDDING], table.tags if len(table.tags) else table.gold, table.keys),
            *([astuple(more)] if more else []),
        ]
        embeddings, gold, keys = map(np.concatenate, zip(*parts, strict=True))
        rows = np.flatnonzero(has_gold(gold))
        rows = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
        return cls(embeddings[rows], gold[rows], keys[rows])


@dataclass(frozen=True)
class LabelledRows:
    """Held-out rows to learn from. Those that are `unused` in the table may only be scored."""

    source: Source
    table: SignalTable
    texts: Sequence[Texts]
    """Indexed by `table.rows`."""
    config: PathName | None
    seed: int
    uncertain: SignalTable | None = None
    """Rows that were picked for being hard. They are examples of their labels, and no sample."""

    @property
    def fitting_mask(self) -> Array:
        """Which rows may be fitted on."""
        return ~self.table.unused if len(self.table.unused) else np.ones(len(self.table), bool)

    @property
    def fitting(self) -> SignalTable:
        return self.table.take(self.fitting_mask)


@dataclass(frozen=True)
class Signal(SignalStamp):
    """More evidence on a prediction. Its fields are saved, except those made by `not_stored`.

    Stored selectors depend on what each column means: give a changed one a new name.
    """

    is_asked_for: ClassVar[bool] = False
    """If so, the user named its model, and is told where that goes unused."""
    role: ClassVar[Role | None] = None
    """That of the columns which `fit` adds. It is not called if none of that role is read."""
    takes_any_row: ClassVar[bool] = False
    """Whether `fit` also learns from rows that are no random sample."""
    learns_from_training: ClassVar[bool] = False
    """If so, it has a `learn`, and is offered again after that."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        """Ready signals for the source that is being calibrated: as a rule one, or none."""
        return []

    def topic(self, column: str) -> str:
        """What a column is about, in words that fit an explanation. Several may share theirs."""
        return column.replace("_", " ")

    @classmethod
    def learn(cls, source: Source, rows: Sequence[Texts], gold: Array, seed: int) -> None:
        """Put into `source.learnt` what it can use of the model's own training rows."""

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        """Those of its columns that are wanted, of which there is at least one."""
        raise NotImplementedError

    def embed(self, rows: Sequence[Texts], source: Source) -> Array | None:
        """Vectors that are close for rows on one subject, if it has a model for that."""
        return None

    def states(self, source: Source) -> States | None:
        """The hidden states that `columns` needs from the model."""
        return None

    def lacks(self, source: Source) -> str | None:
        """What the source is missing, if it cannot give this signal of an annotation file."""
        return None

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        """Returns itself fitted, and the table with its columns, less any rows that it used up."""
        return self, labelled.table

    def as_served(self, table: SignalTable) -> SignalTable:
        """The table that `fit` gave, with the values that its rows would get from now on."""
        return table

    def ready(self, context: Context) -> Self:
        """With whatever it does not store loaded, and checked against what it does."""
        return self

    def settings(self) -> dict[str, Any]:
        """Those of the component's config that name it."""
        return {}

    def save(self, folder: Path) -> None:
        """Write what `ready` will need into the component's folder."""

    def forget(self) -> None:
        """Empty any cache, after which no result depends, by a last bit, on earlier rows."""

    def remember(self, embedded: Mapping[str, Array]) -> None:
        """Take on what `embed` gave for these single texts, and so not work it out again."""


@dataclass(frozen=True)
class Derived(Signal):
    """Learnt from the held-out rows, out of the columns that it `needs`. Until then it has none."""

    def learn_from(self, table: SignalTable) -> Self | None:
        """Itself, fitted on these rows, or None if they are too few."""
        raise NotImplementedError

    def derive(self, table: SignalTable) -> dict[str, Array]:
        raise NotImplementedError

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return self.derive(found.table)

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        """A fitting row gets its values from other groups, or the calibrator would learn a leak."""
        table, free = labelled.table, np.flatnonzero(labelled.fitting_mask)
        count = _FOLDS if len(free) <= _MANY_ROWS else _FOLDS // 2
        masks = group_folds(table.groups[free], count, labelled.seed)
        more = [labelled.uncertain] if self.takes_any_row and labelled.uncertain else []

        def learnt(rows: SignalTable) -> Self | None:
            own = replace(rows, columns={name: rows.columns[name] for name in self.needs})
            return self.learn_from(SignalTable.join([replace(own, unused=np.empty(0)), *more]))

        fitted = learnt(labelled.fitting) if len(masks) > 1 else None
        if fitted is None:
            return self, table
        columns = fitted.derive(table)
        for mask in masks:
            if (partial := learnt(table.take(free[~mask]))) is None:
                return self, table
            for name, values in partial.derive(table.take(free[mask])).items():
                columns[name][free[mask]] = values
        return fitted, table.with_columns(columns)

    def as_served(self, table: SignalTable) -> SignalTable:
        return table.with_columns(self.derive(table)) if self.roles else table


def has_gold(targets: Array) -> Array:
    return np.asarray((targets >= 0).any(axis=1) if targets.ndim == 2 else targets >= 0)


def signals_of(header: Header) -> tuple[Signal, ...]:
    return cast(tuple[Signal, ...], header.signals)
