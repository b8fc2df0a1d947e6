"""One labelled file under a pipeline: the outcome of every prediction, and its worst mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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


def judge_file(runner: Runner, data: Dataset, name: str) -> Judged:
    graded = runner.grade(data)
    table, decider = graded.table, runner.judge.decider(graded.table.header)
    decisions, rows = decider.decide(table), np.r_[table.rows, graded.unanswered]

    def padded(values: Array, otherwise: object) -> Array:
        return np.concatenate([values, np.full(len(graded.unanswered), otherwise, values.dtype)])

    outcomes = Outcomes(
        padded(decisions.confidence, np.nan),
        padded(decider.baseline.confidence(table), np.nan),
        padded(table.correct, False),
        padded(decisions.answered, False),
        data.groups[rows],
        padded(decisions.reasons == "unfamiliar", False),
    )
    labels = np.array(table.header.labels, dtype=object)[table.predicted]
    facets = {"labels": labels, **runner.task.facets(table)}
    wrong = np.flatnonzero(~table.correct)
    worst = wrong[np.argsort(-decisions.confidence[wrong], kind="stable")[:SHOWN]]
    cases = runner.task.mistakes(table.take(worst), data, runner.rerun)
    mistakes = [
        replace(case, where=f"{name}, {data.unit} {data.examples[row].line}", score=confidence)
        for case, row, confidence in zip(
            cases, rows[worst], decisions.confidence[worst], strict=True
        )
    ]
    facets = {facet: padded(values, None) for facet, values in facets.items()}
    return Judged(data, graded, outcomes, rows, facets, mistakes)
