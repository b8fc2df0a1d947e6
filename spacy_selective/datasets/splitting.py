"""Setting held-out rows apart from training rows."""

import statistics
from collections import Counter
from collections.abc import Collection

import numpy as np

from ..core.errors import SelectiveError, warn
from ..core.identity import take_groups
from ..core.labels import label_key
from ..core.numeric import Array
from .dataset import Dataset

_SHARE, _MOST = 0.2, 5000
_ENOUGH, _ENOUGH_FROM_AUDIT = 50, 20
"""The training rows at which a label is no longer scarce. An audit is broken up only for fewer."""


def split_off(
    data: Dataset, size: int | None, seed: int, is_learnt: Array, is_old: Array
) -> tuple[Dataset, Dataset]:
    """Split `data` into (training rows, held-out rows), stratified and keeping groups whole.

    About `size` rows are held out. The default is a fifth of the rows up to 5,000, or more to take
    in an audit. Uncertain rows are never held out, nor are those under the mask `is_learnt`, which
    the base model was trained on. `is_old` marks the files that have such rows. Raises
    SelectiveError if no split is possible.
    """
    _require_a_split(data, size, is_learnt)
    _, member, sizes = np.unique(data.groups, return_inverse=True, return_counts=True)
    is_barred = data.is_uncertain | is_learnt
    is_free = ~is_barred & (np.bincount(member, is_learnt) < sizes / 2)[member]
    is_audit, is_plain = is_free & (data.sampled > 0), is_free & (data.sampled == 0)
    # An audit is the best sample of the traffic, so it is held out first, unless it is most rows.
    least = is_audit.sum() if is_audit.sum() <= len(data) / 2 else 0
    size = size or max(min(round(len(data) * _SHARE), _MOST), least)
    # The base model's files have few free rows, and new files must not make up for that.
    share_of_new = round(size * (is_plain & ~is_old).sum() / len(data)) if is_old.any() else size
    held, strata = np.zeros(len(data), dtype=bool), np.unique(data.labels, return_inverse=True)[1]
    pools = (is_audit, size), (is_plain & ~is_old, share_of_new), (is_plain & is_old, size)
    for among, most in pools:
        rows = np.flatnonzero(among & ~np.isin(data.groups, data.groups[held]))
        room = min(most, size - held.sum())
        if len(rows) and room > 0:
            is_whole = len(rows) <= room and not among.all() and (among is is_audit or is_old.any())
            held[rows] = is_whole or take_groups(data.groups[rows], room, seed, strata[rows])
    is_near = np.isin(data.groups, data.groups[held])
    held = is_near & ~is_barred
    if not held.any() or is_near.all():
        raise SelectiveError(
            f"{data.name} has too few unrelated rows to split. Give --heldout FILE."
        )
    return data.take(~is_near), data.take(held)


def _require_a_split(data: Dataset, size: int | None, is_learnt: Array) -> None:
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
    if (data.is_uncertain | is_learnt).all():
        raise SelectiveError(
            f"The base model was trained on the rows of {data.name}, so none can be held out. "
            "Give --heldout FILE, such as the heldout.jsonl in the base model's folder."
        )
    if len(np.unique(data.groups)) < 2:
        raise SelectiveError(
            f"All rows of {data.name} are related, so none can be held out. Give --heldout FILE, "
            "or a --split-by column with more values."
        )


def scarce_rows(rows: Dataset, held: Dataset, usual: Collection[str], may_move: Array) -> Array:
    """Return a mask of the `held` rows that a new label needs for training, with their groups.

    A label is new if it is not among the `usual` ones. It needs `_ENOUGH` training `rows`, or as
    many as the median usual label has there. The labels take turns, so that all get some, until
    half of the held-out rows are gone. Only those under the mask `may_move` are taken.
    """
    counts = Counter(label_key(name) for row in rows.examples for name in rows.names_in(row))
    old = {*map(label_key, usual)}
    median = statistics.median([counts[key] for key in old if counts[key]] or [_ENOUGH])
    enough = np.minimum(np.where(held.sampled > 0, _ENOUGH_FROM_AUDIT, _ENOUGH), median)
    turns = np.full(len(held), np.inf)
    order = np.argsort(held.sampled, kind="stable")  # Audit rows come last.
    for position in order[may_move[order] & bool(old)]:
        row = held.examples[position]
        if not row.fits_no_label and (new := {*map(label_key, held.names_in(row))} - old):
            turns[position] = min(counts[key] for key in new)
            counts.update(new)
    first = np.argsort(turns, kind="stable")
    first = first[(turns < enough)[first]][: len(held) // 2]
    return np.isin(held.groups, held.groups[first])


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
