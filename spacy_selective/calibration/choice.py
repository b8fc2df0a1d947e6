"""Fit the method that was asked for, or for `auto` pick one by cross-validation."""

import timeit
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.errors import SelectiveError, warn
from ..core.header import Role
from ..core.numeric import Array, sigmoid
from ..core.progress import progress
from ..core.table import SignalTable
from ..measures import metrics
from ..measures.intervals import bootstrap_gains, interval
from .budget import affordable, distances, readable, resting_on
from .comparison import MethodScore, SignalTrial
from .estimator import Estimator, Fitter, out_of_fold
from .evidence import Evidence
from .linear import Sigmoid
from .mapped import has_poor_scores
from .methods import METHODS, Baseline, FitSettings
from .ranker import Ranker
from .relabelling import EvidenceRanker, Relabeller, relabelled_out_of_fold

_FOLDS, _REPEATS = 5, 3
_BETTER_BRIER = 0.95
_TRIAL_TREES, _TRIAL_SAMPLES = 30, 1500
_LEAST = (50, 5)
"""Anything but the baseline needs this many rows, and this many each of right and wrong ones."""
_LEAST_TO_COMPARE = (150, 15)


@dataclass(frozen=True)
class Fitted:
    """A fitted calibrator, with the comparisons that chose its method and its signals."""

    method: str
    """The name of the method that was fitted, which is never `auto`."""
    estimator: Estimator
    confidence: Array
    """The out-of-fold confidence of each fitting row."""
    comparison: list[MethodScore]
    """The figures of each method, if `auto` compared them."""
    trials: list[SignalTrial]
    """One entry for each optional or costly signal that `auto` tried."""
    distances: list[str]
    """The names of the distances that the check for unfamiliar rows should limit."""
    predicted: Array
    """The label of each fitting row that `confidence` is about."""
    ranker: Ranker | None = None
    """The order of a shortlist's labels, if the calibrator has one of its own."""


@threadpool_limits.wrap(1, "blas")  # Threads cost these small products more than they save.
def fit_method(table: SignalTable, settings: FitSettings) -> Fitted:
    """Fit the method that `settings` names on graded rows, or the one that `auto` chooses.

    Returns the calibrator with its out-of-fold confidences, and the distances to check.
    """
    if settings.relabel:
        return _fit_relabeller(table, settings.seed)
    if settings.method == "auto":
        settings = replace(settings, methods=_contenders(settings.methods, table))

    def trial(name: str, max_samples: int | None) -> Fitter:
        forest = settings.forest.for_folds(len(table), _TRIAL_TREES, max_samples)
        return lambda rows: METHODS[name].fit(rows, replace(settings, forest=forest))

    method, comparison = _feasible(table, settings), list[MethodScore]()
    if method == "forest" or (method == "auto" and settings.annotation_score):
        _warn_without_history(table, settings.annotation_score)
    fit = trial(settings.methods[-1] if method == "auto" else method, None)
    tried: list[tuple[SignalTrial, set[str]]] = []
    if settings.budget is not None:
        if method == settings.methods[0]:
            table = table.without(readable(table, table.columns))
        table = affordable(
            table,
            settings.budget,
            lambda rows, read: _try_signal(rows, read, fit, settings).gain or 0,
        )
    if method == "auto":
        # STS pays most on another domain, of which the held-out rows say nothing. So it has to
        # show a gain only where the user has asked for speed.
        protected = {
            name
            for signal in table.header.signals
            if signal.cost and settings.budget is None
            for name in table.names(Role.PUBLISHED)
            if name in signal.roles
        }
        for signal in sorted(table.header.signals, key=lambda stamp: not stamp.is_optional):
            columns = readable(table, resting_on(table, signal))
            if columns and (signal.is_optional or signal.cost):
                # The encoder of a single text gives nothing but its neighbours.
                same = [entry for entry, tested in tried if tested == columns]
                entry = same[0] if same else _try_signal(table, columns, fit, settings)
                table = table if entry.kept else table.without(columns - protected)
                tried.append((replace(entry, signal=signal.kind, cost=signal.cost), columns))
        names = [name for name in settings.methods if METHODS[name].signal is None]
        names = [name for name in names if name == names[0] or _in_time(table, name, settings)]
        trials = {name: trial(name, _TRIAL_SAMPLES) for name in names}
        scores = _cross_validate(table, trials, settings.seed)
        among = settings.baseline.contested(table)
        scores = {name: [run[among] for run in repeats] for name, repeats in scores.items()}
        by_brier = any(entry.kept and not entry.cost for entry, _ in tried)
        method, comparison = _choose(
            table.take(among),
            scores,
            settings.baseline,
            by_brier=by_brier,
            needs_gain=not protected,
        )
    elif method != settings.methods[0] and not _in_time(table, method, settings):
        raise SelectiveError(
            f"--method {method} takes more time than --max-slowdown leaves. Raise that, or use "
            "--method auto."
        )
    confidence = _held_out(table, trial(method, None), settings.seed)
    estimator, entries = METHODS[method].fit(table, settings), [entry for entry, _ in tried]
    checked = distances(table, None if settings.budget is None else estimator.signals)
    return Fitted(method, estimator, confidence, comparison, entries, checked, table.predicted)


