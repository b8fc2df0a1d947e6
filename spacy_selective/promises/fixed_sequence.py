"""Certify a threshold's error rate with exact binomial tests in a fixed sequence."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import bdtr, bdtrc

from ..core.numeric import Array
from ..measures.metrics import Steps

_GRID = 50
_GROWTH = (1.5, 2, 3, 5, 10, 20, 50)
_LEAST_TO_DESPAIR = 200
_BLOCK = 512

# These constants affect only power. They were chosen on simulated models.
_FIRST_START = 0.13
_RESTARTS, _RESTART_WEIGHT, _ERRORS_FOR_RESTARTS = (0.5, 0.75, 1.0), 0.04, 25
_LAST_HORIZON, _WINDOW_SHARE, _WINDOW_ERRORS = 0.92, 0.1, 2
_LATEST_START, _RETREAT, _LEAST_MOVE = 0.95, 0.21, 1.2

Rows = tuple[Array, Array]
"""The confidences of some predictions, and a mask of those that were right."""


@dataclass(frozen=True)
class Evidence:
    """The answered rows and the errors at each candidate threshold, under several countings.

    A counting is one assumption about which rows are independent draws, such as with or without
    duplicates. We cannot know which is true, so a threshold has to pass under all of them. That
    costs no extra delta, because it then passes under the true one.
    """

    steps: Steps
    """The candidate thresholds, which are set by the independent rows."""
    answered: Array
    errors: Array
    """Like `answered`, this is (countings, steps). The first counting has the independent rows."""
    unsure: int = 0
    """The number of rows that could not be judged. Each counts as an error at every step."""

    @classmethod
    def of(cls, independent: Rows, others: Sequence[Rows] = (), copies: int = 1) -> "Evidence":
        """Return the counts for the `independent` rows, and for each further counting in `others`.

        `copies` is how many rows of `others` make one draw.
        """
        steps = Steps.of(*independent)
        answered, errors = [steps.answered], [steps.errors]
        for confidence, correct in others:
            answered.append(np.ceil(_above(confidence, steps.thresholds) / copies))
            errors.append(np.ceil(_above(confidence[~correct], steps.thresholds) / copies))
        return cls(steps, np.array(answered), np.array(errors))

    def __len__(self) -> int:
        return int(self.answered[0, -1])

    def independent(self) -> "Evidence":
        """Return the evidence with only its first counting, that of the independent rows."""
        return replace(self, answered=self.answered[:1], errors=self.errors[:1])

    def grown(self, factor: float) -> "Evidence":
        """Return the counts to expect from `factor` times as many rows like these.

        Half an error is added, since a sample without any promises less than it seems to.
        """
        answered = np.round((self.answered + self.unsure) * factor)
        errors = np.minimum(np.round((self.errors + self.unsure + 0.5) * factor), answered)
        steps = replace(self.steps, answered=answered[0], errors=errors[0])
        return Evidence(steps, answered, errors)

    def counts(self, step: int | slice) -> tuple[Array, Array]:
        """Return each counting's errors and answered rows at `step`, the unsure rows included."""
        errors, answered = self.errors[:, step], self.answered[:, step]
        return (errors + self.unsure).astype(int), (answered + self.unsure).astype(int)


def _above(confidence: Array, thresholds: Array) -> Array:
    return len(confidence) - np.searchsorted(np.sort(confidence), thresholds, side="right")


def rows_needed(risk: float, delta: float, errors: int = 0) -> int:
    """Return about the fewest answered rows with `errors` errors that certify `risk` at `delta`."""
    count = max(math.ceil(math.log(delta) / math.log1p(-risk)), errors + 1)
    while bdtr(errors, count, risk) > delta:
        count += 1 + count // 2000
    return count


