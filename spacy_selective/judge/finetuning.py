"""Fine-tune the classifier of a new pipeline, and record how it learns the held-out rows."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..core.identity import digest, exact_keys
from ..core.numeric import Array, sigmoid, softmax
from ..core.seen import SeenRows
from ..datasets.dataset import Dataset
from ..datasets.training_rows import TrainingRows
from ..sources.base import add_component
from ..sources.classifier import SequenceClassifier
from ..sources.history import History
from ..training.finetune import Checkpoint, Recipe, finetune, start_classifier
from .gold import learn_from_training_rows


@dataclass(frozen=True)
class Finetuned:
    """A fine-tuned classifier, and how it did after each epoch."""

    source: SequenceClassifier
    heldout: Dataset
    losses: list[float]
    probabilities: Array
    """(held-out rows, epochs, labels)."""

    def accuracies(self) -> list[float]:
        """Return each epoch's held-out accuracy. A row with tags is right if all known ones are."""
        gold = self.heldout.targets(self.source.labels)
        if self.heldout.has_tags:
            is_right = (self._of_true_answers(gold) > 0.5).all(axis=2)
        else:
            is_right = self.probabilities.argmax(axis=2) == gold[:, None]
        return [*map(float, is_right.mean(axis=0))]

    def dynamics(self) -> list[dict[str, Any]]:
        """Return each held-out row with `gold_probs`, its gold label's probability by epoch.

        For tags, `gold_probs` is of the whole set, and `tag_probs` has each true tag's.
        """
        held, labels = self.heldout, self.source.labels
        rows, gold = [*map(held.plain_row, held.examples)], held.targets(labels)
        if held.has_tags:
            gold_probs = self._of_true_answers(gold).prod(axis=2)
            for row, epochs, tags in zip(rows, self.probabilities, gold, strict=True):
                true_tags = np.flatnonzero(tags > 0).tolist()
                row["tag_probs"] = {labels[tag]: epochs[:, tag].tolist() for tag in true_tags}
        else:
            gold_probs = self.probabilities[np.arange(len(held)), :, gold]
        return [row | {"gold_probs": x} for row, x in zip(rows, gold_probs.tolist(), strict=True)]

    def _of_true_answers(self, tags: Array) -> Array:
        """Return (rows, epochs, tags): the right answer's probability, or 1 if that is unknown."""
        truth, yes = tags[:, None], self.probabilities
        return np.where(truth < 0, 1, np.where(truth > 0, yes, 1 - yes))


def add_finetuned(
    nlp: Language, data: TrainingRows, recipe: Recipe, checkpoint: Path, trust_remote_code: bool
) -> Finetuned:
    """Add a classifier to `nlp`, fine-tune it on `data`, and return it with its history.

    Each epoch is saved in `checkpoint`, from which a run with the same rows and recipe goes on.
    """
    rows, held = data.train, data.heldout
    settings: dict[str, Any] = {
        "model_name": recipe.base_model,
        "inputs": rows.inputs,
        "max_length": recipe.max_length,
        "trust_remote_code": trust_remote_code,
        "multi_label": rows.has_tags,
    }
    source = cast(SequenceClassifier, add_component(nlp, SequenceClassifier.factory, **settings))
    shares = (rows.targets(data.labels) > 0).mean(axis=0) if rows.has_tags else None
    classifier = source.adopt(start_classifier(recipe, data.labels, trust_remote_code, shares))
    answers = [rows.plain_row(example)["label"] for example in rows.examples]
    run = digest([json.dumps([asdict(recipe), rows.texts, answers, held.texts])])
    gold, resumable = rows.targets(source.labels), Checkpoint(checkpoint, f"{run:016x}")
    epochs = finetune(classifier, rows.texts, gold, held.texts, recipe, resumable)
    activation = sigmoid if rows.has_tags else softmax
    probabilities = np.stack([activation(epoch.logits) for epoch in epochs], axis=1)
    source.history = History(recipe.base_model, SeenRows(), exact_keys(held.texts), probabilities)
    learn_from_training_rows(source, rows, recipe.seed)
    return Finetuned(source, held, [epoch.loss for epoch in epochs], probabilities)
