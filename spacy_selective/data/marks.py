"""The columns in which our commands leave notes on a row, for the commands that read it later."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from .columns import cell

GROUP = "selective_group"
"""`train` notes which of the held-out rows are related."""
UNLABELLED = "selective_unlabelled"
"""`convert` and `train` note how many rows they left out for want of a label."""
UNANNOTATED = "selective_unannotated"
"""The stretches of a text, in characters, of which it is not known whether they hold spans."""
SAMPLE = "selective_sample"
"""`review` notes how it picked the row."""
TASK = "selective_task"
"""`review` names its batch, and the row's place among those that it picked in the same way."""
MARKS = (SAMPLE, TASK)
AUDIT, UNCERTAIN = "audit", "uncertain"


def sample_of(fields: Mapping[str, Any]) -> str:
    return str(cell(fields, SAMPLE) or "").strip().casefold()


def task_name(batch: int, place: int) -> str:
    """No spreadsheet takes it for a number or a date."""
    return f"r{batch % 2**40:010x}-{place}"


def place_of(fields: Mapping[str, Any]) -> tuple[str, int] | None:
    batch, _, place = str(cell(fields, TASK)).strip().rpartition("-")
    return (batch, int(place)) if place.isdecimal() and len(place) < 10 else None


def count_gaps(places: Iterable[tuple[str, int]]) -> int:
    """Any unbroken stretch of a shuffled list is a random sample. One with holes may not be."""
    batches = defaultdict(set)
    for batch, place in places:
        batches[batch].add(place)
    return sum(max(own) - min(own) + 1 - len(own) for own in batches.values())
