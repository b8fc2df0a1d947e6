"""From a table of held-out signals to a selector, with rows set aside where a risk is certified."""

from dataclasses import replace

import numpy as np

from ..core.errors import listed, warn
from ..core.header import Role
from ..core.identity import take_groups
from ..core.numeric import Array
from ..core.table import SignalTable
from .betting import tag_cap
from .contributions import typical_values
from .familiar import distance_limits, within
from .methods import FitSettings, fit_method
from .policy import Cut, OperatingPoint, Policy
from .sample import Sample, Scores
from .selector import Selector
from .shortlist import Ranker, with_gold_scores, with_label_scores

LEAST_TO_SPLIT = 1000
_QUANTILES = np.linspace(0, 1, 101)


def for_certifying(settings: FitSettings, rows: int) -> FitSettings:
    """With few rows, all are worth more to a certificate than a third of them to a calibrator."""
    few = settings.method == "auto" and rows < LEAST_TO_SPLIT
    keeps_all = few and settings.baseline.ranks_without_fit
    return replace(settings, method=settings.methods[0]) if keeps_all else settings


def set_aside(groups: Array, settings: FitSettings, point: OperatingPoint) -> Array:
    """The rows to certify on. Where the ranking needs no fit, that is all of them.

    A shortlist is cut among all rows, not only the answered ones, and so needs fewer.
    """
    if settings.fits_no_ranking:
        return np.ones(len(groups), dtype=bool)
    fitting = len(groups) // 3 if point.max_risk is not None else len(groups) // 2
    return ~take_groups(groups, fitting, settings.seed)


def fit_selector(
    table: SignalTable, settings: FitSettings, as_served: SignalTable | None = None
) -> Selector:
    """Fit on the rows that are not set aside. The selector comes with the default threshold.

    `as_served` is the table as its rows would look from now on, if signals were fitted on them.
    """
    fitting = ~table.unused if len(table.unused) else np.ones(len(table), dtype=bool)
    table = replace(table, unused=~fitting | settings.fits_no_ranking)
    as_served, own = replace(as_served or table, unused=table.unused), table.take(fitting)
    _warn_of_missing_labels(own)
    fitted = fit_method(own, settings)
    served = fitted.estimator.confidence(as_served)
    confidence = served.copy()
    if fitted.method != settings.methods[0]:
        confidence[fitting] = fitted.confidence
    elif not settings.baseline.ranks_without_fit:  # If it does, its two numbers cannot overfit.
        confidence[fitting] = _in_order_of(fitted.confidence, served[fitting], own.predicted)
    if settings.unfamiliar and own.names(Role.DISTANCE) and not fitted.distances:
        warn("--max-slowdown leaves no time to check for unfamiliar rows. Raise it to have that.")
        settings = replace(settings, unfamiliar=0.0)
    limits = distance_limits(own, fitted.distances, settings.unfamiliar)
    familiar, familiar_now = (within(rows, limits) for rows in (table, as_served))
    # A row that certifies may have shaped the check. Then its mistake counts if it would now pass.
    familiar |= table.unused & ~table.correct & familiar_now
    ranker = Ranker.fit(own, fitted.estimator.signals) if len(table.logits) else None
    scores = with_gold_scores(Scores.of(table, confidence, familiar), table, ranker)
    repeats = with_gold_scores(
        Scores.of(as_served, served, familiar_now), as_served, ranker
    ).repeats()
    sample = with_label_scores(Sample.of(table, scores, repeats), table, ranker)
    likely = sample.scores.take(~sample.scores.unused)
    read = {name: table.columns[name] for name in (*fitted.estimator.signals, *limits)}
    numbers = {k: v for k, v in read.items() if v.ndim == 1 and v.dtype != object}
    return Selector(
        table.header.giving(read),
        method=fitted.method,
        estimator=fitted.estimator,
        widths={name: column.shape[1] if column.ndim > 1 else 0 for name, column in read.items()},
        policy=Policy(Cut().measured(sample.scores), {}, limits),
        sample=sample,
        ranker=ranker,
        findable=table.findable,
        cap=tag_cap(likely) if sample.best_tags else None,
        fitted_keys=np.unique(table.keys[~table.unused]),
        comparison=fitted.comparison,
        trials=fitted.trials,
        baseline=settings.baseline.reference(own),
        references={name: np.quantile(column, _QUANTILES) for name, column in numbers.items()},
        typical=typical_values(
            own.take(settings.baseline.contested(own)), fitted.estimator.signals
        ),
    )


def _in_order_of(held_out: Array, served: Array, labels: Array) -> Array:
    """The values that will be served, dealt out within each label by out-of-fold rank.

    Folds break the ties that precision has, and a threshold inside one would miss its coverage.
    """
    values = np.empty(len(served))
    values[np.lexsort((held_out, labels))] = served[np.lexsort((served, labels))]
    return values


def _warn_of_missing_labels(table: SignalTable) -> None:
    present = set(table.gold.tolist())
    missing = [label for at, label in enumerate(table.header.labels) if at not in present]
    if missing and len(table.logits):
        warn(
            f"No held-out row has the label {listed(missing)}, so the confidence of such "
            "predictions is unchecked. Add rows that have it."
        )
