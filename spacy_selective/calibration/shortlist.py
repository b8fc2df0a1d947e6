"""A list of labels that holds the right one for a promised share of rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import CertificationError
from ..core.formatting import stated, with_chance
from ..core.identity import common_copies, one_per_group
from ..core.numeric import Array, logsumexp, softmax
from ..core.stored import Stored
from ..core.table import SignalTable
from .sample import Sample, Scores
from .stacked import views_among

_LEAST_ROWS, _PENALTY = 50, 3.0
_MARGIN = 1e-3
"""So that rounding, which depends on the batch, cannot drop a label that is tied with the cut."""
NEVER = -1e9
"""The score of a gold label that no list can hold."""


@dataclass(frozen=True)
class Ranker(Stored):
    """Label probabilities: a softmax over the model's logits and other such scores, weighted."""

    kind = "ranker"
    views: tuple[str, ...] = ()
    weights: tuple[float, ...] = (1.0,)

    @classmethod
    def fit(cls, table: SignalTable, signals: tuple[str, ...]) -> "Ranker":
        """It reads only columns among `signals`, so it adds no cost to serving."""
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
        logits = _stacked(table, self.views) @ np.array(self.weights)
        return np.asarray(logits - logsumexp(logits)[:, None])

    def scores(self, table: SignalTable) -> Array:
        """(n, labels). A label is listed if its score reaches the cut, as 0 always does."""
        scores, rows = self.log_probabilities(table), np.arange(len(table))
        scores[rows, scores.argmax(axis=1)] = scores[rows, table.predicted] = 0
        return scores

    def lists(self, table: SignalTable, cut: float) -> list[list[int]]:
        order = np.argsort(-self.log_probabilities(table), axis=1, kind="stable")
        is_listed = np.take_along_axis(self.scores(table) >= cut, order, axis=1)
        return [own[mask].tolist() for own, mask in zip(order, is_listed, strict=True)]


def _stacked(table: SignalTable, views: tuple[str, ...]) -> Array:
    return np.stack([table.logits, *(table.columns[name] for name in views)], axis=-1)


@dataclass(frozen=True)
class Shortlist:
    target: float
    delta: float
    cut: float
    """The least log-probability of a listed label."""
    certified: bool
    rows: int
    size: float
    """The mean number of labels, on those rows."""


def rows_for(target: float, delta: float) -> int:
    """The fewest on which a list that misses none would pass."""
    return math.ceil(math.log(delta) / math.log(target))


def order_statistic(scores: Array, target: float, delta: float, copies: int = 1) -> float | None:
    """The highest score that a share `target` of new ones reach, except with chance `delta`."""
    from scipy.special import bdtr

    ordered = np.sort(scores)[::copies]
    allowed = int((bdtr(np.arange(len(ordered)), len(ordered), 1 - target) <= delta).sum())
    return float(ordered[allowed - 1]) if allowed else None


def choose_shortlist(sample: Sample, target: float, delta: float, seed: int) -> Shortlist:
    """As for a certificate, it must hold on one row of each group, and on all rows."""
    if (stored := sample.label_scores) is None:
        raise CertificationError(
            "This pipeline has not kept what a shortlist needs. Give a labelled file."
        )
    unused, unsure = (
        sample.scores.take(sample.scores.unused),
        np.full(sample.omissions.unsure, NEVER),
    )
    independent = unused.listed[one_per_group(unused.groups, seed)]
    failure = f"A shortlist of {stated(target)} cannot be promised {with_chance(delta)}"
    if len(independent) < rows_for(target, delta):
        raise CertificationError(
            f"{failure} on {len(independent)} independent rows. It needs {rows_for(target, delta)}."
        )
    copies = common_copies(unused.groups)
    ways = [(independent, 1), (unused.listed, copies)]
    ways.append((np.r_[unused.listed, sample.repeats.listed], copies))
    cuts = [order_statistic(np.r_[own, unsure], target, delta, step) for own, step in ways]
    if (cut := min(NEVER if own is None else own for own in cuts)) <= NEVER:
        lost = int((unused.listed <= NEVER).sum()) + len(unsure)
        raise CertificationError(
            f"{failure}: {lost} of {len(unused.listed) + len(unsure)} rows have no label that the "
            "model has, so no list holds theirs. Lower --shortlist, or label those rows."
        )
    size = float((stored[sample.scores.unused] >= cut - _MARGIN).sum(axis=1).mean())
    return Shortlist(target, delta, cut - _MARGIN, True, len(independent), size)


def with_gold_scores(scores: Scores, table: SignalTable, ranker: Ranker | None) -> Scores:
    if ranker is None or not len(table):
        return scores
    own = ranker.scores(table)[np.arange(len(table)), table.gold]
    return replace(scores, listed=np.where(table.gold >= 0, own, NEVER))


def with_label_scores(sample: Sample, table: SignalTable, ranker: Ranker | None) -> Sample:
    return (
        replace(sample, label_scores=ranker.scores(table).astype(np.float32)) if ranker else sample
    )
