"""Picking a few of endless rows, and grouping them by what they are about."""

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
    """Keeps the items with the lowest priorities, each key once. Random ones make it a sample."""

    def __init__(self, size: int) -> None:
        self._size, self._kept = size, dict[Hashable, tuple[float, Item]]()

    def add(self, key: Hashable, priority: float, item: Item) -> None:
        self._kept.setdefault(key, (priority, item))
        if len(self._kept) > 2 * self._size:
            self._kept = dict(self._lowest())

    def items(self) -> list[Item]:
        """From the lowest up."""
        return [item for _, (_, item) in self._lowest()]

    def _lowest(self) -> list[tuple[Hashable, tuple[float, Item]]]:
        return heapq.nsmallest(self._size, self._kept.items(), key=lambda entry: entry[1][0])


def subjects_of(judge: Judge, rows: Sequence[Texts], count: int, seed: int) -> Array:
    """A group's number for each row: by the pipeline's sentence encoder, or else by its words."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if min(count, len(rows)) < 2:
        return np.zeros(len(rows), dtype=int)
    embedded = (signal.embed(rows, judge.source) for signal in judge.signals)
    vectors = next((own for own in embedded if own is not None), None)
    if vectors is None:
        vectors = _weights(rows, analyzer="char_wb", ngram_range=(4, 4), max_features=5000)[0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(min(count, len(rows)), n_init=1, max_iter=20, random_state=seed % 2**32)
        return np.asarray(model.fit_predict(vectors))


def typical_words(rows: Sequence[Texts], subjects: Array, language: str) -> dict[int, list[str]]:
    """For each group, the words that set it apart from the others."""
    weights, words = _weights(rows, stop_words="english" if language == "en" else None)
    usual, found = np.ravel(weights.mean(axis=0)), {}
    for subject in np.unique(subjects).tolist():
        excess = np.ravel(weights[subjects == subject].mean(axis=0)) - usual / 2
        best = np.argsort(-excess, kind="stable")[:_NAMING_WORDS]
        found[subject] = [str(words[at]) for at in best if excess[at] > 0]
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
