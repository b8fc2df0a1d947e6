"""`threshold`: move a pipeline's operating point. The calibrator stays as it is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from ..calibration.policy import OperatingPoint
from ..calibration.sample import Sample, Scores
from ..calibration.selector import Selector
from ..core.atomic import check_output_folder
from ..core.errors import CertificationError, SelectiveError, listed
from ..data.audits import as_sample, review_counts, without_uncertain
from ..data.dataset import Dataset
from ..data.options import Data, DataOptions, PathName, ReadOptions, refuse_to_overwrite
from ..data.rows import Reader
from .opening import open_pipeline
from .operating_point import (
    FitResult,
    operating_point,
    require_enough_rows,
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
        threshold, coverage, max_risk, delta, for_labels, reader.options.renames
    )
    if threshold is None and coverage is None and max_risk is None:
        raise SelectiveError("Say where to put it: give --threshold, --coverage or --max-risk.")
    about_data = [name for name, value in {**options, "split_by": split_by}.items() if value]
    about_data += ["unknown_labels"] if unknown_labels != "refuse" else []
    if labelled is None and about_data:
        flags = listed(f"--{name.replace('_', '-')}" for name in about_data)
        raise SelectiveError(f"{flags} is about a labelled file, and none was given.")
    check_output_folder(target, PIPELINE, Path(pipeline))
    refuse_to_overwrite(target, pipeline, labelled)
    opened = open_pipeline(pipeline, component, runtime)
    selector, details = opened.selector, {}
    if changes := opened.judge.departures():
        raise SelectiveError(
            f"{pipeline} does not run as it was calibrated: {listed(changes)}. Calibrate again."
        )
    if labelled is not None:
        data = opened.read_gold(reader, labelled, split_by, unknown_labels)
        data = as_sample(data, certifying=max_risk is not None)
        selector = _with_fresh_scores(opened, without_uncertain(data), point)
        if counts := review_counts(data, "certify" if max_risk else "threshold"):
            details["review"] = counts
    elif max_risk is not None and not selector.scores.unused.any():
        raise CertificationError(
            f"Every held-out row of {pipeline} was fitted on, so none can certify. Give a fresh "
            "labelled file, or calibrate again with --max-risk, which sets rows aside."
        )
    selector = with_operating_point(selector, point, target, seed)
    return save_with(opened, selector, point, target, details)


def _with_fresh_scores(runner: Runner, data: Dataset, point: OperatingPoint) -> Selector:
    selector, seen = runner.selector, runner.seen_keys
    fresh = data.without(seen, "trained or fitted")
    require_enough_rows(point, selector.header.labels, len(np.unique(fresh.groups)), data.omissions)
    # The rows that were seen are scored too: traffic repeats them, so a certificate covers them.
    table = runner.grade(data).table
    table = replace(table, unused=~np.isin(table.keys, seen))
    if not table.unused.any():
        raise SelectiveError(f"No new row of {data.name} could be judged. Give other rows.")
    scores = Scores.of(table, selector.estimator.confidence(table), selector.familiar(table))
    sample = Sample.of(
        table.take(table.unused), scores.take(table.unused), scores.take(~table.unused)
    )
    keys = np.union1d(selector.sample.keys, sample.keys)
    return replace(selector, sample=replace(sample, keys=keys))
