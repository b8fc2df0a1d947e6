"""`calibrate`: `annotate` and `fit` in one, computing only the signals that the method reads."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import CertificationError, SelectiveError
from ..core.header import Role
from ..core.keywords import with_keywords
from ..datasets.annotations import write_annotations
from ..io.options import Data, PathName, refuse_to_overwrite
from ..judge.fitting import FitJob
from ..promises.operating_point import OperatingPoint
from .annotate import annotate_files, planned
from .fit import check_outputs, save_fitted
from .fit_result import FitResult, ledger_for
from .options import CalibrateOptions

_WITHOUT_OPINIONS = ("precision", "logistic")


@with_keywords
def calibrate(
    model: PathName, labelled: Data | Sequence[Data], output: PathName, options: CalibrateOptions
) -> FitResult:
    """Give a model a confidence and a threshold, and save it as the spaCy pipeline `output`.

    `model` is a hub name, a Hugging Face folder or a spaCy pipeline. `labelled` has rows like those
    that will be served. Returns what was saved, and what it gives on the labelled rows. Raises
    CertificationError if they do not support a promise that was requested.
    """
    point = OperatingPoint(**vars(options.point), renames=options.reading.renames)
    plan, has_opinions = planned(model, labelled, options), bool(options.evidence.opinions)
    ledger = ledger_for(output, *plan.files)
    job = FitJob.of(plan.request, options.fitting, point, has_opinions=has_opinions, ledger=ledger)
    if point.min_recall is not None and not plan.request.beam:
        raise SelectiveError("A mask needs the beam's alternatives. Leave out --no-beam.")
    inputs = (job.options.config, labelled, options.train, *options.inputs)
    check_outputs(Path(output), options.features_csv, model, *inputs)
    kept = Path(f"{Path(output).absolute()}.annotations.jsonl")
    refuse_to_overwrite(kept, labelled, options.train)
    method, asked = job.settings.method, job.settings.asked
    if has_opinions and (Role.GENERAL not in asked.roles or method in _WITHOUT_OPINIONS):
        raise SelectiveError(f"--method {method} reads no second opinion. Use --method auto.")
    if options.model.features and (not asked.roles or asked is job.settings.baseline):
        raise SelectiveError(f"--method {method} reads no features. Leave out --feature.")
    job.check_promises(plan.nlp, plan.request, str(model))
    judge, annotated = annotate_files(model, plan, output, options, options.train, job)
    try:
        summary = job.run(judge, annotated)
    except CertificationError as error:
        write_annotations(kept, annotated.table, annotated.rows)
        raise CertificationError(
            f"{error} The annotations are kept in {kept}, for `fit`."
        ) from None
    return save_fitted(judge, summary, point, Path(output), options.features_csv)
