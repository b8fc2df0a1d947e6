"""Group the annotations of each task, and settle them by majority vote."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ..formats.files import Row

Vote = TypeVar("Vote", bound=Hashable)
AnyRow = TypeVar("AnyRow", bound=Row)


def by_task(rows: Iterable[AnyRow]) -> list[list[AnyRow]]:
    """The rows of each task. Where one annotator has a task twice, it came twice."""
    tasks: dict[Hashable, list[AnyRow]] = {}
    seen = Counter[tuple[str, str]]()
    for at, row in enumerate(rows):
        if row.task:
            seen[row.task] += 1
        tasks.setdefault((row.task[0], seen[row.task]) if row.task else at, []).append(row)
    return list(tasks.values())


def most_chosen(votes: Sequence[Vote], key: Callable[[Vote], Hashable]) -> Vote | None:
    """None after a tie."""
    (first, most), *others = Counter(map(key, votes)).most_common(2)
    return None if others and others[0][1] == most else next(v for v in votes if key(v) == first)


def mostly_marked(votes: Sequence[Iterable[Vote]]) -> list[Vote] | None:
    """What more than half of the annotations have. None if exactly half have something."""
    counts = Counter(item for vote in votes for item in set(vote))
    if any(2 * count == len(votes) for count in counts.values()):
        return None
    return [item for item, count in counts.items() if 2 * count > len(votes)]
