"""One of several exclusive labels for a text or a pair."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from spacy.tokens import Doc

from ..calibration.familiar import DEFAULT_UNFAMILIAR
from ..calibration.selector import Decisions
from ..calibration.targets import ANNOTATION_SCORES, annotation_score, difficulty
from ..core.errors import SelectiveError, listed, warn
from ..core.header import Request
from ..core.identity import exact_keys
from ..core.labels import NO_LABEL_FITS, label_key, label_text, match_labels
from ..core.numeric import Array, softmax
from ..core.table import Omissions, SignalTable
from ..data.audits import without_uncertain
from ..data.dataset import MINUS_ONE, Dataset, TextRow
from ..data.examples import read_labelled, rejected_rows, text_columns
from ..data.gold import Gold, label_column, read_gold
from ..data.marks import UNCERTAIN, sample_of
from ..data.review_files import Question
from ..data.rows import Reader, Rows
from ..evaluation.summary import Case
from ..sources.base import Batch, Predictions, Texts
from ..sources.labelled import LabelSource
from .base import Graded, Predict, Record, Task, recorded_verdict, with_origin
from .extensions import DOC_ATTRIBUTES, require_ours, set_judgement
from .label_advice import proposal, warn_if_permuted


@dataclass(frozen=True, eq=False)
class Judgement(Mapping[str, Any]):
    """What `score_pairs` returns: the Doc attributes and `cats`, as attributes or as keys.

    A row that could not be scored has None for its label and scores, and empty `cats`.
    """

    predicted: str | None
    cats: dict[str, float]
    maxprob: float | None
    calibrated_conf: float | None
    abstain: bool
    abstain_reason: str | None
    truncated: bool

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(fields(self))


class LabelTask(Task):
    methods = ("maxprob", "forest", "calib-c", "calib-t", "stacked", "blend")
    subject = str
    words: ClassVar = {
        "unit": "rows",
        "share_right": "Accuracy",
        "baseline": "the model's own score",
    }
    without_calibrator = (
        "calibrated_conf is None and the threshold applies to maxprob. Fit one with "
        "`spacy-selective calibrate`."
    )
    unfamiliar = DEFAULT_UNFAMILIAR
    needs_calibrator = False
    refused_options: ClassVar = {"calibrate": {"no_beam": "--no-beam belongs to --spans."}}
    source: LabelSource

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.spans is None

    @classmethod
    def read_gold(
        cls, reader: Reader, data: Any, request: Request, split_by: str | None
    ) -> Dataset:
        return read_labelled(reader, data, request.inputs, split_by, for_model=True)

    @classmethod
    def to_calibrate(cls, data: Dataset) -> Dataset:
        data = data.scorable()
        if len(golds := {example.gold for example in without_uncertain(data).examples}) < 2:
            (gold,) = golds
            label = gold.label or f"{gold.rejected} rejected"
            raise SelectiveError(
                f"Every row of {data.name} has the label {label}, which would teach the calibrator "
                "to distrust all others. Give a sample with the usual mix of labels."
            )
        return data

    @property
    def title(self) -> str:
        return self.source.settings.inputs

    def check_gold(self, data: Dataset, predict: Predict) -> Dataset:
        labels = self.source.labels
        whole = data.for_labels(labels)
        data = whole.take(~whole.is_uncertain & [not ex.fits_no_label for ex in whole.examples])
        data = data.among(labels)
        named = [example.label or example.rejected for example in data.examples]
        positions = match_labels(filter(None, named), labels)
        if unknown := sorted(name for name, at in positions.items() if at is None):
            rows = [row for row, name in zip(data.examples, named, strict=True) if name in unknown]
            if data.unknown_is_wrong:
                warn(
                    f"{data.name}: {len(rows)} of {len(data)} rows have a label that the model "
                    f"lacks ({listed(unknown, 5)}). Each is a mistake if it is answered."
                )
                return whole
            raise SelectiveError(
                f"{data.name}, {data.unit} {rows[0].line}: the model has the labels "
                f"{listed(labels)}, and not {listed(unknown)}. If such rows are out of scope, pass "
                f"--unknown-labels wrong. Otherwise: {proposal(labels, data, positions, predict)}"
            )
        return whole

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """Rows that are vetoed count as abstained. Those with no known gold do not count."""
        table, labels = found.table, self.source.labels
        if len(table.vetoes):
            table = table.take(~table.vetoes.astype(bool))
        if not len(table):
            raise SelectiveError(
                f"No row of {data.name} could be scored: all are empty or too long."
            )
        unanswered = np.setdiff1d(np.arange(len(data)), table.rows)
        gold = data.positions(labels)[table.rows]
        judged = gold >= 0
        for at in np.flatnonzero(~judged):
            verdict = data.examples[table.rows[at]].gold.confirms(labels[table.predicted[at]])
            judged[at] = verdict is not None
        if bias := rejected_rows(data.name, int((~judged & ~data.is_uncertain[table.rows]).sum())):
            if not judged.any():
                raise SelectiveError(f"No row can be judged: {bias}")
            warn(f"{data.name}: {(~judged).sum()} rejects with no known gold label are skipped.")
        omissions = data.omissions + Omissions(bias=bias)
        correct = table.predicted == gold
        table = with_origin(table, data, gold=gold, correct=correct, omissions=omissions).take(
            judged
        )
        if (table.gold >= 0).all() and not table.is_uncertain.all():
            warn_if_permuted(table.take(~table.is_uncertain), data.name)
        return Graded(table, unanswered)

    def annotation_rows(
        self, table: SignalTable, data: Dataset
    ) -> tuple[SignalTable, list[Record]]:
        examples, maxprob = [data.examples[row] for row in table.rows], table.maxprob
        gold_probs = self._gold_probabilities(table, [example.texts for example in examples])
        columns = {"maxprob": maxprob, "difficulty": difficulty(gold_probs)}
        for name in ANNOTATION_SCORES:
            columns[name] = annotation_score(name, maxprob, gold_probs, table.correct)
        labels = (*table.header.labels, None)  # An unknown gold label has the position -1.
        return replace(table, gold_probs=gold_probs), [
            data.plain_row(example)
            | {"label": labels[table.gold[at]]}
            | {name: float(column[at]) for name, column in columns.items()}
            for at, example in enumerate(examples)
        ]

    def _gold_probabilities(self, table: SignalTable, texts: Sequence[Texts]) -> Array:
        """(n, epochs). A row that was not watched in training has the final model's in each."""
        # Where the prediction was rejected, the runner-up stands in for the unknown gold label.
        runner_up = np.argsort(-table.logits, axis=1, kind="stable")[:, 1]
        gold, history = np.where(table.gold < 0, runner_up, table.gold), self.source.history
        final = softmax(table.logits)[np.arange(len(table)), gold]
        places = history.find(exact_keys(texts))
        watched = places >= 0
        if not watched.all():
            warn(
                f"{(~watched).sum()} of {len(table)} rows have no training history, so their "
                "difficulty comes from the final model alone (E = 1). Only --method forest reads "
                "it. `train` records it for its held-out rows, and --checkpoints recovers it."
            )
        if not watched.any():
            return np.asarray(final[:, None])
        by_output = history.probabilities[places[watched]]
        names = np.array(table.header.labels)[gold[watched], None]
        is_gold = np.array(self.source.output_labels) == names
        probabilities = np.repeat(final[:, None], by_output.shape[1], axis=1)
        probabilities[watched] = (by_output * is_gold[:, None]).sum(axis=2)
        return probabilities

    def mistakes(
        self, table: SignalTable, data: Dataset, rerun: Callable[[Texts], tuple[Doc, Any]]
    ) -> list[Case]:
        labels = table.header.labels
        rows = [row.gold.among(labels) for row in map(data.examples.__getitem__, table.rows)]
        return [
            Case(data.texts_at(row), labels[own], gold.label or f"not {labels[own]}")
            for row, own, gold in zip(table.rows, table.predicted, rows, strict=True)
        ]

    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        table, labels, shortened = found.table, found.table.header.labels, batch.shortened
        results = {}
        for row, fault, *_ in found.unscored:
            self.source.advise_on(fault)
            results[row] = Judgement(None, {}, None, None, True, fault, bool(shortened[row]))
        if len(table):
            scores = softmax(table.logits) if found.probabilities is None else found.probabilities
            truncated = shortened[table.rows] if found.truncated is None else found.truncated
            columns = (table.rows, table.predicted, scores, decisions.confidence, decisions.reasons)
            lists = [column.tolist() for column in (*columns, truncated)]
            for row, top, cats, confidence, reason, cut in zip(*lists, strict=True):
                calibrated = confidence if decisions.is_calibrated else None
                by_label = dict(zip(labels, cats, strict=True))
                results[row] = Judgement(
                    labels[top], by_label, cats[top], calibrated, bool(reason), reason, cut
                )
        return [results[row] for row in range(len(batch))]

    def set_annotations(self, docs: Sequence[Doc], results: Sequence[Judgement]) -> None:
        require_ours(Doc)
        for doc, judgement in zip(docs, results, strict=True):
            set_judgement(doc, self.source.name, {name: judgement[name] for name in DOC_ATTRIBUTES})

    def records(self, batch: Batch, results: Sequence[Judgement]) -> list[Record]:
        return [dict(judgement) for judgement in results]

    def record_types(self, verdict: Mapping[str, type]) -> Mapping[str, Any]:
        scores = {"cats": dict.fromkeys(self.source.labels, float), "maxprob": float}
        return {"predicted": str, **scores, **verdict, "truncated": bool}

    def recorded(self, fields: Mapping[str, Any]) -> Record | None:
        verdict, label = recorded_verdict(fields), fields.get("predicted")
        is_uncalibrated = verdict and verdict["calibrated_conf"] is None and label not in (None, "")
        return (
            None if not verdict or is_uncalibrated else verdict | {"predicted": label_text(label)}
        )

    def position_of(self, verdict: Record) -> int | None:
        return _positions(self.source.labels).get(verdict["predicted"])

    @property
    def options(self) -> Sequence[str]:
        """Two labels are as a rule yes and no, of which one always fits."""
        labels = self.source.labels
        has_room = len(labels) > 2 and NO_LABEL_FITS not in map(label_key, labels)
        return (*labels, *[NO_LABEL_FITS] * has_room)

    def question(self, record: Record) -> Question:
        options = sorted(self.options, key=lambda label: -record["cats"].get(label, -1))
        return Question(options, [record["predicted"]] if record["predicted"] else [])

    def gold_reader(self, rows: Rows, reader: Reader) -> Callable[[TextRow], Gold]:
        texts = text_columns(rows, self.source.settings.inputs, labelled=False)[1]
        column, labels = label_column(rows.columns, texts), self.source.labels
        known = {*map(label_key, labels)}

        def gold_of(row: TextRow) -> Gold:
            if sample_of(row.fields) == UNCERTAIN:
                warn(f"The uncertain rows of {rows.name} are no sample, and not in the risk.")
                return Gold()
            try:
                gold = (read_gold([row], column, reader.options.renames) or Gold()).among(labels)
            except SelectiveError as error:
                warn(f"{rows.name} has rows that are left out of the risk. {error}")
                return Gold()
            name = label_key(gold.label or gold.rejected)
            if not any(gold) or name in known or (name == NO_LABEL_FITS and sample_of(row.fields)):
                return gold
            number = label_key(row.as_given.get(column.name))  # Of a class that was given its name.
            if number in known and gold.label:
                return Gold(number)
            if name != MINUS_ONE:
                warn(
                    f"{rows.name} has labels other than {listed(labels)}. Those rows are left out "
                    "of the risk. `evaluate --unknown-labels wrong` counts them as mistakes, and "
                    "--label-map renames them."
                )
            return Gold()

        return gold_of


@lru_cache(maxsize=4)
def _positions(labels: tuple[str, ...]) -> dict[str, int]:
    return {name: at for at, own in enumerate(labels) for name in (label_text(own), own)}