def _contenders(methods: tuple[str, ...], table: SignalTable) -> tuple[str, ...]:
    """Return the methods that `auto` considers for these rows, with the preferred one last."""
    special = [name for name in methods if METHODS[name].for_poor_scores]
    usual = [name for name in methods if name not in special]
    return (*usual, *special) if special and has_poor_scores(table) else tuple(usual)


def _fit_relabeller(table: SignalTable, seed: int) -> Fitted:
    if (count := len(np.unique(table.groups))) < _LEAST[0]:
        raise SelectiveError(
            f"--relabel needs {_LEAST[0]} different labelled rows to learn from, and has {count}. "
            "A certificate takes up to two thirds of the rows. Label more, or leave out --relabel."
        )
    predicted, log_odds = relabelled_out_of_fold(table, seed)
    scaling = Sigmoid.fit(log_odds, table.predicting(predicted).correct)
    evidence, checked = Evidence.fit(table), distances(table, None)
    estimator, ranker = Relabeller(evidence, scaling), EvidenceRanker(evidence=evidence)
    confidence = sigmoid(scaling(log_odds))
    return Fitted("relabel", estimator, confidence, [], [], checked, predicted, ranker)


def _in_time(table: SignalTable, method: str, settings: FitSettings) -> bool:
    """Return True if the calibrator runs in the time that its signals leave of the budget."""
    if (budget := settings.budget) is None:
        return True
    estimator, rows = METHODS[method].fit(table, settings), table.take(np.arange(len(table))[:128])
    seconds = min(timeit.repeat(lambda: estimator.confidence(rows), number=1, repeat=3)) / len(rows)
    read = [*estimator.signals, *distances(table, estimator.signals)]
    return budget.spent(table.header, read) + seconds / budget.seconds <= budget.spare


def _try_signal(
    table: SignalTable, columns: Collection[str], fit: Fitter, settings: FitSettings
) -> SignalTrial:
    """Return the gain that `columns` add. They are kept if it exceeds its standard error."""
    among = settings.baseline.contested(table)
    variants = table, table.without(columns)
    scores = [_held_out(variant, fit, settings.seed)[among] for variant in variants]
    plain, table = settings.baseline.held_out(table)[among], table.take(among)
    draws = -np.diff(bootstrap_gains(scores, plain, table.correct, table.groups, 200))[:, 0]
    if (spread := interval(draws)) is None:
        return SignalTrial(kept=False)
    added = float(np.nanmean(draws))
    with_it, without = (metrics.aurc(confidence, table.correct) or 0 for confidence in scores)
    fewer_errors = max(1 - with_it / without, 0) if without else 0
    return SignalTrial(bool(added > np.nanstd(draws)), added, spread, fewer_errors)


def _feasible(table: SignalTable, settings: FitSettings) -> str:
    """Return the method that was asked for, or with a warning the baseline if rows are too few."""
    rows, wrong = len(table), int((~table.correct).sum())
    method, fallback = settings.method, settings.methods[0]
    least_rows, least_each = _LEAST_TO_COMPARE if method == "auto" else _LEAST
    if method == fallback or settings.asked.signal:  # These fit two numbers.
        least_rows, least_each, fallback = _LEAST[0], 1, method
    if rows >= least_rows and min(wrong, rows - wrong) >= least_each:
        return method
    effect = "is only a rough guess"
    if fallback != method:
        effect = f"goes only by {settings.baseline.meaning}"
    warn(
        f"There are {rows:,} predictions to fit on, {wrong:,} of them wrong: too few to learn "
        f"from, so the confidence {effect}. "
        f"{_rows_to_add(rows, wrong, least_rows, least_each)}"
    )
    return fallback


