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
from transformers import get_wsd_schedule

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
    recipe: Recipe, labels: Sequence[str], trust: bool = False, shares: Array | None = None
) -> Classifier:
    """Seed torch, and return the recipe's base model as a classifier to train for `labels`.

    `trust` allows the model's custom code. `shares`, the frequency of each label, makes the
    classifier multi-label.
    """
    torch.manual_seed(recipe.seed)
    options = LoadOptions(recipe.max_length, trust_remote_code=trust)
    return Classifier.for_training(recipe.base_model, labels, options, shares)


def finetune(
    classifier: Classifier,
    rows: Sequence[Texts],
    gold: Array,
    heldout: Sequence[Texts],
    recipe: Recipe,
    checkpoint: Checkpoint | None = None,
) -> list[Epoch]:
    """Train `classifier` in place on `rows`, and return each epoch's loss and `heldout` logits.

    `gold` is as for `Classifier.backprop`. The optimizer is AdamW, under a linear schedule with
    warm-up. With a `checkpoint`, every epoch is saved, and an interrupted run is resumed. Raises a
    SelectiveError if training diverges.
    """
    module = classifier.module
    weights = list(module.parameters())
    optimizer = torch.optim.AdamW(
        [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
        ],
        lr=recipe.learning_rate,
        fused=module.device.type in ("cpu", "cuda"),
    )
    epochs = _resume(checkpoint, module, optimizer) if checkpoint else []
    steps = math.ceil(len(rows) / recipe.batch_size)
    schedule = _schedule(optimizer, recipe.warmup, steps * recipe.epochs, steps * len(epochs))
    for epoch in range(len(epochs), recipe.epochs):
        random = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**62)))
        order, loss = random.permutation(len(rows)), 0.0
        with progress(f"Epoch {epoch + 1} of {recipe.epochs}", steps) as advance:
            for step in range(steps):
                batch = order[step * recipe.batch_size : (step + 1) * recipe.batch_size]
                with _mixed_precision(module.device):
                    loss += classifier.backprop([rows[i] for i in batch], gold[batch]) / steps
                if not math.isfinite(loss):
                    raise SelectiveError("Training diverged. Lower learning_rate in the config.")
                torch.nn.utils.clip_grad_norm_(weights, recipe.max_grad_norm)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                advance(1)
        epochs.append(Epoch(loss, classifier.infer(heldout, Backend()).logits))
        if checkpoint:
            _save(checkpoint, module, optimizer, epochs)
    classifier.weights_changed()
    return epochs


def _schedule(optimizer: Any, warmup: float, steps: int, done: int) -> Any:
    """Return a linear schedule that warms up over a share of `steps`, of which `done` are past.

    transformers' plain linear schedule gives the first step a rate of zero, so a run of one step
    would learn nothing. This one starts a step later, and makes up for it with one at the peak.
    """
    rising = math.ceil(warmup * steps)
    for group in optimizer.param_groups:
        group["initial_lr"] = group["lr"]  # torch needs this of a schedule that starts midway.
    return get_wsd_schedule(
        optimizer, rising, steps - rising, num_stable_steps=1, decay_type="linear", last_epoch=done
    )


def _mixed_precision(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    if has_native_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16)
    return contextlib.nullcontext()


def _save(checkpoint: Checkpoint, module: Any, optimizer: Any, epochs: Sequence[Epoch]) -> None:
    tensors = {"logits": torch.from_numpy(np.stack([epoch.logits for epoch in epochs]))}
    for name, weight in module.named_parameters():
        tensors[f"{name}/weight"] = weight.detach().contiguous()
        for key, value in optimizer.state.get(weight, {}).items():
            tensors[f"{name}/{key}"] = value.contiguous()
    notes = {"run": checkpoint.run, "losses": json.dumps([epoch.loss for epoch in epochs])}
    with atomic_file(checkpoint.path) as draft, writing():
        safetensors.torch.save_file(tensors, draft, notes)


def _resume(checkpoint: Checkpoint, module: Any, optimizer: Any) -> list[Epoch]:
    if not checkpoint.path.exists():
        return []
    try:
        stored = safetensors.safe_open(checkpoint.path, "pt", str(module.device))
    except safetensors.SafetensorError:
        note(f"The checkpoint {checkpoint.path} is damaged, so training starts again.")
        return []
    notes, keys = stored.metadata(), set(stored.keys())
    if notes["run"] != checkpoint.run:
        note("An interrupted run had other rows or settings, so training starts again.")
        return []
    for name, weight in module.named_parameters():
        weight.data.copy_(stored.get_tensor(f"{name}/weight"))
        for key in ("step", "exp_avg", "exp_avg_sq"):
            if f"{name}/{key}" in keys:
                optimizer.state[weight][key] = stored.get_tensor(f"{name}/{key}").clone()
    losses, logits = json.loads(notes["losses"]), stored.get_tensor("logits").cpu().numpy().copy()
    note(f"Resuming an interrupted run after epoch {len(losses)}.")
    return [Epoch(*epoch) for epoch in zip(losses, logits, strict=True)]
