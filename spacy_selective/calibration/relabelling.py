"""Take the confidence from all the evidence, and if asked the label too."""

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
class Weighed(Estimator):
    """A calibrator whose confidence is the probability that the evidence gives the label."""

    kind = "weighed"
    evidence: Evidence

    @property
    def signals(self) -> tuple[str, ...]:
        return (*self.evidence.views, *self.evidence.features)

    def log_odds(self, table: SignalTable) -> Array:
        return label_log_odds(self.evidence.logits(table), table.predicted)


@dataclass(frozen=True)
class Relabeller(Weighed):
    """A calibrator that also picks the label. Picking flatters it, so its odds are Platt-scaled."""

    kind = "relabeller"
    relabels = True
    sigmoid: Sigmoid

    def labelled(self, table: SignalTable) -> SignalTable:
        return table.predicting(self.evidence.favoured(table)) if len(table) else table

    def log_odds(self, table: SignalTable) -> Array:
        return self.sigmoid(super().log_odds(table))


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
