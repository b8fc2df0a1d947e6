"""Define the interface of a signal, which is offered, gives columns, and is fitted and saved."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from ..calibration.estimator import fitting_mask
from ..core.header import Header, Role, SignalStamp
from ..core.identity import group_folds
from ..core.numeric import Array
from ..core.stored import not_stored
from ..core.table import SignalTable
from ..datasets.dataset import Dataset
from ..io.options import PathName
from ..promises.operating_point import OperatingPoint
from ..sources.base import Batch, Predictions, Source, States, Texts

Kind = TypeVar("Kind", bound="Signal")
EMBEDDING = "embedding"
"""The column of the sentence encoder's vectors. A pair has its two vectors side by side."""
_FOLDS, _MANY_ROWS = 10, 5000


@dataclass(frozen=True)
class Context:
    """What a signal may use when it is offered (`Signal.offer`) or loaded (`Signal.ready`)."""

    source: Source
    roles: Collection[Role] = ()
    """While signals are offered, the roles of the columns that will be read."""
    offered: Sequence["Signal"] = ()
    """The signals that were offered before this one."""
    training: Dataset | None = None
    """The model's training rows, if they were given."""
    opinions: Mapping[str, Source] = field(default_factory=dict)
    """The sources of the second opinions, by the names that the user gave."""
    open_opinion: Callable[[str], Source] = not_stored()  # noqa: RUF009
    earlier: Sequence["Signal"] = ()
    """The signals that are loaded already, whose models need not be fetched again."""
    trial: Batch = field(default_factory=lambda: Batch("text"))
    """While signals are offered, a few of the held-out rows."""
    labelled: Dataset | None = None
    """While signals are offered, all of the held-out rows."""
    point: OperatingPoint | None = None
    """While signals are offered, the operating point that will be asked for, if it is known."""
    folder: Path | None = None
    """While a saved component is loaded, its folder."""

    def offered_of(self, kind: type[Kind]) -> list[Kind]:
        """Return the signals offered so far that are instances of the class `kind`."""
        return [signal for signal in self.offered if isinstance(signal, kind)]


@dataclass(frozen=True)
class Known:
    """The embeddings of labelled rows, with their gold labels or tags and their content hashes."""

    embeddings: Array
    gold: Array
    keys: Array

    @classmethod
    def of(cls, table: SignalTable, more: "Known | None") -> "Known":
        """Return the rows of `table` and of `more` that have gold, with each text only once.

        A repeated text would otherwise make up a cluster of its own, whose mean gives it away.
        """
        arrays = [
            (table.columns[EMBEDDING], table.tags if len(table.tags) else table.gold, table.keys),
            *([astuple(more)] if more else []),
        ]
        embeddings, gold, keys = map(np.concatenate, zip(*arrays, strict=True))
        rows = np.flatnonzero(has_gold(gold))
        rows = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
        return cls(embeddings[rows], gold[rows], keys[rows])


@dataclass(frozen=True)
class LabelledRows:
    """The held-out rows that a signal is fitted on, with their texts and the source.

    Rows that are `unused` in the table are kept for a certificate, and may only be scored.
    """

    source: Source
    table: SignalTable
    texts: Sequence[Texts]
    """The texts of the input rows, indexed by `table.rows`."""
    config: PathName | None
    seed: int
    uncertain: SignalTable | None = None
    """Rows that were picked for being hard: examples of their labels, but no random sample."""

    @property
    def fitting(self) -> SignalTable:
        """The table of the rows that a signal may be fitted on."""
        return self.table.take(fitting_mask(self.table))


