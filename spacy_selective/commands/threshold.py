"""`threshold`: move a pipeline's operating point. The calibrator stays as it is."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import SelectiveError, listed
from ..core.outputs import check_output_folder
from ..datasets.audits import as_sample, review_counts, without_uncertain
from ..io.options import Data, PathName, ReadOptions, refuse_to_overwrite
from ..io.rows import Reader
from ..judge.certifying import check_point
from ..judge.gold import read_gold
from ..judge.opening import open_pipeline
from ..judge.saving import PIPELINE
from ..promises.operating_point import OperatingPoint
from .fit_result import FitResult, ledger_for, save_result
from .keywords import Keywords


def threshold(
    pipeline: PathName,
    labelled: Data | None = None,
    *,
    output: PathName,
    split_by: str | None = None,
    unknown_labels: str = "refuse",
    seed: int = 0,
    runtime: str | None = None,
    component: str | None = None,
    **options: Any,
) -> FitResult:
    """Set the threshold, a shortlist or a mask, and save the pipeline as `output`.

    It is chosen on the fresh rows `labelled`, or without them on the scores that the pipeline has
    stored. Returns what was saved, and what it gives on those rows.
    """
    keywords, target = Keywords(options, ReadOptions, OperatingPoint), Path(output)
    reader = Reader(keywords[ReadOptions], output)
    point = replace(keywords[OperatingPoint], renames=reader.options.renames)
    if not point.sets_threshold and not point.certifies:
        raise SelectiveError(
            "Say where to put it: give --threshold, --coverage, --max-risk, --shortlist or "
            "--min-recall."
        )
    about_data = {k: options.get(k) for k in vars(ReadOptions())} | {"split_by": split_by}
    about_data["unknown_labels"] = unknown_labels != "refuse"
    if labelled is None and any(about_data.values()):
        flags = listed(f"--{name.replace('_', '-')}" for name, value in about_data.items() if value)
        raise SelectiveError(f"{flags} is about a labelled file, and none was given.")
    check_output_folder(target, PIPELINE, Path(pipeline))
    refuse_to_overwrite(target, pipeline, labelled)
    judge, data, review = open_pipeline(pipeline, component, runtime), None, {}
    _ = judge.calibrated
    check_point(point, judge.task)
    if labelled is not None:
        rows = read_gold(judge, reader, labelled, split_by, unknown_labels)
        rows = as_sample(rows, certifying=point.certifies)
        review = review_counts(rows, "certify" if point.certifies else "threshold")
        data = without_uncertain(rows)
    ledger = ledger_for(output, pipeline if labelled is None else labelled)
    before = judge.policy
    judge.certify(point, data, seed=seed, ledger=ledger)
    return save_result(judge, point, target, review=review, before=before)
