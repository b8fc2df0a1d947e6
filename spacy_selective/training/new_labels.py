"""Help a head learn labels that its base model lacked, without losing those that it had.

`is_new` is always a mask of the head's outputs.
"""

from dataclasses import replace

import numpy as np

from ..core.numeric import Array
from .regression import Regression

_MOST_WEIGHT, _TIMES_TYPICAL = 10.0, 2.0
_ENOUGH_ROWS = 20
"""An old label with fewer rows than this would lose more than it learns from them."""
_STAND_INS = 40


def with_new_labels_balanced(regression: Regression, is_new: Array) -> Regression:
    """Return `regression` with each new label's rows weighted up, to twice the median old count.

    Those rows were sought out, so their number says nothing of how common the label is. They also
    show only some of its wordings, and the extra weight lets it reach the others.
    """
    if is_new.all() or not is_new.any():
        return regression
    counts = regression.counts().clip(1)
    wanted = (_TIMES_TYPICAL * np.median(counts[~is_new]) / counts).clip(1, _MOST_WEIGHT) * is_new
    applies = regression.objective.applies(regression.gold, len(is_new))
    return replace(regression, row_weights=(applies * wanted).max(axis=1).clip(1))


def would_forget(regression: Regression, is_new: Array) -> bool:
    """Return True if the rows show too little of the old labels for training to keep them."""
    counts = regression.counts()[~is_new]
    if not len(counts):
        return False
    return bool(counts.min() == 0 or (is_new.any() and np.median(counts) < _ENOUGH_ROWS))


def with_old_labels_guarded(regression: Regression, is_new: Array, seed: int) -> Regression:
    """Return `regression` with scarce old labels' weights fixed, and stand-ins for their rows.

    Without rows, an old label would lose its texts to a new label near it. A stand-in is a real
    row, moved from its own label's direction in the old head to that of the scarce label.
    """
    features, gold, counts = regression.features, regression.gold, regression.counts()
    is_scarce = ~is_new & (counts < _ENOUGH_ROWS)
    regression = replace(regression, is_fixed=is_scarce)
    # Tags do not compete for a row, and stand-ins are made from the rows of old labels.
    if regression.objective.multi_label or is_new[gold].all():
        return regression
    directions = regression.prior[:, :-1].numpy()
    directions = directions - directions[~is_new].mean(axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
    donors = np.flatnonzero(~is_new[gold])
    reach = (features[donors] * directions[gold[donors]]).sum(axis=1).mean()
    labels = np.repeat(np.arange(len(is_new)), (_STAND_INS - counts) * is_scarce)
    taken = np.random.default_rng(seed).choice(donors, len(labels))
    moved = features[taken] + reach * (directions[labels] - directions[gold[taken]])
    return replace(
        regression,
        features=np.vstack([features, moved]),
        gold=np.concatenate([gold, labels]),
        row_weights=np.concatenate([regression.row_weights, np.ones(len(labels))]),
    )
