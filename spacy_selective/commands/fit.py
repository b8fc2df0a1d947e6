"""`fit`: train a calibrator on annotations, set its threshold, and save a finished pipeline."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, warn
from ..core.header import Role
from ..core.keywords import with_keywords
from ..core.outputs import check_output_file, check_output_folder
from ..core.table import SignalTable
from ..datasets.annotations import read_annotations
from ..io.options import PathName, refuse_to_overwrite
from ..io.output.writing import write_csv
from ..judge.annotating import Annotated
from ..judge.fitting import FitJob, FitSummary
from ..judge.judge import Judge
from ..judge.opening import load_despite_selectors, open_to_calibrate
from ..judge.options import ModelOptions
from ..judge.saving import PIPELINE
from ..promises.operating_point import OperatingPoint
from ..serving.setup import imported_code
from ..signals.base import signals_of
from ..sources.migrations import outdated_readings
from .fit_result import FitResult, ledger_for, save_result
from .options import FitFileOptions


@with_keywords
def fit(
    model: PathName, annotations: PathName, output: PathName, options: FitFileOptions
) -> FitResult:
    """Fit a calibrator on the file that `annotate` wrote for `model`, and save it as `output`.

    The model does not run, except on a few rows to time it for `max_slowdown`. Returns what was
    saved, and what it gives on the annotated rows.
    """
    fitting, point = options.fitting, OperatingPoint(**vars(options.point))
    table, rows = read_annotations(annotations)
    header, signals = table.header, signals_of(table.header)
    if all(signal.role is not Role.DISTANCE for signal in signals):
        if fitting.unfamiliar:
            raise SelectiveError(
                f"{annotations} has no signals for --unfamiliar. Run annotate again."
            )
        fitting = replace(fitting, unfamiliar=0.0)
    has_opinions = any(signal.is_asked_for for signal in signals)
    ledger = ledger_for(output, annotations)
    job = FitJob.of(header.request, fitting, point, has_opinions=has_opinions, ledger=ledger)
    check_outputs(Path(output), options.features_csv, model, fitting.config, annotations)
    job.check_rows(table.take(~table.is_uncertain), header.labels)
    settings = ModelOptions(trust_remote_code=options.trust_remote_code)
    nlp = load_despite_selectors(model)
    job.check_promises(nlp, header.request, str(model))
    judge = open_to_calibrate(nlp, model, header.request, options.component, settings)
    earlier, judge.selector = judge.signals, None
    if outdated := outdated_readings(header):
        raise SelectiveError(
            f"These annotations hold scores that the model no longer gives: {outdated[0]}. "
            "Run annotate again on the labelled file."
        )
    if judge.inputs != header.request.inputs or not judge.source.restore(header):
        raise SelectiveError(
            f"{annotations}, line 1: these annotations were made by another model than {model}, or "
            "with other labels. Run annotate with this one, or give fit the model that made them."
        )
    if judge.source.settings.symmetric != header.request.symmetric:
        judge.source.configure(symmetric=header.request.symmetric)
    summary = job.run(judge, Annotated(_usable(judge, table, str(annotations)), rows), earlier)
    return save_fitted(judge, summary, point, Path(output), options.features_csv)


def check_outputs(
    output: Path, features_csv: PathName | None, model: PathName, *inputs: Any
) -> None:
    """Refuse outputs that cannot be written, or that would replace the model or another input."""
    is_pipeline = (Path(model) / "config.cfg").is_file()
    check_output_folder(output, PIPELINE, Path(model) if is_pipeline else None)
    if features_csv is not None:
        check_output_file(table := Path(features_csv))
        if table.resolve().is_relative_to(output.resolve()) and table.suffix != ".csv":
            raise SelectiveError(f"{table} could replace a part of the pipeline. End it in .csv.")
    for target in filter(None, (output, features_csv)):
        refuse_to_overwrite(target, model, *inputs, *imported_code)


def save_fitted(
    judge: Judge,
    summary: FitSummary,
    point: OperatingPoint,
    output: Path,
    features_csv: PathName | None,
) -> FitResult:
    """Write the pipeline and, if `features_csv` is given, the features. Return what was saved."""
    result = save_result(judge, point, output, summary, summary.review)
    if features_csv is not None:
        with atomic_file(Path(features_csv)) as draft:
            write_csv(draft, lambda: _feature_rows(summary))
    return result


def _usable(judge: Judge, table: SignalTable, name: str) -> SignalTable:
    """Leave out the signals that this model cannot give, and put the others into its config."""
    signals = []
    judge.source.configure(features=[])
    for signal in signals_of(table.header):
        if missing := signal.lacks(judge.source):
            warn(
                f"{judge.title} lacks {missing}, so that signal of {name} is left out. To keep "
                "it, use `calibrate`."
            )
            table = table.without(signal.roles)
        else:
            judge.source.configure(**signal.settings())
            signals.append(signal)
    return replace(table, header=replace(table.header, signals=tuple(signals)))


def _feature_rows(summary: FitSummary) -> Iterator[dict[str, Any]]:
    """Yield a row for each prediction. Signals that are whole vectors are left out."""
    table, settings = summary.predictions, summary.settings
    columns = {
        "label": np.array(table.header.labels, dtype=object)[table.predicted],
        settings.methods[0]: settings.baseline.held_out(table),
        **{name: column for name, column in table.columns.items() if column.ndim == 1},
        "correct": table.correct.astype(int),
    }
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, values, strict=True))
