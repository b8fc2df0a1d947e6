"""What every task is: it reads gold, grades predictions, and writes them to Docs and records."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from spacy.tokens import Doc, Span

from ..calibration.estimator import Estimator
from ..calibration.held_out import Sampling
from ..calibration.mapped import RawMaxProb
from ..calibration.selector import Decisions
from ..core.header import Request
from ..core.table import SignalTable
from ..datasets.dataset import Dataset, TextRow
from ..promises.policy import Policy
from ..reporting.wording import Wording
from ..sources.base import Batch, Predictions, Source
from .gold import GoldReader
from .measures import Graded, Measures
from .review import ReviewForm
from .rules import OptionRules
from .view import Record, RecordView


class Task(ABC):
    """A kind of prediction. Its class methods are needed before any model is loaded."""

    methods: ClassVar[tuple[str, ...]]
    """Names in `METHODS`: the baseline first, and the one that `auto` prefers last."""
    subject: ClassVar[type]
    """What a prediction is about, which says what signals it can have."""
    words: ClassVar[Wording]
    without_calibrator: ClassVar[str]
    """What becomes of predictions until one is fitted, and how to get one."""
    unfamiliar: ClassVar[float]
    """The default share of ordinary rows that may be turned away. 0 if it has no such check."""
    needs_calibrator: ClassVar[bool]
    """To be evaluated."""
    uncalibrated: ClassVar[Estimator] = RawMaxProb()
    """The confidence until a calibrator is fitted."""
    annotates: ClassVar[type[Doc] | type[Span]]
    """The spaCy object that carries a verdict."""
    judges_every_row: ClassVar[bool]
    """False if an ordinary row can have no prediction at all."""
    sampling: ClassVar[Sampling]
    rules: ClassVar[OptionRules]
    gold: ClassVar[GoldReader]
    interfaces: ClassVar[tuple[type[RecordView], type[Measures], type[ReviewForm]]]
    """The classes of its `view`, its `measures` and its `review`."""

    def __init__(self, source: Source) -> None:
        view, measures, review = self.interfaces
        self.source, self.view, self.measures = source, view(source), measures(source)
        self.review = review(self.view)

    @classmethod
    @abstractmethod
    def wants(cls, request: Request) -> bool: ...

    @abstractmethod
    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """`title` names the model in messages."""

    def units(self, table: SignalTable) -> SignalTable:
        """The source's table as the selector takes it, with a row for each thing to decide."""
        return table

    @abstractmethod
    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Any]:
        """One for each row of the batch: what the component's `predict` returns."""

    @abstractmethod
    def annotate(self, docs: Sequence[Doc], results: Sequence[Any]) -> None: ...

    @abstractmethod
    def records(self, batch: Batch, results: Sequence[Any]) -> list[Record]: ...

    @abstractmethod
    def schema(self, verdict: Mapping[str, type], policy: Policy) -> Mapping[str, Any]:
        """Of a record's fields: a built-in type, a dict of such, or a list that holds one."""

    def as_written(self, record: Record, row: TextRow | None = None) -> Record:
        """As the user gets it, beside this row's own fields if there is one."""
        return record


class HidesText(ABC):
    """A task whose policy can include a mask."""

    @abstractmethod
    def safe_fields(self, policy: Policy) -> tuple[str, ...]:
        """Return the fields of a record that are safe to share, or none if `policy` has no mask."""


def with_origin(table: SignalTable, data: Dataset, **graded: Any) -> SignalTable:
    """With what is known of the row that each prediction is about."""
    rows = table.rows
    origin = {"keys": data.keys[rows], "groups": data.groups[rows], "sampled": data.sampled[rows]}
    return replace(
        table, provenance=data.provenance, **{"omissions": data.omissions, **origin, **graded}
    )
