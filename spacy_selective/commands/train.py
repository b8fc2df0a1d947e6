"""`train`: fine-tune a classifier, and record how it learns the held-out rows."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..core.atomic import atomic_folder, beside, locked
from ..core.errors import SelectiveError, listed, note
from ..core.identity import digest, exact_keys
from ..core.keywords import with_keywords
from ..core.labels import label_key, match_labels
from ..core.numeric import Array, sigmoid, softmax
from ..core.outputs import check_output_folder
from ..core.seen import SeenRows
from ..datasets.audits import audit_gaps, without_repeated_tasks, without_uncertain
from ..datasets.dataset import Dataset, join_datasets
from ..datasets.examples import read_labelled
from ..datasets.splitting import keep_apart, split_off
from ..datasets.tag_examples import read_tags
from ..io.docs import blank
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
from ..io.options import (
    Data,
    PathName,
    refuse_to_overwrite,
    same_file,
)
from ..io.output.in_place import require_all_kept
from ..io.output.writing import write_jsonl
from ..io.rows import Reader
from ..judge.gold import learn_from_training_rows
from ..judge.requests import holds_tags, readable_twice
from ..judge.saving import PIPELINE, write_pipeline
from ..sources.base import add_component
from ..sources.classifier import SequenceClassifier
from ..sources.history import History
from ..training.config import read_config
from ..training.finetune import Checkpoint, Recipe, finetune, start_classifier
from .options import TrainOptions

_HELDOUT, _DYNAMICS = "heldout.jsonl", "dynamics.jsonl"


@dataclass(frozen=True)
class TrainResult:
    output: Path
    labels: tuple[str, ...]
    train_rows: int
    heldout_rows: int
    losses: list[float]
    heldout_accuracies: list[float]
    """After each epoch."""
    review: dict[str, dict[str, int]] = field(default_factory=dict)
    """Where the audit rows and the uncertain ones went, if there were any."""
    has_tags: bool = False
    truncated: int = 0
    """Training and held-out rows that are too long for the model to read in full."""


@with_keywords
def train(data: Data | Sequence[Data], output: PathName, options: TrainOptions) -> TrainResult:
    """Fine-tune a classifier on pairs or single texts, and save it as a spaCy pipeline.

    The output also holds the held-out rows, as `heldout.jsonl`, and their gold probability after
    each epoch, as `dynamics.jsonl`. Called again after an interruption, it goes on from the last
    finished epoch. Unless `multi_label` says, the data show whether their labels are tags.
    """
    target, heldout, config = Path(output), options.heldout, options.config
    check_output_folder(target, PIPELINE)
    files = readable_twice(data)
    # As project.yml has it, unless it is given a held-out file.
    if any(same_file(file, heldout) for file in files):
        if options.heldout_size is None:
            note(f"{heldout} is the training file, so the held-out rows are split off from it.")
        heldout = None
    if heldout is not None and options.heldout_size:
        raise SelectiveError("Give --heldout or --heldout-size, not both.")
    recipe = Recipe(
        **read_config(
            config,
            "training",
            base_model=options.base_model,
            epochs=options.epochs,
            seed=options.seed,
        )
    )
    refuse_to_overwrite(target, data, heldout, config, recipe.base_model)
    refuse_to_overwrite(target / _HELDOUT, data, config)
    refuse_to_overwrite(target / _DYNAMICS, data, heldout, config)
    nlp, reader = blank(options.lang), Reader(options.reading, target)
    has_tags = (
        holds_tags(files, reader.options) if options.multi_label is None else options.multi_label
    )
    read = read_tags if has_tags else read_labelled
    parts = [read(reader, file, None, options.split_by) for file in files]
    whole = join_datasets(parts, options.split_by)
    rows = without_repeated_tasks(whole).scorable()
    named = _tags(rows) if has_tags else rows.own_labels(reader.options.renames)
    rows = rows.among(named)
    if heldout is None:
        rows, held = split_off(rows, options.heldout_size or None, recipe.seed)
    else:
        held = read(reader, heldout, rows.inputs, options.split_by).scorable().among(named)
        whole, held = held, without_repeated_tasks(held)
        if held.is_uncertain.any():
            rows = join_datasets([rows, held.take(held.is_uncertain)], options.split_by)
        held = without_uncertain(held)
        rows = keep_apart(rows, held)
    # Rejected rows stay in the held-out file: without them it would be no sample to certify on.
    held_rows, audited = _heldout_rows(held, whole), int(np.count_nonzero(held.sampled))
    rows, held = rows.known(), held.known()
    review = {
        AUDIT: {
            "heldout": audited,
            "train": int(np.count_nonzero(rows.sampled[~rows.is_uncertain])),
        },
        UNCERTAIN: {"train": int(rows.is_uncertain.sum())},
    }
    labels = _tags(rows, held) if has_tags else _labels(rows, held)
    if same_file(heldout, target / _HELDOUT):  # As when a model is trained again on more rows.
        require_all_kept(target / _HELDOUT, held_rows, reader.options)

    settings: dict[str, Any] = {
        "model_name": recipe.base_model,
        "inputs": rows.inputs,
        "max_length": recipe.max_length,
        "trust_remote_code": options.trust_remote_code,
        "multi_label": has_tags,
    }
    source = cast(SequenceClassifier, add_component(nlp, SequenceClassifier.factory, **settings))
    shares = (rows.targets(labels) > 0).mean(axis=0) if has_tags else None
    classifier = source.adopt(start_classifier(recipe, labels, options.trust_remote_code, shares))
    gold, held_gold = rows.targets(source.labels), held.targets(source.labels)
    answers = [rows.plain_row(example)["label"] for example in rows.examples]
    run = digest([json.dumps([asdict(recipe), rows.texts, answers, held.texts])])
    checkpoint = Checkpoint(beside(target, "checkpoint"), f"{run:016x}")
    with locked(target):  # Two runs would share the checkpoint.
        history = finetune(classifier, rows.texts, gold, held.texts, recipe, checkpoint)
        probabilities = np.stack(
            [(sigmoid if has_tags else softmax)(epoch.logits) for epoch in history], axis=1
        )
        held_keys = exact_keys(held.texts)
        source.history = History(recipe.base_model, SeenRows(), held_keys, probabilities)
        learn_from_training_rows(source, rows, recipe.seed)
        with atomic_folder(target, PIPELINE) as folder:
            write_pipeline(nlp, folder)
            write_jsonl(folder / _HELDOUT, held_rows)
            _write_dynamics(folder, held, probabilities, held_gold, source.labels)
        checkpoint.path.unlink()
    losses = [epoch.loss for epoch in history]
    if has_tags:  # A row is right if all of its known tags are.
        is_right = (_of_the_truth(probabilities, held_gold) > 0.5).all(axis=2)
    else:
        is_right = probabilities.argmax(axis=2) == held_gold[:, None]
    accuracies = is_right.mean(axis=0).tolist()
    return TrainResult(
        target,
        source.labels,
        len(rows),
        len(held),
        losses,
        accuracies,
        review if audited or rows.sampled.any() else {},
        has_tags,
        source.count_truncated([*rows.texts, *held.texts]),
    )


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
    unknown = {name for name, at in match_labels(held.labels, labels).items() if at is None}
    if unknown:
        line = next(example.line for example in held.examples if example.label in unknown)
        raise SelectiveError(
            f"{held.name}, {held.unit} {line}: no training row has the held-out label "
            f"{listed(sorted(unknown))}. Add such rows, or rename it with --label-map FROM=TO."
        )
    return labels


def _tags(*parts: Dataset) -> list[str]:
    """A tag that only held-out rows have is an output too, which learns to say no."""
    names = sorted((name for part in parts for name in part.label_names), reverse=True)
    tags = sorted({label_key(name): name for name in names}.values())
    if len(tags) < 2:
        raise SelectiveError(
            f"{parts[0].name} has only the tag {listed(tags)}. Give the other rows a label of "
            "their own, and train with --no-multi-label."
        )
    return tags


def _heldout_rows(held: Dataset, whole: Dataset) -> list[dict[str, Any]]:
    """`whole` is what they were taken from."""
    rows = [held.plain_row(example) | held.other_fields(example) for example in held.examples]
    gaps, places = audit_gaps(whole), (place_of(row) for row in rows if sample_of(row) == AUDIT)
    if (
        count_gaps(filter(None, places), ()) != gaps
    ):  # Tasks that are trained on would look like gaps.
        for row in rows:
            row |= {TASK: without_place(str(row[TASK]))} if TASK in row else {}
        rows[0] |= {UNLABELLED: gaps + rows[0].get(UNLABELLED, 0)} if gaps else {}
    sizes = Counter(held.groups.tolist())
    for row, group in zip(rows, held.groups.tolist(), strict=True):
        if sizes[group] > 1:  # So that later steps keep them together without --split-by.
            row[GROUP] = f"g{group:016x}"
    return rows


def _of_the_truth(probabilities: Array, tags: Array) -> Array:
    """(rows, epochs, tags): what the right answer got, and 1 where that is unknown."""
    truth = tags[:, None]
    return np.where(truth < 0, 1, np.where(truth > 0, probabilities, 1 - probabilities))


def _write_dynamics(
    folder: Path, held: Dataset, probabilities: Array, gold: Array, labels: Sequence[str]
) -> None:
    """For tags, `gold_probs` is of the whole set, and `tag_probs` has each true one's."""
    rows = [*map(held.plain_row, held.examples)]
    if held.has_tags:
        gold_probs = _of_the_truth(probabilities, gold).prod(axis=2)
        for row, own, tags in zip(rows, probabilities, gold, strict=True):
            row["tag_probs"] = {
                labels[at]: own[:, at].tolist() for at in np.flatnonzero(tags > 0).tolist()
            }
    else:
        gold_probs = probabilities[np.arange(len(held)), :, gold]
    dynamics = zip(rows, gold_probs.tolist(), strict=True)
    write_jsonl(folder / _DYNAMICS, (row | {"gold_probs": own} for row, own in dynamics))
