"""Weigh all the evidence on a row into one probability for each label."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.header import Role
from ..core.numeric import Array, label_log_odds, logsumexp, rounded, softmax
from ..core.stored import Stored
from ..core.table import SignalTable
from .mapped import tamed
from .stacked import views_among

# Each penalty multiplies the square of a weight's distance from where the model alone would put it.
_VIEW_PENALTY, _CONFUSION_PENALTY, _FEATURE_PENALTY = 5.0, 2.0, 40.0
_OFFSET_PENALTY, _SHARED_PENALTY, _TRUST_PENALTY = 1.0, 0.2, 10.0
_MOST_LABELS = 12
"""Beyond this, weights for each pair of labels would need more rows than people label."""
_WIDEST = 4.0
"""A feature counts as at most this many standard deviations from its mean."""


class _Inputs(NamedTuple):
    scores: Array
    """(n, labels, 1 + views)."""
    given: Array
    """(n,) positions of the model's own labels."""
    shared: Array
    """(n, 2 + features): a one, how sure the model is, and the standardised features."""
    separate: Array
    """(n, k) inputs for which every label has a weight of its own."""


@dataclass(frozen=True)
class Evidence(Stored):
    """A conditional logit: a regression of the gold label in which the labels share most weights.

    A label's logit is a weighted sum of the scores that the model and the columns `views` give it.
    The columns `features`, which are single numbers, raise or lower the model's own label. With few
    labels, it also learns which label the model mistakes for which.
    """

    kind = "evidence"
    views: tuple[str, ...]
    features: tuple[str, ...]
    centre: Array
    spread: Array
    view_weights: Array
    """The model's weight, and then each view's."""
    trust: Array
    """Weights on the shared inputs, for the label that the model gave."""
    by_label: Array
    """(k, labels) weights on the separate inputs. With many labels, that is only an offset each."""
    elsewhere: Array
    """(2 + features, 1) weights for "none of the labels", or (.., 0) if no labelled row was so."""

    @classmethod
    def fit(cls, table: SignalTable) -> "Evidence":
        """Return the regression that fits the gold of `table` best, by penalised likelihood.

        The penalties pull it towards the model's own scores, so few rows change little.
        """
        from scipy.optimize import minimize

        names, labels = table.names(Role.PUBLISHED, Role.GENERAL), len(table.header.labels)
        views = views_among(table, names)
        features = tuple(name for name in names if table.columns[name].ndim == 1)
        values, of_features = table.matrix(features), [_FEATURE_PENALTY] * len(features)
        separate = [_OFFSET_PENALTY, *[_CONFUSION_PENALTY] * 2 * labels, *of_features]
        shared = np.array([_SHARED_PENALTY, _CONFUSION_PENALTY, *[_TRUST_PENALTY] * len(features)])
        penalties = [
            np.full(1 + len(views), _VIEW_PENALTY),
            shared,
            np.outer(separate if labels <= _MOST_LABELS else [_OFFSET_PENALTY], np.ones(labels)),
            np.outer(shared, np.ones(int((table.gold < 0).any()))),
        ]
        spread = np.where(values.std(axis=0) > 1e-9, rounded(values.std(axis=0)), 1.0)
        centre = np.round(values.mean(axis=0) / spread, 1) * spread  # No fingerprint of the rows.
        blank = cls(views, features, centre, spread, *penalties)
        inputs, rows, in_scope = blank._inputs(table), np.arange(len(table)), table.gold >= 0
        penalty = np.concatenate([block.ravel() for block in penalties])
        start, ends = np.eye(1, len(penalty))[0], np.cumsum([block.size for block in penalties])

        def with_weights(weights: Array) -> Evidence:
            blocks = zip(np.split(weights, ends[:-1]), penalties, strict=True)
            a, b, c, d = (block.reshape(like.shape) for block, like in blocks)
            return replace(blank, view_weights=a, trust=b, by_label=c, elsewhere=d)

        def loss(weights: Array) -> tuple[float, Array]:
            logits, moved = with_weights(weights).weighed(inputs), weights - start
            logits -= logsumexp(logits)[:, None]
            # The likelihood factors: whether any label fits, and which one if so.
            errors = softmax(logits[:, :labels])
            errors[rows, table.gold] -= 1
            errors *= in_scope[:, None]
            gradient = [
                errors.ravel() @ inputs.scores.reshape(-1, 1 + len(views)),
                errors[rows, inputs.given] @ inputs.shared,
                (inputs.separate.T @ errors).ravel(),
                (inputs.shared.T @ (np.exp(logits[:, labels:]) - ~in_scope[:, None])).ravel(),
            ]
            value = penalty @ moved**2 - logits[rows, table.gold].sum()  # -1 is the last column.
            return value, np.concatenate(gradient) + 2 * penalty * moved

        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7})
        return with_weights(found.x)

    def logits(self, table: SignalTable) -> Array:
        """Return (n, labels) logits, with a last column for "none of them" if that was learnt."""
        return self.weighed(self._inputs(table))

    def favoured(self, table: SignalTable) -> Array:
        """Return the (n,) positions of the labels that the evidence on each row favours."""
        return np.asarray(self.logits(table)[:, : len(table.header.labels)].argmax(axis=1))

    def weighed(self, inputs: _Inputs) -> Array:
        """Return what `logits` does, from inputs that are prepared already."""
        logits = inputs.scores @ self.view_weights + inputs.separate @ self.by_label
        logits[np.arange(len(logits)), inputs.given] += inputs.shared @ self.trust
        # Measured from all labels together, so that a shift of their scores does not move it.
        elsewhere = logsumexp(logits)[:, None] + inputs.shared @ self.elsewhere
        return np.hstack([logits, elsewhere])

    def _inputs(self, table: SignalTable) -> _Inputs:
        given, ones = table.model_predicted, np.ones((len(table), 1))
        of_model = tamed(table.logits - logsumexp(table.logits)[:, None])
        scores = np.stack([of_model, *(table.columns[name] for name in self.views)], axis=-1)
        values = ((table.matrix(self.features) - self.centre) / self.spread).clip(-_WIDEST, _WIDEST)
        sureness = tamed(label_log_odds(table.logits, given))[:, None] / 2
        separate = ones
        if len(self.by_label) > 1:
            is_given = given[:, None] == np.arange(table.logits.shape[1])
            separate = np.hstack([ones, is_given, is_given * sureness, values])
        return _Inputs(scores, given, np.hstack([ones, sureness, values]), separate)
