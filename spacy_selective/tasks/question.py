"""What a task asks of a reviewer."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..io.exports.gold_spans import GoldSpan


@dataclass(frozen=True)
class Question:
    """What a reviewer is asked of a row, with our own answer."""

    options: Sequence[str]
    chosen: Sequence[str] = ()
    spans: Sequence[GoldSpan] | None = None
    """None where the options are about the whole row."""
    several: bool = False
    """Whether any number of them may be chosen."""
    shortlist: Sequence[str] | None = None
    """If there is one, the options start with it, and each task shows them in its own order."""
