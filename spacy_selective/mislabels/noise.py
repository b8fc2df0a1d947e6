"""Learn how often and in which ways labels are wrong, and so how likely each one is to be.

A label is made in two steps. The text has a true answer, whose probability is a softmax of weighted
out-of-fold scores. A mistake then turns it into the given answer, in one of a few ways that each
have a rate. Hard texts explain disagreement only where the scores are close, and mistakes explain
it everywhere, so the likelihood of the given answers can tell the two apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, approx_fprime, minimize

from ..core.numeric import Array, softmax

_USUAL_RATE, _DEGREES = 0.04, 3
"""The rates' square roots have Student's t for a prior: their sum is usually about this much."""
_WEIGHT_SPREAD = 10.0
"""The standard deviation of the normal prior on each weight."""
_LEAST_ROOT, _MOST_ROOT = 0.01, 0.9
_SHARPER, _SHARP_CREDIT = 3.0, 12.0
"""Weights this many times as large are preferred, if they cost less log-likelihood than this."""
_UNCLEAR, _CLEAR = 0.1, 0.95
"""That needs all but this share of the rows to have a candidate of this probability."""
HARD, _LEAST_WEIGHT = 0.2, 0.3
"""Texts are hard if the scores miss this share of true answers. Each row then counts for less."""
_WARM_UP, _DRAWS, _LEAPS, _WORK = 15, 40, (8, 20), 150_000
"""Few rows get longer leaps between the draws, since their posterior is wide and they are cheap."""


@dataclass(frozen=True)
class Answers:
    """Given answers with their rivals. Along the second axis, the given one comes first."""

    scores: Array
    """(n, candidates, scores): the evidence that each candidate is the true answer."""
    offsets: Array
    """(n, candidates): the logarithm of the number of like answers that each stands for."""
    unlearnt: Array
    """(n, candidates): its probability whatever the scores say, if few rows could teach it."""
    to_given: Array
    """(n, candidates, ways): the odds that each way of erring turns a rival into the given answer.

    They are for a rate of 1, and are 0 for the given answer itself.
    """
    to_any: Array
    """(n, candidates, ways): the odds that it turns the candidate into any other answer."""
    counts: Array
    """(n,): how many answers each stands for in a fit."""

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Array) -> "Answers":
        """Return the answers at these positions."""
        return Answers(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, sets: Sequence["Answers"]) -> "Answers":
        """Stack several sets of answers."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(x, name) for x in sets]) for name in names))


@dataclass(frozen=True)
class NoiseModel:
    """Draws from the posterior of the scores' weights and the square roots of the rates."""

    draws: Array
    """(draws, scores + ways)."""

    @classmethod
    def fit(cls, answers: Answers, seed: int) -> "NoiseModel":
        """Find the posterior's mode, and draw around it.

        Where the scores are weak, many rates fit alike, and the mode alone would be arbitrary.
        """
        width = answers.scores.shape[2]
        free = _mode(answers, np.zeros(width), [(None, None)] * width)
        # Where all texts are clear, scores that are a little unsure of every row fit as well as
        # sure scores and some mistakes. The second needs no fine tuning, so it is far likelier.
        weights = _SHARPER * free.x[:width]
        sharp = _mode(answers, weights, [*zip(weights, weights, strict=True)])
        is_clear = np.quantile(_steps(sharp.x, answers)[0].max(axis=1), _UNCLEAR) > _CLEAR
        start = sharp if is_clear and sharp.fun < free.fun + _SHARP_CREDIT else free
        # Among hard texts, a small fault in the softmax's shape would pass for proof of a rate.
        doubt = 1 - _steps(start.x, answers)[0].max(axis=1).mean()
        weight = np.interp(doubt, (HARD, 2 * HARD), (1, _LEAST_WEIGHT))
        tempered = replace(answers, counts=answers.counts * weight)
        leaps = int(np.clip(_WORK / answers.offsets.size, *_LEAPS))
        return cls(_draws(lambda point: _loss(point, tempered), start.x, leaps, seed))

    def wrong(self, answers: Answers) -> Array:
        """Return (draws, n): the probability that each given answer is wrong, under each draw."""
        joints = (np.multiply(*_steps(draw, answers)[1:3]) for draw in self.draws)
        return np.array([joint[:, 1:].sum(axis=1) / joint.sum(axis=1) for joint in joints])

    def by_text(self, answers: Answers) -> Array:
        """Return (n, candidates): the probability of each by the text alone."""
        return _steps(self.draws.mean(axis=0), answers)[1]


