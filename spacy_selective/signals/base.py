"""What every signal is. It is offered, gives columns, may be fitted, and is saved in the header."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from ..core.header import Header, SignalStamp
from ..core.numeric import Array
from ..core.table import SignalTable
from ..data.options import PathName
from ..sources.base import Batch, Predictions, Source, States, Texts

Kind = TypeVar("Kind", bound="Signal")


@dataclass(frozen=True)
class Context:
    """What a signal may use to get ready."""

    source: Source
    subject: type
    """What a prediction is about: `str` for whole texts, or `Span`."""
    earlier: Sequence["Signal"] = ()
    """Those that are loaded already, whose models need not be fetched again."""
    trial: Batch = field(default_factory=lambda: Batch("text"))
    """A few of the held-out rows, while signals are offered."""
    folder: Path | None = None
    """The component's, while it is loaded."""

    def earlier_of(self, kind: type[Kind]) -> list[Kind]:
        return [signal for signal in self.earlier if isinstance(signal, kind)]


@dataclass(frozen=True)
class Lesson:
    """Held-out rows to learn from. Those that are `unused` in the table may only be scored."""

    source: Source
    table: SignalTable
    texts: Sequence[Texts]
    """Indexed by `table.rows`."""
    config: PathName | None
    seed: int


@dataclass(frozen=True)
class Signal(SignalStamp):
    """More evidence on a prediction. Its fields are saved, except those made by `not_stored`.

    Stored selectors depend on what each column means: give a changed one a new name.
    """

    @classmethod
    def offer(cls, context: Context) -> Self | None:
        """A ready signal for the source that is being calibrated, or None if it has none."""
        return None

    @classmethod
    def learn(cls, source: Source, rows: Sequence[Texts], gold: Array, seed: int) -> None:
        """Put into `source.learnt` what it can use of the model's own training rows."""

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        """Those of its columns that are wanted, of which there is at least one."""
        raise NotImplementedError

    def states(self, source: Source) -> States | None:
        """The hidden states that `columns` needs from the model."""
        return None

    def lacks(self, source: Source) -> str | None:
        """What the source is missing, if it cannot give this signal of an annotation file."""
        return None

    def fit(self, lesson: Lesson) -> tuple[Self, SignalTable]:
        """Returns itself fitted, and the table with its columns, less any rows that it used up."""
        return self, lesson.table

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


def signals_of(header: Header) -> tuple[Signal, ...]:
    return cast(tuple[Signal, ...], header.signals)
