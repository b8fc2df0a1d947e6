"""Fit the head on the frozen encoder, and then fine-tune for as long as that improves on it.

Every choice is made on validation rows, which are taken from the training rows. The held-out rows
are only watched, so they can still certify.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.identity import take_groups
from ..core.numeric import Array
from ..model.classifier import Classifier
from ..model.encoding import Texts
from ..model.hardware import has_native_bfloat16
from ..model.head import head_weights, last_layer, set_head_weights
from ..model.inference import Backend
from .config import Recipe
from .finetune import Checkpoint, Epoch, Trainer
from .new_labels import with_new_labels_balanced, with_old_labels_guarded, would_forget
from .objectives import Objective
from .regression import USUAL_C, Regression, logits_of

_VALIDATION_SHARE, _LEAST_VALIDATION, _MOST_VALIDATION = 0.1, 100, 2000
_ROWS_FOR_C, _MOST_FOLDS = 400, 5
"""The penalty is chosen on further validation folds until they have this many rows."""
_LEAST_GAIN = 0.01
"""The share by which an epoch has to lower the validation loss, to count as an improvement."""
_PATIENCE_EPOCHS, _PATIENCE_STEPS, _MOST_EPOCHS = 2, 200, 20
_HEAD_RATE = 20
"""The head's learning rate, as a multiple of the encoder's."""
_SORTED_BATCHES = 8
_SCALES = np.geomspace(0.25, 4, 25).tolist()


@dataclass(frozen=True)
class Examples:
    """The rows to learn from, with the gold that `objective` reads, and each row's group."""

    objective: Objective
    texts: Sequence[Texts]
    gold: Array
    groups: Array


@dataclass(frozen=True)
class Run:
    """The stages that a classifier went through. The last one is the classifier as it is now."""

    epochs: list[Epoch]
    kept: int | None = None
    """The epoch whose encoder was kept, if one was chosen. 0 is the encoder as it came."""


def train_head_first(
    classifier: Classifier,
    examples: Examples,
    heldout: Sequence[Texts],
    recipe: Recipe,
    checkpoint: Checkpoint | None = None,
) -> Run:
    """Train `classifier` in place on `examples`, and return the `heldout` logits of each stage.

    If the recipe has a number of epochs, those are the stages. Otherwise they are the fitted head
    (epoch 0), each epoch that was tried, and the result: the best epoch's encoder, with a head that
    is fitted on all rows. `checkpoint` is as for `finetune`.
    """
    module, texts, is_new = classifier.module, examples.texts, classifier.new_outputs
    prior = head_weights(module) * torch.from_numpy(~is_new)[:, None]
    frozen = _regression(classifier, examples, prior)
    if would_forget(frozen, is_new):
        # The encoder would forget too, and the validation rows would not show it.
        frozen, folds = with_old_labels_guarded(frozen, is_new, recipe.seed), []
    else:
        folds = _validation_folds(examples, len(is_new), recipe.seed)
    c = frozen.choose_c(folds)
    # The encoder would learn nothing through a head that fits its rows, or through one of zeros.
    loose_c = float(np.clip(c, USUAL_C / 4, USUAL_C))
    if recipe.epochs:
        set_head_weights(module, frozen.fit(loose_c))
        trainer = _GentleTrainer(classifier, texts, examples.gold, recipe, checkpoint)
        return Run(trainer.run(recipe.epochs, heldout))
    if not folds:
        return Run([_finish(classifier, frozen, c, heldout)], kept=0)

    is_validation = folds[0]
    head = frozen.fit(c, ~is_validation)
    set_head_weights(module, head)
    watched = [*heldout, *compress(texts, is_validation)]
    first = Epoch(_mean_loss(frozen, head, ~is_validation), _logits(classifier, watched))
    set_head_weights(module, frozen.fit(loose_c, ~is_validation, head))
    rows = [*compress(texts, ~is_validation)]
    trainer = _GentleTrainer(classifier, rows, examples.gold[~is_validation], recipe, checkpoint)
    kept = trainer.run_while_improving(
        first, watched, examples.objective, examples.gold[is_validation]
    )
    if kept:
        tuned = _regression(classifier, examples, prior)
        last = _finish(classifier, tuned, tuned.choose_c([is_validation]), heldout)
    else:
        last = _finish(classifier, frozen, c, heldout)
    tried = [Epoch(epoch.loss, epoch.logits[: len(heldout)]) for epoch in trainer.epochs]
    return Run([*tried, last], kept)


