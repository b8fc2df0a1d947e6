"""`evaluate`: risk against coverage on labelled files, as metrics.json, a report and plots."""

import shlex
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError
from ..core.keywords import with_keywords
from ..core.outputs import check_output_folder
from ..datasets.annotations import read_annotations
from ..datasets.dataset import Dataset
from ..io.options import Data, PathName, refuse_to_overwrite, several
from ..io.rows import Reader
from ..judge.evaluating import evaluate_files
from ..judge.gold import read_gold
from ..judge.judge import Judge
from ..judge.opening import open_pipeline
from ..reporting.evaluation import Evaluation
from ..reporting.report import write_report
from .json_result import JsonResult
from .options import EvaluateOptions

_REPORT = "report"


@with_keywords
def evaluate(
    pipeline: PathName, data: Data | Sequence[Data], output: PathName, options: EvaluateOptions
) -> JsonResult[Evaluation]:
    """Measure a pipeline's coverage and risk on `data`, which is one labelled file or several.

    Writes metrics.json, report.html and plots into the folder `output`.
    Returns a dict of what metrics.json holds.
    """
    target, reader = Path(output), Reader(options.reading, output)
    check_output_folder(target, _REPORT)
    refuse_to_overwrite(target, pipeline, data, options.annotations)
    held = read_annotations(options.annotations) if options.annotations is not None else None
    judge = open_pipeline(pipeline, options.component, options.runtime)
    judge.task.rules.refuse("evaluate", ["annotations"] if held else [])
    datasets = _read(judge, several(data), reader, options.split_by, options.unknown_labels)
    if held is not None and held[0].header.fingerprint != judge.calibrated.header.fingerprint:
        raise SelectiveError(
            f"{options.annotations}, line 1: these annotations were made by another model than "
            f"that of {pipeline}. Give the file that it was fitted on."
        )
    report = evaluate_files(judge, datasets, reader.options, options.report_by, held)
    result = JsonResult(report.evaluation)
    folder = str(pipeline) if Path(pipeline).exists() else "new-pipeline"
    words = ["spacy-selective", "threshold", str(pipeline), "--output", folder]
    words += ["--component", options.component] if options.component else []
    with atomic_folder(target, _REPORT) as draft:
        result.write(draft / "metrics.json")
        write_report(report, draft, str(pipeline), shlex.join(words) + " --threshold=")
    return result


def _read(
    judge: Judge, files: Sequence[Data], reader: Reader, split_by: str | None, unknown_labels: str
) -> dict[str, Dataset]:
    """Return the files by name. All are read and checked before any is scored."""
    names = [Path(s).name if isinstance(s, str | PathLike) else "data" for s in files]
    datasets = dict[str, Dataset]()
    if judge.task.needs_calibrator:
        _ = judge.calibrated
    for number, (name, file) in enumerate(zip(names, files, strict=True), start=1):
        data = read_gold(judge, reader, file, split_by, unknown_labels, is_first=not datasets)
        datasets[name if names.count(name) == 1 else f"{number}: {data.name}"] = data
    return datasets
