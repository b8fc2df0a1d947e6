"""Fine-tune the classifier of a new pipeline, and record how it learns the held-out rows."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..core.identity import digest, exact_keys
from ..datasets.dataset import Dataset
from ..datasets.new_labels import added_by_reviewers
from ..datasets.training_rows import TrainingRows
from ..sources.base import add_component
from ..sources.classifier import SequenceClassifier
from ..training.finetune import Checkpoint, Recipe, finetune
from ..training.head_first import Examples, Run, train_head_first
from ..training.objectives import Objective
from .base_model import Base
from .gold import learn_from_training_rows
from .options import LONG_TEXTS


@dataclass(frozen=True)
class Finetuned:
    """A fine-tuned classifier, and how it did on the held-out rows at each stage."""

    source: SequenceClassifier
    objective: Objective
    heldout: Dataset
    run: Run

    def accuracies(self) -> list[float]:
        """Return each stage's held-out accuracy. A row with tags is right if all known ones are."""
        gold = self.heldout.targets(self.source.labels)
        return [float(self.objective.is_right(x.logits, gold).mean()) for x in self.run.epochs]

    def dynamics(self) -> list[dict[str, Any]]:
        """Return each held-out row with `gold_probs`, its gold answer's probability by stage."""
        held, labels = self.heldout, self.source.labels
        probabilities = self.source.history.probabilities
        fields = self.objective.dynamics(probabilities, held.targets(labels), labels)
        return [held.plain_row(row) | more for row, more in zip(held.examples, fields, strict=True)]


def add_finetuned(
    nlp: Language,
    data: TrainingRows,
    objective: Objective,
    base: Base,
    recipe: Recipe,
    checkpoint: Path,
    trust_remote_code: bool,
    long_texts: str | None,
) -> Finetuned:
    """Add a classifier to `nlp`, train it from `base` on `data`, and return it with its history.

    Each epoch is saved in `checkpoint`, from which a run with the same rows and recipe goes on.
    """
    rows, held = data.train, data.heldout
    answers = [rows.plain_row(example)["label"] for example in rows.examples]
    on_truncation = LONG_TEXTS[long_texts or "windows"]
    ingredients = [asdict(recipe), on_truncation, base.stamp, rows.texts, answers, held.texts]
    inputs = digest([json.dumps(ingredients)])
    resumable = Checkpoint(checkpoint, f"{inputs:016x}")
    usual = {*base.labels_kept([rows, held])} - {*base.history.added}  # Before its head changes.
    classifier = base.start(data, objective, recipe, trust_remote_code)
    classifier.options = replace(classifier.options, windows=on_truncation == "windows")
    settings: dict[str, Any] = {
        "model_name": base.history.base_model or recipe.base_model,
        "inputs": rows.inputs,
        "max_length": classifier.options.max_length,
        "truncation": classifier.options.truncation,
        "on_truncation": on_truncation,
        "trust_remote_code": trust_remote_code,
        "multi_label": objective.multi_label,
    }
    source = cast(SequenceClassifier, add_component(nlp, SequenceClassifier.factory, **settings))
    source.adopt(classifier)
    gold = rows.targets(source.labels)
    if recipe.fit_head and base.fits_head(rows):
        examples = Examples(objective, rows.texts, gold, rows.groups)
        run = train_head_first(classifier, examples, held.texts, recipe, resumable)
    else:
        run = Run(finetune(classifier, rows.texts, gold, held.texts, recipe, resumable))
    probabilities = np.stack([objective.probabilities(x.logits) for x in run.epochs], axis=1)
    source.history = replace(
        base.history,
        added=added_by_reviewers([rows, held], source.labels, usual),
        watched=exact_keys(held.texts),
        probabilities=probabilities,
        truncates=on_truncation == "score",
    )
    learn_from_training_rows(source, rows, recipe.seed)
    return Finetuned(source, objective, held, run)
