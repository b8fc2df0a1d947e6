"""The scores of words that a mask is cut from. A word that scores high may be part of a span.

An array of scores has a column for each label, and a last one for spans of any label.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .numeric import Array
from .stored import Stored


class ScoredWords(NamedTuple):
    """Of one text."""

    offsets: Array
    """(n, 2), in characters."""
    scores: Array
    length: int
    """Of the whole text."""
    is_read: bool
    """False if some of it went unseen, by any annotator."""


@dataclass(frozen=True)
class Findable(Stored):
    """The gold spans of labelled rows, and how high a cut would still mask each whole."""

    kind = "findable"
    labels: Array
    """-1 for one that the pipeline was not calibrated for."""
    groups: Array
    scores: Array
    """(spans, 2): the least among its words, for its own label and for any."""
    words: Array
    """The scores of a random sample of all words."""
    unsure: int = 0
    bias: str | None = None
    """These two are as in `Omissions`."""
