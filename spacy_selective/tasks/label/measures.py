"""What is measured of exclusive labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...calibration.selector import Decisions
from ...calibration.targets import ANNOTATION_SCORES, annotation_score, difficulty
from ...core.identity import exact_keys
from ...core.numeric import Array, softmax
from ...core.table import SignalTable
from ...datasets.dataset import Dataset
from ...io.columns import cell
from ...measures.changes import LabelChanges
from ...measures.intervals import binomial_interval
from ...measures.metrics import share
from ...promises.checking import Trials
from ...promises.shortlist import Shortlist
from ...reporting.figures import TaskFigures
from ...reporting.kinds import RelabelFigures, ShortlistFigures
from ...reporting.summary import Case
from ...sources.base import Texts
from ...sources.labelled import LabelSource
from ..measures import Graded, Measures, Rerun
from ..view import Record
from .shortlists import shortlists


class LabelMeasures(Measures):
    """Adds training dynamics to annotations, and the figures of a shortlist to reports."""

    source: LabelSource

    @property
    def title(self) -> str:
        return self.source.settings.inputs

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
            | ({} if (row_id := cell(example.fields, "id")) is None else {"id": str(row_id)})
            | {"label": labels[table.gold[n]]}
            | {name: float(column[n]) for name, column in columns.items()}
            for n, example in enumerate(examples)
        ]

    def _gold_probabilities(self, table: SignalTable, texts: Sequence[Texts]) -> Array:
        """Return (n, epochs) probabilities. An unwatched row has the final model's in each."""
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

    def mistakes(self, table: SignalTable, data: Dataset, rerun: Rerun) -> list[Case]:
        labels = table.header.labels
        rows = [row.gold.among(labels) for row in map(data.examples.__getitem__, table.rows)]
        return [
            Case(data.texts_at(row), labels[top], gold.label or f"not {labels[top]}")
            for row, top, gold in zip(table.rows, table.predicted, rows, strict=True)
        ]

    def confused_labels(self, table: SignalTable, data: Dataset) -> Iterator[tuple[int, str]]:
        """Also yield the gold labels that the model lacks."""
        yield from super().confused_labels(table, data)
        for n in np.flatnonzero(table.gold < 0).tolist():
            if label := data.examples[table.rows[n]].label:
                yield n, label

    def trials(self, graded: Graded, decisions: Decisions, data: Dataset) -> dict[str, Trials]:
        if (lists := shortlists(graded.table, decisions)) is None:
            return {}
        table = graded.table
        missed = [gold not in labels for gold, labels in zip(table.gold, lists, strict=True)]
        no_label = np.full(len(table), None)
        trials = Trials(np.array(missed), no_label, table.rows, table.keys, table.groups)
        return {Shortlist.rule: trials}

    def figures(self, graded: Graded, decisions: Decisions, data: Dataset) -> list[TaskFigures]:
        table, found = graded.table, list[TaskFigures]()
        if decisions.relabels and _knows_the_models_mistakes(table, data):
            labels = table.model_predicted, table.predicted
            found.append(RelabelFigures(LabelChanges.of(*labels, table.gold, table.groups)))
        if (lists := shortlists(graded.table, decisions)) is None:
            return found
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
        return [*found, figures]


def _knows_the_models_mistakes(table: SignalTable, data: Dataset) -> bool:
    """Return False if a changed label was only rejected, so that the model's own may be right."""
    changed = table.rows[(table.predicted != table.model_predicted) & (table.gold < 0)]
    return all(data.examples[row].gold.label for row in changed)
