"""`fit` and `calibrate`: train a calibrator, set its threshold, and save a finished pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..calibration.fitting import fit_selector, method_for, set_aside
from ..calibration.forest import ForestSettings
from ..calibration.inputs import STS, probe_signals
from ..calibration.methods import FitSettings
from ..calibration.policy import OperatingPoint
from ..calibration.selector import Selector
from ..calibration.spans import SCORE, Context, Logistic, Precision, held_out_precision
from ..core.atomic import atomic_file, check_output_file, check_output_folder
from ..core.errors import CertificationError, SelectiveError, warn
from ..core.labels import LabelMap, label_key
from ..core.table import CUSTOM, SignalTable
from ..data.annotations import read_annotations, write_annotations
from ..data.config import read_config
from ..data.examples import Dataset
from ..data.options import Data, PathName, refuse_to_overwrite
from ..data.writing import write_csv
from ..pipeline.classifier import SelectiveClassifier
from .annotate import AnnotateOptions, annotate_rows
from .calib_t import add_second_model
from .observing import classifier_of, repeated_mistakes
from .operating_point import (
    FitResult,
    operating_point,
    require_enough_rows,
    save_with,
    with_operating_point,
)
from .pipelines import PIPELINE, Pipeline, open_classifier, open_span_pipeline, switch_off_beams
from .setup import imported_code


@dataclass(frozen=True)
class _Request:
    output: Path
    settings: FitSettings
    point: OperatingPoint
    config: PathName | None
    features_csv: PathName | None

    def check(self, model: PathName, task: str, *inputs: Any) -> None:
        check_output_folder(self.output, PIPELINE, _as_pipeline_folder(model))
        self.settings.check(task)
        if self.features_csv is not None:
            check_output_file(Path(self.features_csv))
        for target in filter(None, (self.output, self.features_csv)):
            refuse_to_overwrite(target, model, self.config, *inputs, *imported_code)

    def method(self, task: str, rows: int) -> str:
        certifying = self.point.max_risk is not None
        return method_for(task, self.settings.method, rows, certifying=certifying)

    def check_rows(self, task: str, rows: Dataset | SignalTable, labels: Sequence[str]) -> None:
        aside = set_aside(rows.groups, self.method(task, len(rows)), self.settings.seed)
        require_enough_rows(self.point, labels, len(np.unique(rows.groups[aside])), rows.omissions)


def fit(
    model: PathName,
    annotations: PathName,
    output: PathName,
    *,
    method: str = "auto",
    annotation_score: str | None = None,
    threshold: float | None = None,
    coverage: float | None = None,
    max_risk: float | None = None,
    delta: float | None = None,
    for_labels: Sequence[str] | None = None,
    config: PathName | None = None,
    seed: int = 0,
    features_csv: PathName | None = None,
    component: str | None = None,
    trust_remote_code: bool = False,
) -> FitResult:
    """Fit a calibrator on the file that `annotate` wrote for `model`. The model does not run."""
    point = operating_point(threshold, coverage, max_risk, delta, for_labels)
    settings = _settings(method, annotation_score, config, seed)
    request = _Request(Path(output), settings, point, config, features_csv)
    table, rows = read_annotations(annotations)
    request.check(model, table.header.task, annotations)
    request.check_rows(table.header.task, table, table.header.labels)
    pipeline, table = _reopen(model, table, str(annotations), component, trust_remote_code)
    return _finish(pipeline, table, rows, request, {})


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
    point = operating_point(threshold, coverage, max_risk, delta, for_labels, renames)
    settings = _settings(method, annotation_score, config, seed)
    request = _Request(Path(output), settings, point, config, features_csv)
    inputs = labelled, train, options.get("checkpoints"), options.get("sts_model")
    request.check(model, "spans" if options.get("spans") else "classifier", *inputs)
    kept = Path(f"{request.output.absolute()}.annotations.jsonl")
    refuse_to_overwrite(kept, labelled, train)

    if options.get("features") and method in ("maxprob", "calib-t", "precision"):
        raise SelectiveError(f"--method {method} reads no features. Leave out --feature.")

    def check(data: Dataset, labels: Sequence[str]) -> None:
        request.check_rows(data.task, data, labels)

    done = annotate_rows(model, labelled, output, options, method=method, train=train, check=check)
    try:
        return _finish(done.pipeline, done.table, done.rows, request, asdict(done.result))
    except CertificationError as error:
        write_annotations(kept, done.table, done.rows)
        raise CertificationError(
            f"{error} The annotations are kept in {kept}, for `fit`."
        ) from None


def _settings(method: str, score: str | None, config: PathName | None, seed: int) -> FitSettings:
    return FitSettings(method, score, ForestSettings(**read_config(config, "forest")), seed)


def _as_pipeline_folder(model: PathName) -> Path | None:
    return Path(model) if (Path(model) / "config.cfg").is_file() else None


def _reopen(
    model: PathName, table: SignalTable, name: str, component: str | None, trust: bool
) -> tuple[Pipeline, SignalTable]:
    """The model, set up as it was when it was annotated."""
    header, settings = table.header, table.header.settings
    if header.task == "spans":
        pipeline = open_span_pipeline(model, settings["spans"], beam=settings["beam"])
    else:
        pipeline = open_classifier(model, header.task, settings["lang"], component)
    pipeline.apply_options({"trust_remote_code": trust})
    pipe = pipeline.pipe
    pipe._start_calibrating()
    if isinstance(pipe, SelectiveClassifier):
        keys = ("max_length", "truncation", "on_truncation", "sts_model")
        own = {key: settings[key] for key in keys if key in settings}
        if header.runtime != "spacy":
            pipeline.configure(runtime=header.runtime, precision=header.precision, **own)
        same = pipe._classifier.fingerprint == header.fingerprint
    else:
        is_ours = header.runtime == "spacy"
        same = is_ours and not pipe._retrained(header) and not pipe._differences(header)
    if not same or pipeline.task != header.task:
        raise SelectiveError(
            f"{name}, line 1: these annotations were made by another model than {model}. "
            "Run annotate with this one, or give fit the model that made them."
        )
    custom = [key.removeprefix(CUSTOM) for key in table.columns if key.startswith(CUSTOM)]
    pipeline.configure(features=custom)
    if header.task == "spans":
        return pipeline, table
    return pipeline, _restore_labels(pipeline, table, name)


def _restore_labels(pipeline: Pipeline, table: SignalTable, name: str) -> SignalTable:
    pipe, settings = classifier_of(pipeline), table.header.settings
    outputs, names = zip(*settings["outputs"], strict=True)
    if not isinstance(pipe, SelectiveClassifier):
        pipe._cats = list(outputs)
    if [*map(label_key, pipe._outputs)] != [*map(label_key, outputs)]:
        raise SelectiveError(
            f"{name}, line 1: the model had other labels then. Run annotate again."
        )
    pipe._renames = {old: new for old, new in zip(pipe._outputs, names, strict=True) if old != new}
    probes = probe_signals(table.columns)
    own = (
        pipe._probes.fingerprint if isinstance(pipe, SelectiveClassifier) and pipe._probes else None
    )
    if probes and own != settings.get("probes"):
        warn(f"{pipeline.source} lacks the probes of {name}. To use them, run calibrate --train.")
        return replace(table, columns={k: v for k, v in table.columns.items() if k not in probes})
    return table


def _finish(
    pipeline: Pipeline,
    table: SignalTable,
    rows: Sequence[dict[str, Any]],
    request: _Request,
    details: dict[str, Any],
) -> FitResult:
    task, seed = table.header.task, request.settings.seed
    settings = replace(request.settings, method=request.method(task, len(table)))
    request.point.positions(table.header.labels)
    unused = np.zeros(len(table), dtype=bool)
    if request.point.max_risk is not None:
        unused = set_aside(table.groups, settings.method, seed)
    taught = table.keys[:0]
    if settings.method == "calib-t":
        rest, unused, taught = add_second_model(pipeline, table, rows, unused, request.config, seed)
        lost = repeated_mistakes(table.take(np.isin(table.keys, taught)))
        table = replace(rest, omissions=rest.omissions + lost)
    selector = fit_selector(table, settings, unused)
    selector = replace(selector, fitted_keys=np.union1d(selector.fitted_keys, taught))
    selector = with_operating_point(selector, request.point, request.output, seed)
    _keep_only_what_is_read(pipeline, selector)
    if task == "spans":
        details |= _span_details(selector)
    result = save_with(pipeline, selector, request.point, request.output, details)
    if request.features_csv is not None:
        with atomic_file(Path(request.features_csv)) as draft:
            write_csv(draft, lambda: _feature_rows(table))
    return result


def _keep_only_what_is_read(pipeline: Pipeline, selector: Selector) -> None:
    pipe, settings = pipeline.pipe, selector.header.settings
    if selector.header.task == "spans" and SCORE not in selector.widths:
        switch_off_beams(pipeline.nlp, settings["spans"])
    uses_sts = isinstance(pipe, SelectiveClassifier) and STS in selector.widths
    if uses_sts and pipe._similarity.fingerprint != settings[STS]:  # type: ignore[union-attr]
        raise SelectiveError(
            f"The STS model {settings['sts_model']} has changed since annotate ran. Run it again."
        )


def _span_details(selector: Selector) -> dict[str, Any]:
    assert isinstance(selector.baseline, Precision)
    precision = [
        {"annotator": annotator, "label": own, "right": right, "spans": count}
        for annotator, own, _, right, count in selector.baseline.counts
    ]
    estimator = selector.estimator
    coefficients = estimator.coefficients() if isinstance(estimator, Logistic | Context) else {}
    return {"precision": precision, "coefficients": coefficients}


def _feature_rows(table: SignalTable) -> Iterator[dict[str, Any]]:
    """One row a prediction. Signals that are whole vectors are left out."""
    columns = {name: column for name, column in table.columns.items() if column.ndim == 1}
    if table.header.task == "spans":
        columns = {"precision": held_out_precision(table), **columns}
    else:
        columns = {"maxprob": table.maxprob, **columns}
    labels = np.array(table.header.labels, dtype=object)[table.predicted]
    columns = {"label": labels, **columns, "correct": table.correct.astype(int)}
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, values, strict=True))
