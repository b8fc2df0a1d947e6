"""Fit logistic regressions, and keep them as plain arrays."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..core.numeric import Array, label_log_odds, rounded, sigmoid
from ..core.stored import Stored

_LEAST_SLOPE = 1e-3


@dataclass(frozen=True)
class Sigmoid(Stored):
    """Platt scaling: an increasing linear map from a score to log-odds, which keeps the ranking."""

    kind = "sigmoid"
    slope: float
    intercept: float

    def __post_init__(self) -> None:
        if not self.slope > 0:
            raise ValueError("a sigmoid does not increase")

    def __call__(self, scores: Array) -> Array:
        return self.slope * scores + self.intercept

    @classmethod
    def fit(cls, scores: Array, correct: Array) -> "Sigmoid":
        """Return the map that best predicts the boolean `correct` from the (n,) `scores`.

        It uses Platt's smoothed targets, so that 20 right out of 20 gives 21/22, and not 1.
        """
        right, wrong = correct.sum(), (~correct).sum()
        return cls.towards(scores, np.where(correct, (right + 1) / (right + 2), 1 / (wrong + 2)))

    @classmethod
    def towards(cls, scores: Array, target: Array) -> "Sigmoid":
        """Return the map that best predicts the (n,) probabilities `target` from the `scores`."""
        from scipy.optimize import minimize

        centre, spread = scores.mean(), max(scores.std(), 1e-3)
        design = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])

        def loss(weights: Array) -> tuple[float, Array]:
            z = design @ weights
            # The weak penalty settles the slope where the rows cannot.
            value = (np.logaddexp(0, z) - target * z).sum() + 0.05 * weights[0] ** 2
            return value, design.T @ (sigmoid(z) - target) + [0.1 * weights[0], 0]

        bounds = [(_LEAST_SLOPE, None), (None, None)]
        slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds).x
        return cls(float(slope / spread), float(intercept - slope * centre / spread))


@dataclass(frozen=True)
class Linear(Stored):
    """A logistic regression. Calling it on (n, features) values gives (n, classes) logits.

    Each feature is first clipped to the range from `low` to `high` that was seen in fitting.
    """

    kind = "linear"
    weights: Array
    """(features, classes), in the features' own units."""
    intercepts: Array
    classes: Array
    low: Array
    high: Array

    def __call__(self, features: Array) -> Array:
        return np.asarray(np.clip(features, self.low, self.high) @ self.weights + self.intercepts)

    def log_odds(self, features: Array) -> Array:
        """Return the (n,) log-odds of the second of two classes, given (n, features) values."""
        logits = self(features)
        return np.asarray(logits[:, 1] - logits[:, 0])

    def log_odds_of(self, features: Array, classes: Array, fallback: Array) -> Array:
        """Return the log-odds of each row's class in `classes`, or its `fallback` if not fitted."""
        is_class = classes[:, None] == self.classes
        log_odds = label_log_odds(self(features), is_class.argmax(axis=1))
        return np.where(is_class.any(axis=1), log_odds, fallback)

    def centred_logits(self, features: Array, count: int) -> Array:
        """Return centred logits as (n, count), with 0 for each class that it was not fitted on."""
        logits, centred = self(features), np.zeros((len(features), count))
        centred[:, self.classes] = logits - logits.mean(axis=1, keepdims=True)
        return centred

    @classmethod
    def fit(cls, features: Array, target: Array, c: float, scales: Array | float = 1.0) -> "Linear":
        """Return a regression of the integer classes in `target` on the standardised `features`.

        `c` is scikit-learn's inverse regularisation strength. A feature with a smaller entry in
        `scales` is shrunk more. With only one class, the result ignores the features.
        """
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        classes, width = np.unique(target).astype(np.int64), features.shape[1]
        low, high = rounded(features.min(axis=0), np.floor), rounded(features.max(axis=0), np.ceil)
        if len(classes) < 2:
            classes = np.array([0, max(classes[0], 1)])
            counts = (target[:, None] == classes).sum(axis=0)
            return cls(np.zeros((width, 2)), np.log(counts + 1.0), classes, low, high)
        mean, spread = features.mean(axis=0), features.std(axis=0)
        spread = np.where(spread > 1e-9, spread, 1.0) / scales
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression(C=c, max_iter=300).fit((features - mean) / spread, target)
        weights, intercepts = model.coef_.T / spread[:, None], model.intercept_
        if len(classes) == 2:
            weights, intercepts = np.c_[-weights, weights] / 2, np.r_[-intercepts, intercepts] / 2
        return cls(weights, intercepts - mean @ weights, classes, low, high)
