"""`calibrate`: `annotate` and `fit` in one, computing only the signals that the method reads."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Unpack

from ..core.errors import CertificationError, SelectiveError
from ..core.header import Role
from ..core.labels import LabelMap
from ..data.annotations import write_annotations
from ..data.options import Data, PathName, refuse_to_overwrite
from .annotate import AnnotateOptions, annotate_rows, folders_in, planned
from .fit import FitJob, finish, fit_settings
from .operating_point import FitResult, operating_point

_WITHOUT_OPINIONS = ("precision", "logistic")


def calibrate(
    model: PathName,
    labelled: Data | Sequence[Data],
    output: PathName,
    *,
    method: str = "auto",
    annotation_score: str | None = None,
    threshold: float | None = None,
    coverage: float | None = None,
    max_risk: float | None = None,
    delta: float | None = None,
    for_labels: Sequence[str] | None = None,
    shortlist: float | None = None,
    min_recall: float | None = None,
    unjudged: str | None = None,
    unfamiliar: float | None = None,
    max_slowdown: float | None = None,
    config: PathName | None = None,
    seed: int = 0,
    features_csv: PathName | None = None,
    train: Data | None = None,
    **options: Unpack[AnnotateOptions],
) -> FitResult:
    """`annotate` and `fit` in one, for a hub name, a Hugging Face folder or a spaCy pipeline.

    `train` is the model's training rows, for the probes. `spans` is `ents` or a span group.
    """
    renames = LabelMap.parse(options.get("label_map"))
    point = operating_point(
        threshold, coverage, max_risk, delta, for_labels, shortlist, min_recall, renames
    )
    plan = planned(model, labelled, options)
    settings = fit_settings(plan.request, method, annotation_score, config, seed, unfamiliar)
    roles, has_opinions = settings.asked.roles, bool(options.get("second_opinions"))
    job = FitJob(
        Path(output), settings, point, config, features_csv, has_opinions, unjudged, max_slowdown
    )
    job.check_options(plan.request)
    if min_recall is not None and not plan.request.beam:
        raise SelectiveError("A mask needs the beam's alternatives. Leave out --no-beam.")
    job.check_outputs(model, labelled, train, *folders_in(options))
    kept = Path(f"{job.output.absolute()}.annotations.jsonl")
    refuse_to_overwrite(kept, labelled, train)
    if has_opinions and (Role.GENERAL not in roles or method in _WITHOUT_OPINIONS):
        raise SelectiveError(f"--method {method} reads no second opinion. Use --method auto.")
    if options.get("features") and (not roles or settings.asked is settings.baseline):
        raise SelectiveError(f"--method {method} reads no features. Leave out --feature.")
    done = annotate_rows(
        model,
        plan,
        output,
        options,
        roles=settings.roles,
        train=train,
        certifying=point.promises or min_recall is not None,
        check=job.check_rows,
    )
    try:
        return finish(done.runner, done.table, done.rows, job, asdict(done.result))
    except CertificationError as error:
        write_annotations(kept, done.table, done.rows)
        raise CertificationError(
            f"{error} The annotations are kept in {kept}, for `fit`."
        ) from None
