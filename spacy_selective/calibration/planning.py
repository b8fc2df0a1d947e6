"""Choose a cascade's handovers: the cheapest that answer about as many rows as the best.

Coverage and risk are expected values under the corrected confidences. Those vary far less than
counts of mistakes would, so a few hundred rows are enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..core.errors import SelectiveError
from ..core.formatting import percent
from ..core.numeric import Array, sigmoid
from ..measures.tradeoffs import SAME_COVERAGE, Tradeoff, Tradeoffs
from ..promises.options import PointOptions
from ..promises.policy import DEFAULT_THRESHOLD
from .routing import Correction, StageScores

_STEPS, _SHOWN_LIMITS = 40, (0.1, 0.25, 0.5, 0.75, 1.0)
_SLACK = 2.0
"""A certified threshold leaves about this many standard errors between its risk and the bound."""
_CHANCE_OVER_LIMIT = 0.1


@dataclass(frozen=True)
class Goal:
    """What handovers are chosen for."""

    point: PointOptions
    certifying_rows: int
    max_calls: float | None = None
    costs: tuple[float, ...] | None = None
    """The user's prices. Without them, each stage counts as ten times the one before."""


def plan(
    stages: Sequence[StageScores], corrected: Sequence[StageScores], gold: Array, goal: Goal
) -> tuple[tuple[float, ...], Tradeoffs]:
    """Return the handovers for `goal`, and what they and other choices are expected to give.

    `stages` has each stage's own scores for the same labelled rows, and `corrected` those from
    `fit_corrections`. Raises SelectiveError if no handover keeps to `goal.max_calls`.
    """
    point, rows = goal.point, len(gold)
    threshold = DEFAULT_THRESHOLD if point.threshold is None else point.threshold
    by_risk = point.max_risk is not None or point.coverage is not None
    choices = [_handovers(scores, 1.0 if by_risk else threshold) for scores in corrected[:-1]]
    routed = {handovers: _routed(corrected, handovers) for handovers in product(*choices)}
    allowed = [key for key, (_, reached) in routed.items() if _keeps_to(reached[-1], rows, goal)]
    if not allowed:
        raise SelectiveError(
            f"--max-calls {goal.max_calls:g} cannot be kept: the last stage gets at least "
            f"{percent(min(reached[-1] for _, reached in routed.values()))} of {rows:,} labelled "
            "rows, and chance can add to that. Raise it, or label more rows."
        )
    risk = _planned_risk(goal, [routed[key][0] for key in allowed]) if by_risk else None

    def coverage(confidence: Array) -> float:
        passes = confidence > max(threshold, 0) if risk is None else _risks(confidence) <= risk
        return round(float(passes.sum()) / rows, 4)

    found = {key: Tradeoff(reached, coverage(scores)) for key, (scores, reached) in routed.items()}
    prices = goal.costs or 10.0 ** np.arange(len(stages))

    def best(keys: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
        if risk is None:  # Any row under the threshold may as well go on.
            return max(keys, key=lambda key: (found[key].coverage, key))
        most = max(found[key].coverage for key in keys)
        good = [key for key in keys if found[key].coverage >= most - SAME_COVERAGE]
        return min(good, key=lambda key: (np.dot(prices, found[key].reached), -found[key].coverage))

    alone = tuple(
        Tradeoff(tuple(row), coverage(_routed([Correction.fit(x, None, gold)(x, None)], ())[0]))
        for row, x in zip(np.eye(len(stages)).tolist(), stages, strict=True)
    )
    chosen = best(allowed)
    within = ([key for key in found if found[key].reached[-1] <= most] for most in _SHOWN_LIMITS)
    others = (found[max(keys, key=lambda key: found[key].coverage)] for keys in within if keys)
    shown = tuple(x for x in dict.fromkeys(others) if x != found[chosen])
    return chosen, Tradeoffs(found[chosen], alone, shown, rows, goal.costs)


def _handovers(scores: StageScores, highest: float) -> list[float]:
    """Return the handovers to try, rising from one that keeps every usable row to `highest`."""
    usable = scores.log_odds[scores.usable]
    steps = np.quantile(usable, np.linspace(0, 1, _STEPS + 1)).round(1) if len(usable) else usable
    return sorted({min(value, highest) for value in (0.0, *sigmoid(steps).tolist(), highest)})


def _routed(
    stages: Sequence[StageScores], handovers: Sequence[float]
) -> tuple[Array, tuple[float, ...]]:
    """Return each row's final confidence, or 0 if it cannot be answered, and the shares reached."""
    arrives, reached = np.ones(len(stages[0].predicted), dtype=bool), []
    confidence = np.zeros(len(arrives))
    for number, scores in enumerate(stages):
        reached.append(round(float(arrives.mean()), 4))
        confidence[arrives] = np.where(scores.usable, sigmoid(scores.log_odds), 0)[arrives]
        if number < len(handovers):
            arrives &= scores.goes_on(handovers[number])
    return confidence, tuple(reached)


def _risks(confidence: Array) -> Array:
    """Return the expected risk of answering the surest row, the two surest, and so on."""
    doubts = np.sort(1 - confidence[confidence > 0])
    return np.asarray(np.cumsum(doubts) / np.arange(1, len(doubts) + 1))


def _planned_risk(goal: Goal, confidences: Sequence[Array]) -> float:
    """Return the risk that the threshold is likely to end up at."""
    if (bound := goal.point.max_risk) is not None:
        error = np.sqrt(bound * (1 - bound) / goal.certifying_rows)
        return float(max(bound - _SLACK * error, bound / 3))
    count = max(round((goal.point.coverage or 0) * len(confidences[0])), 1)
    curves = [risks[:count] for risks in map(_risks, confidences)]
    longest = max(map(len, curves))
    return min((float(risks[-1]) for risks in curves if len(risks) == longest > 0), default=0.0)


def _keeps_to(share: float, rows: int, goal: Goal) -> bool:
    """Return True if this share of `rows` shows that new rows will keep to `goal.max_calls`."""
    from scipy.special import bdtr

    if goal.max_calls is None or goal.max_calls == 1:
        return True
    return bool(bdtr(round(share * rows), rows, goal.max_calls) <= _CHANCE_OVER_LIMIT)
