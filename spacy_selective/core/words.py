"""The scores of words that a mask is cut from. A word that scores high may be part of a span.

An array of scores has a column for each label, and a last one for spans of any label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .numeric import Array
from .stored import Stored

OTHER_LABEL = 0.01
"""For the mask of one label, the weight of a word's having any label."""


class WordEvidence(NamedTuple):
    """What is known of each word of one text, before anything is fitted."""

    offsets: Array
    """(n, 2): the start and end of each word, in characters."""
    words: Sequence[str]
    scores: Array
    """The annotators' scores, joined by fixed weights. A word that scores 1 is always masked."""
    graded: Array
    """(n, readings): each model's probability that the word is in a span."""
    sentences: Array
    """(n,): the number of the word's sentence."""
    is_stop: Array
    is_read: bool
    """False if an annotator did not read the text."""


class ScoredWords(NamedTuple):
    """The words of one text, with their scores."""

    offsets: Array
    """(n, 2): the start and end of each word, in characters."""
    scores: Array
    length: int
    """The length of the whole text, in characters."""
    is_read: bool
    """False if any annotator did not see all of the text."""
    alone: Array | None = None
    """The scores if each sentence were a text of its own, where that was asked for and differs."""


@dataclass(frozen=True)
class Findable(Stored):
    """The gold spans of labelled rows, with the highest cut that would still mask each in full."""

    kind = "findable"
    labels: Array
    """(spans,) label positions, with -1 for a label that the pipeline was not calibrated for."""
    groups: Array
    scores: Array
    """(spans, 2): the lowest score among a span's words, for its label and for any label."""
    words: Array
    """The scores of a random sample of all words."""
    unsure: int = 0
    bias: str | None = None
    """`unsure` and `bias` mean what they do in `Omissions`."""
    alone: Array | None = None
    """As `scores`, if each sentence were a text of its own."""
    fitted: Array | None = None
    """(spans,): True in the documents that the words' scores were fitted on."""


def endings(words: Sequence[str]) -> Array:
    """Return a mask of the words that may be the 's after a name."""
    return np.array([word[0] in "'\u2019" or word == "s" for word in words], dtype=bool)


def linked(scores: Array, words: Sequence[str], near: float, far: float) -> Array:
    """Return the (words, labels) `scores`, raised for the words that link likely ones.

    A word between two others, as in Bank of England, gets `near` times the lower of their scores,
    and two such words get `far` times that. The 's after a word gets `near` times its score.
    """
    padded = np.pad(scores, ((2, 2), (0, 0)))
    far_left, left, right, far_right = (padded[n : n + len(scores)] for n in (0, 1, 3, 4))
    between = np.maximum(np.minimum(left, right), left * endings(words)[:, None])
    in_gap = np.maximum(np.minimum(far_left, right), np.minimum(left, far_right))
    return np.asarray(np.maximum.reduce([scores, near * between, far * in_gap]))
