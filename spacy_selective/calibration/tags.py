"""Calibrate tags. A prediction is one tag of one text, and is right if the tag applies."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from ..core.header import Role
from ..core.numeric import Array, rounded, sigmoid
from ..core.table import SignalTable
from .estimator import Estimator
from .linear import Sigmoid
from .mapped import tamed

LOGIT, BELOW_TOP, ABOVE_MEAN, OTHERS = OWN = ("logit", "below_top", "above_mean", "other_tags")
"""The columns for a tag's logit, and for how it compares with those of the text's other tags."""
_MOST_FITTED = 100_000
_C, _OFFSET_SCALE, _SLOPE_SCALE = 0.3, 1.0, 0.5
_KNOTS = (-4.0, 0.0)


def by_tag(table: SignalTable) -> SignalTable:
    """Return a table with a row for each tag of each text, given one with a row for each text.

    The logits become the columns in `OWN`. A tag whose gold is unknown gets -1 as its gold.
    """
    if not len(table):
        return table
    count, width = table.logits.shape
    logits, expected = tamed(table.logits), sigmoid(table.logits)
    whole = {
        LOGIT: logits,
        BELOW_TOP: logits - logits.max(axis=1, keepdims=True),
        ABOVE_MEAN: logits - logits.mean(axis=1, keepdims=True),
        OTHERS: np.log1p(expected.sum(axis=1, keepdims=True) - expected),
    }
    roles = table.header.roles
    columns = {k: v for k, v in table.columns.items() if roles.get(k) is not Role.INPUT} | whole
    bare = replace(table, columns={}, logits=np.empty(0), tags=np.empty(0), gold_probs=np.empty(0))
    flat = replace(
        bare.take(np.repeat(np.arange(count), width)),
        predicted=np.tile(np.arange(width), count),
        columns={k: v.ravel() if v.ndim == 2 else np.repeat(v, width) for k, v in columns.items()},
    )
    if not len(table.tags):
        return flat
    truth = table.tags.ravel()
    return replace(flat, gold=np.where(truth < 0, -1, flat.predicted), correct=truth > 0)


def asserted(table: SignalTable) -> Array:
    """Return a mask of the rows of a `by_tag` table that have a positive logit and known gold.

    If there are none, the mask has each text's top tag instead, where its gold is known.
    """
    is_known = table.gold >= 0
    is_given = (table.columns[LOGIT] > 0) & is_known
    return np.asarray(is_given if is_given.any() else (table.columns[BELOW_TOP] == 0) & is_known)


@dataclass(frozen=True)
class TagScore(Estimator):
    """A calibrator that applies the same Platt scaling to every tag's logit, by default none."""

    kind = "tag_score"
    sigmoid: Sigmoid = Sigmoid(1.0, 0.0)  # noqa: RUF009

    @property
    def signals(self) -> tuple[str, ...]:
        return (LOGIT,)

    def log_odds(self, table: SignalTable) -> Array:
        return self.sigmoid(table.columns[LOGIT])

    @classmethod
    def fit(cls, table: SignalTable) -> "TagScore":
        """Return Platt scaling of the logit, fitted on the tags in `table` whose gold is known."""
        is_known = table.gold >= 0
        return cls(Sigmoid.fit(table.columns[LOGIT][is_known], table.correct[is_known]))


@dataclass(frozen=True)
class PerTag(Estimator):
    """One logistic regression for all tags, in which each tag has its own offset and slope."""

    kind = "per_tag"
    features: tuple[str, ...]
    weights: Array
    low: Array
    high: Array
    """The inputs are clipped to the range from `low` to `high` that was seen in fitting."""
    offsets: Array
    slopes: Array

    @property
    def signals(self) -> tuple[str, ...]:
        return self.features

    def log_odds(self, table: SignalTable) -> Array:
        inputs, tags = np.clip(_inputs(table, self.features), self.low, self.high), table.predicted
        return np.asarray(
            inputs @ self.weights + self.offsets[tags] + self.slopes[tags] * inputs[:, 0]
        )


def _inputs(table: SignalTable, features: tuple[str, ...]) -> Array:
    """Return the features, the logit first, with hinges of the logit and a flag for the top tag."""
    logit, is_top = table.columns[LOGIT], table.columns[BELOW_TOP] == 0
    bends = [np.maximum(logit - knot, 0) for knot in _KNOTS]
    return np.column_stack([table.matrix(features), *bends, is_top])


def fit_per_tag(table: SignalTable) -> Estimator:
    """Return `PerTag` fitted on a graded `by_tag` table, or `TagScore` if all outcomes agree."""
    from scipy import sparse
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    table, counts = _thinned(table)
    if len(np.unique(table.correct)) < 2:
        return TagScore.fit(table)
    features = tuple(dict.fromkeys((*OWN, *table.names(Role.GENERAL, Role.PUBLISHED))))
    inputs, width = _inputs(table, features), len(table.header.labels)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    spread = np.where(spread > 1e-9, spread, 1.0)
    scaled, places = (inputs - mean) / spread, (np.arange(len(table)), table.predicted)
    tag_terms = [np.full(len(table), _OFFSET_SCALE), _SLOPE_SCALE * scaled[:, 0]]
    design = sparse.hstack(
        [scaled, *(sparse.csr_array((v, places), (len(table), width)) for v in tag_terms)]
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=_C, solver="newton-cg", max_iter=50)
        model.fit(design.tocsr(), table.correct, counts)
    weights, offsets, slopes = np.split(model.coef_[0], [len(mean), len(mean) + width])
    weights, slopes = weights / spread, slopes * _SLOPE_SCALE / spread[0]
    offsets = offsets * _OFFSET_SCALE + model.intercept_[0] - mean @ weights - mean[0] * slopes
    low, high = rounded(inputs.min(axis=0), np.floor), rounded(inputs.max(axis=0), np.ceil)
    return PerTag(features, weights, low, high, offsets, slopes)


def _thinned(table: SignalTable) -> tuple[SignalTable, Array]:
    """Return the tags with known gold and their sample weights, thinning out easy negatives.

    Among very many tags, most have a low logit and do not apply, so a sample stands for those.
    """
    is_known, logit = table.gold >= 0, table.columns[LOGIT]
    chance = np.ones(len(table))
    if is_known.sum() > _MOST_FITTED:
        is_low = logit <= np.partition(logit, -_MOST_FITTED // 2)[-_MOST_FITTED // 2]
        chance[is_low & ~table.correct] = _MOST_FITTED / 2 / is_known.sum()
    is_kept = is_known & (np.random.default_rng(0).random(len(table)) < chance)
    return table.take(is_kept), 1 / chance[is_kept]
