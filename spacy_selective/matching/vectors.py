"""Embeddings on the disk, where they take no memory and outlast a kill."""

import os
from pathlib import Path

import numpy as np

from ..core.numeric import Array

_BYTES = 4
"""Of each number, and of the width that the file starts with."""


class VectorFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._path.touch()
        self._width = int(np.fromfile(path, np.int32, count=1).sum())

    def __len__(self) -> int:
        return (self._path.stat().st_size // _BYTES - 1) // self._width if self._width else 0

    def write(self, start: int, vectors: Array) -> None:
        """As the rows from `start` on, which is at most the present length."""
        self._width = vectors.shape[1]
        with self._path.open("r+b") as stream:
            stream.write(np.int32(self._width).tobytes())
            stream.seek(_BYTES * (1 + start * self._width))
            stream.write(vectors.astype(np.float32).tobytes())
            stream.flush()
            os.fsync(stream.fileno())

    def __getitem__(self, rows: Array) -> Array:
        """The file is mapped anew each time, or all pages ever read would count as our memory."""
        shape = (len(self), self._width)
        return np.array(np.memmap(self._path, np.float32, "r", _BYTES, shape)[rows])
