"""Sample rows from a stream, and cluster them by subject."""

import heapq
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.numeric import Array
from ..judge.judge import Judge
from ..sources.base import Texts

Item = TypeVar("Item")
_NAMING_WORDS = 3


class Lowest(Generic[Item]):
    """Keeps the `size` items of lowest priority. With random priorities it is a uniform sample."""

    def __init__(self, size: int) -> None:
        self._size, self._kept = size, dict[Hashable, tuple[float, Item]]()

    def add(self, key: Hashable, priority: float, item: Item) -> None:
        """Offer an item. It is ignored if one with the same `key` is being kept."""
        self._kept.setdefault(key, (priority, item))
        if len(self._kept) > 2 * self._size:
            self._kept = dict(self._lowest())

    def items(self) -> list[Item]:
        """Return the kept items, the lowest priority first."""
        return [item for _, (_, item) in self._lowest()]

    def _lowest(self) -> list[tuple[Hashable, tuple[float, Item]]]:
        return heapq.nsmallest(self._size, self._kept.items(), key=lambda entry: entry[1][0])


def subjects_of(judge: Judge, rows: Sequence[Texts], count: int, seed: int) -> Array:
    """Cluster rows into at most `count` subjects with k-means, and return each row's cluster.

    It uses the judge's sentence encoder if there is one, and otherwise character n-grams.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if min(count, len(rows)) < 2:
        return np.zeros(len(rows), dtype=int)
    embedded = (signal.embed(rows, judge.source) for signal in judge.signals)
    vectors = next((found for found in embedded if found is not None), None)
    if vectors is None:
        vectors = _weights(rows, analyzer="char_wb", ngram_range=(4, 4), max_features=5000)[0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(min(count, len(rows)), n_init=1, max_iter=20, random_state=seed % 2**32)
        return np.asarray(model.fit_predict(vectors))


def typical_words(rows: Sequence[Texts], subjects: Array, language: str) -> dict[int, list[str]]:
    """Return, for each cluster in `subjects`, up to three words whose tf-idf sets it apart."""
    weights, words = _weights(rows, stop_words="english" if language == "en" else None)
    usual, found = np.ravel(weights.mean(axis=0)), {}
    for subject in np.unique(subjects).tolist():
        excess = np.ravel(weights[subjects == subject].mean(axis=0)) - usual / 2
        best = np.argsort(-excess, kind="stable")[:_NAMING_WORDS]
        found[subject] = [str(words[word]) for word in best if excess[word] > 0]
    return found


def _weights(rows: Sequence[Texts], **settings: Any) -> tuple[Any, Array]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    model = TfidfVectorizer(sublinear_tf=True, **settings)
    try:
        return model.fit_transform(
            " ".join(row)[:2000] for row in rows
        ), model.get_feature_names_out()
    except ValueError:  # There is no word in any of them.
        return np.zeros((len(rows), 1)), np.array([""])
