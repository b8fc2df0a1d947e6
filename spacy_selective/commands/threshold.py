"""`threshold`: move a pipeline's operating point. The calibrator stays as it is."""

from pathlib import Path

from ..core.errors import SelectiveError
from ..core.keywords import with_keywords
from ..core.options import given_in
from ..core.outputs import check_output_folder
from ..datasets.audits import as_sample, review_counts, without_uncertain
from ..io.options import Data, PathName, ReadOptions, refuse_to_overwrite
from ..io.rows import Reader
from ..judge.certifying import check_point
from ..judge.gold import read_gold
from ..judge.opening import open_pipeline
from ..judge.options import SplitBy, UnknownLabels
from ..judge.saving import PIPELINE
from ..promises.operating_point import OperatingPoint
from .fit_result import FitResult, ledger_for, save_result
from .options import ThresholdOptions


@with_keywords
def threshold(
    pipeline: PathName, labelled: Data | None = None, *, output: PathName, options: ThresholdOptions
) -> FitResult:
    """Set the threshold, a shortlist or a mask, and save the pipeline as `output`.

    It is chosen on the fresh rows `labelled`, or without them on the scores that the pipeline has
    stored. Returns what was saved, and what it gives on those rows.
    """
    target, reader = Path(output), Reader(options.reading, output)
    point = OperatingPoint(**vars(options.point), renames=options.reading.renames)
    if not point.sets_threshold and not point.certifies:
        raise SelectiveError(
            "Say where to put it: give --threshold, --coverage, --max-risk, --shortlist or "
            "--min-recall."
        )
    about_data = [
        *given_in(options.reading, ReadOptions),
        *given_in(options, SplitBy, UnknownLabels),
    ]
    if labelled is None and about_data:
        flags = ", ".join(option.flag for option in about_data)
        raise SelectiveError(f"{flags} is about a labelled file, and none was given.")
    check_output_folder(target, PIPELINE, Path(pipeline))
    refuse_to_overwrite(target, pipeline, labelled)
    judge, data, review = open_pipeline(pipeline, options.component, options.runtime), None, {}
    _ = judge.calibrated
    check_point(point, judge.task)
    if labelled is not None:
        rows = read_gold(judge, reader, labelled, options.split_by, options.unknown_labels)
        rows = as_sample(rows, certifying=point.certifies)
        review = review_counts(rows, "certify" if point.certifies else "threshold")
        data = without_uncertain(rows)
    ledger = ledger_for(output, pipeline if labelled is None else labelled)
    before = judge.policy
    judge.certify(point, data, seed=options.seed, ledger=ledger)
    return save_result(judge, point, target, review=review, before=before)
