"""List the calibration methods, and implement `auto`, which picks one by cross-validation."""

import timeit
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.errors import SelectiveError, require_choice, warn
from ..core.header import Role
from ..core.numeric import Array, sigmoid
from ..core.progress import progress
from ..core.table import SignalTable
from ..measures import metrics
from ..measures.intervals import bootstrap_gains, interval
from .blend import fit_blend
from .budget import Budget, affordable, distances, readable, resting_on
from .comparison import MethodScore, SignalTrial
from .estimator import Estimator, Fitter, out_of_fold
from .evidence import Evidence
from .forest import Forest, ForestSettings
from .linear import Sigmoid
from .mapped import Mapped, RawMaxProb, has_poor_scores
from .ranker import Ranker
from .relabelling import EvidenceRanker, Relabeller, Weighed, relabelled_out_of_fold
from .routing import StageConfidence
from .spans import AnnotatorPrecision, fit_context, fit_logistic, held_out_precision
from .stacked import fit_stacked
from .tags import TagScore, asserted, fit_per_tag
from .targets import ANNOTATION_SCORES

_FOLDS = 5
_BETTER_BRIER = 0.95
_TRIAL_TREES, _TRIAL_SAMPLES = 30, 1500
_LEAST = (50, 5)
"""Anything but the baseline needs this many rows, and this many each of right and wrong ones."""
_LEAST_TO_COMPARE = (150, 15)


@dataclass(frozen=True)
class Method:
    """A calibration method. Its `fit` takes graded rows and settings, and returns a calibrator."""

    fit: Callable[[SignalTable, "FitSettings"], Estimator]
    roles: tuple[Role, ...] = (Role.GENERAL, Role.PUBLISHED, Role.FOREST)
    """The roles of the columns that are worth computing for the method."""
    signal: str | None = None
    """The kind of a signal that is trained for this method alone. `auto` skips such a method."""
    for_poor_scores: bool = False
    """If so, `auto` prefers it where the model's own scores say little, and otherwise skips it."""


@dataclass(frozen=True, kw_only=True)
class Baseline(Method):
    """The method that a task's other methods are measured against. It needs very few rows."""

    meaning: str = "the model's own score"
    """A phrase for messages, which says what the baseline's confidence is."""
    reference: Fitter
    """Fits the confidence that a user would have without this package."""
    held_out: Callable[[SignalTable], Array]
    """Gives that confidence for the fitting rows, without using each row's own outcome."""
    ranks_without_fit: bool
    """True if fitting cannot change the ranking, so that every row can also certify."""
    contested: Callable[[SignalTable], Array] = lambda table: np.ones(len(table), dtype=bool)
    """Gives a mask of the predictions on which methods are compared."""


def _forest(table: SignalTable, settings: "FitSettings") -> Estimator:
    return Forest.fit(table, settings.annotation_score or "as3", settings.forest, settings.seed)


def _calib_c(table: SignalTable, settings: "FitSettings") -> Estimator:
    return Forest.fit(table, None, settings.forest, settings.seed)


_FOREST_ROLES = (Role.PUBLISHED, Role.FOREST)
METHODS: dict[str, Method] = {
    "maxprob": Baseline(
        lambda table, _: Mapped.fit(table),
        roles=(),
        reference=lambda _: RawMaxProb(),
        held_out=lambda table: table.maxprob,
        ranks_without_fit=True,
    ),
    "forest": Method(_forest, _FOREST_ROLES),
    "calib-c": Method(_calib_c, _FOREST_ROLES),
    "calib-t": Method(lambda table, _: Mapped.fit(table, "calib_t"), roles=(), signal="calib_t"),
    "stacked": Method(lambda table, _: fit_stacked(table)),
    "evidence": Method(lambda table, _: Weighed(Evidence.fit(table)), for_poor_scores=True),
    "blend": Method(lambda table, _: fit_blend(table)),
    "stages": Baseline(
        lambda *_: StageConfidence(),
        roles=(),
        reference=lambda _: RawMaxProb(),
        held_out=lambda table: table.maxprob,
        ranks_without_fit=True,
    ),
    "precision": Baseline(
        lambda table, _: AnnotatorPrecision.fit(table),
        meaning="how often each annotator is right",
        reference=AnnotatorPrecision.fit,
        held_out=held_out_precision,
        ranks_without_fit=False,
    ),
    "logistic": Method(lambda table, _: fit_logistic(table)),
    "context": Method(lambda table, _: fit_context(table)),
    "score": Baseline(
        lambda table, _: TagScore.fit(table),
        roles=(),
        reference=lambda _: TagScore(),
        held_out=TagScore().confidence,
        ranks_without_fit=False,
        contested=asserted,
    ),
    "per-tag": Method(lambda table, _: fit_per_tag(table), (Role.GENERAL, Role.PUBLISHED)),
}


@dataclass(frozen=True)
class FitSettings:
    """The method to fit and its options. Creating it raises SelectiveError for a bad option."""

    methods: tuple[str, ...]
    """The task's methods, with its baseline first and the one that `auto` prefers last."""
    method: str = "auto"
    annotation_score: str | None = None
    forest: ForestSettings = field(default_factory=ForestSettings)
    seed: int = 0
    unfamiliar: float = 0.0
    """The share of ordinary rows that may be turned away."""
    budget: Budget | None = None
    relabel: bool = False
    """Whether to answer with the label that the evidence favours, which is a method of its own."""

    def __post_init__(self) -> None:
        if not 0 <= self.unfamiliar <= 0.5:
            raise SelectiveError(
                f"--unfamiliar is {self.unfamiliar}. Give a share up to 0.5, like 0.02."
            )
        require_choice("--method", self.method, ("auto", *self.methods))
        if self.relabel and (self.method != "auto" or self.annotation_score):
            raise SelectiveError(
                "--relabel picks the label and its confidence in one step. Leave out --method and "
                "--annotation-score."
            )
        if self.seed < 0:
            raise SelectiveError("--seed cannot be negative.")
        if self.annotation_score is not None:
            require_choice("--annotation-score", self.annotation_score, ANNOTATION_SCORES)
            if "forest" not in self.methods or self.method not in ("auto", "forest"):
                raise SelectiveError("--annotation-score is the target of --method forest alone.")

    @property
    def asked(self) -> Method:
        """The method that was asked for, or for `auto` the one that it prefers."""
        return METHODS[self.methods[-1] if self.method == "auto" else self.method]

    @property
    def roles(self) -> tuple[Role, ...]:
        """The roles of the columns that the method, its ceilings or the distance check read."""
        # The model's own score and a paper's method stay as they are, without ceilings.
        checks = [Role.DISTANCE, *[Role.DOUBT] * (Role.GENERAL in self.asked.roles)]
        return (*self.asked.roles, *checks * bool(self.unfamiliar))

    @property
    def baseline(self) -> Baseline:
        """The task's baseline, which the other methods are measured against."""
        baseline = METHODS[self.methods[0]]
        assert isinstance(baseline, Baseline)
        return baseline

    @property
    def fits_no_ranking(self) -> bool:
        """True if the method ranks by the model's own score, so that every row can certify."""
        return self.asked is self.baseline and self.baseline.ranks_without_fit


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
    repeats = 3 if len(table) <= 2000 else 1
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
