"""Metrics of selective prediction. docs/methods.md defines them.

Each takes (n,) confidences and (n,) booleans that say which predictions were right. None
depends on the order of the rows, and one that is undefined is None.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.numeric import Array

ECE_BINS = 15


@dataclass(frozen=True)
class Steps:
    """One entry per distinct confidence, highest first: the places where a threshold can go."""

    confidence: Array
    answered: Array
    errors: Array
    """Like `answered`, counted from the top down to and including this step."""

    @classmethod
    def of(cls, confidence: Array, correct: Array) -> "Steps":
        """Return the steps of these predictions."""
        values, step, sizes = np.unique(-confidence, return_inverse=True, return_counts=True)
        errors = np.bincount(step, weights=~correct, minlength=len(values))
        return cls(-values, np.cumsum(sizes), np.cumsum(errors))

    def reaching(self, count: float) -> int:
        """Return the first step that answers at least `count` rows."""
        return min(int(np.searchsorted(self.answered, count - 1e-9)), len(self.answered) - 1)

    def threshold(self, step: int) -> float:
        """Return a threshold midway to the next lower confidence, or -1 after the last step."""
        return float(self.thresholds[step])

    @cached_property
    def thresholds(self) -> Array:
        """The `threshold` of each step."""
        high, low = self.confidence[:-1], self.confidence[1:]
        middle = (high + low) / 2
        return np.append(np.where(middle < high, middle, low), -1.0)[: len(self.confidence)]

    def errors_by_row(self) -> Array:
        """Return the errors among the first 1, 2, ... n rows. Tied rows share theirs equally."""
        rows = np.arange(1, self.answered[-1] + 1)
        answered, errors = (np.concatenate(([0], x)) for x in (self.answered, self.errors))
        return np.asarray(np.interp(rows, answered, errors))


def risk_curve(confidence: Array, correct: Array) -> Array:
    """Return the risk at coverage 1/n, 2/n, ... 1."""
    return Steps.of(confidence, correct).errors_by_row() / np.arange(1, len(correct) + 1)


def risk_of_the_surest(confidence: Array, correct: Array, count: int) -> float | None:
    """Return the error rate among the `count` most confident predictions."""
    count = min(count, len(correct))
    return float(risk_curve(confidence, correct)[count - 1]) if count else None


def area_under_risk(errors_by_row: Array) -> float:
    """Integrate the risk over coverage by trapezoids, from the first row's risk at coverage 0."""
    risk = errors_by_row / np.arange(1, len(errors_by_row) + 1)
    return float((risk.sum() + (risk[0] - risk[-1]) / 2) / len(risk))


def aurc(confidence: Array, correct: Array) -> float | None:
    """Return the area under the risk-coverage curve. Lower is better."""
    return area_under_risk(Steps.of(confidence, correct).errors_by_row()) if len(correct) else None


def least_aurc(correct: Array) -> float | None:
    """Return the AURC of a perfect ranking, which puts every right prediction first."""
    return aurc(correct.astype(float), correct)


def augrc(confidence: Array, correct: Array) -> float | None:
    """Return the area under the generalised risk: errors that are answered, over all rows."""
    if not len(correct):
        return None
    errors = Steps.of(confidence, correct).errors_by_row()
    return float((errors.sum() - errors[-1] / 2) / len(correct) ** 2)


def gain(area: float | None, baseline: float | None, least: float | None) -> float | None:
    """Return the share of the gap from the `baseline` AURC to the `least` that `area` closes."""
    if area is None or baseline is None or least is None or baseline - least < 1e-12:
        return None
    return (baseline - area) / (baseline - least)


def auroc(confidence: Array, correct: Array) -> float | None:
    """Return the chance that a right prediction has more confidence than a wrong one."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(correct, confidence)) if len(np.unique(correct)) == 2 else None


def brier(confidence: Array, correct: Array) -> float | None:
    """Return the mean squared gap between the confidence and 1 for right, 0 for wrong."""
    return float(np.mean((confidence - correct) ** 2)) if len(correct) else None


def equal_bins(values: Array, correct: Array, count: int = ECE_BINS) -> tuple[Array, Array, Array]:
    """Return the mean value, accuracy and size of `count` equally large bins, lowest first."""
    right = 1 - np.diff(np.r_[0, Steps.of(values, correct).errors_by_row()])[::-1]
    bins = np.array_split(np.column_stack([np.sort(values), right]), min(count, len(values)))
    means = np.array([rows.mean(axis=0) for rows in bins])
    return means[:, 0], means[:, 1], np.array([len(rows) for rows in bins])


def ece(confidence: Array, correct: Array) -> float | None:
    """Return the expected calibration error, over bins with equally many rows."""
    if not len(correct):
        return None
    stated, accuracy, sizes = equal_bins(confidence, correct)
    return float(np.average(np.abs(stated - accuracy), weights=sizes))


def coverage_at_risk(confidence: Array, correct: Array, risk: float) -> float | None:
    """Return the highest coverage that any threshold reaches within `risk` on these rows."""
    if not len(correct):
        return None
    steps = Steps.of(confidence, correct)
    within = steps.answered[steps.errors <= risk * steps.answered + 1e-9]
    return float(within.max(initial=0) / len(correct))


def risk_at_coverage(confidence: Array, correct: Array, coverage: float) -> float | None:
    """Return the risk of the strictest threshold that reaches `coverage`."""
    if not len(correct):
        return None
    steps = Steps.of(confidence, correct)
    step = steps.reaching(coverage * len(correct))
    return float(steps.errors[step] / steps.answered[step])


def share(mask: Array) -> float | None:
    """Return the mean of an array, or None if it is empty."""
    return float(mask.mean()) if len(mask) else None
