"""`calibrate`: `annotate` and `fit` in one, computing only the signals that the method reads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import CertificationError, SelectiveError
from ..core.header import Role
from ..datasets.annotations import write_annotations
from ..io.options import Data, PathName, ReadOptions, refuse_to_overwrite
from ..judge.fitting import FitJob
from ..judge.options import AnnotateOptions, FitOptions, ModelOptions
from ..promises.operating_point import OperatingPoint
from .annotate import ANNOTATE_OPTIONS, annotate_files, folders_in, planned
from .fit import check_outputs, save_fitted
from .fit_result import FitResult, ledger_for
from .keywords import Keywords

_WITHOUT_OPINIONS = ("precision", "logistic")


def calibrate(
    model: PathName,
    labelled: Data | Sequence[Data],
    output: PathName,
    *,
    train: Data | None = None,
    features_csv: PathName | None = None,
    **options: Any,
) -> FitResult:
    """Give a model a confidence and a threshold, and save it as the spaCy pipeline `output`.

    `model` is a hub name, a Hugging Face folder or a spaCy pipeline. `labelled` has rows like those
    that will be served, and `train` the model's own training rows. Returns what was saved, and
    what it gives on the labelled rows.
    """
    keywords = Keywords(options, *ANNOTATE_OPTIONS, FitOptions, OperatingPoint)
    point = replace(keywords[OperatingPoint], renames=keywords[ReadOptions].renames)
    plan, has_opinions = (
        planned(model, labelled, keywords),
        bool(keywords[AnnotateOptions].opinions),
    )
    ledger = ledger_for(output, *plan.files)
    job = FitJob.of(
        plan.request, keywords[FitOptions], point, has_opinions=has_opinions, ledger=ledger
    )
    if point.min_recall is not None and not plan.request.beam:
        raise SelectiveError("A mask needs the beam's alternatives. Leave out --no-beam.")
    inputs = (job.options.config, labelled, train, *folders_in(keywords))
    check_outputs(Path(output), features_csv, model, *inputs)
    kept = Path(f"{Path(output).absolute()}.annotations.jsonl")
    refuse_to_overwrite(kept, labelled, train)
    method, asked = job.settings.method, job.settings.asked
    if has_opinions and (Role.GENERAL not in asked.roles or method in _WITHOUT_OPINIONS):
        raise SelectiveError(f"--method {method} reads no second opinion. Use --method auto.")
    if keywords[ModelOptions].features and (not asked.roles or asked is job.settings.baseline):
        raise SelectiveError(f"--method {method} reads no features. Leave out --feature.")
    job.warn_of_lost_promises(plan.nlp, plan.request, str(model))
    judge, annotated = annotate_files(model, plan, output, keywords, train, job)
    try:
        summary = job.run(judge, annotated)
    except CertificationError as error:
        write_annotations(kept, annotated.table, annotated.rows)
        raise CertificationError(
            f"{error} The annotations are kept in {kept}, for `fit`."
        ) from None
    return save_fitted(judge, summary, point, Path(output), features_csv)
