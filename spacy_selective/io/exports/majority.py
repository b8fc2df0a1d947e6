"""Group the annotations of each task, and settle them by majority vote."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ..formats.files import Row

Vote = TypeVar("Vote", bound=Hashable)
AnyRow = TypeVar("AnyRow", bound=Row)


def by_task(rows: Iterable[AnyRow]) -> list[list[AnyRow]]:
    """Return `rows` grouped by annotation task, in the order of each task's first row.

    A row without a `task` stands alone. If one annotator has a task twice, it counts as two tasks.
    """
    tasks: dict[Hashable, list[AnyRow]] = {}
    seen = Counter[tuple[str, str]]()
    for index, row in enumerate(rows):
        if row.task:
            seen[row.task] += 1
        tasks.setdefault((row.task[0], seen[row.task]) if row.task else index, []).append(row)
    return list(tasks.values())


def most_chosen(votes: Sequence[Vote], key: Callable[[Vote], Hashable]) -> Vote | None:
    """Return the most frequent of `votes`, which are compared by `key`, or None after a tie."""
    (first, most), *others = Counter(map(key, votes)).most_common(2)
    return None if others and others[0][1] == most else next(v for v in votes if key(v) == first)


def mostly_marked(votes: Sequence[Iterable[Vote]]) -> list[Vote] | None:
    """Return the items, such as spans or tags, that more than half of the `votes` contain.

    Returns None if exactly half of them contain some item.
    """
    counts = Counter(item for vote in votes for item in dict.fromkeys(vote))
    if any(2 * count == len(votes) for count in counts.values()):
        return None
    return [item for item, count in counts.items() if 2 * count > len(votes)]