def _rows_to_add(rows: int, wrong: int, least_rows: int, least_each: int) -> str:
    """Return advice on how many more random rows to label. Picked ones would bias the fit."""
    rarer, kind = min((wrong, "wrong"), (rows - wrong, "right"))
    if not rarer:
        return f"None of them is {kind}: label more rows, drawn at random, until some are."
    needed = max(least_rows, -(-rows * least_each // rarer))
    why = f", to have {least_each} that are {kind}" * (rarer < least_each)
    return f"Label more rows, drawn at random: it takes about {needed:,} to fit on{why}."


def _warn_without_history(table: SignalTable, score: str | None) -> None:
    """Warn of rows without training dynamics, which have one probability for all epochs."""
    history = table.gold_probs
    is_flat = (history == history[:, :1]).all(axis=1)
    if history.shape[1] > 1:
        is_flat &= (history[:, 0] > 0) & (history[:, 0] < 1)  # A watched row can be saturated.
    if score != "as1" and is_flat.any():
        warn(
            "`forest` learns from how each row fared from epoch to epoch, and "
            f"{is_flat.sum()} of {len(table)} rows have no training history, so the final model "
            "stands in. Use the held-out rows of `train`, or pass --checkpoints."
        )


def _held_out(table: SignalTable, fit: Fitter, seed: int) -> Array:
    return out_of_fold(table, lambda rows, others: fit(rows).confidence(others), _FOLDS, seed)


def _cross_validate(
    table: SignalTable, methods: Mapping[str, Fitter], seed: int
) -> dict[str, list[Array]]:
    """Return each method's out-of-fold confidences for each repeat. Large tables get one repeat."""
    repeats = _REPEATS if len(table) <= 2000 else 1
    scores: dict[str, list[Array]] = {name: [] for name in methods}
    with progress("Comparing methods", repeats * len(methods)) as advance:
        for repeat in range(repeats):
            for name, fit in methods.items():
                scores[name].append(_held_out(table, fit, seed + repeat))
                advance(1)
    return scores


def _choose(
    table: SignalTable,
    scores: Mapping[str, list[Array]],
    plain: Baseline,
    *,
    by_brier: bool,
    needs_gain: bool,
) -> tuple[str, list[MethodScore]]:
    """Return the chosen method's name, and every method's figures, given out-of-fold `scores`.

    The preferred method wins unless a bootstrap interval shows that another has a lower AURC. With
    `by_brier`, a method also beats it with no higher AURC and a Brier score that is over 5% lower.
    With `needs_gain`, the baseline wins if its AURC is merely no higher than the winner's.
    """
    names, correct = list(scores), table.correct
    baseline, preferred = names[0], names[-1]
    ranked = dict(scores)
    if plain.ranks_without_fit:  # Each fold has its own sigmoid, and pooling them would blur that.
        ranked[baseline] = [plain.held_out(table)] * len(scores[baseline])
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
    leads = {name: interval(draws[:, index] - draws[:, -1]) for index, name in enumerate(names)}
    clearly_better = [name for name, lead in leads.items() if lead and lead[0] > 0]
    # A mean with weaker parts ranks well, but understates what one strong part knows.
    briers = {name: mean(metrics.brier, scores[name]) for name in names}
    clearly_better += [
        name
        for name in names
        if by_brier
        and areas[name] <= areas[preferred]
        and briers[name] < _BETTER_BRIER * briers[preferred]
    ]
    chosen = min(clearly_better, key=areas.__getitem__, default=preferred)
    if needs_gain and areas[chosen] >= areas[baseline]:
        chosen = baseline
    return chosen, [
        MethodScore(
            name,
            areas[name],
            metrics.gain(areas[name], areas[baseline], metrics.least_aurc(correct)),
            interval(draws[:, index]),
            briers[name],
        )
        for index, name in enumerate(names)
    ]
