"""The paper's difficulty and annotation scores."""

import numpy as np

from ..core.numeric import Array

ANNOTATION_SCORES = ("as1", "as2", "as3")


def difficulty(gold_probs: Array) -> Array:
    """From (n, epochs): one minus the mean probability that the gold label got."""
    return np.asarray(1 - gold_probs.mean(axis=1))


def annotation_score(name: str, maxprob: Array, gold_probs: Array, correct: Array) -> Array:
    """The forest's target: above 0.5 where the model is right, below where it is wrong."""
    ease = gold_probs.mean(axis=1)
    if_right, if_wrong = {
        "as1": (maxprob, maxprob),
        "as2": (ease, ease),
        "as3": (np.maximum(ease, maxprob), np.minimum(ease, maxprob)),
    }[name]
    return np.asarray(np.where(correct, 0.5 + if_right / 2, 0.5 - if_wrong / 2))
