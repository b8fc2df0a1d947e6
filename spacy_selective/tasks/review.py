"""What a task asks of a reviewer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from .questions import Question
from .view import Record, RecordView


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
