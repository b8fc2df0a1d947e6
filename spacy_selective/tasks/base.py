"""The interface of a task, which grades predictions and writes them to Docs and records."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from spacy.tokens import Doc, Span

from ..calibration.estimator import Estimator
from ..calibration.held_out import Sampling
from ..calibration.mapped import RawMaxProb
from ..calibration.selector import Decider, Decisions
from ..core.header import Request
from ..core.table import SignalTable
from ..datasets.dataset import Dataset, TextRow
from ..promises.policy import Policy
from ..reporting.wording import Wording
from ..signals.kinds import Signals
from ..sources.base import Batch, Predictions, Source
from .gold import GoldReader
from .measures import Graded, Measures
from .review import ReviewForm
from .rules import OptionRules
from .view import Record, RecordView


class Task(ABC):
    """A kind of prediction: one label, tags or spans.

    Its class attributes serve before any model is loaded. What only some commands need is in the
    smaller interfaces `rules`, `gold`, `view`, `measures` and `review`.
    """

    methods: ClassVar[tuple[str, ...]]
    """Names in `METHODS`: the baseline first, and the one that `auto` prefers last."""
    signals: ClassVar[Signals]
    """The kinds of signal that are offered for its predictions."""
    words: ClassVar[Wording]
    without_calibrator: ClassVar[str]
    """What becomes of predictions until one is fitted, and how to get one."""
    unfamiliar: ClassVar[float]
    """The default share of ordinary rows that may be turned away. 0 if it has no such check."""
    needs_calibrator: ClassVar[bool]
    """Whether `evaluate` refuses a pipeline that has none."""
    uncalibrated: ClassVar[Estimator] = RawMaxProb()
    """The confidence until a calibrator is fitted."""
    annotates: ClassVar[type[Doc] | type[Span]]
    """The spaCy object that carries a verdict."""
    judges_every_row: ClassVar[bool]
    """False if an ordinary row can have no prediction at all."""
    traffic_spans: ClassVar[str | None] = None
    """The spans that a reader of unlabelled rows looks for, so that it takes CoNLL files too."""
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
    def wants(cls, request: Request) -> bool:
        """Return True if this is the task for `request`."""

    @abstractmethod
    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """Compare the predictions `found` for `data` with its gold, and return them graded.

        Raises SelectiveError, which calls the model `title`, if none can be judged.
        """

    def units(self, table: SignalTable) -> SignalTable:
        """Return the source's `table` with one row for each thing that the selector decides."""
        return table

    @abstractmethod
    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Any]:
        """Return what the component's `predict` gives for each row of `batch`.

        `decisions` goes row for row with the `units` of the table in `found`.
        """

    @abstractmethod
    def annotate(self, docs: Sequence[Doc], results: Sequence[Any]) -> None:
        """Write each of `results` to the extension attributes of its Doc in `docs`."""

    @abstractmethod
    def records(self, batch: Batch, results: Sequence[Any]) -> list[Record]:
        """Return the `results` for `batch` as plain values, one record for each row."""

    @abstractmethod
    def schema(self, verdict: Mapping[str, type], decider: Decider) -> Mapping[str, Any]:
        """Return the type of each field of a record that `decider` decides.

        A type is a built-in one, a dict of types, or a list that holds one. `verdict` has the types
        of the fields that every verdict shares.
        """

    def as_written(self, record: Record, row: TextRow | None = None) -> Record:
        """Return `record` as the user gets it, beside the fields of `row` if there is one."""
        return record


class HidesText(ABC):
    """A task whose policy can include a mask."""

    @abstractmethod
    def safe_fields(self, policy: Policy) -> tuple[str, ...]:
        """Return the fields of a record that are safe to share, or none if `policy` has no mask."""

    @abstractmethod
    def refusal(self, policy: Policy) -> str | None:
        """Return why the mask of `policy` may not redact and how to mend that, or None."""

    @abstractmethod
    def with_placeholders(self, record: Record, text: str) -> Record:
        """Return the `record` of `text`, with placeholders for blocks in its redacted text."""


def with_origin(table: SignalTable, data: Dataset, **graded: Any) -> SignalTable:
    """Return `table` with the keys and groups of its rows in `data`, and the `graded` fields."""
    rows = table.rows
    origin = {"keys": data.keys[rows], "groups": data.groups[rows], "sampled": data.sampled[rows]}
    return replace(
        table, provenance=data.provenance, **{"omissions": data.omissions, **origin, **graded}
    )
