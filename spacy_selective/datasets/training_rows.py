"""Sort labelled rows into those to train on and those to hold out."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.errors import SelectiveError, listed, note
from ..core.labels import LabelMap, label_key
from ..core.numeric import Array
from ..core.seen import SeenRows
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
from .corrections import Corrected, apply_corrections, is_corrected
from .dataset import Dataset, join_datasets, with_paths_alike
from .new_labels import describe, settled, with_typed_tags_denied
from .splitting import keep_apart, scarce_rows, split_off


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
    files: Sequence[Dataset],
    heldout: Dataset | None,
    renames: LabelMap,
    *,
    size: int | None,
    split_by: str | None,
    seed: int,
    seen: SeenRows | None = None,
    known: Sequence[str] = (),
) -> TrainingRows:
    """Return the rows to train on and to hold out, with no related rows on both sides.

    Answers to `suspects` among `files` correct the labels of the other rows. Without `heldout`,
    `size` rows are split off. Uncertain rows are no random sample, so they are always trained on.
    So are the scarce rows of a new label. Those, and corrected rows, leave the held-out sample, and
    count as mistakes in a certificate made from it. `seen` has the rows that the base model was
    trained on, which are never held out, and `known` has its labels.
    """
    if heldout is not None:
        *files, heldout = with_paths_alike([*files, heldout], known)
    files, new = settled(files, known, renames)
    if new:
        note(describe(listed(file.name for file in files if file.sampled.any()), new))
    corrected, seen = _corrected(files, heldout), seen or SeenRows()
    usual = known or _usual_labels(files)
    _name_new_labels(files, usual)
    files = corrected.files[: None if heldout is None else -1]
    data = join_datasets(files, split_by)
    rows = without_repeated_tasks(data).scorable()
    named = rows.own_labels(renames)
    rows = rows.among(named)
    if heldout is None:
        learnt = [file.keys[seen.find(file.keys)] for file in files]
        old = [file.keys if len(keys) else keys for file, keys in zip(files, learnt, strict=True)]
        masks = (np.isin(rows.keys, np.concatenate(keys)) for keys in (learnt, old))
        whole, (rows, drawn) = data, split_off(rows, size, seed, *masks)
    else:
        whole = corrected.files[-1].scorable().among(named)
        drawn = without_repeated_tasks(whole)
        if drawn.is_uncertain.any():
            rows = join_datasets([rows, drawn.take(drawn.is_uncertain)], split_by)
        drawn = without_uncertain(drawn)
        drawn = drawn.without(seen.find(drawn.keys), "trained")
        rows = keep_apart(rows, drawn)
    # A label that only the user's own held-out file has is more likely a misspelling than new.
    may_move = (drawn.sampled > 0) | (heldout is None)
    is_scarce = scarce_rows(rows, drawn, usual, may_move)
    rows, held = _moved_to_training(rows, drawn, is_scarce, split_by)
    lines, audited = _heldout_rows(held, drawn, whole), int(np.count_nonzero(held.sampled))
    rows, held = with_typed_tags_denied(rows.known(), files, new, renames), held.known()
    trained_audit = int(np.count_nonzero(rows.sampled[~rows.is_uncertain]))
    review = {
        AUDIT: {"heldout": audited, "train": trained_audit},
        UNCERTAIN: {"train": int(rows.is_uncertain.sum())},
    }
    labels = rows.labels_to_learn(held, known)
    return TrainingRows(rows, held, labels, lines, review if audited or rows.sampled.any() else {})


def _corrected(files: Sequence[Dataset], heldout: Dataset | None) -> Corrected:
    """Apply the answers to `suspects`. Any `heldout` is the last file of the result."""
    if heldout is not None:
        without_uncertain(heldout)  # It refuses a file that has only such answers.
    corrected = apply_corrections([*files, *filter(None, [heldout])])
    if len(corrected.files) < 1 + (heldout is not None):
        raise SelectiveError(
            f"{files[0].name} has only answers to `suspects`. Give rows to train on too."
        )
    if corrected.confirmed:
        note(f"The answers to `suspects` change the label of {corrected.changed:,} rows.")
    return corrected


def _usual_labels(files: Sequence[Dataset]) -> set[str]:
    """Return the labels that are not new: those of the largest file, apart from reviewed rows."""
    return max((file.take(file.sampled == 0) for file in files), key=len).label_names


def _name_new_labels(files: Sequence[Dataset], usual: Collection[str]) -> None:
    """Say which labels beyond the `usual` ones the rows from outside a review have."""
    old = {*map(label_key, usual)}
    for file in (file.take(file.sampled == 0) for file in files):
        names = (name for row in file.examples for name in file.names_in(row))
        if new := Counter(name for name in names if label_key(name) not in old):
            note(describe(file.name, new))


def _moved_to_training(
    rows: Dataset, drawn: Dataset, is_scarce: Array, split_by: str | None
) -> tuple[Dataset, Dataset]:
    """Move the scarce rows of `drawn` to `rows`, drop its corrected ones, and return both.

    Training rows are left out of every later sample. Were the corrected rows among them, what is
    left of the user's file would lack just the rows on which a model and the label disagree.
    """
    leaves = is_scarce | is_corrected(drawn)
    if not leaves.any():
        return rows, drawn
    if leaves.all():
        raise SelectiveError(
            f"Every held-out row of {drawn.name} was corrected or has a new label, so none is left "
            "to measure the model on. Give more rows, or --heldout FILE."
        )
    note(
        f"{leaves.sum():,} held-out rows are taken out, as they were corrected or have a scarce "
        "new label. A certificate from heldout.jsonl counts them as mistakes, so certify on a "
        "fresh audit from `review`."
    )
    if is_scarce.any():
        rows = replace(join_datasets([rows, drawn.take(is_scarce)], split_by), name=rows.name)
    return rows, drawn.take(~leaves)


def _heldout_rows(held: Dataset, drawn: Dataset, whole: Dataset) -> list[dict[str, Any]]:
    """Return the lines of the held-out file, given what is left of a sample `drawn` of `whole`."""
    rows = [held.plain_row(example) | held.other_fields(example) for example in held.examples]
    gaps, places = audit_gaps(whole), (place_of(row) for row in rows if sample_of(row) == AUDIT)
    # A certificate must count the held-out share of the rows that have no label.
    unlabelled = math.ceil(whole.omissions.unsure * len(drawn) / (~whole.is_uncertain).sum())
    unlabelled += len(drawn) - len(held)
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
