"""Fit a classifier's last layer as a logistic regression on what that layer reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..core.numeric import Array
from .objectives import Objective

USUAL_C = 20.0
"""An inverse penalty, as scikit-learn's C, for centred features whose mean squared length is 1."""
_C_STEP, _MOST_C_STEPS = 3.0, 4
_BIAS_SCALE = 0.3
_BIAS_PENALTY = 0.001
"""This keeps the bias finite for a label that no row has."""
_ITERATIONS = 100


def logits_of(features: Array, head: Tensor) -> Tensor:
    """Return the (rows, outputs) logits of a `head` whose last column is its bias."""
    return torch.from_numpy(features) @ head[:, :-1].T + head[:, -1]


@dataclass(frozen=True)
class Regression:
    """The rows to fit a head on. A head is (outputs, width + 1), with the bias last."""

    objective: Objective
    features: Array
    gold: Array
    row_weights: Array
    prior: Tensor
    """The head that the penalty pulls towards: an earlier model's, or zeros."""
    has_bias: bool
    is_fixed: Array | bool = False
    """A mask of the outputs that stay as the prior has them."""

    def counts(self) -> Array:
        """Return the number of rows that have each label."""
        return np.asarray(self.objective.applies(self.gold, len(self.prior)).sum(axis=0))

    def fit(self, c: float, rows: Array | None = None, start: Tensor | None = None) -> Tensor:
        """Return the best head under the inverse penalty `c`, for all rows or a mask of them.

        `start` is a head near the result, which saves time.
        """
        chosen = slice(None) if rows is None else rows
        centre, spread = self._centre_and_spread
        x = (torch.from_numpy(self.features[chosen]) - centre) / spread
        gold = torch.from_numpy(self.gold[chosen])
        weights = torch.from_numpy(self.row_weights[chosen]).float()
        offsets = logits_of(self.features[chosen], self.prior)
        is_free = ~torch.as_tensor(self.is_fixed)
        change = torch.zeros_like(self.prior) if start is None else start - self.prior
        slopes = (change[:, :-1] * spread).requires_grad_()
        biases = ((change[:, -1] + change[:, :-1] @ centre) / _BIAS_SCALE).requires_grad_()
        optimizer = torch.optim.LBFGS(
            [slopes, biases],
            max_iter=_ITERATIONS,
            history_size=10,
            tolerance_change=1e-6,
            line_search_fn="strong_wolfe",
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            logits = offsets + is_free * (x @ slopes.T + biases * (_BIAS_SCALE * self.has_bias))
            penalty = slopes.square().sum() / c + _BIAS_PENALTY * biases.square().sum()
            total = (weights @ self.objective.losses(logits, gold) + penalty / 2) / len(x)
            total.backward()
            return total.detach()

        optimizer.step(loss)
        slopes = slopes.detach() / spread
        biases = biases.detach() * _BIAS_SCALE - slopes @ centre
        return self.prior + torch.column_stack([slopes, biases])

    def choose_c(self, folds: Sequence[Array]) -> float:
        """Return the inverse penalty with the lowest loss on `folds`, which are masks of rows.

        Each fold is scored by a fit on all other rows. With no folds, the usual value is returned.
        """
        heads: list[Tensor | None] = [None] * len(folds)

        def loss_at(c: float) -> float:
            total = 0.0
            for index, fold in enumerate(folds):
                head = heads[index] = self.fit(c, ~fold, heads[index])
                logits, gold = logits_of(self.features[fold], head), self.gold[fold]
                losses = self.objective.losses(logits, torch.from_numpy(gold))
                total += float(losses.numpy() @ self.row_weights[fold])
            return total

        best, lowest = USUAL_C, loss_at(USUAL_C)
        for step in (_C_STEP, 1 / _C_STEP):
            for _ in range(_MOST_C_STEPS):
                if (loss := loss_at(best * step)) >= 0.99 * lowest:
                    break
                best, lowest = best * step, loss
            if best != USUAL_C:
                break
        return best

    @cached_property
    def _centre_and_spread(self) -> tuple[Tensor, float]:
        """The features' mean, if the head has a bias to absorb it, and their distance from it."""
        centre = self.features.mean(axis=0, dtype=np.float64).astype(np.float32) * self.has_bias
        spread = np.sqrt(np.square(self.features - centre).sum(axis=1).mean())
        return torch.from_numpy(centre), max(float(spread), 1e-6)
