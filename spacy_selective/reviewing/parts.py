"""Audits of parts of the traffic, which were drawn at different rates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.identity import ranks_within
from ..core.numeric import Array
from ..datasets.dataset import Dataset
from ..datasets.gold import Decision, earlier_decisions, one_sided
from ..io.marks import place_of
from ..promises.checking import Trials
from .frames import Frame, frame_of
from .sampling import Stratum


@dataclass(frozen=True)
class Parts:
    """Where each audit row was drawn, as (n,) arrays."""

    frame: Array
    """Equal for the rows that were drawn from the same rows."""
    side: Array
    """1 or -1 if those were only the rows that abstain or only the others, and otherwise 0."""
    reach: Array
    """The share of those rows that is audited, up to and with this one."""
    weight: Array
    """How many rows of the traffic at hand it stands for, or 0."""

    @classmethod
    def of(cls, data: Dataset, strata: Sequence[Stratum]) -> "Parts":
        """Describe rows that are in the order of their tasks, given the traffic's `strata`."""
        frames = [frame_of(place_of(row.fields)) or Frame() for row in data.examples]
        marks = {frame: Counter[Decision]() for frame in frames}
        for frame, row in zip(frames, data.examples, strict=True):
            marks[frame].update(earlier_decisions(row.fields) if frame.rows else ())
        sides = {
            frame: (1 if found.most_common(1)[0][0].abstained else -1) if one_sided(found) else 0
            for frame, found in marks.items()
        }
        numbers = {frame: number for number, frame in enumerate(marks)}
        weights = {frame_of(place_of(x.audit.examples[0].fields)): x.rows / x.drawn for x in strata}
        number = np.array([numbers[frame] for frame in frames])
        drawn = ranks_within(number, np.arange(len(data))) + 1
        return cls(
            number,
            np.array([sides[frame] for frame in frames]),
            drawn / np.array([max(frame.rows, 1) for frame in frames]),
            np.array([weights.get(frame, 0.0) for frame in frames]),
        )

    @property
    def has_both_sides(self) -> bool:
        """True if the answered rows were audited apart, and so were those that abstain."""
        return bool(self.side.min() < 0 < self.side.max())

    def for_watching(self, trials: Trials) -> tuple[Trials, Array | None]:
        """Return the trials that are a fair sample, and the weight of each unless they were cut.

        A promise is about both files of `apply --abstained` together, and need not hold in each.
        So their audits are cut to the same share of their files, and take turns.
        """
        side = self.side[trials.rows]
        if not side.min(initial=0) < 0 < side.max(initial=0):
            return trials, self.weight[trials.rows]
        frames = np.unique(self.frame[trials.rows][side != 0])
        least = min(self.reach[self.frame == frame].max() for frame in frames)
        trials = trials.take((side == 0) | (self.reach[trials.rows] <= least))
        rows, split = np.arange(len(self.side)), np.flatnonzero(self.side)
        rows[split[np.argsort(self.reach[split], kind="stable")]] = split
        return replace(trials, rows=rows[trials.rows]), None
