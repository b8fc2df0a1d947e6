"""Train a student's network on the probabilities that its teacher gives."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ..core.numeric import Array
from ..core.progress import progress
from ..student.network import Network

_WIDTH, _HIDDEN = 128, 256
_EPOCHS, _LEAST_STEPS, _BATCH = 15, 200, 512
_RATE, _DECAY, _DROPOUT = 0.012, 0.02, 0.15
_TEMPERATURE, _LOGIT_WEIGHT = 2.0, 0.1
_LEAST_CHANCE, _TURNED_AWAY = 1e-6, 0.5


def train_network(features: sparse.csr_array, chances: Array, usable: Array, seed: int) -> Network:
    """Return a network that imitates the (n, labels) `chances` for rows with these `features`.

    Where `usable` is False the teacher turns the row away, and the last output learns that.
    """
    away = np.where(usable, _LEAST_CHANCE, _TURNED_AWAY)[:, None]
    logits = np.log(np.hstack([chances * (1 - away), away]).clip(_LEAST_CHANCE))
    targets = torch.from_numpy(logits - logits[:, :-1].mean(axis=1, keepdims=True)).float()
    random, (rows, inputs), outputs = np.random.default_rng(seed), features.shape, logits.shape[1]

    def start(*shape: int, scale: float) -> Tensor:
        return torch.from_numpy(scale * random.standard_normal(shape, np.float32)).requires_grad_()

    vectors = start(inputs, _WIDTH, scale=0.05)
    hidden, hidden_bias = start(_WIDTH, _HIDDEN, scale=0.05), start(_HIDDEN, scale=0)
    output, output_bias = start(_WIDTH + _HIDDEN, outputs, scale=0.04), start(outputs, scale=0)
    output_bias.data += targets.mean(dim=0)
    dense = [hidden, hidden_bias, output, output_bias]
    size = min(_BATCH, max(rows // 8, 16))
    steps = max(_EPOCHS * rows // size, _LEAST_STEPS)
    optimizer = torch.optim.AdamW([vectors, *dense], weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, steps, pct_start=0.1)
    with torch.enable_grad(), progress("Teaching the student", steps) as advance:
        for _ in range(steps):
            batch = random.integers(rows, size=size)
            some = features[batch]
            some.data *= (random.random(some.nnz) > _DROPOUT) / np.float32(1 - _DROPOUT)
            # scipy's sparse products are several times as fast as torch's, so they stay outside.
            summed = torch.from_numpy(some @ vectors.detach().numpy()).requires_grad_()
            both = torch.hstack([summed, (summed @ hidden + hidden_bias).relu()])
            optimizer.zero_grad()
            torch.autograd.backward(_loss(both @ output + output_bias, targets[batch]))
            vectors.grad = torch.from_numpy(some.T @ np.asarray(summed.grad))
            optimizer.step()
            schedule.step()
            advance(1)
    return Network(vectors.detach().half().numpy(), *(x.detach().numpy() for x in dense))


def _loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Softened probabilities teach the likely labels, and the squared error all the others."""
    softened = functional.cross_entropy(scores / _TEMPERATURE, (targets / _TEMPERATURE).softmax(1))
    squared = functional.mse_loss(scores[:, :-1], targets[:, :-1])
    return _TEMPERATURE**2 * softened + _LOGIT_WEIGHT * squared
