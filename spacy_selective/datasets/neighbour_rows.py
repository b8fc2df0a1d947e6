"""Training rows that `train` hands on to `calibrate`, since the held-out rows are not like them.

A calibrated pipeline turns away what is unlike its labelled rows. Without these rows, that would be
every row of a new label, since a new label's few rows are all trained on.
"""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.labels import LabelMap, label_key
from ..io.marks import SAMPLE, UNCERTAIN
from ..io.options import PathName, ReadOptions
from ..io.rows import Reader
from .dataset import Dataset, TextRow, join_datasets

NEIGHBOURS = "neighbours.jsonl"
_SCARCE_SHARE, _SCARCE_ROWS = 0.25, 10
"""A scarce label has fewer held-out rows than this share of the median label's, and this count."""


def neighbour_lines(train: Dataset, heldout: Dataset) -> list[dict[str, Any]]:
    """Return the lines of `NEIGHBOURS`: training rows from a review, or of a scarce label."""

    def keys(row: TextRow) -> list[str]:
        return [*map(label_key, train.names_in(row))]

    counts = Counter(key for row in heldout.examples for key in keys(row))
    least = min(_SCARCE_SHARE * statistics.median(counts.values() or [0]), _SCARCE_ROWS)
    return [
        train.plain_row(row) | {SAMPLE: UNCERTAIN}
        for row, sampled in zip(train.examples, train.sampled, strict=True)
        if sampled or any(counts[key] < least for key in keys(row))
    ]


def with_neighbours(
    data: Dataset, model: PathName, renames: LabelMap, read: Callable[[Reader, Path], Dataset]
) -> Dataset:
    """Return `data` with the rows that `train` left in the folder `model`, as uncertain rows.

    `read` reads that file, whose labels are renamed as `renames` has the model's.
    """
    file = Path(model) / NEIGHBOURS
    if not file.is_file() or not file.stat().st_size:
        return data
    label_map = {f"data:{name}": new_name for name, new_name in renames.model.items()}
    more = read(Reader(ReadOptions(label_map=label_map), file), file)
    if more.inputs != data.inputs:  # The model cannot take `data`, which is refused later.
        return data
    joined = join_datasets([data, more.take(~np.isin(more.keys, data.keys))])
    return replace(joined, name=data.name, omissions=data.omissions)
