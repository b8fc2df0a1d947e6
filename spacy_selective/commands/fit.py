"""`fit`: train a calibrator on annotations, set its threshold, and save a finished pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.budget import Budget
from ..calibration.fitting import LEAST_TO_SPLIT, fit_selector, for_certifying, set_aside
from ..calibration.forest import ForestSettings
from ..calibration.methods import FitSettings
from ..calibration.policy import OperatingPoint
from ..calibration.selector import Selector
from ..core.atomic import atomic_file, check_output_file, check_output_folder
from ..core.errors import SelectiveError, require_choice, warn
from ..core.header import Header, Request, Role
from ..core.table import SignalTable
from ..data.annotations import read_annotations, texts_of_rows
from ..data.config import read_config
from ..data.dataset import Dataset
from ..data.options import PathName, refuse_to_overwrite
from ..data.writing import write_csv
from ..evaluation.metrics import share
from ..signals.base import Lesson, Signal, signals_of
from ..signals.kinds import SIGNALS
from ..tasks.kinds import task_for
from .annotate import repeated_mistakes
from .opening import load_despite_selectors, open_opinion, open_to_calibrate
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
from .setup import imported_code
from .timing import budget_for


@dataclass(frozen=True)
class FitJob:
    """The keywords that `fit` and `calibrate` share."""

    output: Path
    settings: FitSettings
    point: OperatingPoint
    config: PathName | None
    features_csv: PathName | None
    has_opinions: bool
    unjudged: str | None
    max_slowdown: float | None

    def check_options(self, request: Request) -> None:
        task = task_for(request)
        check_point(self.point, task)
        if self.unjudged is not None:
            task.refuse_options("any", ["unjudged"])
            require_choice("--unjudged", self.unjudged, ("abstain", "keep"))
        if self.max_slowdown is not None:
            task.refuse_options("any", ["max_slowdown"])
            if not (isinstance(self.max_slowdown, Real) and self.max_slowdown >= 1):
                raise SelectiveError(
                    f"--max-slowdown is {self.max_slowdown!r}. Give a number of 1 or more, as a "
                    "confidence cannot make the model faster: 1.05 allows 5% more time."
                )
            if self.settings.asked.signal:
                raise SelectiveError(
                    f"--method {self.settings.method} runs a model of its own, whatever that "
                    "takes. Leave out --max-slowdown, or use --method auto."
                )

    def check_outputs(self, model: PathName, *inputs: Any) -> None:
        is_pipeline = (Path(model) / "config.cfg").is_file()
        check_output_folder(self.output, PIPELINE, Path(model) if is_pipeline else None)
        if self.features_csv is not None:
            check_output_file(table := Path(self.features_csv))
            if table.resolve().is_relative_to(self.output.resolve()) and table.suffix != ".csv":
                raise SelectiveError(
                    f"{table} could replace a part of the pipeline. End it in .csv."
                )
        for target in filter(None, (self.output, self.features_csv)):
            refuse_to_overwrite(target, model, self.config, *inputs, *imported_code)

    def settings_for(self, rows: int) -> FitSettings:
        if self.point.max_risk is None or self.has_opinions:
            return self.settings
        return for_certifying(self.settings, rows)

    def check_rows(self, rows: Dataset | SignalTable, labels: Sequence[str]) -> list[int]:
        aside = set_aside(rows.groups, self.settings_for(len(rows)), self.point)
        require_enough_rows(self.point, labels, len(np.unique(rows.groups[aside])), rows.omissions)
        if self.point.min_recall is not None and isinstance(rows, Dataset):
            require_gold_for_mask(self.point, labels, rows)
        return self.point.positions(labels)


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
    shortlist: float | None = None,
    min_recall: float | None = None,
    unjudged: str | None = None,
    unfamiliar: float | None = None,
    max_slowdown: float | None = None,
    config: PathName | None = None,
    seed: int = 0,
    features_csv: PathName | None = None,
    component: str | None = None,
    trust_remote_code: bool = False,
) -> FitResult:
    """Fit a calibrator on the file that `annotate` wrote for `model`.

    The model does not run, except on a few rows to time it for `max_slowdown`.
    """
    point = operating_point(threshold, coverage, max_risk, delta, for_labels, shortlist, min_recall)
    table, rows = read_annotations(annotations)
    header = table.header
    settings = fit_settings(header.request, method, annotation_score, config, seed, unfamiliar)
    if all(signal.role is not Role.DISTANCE for signal in signals_of(header)):
        if unfamiliar:
            raise SelectiveError(
                f"{annotations} has no signals for --unfamiliar. Run annotate again."
            )
        settings = replace(settings, unfamiliar=0.0)
    has_opinions = any(signal.is_asked_for for signal in signals_of(header))
    job = FitJob(
        Path(output), settings, point, config, features_csv, has_opinions, unjudged, max_slowdown
    )
    job.check_options(header.request)
    job.check_outputs(model, annotations)
    job.check_rows(table.take(~table.is_uncertain), header.labels)
    runner = open_to_calibrate(
        load_despite_selectors(model),
        model,
        header.request,
        component,
        {"trust_remote_code": trust_remote_code},
    )
    earlier, runner.judge.selector = runner.judge.signals, None
    if runner.inputs != header.request.inputs or not runner.source.restore(header):
        raise SelectiveError(
            f"{annotations}, line 1: these annotations were made by another model than {model}, or "
            "with other labels. Run annotate with this one, or give fit the model that made them."
        )
    if runner.source.settings.symmetric != header.request.symmetric:
        runner.source.configure(symmetric=header.request.symmetric)
    return finish(runner, _usable(runner, table, str(annotations)), rows, job, {}, earlier)


def fit_settings(
    request: Request,
    method: str,
    score: str | None,
    config: PathName | None,
    seed: int,
    unfamiliar: float | None,
) -> FitSettings:
    task, forest = task_for(request), ForestSettings(**read_config(config, "forest"))
    task.refuse_options("any", ["unfamiliar"] if unfamiliar else [])
    unfamiliar = task.unfamiliar if unfamiliar is None else unfamiliar
    return FitSettings(task.methods, method, score, forest, seed, unfamiliar)


def _usable(runner: Runner, table: SignalTable, name: str) -> SignalTable:
    """Without the signals that this model cannot give. The others go into its config."""
    signals = []
    runner.source.configure(features=[])
    for signal in signals_of(table.header):
        if missing := signal.lacks(runner.source):
            warn(
                f"{runner.title} lacks {missing}, so that signal of {name} is left out. To keep "
                "it, use `calibrate`."
            )
            table = table.without(signal.roles)
        else:
            runner.source.configure(**signal.settings())
            signals.append(signal)
    return replace(table, header=replace(table.header, signals=tuple(signals)))


def finish(
    runner: Runner,
    table: SignalTable,
    rows: Sequence[dict[str, Any]],
    job: FitJob,
    details: dict[str, Any],
    earlier: Sequence[Signal] = (),
) -> FitResult:
    """From annotations to a saved pipeline. `earlier` signals lend the models that they loaded."""
    uncertain, table = table.take(table.is_uncertain), table.take(~table.is_uncertain)
    settings = job.settings_for(len(table))
    job.point.positions(table.header.labels)
    if settings.method != job.settings.method:
        warn(
            f"All {len(table)} rows go to the certificate, so the confidence is the model's own "
            f"score, with no other signal. With {LEAST_TO_SPLIT:,} rows, or with --method "
            f"{settings.methods[-1]}, a third of them fits a calibrator."
        )
    if job.point.promises and not settings.fits_no_ranking:
        table = replace(table, unused=set_aside(table.groups, settings, job.point))
    lesson = Lesson(runner.source, table, texts_of_rows(rows), job.config, settings.seed, uncertain)
    fitted = _with_fitted_signals(lesson, settings)
    taught = ~np.isin(table.rows, fitted.rows)
    lost = repeated_mistakes(table.keys[taught], table.correct[taught])
    fitted = as_served = replace(fitted, omissions=fitted.omissions + lost)
    for signal in signals_of(fitted.header):
        as_served = signal.as_served(as_served)
    predictions = runner.task.predictions(fitted)
    if job.max_slowdown is not None:
        earlier = _ready(runner, fitted.header, earlier)
        header = replace(fitted.header, signals=earlier)
        settings = replace(
            settings, budget=budget_for(runner, lesson.texts, header, job.max_slowdown)
        )
    selector = fit_selector(predictions, settings, runner.task.predictions(as_served))
    has_neighbours = any(own.takes_any_row for own in signals_of(selector.header))
    neighbours = uncertain.keys[uncertain.gold >= 0] if has_neighbours else table.keys[:0]
    used = np.concatenate([selector.fitted_keys, table.keys[taught], neighbours])
    selector = replace(selector, fitted_keys=np.unique(used))
    selector = with_operating_point(selector, job.point, job.output, settings.seed)
    selector = _ready_to_serve(runner, selector, earlier)
    costs = [own.cost for own in signals_of(selector.header) if own.cost]
    _warn_of_unused(signals_of(table.header), selector, settings.budget)
    details = details | selector.baseline.details() | selector.estimator.details()
    details |= {"trials": selector.trials, "costs": costs}
    if len(uncertain) or table.sampled.any():
        certifies = selector.sample.watched.unused & job.point.promises
        is_audit = fitted.sampled > 0
        details["review"] = {
            "audit": {
                "fit": int((is_audit & ~certifies).sum()),
                "certify": int((is_audit & certifies).sum()),
            },
            "uncertain": {
                "neighbours": len(neighbours),
                "left_out": len(uncertain) - len(neighbours),
            },
        }
    if job.unjudged is not None:
        runner.source.configure(unjudged=job.unjudged)
    result = save_with(runner, selector, job.point, job.output, details)
    if result.all_risk is None:  # The stored tags are the calibrator's, and not the model's own.
        own = settings.baseline.contested(predictions) & (predictions.gold >= 0)
        result = replace(result, all_risk=share(~predictions.correct[own]))
    if job.features_csv is not None:
        with atomic_file(Path(job.features_csv)) as draft:
            write_csv(draft, lambda: _feature_rows(predictions, settings))
    return result


def _with_fitted_signals(lesson: Lesson, settings: FitSettings) -> SignalTable:
    """A method's own signal, which annotations never have, is fitted first: it uses up rows."""
    table, fitted = lesson.table, []
    own = [kind() for kind in SIGNALS if kind.kind == settings.asked.signal]
    for signal in (*own, *signals_of(table.header)):
        if signal.role is None or signal.role in settings.roles:
            signal, table = signal.fit(replace(lesson, table=table))
        fitted.append(signal)
    return replace(table, header=replace(table.header, signals=tuple(fitted)))


