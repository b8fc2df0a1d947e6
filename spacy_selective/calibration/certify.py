"""A threshold whose risk is bounded: fixed-sequence binomial tests, with fallback."""

import math
from collections import defaultdict

import numpy as np
from scipy.special import bdtr

from ..core.numeric import Array
from ..evaluation.metrics import Steps

_GRID = 50


def rows_needed(risk: float, delta: float, errors: int = 0) -> int:
    """The fewest answered rows on which this many errors would pass."""
    count = max(math.ceil(math.log(delta) / math.log1p(-risk)), errors + 1)
    while bdtr(errors, count, risk) > delta:
        count += 1 + count // 2000
    return count


def certify(confidence: Array, correct: Array, risk: float, delta: float) -> float | None:
    """The loosest threshold that passes, or None. The rows must be independent and unused."""
    if not len(correct):
        return None
    steps = Steps.of(confidence, correct)
    step = _loosest_pass(steps, risk, delta)
    return None if step is None else steps.threshold(step)


def _loosest_pass(steps: Steps, risk: float, delta: float) -> int | None:
    n = int(steps.answered[-1])
    # Later starts keep a few confident mistakes from ending the sequence for good.
    later = [] if n < 25 / risk else [n / 2, n]
    first_level = 0.7 * delta if later else delta
    first = min(n, max(n / 10, rows_needed(risk, first_level, errors=1)))
    starts: dict[int, float] = defaultdict(float, {steps.reaching(first): first_level})
    for count in later:
        starts[steps.reaching(count)] += 0.15 * delta
    grid = {steps.reaching(n * point / _GRID) for point in range(1, _GRID + 1)}
    level, loosest = 0.0, None
    for step in sorted(grid | set(starts)):
        level += starts.get(step, 0.0)
        if level and bdtr(round(steps.errors[step]), int(steps.answered[step]), risk) <= level:
            loosest = step
        else:
            level = 0.0
    return loosest


def advice(confidence: Array, correct: Array, risk: float, delta: float) -> str:
    """After a failure: what risk these rows would pass, and how many rows would pass this one."""
    if len(correct) < rows_needed(risk, delta):
        more = f"It needs {rows_needed(risk, delta)} rows even without one error."
        if not len(correct):
            return more
    steps = Steps.of(confidence, correct)
    risks = (float(r) for r in np.r_[1:20, 20:200:2] / 200 if r > risk)
    looser = next((r for r in risks if _loosest_pass(steps, r, delta) is not None), None)
    for factor in (1.5, 2, 3, 5, 10, 20, 50):
        # Half an error is added, since a sample without any promises less than it seems to.
        larger = Steps(
            steps.confidence, np.round(steps.answered * factor), (steps.errors + 0.5) * factor
        )
        if _loosest_pass(larger, risk, delta) is not None:
            more = f"About {int(len(correct) * factor):,} rows like these might certify it."
            break
    else:
        if len(correct) >= rows_needed(risk, delta):
            more = "More rows are unlikely to help: even the most confident are wrong too often."
    return more + (f" These rows would pass --max-risk {looser:g}." if looser else "")
