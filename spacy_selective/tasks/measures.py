"""What a task measures on a labelled file, for reports and annotation files."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ..calibration.selector import Decisions
from ..core.numeric import Array
from ..core.table import SignalTable
from ..core.words import ScoredWords
from ..datasets.dataset import Dataset
from ..promises.checking import Trials
from ..reporting.figures import TaskFigures
from ..reporting.summary import Case
from ..sources.base import Source, Texts
from .view import Record

Rerun = Callable[[Texts], tuple[Doc, Any]]
"""Runs the pipeline on a row, and returns its Doc and its result."""


@dataclass(frozen=True)
class Graded:
    """A labelled file under a source."""

    table: SignalTable
    """The predictions that could be judged, with their gold."""
    unanswered: Array = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    """Rows that have no prediction in the table, and count as abstained."""
    unjudged: Counter[str] = field(default_factory=Counter)
    """By label, the predictions that count for nothing."""
    gold_counts: Array | None = None
    """(rows, labels): how much there was to find, for a task that has a recall."""
    words: Sequence[ScoredWords] = ()


class Measures(ABC):
    """Turns graded predictions into what `evaluate` and `annotate` write."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    @abstractmethod
    def title(self) -> str:
        """Its name in metrics.json."""

    def counted(self, table: SignalTable, decisions: Decisions) -> tuple[Array, Array]:
        """Which predictions `evaluate` counts, and on which it compares the rankings."""
        return np.ones(len(table), dtype=bool), np.ones(len(table), dtype=bool)

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        """Return further metrics of a file. The graded table is that of `predictions`."""
        return []

    def trials(self, graded: Graded, decisions: Decisions, data: Dataset) -> dict[str, Trials]:
        """Return, by their rule, what the promises that only this task makes are tested on."""
        return {}

    def facets(self, table: SignalTable) -> dict[str, Array]:
        """Besides the label, what the metrics are broken down by."""
        return {}

    @abstractmethod
    def mistakes(self, table: SignalTable, data: Dataset, rerun: Rerun) -> list[Case]:
        """These wrong predictions, for the report. `rerun` gives a row's Doc and its result."""

    @abstractmethod
    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        """Each prediction as the annotation file shows it to people, and the table to store."""
