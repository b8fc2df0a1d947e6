"""Fit the paper's random forest, and `calib-c`, which is the same forest on 0/1 targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.header import Role
from ..core.numeric import Array
from ..core.stored import Stored
from ..core.table import SignalTable
from .estimator import Estimator, out_of_fold
from .linear import Sigmoid
from .targets import annotation_score

_FIRST = ("length_a", "length_b", "sts")
"""These features come first, as in the paper. In another order, a seed grows another forest."""
_ROWS_AT_ONCE = 512
_LEAST_TREES = 8
"""In each of the smaller forests whose held-out scores the sigmoid is fitted on."""
_MOST_SAMPLES = 10_000
"""A tree's cost grows faster than its rows, so past this many each tree draws its own sample."""


@dataclass(frozen=True)
class ForestSettings:
    """The hyperparameters of the random forest, which mean what they do in scikit-learn."""

    trees: int = 300
    min_samples_leaf: int = 20
    max_features: float = 0.4
    max_samples: int | None = None
    full_rows: int | None = None
    """For a fit on a fold, the size of the whole table. The leaves shrink in proportion, so that
    the fold's scores are spread like those of the final forest."""

    def for_folds(self, rows: int, trees: int, max_samples: int | None = None) -> "ForestSettings":
        """Return cheaper settings for the fits of a cross-validation on a table of `rows` rows.

        They have at most `trees` trees, and draw `max_samples` rows a tree unless that is set.
        """
        return replace(
            self,
            trees=min(self.trees, trees),
            max_samples=self.max_samples or max_samples,
            full_rows=self.full_rows or rows,
        )


@dataclass(frozen=True)
class Trees(Stored):
    """A fitted forest, with the nodes of all trees in flat arrays. A leaf is its own child."""

    kind = "trees"
    roots: Array
    children: Array
    """(nodes, 2): where to go if the feature is at most the threshold, and if it is above."""
    feature: Array
    threshold: Array
    value: Array

    def __post_init__(self) -> None:
        count = len(self.value)
        parent = np.arange(count)[:, None]
        shapes = (self.children.shape, self.feature.shape, self.threshold.shape, self.value.shape)
        if shapes != ((count, 2), (count,), (count,), (count,)) or not len(self.roots):
            raise ValueError("the trees' arrays differ in size")
        # Children that come after their parent rule out cycles.
        ordered = (self.children > parent).all(axis=1) | (self.children == parent).all(axis=1)
        nodes = np.r_[self.children.ravel(), self.roots]
        if not ordered.all() or nodes.min() < 0 or nodes.max() >= count or self.feature.min() < 0:
            raise ValueError("a tree points outside itself")

    @classmethod
    def of(cls, trees: Sequence[Any], values: Sequence[Array]) -> "Trees":
        """Return a forest made of scikit-learn's `tree_` objects and each tree's node `values`."""
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        return cls(
            roots.astype(np.int32),
            np.concatenate(children).astype(np.int32),
            np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(values),
        )

    def __call__(self, features: Array) -> Array:
        """Return the mean leaf value over all trees for each row of (n, features) `features`."""
        # scikit-learn compares float32 inputs with float64 thresholds.
        rounded = features.astype(np.float32)
        starts = range(0, len(rounded), _ROWS_AT_ONCE)
        return np.concatenate([self._walk(rounded[row : row + _ROWS_AT_ONCE]) for row in starts])

    def _walk(self, features: Array) -> Array:
        nodes = np.tile(self.roots, (len(features), 1))
        offsets = np.arange(len(features))[:, None] * features.shape[1]
        while True:
            above = features.take(offsets + self.feature.take(nodes)) > self.threshold.take(nodes)
            previous, nodes = nodes, self.children.take(2 * nodes + above)
            if np.array_equal(previous, nodes):
                return np.asarray(self.value.take(nodes).mean(axis=1))


@dataclass(frozen=True)
class Forest(Estimator):
    """A calibrator that maps a random forest's score to log-odds with Platt scaling."""

    kind = "forest"
    features: tuple[str, ...]
    trees: Trees
    sigmoid: Sigmoid

    def __post_init__(self) -> None:
        if self.trees.feature.max() >= len(self.features) + 2:
            raise ValueError("a tree reads a feature that the selector does not have")

    @property
    def signals(self) -> tuple[str, ...]:
        return self.features

    def log_odds(self, table: SignalTable) -> Array:
        return self.sigmoid(self.trees(forest_inputs(table, self.features)))

    @classmethod
    def fit(
        cls, table: SignalTable, score: str | None, settings: ForestSettings, seed: int
    ) -> "Forest":
        """Return a forest fitted on graded rows, with its sigmoid fitted on out-of-fold scores.

        `score` names the annotation score to regress. With None, the forest classifies right
        against wrong predictions.
        """
        names = table.names(Role.PUBLISHED, Role.FOREST)
        features = tuple(sorted(names, key=lambda name: name not in _FIRST))
        light = settings.for_folds(len(table), max(settings.trees // 6, _LEAST_TREES))

        def held_out(fitting: SignalTable, others: SignalTable) -> Array:
            return grow(fitting, features, score, light, seed)(forest_inputs(others, features))

        sigmoid = Sigmoid.fit(out_of_fold(table, held_out, 3, seed), table.correct)
        return cls(features, grow(table, features, score, settings, seed), sigmoid)


def forest_inputs(table: SignalTable, features: Sequence[str]) -> Array:
    """Return the forest's input matrix: the named columns, MaxProb and the predicted label."""
    return np.column_stack([table.matrix(features), table.maxprob, table.predicted])


def grow(
    table: SignalTable,
    features: Sequence[str],
    score: str | None,
    settings: ForestSettings,
    seed: int,
) -> Trees:
    """Return the trees of a scikit-learn forest, fitted on the named `features` of graded rows.

    `score` names the annotation score to regress, or is None to classify right against wrong.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    full_rows = settings.full_rows or len(table)
    drawn = 1.0 if settings.max_samples else min(_MOST_SAMPLES / full_rows, 1.0)
    share = drawn * len(table) / full_rows  # Leaves shrink in step, so trees stay as fine.
    model = (RandomForestRegressor if score else RandomForestClassifier)(
        n_estimators=settings.trees,
        min_samples_leaf=max(round(settings.min_samples_leaf * share), 1),
        max_features=float(settings.max_features),
        max_samples=min(settings.max_samples or round(len(table) * drawn), len(table)),
        random_state=seed,
        n_jobs=-1 if settings.trees * len(table) > 500_000 else None,
    )
    target = table.correct
    if score:
        target = annotation_score(score, table.maxprob, table.gold_probs, table.correct)
    trees = [tree.tree_ for tree in model.fit(forest_inputs(table, features), target)]
    column = np.ones(1) if score else model.classes_.astype(float)
    return Trees.of(trees, [tree.value[:, 0] @ column for tree in trees])
