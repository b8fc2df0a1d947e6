"""Compute the paper's difficulty and annotation scores."""

import numpy as np

from ..core.numeric import Array

ANNOTATION_SCORES = ("as1", "as2", "as3")


def difficulty(gold_probs: Array) -> Array:
    """Return one minus each row's mean gold-label probability, given them as (n, epochs)."""
    return np.asarray(1 - gold_probs.mean(axis=1))


def annotation_score(name: str, maxprob: Array, gold_probs: Array, correct: Array) -> Array:
    """Return the forest's (n,) targets: above 0.5 where the model is right, and below elsewhere.

    `name` chooses what sets the distance from 0.5: `maxprob` for `as1`, the mean over the epochs of
    the (n, epochs) `gold_probs` for `as2`, and for `as3` the higher of the two where the model is
    right and the lower where it is wrong.
    """
    ease = gold_probs.mean(axis=1)
    if_right, if_wrong = {
        "as1": (maxprob, maxprob),
        "as2": (ease, ease),
        "as3": (np.maximum(ease, maxprob), np.minimum(ease, maxprob)),
    }[name]
    return np.asarray(np.where(correct, 0.5 + if_right / 2, 0.5 - if_wrong / 2))
