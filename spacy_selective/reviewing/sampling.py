"""Find the reviewed rows that are a random sample of the traffic at hand.

`review` notes in each audit task which rows it drew from. So an audit of another period is never
taken for one of this traffic, and audits of its parts each count for the size of their part.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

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
    available, taken = Counter(copies), Counter[int]()
    for audit in sorted(unframed, key=len)[::-1]:  # Of equal ones, the newest comes first.
        counts = Counter(_each_task_once(audit).keys.tolist())
        if counts <= available and not counts <= taken:  # A later export has the earlier one again.
            within.append(audit)
            taken += counts
    if not (chosen := within or [x for x in unframed if x is audits[-1]]):
        return None, False
    whole = join_datasets(chosen)
    gaps = count_gaps(filter(None, (place_of(x.fields) for x in whole.examples)), whole.unanswered)
    audit = _union([*map(_each_task_once, within)], copies) if within else whole
    return Stratum(rows, _each_task_once(audit), gaps + whole.omissions.unsure), bool(within)


def chance_of_repeats(audit: Array, traffic: Array) -> float:
    """Return the p-value of how often the texts of an audit come in the traffic, given their keys.

    A sample of distinct texts has too few of the frequent ones.
    """
    distinct, counts = np.unique(traffic, return_counts=True)
    copies = counts[np.searchsorted(distinct, audit)]
    return float(stats.ks_2samp(copies, np.repeat(counts, counts), method="asymp").pvalue)


def chance_of_places(audit: Array, traffic: Array) -> float:
    """Return the p-value of how evenly an audit is spread from the traffic's start to its end."""
    order, rng = np.argsort(traffic, kind="stable"), np.random.default_rng(0)
    first, end = (np.searchsorted(traffic[order], audit, side) for side in ("left", "right"))
    places = order[rng.integers(first, end)] + 0.5  # Any copy of a text may be the one.
    return float(stats.kstest(places / len(traffic), "uniform").pvalue)


def _union(audits: Sequence[Dataset], copies: Mapping[int, int]) -> Dataset:
    """Join separate samples of the traffic, so that a row which several drew counts once.

    Which copies of a text they drew is not known, so as many are left out as chance makes the same.
    """
    taken, kept, rng = Counter[int](), [], np.random.default_rng(0)
    for audit in audits:
        is_new = np.ones(len(audit), dtype=bool)
        for key in sorted(taken.keys() & set(audit.keys.tolist())):
            rows = np.flatnonzero(audit.keys == key)
            same = rng.hypergeometric(taken[key], copies[key] - taken[key], len(rows))
            is_new[rows[:same]] = False
        kept.append(audit.take(is_new))
        taken.update(kept[-1].keys.tolist())
    return join_datasets(kept)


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