@dataclass(frozen=True)
class Signal(SignalStamp):
    """Further evidence on a prediction, given as one or more columns of the `SignalTable`.

    A subclass implements `offer`, `roles` and `columns`. Its fields are saved in the header, except
    those made by `not_stored`.

    Stored selectors depend on what each column means: give a changed one a new name.
    """

    is_asked_for: ClassVar[bool] = False
    """True if the user named the signal's model, and so is warned when it goes unused."""
    role: ClassVar[Role | None] = None
    """The role of the columns that `fit` adds. `fit` is skipped if no such column will be read."""
    takes_any_row: ClassVar[bool] = False
    """True if `fit` also learns from rows that are not a random sample."""
    learns_from_training: ClassVar[bool] = False
    """True if the signal implements `learn`, and is offered again after that has run."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        """Return the signals of this kind that suit `context`, ready to run: one, as a rule."""
        return []

    def topic(self, column: str) -> str:
        """Return a phrase that tells an explanation's reader what the named column is about.

        Columns with the same phrase are explained together.
        """
        return column.replace("_", " ")

    @classmethod
    def learn(cls, source: Source, rows: Sequence[Texts], gold: Array, seed: int) -> None:
        """Fit on the model's training `rows`, and store the result in `source.learnt`.

        `gold` has the position of each row's label.
        """

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        """Compute the signal's columns for the predictions in `found`, which `source` made.

        Returns (n,) or (n, k) arrays by name, including each of its columns that is in `wanted`. It
        is called only if at least one of them is wanted.
        """
        raise NotImplementedError

    def embed(self, rows: Sequence[Texts], source: Source) -> Array | None:
        """Return a sentence embedding for each of `rows`, or None if the signal has no encoder."""
        return None

    def states(self, source: Source) -> States | None:
        """Return which of the model's hidden states `columns` needs, or None if it needs none."""
        return None

    def lacks(self, source: Source) -> str | None:
        """Return a phrase for what `source` lacks to compute this signal, or None if nothing.

        `fit` asks this of the signals in an annotation file, which another pipeline may have made.
        """
        return None

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        """Fit the signal on held-out rows, and return it with the table that has its columns.

        Rows that the fit used up, so that they cannot be scored fairly, are left out of that table.
        """
        return self, labelled.table

    def as_served(self, table: SignalTable) -> SignalTable:
        """Return the table from `fit` with the values that its rows would get when served.

        Those differ from the out-of-fold values that `fit` gives to the rows that it learnt from.
        """
        return table

    def ready(self, context: Context) -> Self:
        """Return the signal with its unsaved fields, such as a model, loaded through `context`.

        Raises SelectiveError if what is loaded is missing or is not what the signal was made with.
        """
        return self

    def settings(self) -> dict[str, Any]:
        """Return the entries of the component's config that record this signal."""
        return {}

    def save(self, folder: Path) -> None:
        """Write what `ready` will need into the component's folder."""

    def forget(self) -> None:
        """Empty any cache, so that no later result depends on earlier rows, even in rounding."""

    def remember(self, embedded: Mapping[str, Array]) -> None:
        """Cache the vectors that `embed` gave, keyed by text, so they are not computed again."""


@dataclass(frozen=True)
class Derived(Signal):
    """A signal that is fitted on the held-out rows, from the other columns that it `needs`.

    A subclass implements `learn_from` and `derive`. It has no columns until it is fitted.
    """

    def learn_from(self, table: SignalTable) -> Self | None:
        """Return a copy fitted on the graded rows of `table`, or None if they are too few."""
        raise NotImplementedError

    def derive(self, table: SignalTable) -> dict[str, Array]:
        """Return the fitted signal's columns by name, for a table that has those it `needs`."""
        raise NotImplementedError

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return self.derive(found.table)

    def fit(self, labelled: LabelledRows) -> tuple[Self, SignalTable]:
        """Fit on the fitting rows and give them out-of-fold values, so that no gold leaks.

        Returns the unfitted signal and the unchanged table if any fold has too few rows.
        """
        table, free = labelled.table, np.flatnonzero(fitting_mask(labelled.table))
        count = _FOLDS if len(free) <= _MANY_ROWS else _FOLDS // 2
        masks = group_folds(table.groups[free], count, labelled.seed)
        more = [labelled.uncertain] if self.takes_any_row and labelled.uncertain else []

        def learnt(rows: SignalTable) -> Self | None:
            inputs = replace(rows, columns={name: rows.columns[name] for name in self.needs})
            return self.learn_from(SignalTable.join([replace(inputs, unused=np.empty(0)), *more]))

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
    """Return a mask of the rows with known gold, given (n,) labels or (n, labels) tags.

    Unknown entries are -1. A row of tags counts if any of them is known.
    """
    return np.asarray((targets >= 0).any(axis=1) if targets.ndim == 2 else targets >= 0)


def signals_of(header: Header) -> tuple[Signal, ...]:
    """Return the signals of `header` typed as `Signal`, since a header knows only their stamps."""
    return cast(tuple[Signal, ...], header.signals)
