"""Estimate a label's share of all rows from an audit of some, helped by predictions for all.

The estimate is that of prediction-powered inference (Angelopoulos et al. 2023). The interval does
not assume a normal distribution, which fails for rare labels. docs/methods.md has the formulas.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from ..core.numeric import Array
from .intervals import Interval

_TAIL = 0.025
_RIDGE = 0.5
"""Keeps a slope near its prior until the audit has about one row that bears on it."""


@dataclass(frozen=True)
class Design:
    """How an audit of n rows was drawn: at random within each of one or more strata."""

    rows: int
    """The number of rows in the population."""
    weights: Array
    """(n,): how many of those each audit row stands for. They add up to less than `rows` if a part
    of the population is in no stratum."""
    is_within: bool = True
    """False if the audit rows come from the same source, but are not among the population."""


@dataclass(frozen=True)
class Predictors:
    """The d numbers between 0 and 1 that predict, for any row, whether it has one label."""

    audited: Array
    """(n, d): their values on the audit rows, or NaN for a row whose text is missing."""
    mean: Array
    most: Array
    """(d,): their mean and their maximum in the population. On one row, at most one is above 0."""
    prior: Array
    """(d,): the slopes that would make them a probability, were the model calibrated."""


class Share:
    """The `estimate` of one label's share of a population, and its 95% `interval`."""

    def __init__(self, truth: Array, predictors: Predictors, design: Design) -> None:
        """Estimate it from `truth`: 1 or 0 for each audit row, or NaN if that is not known."""
        self._design, is_known = design, ~np.isnan(truth)
        common, slopes = _slopes(predictors.audited, truth, predictors.prior)
        # The more of a stratum is audited, the less is left to predict, and to overfit.
        slopes += design.is_within * (common - slopes) / design.weights[:, None]
        # Over the population, a label less its adjustment has the same mean as the label.
        adjustment = ((predictors.audited - predictors.mean) * slopes).sum(axis=1)
        expected = float(common @ predictors.mean)
        self._least = expected - float((common * predictors.most).max())
        self._most = 1 + expected
        values, weights = truth - adjustment, design.weights
        mean = expected
        if is_known.any():
            mean = float(np.average(values[is_known], weights=weights[is_known]))
        self._values = np.where(is_known, values, mean)

        # What is not known is as low as it can be for one end, and as high for the other.
        lowest = np.where(is_known, values, np.nan_to_num(-adjustment, nan=self._least))
        highest = np.where(is_known, values, np.nan_to_num(1 - adjustment, nan=self._most))
        covered = weights.sum() / design.rows
        low = covered * self._end(lowest, _TAIL) + (1 - covered) * self._least
        high = covered * self._end(highest, 1 - _TAIL) + (1 - covered) * self._most
        seen = design.is_within / design.rows
        possible = float((truth == 1).sum() * seen), float(1 - (truth == 0).sum() * seen)
        low, mean, high = np.clip([low, mean, high], *possible).tolist()
        self.estimate: float = mean
        self.interval: Interval = min(low, mean), max(high, mean)  # They can cross by rounding.

    def rows_to_halve(self) -> int:
        """Return how many more audit rows would halve the interval, if all tasks were answered."""

        def width(growth: float) -> float:
            ends = [self._end(self._values, tail, growth) for tail in (_TAIL, 1 - _TAIL)]
            return float(np.diff(np.clip(ends, 0, 1))[0])

        audited, half = len(self._values), width(1) / 2
        if not half:
            return 0
        growth = float(self._design.weights.max())
        if width(growth) < half:
            growth = optimize.brentq(lambda x: width(x) - half, 1, growth, xtol=1e-3)
        return max(min(round(growth * audited), self._design.rows) - audited, 0)

    def _end(self, values: Array, tail: float, growth: float = 1) -> float:
        """Return the quantile `tail` of the mean of `values`, in an audit `growth` times as large.

        It is Gaffke's bound: the Bayesian bootstrap, with one more row that has the most extreme
        value possible. For values of 0 and 1 that is the Clopper-Pearson interval. A Pearson III
        distribution with the same three moments stands in for the bootstrap's draws.
        """
        weights = self._design.weights
        mean, extreme = (
            np.average(values, weights=weights),
            self._most if tail > 0.5 else self._least,
        )
        # The rows that were audited are known, so only the others are uncertain.
        unseen = (1 + (-growth if self._design.is_within else 1) / weights).clip(0)
        parts = weights / weights.sum() / growth
        parts = np.sqrt(unseen) * parts / (1 + parts.max())
        centre = mean + parts.max() * (extreme - mean)
        deviations, extra = parts * (values - centre), parts.max() * (extreme - centre)
        if not (variance := growth * (deviations**2).sum() + extra**2):
            return float(centre)
        skew = 2 * (growth * (deviations**3).sum() + extra**3) / variance**1.5
        return float(centre + np.sqrt(variance) * stats.pearson3.ppf(tail, skew))


def _slopes(predictors: Array, truth: Array, prior: Array) -> tuple[Array, Array]:
    """Return the (d,) slopes of a ridge regression, and (n, d) those of fits without each row.

    A row that chose its own slopes would look better predicted than a new row is.
    """
    is_known, slopes = ~np.isnan(truth), np.tile(prior, (len(truth), 1))
    if (count := int(is_known.sum())) < 2:
        return prior, slopes
    x, y = (column[is_known] - column[is_known].mean(axis=0) for column in (predictors, truth))
    gram, moments = x.T @ x + _RIDGE * np.eye(len(prior)), x.T @ y + _RIDGE * prior
    slopes[:] = common = np.linalg.solve(gram, moments).clip(0, 1)
    own = count / (count - 1) * x[:, :, None]
    others = np.linalg.solve(gram - own * x[:, None], moments[:, None] - own * y[:, None, None])
    slopes[is_known] = others[:, :, 0].clip(0, 1)
    return common, slopes
