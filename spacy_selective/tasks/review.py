"""What a task asks of a reviewer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ..io.exports.gold_spans import GoldSpan
from .view import Record, RecordView


@dataclass(frozen=True)
class Question:
    """What a reviewer is asked of a row, with our own answer."""

    options: Sequence[str]
    chosen: Sequence[str] = ()
    spans: Sequence[GoldSpan] | None = None
    """None where the options are about the whole row."""
    several: bool = False
    """Whether any number of them may be chosen."""
    shortlist: Sequence[str] | None = None
    """If there is one, the options start with it, and each task shows them in its own order."""


class ReviewForm(ABC):
    """Says which records need a person, and what that person is asked."""

    def __init__(self, view: RecordView) -> None:
        self.view, self.source = view, view.source

    @property
    def options(self) -> Sequence[str]:
        """Return the labels that a reviewer can choose from."""
        return self.source.labels

    @abstractmethod
    def question(self, record: Record) -> Question:
        """Return what to ask about `record`. The task's `gold` has to read the answer."""

    def is_needed(self, record: Record) -> bool:
        """Return True if a person should look at the row of this `record`."""
        return any(verdict["abstain"] for verdict in self.view.verdicts_in(record))

    def sureness(self, verdict: Record) -> float | None:
        """Return one confidence for `verdict` to sort by and show, or None if it has none."""
        return verdict["calibrated_conf"] or verdict.get("maxprob")
