"""What a task measures on a labelled file, for reports and annotation files."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ..calibration.selector import Decisions
from ..core.errors import clipped
from ..core.numeric import Array
from ..core.table import SignalTable
from ..core.words import ScoredWords
from ..datasets.dataset import Dataset
from ..io.columns import cell
from ..promises.checking import Trials
from ..promises.policy import Policy
from ..reporting.evaluation import LeftForPeople
from ..reporting.figures import Section, TaskFigures
from ..reporting.summary import Case
from ..sources.base import Source, Texts
from .view import Record

Rerun = Callable[[Texts], tuple[Doc, Any]]
"""Runs the pipeline on a row, and returns its Doc and its result."""


@dataclass(frozen=True)
class Graded:
    """The predictions for a labelled file, compared with its gold."""

    table: SignalTable
    """The predictions that could be judged, with their gold."""
    unanswered: Array = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    """Rows that have no prediction in the table, and count as abstained."""
    unjudged: Counter[str] = field(default_factory=Counter)
    """By label, the predictions that count for nothing."""
    gold_counts: Array | None = None
    """(rows, labels): how much there was to find, for a task that has a recall."""
    words: Sequence[ScoredWords] = ()
    unscored: Array = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    """The row of each text or span that got no confidence."""


def row_name(fields: Mapping[str, Any], place: str) -> str:
    """Return how a report names the row with these `fields`: by any `id`, and then its `place`."""
    name = cell(fields, "id")
    return place if name in (None, "") else f"id {clipped(str(name), 80)} ({place})"


class Measures(ABC):
    """Turns graded predictions into what `evaluate` and `annotate` write."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    @abstractmethod
    def title(self) -> str:
        """Return the task's name in metrics.json."""

    def counted(self, table: SignalTable, decisions: Decisions) -> tuple[Array, Array]:
        """Return masks of the rows of `table` that count, and that rankings are compared on."""
        return np.ones(len(table), dtype=bool), np.ones(len(table), dtype=bool)

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        """Return the metrics of `data` that only this task has. `graded` holds its `units`."""
        return []

    def left_for_people(self, graded: Graded, decisions: Decisions, data: Dataset) -> LeftForPeople:
        """Count the rows of `data` that have anything that abstains. `graded` holds its `units`."""
        left = int((~decisions.answered).sum()) + len(graded.unanswered)
        return LeftForPeople(left, len(graded.table) + len(graded.unanswered))

    def confused_labels(self, table: SignalTable, data: Dataset) -> Iterator[tuple[int, str]]:
        """Yield the position of each wrong prediction in `table` with the label that was right."""
        for n in np.flatnonzero(~table.correct & (table.gold >= 0)).tolist():
            yield n, table.header.labels[table.gold[n]]

    def on_fitting(self, policy: Policy, before: Policy | None) -> tuple[list[str], list[Section]]:
        """Return further sentences and tables for the summary of a command that set `policy`.

        `before` is the earlier policy, if only the cuts were moved.
        """
        return [], []

    def trials(self, graded: Graded, decisions: Decisions, data: Dataset) -> dict[str, Trials]:
        """Return, by rule, the outcomes on `data` that test this task's further promises."""
        return {}

    def facets(self, table: SignalTable) -> dict[str, Array]:
        """Return, by name, further columns of `table` that the metrics are broken down by."""
        return {}

    @abstractmethod
    def mistakes(self, table: SignalTable, data: Dataset, rerun: Rerun) -> list[Case]:
        """Return the report's case for each wrong prediction in `table`, a part of `data`."""

    @abstractmethod
    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        """Return the graded `table` to store, and each of its rows as people are to read it."""
