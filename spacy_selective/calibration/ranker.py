"""Rank the labels of a row, for a shortlist."""

from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array, logsumexp, softmax
from ..core.stored import Stored
from ..core.table import SignalTable
from .stacked import views_among

_LEAST_ROWS, _PENALTY = 50, 3.0


@dataclass(frozen=True)
class Ranker(Stored):
    """Label probabilities from a softmax over a weighted sum of logits and per-label signals.

    `views` names the signals' columns. The first of `weights` is for the model's logits.
    """

    kind = "ranker"
    views: tuple[str, ...] = ()
    weights: tuple[float, ...] = (1.0,)

    @classmethod
    def fit(cls, table: SignalTable, signals: tuple[str, ...]) -> "Ranker":
        """Return a ranker fitted to the gold labels of `table`, by penalised maximum likelihood.

        It reads only columns among `signals`, so it adds no cost to serving. If none of those has a
        score for each label, or the rows are too few, it ranks by the model's logits alone.
        """
        from scipy.optimize import minimize

        views, table = views_among(table, signals), table.take(table.gold >= 0)
        if not views or len(table) < _LEAST_ROWS:
            return cls()
        scores, rows = _stacked(table, views), np.arange(len(table))
        start, of_gold = np.eye(len(views) + 1)[0], scores[rows, table.gold].sum(axis=0)

        def loss(weights: Array) -> tuple[float, Array]:
            logits, moved = scores @ weights, weights - start
            value = logsumexp(logits).sum() - of_gold @ weights + _PENALTY * moved @ moved
            expected = np.einsum("nl,nlv->v", softmax(logits), scores)
            return value, expected - of_gold + 2 * _PENALTY * moved

        return cls(views, tuple(minimize(loss, start, jac=True, method="L-BFGS-B").x.tolist()))

    def log_probabilities(self, table: SignalTable) -> Array:
        """Return the (n, labels) log-probability of each label for the rows of `table`."""
        logits = _stacked(table, self.views) @ np.array(self.weights)
        return np.asarray(logits - logsumexp(logits)[:, None])

    def scores(self, table: SignalTable) -> Array:
        """Return the (n, labels) scores that are compared with a shortlist's cut.

        They are log-probabilities, except that the likeliest label and the model's predicted one
        get 0, so that both are always listed.
        """
        scores, rows = self.log_probabilities(table), np.arange(len(table))
        scores[rows, scores.argmax(axis=1)] = scores[rows, table.predicted] = 0
        return scores

    def lists(self, table: SignalTable, cut: Array) -> list[list[int]]:
        """Return for each row the positions of the labels that reach `cut`, the likeliest first.

        `cut` has the shape (n, 1).
        """
        order = np.argsort(-self.log_probabilities(table), axis=1, kind="stable")
        is_listed = np.take_along_axis(self.scores(table) >= cut, order, axis=1)
        return [labels[mask].tolist() for labels, mask in zip(order, is_listed, strict=True)]


def _stacked(table: SignalTable, views: tuple[str, ...]) -> Array:
    return np.stack([table.logits, *(table.columns[name] for name in views)], axis=-1)
