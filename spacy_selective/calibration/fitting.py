"""Fit a selector on a table of held-out signals, and set rows aside where a risk is certified."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

import numpy as np

from ..core.errors import listed, note, warn
from ..core.header import Role
from ..core.identity import take_groups
from ..core.numeric import Array
from ..core.seen import SeenRows
from ..core.table import Omissions, SignalTable
from ..promises.attempts import Attempt
from ..promises.operating_point import OperatingPoint
from ..promises.policy import Cut, Policy
from ..promises.sample import Sample
from .ceiling import Calibrated
from .choice import Fitted, fit_method
from .contributions import typical_values
from .estimator import fitting_mask
from .familiar import distance_limits, length_limit, within
from .held_out import ByRow, Sampling
from .look_alikes import EXCHANGE, with_look_alikes
from .mapped import has_poor_scores
from .methods import FitSettings
from .ranker import Ranker
from .selector import Selector
from .unknown import with_unknown_labels

_BY_ROW = ByRow()
_LEAST_TO_SPLIT, _LEAST_WITH_POOR_SCORES = 1000, 450


def least_to_split(table: SignalTable | None) -> int:
    """Return the number of labelled rows from which `auto` spends a third on a calibrator.

    Fewer are worth more to the certificate. It is lower where the model's own scores in `table`
    say little. That is told without the gold, which would bias the certificate.
    """
    is_poor = table is not None and has_poor_scores(table)
    return _LEAST_WITH_POOR_SCORES if is_poor else _LEAST_TO_SPLIT


def for_certifying(settings: FitSettings, rows: int, least: int = _LEAST_TO_SPLIT) -> FitSettings:
    """Return the settings to use when a risk is to be certified from this many labelled rows.

    With fewer than `least` rows, `auto` becomes the baseline if that ranks without a fit.
    """
    few = settings.method == "auto" and not settings.relabel and rows < least
    keeps_all = few and settings.baseline.ranks_without_fit
    return replace(settings, method=settings.methods[0]) if keeps_all else settings


def set_aside(groups: Array, settings: FitSettings, point: OperatingPoint) -> Array:
    """Return a mask of the rows to certify on, given each row's group id. No group is split.

    If the method's ranking needs no fit, that is every row. Otherwise it is about two thirds of
    them for `point.max_risk`, and half for other promises: a shortlist's cut is chosen among all
    rows, not only the answered ones, and so needs fewer.
    """
    if settings.fits_no_ranking:
        return np.ones(len(groups), dtype=bool)
    fitting = len(groups) // 3 if point.max_risk is not None else len(groups) // 2
    return ~take_groups(groups, fitting, settings.seed)


def fit_selector(
    table: SignalTable,
    settings: FitSettings,
    as_served: SignalTable | None = None,
    attempts: Sequence[Attempt] = (),
    sampling: Sampling = _BY_ROW,
    sought: Collection[int] = (),
) -> tuple[Selector, Fitted]:
    """Fit a selector on the graded rows of `table` that are not set aside as `unused`.

    `as_served` is the table as its rows would look from now on, if signals were fitted on them.
    `attempts` are the known attempts to certify, some of which may have been on these rows.
    `sought` has the labels of rows that were picked to learn from. Returns a selector with the
    default threshold, and how its method was chosen.
    """
    from ..promises.betting import Tags, tag_cap  # Serving needs no scipy.

    fitting = fitting_mask(table)
    table = replace(table, unused=~fitting | settings.fits_no_ranking)
    as_served, fitting_rows = replace(as_served or table, unused=table.unused), table.take(fitting)
    _warn_of_missing_labels(fitting_rows, sought)
    fitted = fit_method(fitting_rows, settings)
    as_served = fitted.estimator.labelled(as_served)
    predicted = as_served.predicted.copy()
    predicted[fitting] = fitted.predicted
    table, fitting_rows = table.predicting(predicted), fitting_rows.predicting(fitted.predicted)
    if fitted.estimator.relabels:  # Rows that were left out as right may no longer be.
        table = replace(table, omissions=table.omissions + Omissions(table.omissions.spared))
    served = fitted.estimator.confidence(as_served)
    unseen = _as_if_unseen(fitted, served[fitting], fitting_rows, settings)
    if sampling.ranks_labels and Role.DOUBT in settings.roles:
        capped = _with_ceilings(
            Calibrated(fitted.estimator, fitting_rows, unseen), fitted, settings
        )
        fitted, unseen = replace(fitted, estimator=capped.estimator), capped.confidence
        served = fitted.estimator.confidence(as_served)
    confidence = served.copy()
    confidence[fitting] = unseen
    if settings.unfamiliar and fitting_rows.names(Role.DISTANCE) and not fitted.distances:
        warn("--max-slowdown leaves no time to check for unfamiliar rows. Raise it to have that.")
        settings = replace(settings, unfamiliar=0.0)
    limits = distance_limits(fitting_rows, fitted.distances, settings.unfamiliar, sampling)
    limits |= length_limit(table) if settings.unfamiliar else {}
    familiar, familiar_now = (within(rows, limits) for rows in (table, as_served))
    # A row that certifies may have shaped the check. Then its mistake counts if it would now pass.
    familiar |= table.unused & ~table.correct & familiar_now
    ranker = fitted.ranker
    if ranker is None and sampling.ranks_labels:
        ranker = Ranker.fit(fitting_rows, fitted.estimator.signals)
    repeats = sampling.scores(as_served, served, familiar_now, ranker).repeats()
    scores = sampling.scores(table, confidence, familiar, ranker)
    held = sampling.held_out(table, scores, repeats, ranker, settings.seed)
    if held.best_tags is not None:
        likely = held.scores.take(~held.scores.unused)
        held = replace(held, cap=tag_cap(Tags(likely.confidence, likely.correct, likely.rows)))
    sample, default = Sample.of(held, attempts), Cut()
    read = {name: table.columns[name] for name in (*fitted.estimator.signals, *limits)}
    contested = fitting_rows.take(settings.baseline.contested(fitting_rows))
    selector = Selector(
        table.header.kept_for(read),
        method=fitted.method,
        estimator=fitted.estimator,
        widths={name: column.shape[1] if column.ndim > 1 else 0 for name, column in read.items()},
        policy=Policy((replace(default, figures=sample.estimates.figures(default.value)),), limits),
        sample=sample,
        ranker=ranker,
        comparison=tuple(map(asdict, fitted.comparison)),
        fitted_on=SeenRows().adding(table.keys[~table.unused]),
        baseline=settings.baseline.reference(fitting_rows),
        typical=typical_values(contested, fitted.estimator.signals),
    )
    return selector, fitted


def _as_if_unseen(
    fitted: Fitted, served: Array, table: SignalTable, settings: FitSettings
) -> Array:
    """Return confidences for the fitting rows in `table` that their own gold has not flattered."""
    if fitted.method != settings.methods[0]:
        return fitted.confidence
    if settings.baseline.ranks_without_fit:  # Its two numbers cannot overfit.
        return served
    return _in_order_of(fitted.confidence, served, table.predicted)


def _with_ceilings(rows: Calibrated, fitted: Fitted, settings: FitSettings) -> Calibrated:
    """Return `rows` with each ceiling that suits them, and that the budget has time for."""
    rows, budget = with_unknown_labels(rows), settings.budget
    if EXCHANGE not in rows.table.columns:
        return rows
    read = [*fitted.estimator.signals, *fitted.distances, EXCHANGE]
    is_in_time = budget is None or budget.spent(rows.table.header, read) <= budget.spare
    return with_look_alikes(rows) if is_in_time else rows


def _in_order_of(out_of_fold: Array, served: Array, labels: Array) -> Array:
    """Return the `served` confidences, reordered within each label to rank as `out_of_fold` does.

    Folds break the ties that an annotator's precision has, and a threshold that falls inside such a
    tie would miss its coverage.
    """
    values = np.empty(len(served))
    values[np.lexsort((out_of_fold, labels))] = served[np.lexsort((served, labels))]
    return values


def _warn_of_missing_labels(table: SignalTable, sought: Collection[int]) -> None:
    present, labels = set(table.gold.tolist()), table.header.labels
    absent = [index for index in range(len(labels)) if index not in present]
    # A new label's rows are all trained on, as they should be.
    if (new := [labels[index] for index in absent if index in sought]) and len(table.logits):
        note(f"Only an audit of new traffic can show how often {listed(new)} is answered wrongly.")
    missing = [labels[index] for index in absent if index not in sought]
    if missing and len(table.logits):
        warn(
            f"No held-out row has the label {listed(missing)}, so the confidence of such "
            "predictions is unchecked. Add rows that have it."
        )
