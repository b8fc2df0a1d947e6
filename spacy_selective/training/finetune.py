"""Fine-tune a classifier. A run can stop after any epoch, and resume to the same weights."""

import contextlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from torch import Tensor

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, note
from ..core.numeric import Array
from ..core.progress import progress
from ..model.classifier import Classifier, LoadOptions
from ..model.encoding import Texts
from ..model.hardware import has_native_bfloat16
from ..model.inference import Backend
from ..model.loading import writing
from .config import Recipe

_PLAIN_EPOCHS = 3


@dataclass(frozen=True)
class Epoch:
    """The result of one epoch: its mean training loss, and the held-out rows' logits."""

    loss: float
    logits: Array
    """The logits once the epoch has ended, as (held-out rows, outputs)."""


@dataclass(frozen=True)
class Checkpoint:
    """The file in which a run keeps its weights and optimizer state after each epoch."""

    path: Path
    run: str
    """A hash of the rows and settings. A checkpoint of another run is not resumed."""


def start_classifier(
    recipe: Recipe,
    labels: Sequence[str],
    trust: bool = False,
    shares: Array | None = None,
    *,
    embeds: bool = False,
) -> Classifier:
    """Seed torch, and return the recipe's base model as a classifier to train for `labels`.

    `trust` allows the model's custom code. `shares` and `embeds` are as for
    `Classifier.for_training`.
    """
    torch.manual_seed(recipe.seed)
    options = LoadOptions(recipe.max_length, trust_remote_code=trust)
    return Classifier.for_training(recipe.base_model, labels, options, shares, embeds=embeds)


def finetune(
    classifier: Classifier,
    rows: Sequence[Texts],
    gold: Array,
    heldout: Sequence[Texts],
    recipe: Recipe,
    checkpoint: Checkpoint | None = None,
) -> list[Epoch]:
    """Train `classifier` in place on `rows`, and return each epoch's loss and `heldout` logits.

    `gold` is as for `Classifier.backprop`. All weights learn at one rate, for the recipe's epochs
    or else three. With a `checkpoint`, every epoch is saved, and an interrupted run is resumed.
    Raises a SelectiveError if training diverges.
    """
    trainer = Trainer(classifier, rows, gold, recipe, checkpoint)
    return trainer.run(recipe.epochs or _PLAIN_EPOCHS, heldout)


