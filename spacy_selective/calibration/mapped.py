"""Calibrate a single score, which is either MaxProb or one signal."""

from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array, label_log_odds
from ..core.table import SignalTable
from .estimator import Estimator
from .linear import Sigmoid

_LINEAR_UP_TO, _FEWEST_SCORES = 8.0, 30


def tamed(log_odds: Array) -> Array:
    """Return `log_odds` with magnitudes beyond 8 compressed logarithmically, in the same order.

    This keeps a model that says 1 - 1e-30 from dominating a fit.
    """
    excess = np.maximum(np.abs(log_odds) - _LINEAR_UP_TO, 0)
    return np.asarray(log_odds - np.sign(log_odds) * (excess - np.log1p(excess)))


def maxprob_log_odds(table: SignalTable) -> Array:
    """Return the (n,) log-odds of the model's probability for its label, compressed by `tamed`."""
    return tamed(label_log_odds(table.logits, table.predicted))


@dataclass(frozen=True)
class RawMaxProb(Estimator):
    """A stand-in for a calibrator, whose confidence is the model's highest probability as it is."""

    kind = "raw_maxprob"

    @property
    def signals(self) -> tuple[str, ...]:
        return ()

    def confidence(self, table: SignalTable) -> Array:
        return table.maxprob if len(table) else np.empty(0)


@dataclass(frozen=True)
class Mapped(Estimator):
    """A calibrator that applies Platt scaling to a single score."""

    kind = "mapped"
    signal: str | None
    """The column that holds the score, or None for MaxProb."""
    sigmoid: Sigmoid

    @property
    def signals(self) -> tuple[str, ...]:
        return (self.signal,) if self.signal else ()

    def log_odds(self, table: SignalTable) -> Array:
        return self.sigmoid(_score(table, self.signal))

    @classmethod
    def fit(cls, table: SignalTable, signal: str | None = None) -> "Mapped":
        """Return Platt scaling of the column `signal`, or of MaxProb, fitted on graded rows."""
        return cls(signal, Sigmoid.fit(_score(table, signal), table.correct))


def _score(table: SignalTable, signal: str | None) -> Array:
    return table.columns[signal] if signal else maxprob_log_odds(table)


def has_poor_scores(table: SignalTable) -> bool:
    """Return True if the model's own scores are likely to say little. The gold is not looked at."""
    if not len(table.logits):
        return False
    scores = maxprob_log_odds(table) if table.logits.shape[1] > 1 else table.logits  # One tag.
    has_ties = len(np.unique(scores.round(6))) < _FEWEST_SCORES
    return has_ties or not table.header.source.ranks_well
