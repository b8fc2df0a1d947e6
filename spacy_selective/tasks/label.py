"""One of several exclusive labels for a text or a pair."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from spacy.tokens import Doc

from ..calibration.familiar import DEFAULT_UNFAMILIAR
from ..calibration.selector import Decisions
from ..calibration.targets import ANNOTATION_SCORES, annotation_score, difficulty
from ..core.errors import SelectiveError, listed, note, warn
from ..core.header import Request
from ..core.identity import exact_keys
from ..core.labels import NO_LABEL_FITS, label_key, label_text, match_labels
from ..core.numeric import Array, softmax
from ..core.table import Omissions, SignalTable
from ..datasets.audits import without_uncertain
from ..datasets.dataset import MINUS_ONE, Dataset, TextRow
from ..datasets.examples import read_labelled, rejected_rows, text_columns
from ..datasets.gold import Gold, label_column, read_gold
from ..io.marks import UNCERTAIN, sample_of
from ..io.rows import Reader, Rows
from ..measures.intervals import binomial_interval
from ..measures.metrics import share
from ..promises.checking import Trials
from ..promises.policy import Policy
from ..promises.shortlist import Shortlist
from ..reporting.figures import TaskFigures
from ..reporting.kinds import ShortlistFigures
from ..reporting.summary import Case
from ..reporting.wording import Wording
from ..sources.base import Batch, Predictions, Texts
from .base import Graded, Predict, Record, recorded_verdict, with_origin
from .documents import DocumentTask, Judgement
from .label_advice import other_kind_of_model, proposal, warn_if_permuted
from .question import Question


class LabelTask(DocumentTask):
    methods = ("maxprob", "forest", "calib-c", "calib-t", "stacked", "blend")
    words = Wording(
        unit="rows",
        share_right="Accuracy",
        baseline="the model's own score",
        candidates="rows",
        verb="answers",
        column="Answered",
        everything="Answering all",
    )
    without_calibrator = (
        "calibrated_conf is None and the threshold applies to maxprob. Fit one with "
        "`spacy-selective calibrate`."
    )
    unfamiliar = DEFAULT_UNFAMILIAR
    needs_calibrator = False
    refused_options: ClassVar = {"calibrate": {"no_beam": "--no-beam belongs to --spans."}}

    @classmethod
    def wants(cls, request: Request) -> bool:
        return request.spans is None and not request.tags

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

    def require_pairs(self, title: str) -> None:
        if self.source.settings.inputs != "pair":
            raise SelectiveError(
                f"match needs a classifier of pairs, and {title} takes single texts. Calibrate a "
                "pair classifier, such as one that `train` made from labelled pairs."
            )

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
            if advice := other_kind_of_model(labels, unknown, data.inputs):
                raise SelectiveError(f"{data.name}, {data.unit} {rows[0].line}: {advice}")
            raise SelectiveError(
                f"{data.name}, {data.unit} {rows[0].line}: the model has the labels "
                f"{listed(labels)}, and not {listed(unknown)}. If such rows are out of scope, pass "
                f"--unknown-labels wrong. Otherwise: {proposal(labels, data, positions, predict)}"
            )
        return whole

    def grade(self, found: Predictions, data: Dataset, title: str) -> Graded:
        """Rows that are vetoed count as abstained. Those with no known gold do not count."""
        table, labels = self.readable(found, data), self.source.labels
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
        omissions = table.omissions + Omissions(bias=bias)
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

    def trials(self, graded: Graded, decisions: Decisions, data: Dataset) -> dict[str, Trials]:
        if (lists := decisions.shortlists) is None:
            return {}
        table = graded.table
        missed = [gold not in labels for gold, labels in zip(table.gold, lists, strict=True)]
        no_label = np.full(len(table), None)
        trials = Trials(np.array(missed), no_label, table.rows, table.keys, table.groups)
        return {Shortlist.rule: trials}

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        if (lists := decisions.shortlists) is None:
            return []
        holds = ~self.trials(graded, decisions, data)[Shortlist.rule].failed
        sizes, abstained = np.array([*map(len, lists)]), ~decisions.answered
        figures = ShortlistFigures(
            target=decisions.policy.cuts_of(Shortlist.rule)[None].target or 0,
            holds=share(holds),
            holds_interval=binomial_interval(int(holds.sum()), len(holds)),
            size=share(sizes),
            holds_if_abstained=share(holds[abstained]),
            size_if_abstained=share(sizes[abstained]),
        )
        return [figures]

    def record_types(self, verdict: Mapping[str, type], policy: Policy) -> Mapping[str, Any]:
        lists = {"shortlist": [str]} if policy.cuts_of(Shortlist.rule) else {}
        return {**super().record_types(verdict, policy), **lists}

    def judgements(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        table, labels = found.table, found.table.header.labels
        scores = softmax(table.logits) if found.probabilities is None else found.probabilities
        columns = [
            own.tolist()
            for own in (table.predicted, scores, decisions.confidence, decisions.reasons)
        ]
        columns += [table.truncated.tolist(), decisions.shortlists or [None] * len(table)]
        return [
            Judgement(
                labels[top],
                dict(zip(labels, cats, strict=True)),
                cats[top],
                confidence if decisions.is_calibrated else None,
                bool(reason),
                reason,
                cut,
                shortlist=listed and [labels[at] for at in listed],
            )
            for top, cats, confidence, reason, cut, listed in zip(*columns, strict=True)
        ]

    def results(self, batch: Batch, found: Predictions, decisions: Decisions) -> list[Judgement]:
        results = super().results(batch, found, decisions)
        if decisions.shortlists is None:
            return results
        return [own if own.shortlist else replace(own, shortlist=[]) for own in results]

    def recorded(self, fields: Mapping[str, Any]) -> Record | None:
        verdict, label = recorded_verdict(fields), fields.get("predicted")
        is_uncalibrated = verdict and verdict["calibrated_conf"] is None and label not in (None, "")
        return (
            None if not verdict or is_uncalibrated else verdict | {"predicted": label_text(label)}
        )

    @property
    def options(self) -> Sequence[str]:
        """Two labels are as a rule yes and no, of which one always fits."""
        labels = self.source.labels
        has_room = len(labels) > 2 and NO_LABEL_FITS not in map(label_key, labels)
        return (*labels, *[NO_LABEL_FITS] * has_room)

    def question(self, record: Record) -> Question:
        others = sorted(self.options, key=lambda label: -record["cats"].get(label, -1))
        options, top = (
            list(dict.fromkeys([*record.get("shortlist", ()), *others])),
            record["predicted"],
        )
        return Question(options, [top] if top else [], shortlist=record.get("shortlist"))

    def gold_reader(self, rows: Rows, reader: Reader) -> Callable[[TextRow], Gold]:
        texts = text_columns(rows, self.source.settings.inputs, labelled=False)[1]
        column, labels = label_column(rows.columns, texts), self.source.labels
        known = {*map(label_key, labels)}

        def gold_of(row: TextRow) -> Gold:
            if sample_of(row.fields) == UNCERTAIN:
                note(f"The uncertain rows of {rows.name} are no sample, and not in the risk.")
                return Gold()
            try:
                gold = (read_gold([row], column, reader.options.renames) or Gold()).among(labels)
            except SelectiveError as error:
                warn(f"{rows.name} has rows that are left out of the risk. {error}")
                return Gold()
            if not any(gold) and sample_of(row.fields):
                warn(f"{rows.name} has audit rows without an answer, which may hide mistakes.")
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
