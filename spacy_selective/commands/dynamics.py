"""What a model's training adds to its signals: the dynamics of held-out rows, and the probes."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from spacy.util import minibatch

from ..calibration.probes import MOST_ROWS, Probes
from ..core.errors import SelectiveError, first_line, listed, warn
from ..core.identity import exact_keys
from ..core.numeric import Array, softmax
from ..core.progress import progress
from ..core.table import SignalTable
from ..data.examples import Dataset
from ..data.options import PathName
from ..model.classifier import Classifier
from ..pipeline.classifier import SelectiveClassifier
from .observing import CHUNK, classifier_of, gold_positions
from .pipelines import Pipeline

_EPOCH_SLACK = 0.02
"""With gradient accumulation, a Trainer can end its first epoch at 0.99."""
_BY_EPOCH = 'Give the Trainer\'s output_dir, of a run with save_strategy="epoch"'


def learn_from_training_rows(pipeline: Pipeline, data: Dataset, seed: int) -> None:
    """Note the rows, so that none is ever taken for held-out, and fit the probes on them."""
    pipe, gold = classifier_of(pipeline), gold_positions(pipeline, data)
    pipe._history = replace(pipe._history, trained=np.union1d(pipe._history.trained, data.keys))
    if not isinstance(pipe, SelectiveClassifier):
        return
    token = pipe._classifier.probe_token
    if token is None:
        warn(f"{pipeline.source} returns no hidden_states, so it gets no probes.")
        return
    sample = np.sort(np.random.default_rng(seed).permutation(len(data))[:MOST_ROWS])
    layers, states = pipe._classifier.probe_layers, []
    with progress("Fitting probes", len(sample)) as advance:
        for chunk in minibatch(sample.tolist(), size=CHUNK):
            rows = [data.examples[at].texts for at in chunk]
            states.append(pipe._classifier.infer(rows, pipe._backend, layers, token).states)
            advance(len(chunk))
        if len(np.unique(gold[sample])) > 1:
            pipe._probe_token = token
            pipe._probes = Probes.fit(
                layers, np.concatenate(states), gold[sample], len(pipe.labels)
            )


def find_checkpoints(folder: PathName) -> list[Path]:
    """A Hugging Face Trainer's, one for each epoch at whose end it saved, in order."""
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


def watch_checkpoints(pipeline: Pipeline, data: Dataset, checkpoints: list[Path]) -> None:
    """Record the held-out rows' dynamics, as `train` would have."""
    pipe = classifier_of(pipeline)
    if not isinstance(pipe, SelectiveClassifier):
        raise SelectiveError(f"--checkpoints is for Hugging Face models, not {pipeline.source}.")
    epochs = []
    for path in checkpoints:
        model = Classifier.load(str(path), pipe._settings.load_options, like=pipe._classifier)
        if model.fingerprint == pipe._classifier.fingerprint:
            model = pipe._classifier
        with progress(f"Scoring with {path.name}", len(data)) as advance:
            logits = []
            for rows in minibatch(data.texts, size=CHUNK):
                logits.append(model.infer(rows, pipe._backend).logits)
                advance(len(rows))
        epochs.append(softmax(np.concatenate(logits)))
    watched, probabilities = exact_keys(data.texts), np.stack(epochs, axis=1)
    pipe._history = replace(pipe._history, watched=watched, probabilities=probabilities)


def gold_probabilities(
    pipeline: Pipeline, table: SignalTable, texts: list[tuple[str, ...]]
) -> Array:
    """(n, epochs). A row that was not watched in training has the final model's in every epoch."""
    pipe = classifier_of(pipeline)
    final = softmax(table.logits)[np.arange(len(table)), table.gold]
    places = pipe._history.find(exact_keys(texts))
    watched = places >= 0
    if not watched.all():
        warn(
            f"{(~watched).sum()} of {len(table)} rows have no training history, so their "
            "difficulty comes from the final model alone (E = 1). Only --method forest reads it. "
            "`train` records it for its held-out rows, and --checkpoints recovers it."
        )
    if not watched.any():
        return np.asarray(final[:, None])
    by_output = pipe._history.probabilities[places[watched]]
    names = np.array([pipe._renames.get(name, name) for name in pipe._outputs])
    is_gold = names == np.array(table.header.labels)[table.gold[watched], None]
    probabilities = np.repeat(final[:, None], by_output.shape[1], axis=1)
    probabilities[watched] = (by_output * is_gold[:, None]).sum(axis=2)
    return probabilities
