"""A threshold whose risk is bounded: fixed-sequence binomial tests, with fallback."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, bdtrc

from ..core.numeric import Array
from ..evaluation.metrics import Steps

_GRID = 50
_GROWTH = (1.5, 2, 3, 5, 10, 20, 50)
_LEAST_TO_DESPAIR = 200

Rows = tuple[Array, Array]
"""Confidences, and which predictions were right."""


@dataclass(frozen=True)
class Evidence:
    """What each candidate threshold gives, under several ways of counting the same rows.

    We cannot know which way is the true one, so a threshold has to pass under all. That costs no
    extra delta: it then passes under the true one.
    """

    steps: Steps
    """Of the independent rows, which set the candidates."""
    answered: Array
    errors: Array
    """Like `answered`, (ways, steps). The first way counts the independent rows."""
    unsure: int = 0
    """Rows of which nothing is known. Each counts as an answered mistake at every step."""

    @classmethod
    def of(cls, independent: Rows, others: Sequence[Rows] = (), copies: int = 1) -> "Evidence":
        """`copies` is how many rows of `others` make one draw."""
        steps = Steps.of(*independent)
        thresholds = [steps.threshold(step) for step in range(len(steps.answered))]
        answered, errors = [steps.answered], [steps.errors]
        for confidence, correct in others:
            answered.append(np.ceil(_above(confidence, thresholds) / copies))
            errors.append(np.ceil(_above(confidence[~correct], thresholds) / copies))
        return cls(steps, np.array(answered), np.array(errors))

    def __len__(self) -> int:
        return int(self.answered[0, -1])

    def independent(self) -> "Evidence":
        return replace(self, answered=self.answered[:1], errors=self.errors[:1])

    def grown(self, factor: float) -> "Evidence":
        """Half an error is added, since a sample without any promises less than it seems to."""
        answered = np.round((self.answered + self.unsure) * factor)
        errors = np.minimum(np.round((self.errors + self.unsure + 0.5) * factor), answered)
        return Evidence(replace(self.steps, answered=answered[0]), answered, errors)

    def counts(self, step: int) -> tuple[Array, Array]:
        """Errors and answered rows, for each way."""
        errors, answered = self.errors[:, step], self.answered[:, step]
        return (errors + self.unsure).astype(int), (answered + self.unsure).astype(int)


def _above(confidence: Array, thresholds: Sequence[float]) -> Array:
    return len(confidence) - np.searchsorted(np.sort(confidence), thresholds, side="right")


def rows_needed(risk: float, delta: float, errors: int = 0) -> int:
    """The fewest answered rows on which this many errors would pass."""
    count = max(math.ceil(math.log(delta) / math.log1p(-risk)), errors + 1)
    while bdtr(errors, count, risk) > delta:
        count += 1 + count // 2000
    return count


def certify(evidence: Evidence, risk: float, delta: float) -> float | None:
    """The loosest threshold that passes, or None. Nothing may have been fitted on the rows."""

    def worst(step: int) -> float:
        return float(bdtr(*evidence.counts(step), risk).max())

    def least(level: float) -> int:
        """Beside the unsure rows, there is room for as many real mistakes, and one more."""
        return rows_needed(risk, level, errors=1 + 2 * evidence.unsure)

    return loosest_passing(evidence.steps, risk, delta, worst, least)


def loosest_passing(
    steps: Steps,
    risk: float,
    delta: float,
    chance: Callable[[int], float],
    least: Callable[[float], int],
) -> float | None:
    """`chance` gives a step's p-value, and `least` how many answers the first test should have."""
    n = int(steps.answered[-1])
    # Later starts keep a few confident mistakes from ending the sequence for good.
    later = [] if n < 25 / risk else [n / 2, n]
    first_level = 0.7 * delta if later else delta
    first = min(n, max(n / 10, least(first_level)))
    starts: dict[int, float] = defaultdict(float, {steps.reaching(first): first_level})
    for count in later:
        starts[steps.reaching(count)] += 0.15 * delta
    level, loosest = 0.0, None
    for step in sorted(_grid(steps) | set(starts)):
        level += starts.get(step, 0.0)
        if level and chance(step) <= level:
            loosest = step
        else:
            level = 0.0
    return None if loosest is None else steps.threshold(loosest)


def _grid(steps: Steps, first: int = 1) -> set[int]:
    return {steps.reaching(steps.answered[-1] * at / _GRID) for at in range(first, _GRID + 1)}


def advice(evidence: Evidence, risk: float, delta: float) -> str:
    """After a failure: what stood in the way, and what risk these rows would pass."""
    risks = (float(r) for r in np.r_[1:20, 20:200:2] / 200 if r > risk)
    looser = next((r for r in risks if certify(evidence, r, delta) is not None), None)
    if looser is None:
        return _obstacle(evidence, risk, delta)
    return (
        f"{_obstacle(evidence, risk, delta)} These rows would pass --max-risk {looser:g}, though a "
        "second try on the same rows weakens the guarantee."
    )


def _obstacle(evidence: Evidence, risk: float, delta: float) -> str:
    known = replace(evidence, unsure=0)
    if evidence.unsure and certify(known, risk, delta) is not None:
        return (
            f"It fails because {evidence.unsure} rows that could not be judged count as mistakes: "
            "rows without a label, or repeats of a training text that the model gets wrong. Give "
            "every row a label. Remove rows only if they were left unlabelled at random."
        )
    if certify(known.independent(), risk, delta) is not None:
        return (
            "One row of each group would pass, and all rows do not: texts that repeat, or large "
            "groups, are confidently wrong. `evaluate` shows such mistakes. Fix them in the model."
        )
    for factor in _GROWTH:
        if certify(evidence.grown(factor), risk, delta) is not None:
            return f"About {int(len(evidence) * factor):,} rows like these might certify it."
    if len(evidence) < rows_needed(risk, delta):
        return f"It needs {rows_needed(risk, delta)} rows even without one error."
    counts = [known.counts(step) for step in _grid(evidence.steps, first=_GRID // 10)]
    too_wrong = all(bdtrc(errors - 1, answered, risk).min() < 0.05 for errors, answered in counts)
    if too_wrong and len(evidence) >= _LEAST_TO_DESPAIR:
        return (
            "More rows are unlikely to help with this confidence: even the most confident are "
            "wrong too often."
        )
    return "These rows are too few to tell whether more would do. Label more to find out."
