"""The base of the tasks whose result is about a whole text or pair."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from spacy.tokens import Doc

from ..calibration.selector import Decider, Decisions
from ..core.errors import SelectiveError, warn
from ..core.labels import label_text
from ..core.table import Omissions, SignalTable
from ..datasets.dataset import Dataset
from ..sources.base import Batch, Predictions
from ..sources.labelled import NO_ANSWER, LabelSource
from .base import Task
from .cats import CatsReader
from .extensions import DOC_ATTRIBUTES, require_ours, set_judgement
from .view import Record, RecordView

_ALWAYS = ("predicted", "cats", *DOC_ATTRIBUTES[1:])
_ONLY_IF_GIVEN = ("tags", "shortlist")


@dataclass(frozen=True, eq=False)
class Judgement(Mapping[str, Any]):
    """What `score_pairs` returns: the Doc attributes and `cats`, as attributes or as keys.

    A row that could not be scored has None for its label and scores, and empty `cats`. `tags` and
    `shortlist` are keys only where the pipeline gives them.
    """

    predicted: str | None
    cats: dict[str, float]
    maxprob: float | None
    calibrated_conf: float | None
    abstain: bool
    abstain_reason: str | None
    truncated: bool
    tags: dict[str, dict[str, Any]] | None = None
    shortlist: list[str] | None = None
    more: Mapping[str, Any] = field(default_factory=dict)
    """Values that only some pipelines give, such as `stage`. Each is an attribute and a key."""

    def adding(self, **values: Any) -> "Judgement":
        """Return a copy that also has these `values`."""
        return replace(self, more={**self.more, **values})

    def __getattr__(self, name: str) -> Any:
        if name not in (more := vars(self).get("more", ())):
            raise AttributeError(f"this Judgement has no {name}")
        return more[name]

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    @cached_property
    def _values(self) -> dict[str, Any]:
        return self.to_dict()

    def to_dict(self) -> dict[str, Any]:
        """Return its keys and values as a new dict."""
        values = {name: getattr(self, name) for name in _ALWAYS}
        given = {
            name: value for name in _ONLY_IF_GIVEN if (value := getattr(self, name)) is not None
        }
        return {**values, **given, **self.more}

    def __len__(self) -> int:
        return len(self._values)


class DocumentTask(Task):
    """A task with one `Judgement` for each row."""

    annotates, judges_every_row = Doc, True
    source: LabelSource
    cats: ClassVar[CatsReader]

    @abstractmethod
    def judgements(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        """Return a judgement for each row of the table in `found`, which is not empty."""

    def unscored(self, fault: str, truncated: bool) -> Judgement:
        """Return the judgement of a row that has no scores because of `fault`."""
        return Judgement(None, {}, None, None, True, fault, truncated)

    def readable(self, found: Predictions, data: Dataset) -> SignalTable:
        """Return the table without the rows that are vetoed, which count as abstained.

        Its omissions are those of the data, with counts of the truncated and the unanswered rows.
        """
        table = found.table
        count = int(table.truncated[~data.is_uncertain[table.rows]].sum()) if len(table) else 0
        silent = [entry.row for entry in found.unscored if entry.reason == NO_ANSWER]
        if not len(table := table.take(~table.vetoes.astype(bool))):
            cause = "the annotator gave no usable label" if silent else "all are empty or too long"
            raise SelectiveError(f"No row of {data.name} could be scored: {cause}.")
        cut = Omissions(truncated=count, answers_truncated=bool(table.truncated.any()))
        if silent:
            warn(
                f"{data.name}: the annotator gave no usable label for {len(silent):,} of "
                f"{len(data):,} rows, which abstain as no_answer."
            )
            is_sampled = ~data.is_uncertain
            cut += Omissions(texts=int(is_sampled.sum()), silent=int(is_sampled[silent].sum()))
        return replace(table, omissions=data.omissions + cut)

    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        results, shortened = {}, batch.shortened if found.unscored else ()
        for row, fault, *_ in found.unscored:
            self.source.advise_on(fault)
            results[row] = self.unscored(fault, bool(shortened[row]))
        if len(found.table):
            judged = self.judgements(batch, found, decisions)
            results |= zip(found.table.rows.tolist(), judged, strict=True)
        return [results[row] for row in range(len(batch))]

    def annotate(self, docs: Sequence[Doc], results: Sequence[Judgement]) -> None:
        records = [judgement.to_dict() for judgement in results]
        require_ours(Doc, {name for values in records for name in values} - {*_ALWAYS})
        for doc, values in zip(docs, records, strict=True):
            del values["cats"]
            set_judgement(doc, self.source.name, values)

    def records(self, batch: Batch, results: Sequence[Judgement]) -> list[Record]:
        return [judgement.to_dict() for judgement in results]

    def schema(self, verdict: Mapping[str, type], decider: Decider) -> Mapping[str, Any]:
        scores = {"cats": dict.fromkeys(self.source.labels, float), "maxprob": float}
        return {"predicted": str, **scores, **verdict, "truncated": bool}


class DocumentView(RecordView):
    """Reads records that are themselves their only verdict."""

    def position_of(self, verdict: Record) -> int | None:
        return _positions(self.source.labels).get(verdict["predicted"])


@lru_cache(maxsize=4)
def _positions(labels: tuple[str, ...]) -> dict[str, int]:
    return {name: n for n, label in enumerate(labels) for name in (label_text(label), label)}