class _GentleTrainer(Trainer):
    """Fine-tune under a fitted head: without dropout, and leaving the embedding tables alone."""

    dropout = False

    def __init__(
        self,
        classifier: Classifier,
        rows: Sequence[Texts],
        gold: Array,
        recipe: Recipe,
        checkpoint: Checkpoint | None,
    ) -> None:
        for layer in classifier.module.modules():
            if isinstance(layer, torch.nn.Embedding):
                layer.requires_grad_(False)
        self._lengths = np.array([sum(map(len, row)) for row in rows])
        super().__init__(classifier, rows, gold, recipe, checkpoint)

    def parameter_groups(self) -> list[dict[str, Any]]:
        head = set(last_layer(self.classifier.module).parameters())
        return [
            group | {"params": [w for w in group["params"] if (w in head) == is_head], "lr": rate}
            for group in super().parameter_groups()
            for is_head, rate in ((False, group["lr"]), (True, _HEAD_RATE * group["lr"]))
        ]

    def batches(self, random: np.random.Generator) -> list[Array]:
        """Return batches of rows of like length, which need less padding, in random order."""
        order, size = random.permutation(len(self.rows)), self.recipe.batch_size
        pools = np.arange(len(order)) // (size * _SORTED_BATCHES)
        order = order[np.lexsort((self._lengths[order], pools))]
        return [order[step * size : (step + 1) * size] for step in random.permutation(self.steps)]

    def run_while_improving(
        self, first: Epoch, watched: Sequence[Texts], objective: Objective, gold: Array
    ) -> int:
        """Train until epochs stop improving, go back to the best one's weights, and return it.

        `first` is epoch 0. The last rows of `watched` are the validation rows, with this `gold`.
        The learning rate falls to zero in every epoch, so that each is a good place to stop.
        """
        self.epochs = self.epochs or [first]
        resumed = len(self.epochs) - 1
        while True:
            best = best_epoch([_loss(objective, x.logits[-len(gold) :], gold) for x in self.epochs])
            done = len(self.epochs) - 1
            if best == done:
                self.kept = {name: w.detach().clone() for name, w in self.weights.items()}
            if done > resumed:
                self.save()
            stalled = done - best
            if stalled >= _PATIENCE_EPOCHS or stalled * self.steps >= _PATIENCE_STEPS:
                break
            if done == _MOST_EPOCHS:
                break
            loss = self.train_epoch(f"Epoch {done + 1}", span=1, done=0)
            self.epochs.append(Epoch(loss, _logits(self.classifier, watched)))
        for name, weight in self.weights.items():
            weight.data.copy_(self.kept[name])
        self.classifier.weights_changed()
        return best


def best_epoch(losses: Sequence[float]) -> int:
    """Return the position of the last loss that was clearly lower than the best one before it."""
    best = 0
    for epoch, loss in enumerate(losses):
        if loss < (1 - _LEAST_GAIN) * losses[best]:
            best = epoch
    return best


def _loss(objective: Objective, logits: Array, gold: Array) -> float:
    """Return the mean loss at the best temperature, since a calibrator mends any other."""
    scores, truth = torch.from_numpy(logits), torch.from_numpy(gold)
    return min(float(objective.losses(scale * scores, truth).mean()) for scale in _SCALES)


def _validation_folds(examples: Examples, labels: int, seed: int) -> list[Array]:
    """Return disjoint masks of validation rows. Outside each, every label keeps a row."""
    applies, groups = examples.objective.applies(examples.gold, labels), examples.groups
    size = max(_VALIDATION_SHARE * len(groups), min(_LEAST_VALIDATION, len(groups) / _MOST_FOLDS))
    size, strata = round(min(size, _MOST_VALIDATION)), applies.argmax(axis=1)
    is_free = ~np.isin(groups, groups[applies.argmax(axis=0)[applies.any(axis=0)]])
    folds: list[Array] = []
    while len(folds) < _MOST_FOLDS and len(folds) * size < _ROWS_FOR_C and is_free.any():
        fold = np.zeros(len(groups), dtype=bool)
        fold[is_free] = take_groups(groups[is_free], size, seed, strata[is_free])
        if not fold.any():
            break
        folds.append(fold)
        is_free &= ~fold
    return folds


def _regression(classifier: Classifier, examples: Examples, prior: Tensor) -> Regression:
    features = classifier.head_inputs(examples.texts, _fast(classifier), "Embedding the rows")
    has_bias = last_layer(classifier.module).bias is not None
    weights = np.ones(len(features))
    plain = Regression(examples.objective, features, examples.gold, weights, prior, has_bias)
    return with_new_labels_balanced(plain, classifier.new_outputs)


def _finish(
    classifier: Classifier, regression: Regression, c: float, heldout: Sequence[Texts]
) -> Epoch:
    """Give `classifier` the head that is fitted on all rows, and return how it then does."""
    head = regression.fit(c)
    set_head_weights(classifier.module, head)
    classifier.weights_changed()
    loss = _mean_loss(regression, head, np.ones(len(regression.gold), dtype=bool))
    return Epoch(loss, classifier.infer(heldout, Backend()).logits)


def _mean_loss(regression: Regression, head: Tensor, rows: Array) -> float:
    logits, gold = logits_of(regression.features[rows], head), regression.gold[rows]
    return float(regression.objective.losses(logits, torch.from_numpy(gold)).mean())


def _logits(classifier: Classifier, rows: Sequence[Texts]) -> Array:
    return classifier.infer(rows, _fast(classifier)).logits


def _fast(classifier: Classifier) -> Backend:
    """Return the backend with the precision that training has."""
    is_native = has_native_bfloat16(classifier.module.device)
    return Backend(precision="bfloat16" if is_native else "float32")
