"""`threshold`: move a pipeline's operating point. The calibrator stays as it is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from ..calibration.policy import OperatingPoint
from ..calibration.sample import Sample, Scores
from ..calibration.selector import Selector
from ..calibration.shortlist import Ranker, with_gold_scores, with_label_scores
from ..core.atomic import check_output_folder
from ..core.errors import CertificationError, SelectiveError, listed
from ..data.audits import as_sample, review_counts, without_uncertain
from ..data.dataset import Dataset
from ..data.options import Data, DataOptions, PathName, ReadOptions, refuse_to_overwrite
from ..data.rows import Reader
from .opening import open_pipeline
from .operating_point import (
    FitResult,
    check_point,
    operating_point,
    require_enough_rows,
    require_gold_for_mask,
    save_with,
    with_operating_point,
)
from .runner import PIPELINE, Runner


def threshold(
    pipeline: PathName,
    labelled: Data | None = None,
    *,
    output: PathName,
    threshold: float | None = None,
    coverage: float | None = None,
    max_risk: float | None = None,
    delta: float | None = None,
    for_labels: Sequence[str] | None = None,
    shortlist: float | None = None,
    min_recall: float | None = None,
    split_by: str | None = None,
    unknown_labels: str = "refuse",
    seed: int = 0,
    runtime: str | None = None,
    component: str | None = None,
    **options: Unpack[DataOptions],
) -> FitResult:
    """Set the threshold on the stored held-out scores, or on a fresh labelled file."""
    reader, target = Reader(ReadOptions(**options), output), Path(output)
    point = operating_point(
        threshold,
        coverage,
        max_risk,
        delta,
        for_labels,
        shortlist,
        min_recall,
        reader.options.renames,
    )
    if not point.sets_threshold and not point.leaves_threshold:
        raise SelectiveError(
            "Say where to put it: give --threshold, --coverage, --max-risk, --shortlist or "
            "--min-recall."
        )
    about_data = [name for name, value in {**options, "split_by": split_by}.items() if value]
    about_data += ["unknown_labels"] if unknown_labels != "refuse" else []
    if labelled is None and about_data:
        flags = listed(f"--{name.replace('_', '-')}" for name in about_data)
        raise SelectiveError(f"{flags} is about a labelled file, and none was given.")
    check_output_folder(target, PIPELINE, Path(pipeline))
    refuse_to_overwrite(target, pipeline, labelled)
    opened = open_pipeline(pipeline, component, runtime)
    selector, details = opened.selector, {}
    check_point(point, opened.task)
    if changes := opened.judge.departures():
        raise SelectiveError(
            f"{pipeline} does not run as it was calibrated: {listed(changes)}. Calibrate again."
        )
    if labelled is not None:
        data = opened.read_gold(reader, labelled, split_by, unknown_labels)
        certifies = point.promises or min_recall is not None
        data = as_sample(data, certifying=certifies)
        selector = _with_fresh_scores(opened, without_uncertain(data), point)
        if counts := review_counts(data, "certify" if certifies else "threshold"):
            details["review"] = counts
    elif point.promises and not selector.sample.watched.unused.any():
        raise CertificationError(
            f"Every held-out row of {pipeline} was fitted on, so none can certify. Give a fresh "
            "labelled file, or calibrate again with this flag, which sets rows aside."
        )
    selector = with_operating_point(selector, point, target, seed)
    return save_with(opened, selector, point, target, details)


def _with_fresh_scores(runner: Runner, data: Dataset, point: OperatingPoint) -> Selector:
    selector, seen, graded = runner.selector, runner.seen_keys, None
    if point.min_recall is not None:  # Nothing is fitted for a mask, so any row can certify it.
        require_gold_for_mask(point, selector.header.labels, data)
        runner.source.score_words(True)
        graded = runner.grade(data)
        selector = replace(selector, findable=graded.table.findable)
        if not point.sets_threshold:
            return selector
    fresh = data.without(seen, "trained or fitted")
    require_enough_rows(point, selector.header.labels, len(np.unique(fresh.groups)), data.omissions)
    # The rows that were seen are scored too: traffic repeats them, so a certificate covers them.
    table = runner.task.predictions((graded or runner.grade(data)).table)
    table = replace(table, unused=~np.isin(table.keys, seen))
    if not table.unused.any():
        raise SelectiveError(f"No new row of {data.name} could be judged. Give other rows.")
    scores = Scores.of(table, selector.estimator.confidence(table), selector.familiar(table))
    ranker = selector.ranker or (Ranker() if len(table.logits) else None)
    scores, fresh_rows = with_gold_scores(scores, table, ranker), table.take(table.unused)
    sample = Sample.of(fresh_rows, scores.take(table.unused), scores.take(~table.unused))
    sample = with_label_scores(sample, fresh_rows, ranker)
    keys = np.union1d(selector.sample.keys, sample.keys)
    return replace(selector, sample=replace(sample, keys=keys))
