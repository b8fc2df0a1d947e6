"""The columns in which our commands leave notes on a row, for the commands that read it later."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.identity import digest
from .columns import cell

GROUP = "selective_group"
"""The column in which `train` notes which of the held-out rows are related."""
DOCUMENT = "document"
"""The column in which a reader says which document a sentence is from, if its file marks them."""
UNLABELLED = "selective_unlabelled"
"""The column in which `convert` and `train` count the rows that a sample has lost."""
UNANNOTATED = "selective_unannotated"
"""The column with the stretches of a text, in characters, that may hold unmarked spans."""
SAMPLE = "selective_sample"
"""The column in which `review` notes how it picked the row: `audit` or `uncertain`."""
TASK = "selective_task"
"""The column in which `review` names its batch, and the row's place among those picked alike."""
FOUND_BY = "found_by"
"""The column that says how `match` found a pair. Having no prefix, it passes through `review`."""
COPY = "an exact copy"
"""The value of `FOUND_BY` for a pair of equal texts, which no model was asked about."""
MARKS = (SAMPLE, TASK)
AUDIT, UNCERTAIN = "audit", "uncertain"
SUSPECT = "suspect"
"""The value of `SAMPLE` in what `suspects` writes. Such a row counts as an uncertain one."""
SUGGESTED, SUSPICION = "suggested", "suspicion"
SOURCE = "selective_source"
"""The column in which `suspects` names the file and the line that a row came from."""
Place = tuple[str, int]
"""The name of a batch of `review`, and a row's number in that batch."""
_SCOPE = re.compile(r"the clusters of the list |match (against a second list )?with \d")
_TASK_NAME = re.compile(r"(\w+)-(\d{1,9})(?:-(\w+))?")


def sample_of(fields: Mapping[str, Any]) -> str:
    """Return how the row with these fields was picked for a reviewer, or "" if it was not."""
    mark = _mark(fields)
    return UNCERTAIN if mark == SUSPECT else mark


def is_suspect(fields: Mapping[str, Any]) -> bool:
    """Return True if `suspects` wrote the row, so that an answer to it corrects a label."""
    return _mark(fields) == SUSPECT


def _mark(fields: Mapping[str, Any]) -> str:
    mark = str(cell(fields, SAMPLE) or "").strip().casefold()
    # People delete columns that mean nothing to them, and the rows are no more random for that.
    return mark or SUSPECT * (SUSPICION in fields and SUGGESTED in fields)


def scope_of(fields: Mapping[str, Any]) -> str | None:
    """Return how `match` found this pair, or None for a row that it did not write."""
    scope = str(cell(fields, FOUND_BY) or "").strip()
    return scope if scope == COPY or _SCOPE.match(scope) else None


def review_number(batch: str) -> int:
    """Return a hash of a batch's name that is too short to say anything of its texts."""
    return digest([batch]) % 2**16


def task_name(batch: int, place: int, row: str = "") -> str:
    """Return the value of the column `TASK` for the row at `place` in the batch with this hash.

    `row` identifies the input row, so that it is recognised if another batch draws it again. No
    spreadsheet takes the result for a number or a date.
    """
    return f"r{batch % 2**40:010x}-{place}" + f"-{row}" * bool(row)


def _parts(fields: Mapping[str, Any]) -> re.Match[str] | None:
    return _TASK_NAME.fullmatch(str(cell(fields, TASK)).strip())


def place_of(fields: Mapping[str, Any]) -> Place | None:
    """Return the row's batch and its number in it, or None if it has no task name.

    The number is 0 for a row that has left its batch.
    """
    return (parts[1], int(parts[2])) if (parts := _parts(fields)) else None


def task_id_of(fields: Mapping[str, Any]) -> str | None:
    """Return a name that is equal in all exports of one review task, or None if there is none."""
    parts = _parts(fields)
    return parts and (parts[3] or (parts[0] if int(parts[2]) else None))


def without_place(name: str) -> str:
    """Return the task name with its number set to 0, for a row that leaves its batch."""
    return _TASK_NAME.sub(lambda parts: f"{parts[1]}-0" + f"-{parts[3]}" * bool(parts[3]), name)


def count_gaps(answered: Iterable[Place], unanswered: Iterable[Place]) -> int:
    """Return how many audit tasks have no answer, though a later one of their batch does.

    Any unbroken stretch of a shuffled list is a random sample, but one with gaps may not be. Each
    batch is counted from its first task in `answered` or `unanswered`.
    """
    batches, starts = defaultdict(set), dict[str, int]()
    for batch, place in answered:
        batches[batch].update([place] * bool(place))
    for batch, place in unanswered:
        starts[batch] = min(place, starts.get(batch, place))
    return sum(
        max(places) - min(*places, starts.get(batch, max(places))) + 1 - len(places)
        for batch, places in batches.items()
        if places
    )
