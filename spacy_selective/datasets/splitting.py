"""Setting held-out rows apart from training rows."""

import numpy as np

from ..core.errors import SelectiveError, warn
from ..core.identity import take_groups
from .dataset import Dataset

_SHARE, _MOST = 0.2, 5000


def split_off(data: Dataset, size: int | None, seed: int) -> tuple[Dataset, Dataset]:
    """Split `data` into (training rows, held-out rows), stratified and keeping groups whole.

    About `size` rows are held out. The default is a fifth of the rows up to 5,000, or more to take
    in an audit. Uncertain rows are never held out. Raises SelectiveError if no split is possible.
    """
    if size is not None and not 0 < size < len(data):
        raise SelectiveError(
            f"--heldout-size is {size}, and {data.name} has {len(data)} rows. Hold out fewer "
            "than that, and at least one."
        )
    if data.is_uncertain.all():
        raise SelectiveError(
            f"All rows of {data.name} were picked for being uncertain, so none can be held out. "
            "Give the earlier training file too, or --heldout FILE."
        )
    if len(np.unique(data.groups)) < 2:
        raise SelectiveError(
            f"All rows of {data.name} are related, so none can be held out. Give --heldout FILE, "
            "or a --split-by column with more values."
        )
    is_audit = (data.sampled > 0) & ~data.is_uncertain
    # An audit is the best sample of the traffic, so it is held out first, unless it is most rows.
    least = is_audit.sum() if is_audit.sum() <= len(data) / 2 else 0
    size = size or max(min(round(len(data) * _SHARE), _MOST), least)
    held, strata = np.zeros(len(data), dtype=bool), np.unique(data.labels, return_inverse=True)[1]
    for among in (is_audit, data.sampled == 0):
        rows = np.flatnonzero(among & ~np.isin(data.groups, data.groups[held]))
        room = size - held.sum()
        if len(rows) and room > 0:
            is_whole = len(rows) <= room and among is is_audit and not among.all()
            held[rows] = is_whole or take_groups(data.groups[rows], room, seed, strata[rows])
    is_near = np.isin(data.groups, data.groups[held])
    held = is_near & ~data.is_uncertain
    if not held.any() or is_near.all():
        raise SelectiveError(
            f"{data.name} has too few unrelated rows to split. Give --heldout FILE."
        )
    return data.take(~is_near), data.take(held)


def keep_apart(data: Dataset, heldout: Dataset) -> Dataset:
    """Return the training rows `data` without those that are also in `heldout`.

    Warns if there are any, and raises SelectiveError if no row remains.
    """
    shared = np.isin(data.keys, heldout.keys)
    if shared.all():
        raise SelectiveError(
            f"Every row of {data.name} is also in {heldout.name}. Leave out --heldout to have "
            "some split off, or give other rows."
        )
    if shared.any():
        warn(f"{shared.sum()} rows of {data.name} are also held out, so they are not trained on.")
    return data.take(~shared)