def certify(evidence: Evidence, risk: float, delta: float) -> float | None:
    """Return the lowest threshold whose error rate is certified to be at most `risk`, or None.

    The certificate is false with probability at most `delta`, if nothing was fitted on the rows.
    A threshold's p-value is that of the exact binomial test, under the least favourable counting.
    """

    @cache
    def p_values(block: int) -> list[float]:
        steps = slice(block * _BLOCK, (block + 1) * _BLOCK)
        return list(bdtr(*evidence.counts(steps), risk).max(axis=0))

    def p_value(step: int) -> float:
        return p_values(step // _BLOCK)[step % _BLOCK]

    def least(level: float) -> int:
        """Return the rows needed at `level` with two errors for each unsure row, and one more."""
        return rows_needed(risk, level, errors=1 + 2 * evidence.unsure)

    return loosest_passing(evidence.steps, risk, delta, p_value, least)


def loosest_passing(
    steps: Steps,
    risk: float,
    delta: float,
    p_value: Callable[[int], float],
    least: Callable[[float], int],
) -> float | None:
    """Return the lowest threshold that passes, or None, with family-wise error at most `delta`.

    `p_value` gives a step's p-value, which must depend only on the rows that the step answers.
    `least` gives the fewest answered rows at which a test of some level should start.

    The main test is a fixed sequence: it takes every step in turn, and ends at the first failure.
    Where `_late_start` finds a start and a horizon, the order is from that start to the horizon,
    then from the first start to the late one, then beyond the horizon. Otherwise it is strict to
    loose from the first start. Large samples give a little of `delta` to further sequences.

    A sequence certifies a false threshold only if it passes the first false one in its order. If
    there is one between the first start and the horizon, it was singled out by the outcomes of
    rows that it does not answer, so its p-value is still valid. If not, it is the first false one
    after the first start, as it would be in any order. Neither case needs the risk to be monotone.

    Starts are placed by counts of rows, which costs nothing because no step is skipped: with
    continuous confidences, the first false threshold is the start itself, or one where the risk is
    exactly `risk`, and given those counts its errors are binomial. With ties, the bound is exact
    given the sample's confidences (Hoeffding 1956).
    """
    rows, last = int(steps.answered[-1]), len(steps.answered) - 1
    restarts = _RESTARTS if rows * risk >= _ERRORS_FOR_RESTARTS else ()
    level = delta * (1 - _RESTART_WEIGHT * len(restarts))

    def run(start: int, end: int, level: float) -> int:
        """Return the last step that passes before the first failure, or -1."""
        failure = next((k for k in range(start, end + 1) if p_value(k) > level), end + 1)
        return failure - 1 if failure > start else -1

    first = steps.reaching(max(_efficient(_FIRST_START * rows, risk, level), least(level)))
    loosest = run(first, last, level)
    if late := _late_start(steps, risk, level, first):
        start, horizon = late
        if loosest < horizon:
            # The late start came first in the order, so earlier passes count only if it passes.
            loosest = run(start, horizon, level)
    for share in restarts:
        loosest = max(loosest, run(steps.reaching(share * rows), last, _RESTART_WEIGHT * delta))
    return None if loosest < 0 else steps.threshold(loosest)


def _late_start(steps: Steps, risk: float, level: float, first: int) -> tuple[int, int] | None:
    """Return a step after `first` where the test should have more power, and its horizon, or None.

    The search goes from the least confident rows upwards, and stops at the first horizon below
    which the next rows' error rate is at most `risk`. It never reads an outcome of a row that the
    horizon answers, so the horizon is a stopping time. More errors make the start earlier.
    """
    rows = int(steps.answered[-1])
    window = max(_WINDOW_SHARE * rows, _WINDOW_ERRORS / risk)
    for horizon in sorted(_grid(steps), reverse=True):
        answered = steps.answered[horizon]
        if answered > _LAST_HORIZON * rows:
            continue
        end = steps.reaching(answered + window)
        rate = (steps.errors[end] - steps.errors[horizon]) / (steps.answered[end] - answered)
        count = answered * (_LATEST_START - _RETREAT * rate / risk)
        # Where the rate is any higher, the risk at the start may well be too high.
        if rate <= risk and count >= _LEAST_MOVE * steps.answered[first]:
            return max(steps.reaching(_efficient(count, risk, level)), first), horizon
    return None


def _efficient(count: float, risk: float, level: float) -> int:
    """Return the fewest rows on which as many errors pass as on `count`, or 0 if none do.

    Starting there is never less powerful, since further rows could only add errors.
    """
    count = int(count)
    passing = int((bdtr(np.arange(int(count * risk) + 1), count, risk) <= level).sum())
    if not passing:
        return 0
    return bisect_left(
        range(count), True, lo=passing, key=lambda rows: bdtr(passing - 1, rows, risk) <= level
    )


def _grid(steps: Steps, first: int = 1) -> set[int]:
    return {steps.reaching(steps.answered[-1] * k / _GRID) for k in range(first, _GRID + 1)}


def advice(evidence: Evidence, risk: float, delta: float) -> str:
    """Return sentences on why `certify` failed, and on the higher risk that would pass, if any."""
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
            "rows without a label, repeats of a training text that the model gets wrong, or rows "
            "that left the sample for being corrected or having a new label. Certify on random "
            "rows that all have a label. Remove rows only if they were left unlabelled at random."
        )
    if certify(known.independent(), risk, delta) is not None:
        return (
            "The cause is texts that repeat, or large groups of related rows, which the model gets "
            "wrong with high confidence. `evaluate` shows such mistakes. Fix them in the model."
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
