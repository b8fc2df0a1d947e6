"""Sample rows from a stream, and cluster them by subject."""

import heapq
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from ..calibration.geometry import unit
from ..core.numeric import Array
from ..judge.judge import Judge
from ..sources.base import Texts
from ..tasks.base import Task
from ..tasks.view import Record

Item = TypeVar("Item")
_NAMING_WORDS = 3
DOUBTS = ("low_confidence", "unfamiliar")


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


def doubts_of(task: Task, record: Record) -> list[Record]:
    """Return the verdicts in `record` that are unfamiliar or of low confidence.

    A text to which no tag applies is among those, since its tag may be a new one.
    """
    verdicts = (*task.view.verdicts_in(record), *task.view.watched(record))
    return [verdict for verdict in verdicts if verdict["abstain_reason"] in DOUBTS]


def embedder(judge: Judge, rows: Sequence[Texts]) -> Callable[[Sequence[Texts]], Array]:
    """Return a function that gives a unit vector for each of some rows.

    It uses the judge's sentence encoder if there is one, and otherwise the tf-idf of character
    n-grams, with the weights of `rows`.
    """
    for signal in judge.signals:
        if signal.embed(rows[:1], judge.source) is not None:
            return lambda some: unit(np.asarray(signal.embed(some, judge.source)))
    weigh = _tf_idf(rows, analyzer="char_wb", ngram_range=(4, 4), max_features=2000)[0]
    return lambda some: weigh(some).toarray()


def subjects_of(judge: Judge, rows: Sequence[Texts], count: int, seed: int) -> Array:
    """Cluster rows into at most `count` subjects with k-means, and return each row's cluster."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if min(count, len(rows)) < 2:
        return np.zeros(len(rows), dtype=int)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(min(count, len(rows)), n_init=1, max_iter=20, random_state=seed % 2**32)
        return np.asarray(model.fit_predict(embedder(judge, rows)(rows)))


def typical_words(rows: Sequence[Texts], subjects: Array, language: str) -> dict[int, list[str]]:
    """Return, for each cluster in `subjects`, up to three words whose tf-idf sets it apart."""
    weigh, words = _tf_idf(rows, stop_words="english" if language == "en" else None)
    weights = weigh(rows)
    usual, found = np.ravel(weights.mean(axis=0)), {}
    for subject in np.unique(subjects).tolist():
        excess = np.ravel(weights[subjects == subject].mean(axis=0)) - usual / 2
        best = np.argsort(-excess, kind="stable")[:_NAMING_WORDS]
        found[subject] = [str(words[word]) for word in best if excess[word] > 0]
    return found


def _tf_idf(
    rows: Sequence[Texts], **settings: Any
) -> tuple[Callable[[Sequence[Texts]], Any], Array]:
    """Return a function from rows to their sparse weights, and the names of its columns."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfVectorizer

    def joined(some: Sequence[Texts]) -> list[str]:
        return [" ".join(row)[:2000] for row in some]

    try:
        model = TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **settings).fit(joined(rows))
    except ValueError:  # There is no word in any of them.
        return lambda some: csr_matrix((len(some), 1)), np.array([""])
    return lambda some: model.transform(joined(some)), model.get_feature_names_out()
