"""Calibrate spans by each annotator's precision, and by regressions that build on it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ..core.header import Role
from ..core.numeric import Array, logit
from ..core.table import SignalTable
from .estimator import AnnotatorCount, Estimator, out_of_fold
from .forest import Trees
from .linear import Linear

ANNOTATOR, OWN_LABEL, SCORE = "annotator", "own_label", "score"
"""The columns for who proposed a span, its label before any renaming, and its score or -1."""
_TREES = 60
_C, _VECTOR_SCALE = 0.1, 0.3
_PRIOR_SPANS = 4.0
"""When a precision is shrunk toward a broader one, the broader one counts as this many spans."""


@dataclass(frozen=True)
class AnnotatorPrecision(Estimator):
    """A calibrator whose confidence is how often a span's annotator is right for that label.

    That precision is shrunk toward the label's, which is shrunk toward that of all spans.
    """

    kind = "precision"
    counts: tuple[tuple[str, str, int, int, int], ...]
    """Each entry is an annotator, its name for the label, the label's position in the header, the
    number of such spans that were right, and the number of all such spans."""

    @property
    def signals(self) -> tuple[str, ...]:
        return (ANNOTATOR, OWN_LABEL)

    @classmethod
    def fit(cls, table: SignalTable) -> "AnnotatorPrecision":
        """Return the calibrator with the counts of the graded spans in `table`."""
        keys = _keys(table)
        right = Counter(key for key, correct in zip(keys, table.correct, strict=True) if correct)
        return cls(tuple((*key, right[key], count) for key, count in sorted(Counter(keys).items())))

    def estimate(self, table: SignalTable) -> Array:
        """Return the (n,) shrunk precision for the annotator and label of each span in `table`."""
        by_key = {entry[:3]: entry[3:] for entry in self.counts}
        by_label = np.zeros((len(table.header.labels), 2))
        for _, _, label, right, count in self.counts:
            by_label[label] += right, count
        overall = (by_label[:, 0].sum() + 1) / (by_label[:, 1].sum() + 2)
        labels = _shrunk(by_label, np.asarray(overall))[table.predicted]
        return _shrunk(np.array([by_key.get(key, (0, 0)) for key in _keys(table)]), labels)

    def log_odds(self, table: SignalTable) -> Array:
        return logit(self.estimate(table))

    def annotator_counts(self) -> list[AnnotatorCount]:
        return [AnnotatorCount(name, label, right, n) for name, label, _, right, n in self.counts]


def _keys(table: SignalTable) -> list[tuple[str, str, int]]:
    columns = (table.columns[ANNOTATOR], table.columns[OWN_LABEL], table.predicted)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _shrunk(counts: Array, toward: Array) -> Array:
    return np.asarray((counts[:, 0] + _PRIOR_SPANS * toward) / (counts[:, 1] + _PRIOR_SPANS))


def held_out_precision(table: SignalTable) -> Array:
    """Return each span's precision, estimated out of fold from the other documents of `table`.

    If a span's own document counted, the precision of a rare pattern would leak its outcome.
    """
    return out_of_fold(
        table, lambda fitting, others: AnnotatorPrecision.fit(fitting).estimate(others), 10, seed=0
    )


@dataclass(frozen=True)
class Logistic(Estimator):
    """A logistic regression on the annotator's precision and on the columns in `features`."""

    kind = "logistic"
    precision: AnnotatorPrecision
    features: tuple[str, ...]
    model: Linear

    @property
    def signals(self) -> tuple[str, ...]:
        return (*self.precision.signals, *self.features)

    def log_odds(self, table: SignalTable) -> Array:
        inputs = [self.precision.estimate(table), table.matrix(self.features)]
        return self.model.log_odds(np.column_stack(inputs))

    def coefficients(self) -> dict[str, float]:
        return _coefficients(self.model, ("precision", *self.features))


