"""95% intervals."""

from collections.abc import Sequence

import numpy as np

from ..core.numeric import Array
from .metrics import Steps, area_under_risk, gain

Interval = tuple[float, float]
_DRAWS, _MANY_ROWS, _DRAWS_OF_MANY = 1000, 20_000, 300


def binomial_interval(events: int, trials: int) -> Interval | None:
    """Return the Clopper-Pearson interval of a rate, or None if there are no trials."""
    from scipy.stats import binomtest

    if not trials:
        return None
    low, high = binomtest(events, trials).proportion_ci(method="exact")
    return float(low), float(high)


def interval(draws: Array) -> Interval | None:
    """Return the percentile interval of bootstrap draws, or None if over a tenth are NaN."""
    defined = draws[np.isfinite(draws)]
    if len(defined) < 0.9 * len(draws) or not len(defined):
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return float(low), float(high)


def bootstrap_gains(
    methods: Sequence[Array],
    baseline: Array,
    correct: Array,
    groups: Array,
    draws: int | None = None,
    seed: int = 0,
) -> Array:
    """Return each method's gain over the baseline on resampled groups, as (draws, methods).

    `methods` and `baseline` are (n,) confidences, and `groups` is equal for related rows.
    The same groups and seed give the same resamples, so the draws of two calls are paired.
    """
    draws = draws or (_DRAWS if len(correct) <= _MANY_ROWS else _DRAWS_OF_MANY)
    distinct, member = np.unique(groups, return_inverse=True)
    gains = np.full((draws, len(methods)), np.nan)
    if len(distinct) < 2:
        return gains
    rankings = [correct.astype(float), baseline, *methods]
    steps = [np.unique(-confidence, return_inverse=True)[1] for confidence in rankings]
    random = np.random.default_rng(seed)
    for draw in gains:
        picks = random.integers(len(distinct), size=len(distinct))
        copies = np.bincount(picks, minlength=len(distinct))[member]
        least, base, *areas = (_area(step, copies, copies * ~correct) for step in steps)
        draw[:] = [gain(area, base, least) for area in areas]
    return gains


def _area(step: Array, copies: Array, wrong: Array) -> float:
    sizes, errors = np.bincount(step, copies), np.bincount(step, wrong)
    drawn = sizes > 0
    steps = Steps(np.empty(0), sizes[drawn].cumsum(), errors[drawn].cumsum())
    return area_under_risk(steps.errors_by_row())
