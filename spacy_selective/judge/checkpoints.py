"""Recover the held-out rows' training dynamics from a Hugging Face Trainer's checkpoints."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import SelectiveError, first_line, listed, warn
from ..core.identity import exact_keys
from ..core.numeric import softmax
from ..datasets.dataset import Dataset
from ..io.options import PathName
from ..sources.abilities import HasCheckpoints
from ..sources.base import Source

_EPOCH_SLACK = 0.02
"""With gradient accumulation, a Trainer can end its first epoch at 0.99."""
_BY_EPOCH = 'Give the Trainer\'s output_dir, of a run with save_strategy="epoch"'


def find_checkpoints(folder: PathName) -> list[Path]:
    """Return the checkpoints in a Trainer's output `folder` that end an epoch, in order.

    Raises SelectiveError if there are none, and warns if some epochs are missing. If no checkpoint
    states its epoch, this warns and returns them all.
    """
    steps = {
        int(match[1]): path
        for path in Path(folder).glob("checkpoint-*")
        if (match := re.fullmatch(r"checkpoint-(\d+)", path.name)) and path.is_dir()
    }
    if not steps:
        raise SelectiveError(f"{folder} has no checkpoint-N folders. {_BY_EPOCH}.")
    paths = [steps[step] for step in sorted(steps)]
    stated = {path: epoch for path in paths if (epoch := _epoch_of(path)) is not None}
    if not stated:
        warn(
            f"No trainer_state.json in {folder} says when its checkpoints were saved, so each is "
            "taken for the end of an epoch. Remove those that are not."
        )
        return paths
    ends: dict[int, Path] = {}
    for path, epoch in sorted(stated.items(), key=lambda item: abs(item[1] - round(item[1]))):
        if round(epoch) and abs(epoch - round(epoch)) <= _EPOCH_SLACK:
            ends.setdefault(round(epoch), path)
    times = listed(f"{stated[path]:.3g}" if path in stated else "unknown" for path in paths)
    saved = f"The checkpoints in {folder} are from the epochs {times}"
    if not ends:
        raise SelectiveError(f"{saved}, so none is from the end of one. {_BY_EPOCH}.")
    if not len(paths) == len(ends) == max(ends):
        warn(
            f"{saved}, so the dynamics cover only the end of epoch {listed(sorted(ends))}. "
            f"{_BY_EPOCH} and no save_total_limit."
        )
    return [ends[epoch] for epoch in sorted(ends)]


def _epoch_of(checkpoint: Path) -> float | None:
    state = checkpoint / "trainer_state.json"
    try:
        return float(json.loads(state.read_text("utf-8"))["epoch"]) if state.is_file() else None
    except (KeyError, TypeError, ValueError) as error:
        raise SelectiveError(
            f"{state} gives no epoch: {first_line(error)}. Restore it, or remove that checkpoint."
        ) from error


def watch_checkpoints(source: Source, data: Dataset, checkpoints: list[Path]) -> None:
    """Run each of `checkpoints` on `data`, and store the probabilities in `source.history`.

    These are the training dynamics that `train` would have recorded after each epoch.
    """
    if not isinstance(source, HasCheckpoints):
        raise SelectiveError(
            f"--checkpoints is for a fine-tuned Hugging Face classifier, and {source.name} is "
            "none. Leave it out."
        )
    epochs = [softmax(source.checkpoint_logits(path, data.texts)) for path in checkpoints]
    watched, probabilities = exact_keys(data.texts), np.stack(epochs, axis=1)
    source.history = replace(source.history, watched=watched, probabilities=probabilities)
