"""The methods by name, and `auto`, which chooses among them by cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.errors import SelectiveError, require_choice, warn
from ..core.numeric import Array
from ..core.progress import progress
from ..core.table import SignalTable
from ..evaluation import metrics
from ..evaluation.intervals import bootstrap_gains, interval
from .blend import fit_blend
from .estimator import Estimator, Fitter, out_of_fold
from .forest import Forest, ForestSettings
from .mapped import CALIB_T, Mapped
from .spans import Precision, fit_context, fit_logistic
from .stacked import fit_stacked
from .targets import ANNOTATION_SCORES

_CLASSIFIER_METHODS = ("auto", "blend", "forest", "stacked", "calib-c", "calib-t", "maxprob")
_SPAN_METHODS = ("auto", "context", "logistic", "precision")
_FOLDS = 5
_TRIAL_TREES, _TRIAL_SAMPLES = 30, 1500
_LEAST = (50, 5)
"""Rows, and of them both right and wrong ones, under which only the baseline can be fitted."""
_LEAST_TO_COMPARE = (150, 15)


@dataclass(frozen=True)
class FitSettings:
    method: str = "auto"
    annotation_score: str | None = None
    forest: ForestSettings = field(default_factory=ForestSettings)
    seed: int = 0

    def check(self, task: str) -> None:
        methods = _SPAN_METHODS if task == "spans" else _CLASSIFIER_METHODS
        require_choice(f"--method, for {task.removesuffix('s')}s,", self.method, methods)
        if self.seed < 0:
            raise SelectiveError("--seed cannot be negative.")
        if self.annotation_score is not None:
            require_choice("--annotation-score", self.annotation_score, ANNOTATION_SCORES)
            if task == "spans" or self.method not in ("auto", "forest"):
                raise SelectiveError("--annotation-score is the target of --method forest alone.")


@dataclass(frozen=True)
class Fitted:
    method: str
    """The one that was fitted, which is never `auto`."""
    estimator: Estimator
    confidence: Array
    """Of the fitting rows, out of fold."""
    comparison: list[dict[str, Any]]
    """One entry a method, where `auto` compared them."""


def baseline_method(task: str) -> str:
    return "precision" if task == "spans" else "maxprob"


def fitters(task: str, settings: FitSettings) -> dict[str, Fitter]:
    """What `auto` compares: the baseline first, and the one that it prefers last."""
    if task == "spans":
        return {"precision": Precision.fit, "logistic": fit_logistic, "context": fit_context}
    forest = partial(Forest.fit, settings=settings.forest, seed=settings.seed)
    return {
        "maxprob": Mapped.fit,
        "forest": partial(forest, score=settings.annotation_score or "as3"),
        "calib-c": partial(forest, score=None),
        "stacked": fit_stacked,
        "blend": fit_blend,
    }


@threadpool_limits.wrap(1, "blas")  # Threads cost these small products more than they save.
def fit_method(table: SignalTable, settings: FitSettings) -> Fitted:
    task, method = table.header.task, _feasible(table, settings.method)

    def trials(max_samples: int | None) -> dict[str, Fitter]:
        forest = settings.forest.for_folds(len(table), _TRIAL_TREES, max_samples)
        return fitters(task, replace(settings, forest=forest))

    comparison: list[dict[str, Any]] = []
    if method == "auto":
        scores = _cross_validate(table, trials(_TRIAL_SAMPLES), settings.seed)
        method, comparison = _choose(table, scores)
    calib_t: Fitter = partial(Mapped.fit, signal=CALIB_T)
    confidence = _held_out(table, trials(None).get(method, calib_t), settings.seed)
    return Fitted(
        method, fitters(task, settings).get(method, calib_t)(table), confidence, comparison
    )


def _feasible(table: SignalTable, method: str) -> str:
    rows, wrong = len(table), int((~table.correct).sum())
    baseline = baseline_method(table.header.task)
    least_rows, least_each = _LEAST_TO_COMPARE if method == "auto" else _LEAST
    if method in (baseline, "calib-t"):
        least_rows, least_each, baseline = _LEAST[0], 1, method
    if rows >= least_rows and min(wrong, rows - wrong) >= least_each:
        return method
    warn(
        f"There are {rows} held-out predictions, and {wrong} are mistakes: too few to learn from. "
        f"The confidence is a smoothed {baseline}. Label more rows, hard ones among them, until "
        f"there are {least_rows} with at least {least_each} right and {least_each} wrong."
    )
    return baseline


def _held_out(table: SignalTable, fit: Fitter, seed: int) -> Array:
    return out_of_fold(table, lambda own, others: fit(own).confidence(others), _FOLDS, seed)


def _cross_validate(
    table: SignalTable, methods: Mapping[str, Fitter], seed: int
) -> dict[str, list[Array]]:
    """Out-of-fold confidences, once a repeat. Many rows need no repeats to steady them."""
    repeats = 3 if len(table) <= 2000 else 1
    scores: dict[str, list[Array]] = {name: [] for name in methods}
    with progress("Comparing methods", repeats * len(methods)) as advance:
        for repeat in range(repeats):
            for name, fit in methods.items():
                scores[name].append(_held_out(table, fit, seed + repeat))
                advance(1)
    return scores


def _choose(
    table: SignalTable, scores: Mapping[str, list[Array]]
) -> tuple[str, list[dict[str, Any]]]:
    """Keep the preferred method unless another is clearly better, or the baseline is no worse."""
    names, correct = list(scores), table.correct
    baseline, preferred = names[0], names[-1]
    # Each fold has its own sigmoid, and pooling them would blur a ranking that needs no fit.
    ranked = (
        {**scores, "maxprob": [table.maxprob] * len(scores[baseline])}
        if len(table.logits)
        else scores
    )
    draws = np.mean(
        [
            bootstrap_gains(
                [ranked[name][repeat] for name in names], reference, correct, table.groups, 200
            )
            for repeat, reference in enumerate(ranked[baseline])
        ],
        axis=0,
    )

    def mean(metric: Any, repeats: list[Array]) -> float:
        return float(np.mean([metric(confidence, correct) for confidence in repeats]))

    areas = {name: mean(metrics.aurc, ranked[name]) for name in names}
    leads = {name: interval(draws[:, at] - draws[:, -1]) for at, name in enumerate(names)}
    clearly_better = [name for name, lead in leads.items() if lead and lead[0] > 0]
    chosen = min(clearly_better, key=areas.__getitem__, default=preferred)
    if areas[chosen] >= areas[baseline]:
        chosen = baseline
    return chosen, [
        {
            "method": name,
            "aurc": areas[name],
            "gain": metrics.gain(areas[name], areas[baseline], metrics.least_aurc(correct)),
            "gain_interval": interval(draws[:, at]),
            "brier": mean(metrics.brier, scores[name]),
        }
        for at, name in enumerate(names)
    ]
