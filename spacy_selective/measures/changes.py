"""Compare two sets of labels for the same rows, such as before and after relabelling."""

from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array
from .intervals import Interval


@dataclass(frozen=True)
class LabelChanges:
    """What replacing the model's labels does on labelled rows. All but `rows` are shares."""

    rows: int
    changed: float
    right_before: float
    right_after: float
    gain_interval: Interval
    """A 95% interval of `right_after` minus `right_before`, in which related rows count once."""

    @classmethod
    def of(cls, before: Array, after: Array, gold: Array, groups: Array) -> "LabelChanges":
        """Compare the (n,) label positions `before` and `after`. Related rows share a group."""
        gains = (after == gold).astype(float) - (before == gold)
        members = np.unique(groups, return_inverse=True)[1]
        by_group, size = np.bincount(members, gains - gains.mean()), np.bincount(members).mean()
        # One more changed group keeps the interval open when hardly any label changes.
        reach = 1.96 * float(np.sqrt(by_group @ by_group + size**2)) / len(gains)
        changed, old, new = (
            float(rows.mean()) for rows in (after != before, before == gold, after == gold)
        )
        return cls(len(gains), changed, old, new, (new - old - reach, new - old + reach))

    @property
    def clearly_help(self) -> bool:
        """True if more labels are right afterwards, by more than chance would give."""
        return self.gain_interval[0] > 0
