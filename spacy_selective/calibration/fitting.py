"""From a table of held-out signals to a selector, with rows set aside where a risk is certified."""

import numpy as np

from ..core.errors import listed, warn
from ..core.identity import take_groups
from ..core.numeric import Array
from ..core.table import SignalTable
from .methods import FitSettings, fit_method
from .policy import Cut, Policy
from .sample import Sample, Scores
from .selector import Selector, widths_of
from .spans import Precision

_LEAST_TO_SPLIT = 1000


def method_for(task: str, method: str, rows: int, *, certifying: bool) -> str:
    """With few rows, all are worth more to a certificate than a third of them to a calibrator."""
    few = certifying and method == "auto" and task != "spans" and rows < _LEAST_TO_SPLIT
    return "maxprob" if few else method


def set_aside(groups: Array, method: str, seed: int) -> Array:
    """The rows to certify on. MaxProb ranks without any fit, so there it is all of them."""
    if method == "maxprob":
        return np.ones(len(groups), dtype=bool)
    return ~take_groups(groups, len(groups) // 3, seed)


def fit_selector(
    table: SignalTable, settings: FitSettings, unused: Array | None = None
) -> Selector:
    """Fit on the rows that are not `unused`. The selector comes with the default threshold."""
    if settings.method == "maxprob":
        unused, fitting = np.ones(len(table), dtype=bool), np.ones(len(table), dtype=bool)
    else:
        unused = np.zeros(len(table), dtype=bool) if unused is None else unused
        fitting = ~unused if not unused.all() else unused
        unused = ~fitting
    own = table.take(fitting)
    _warn_of_missing_labels(own)
    fitted = fit_method(own, settings)
    served = fitted.estimator.confidence(table)
    confidence = served.copy()
    if fitted.method == "precision":
        confidence[fitting] = _in_order_of(fitted.confidence, confidence[fitting], own.predicted)
    elif fitted.method != "maxprob":  # Its two numbers cannot overfit, nor change the ranking.
        confidence[fitting] = fitted.confidence
    scores, repeats = (
        Scores.of(table, confidence, unused),
        Scores.of(table, served, unused).repeats(),
    )
    return Selector(
        table.header,
        fitted.method,
        fitted.estimator,
        widths_of(fitted.estimator, table),
        Policy(Cut().measured(scores)),
        Sample(scores, repeats, np.unique(table.keys), table.omissions),
        np.unique(table.keys[~unused]),
        comparison=fitted.comparison,
        baseline=Precision.fit(own) if table.header.task == "spans" else None,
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
    if missing and table.header.task != "spans":
        warn(
            f"No held-out row has the label {listed(missing)}, so the confidence of such "
            "predictions is unchecked. Add rows that have it."
        )
