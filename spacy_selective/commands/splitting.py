"""Setting held-out rows apart from training rows."""

import numpy as np

from ..core.errors import SelectiveError, warn
from ..core.identity import take_groups
from ..data.examples import Dataset

_SHARE, _MOST = 0.2, 5000


def split_off(data: Dataset, size: int | None, seed: int) -> tuple[Dataset, Dataset]:
    """Training rows and held-out rows: stratified, and with related rows on one side."""
    if size is not None and not 0 < size < len(data):
        raise SelectiveError(
            f"--heldout-size is {size}, and {data.name} has {len(data)} rows. Hold out fewer "
            "than that, and at least one."
        )
    if len(np.unique(data.groups)) < 2:
        raise SelectiveError(
            f"All rows of {data.name} are related, so none can be held out. Give --heldout FILE, "
            "or a --split-by column with more values."
        )
    size = size or min(round(len(data) * _SHARE), _MOST)
    held = take_groups(data.groups, size, seed, np.unique(data.labels, return_inverse=True)[1])
    return data.take(~held), data.take(held)


def keep_apart(data: Dataset, heldout: Dataset) -> Dataset:
    """The training rows, less those that are also held out."""
    shared = np.isin(data.keys, heldout.keys)
    if shared.all():
        raise SelectiveError(
            f"Every row of {data.name} is also in {heldout.name}. Leave out --heldout to have "
            "some split off, or give other rows."
        )
    if shared.any():
        warn(f"{shared.sum()} rows of {data.name} are also held out, so they are not trained on.")
    return data.take(~shared)
