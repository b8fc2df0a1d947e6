"""Find the reviewed rows that are a random sample of the traffic at hand.

`review` notes in each audit task which rows it drew from. So an audit of another period is never
taken for one of this traffic, and audits of its parts each count for the size of their part.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array
from ..datasets.dataset import Dataset, join_datasets
from ..io.marks import count_gaps, place_of, task_id_of
from .frames import Frame, frame_of


@dataclass(frozen=True)
class Stratum:
    """A part of the traffic, and the audit rows that were drawn from it at random."""

    rows: int
    audit: Dataset
    gaps: int
    """The number of further rows that were drawn, and have no answer."""

    @property
    def drawn(self) -> int:
        """The number of rows that were drawn, answered or not."""
        return len(self.audit) + self.gaps


def drawn_by_review(files: Sequence[Dataset], keys: Array) -> list[Stratum]:
    """Return the audits that `review` drew from parts of the traffic, no two of which overlap.

    `keys` has the content key of each row of the traffic that has a text, in order.
    """
    whole, members = join_datasets(files), defaultdict[Frame, list[int]](list)
    for row in np.flatnonzero(~whole.is_uncertain).tolist():
        if frame := frame_of(place_of(whole.examples[row].fields)):
            members[frame].append(row)
    sums, found = np.cumsum(np.r_[np.uint64(0), keys]), []
    for frame, rows in members.items():
        if (start := frame.start_in(sums)) is not None:
            audit = whole.take(np.isin(np.arange(len(whole)), rows))
            places = filter(None, (place_of(row.fields) for row in audit.examples))
            gaps = count_gaps(places, (x for x in whole.unanswered if frame_of(x) == frame))
            found.append((start, Stratum(frame.rows, _each_task_once(audit), gaps)))
    # A month may have an audit of its own, and one for each week.
    choices = [_apart(sorted(found, key=lambda x: sign * x[1].rows)) for sign in (-1, 1)]
    return min(choices, key=lambda strata: _likely_width(strata, len(keys)))


def drawn_otherwise(
    files: Sequence[Dataset], copies: Mapping[int, int], rows: int
) -> tuple[Stratum | None, bool]:
    """Return the reviewed rows that do not say where they were drawn, and if the traffic has them.

    They are the files whose rows are all in the traffic, or else the newest one. `copies` says how
    often the traffic has each audited content key, and `rows` how many rows it has.
    """
    audits = [file.take(~file.is_uncertain) for file in files if not file.is_uncertain.all()]
    unframed = [x for x in audits if not any(frame_of(place_of(y.fields)) for y in x.examples)]
    within: list[Dataset] = []
    for audit in reversed(unframed):
        keys = _each_task_once(join_datasets([audit, *within])).keys.tolist()
        if all(count <= copies.get(key, 0) for key, count in Counter(keys).items()):
            within.insert(0, audit)
    if not (chosen := within or [x for x in unframed if x is audits[-1]]):
        return None, False
    whole = join_datasets(chosen)
    gaps = count_gaps(filter(None, (place_of(x.fields) for x in whole.examples)), whole.unanswered)
    return Stratum(rows, _each_task_once(whole), gaps + whole.omissions.unsure), bool(within)


def _each_task_once(audit: Dataset) -> Dataset:
    """Return the later answer to each task. A row that two reviews drew is one task."""
    last = {task_id_of(row.fields) or n: n for n, row in enumerate(audit.examples)}
    return audit.take(np.isin(np.arange(len(audit)), list(last.values())))


def _apart(found: Sequence[tuple[int, Stratum]]) -> list[Stratum]:
    """Return each stratum that overlaps no earlier one that is kept, given the starts of all."""
    kept: list[tuple[int, Stratum]] = []
    for start, new in found:
        if all(start + new.rows <= other or other + old.rows <= start for other, old in kept):
            kept.append((start, new))
    return [stratum for _, stratum in kept]


def _likely_width(strata: Sequence[Stratum], rows: int) -> float:
    """Return roughly the width of an interval from these strata. It does not read their labels."""
    variance = sum((x.rows / rows) ** 2 / x.drawn for x in strata)
    return float(2 * variance**0.5 + 1 - sum(x.rows / rows for x in strata))