def fit_logistic(table: SignalTable) -> Logistic:
    """Return the published `logistic` calibrator, fitted on the graded spans of `table`."""
    features = table.names(Role.PUBLISHED)
    inputs = np.column_stack([held_out_precision(table), table.matrix(features)])
    # As published, with the exact range: a precision and a position are no fingerprint of a text.
    model = replace(Linear.fit(inputs, table.correct, c=3.0), low=inputs.min(0), high=inputs.max(0))
    return Logistic(AnnotatorPrecision.fit(table), features, model)


@dataclass(frozen=True)
class ContextEnsemble(Estimator):
    """The mean log-odds of three models of a span's shape, neighbouring words, score and vector.

    One regression says right or wrong, one predicts the gold label of those characters, and
    randomised trees catch what depends on the label.
    """

    kind = "context"
    precision: AnnotatorPrecision
    features: tuple[str, ...]
    vectors: tuple[str, ...]
    outcome: Linear
    gold: Linear
    """The regression of the gold label. Class 0 is "no gold span here", and k + 1 is label k."""
    trees: Trees

    @property
    def signals(self) -> tuple[str, ...]:
        return (*self.precision.signals, *self.features, *self.vectors)

    def log_odds(self, table: SignalTable) -> Array:
        plain = _context_inputs(table, self.precision.estimate(table), self.features)
        inputs = np.column_stack([plain, table.matrix(self.vectors)])
        outcome = self.outcome.log_odds(inputs)
        gold = self.gold.log_odds_of(inputs, table.predicted + 1, fallback=outcome)
        return np.asarray((outcome + gold + logit(self.trees(plain), margin=0.01)) / 3)

    def coefficients(self) -> dict[str, float]:
        """Return the coefficients of `outcome`, except those of the labels and the vectors."""
        return _coefficients(self.outcome, ("precision (log-odds)", *self.features))


def fit_context(table: SignalTable) -> ContextEnsemble:
    """Return the `context` calibrator, fitted on graded spans with every signal it may read."""
    from sklearn.ensemble import ExtraTreesRegressor

    table = table.without(table.names(Role.DISTANCE, Role.INPUT))
    # A signal that never varies here, such as a score that no annotator gives, is not asked for.
    columns = {k: v for k, v in table.columns.items() if v.dtype != object and (v != v[0]).any()}
    features = tuple(name for name, column in columns.items() if column.ndim == 1)
    vectors = tuple(name for name, column in columns.items() if column.ndim == 2)
    plain = _context_inputs(table, held_out_precision(table), features)
    inputs = np.column_stack([plain, table.matrix(vectors)])
    scales = np.where(np.arange(inputs.shape[1]) < plain.shape[1], 1.0, _VECTOR_SCALE)
    scales[0] = 3.0  # The precision is trusted most, so it is shrunk least.
    forest = ExtraTreesRegressor(
        _TREES, min_samples_leaf=max(4, len(table) // 1000), max_features="sqrt", random_state=0
    )
    trees = [tree.tree_ for tree in forest.fit(plain, table.correct)]
    return ContextEnsemble(
        AnnotatorPrecision.fit(table),
        features,
        vectors,
        Linear.fit(inputs, table.correct, _C, scales),
        Linear.fit(inputs, table.gold + 1, _C, scales),
        Trees.of(trees, [tree.value[:, 0, 0] for tree in trees]),
    )


def _context_inputs(table: SignalTable, precision: Array, features: tuple[str, ...]) -> Array:
    columns = [logit(precision), table.matrix(features)]
    if SCORE in features:
        score = table.columns[SCORE]
        columns += [np.where(score < 0, 0, logit(score, margin=1e-4)), score < 0]
    labels = table.predicted[:, None] == np.arange(len(table.header.labels))
    return np.column_stack([*columns, labels]).astype(np.float64)


def _coefficients(model: Linear, names: tuple[str, ...]) -> dict[str, float]:
    """Return a binary regression's intercept and first coefficients, in the features' units."""
    weights = np.diff(np.vstack([model.intercepts, model.weights]))[:, 0]
    return dict(zip(("intercept", *names), weights.tolist(), strict=False))
