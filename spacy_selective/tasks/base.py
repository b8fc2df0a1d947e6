"""What every task is: it reads gold, grades predictions, and writes them to Docs and records."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from spacy.tokens import Doc, Span

from ..calibration.estimator import Estimator
from ..calibration.mapped import RawMaxProb
from ..calibration.selector import Decisions
from ..core.errors import SelectiveError, require_choice
from ..core.header import Request
from ..core.labels import label_key
from ..core.numeric import Array
from ..core.table import SignalTable
from ..core.words import ScoredWords
from ..datasets.dataset import Dataset, TextRow
from ..datasets.gold import Gold
from ..io.rows import Reader, Rows
from ..promises.checking import Trials
from ..promises.policy import Policy
from ..reporting.figures import TaskFigures
from ..reporting.summary import Case
from ..reporting.wording import Wording
from ..sources.base import Batch, Predictions, Source, Texts
from .question import Question

Record = dict[str, Any]
"""The fields that `apply` adds to a row."""
Predict = Callable[[Sequence[Texts]], Predictions]

_FOR_SPANS = ("min_recall", "unjudged")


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
    refused_options: ClassVar[Mapping[str, Mapping[str, str]]]
    """By command, the keywords that mean nothing for this task, each with its message."""
    uncalibrated: ClassVar[Estimator] = RawMaxProb()
    """The confidence until a calibrator is fitted."""
    least_threshold: ClassVar[float] = -1.0

    def __init__(self, source: Source) -> None:
        self.source = source

    @classmethod
    @abstractmethod
    def wants(cls, request: Request) -> bool: ...

    @classmethod
    @abstractmethod
    def read_gold(
        cls, reader: Reader, data: Any, request: Request, split_by: str | None
    ) -> Dataset:
        """One labelled file, with every row that `evaluate` should count."""

    @classmethod
    def to_calibrate(cls, data: Dataset) -> Dataset:
        """The rows that a calibrator can learn from. Refuses data that would mislead it."""
        return data

    @classmethod
    def with_unknown_labels(cls, data: Dataset, choice: str) -> Dataset:
        require_choice("--unknown-labels", choice, ("refuse", "wrong"))
        cls.refuse_options("any", ["unknown_labels"] if choice == "wrong" else [])
        return replace(data, unknown_is_wrong=choice == "wrong")

    @classmethod
    def refuse_options(cls, command: str, given: Iterable[str]) -> None:
        for name in given:
            if message := cls.refused_options.get(command, {}).get(name):
                raise SelectiveError(message)
            if name in _FOR_SPANS and cls.subject is not Span:
                flag = name.replace("_", "-")
                raise SelectiveError(f"--{flag} is for spans. Calibrate with --spans ents.")

    @classmethod
    def check_threshold(cls, threshold: float | None) -> None:
        if threshold is not None and threshold < cls.least_threshold:
            raise SelectiveError(
                f"The threshold is {threshold:g}. A tag is yes above it and no under one minus it, "
                f"so it must be at least {cls.least_threshold:g}, at which none abstains."
            )

    @property
    @abstractmethod
    def title(self) -> str:
        """Its name in metrics.json."""

    def require_pairs(self, title: str) -> None:
        """Refuse unless a record is one label for a pair."""
        raise SelectiveError(
            f"match needs a classifier that gives one label to a pair of texts, and {title} is "
            "none. Calibrate a pair classifier, such as one that `train` made from labelled pairs."
        )

    def check_gold(self, data: Dataset, predict: Predict) -> Dataset:
        """As the source's labels have it read. Refuses gold that does not fit them."""
        return data

    def check_to_fit(self, data: Dataset, wanted: Sequence[int]) -> None:  # noqa: B027
        """Say what a calibrator could not learn. `wanted` labels are to get their own threshold."""

    @abstractmethod
    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """`title` names the model in messages."""

    def predictions(self, table: SignalTable) -> SignalTable:
        """The source's table as the selector takes it, with a row for each thing to decide."""
        return table

    def counted(self, table: SignalTable, decisions: Decisions) -> tuple[Array, Array]:
        """Which predictions `evaluate` counts, and on which it compares the rankings."""
        return np.ones(len(table), dtype=bool), np.ones(len(table), dtype=bool)

    def outcome_codes(self, decisions: Decisions) -> Array:
        """Return a number for each prediction that differs between its possible decisions."""
        return decisions.answered

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        """Return further metrics of a file. The graded table is that of `predictions`."""
        return []

    def trials(self, graded: Graded, decisions: Decisions, data: Dataset) -> dict[str, Trials]:
        """Return, by their rule, what the promises that only this task makes are tested on."""
        return {}

    def prepare(self, policy: Policy) -> None:  # noqa: B027
        """Set the source up for what this policy needs."""

    def safe_fields(self, policy: Policy) -> tuple[str, ...]:
        """Return the fields of a record that are safe to share, if the policy hides text."""
        return ()

    @abstractmethod
    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        """Each prediction as the annotation file shows it to people, and the table to store."""

    @abstractmethod
    def mistakes(
        self, table: SignalTable, data: Dataset, rerun: Callable[[Texts], tuple[Doc, Any]]
    ) -> list[Case]:
        """These wrong predictions, for the report. `rerun` gives a row's Doc and its result."""

    def facets(self, table: SignalTable) -> dict[str, Array]:
        """Besides the label, what the metrics are broken down by."""
        return {}

    @abstractmethod
    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Any]:
        """One for each row of the batch: what the component's `predict` returns."""

    @abstractmethod
    def set_annotations(self, docs: Sequence[Doc], results: Sequence[Any]) -> None: ...

    @abstractmethod
    def records(self, batch: Batch, results: Sequence[Any]) -> list[Record]: ...

    @abstractmethod
    def record_types(self, verdict: Mapping[str, type], policy: Policy) -> Mapping[str, Any]:
        """Of a record's fields: a built-in type, a dict of such, or a list that holds one."""

    def verdicts_in(self, record: Record) -> Sequence[Record]:
        """The parts of a record that each have `calibrated_conf`, `abstain` and its reason."""
        return [record]

    def parts_of(self, verdict: Record) -> Sequence[Record]:
        """The predictions that explain it, the one that matters most first."""
        return [verdict]

    def watched(self, record: Record) -> Sequence[Record]:
        """Those of its predictions that are like the selector's `sample.watched`."""
        return self.verdicts_in(record)

    def sureness(self, verdict: Record) -> float | None:
        """One number to sort by, and to show."""
        return verdict["calibrated_conf"] or verdict.get("maxprob")

    def caption(self, verdict: Record) -> str:
        return str(verdict.get("predicted") or verdict.get("label"))

    def outcomes_in(self, record: Record) -> Mapping[str, bool]:
        """What `apply` should count besides answers, each to follow "this row has"."""
        return {}

    def counts_for_coverage(self, verdict: Record) -> bool:
        return True

    def needs_review(self, record: Record) -> bool:
        return any(verdict["abstain"] for verdict in self.verdicts_in(record))

    def as_written(self, record: Record, row: TextRow | None = None) -> Record:
        """As the user gets it, beside this row's own fields if there is one."""
        return record

    @abstractmethod
    def recorded(self, fields: Mapping[str, Any]) -> Record | None:
        """Enough of the record for `verdicts_in`, from a row that `apply` wrote in any format."""

    @abstractmethod
    def position_of(self, verdict: Record) -> int | None:
        """Of its label among the source's."""

    @property
    def options(self) -> Sequence[str]:
        """What a reviewer can choose from."""
        return self.source.labels

    @abstractmethod
    def question(self, record: Record) -> Question:
        """For a reviewer. `read_gold` has to read the answer."""

    def gold_reader(self, rows: Rows, reader: Reader) -> Callable[[TextRow], Gold]:
        """For `apply --label`."""
        raise NotImplementedError


def recorded_verdict(fields: Mapping[str, Any]) -> Record | None:
    """A table has them all as text."""
    try:
        reason, confidence = fields["abstain_reason"] or None, fields["calibrated_conf"]
        confidence = float(confidence) if confidence not in (None, "") else None
        abstains = label_key(fields["abstain"]) == "1"
    except (KeyError, TypeError, ValueError):
        return None
    if abstains != bool(reason) or not 0 <= (confidence or 0) <= 1:
        return None
    return {"calibrated_conf": confidence, "abstain": abstains, "abstain_reason": reason}


def with_origin(table: SignalTable, data: Dataset, **graded: Any) -> SignalTable:
    """With what is known of the row that each prediction is about."""
    rows = table.rows
    origin = {"keys": data.keys[rows], "groups": data.groups[rows], "sampled": data.sampled[rows]}
    return replace(
        table, provenance=data.provenance, **{"omissions": data.omissions, **origin, **graded}
    )
