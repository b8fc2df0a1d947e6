"""The columns in which our commands leave notes on a row, for the commands that read it later."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.identity import digest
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
FOUND_BY = "found_by"
"""`match` says how it found the pair. It has no prefix, so `review` passes it on as it is."""
COPY = "an exact copy"
"""What it says there of a pair that no model was asked about."""
MARKS = (SAMPLE, TASK)
AUDIT, UNCERTAIN = "audit", "uncertain"
Place = tuple[str, int]
_TASK_NAME = re.compile(r"(\w+)-(\d{1,9})(?:-(\w+))?")


def sample_of(fields: Mapping[str, Any]) -> str:
    return str(cell(fields, SAMPLE) or "").strip().casefold()


def scope_of(fields: Mapping[str, Any]) -> str | None:
    """Return how `match` found this pair, or None for a row that it did not write."""
    scope = str(cell(fields, FOUND_BY) or "").strip()
    return scope if scope == COPY or re.match(r"(the clusters of )?match with \d", scope) else None


def review_number(batch: str) -> int:
    """Return a hash of a batch's name that is too short to say anything of its texts."""
    return digest([batch]) % 2**16


def task_name(batch: int, place: int, row: str = "") -> str:
    """`row` tells a row that is drawn again. No spreadsheet takes this for a number or a date."""
    return f"r{batch % 2**40:010x}-{place}" + f"-{row}" * bool(row)


def _parts(fields: Mapping[str, Any]) -> re.Match[str] | None:
    return _TASK_NAME.fullmatch(str(cell(fields, TASK)).strip())


def place_of(fields: Mapping[str, Any]) -> Place | None:
    """Its batch, and its number in that. 0 is for a row that has left its batch."""
    return (parts[1], int(parts[2])) if (parts := _parts(fields)) else None


def task_id_of(fields: Mapping[str, Any]) -> str | None:
    parts = _parts(fields)
    return parts and (parts[3] or (parts[0] if int(parts[2]) else None))


def without_place(name: str) -> str:
    return _TASK_NAME.sub(lambda parts: f"{parts[1]}-0" + f"-{parts[3]}" * bool(parts[3]), name)


def count_gaps(answered: Iterable[Place], unanswered: Iterable[Place]) -> int:
    """Any unbroken stretch of a shuffled list is a random sample. One with holes may not be."""
    batches, starts = defaultdict(set), dict[str, int]()
    for batch, place in answered:
        batches[batch].update([place] * bool(place))
    for batch, place in unanswered:
        starts[batch] = min(place, starts.get(batch, place))
    return sum(
        max(own) - min(*own, starts.get(batch, max(own))) + 1 - len(own)
        for batch, own in batches.items()
        if own
    )
