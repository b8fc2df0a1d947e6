"""Turn texts into the vectors that quick classifiers read, and fit those classifiers."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from ..core.numeric import Array

MOST_NEIGHBOURS = 10_000
"""The most rows that a row is compared with, which keeps the time linear in the rows."""
_MOST_TERMS, _MOST_CHARS, _CHUNK = 20_000, 1000, 1000


@dataclass(frozen=True)
class Features:
    """Two descriptions of each row: a unit vector of its meaning, and the tf-idf of its words."""

    vectors: Array
    words: Any
    """A sparse matrix."""

    @classmethod
    def of(cls, texts: Sequence[str], vectors: Array) -> "Features":
        """Describe `texts`, whose sentence embeddings are `vectors`."""
        # Some encoders put all texts close together, and the regression's penalty would win.
        centred = (vectors - vectors.mean(axis=0)).astype(np.float32)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
        return cls(centred, word_weights(texts))

    def take(self, rows: Array) -> "Features":
        """Return the rows at these positions, or under this mask."""
        return Features(self.vectors[rows], self.words[rows])


def word_weights(texts: Sequence[str]) -> Any:
    """Return the sparse tf-idf of the start of each text, by words and by pieces of words.

    The pieces serve languages that have no spaces, or many forms of a word.
    """
    kinds: list[dict[str, Any]] = [
        {"ngram_range": (1, 2), "token_pattern": r"\w+|[^\w\s]|^$"},
        {"ngram_range": (2, 4), "analyzer": "char_wb"},
    ]
    starts = [text.strip()[:_MOST_CHARS] for text in texts]
    # Counting the terms of all rows would take more memory than anything else.
    some = starts[:: -(-len(starts) // MOST_NEIGHBOURS)]
    common = {"sublinear_tf": True, "max_features": _MOST_TERMS, "dtype": np.float32}
    blocks = [TfidfVectorizer(**kind, **common).fit(some).transform(starts) for kind in kinds]
    return sparse.hstack(blocks, format="csr") / np.float32(np.sqrt(len(blocks)))


def linear_scores(train: Features, gold: Array, test: Features, count: int) -> Array:
    """Return (test rows, count, 2): each class's score by meaning, and by words.

    `gold` has the class of each training row, from 0 to below `count`.
    """
    regression = LogisticRegression(C=10, max_iter=50, tol=1e-3)
    by_meaning = _decisions(regression, train.vectors, gold, test.vectors, count)
    return np.dstack([by_meaning, word_scores(train.words, gold, test.words, count)])


def word_scores(train: Any, gold: Array, test: Any, count: int) -> Array:
    """Return (test rows, count): each class's score from a linear SVM on `word_weights`."""
    return _decisions(
        LinearSVC(C=0.3, tol=0.1, dual=True, random_state=0), train, gold, test, count
    )


def _decisions(model: Any, train: Any, gold: Array, test: Any, count: int) -> Array:
    """Fit and score. A class without training rows gets each row's lowest score."""
    if len(classes := np.unique(gold)) < 2:
        return np.zeros((test.shape[0], count), dtype=np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        found = model.fit(train, gold).decision_function(test).astype(np.float32)
    found = np.column_stack([-found, found]) / 2 if found.ndim == 1 else found
    scores = np.repeat(found.min(axis=1, keepdims=True), count, axis=1)
    scores[:, classes] = found
    return scores


def cosines(test: Array, known: Array) -> Iterator[Array]:
    """Yield the cosines of the unit vectors `test` with all `known` ones, some rows at a time."""
    for start in range(0, len(test), _CHUNK):
        yield test[start : start + _CHUNK] @ known.T