def _mode(answers: Answers, weights: Array, bounds: list[Any]) -> OptimizeResult:
    """Minimise the loss, starting from `weights` and keeping them within `bounds`."""
    ways = answers.to_given.shape[2]
    start = np.r_[weights, np.full(ways, np.sqrt(_USUAL_RATE / ways))]
    # With no bound, "every label is wrong, and the scores are upside down" is a mode too.
    bounds = bounds + [(_LEAST_ROOT, _MOST_ROOT)] * ways
    return minimize(_loss, start, (answers,), "L-BFGS-B", jac=True, bounds=bounds)


def _draws(
    loss: Callable[[Array], tuple[float, Array]], point: Array, leaps: int, seed: int
) -> Array:
    """Return draws from exp(-loss) by Hamiltonian Monte Carlo, starting at a mode, `point`."""
    hessian = approx_fprime(point, lambda near: loss(near)[1], 1e-5)
    curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    axes = axes / np.sqrt(np.abs(curvature).clip(_WEIGHT_SPREAD**-2))
    random, step, draws = np.random.default_rng(seed), 0.3, []
    energy, gradient = loss(point)
    for turn in range(_WARM_UP + _DRAWS):
        start = momentum = random.normal(size=len(point))
        moved, new_energy, new_gradient = point, energy, gradient
        for _ in range(leaps):
            momentum = momentum - step / 2 * new_gradient @ axes
            new_energy, new_gradient = loss(moved := moved + step * axes @ momentum)
            momentum = momentum - step / 2 * new_gradient @ axes
        gain = energy - new_energy + (start @ start - momentum @ momentum) / 2
        if is_accepted := gain > -random.exponential():
            point, energy, gradient = moved, new_energy, new_gradient
        if turn < _WARM_UP:
            step = min(step * 1.1, 0.3) if is_accepted else step * 0.6
        draws.append(point)
    return np.array(draws[_WARM_UP:])


def _steps(point: Array, answers: Answers) -> tuple[Array, Array, Array, Array]:
    """Return the softmax, P(true answer), P(given answer | true answer), and its denominator."""
    width = answers.scores.shape[2]
    rates = point[width:] ** 2
    shares = softmax(_weighted(answers.scores, point[:width]) + answers.offsets)
    true = shares * (1 - answers.unlearnt.sum(axis=1, keepdims=True)) + answers.unlearnt
    odds, total = _weighted(answers.to_given, rates), 1 + _weighted(answers.to_any, rates)
    odds[:, 0] = 1
    return shares, true, odds / total, total


def _weighted(values: Array, weights: Array) -> Array:
    return np.asarray(values.reshape(-1, len(weights)) @ weights).reshape(values.shape[:2])


def _loss(point: Array, answers: Answers) -> tuple[float, Array]:
    """Return the negative log posterior at `point`, and its gradient."""
    weights, roots = np.split(point, [answers.scores.shape[2]])
    shares, true, given, total = _steps(point, answers)
    likelihood = (true * given).sum(axis=1, keepdims=True).clip(1e-300)
    power, spread = _DEGREES + len(roots), _DEGREES * _USUAL_RATE / len(roots) + roots @ roots
    prior = weights @ weights / _WEIGHT_SPREAD**2 + power * np.log(spread)
    of_prior = np.r_[weights / _WEIGHT_SPREAD**2, power * roots / spread]
    loss = float(prior / 2 - answers.counts @ np.log(likelihood[:, 0]))
    slope = answers.counts[:, None] / likelihood
    pull = shares * (1 - answers.unlearnt.sum(axis=1, keepdims=True)) * given * slope
    by_weight = np.tensordot(pull - shares * pull.sum(axis=1, keepdims=True), answers.scores)
    scale = true / total * slope
    by_rate = np.tensordot(scale, answers.to_given) - np.tensordot(scale * given, answers.to_any)
    return loss, of_prior - np.r_[by_weight, by_rate * 2 * roots]