def _warn_of_unused(offered: Sequence[Signal], selector: Selector, budget: Budget | None) -> None:
    costs = [own.cost for own in selector.header.signals]
    tried = {own["cost"]: own["kept"] for own in selector.trials}
    for signal in (own for own in offered if own.cost and own.cost not in costs):
        name = str(signal.cost)
        if (
            budget
            and name not in tried
            and (time := budget.times[tuple(signal.roles)]) > budget.spare
        ):
            warn(
                f"It would take {1 + time:.2f} times as long with {name}, so that is left out. "
                "Raise --max-slowdown to keep it."
            )
        elif signal.is_asked_for and tried.get(name) is False:
            warn(f"No gain was shown for {name}, so it is left out. Name a --method to keep it.")
        elif signal.is_asked_for:
            warn(
                f"The method {selector.method} does not read {name}, so it is left out. Name "
                "another --method to keep it."
            )


def _ready(runner: Runner, header: Header, earlier: Sequence[Signal]) -> tuple[Signal, ...]:
    context = runner.judge.context(earlier=earlier, open_opinion=partial(open_opinion, runner))
    return tuple(signal.ready(context) for signal in signals_of(header))


def _ready_to_serve(runner: Runner, selector: Selector, earlier: Sequence[Signal]) -> Selector:
    signals = _ready(runner, selector.header, earlier)
    header = runner.source.trimmed(selector.header, selector.widths)
    return replace(selector, header=replace(header, signals=signals))


def _feature_rows(table: SignalTable, settings: FitSettings) -> Iterator[dict[str, Any]]:
    """One row a prediction. Signals that are whole vectors are left out."""
    columns = {
        "label": np.array(table.header.labels, dtype=object)[table.predicted],
        settings.methods[0]: settings.baseline.held_out(table),
        **{name: column for name, column in table.columns.items() if column.ndim == 1},
        "correct": table.correct.astype(int),
    }
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, values, strict=True))
