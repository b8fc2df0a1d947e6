"""The scores of words that a mask is cut from. A word that scores high may be part of a span.

An array of scores has a column for each label, and a last one for spans of any label.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .numeric import Array
from .stored import Stored


class ScoredWords(NamedTuple):
    """The words of one text, with their scores."""

    offsets: Array
    """(n, 2): the start and end of each word, in characters."""
    scores: Array
    length: int
    """The length of the whole text, in characters."""
    is_read: bool
    """False if any annotator did not see all of the text."""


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
