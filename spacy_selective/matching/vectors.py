"""Keep embeddings in a file, where they take no memory and survive a killed process."""

import os
from pathlib import Path

import numpy as np

from ..core.numeric import Array

_BYTES = 4
"""The size of each float32 in the file, and of the int32 width that the file starts with."""


class VectorFile:
    """A float32 matrix on the disk. An existing file at `path` is kept, and a missing one made."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._path.touch()
        self._width = int(np.fromfile(path, np.int32, count=1).sum())

    def __len__(self) -> int:
        return (self._path.stat().st_size // _BYTES - 1) // self._width if self._width else 0

    def write(self, start: int, vectors: Array) -> None:
        """Write (n, width) `vectors` as the rows from `start` on, and flush them to the disk.

        `start` must be at most the present number of rows.
        """
        self._width = vectors.shape[1]
        with self._path.open("r+b") as stream:
            stream.write(np.int32(self._width).tobytes())
            stream.seek(_BYTES * (1 + start * self._width))
            stream.write(vectors.astype(np.float32).tobytes())
            stream.flush()
            os.fsync(stream.fileno())

    def __getitem__(self, rows: Array) -> Array:
        """Return a copy of the vectors whose row numbers are in `rows`.

        The file is mapped anew each time, or every page ever read would count as our memory.
        """
        shape = (len(self), self._width)
        return np.array(np.memmap(self._path, np.float32, "r", _BYTES, shape)[rows])
