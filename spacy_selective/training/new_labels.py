"""Help a head learn labels that its base model lacked, without losing those that it had."""

from dataclasses import replace

import numpy as np

from ..core.numeric import Array
from .regression import Regression

_MOST_WEIGHT = 10.0
_STAND_INS = 20
"""The rows that an old label is filled up to, when some old labels have none."""


def with_new_labels_balanced(regression: Regression, is_new: Array) -> Regression:
    """Return `regression` with each new label's rows weighted up to the median old label's count.

    A new label's rows were sought out, so their number says nothing of how common it is. `is_new`
    is a mask of the outputs.
    """
    applies = regression.objective.applies(regression.gold, len(is_new))
    counts = applies.sum(axis=0).clip(1)
    if is_new.all() or not is_new.any():
        return regression
    wanted = (np.median(counts[~is_new]) / counts).clip(1, _MOST_WEIGHT)
    return replace(regression, row_weights=(applies * wanted * is_new).max(axis=1).clip(1))


def with_stand_ins(regression: Regression, is_new: Array, seed: int) -> Regression:
    """Return `regression` with made-up rows after the real ones, for old labels that have few.

    Without rows of its own, an old label would lose its texts to a new label near it. A stand-in is
    a real row, moved from its own label's direction in the old head to that of the scarce label.
    """
    features, gold = regression.features, regression.gold
    directions = regression.prior[:, :-1].numpy()
    directions = directions - directions[~is_new].mean(axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
    donors = np.flatnonzero(~is_new[gold])
    missing = (_STAND_INS - np.bincount(gold, minlength=len(is_new))).clip(0) * ~is_new
    labels = np.repeat(np.arange(len(is_new)), missing)
    if not len(donors):
        return regression
    reach = (features[donors] * directions[gold[donors]]).sum(axis=1).mean()
    taken = np.random.default_rng(seed).choice(donors, len(labels))
    moved = features[taken] + reach * (directions[labels] - directions[gold[taken]])
    return replace(
        regression,
        features=np.vstack([features, moved]),
        gold=np.concatenate([gold, labels]),
        row_weights=np.concatenate([regression.row_weights, np.ones(len(labels))]),
    )
