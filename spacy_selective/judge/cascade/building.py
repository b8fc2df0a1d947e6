"""Make a cascade of calibrated judges: fit its routing on some rows, and certify it on others."""

import operator
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np
import spacy

from ...calibration.planning import Goal, plan
from ...calibration.routing import Router, StageScores, fit_corrections
from ...core.errors import SelectiveError
from ...core.identity import take_groups
from ...core.numeric import Array
from ...core.progress import run_rows
from ...datasets.audits import without_uncertain
from ...datasets.dataset import Dataset
from ...sources.annotator import Annotator
from ...sources.base import Texts
from ...sources.history import History
from ..annotating import annotate, repeated_mistakes
from ..fitting import FitJob, FitSummary
from ..judge import Judge
from ..options import AnnotateOptions
from .source import Cascade
from .stage import PipelineStage, Stage, Verdicts

MOST_STAGES = 3
_LEAST_ROUTING, _MOST_ROUTING, _ROUTING_SHARE = 50, 1000, 0.25


def stages_of(judges: Sequence[Judge], command: str) -> list[PipelineStage]:
    """Return a stage for each of `judges`, for the `command` that messages name.

    Raises SelectiveError unless all are calibrated as they run now, for the same labels and rows.
    """
    first = judges[0]
    for judge in judges:
        judge.task.rules.require_one_label(command, judge.title)
        if changes := judge.departures():
            raise SelectiveError(
                f"{judge.title} does not run as it was calibrated: {changes[0]}. Calibrate again."
            )
        if judge.inputs != first.inputs:
            raise SelectiveError(
                f"{first.title} takes {first.inputs}s, and {judge.title} takes {judge.inputs}s. "
                "The stages of a cascade need to read the same rows."
            )
    return [PipelineStage(judge, first.source.labels) for judge in judges]


def joined(stages: Sequence[Stage]) -> Judge:
    """Return the judge of a new pipeline that has these `stages`, and no routing yet."""
    judges = [judge for stage in stages for judge in stage.judges]
    nlp = spacy.blank(judges[0].source.nlp.lang or "xx")
    needed = (name for judge in judges for name in judge.source.nlp.meta.get("requirements", ()))
    nlp.meta["requirements"] = list(dict.fromkeys(needed))
    component: Any = nlp.add_pipe(Cascade.factory, config={"inputs": judges[0].inputs})
    source: Cascade = component.judge.source
    source.stages, source.stamps = stages, tuple(stage.stamp() for stage in stages)
    source.router = Router.passing_on(len(stages))
    source.history = History(trained=reduce(operator.or_, (stage.used for stage in stages)))
    component.judge.title = "The cascade"
    return cast(Judge, component.judge)


def fit_cascade(
    judge: Judge,
    data: Dataset,
    job: FitJob,
    max_calls: float | None = None,
    costs: tuple[float, ...] | None = None,
) -> FitSummary:
    """Set the routing and the operating point of the cascade that `joined` returned.

    Every stage runs on a quarter of the new rows in `data`, which choose the routing. The others
    are routed as when serving, and set the threshold. `costs` has each stage's price for a row.
    """
    source = cast(Cascade, judge.source)
    data = without_uncertain(data, certifying=job.point.certifies)
    is_new = ~source.history.trained.find(data.keys)
    is_routing = _routing_rows(data, is_new, job.settings.seed)
    job.check_rows(data.take(is_new & ~is_routing), source.labels)
    routing, others = data.take(is_routing), data.take(~is_routing)

    verdicts, seconds = zip(*(timed(stage, routing.texts) for stage in source.stages), strict=True)
    scores = [found.scores for found in verdicts]
    gold = routing.positions(source.labels)
    corrections, corrected = fit_corrections(scores, gold)
    goal = Goal(job.point, int((is_new & ~is_routing).sum()), max_calls, costs)
    handovers, source.tradeoffs = plan(scores, corrected, gold, goal)
    source.router = Router(corrections, handovers)
    if costs is None and is_priced_in_time(source):
        source.tradeoffs = replace(source.tradeoffs, costs=seconds, in_seconds=True)

    lost = repeated_mistakes(routing.keys, _never_wrong(corrected, handovers, gold))
    annotated = annotate(
        judge, replace(others, omissions=data.omissions + lost), AnnotateOptions(), job=job
    )
    source.history = source.history.trained_on(routing.keys)
    return job.run(judge, annotated)


def _routing_rows(data: Dataset, is_new: Array, seed: int) -> Array:
    """Return a mask of whole groups of rows, among those that no stage has used."""
    if (count := len(np.unique(data.groups[is_new]))) < 2 * _LEAST_ROUTING:
        used = f", since its stages were trained or calibrated on up to {(~is_new).sum():,}"
        raise SelectiveError(
            f"A cascade needs {2 * _LEAST_ROUTING} different labelled rows, and {data.name} has "
            f"{count} that can count{used * (not is_new.all())}. Give rows that no stage has seen."
        )
    size = int(np.clip(_ROUTING_SHARE * is_new.sum(), _LEAST_ROUTING, _MOST_ROUTING))
    is_routing = is_new.copy()
    is_routing[is_new] = take_groups(data.groups[is_new], size, seed)
    return is_routing


def is_priced_in_time(source: Cascade) -> bool:
    """Return False if it has an annotator, whose answers may be recorded, cached or paid for."""
    return not any(isinstance(part, Annotator) for part in source.parts)


def timed(stage: Stage, rows: Sequence[Texts]) -> tuple[Verdicts, float]:
    """Return the stage's verdicts on `rows`, and its seconds for each once it is loaded."""
    stage.run(rows[:1])
    start = time.perf_counter()
    verdicts = Verdicts.join(run_rows(f"Scoring with {stage.title}", rows, stage.run))
    seconds = (time.perf_counter() - start) / len(rows)
    if verdicts.scores.failed.all():
        raise SelectiveError(
            f"{stage.title} gave no label for any of {len(rows):,} rows. Check that it runs "
            "on them with `apply`."
        )
    return verdicts, float(f"{seconds:.2g}")


def _never_wrong(stages: Sequence[StageScores], handovers: Sequence[float], gold: Array) -> Array:
    """Return a mask of the rows that end with the right label, or with none that could be used."""
    is_right = np.ones(len(gold), dtype=bool)
    arrives = np.ones(len(gold), dtype=bool)
    for scores, handover in zip(stages, (*handovers, 0.0), strict=True):
        is_right[arrives] = ((scores.predicted == gold) | ~scores.usable)[arrives]
        arrives &= scores.goes_on(handover)
    return is_right
