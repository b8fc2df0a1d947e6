"""Whether new traffic, which has no labels, looks like the rows of the calibration.

With many rows any test fires, so a change has to be both beyond chance and large.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from ..core.numeric import Array

_CHANCE = 0.0005
"""For each check. It is small because people look after every batch."""
_LEAST = {"unfamiliar": 0.03, "answered": 0.05, "confidence": 0.05, "label": 0.1, "labels": 0.5}
"""The least change that matters: in a share, in the mean, or for all labels in Cohen's w."""
_LEAST_SCORED = 0.75
BINS = 10


@dataclass
class Profile:
    """Counts of predictions, whose size does not grow with their number."""

    labels: Array
    confidences: Array = field(default_factory=lambda: np.zeros(BINS))
    count: int = 0
    draws: int = 0
    """How many are independent: the spans of one text are not."""
    answered: int = 0
    unfamiliar: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(
        self, labels: Array, confidence: Array, answered: Array, unfamiliar: Array, draws: int
    ) -> None:
        self.labels += np.bincount(labels, minlength=len(self.labels))
        self.confidences += np.histogram(confidence, BINS, (0, 1))[0]
        self.count += len(labels)
        self.draws += draws
        self.answered += int(answered.sum())
        self.unfamiliar += int(unfamiliar.sum())
        self.total += float(confidence.sum())
        self.squares += float((confidence**2).sum())

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance(self) -> float:
        return max(self.squares / self.count - self.mean**2, 1e-6)


def compare(
    then: Profile, now: Profile, labels: Sequence[str], *, has_unfamiliar: bool
) -> list[dict[str, Any]]:
    """A record for each check: its `name`, the figure `then` and `now`, and `alarm`."""

    def check(name: str, before: float, after: float, chance: float) -> dict[str, Any]:
        alarm = bool(abs(after - before) >= _LEAST[name] and chance < _CHANCE)
        return {"name": name, "then": float(before), "now": float(after), "alarm": alarm}

    def share(name: str, before: float, after: float, tests: int = 1) -> dict[str, Any]:
        before, after = before / then.count, after / now.count
        return check(name, before, after, tests * _chance(before, then.draws, after, now.draws))

    checks = []
    if has_unfamiliar:
        checks.append(own := share("unfamiliar", then.unfamiliar, now.unfamiliar))
        own["alarm"] &= own["now"] > own["then"]
    checks.append(share("answered", then.answered, now.answered))
    variance = max(then.variance, now.variance) * (1 / then.draws + 1 / now.draws)
    chance = 2 * stats.t.sf(
        abs(now.mean - then.mean) / np.sqrt(variance), min(then.draws, now.draws)
    )
    checks.append(check("confidence", then.mean, now.mean, chance))
    checks.append(check("labels", 0.0, *_mix(then, now)))
    moved = np.argsort(-np.abs(now.labels / now.count - then.labels / then.count), kind="stable")
    return checks + [
        share("label", then.labels[at], now.labels[at], len(labels)) | {"label": labels[at]}
        for at in moved[:5]
    ]


def scored_share(before: float, rows: int, scored: int, new_rows: int) -> dict[str, Any]:
    """Of the rows, those that got any confidence: not an empty one, nor one without spans."""
    after = scored / new_rows
    alarm = after < _LEAST_SCORED * before and _chance(before, rows, after, new_rows) < _CHANCE
    return {"name": "scored", "then": before, "now": after, "alarm": alarm}


def _chance(before: float, rows: int, after: float, new_rows: int) -> float:
    """Of so large a difference between two shares of one source, by Fisher's exact test."""
    old, new = round(before * rows), round(after * new_rows)
    counts = stats.hypergeom(rows + new_rows, old + new, new_rows)
    return float(2 * min(counts.cdf(new), counts.sf(new - 1)))


def _mix(then: Profile, now: Profile) -> tuple[float, float]:
    """How far the mix of labels has moved beyond what chance gives, and the chance of that."""
    before, after = then.labels / then.count, now.labels / now.count
    pooled = (before * then.draws + after * now.draws) / (then.draws + now.draws)
    weight = 1 / (1 / then.draws + 1 / now.draws)
    is_common = pooled * min(then.draws, now.draws) >= 3  # The rare ones count as one.
    before, after, pooled = (
        np.r_[own[is_common], own[~is_common].sum()] for own in (before, after, pooled)
    )
    if (freedom := int((pooled > 0).sum()) - 1) < 1:
        return 0.0, 1.0
    statistic = weight * ((after - before) ** 2 / pooled.clip(1e-12)).sum()
    return float(np.sqrt(max(statistic - freedom, 0) / weight)), float(
        stats.chi2.sf(statistic, freedom)
    )
