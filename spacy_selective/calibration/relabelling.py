"""Answer with the label that all the evidence favours, and give that label's confidence."""

from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array, label_log_odds, logsumexp
from ..core.table import SignalTable
from .estimator import Estimator, out_of_fold
from .evidence import Evidence
from .linear import Sigmoid
from .ranker import Ranker

_FOLDS = 5


@dataclass(frozen=True)
class Relabeller(Estimator):
    """A calibrator that also picks the label. Its confidence is the evidence's, Platt-scaled."""

    kind = "relabeller"
    relabels = True
    evidence: Evidence
    sigmoid: Sigmoid

    @property
    def signals(self) -> tuple[str, ...]:
        return (*self.evidence.views, *self.evidence.features)

    def labelled(self, table: SignalTable) -> SignalTable:
        return table.predicting(self.evidence.favoured(table)) if len(table) else table

    def log_odds(self, table: SignalTable) -> Array:
        return self.sigmoid(label_log_odds(self.evidence.logits(table), table.predicted))


@dataclass(frozen=True, kw_only=True)
class EvidenceRanker(Ranker):
    """Ranks the labels of a shortlist as the `Relabeller` does, so its label comes first."""

    kind = "evidence_ranker"
    evidence: Evidence

    def log_probabilities(self, table: SignalTable) -> Array:
        logits = self.evidence.logits(table)[:, : len(table.header.labels)]
        return np.asarray(logits - logsumexp(logits)[:, None])


def relabelled_out_of_fold(table: SignalTable, seed: int) -> tuple[Array, Array]:
    """Relabel each graded row of `table` by a fit that never saw its group.

    Returns the (n,) positions of the favoured labels, and the (n,) log-odds that each is right.
    """

    def favoured(fitting: SignalTable, others: SignalTable) -> Array:
        evidence = Evidence.fit(fitting)
        labels = evidence.favoured(others)
        return np.column_stack([labels, label_log_odds(evidence.logits(others), labels)])

    labels, log_odds = out_of_fold(table, favoured, _FOLDS, seed).T
    return labels.astype(np.int64), log_odds
