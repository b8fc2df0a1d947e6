"""The sampling frame of an audit: the rows that it was drawn from, noted in its tasks' names."""

import re
from typing import NamedTuple

import numpy as np

from ..core.numeric import Array
from ..io.marks import Place

_IN_BATCH = re.compile(r"r[0-9a-f]{10}n([1-9]\d{0,11})s([0-9a-f]{12})")
_CHECKSUMS = 2**48


class Frame(NamedTuple):
    """A set of rows, in a form that does not depend on their order."""

    rows: int = 0
    checksum: int = 0
    """The sum of their content keys, in 48 bits."""

    def adding(self, keys: Array) -> "Frame":
        """Return the frame that also has the rows with these content keys."""
        return Frame(self.rows + len(keys), (self.checksum + int(keys.sum())) % _CHECKSUMS)

    def noted_in(self, task_name: str) -> str:
        """Return the name of a task with this frame added to the name of its batch."""
        return task_name.replace("-", f"n{self.rows}s{self.checksum:012x}-", 1)

    def start_in(self, sums: Array) -> int | None:
        """Return where these rows start in a stream, or None if no one stretch of it has them all.

        `sums` is the running uint64 sum of the stream's content keys, and starts with 0.
        """
        stretches = sums[self.rows :] - sums[: -self.rows]
        starts = np.flatnonzero(stretches % np.uint64(_CHECKSUMS) == self.checksum)
        return int(starts[0]) if len(starts) else None


def frame_of(place: Place | None) -> Frame | None:
    """Return the rows that a task was drawn from, or None if it names none or left its batch."""
    parts = _IN_BATCH.fullmatch(place[0]) if place and place[1] else None
    return Frame(int(parts[1]), int(parts[2], 16)) if parts else None
