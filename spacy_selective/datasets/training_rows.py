"""Sort labelled rows into those to train on and those to hold out."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import SelectiveError, listed
from ..core.labels import LabelMap, label_key, match_labels
from ..io.marks import (
    AUDIT,
    GROUP,
    TASK,
    UNCERTAIN,
    UNLABELLED,
    count_gaps,
    place_of,
    sample_of,
    without_place,
)
from .audits import audit_gaps, without_repeated_tasks, without_uncertain
from .dataset import Dataset, join_datasets
from .splitting import keep_apart, split_off


@dataclass(frozen=True)
class TrainingRows:
    """The rows to train on and those to hold out. Each has a known label."""

    train: Dataset
    heldout: Dataset
    labels: list[str]
    heldout_lines: list[dict[str, Any]]
    """The held-out file. It keeps rejected rows, without which it is no sample to certify on."""
    review: dict[str, dict[str, int]]
    """Where the audit rows and the uncertain ones went, if there were any."""


def training_rows(
    data: Dataset,
    heldout: Dataset | None,
    renames: LabelMap,
    *,
    size: int | None,
    split_by: str | None,
    seed: int,
) -> TrainingRows:
    """Return the rows to train on and to hold out, with no related rows on both sides.

    Without `heldout`, `size` rows are split off from `data`. Uncertain rows are no random sample,
    so they are always trained on.
    """
    rows = without_repeated_tasks(data).scorable()
    named = _tags(rows) if data.has_tags else rows.own_labels(renames)
    rows = rows.among(named)
    if heldout is None:
        whole, (rows, held) = data, split_off(rows, size, seed)
    else:
        whole = heldout.scorable().among(named)
        held = without_repeated_tasks(whole)
        if held.is_uncertain.any():
            rows = join_datasets([rows, held.take(held.is_uncertain)], split_by)
        held = without_uncertain(held)
        rows = keep_apart(rows, held)
    lines, audited = _heldout_rows(held, whole), int(np.count_nonzero(held.sampled))
    rows, held = rows.known(), held.known()
    trained_audit = int(np.count_nonzero(rows.sampled[~rows.is_uncertain]))
    review = {
        AUDIT: {"heldout": audited, "train": trained_audit},
        UNCERTAIN: {"train": int(rows.is_uncertain.sum())},
    }
    labels = _tags(rows, held) if data.has_tags else _labels(rows, held)
    return TrainingRows(rows, held, labels, lines, review if audited or rows.sampled.any() else {})


def _labels(rows: Dataset, held: Dataset) -> list[str]:
    labels = sorted(set(rows.labels))
    if len(labels) < 2:
        raise SelectiveError(
            f"Every training row of {rows.name} has the label {labels[0]}. A classifier needs two "
            "or more: add rows of another, or check --label."
        )
    if len(labels) > max(len(rows) / 2, 20):
        raise SelectiveError(
            f"{rows.name} has {len(labels)} labels in {len(rows)} rows, so that column holds "
            "ids or scores rather than classes. Name another with --label."
        )
    unknown = {name for name, index in match_labels(held.labels, labels).items() if index is None}
    if unknown:
        line = next(example.line for example in held.examples if example.label in unknown)
        raise SelectiveError(
            f"{held.name}, {held.unit} {line}: no training row has the held-out label "
            f"{listed(sorted(unknown))}. Add such rows, or rename it with --label-map FROM=TO."
        )
    return labels


def _tags(*datasets: Dataset) -> list[str]:
    """Return the sorted tags. One that only held-out rows have is among them, to learn a no."""
    names = sorted((name for data in datasets for name in data.label_names), reverse=True)
    tags = sorted({label_key(name): name for name in names}.values())
    if len(tags) < 2:
        raise SelectiveError(
            f"{datasets[0].name} has only the tag {listed(tags)}. Give the other rows a label of "
            "their own, and train with --no-multi-label."
        )
    return tags


def _heldout_rows(held: Dataset, whole: Dataset) -> list[dict[str, Any]]:
    """Return the lines of the held-out file. `whole` has the rows that `held` was taken from."""
    rows = [held.plain_row(example) | held.other_fields(example) for example in held.examples]
    gaps, places = audit_gaps(whole), (place_of(row) for row in rows if sample_of(row) == AUDIT)
    # A certificate must count the held-out share of the rows that have no label.
    unlabelled = math.ceil(whole.omissions.unsure * len(held) / (~whole.is_uncertain).sum())
    # Tasks that are trained on would look like gaps.
    if count_gaps(filter(None, places), ()) != gaps:
        for row in rows:
            row |= {TASK: without_place(str(row[TASK]))} if TASK in row else {}
        unlabelled += gaps
    for row in rows:
        row.pop(UNLABELLED, None)
    rows[0] |= {UNLABELLED: unlabelled} if unlabelled else {}
    sizes = Counter(held.groups.tolist())
    for row, group in zip(rows, held.groups.tolist(), strict=True):
        if sizes[group] > 1:  # So that later steps keep them together without --split-by.
            row[GROUP] = f"g{group:016x}"
    return rows
