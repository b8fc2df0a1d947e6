"""Reads the tags in a Doc's cats."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...core.numeric import Array
from ..cats import Cats, CatsReader


class TagCats(CatsReader):
    """Gives 1 where a tag applies, 0 where it does not, and -1 where the cats leave it out."""

    def gold(self, cats: Cats, labels: Sequence[str]) -> Cats | None:
        return cats

    def targets(self, rows: Sequence[Cats], positions: Mapping[str, int], count: int) -> Array:
        truth = np.full((len(rows), count), -1)
        for targets, cats in zip(truth, rows, strict=True):
            columns = np.array([positions[name] for name in cats], int)
            targets[columns] = np.greater([*cats.values()], 0.5)
        return truth

    def shares(self, count: int) -> Array | None:
        return np.full(count, 1 / count)
