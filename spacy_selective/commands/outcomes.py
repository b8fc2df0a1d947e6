"""One labelled file under a pipeline: the outcome of every prediction, and its worst mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.numeric import Array
from ..data.dataset import Dataset
from ..evaluation.summary import Case, Outcomes
from ..tasks.base import Graded
from .runner import Runner

SHOWN = 15


@dataclass(frozen=True)
class Judged:
    data: Dataset
    graded: Graded
    outcomes: Outcomes
    """Those of the graded table, and then one for each row that went unanswered."""
    rows: Array
    """For each outcome, its position in `data`."""
    facets: dict[str, Array]
    """For each outcome, its predicted label and whatever else the task breaks it down by."""
    mistakes: Sequence[Case]
    figures: dict[str, Any]
    """Those that only its task has."""
    unfamiliar: Sequence[Case]
    """The first few rows that were turned away as such."""


def judge_file(runner: Runner, data: Dataset, name: str) -> Judged:
    graded = runner.grade(data, serving=True)
    table, decider = (
        runner.task.predictions(graded.table),
        runner.judge.decider(graded.table.header),
    )
    decisions = decider.decide(table)
    figures, (is_counted, is_ranked) = (
        runner.task.figures(replace(graded, table=table), decisions, data, decider),
        runner.task.counted(table, decisions),
    )
    table, is_ranked = table.take(is_counted), is_ranked[is_counted]
    confidence, reasons = decisions.confidence[is_counted], decisions.reasons[is_counted]
    rows = np.r_[table.rows, graded.unanswered]

    def padded(values: Array, otherwise: object) -> Array:
        return np.concatenate([values, np.full(len(graded.unanswered), otherwise, values.dtype)])

    outcomes = Outcomes(
        padded(confidence, np.nan),
        padded(np.where(is_ranked, decider.baseline.confidence(table), np.nan), np.nan),
        padded(table.correct, False),
        padded(decisions.answered[is_counted], False),
        data.groups[rows],
        padded(reasons == "unfamiliar", False),
    )
    labels = np.array(table.header.labels, dtype=object)[table.predicted]
    facets = {"labels": labels, **runner.task.facets(table)}
    wrong = np.flatnonzero(~table.correct)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:SHOWN]]
    cases = runner.task.mistakes(table.take(worst), data, runner.rerun)
    mistakes = [
        replace(case, where=f"{name}, {data.unit} {data.examples[row].line}", score=score)
        for case, row, score in zip(cases, rows[worst], confidence[worst], strict=True)
    ]
    facets = {facet: padded(values, None) for facet, values in facets.items()}
    unfamiliar = [
        Case(data.texts_at(row), "", "", f"{name}, {data.unit} {data.examples[row].line}")
        for row in np.unique(rows[outcomes.unfamiliar])[: SHOWN // 3]
    ]
    graded = replace(graded, table=table)
    return Judged(data, graded, outcomes, rows, facets, mistakes, figures, unfamiliar)