class Trainer:
    """Train a classifier's weights with AdamW, and keep a checkpoint to resume from."""

    dropout = True

    def __init__(
        self,
        classifier: Classifier,
        rows: Sequence[Texts],
        gold: Array,
        recipe: Recipe,
        checkpoint: Checkpoint | None,
    ) -> None:
        """Set up the optimizer, and take the weights and `epochs` of any interrupted run."""
        self.classifier, self.recipe = classifier, recipe
        self.rows, self.gold, self._checkpoint = rows, gold, checkpoint
        self.steps = math.ceil(len(rows) / recipe.batch_size)
        module = classifier.module
        self.weights = {name: w for name, w in module.named_parameters() if w.requires_grad}
        self._optimizer = torch.optim.AdamW(
            self.parameter_groups(), fused=module.device.type in ("cpu", "cuda")
        )
        self.kept: dict[str, Tensor] = {}
        """A copy of the weights of an earlier epoch, which is saved with the checkpoint."""
        self.epochs = self._resume(checkpoint) if checkpoint else []

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimizer's groups of weights, with the learning rate and decay of each."""
        weights, recipe = self.weights.values(), self.recipe
        groups = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
        ]
        return [group | {"lr": recipe.learning_rate} for group in groups]

    def batches(self, random: np.random.Generator) -> list[Array]:
        """Return the positions of the rows in each batch of one epoch."""
        order, size = random.permutation(len(self.rows)), self.recipe.batch_size
        return [order[start : start + size] for start in range(0, len(order), size)]

    def run(self, count: int, watched: Sequence[Texts]) -> list[Epoch]:
        """Train until `count` epochs are done, under one linear schedule, and return them all."""
        for done in range(len(self.epochs), count):
            loss = self.train_epoch(f"Epoch {done + 1} of {count}", count, done)
            self.epochs.append(Epoch(loss, self.classifier.infer(watched, Backend()).logits))
            self.save()
        self.classifier.weights_changed()
        return self.epochs

    def train_epoch(self, title: str, span: int, done: int) -> float:
        """Learn from each row once, and return the mean loss. Raises SelectiveError on divergence.

        The learning rate rises and falls over `span` epochs, of which `done` are past.
        """
        classifier, optimizer, recipe, loss = self.classifier, self._optimizer, self.recipe, 0.0
        schedule = _schedule(optimizer, recipe.warmup, self.steps * span, self.steps * done)
        random = np.random.default_rng([recipe.seed, len(self.epochs)])
        torch.manual_seed(int(random.integers(2**62)))
        with progress(title, self.steps) as advance:
            for batch in self.batches(random):
                rows, gold = [self.rows[i] for i in batch], self.gold[batch]
                with _mixed_precision(classifier.module.device):
                    loss += classifier.backprop(rows, gold, dropout=self.dropout) / self.steps
                if not math.isfinite(loss):
                    raise SelectiveError("Training diverged. Lower learning_rate in the config.")
                torch.nn.utils.clip_grad_norm_(self.weights.values(), recipe.max_grad_norm)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                advance(1)
        classifier.weights_changed()
        return loss

    def save(self) -> None:
        """Write the checkpoint, if there is to be one."""
        if self._checkpoint is None:
            return
        tensors = {"logits": torch.from_numpy(np.stack([epoch.logits for epoch in self.epochs]))}
        tensors |= {f"{name}/kept": weight.contiguous() for name, weight in self.kept.items()}
        for name, weight in self.weights.items():
            tensors[f"{name}/weight"] = weight.detach().contiguous()
            for key, value in self._optimizer.state.get(weight, {}).items():
                tensors[f"{name}/{key}"] = value.contiguous()
        losses = json.dumps([epoch.loss for epoch in self.epochs])
        notes = {"run": self._checkpoint.run, "losses": losses}
        with atomic_file(self._checkpoint.path) as draft, writing():
            safetensors.torch.save_file(tensors, draft, notes)

    def _resume(self, checkpoint: Checkpoint) -> list[Epoch]:
        if not checkpoint.path.exists():
            return []
        device = str(self.classifier.module.device)
        try:
            stored = safetensors.safe_open(checkpoint.path, "pt", device)
        except safetensors.SafetensorError:
            note(f"The checkpoint {checkpoint.path} is damaged, so training starts again.")
            return []
        notes, keys = stored.metadata(), set(stored.keys())
        if notes["run"] != checkpoint.run:
            note("An interrupted run had other rows or settings, so training starts again.")
            return []
        for name, weight in self.weights.items():
            weight.data.copy_(stored.get_tensor(f"{name}/weight"))
            if f"{name}/kept" in keys:
                self.kept[name] = stored.get_tensor(f"{name}/kept").clone()
            for key in ("step", "exp_avg", "exp_avg_sq"):
                if f"{name}/{key}" in keys:
                    self._optimizer.state[weight][key] = stored.get_tensor(f"{name}/{key}").clone()
        losses = json.loads(notes["losses"])
        logits = stored.get_tensor("logits").cpu().numpy().copy()
        note("Resuming an interrupted run from its last finished epoch.")
        return [Epoch(*epoch) for epoch in zip(losses, logits, strict=True)]


def _schedule(optimizer: Any, warmup: float, steps: int, done: int) -> Any:
    """Return a linear schedule that warms up over a share of `steps`, of which `done` are past.

    transformers' plain linear schedule gives the first step a rate of zero, so a run of one step
    would learn nothing. This one starts a step later, and makes up for it with one at the peak.
    """
    rising = math.ceil(warmup * steps)
    for group in optimizer.param_groups:
        group.setdefault("initial_lr", group["lr"])  # A schedule that starts midway needs this.
    # Looked up only here: the name loads over 100 MB of modules, and every command has this file.
    return transformers.get_wsd_schedule(
        optimizer, rising, steps - rising, num_stable_steps=1, decay_type="linear", last_epoch=done
    )


def _mixed_precision(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    if has_native_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16)
    return contextlib.nullcontext()
