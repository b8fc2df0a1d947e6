"""Reads the one true label in a Doc's cats."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...core.labels import label_key
from ...core.numeric import Array
from ..cats import Cats, CatsReader


def true_label(cats: Cats, labels: Sequence[str]) -> str | None:
    """Return the category that is true in `cats`, or None if none is.

    Where several are true, as other components' may be, one of `labels` is preferred.
    """
    true = [label for label, value in cats.items() if value > 0.5]
    keys = {label_key(label) for label in labels} if len(true) > 1 else set()
    return next((label for label in true if label_key(label) in keys), true[0] if true else None)


class LabelCats(CatsReader):
    """Gives the position of each Doc's label."""

    def gold(self, cats: Cats, labels: Sequence[str]) -> Cats | None:
        label = true_label(cats, labels)
        return None if label is None else {label: 1.0}

    def targets(self, rows: Sequence[Cats], positions: Mapping[str, int], count: int) -> Array:
        return np.array([positions[label] for (label,) in rows])
