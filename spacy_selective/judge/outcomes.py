"""One labelled file under a judge: the outcome of every prediction, and its worst mistakes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ..calibration.selector import Decisions
from ..core.numeric import Array
from ..datasets.dataset import Dataset
from ..promises.checking import Trials
from ..promises.merges import MergeRisk
from ..promises.risk import THRESHOLD
from ..reporting.evaluation import LeftForPeople
from ..reporting.figures import TaskFigures
from ..reporting.summary import Case, Outcomes
from ..sources.base import Texts
from ..tasks.measures import Graded, row_name
from .judge import Judge
from .merges import is_about_clusters, merge_trials

SHOWN = 15


@dataclass(frozen=True)
class Judged:
    """What a judge makes of one labelled file."""

    data: Dataset
    graded: Graded
    outcomes: Outcomes
    """The outcomes of the graded table, and then one for each row that went unanswered."""
    rows: Array
    """For each outcome, its position in `data`."""
    facets: dict[str, Array]
    """For each outcome, its predicted label and whatever else the task breaks it down by."""
    mistakes: Sequence[Case]
    figures: Sequence[TaskFigures]
    """The figures that only its task has."""
    unfamiliar: Sequence[Case]
    """The first few rows that were turned away as unfamiliar."""
    trials: Mapping[str, Trials]
    """What the promises of each rule are tested on."""
    left: LeftForPeople
    confusions: Sequence[tuple[str, str, bool]]
    """For each label taken for another: the gold, the prediction, and whether it was answered."""


def decide_file(judge: Judge, data: Dataset) -> tuple[Graded, Decisions, dict[str, Trials]]:
    """Decide on labelled rows as when serving.

    Returns the graded predictions, the decisions on them, and the trials of each rule of promise.
    """
    graded = judge.grade(data, serving=True)
    graded = replace(graded, table=judge.task.units(graded.table))
    table = graded.table
    decisions = judge.decider(table.header).decide(table)
    if is_about_clusters(data):  # Such pairs are no sample of what the threshold meets.
        merged = merge_trials(judge, data)
        return graded, decisions, {} if merged is None else {MergeRisk.rule: merged}
    labels = np.array(table.header.labels, dtype=object)[table.predicted]
    answers = Trials(~table.correct, labels, table.rows, table.keys, table.groups)
    answers = answers.take(decisions.answered & judge.task.measures.counted(table, decisions)[0])
    others = judge.task.measures.trials(graded, decisions, data)
    return graded, decisions, {THRESHOLD: answers, **others}


def judge_file(judge: Judge, data: Dataset, name: str) -> Judged:
    """Return all that `evaluate` reports of one labelled file, which messages call `name`."""
    graded, decisions, trials = decide_file(judge, data)
    figures = judge.task.measures.figures(graded, decisions, data)
    left = judge.task.measures.left_for_people(graded, decisions, data)
    is_counted, is_ranked = judge.task.measures.counted(graded.table, decisions)
    table, is_ranked = graded.table.take(is_counted), is_ranked[is_counted]
    confidence, reasons = decisions.confidence[is_counted], decisions.reasons[is_counted]
    rows = np.r_[table.rows, graded.unanswered]

    def padded(values: Array, otherwise: object) -> Array:
        return np.concatenate([values, np.full(len(graded.unanswered), otherwise, values.dtype)])

    def place(row: int) -> str:
        example = data.examples[row]
        return row_name(example.fields, f"{name}, {data.unit} {example.line}")

    def rerun(texts: Texts) -> tuple[Doc, Any]:
        batch = judge.source.batch(judge.source.nlp, [texts])
        return batch.docs[0], judge.results(batch)[0]

    baseline = judge.decider(table.header).baseline.confidence(table)
    outcomes = Outcomes(
        padded(confidence, np.nan),
        padded(np.where(is_ranked, baseline, np.nan), np.nan),
        padded(table.correct, False),
        padded(decisions.answered[is_counted], False),
        data.groups[rows],
        padded(reasons == "unfamiliar", False),
    )
    labels = np.array(table.header.labels, dtype=object)[table.predicted]
    facets = {"labels": labels, **judge.task.measures.facets(table)}
    wrong = np.flatnonzero(~table.correct)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:SHOWN]]
    cases = judge.task.measures.mistakes(table.take(worst), data, rerun)
    mistakes = [
        replace(case, where=place(rows[n]), score=confidence[n], abstain_reason=reasons[n])
        for case, n in zip(cases, worst, strict=True)
    ]
    confusions = [
        (gold, labels[n], bool(outcomes.answered[n]))
        for n, gold in judge.task.measures.confused_labels(table, data)
    ]
    facets = {facet: padded(values, None) for facet, values in facets.items()}
    unfamiliar = [
        Case(data.texts_at(row), "", "", place(row))
        for row in np.unique(rows[outcomes.unfamiliar])[: SHOWN // 3]
    ]
    graded = replace(graded, table=table)
    return Judged(
        data,
        graded,
        outcomes,
        rows,
        facets,
        mistakes,
        figures,
        unfamiliar,
        trials,
        left,
        confusions,
    )
