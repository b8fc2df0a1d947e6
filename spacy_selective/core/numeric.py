"""Compute with probabilities and logits in float64, without overflow."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def logsumexp(values: Array) -> Array:
    """Return log(sum(exp(row))) for each row of an (n, k) array, with shape (n,)."""
    return np.asarray(np.logaddexp.reduce(values, axis=1))


def softmax(logits: ArrayLike) -> Array:
    """Return the probabilities that `logits` stand for, summing to 1 along the last axis."""
    values = np.asarray(logits, dtype=np.float64)
    weights = np.exp(values - values.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def sigmoid(scores: ArrayLike) -> Array:
    """Return the probability that each log-odds value in `scores` stands for."""
    return np.asarray(np.exp(-np.logaddexp(0.0, -np.asarray(scores, dtype=np.float64))))


def logit(probabilities: ArrayLike, margin: float = 1e-9) -> Array:
    """Return the log-odds of each probability, after clipping it to `margin` away from 0 and 1."""
    values = np.clip(np.asarray(probabilities, dtype=np.float64), margin, 1 - margin)
    return np.asarray(np.log(values) - np.log1p(-values))


def label_log_odds(logits: Array, labels: Array) -> Array:
    """Return each row's log-odds of one label, from (n, k) `logits` and (n,) label positions.

    Unlike a probability, it still ranks rows whose softmax has rounded to 1.
    """
    rows = np.arange(len(logits))
    others = np.array(logits, dtype=np.float64)
    others[rows, labels] = -np.inf
    return np.asarray(logits[rows, labels] - logsumexp(others))


def number_or_none(value: float) -> float | None:
    """Return `value` as a built-in float, or None for NaN and infinity, which JSON lacks."""
    return float(value) if np.isfinite(value) else None


def rounded(values: ArrayLike, direction: Callable[[Array], Array] = np.rint) -> Array:
    """Round to two significant digits, so that a saved value is no fingerprint of one row.

    `direction` is `np.floor` or `np.ceil` to round down or up.
    """
    exact = np.asarray(values, dtype=np.float64)
    step = 10.0 ** (np.floor(np.log10(np.maximum(np.abs(exact), 1e-12))) - 1)
    return np.asarray(direction(exact / step) * step)
