"""Run a student: a small network on n-grams, whose score is mapped to a probability."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..calibration.linear import Sigmoid
from ..core.numeric import Array, label_log_odds
from ..core.progress import chunks_of
from ..core.stored import Stored
from .ngrams import Lexicon, Ngrams

_OUTLIERS = 0.005
"""The share of ordinary rows that lies beyond each limit on a row's form."""


@dataclass(frozen=True)
class Network(Stored):
    """A weighted sum of n-gram vectors, followed by one hidden layer with a skip connection.

    It has an output for each label, and a last one for rows that its teacher turns away.
    """

    kind = "student_network"
    vectors: Array
    """(features, width), in float16."""
    hidden: Array
    hidden_bias: Array
    output: Array
    """It reads the sum and the hidden layer, side by side."""
    output_bias: Array

    def __call__(self, features: sparse.csr_array) -> Array:
        summed = features @ self._vectors
        hidden = np.maximum(summed @ self.hidden + self.hidden_bias, 0)
        return np.asarray(np.hstack([summed, hidden]) @ self.output + self.output_bias, np.float64)

    @cached_property
    def _vectors(self) -> Array:
        return self.vectors.astype(np.float32)


@dataclass(frozen=True)
class Guesses:
    """What a student makes of n rows."""

    logits: Array
    """(n, labels)."""
    predicted: Array
    score: Array
    """The network's own log-odds for the predicted label."""
    form: Array
    """(n, 3): each row's length, its share of repeated words, and its share of unknown n-grams."""


@dataclass(frozen=True)
class Student(Stored):
    """A network with its lexicon, its calibration and the limits of the rows that it knows."""

    kind = "student"
    labels: tuple[str, ...]
    lexicon: Lexicon
    network: Network
    symmetric: bool
    """Whether the order of a pair's texts means nothing."""
    sigmoid: Sigmoid = Sigmoid(1.0, 0.0)  # noqa: RUF009
    """From a `Guesses.score` to the log-odds that the label is right."""
    least_length: float = 0.0
    most: tuple[float, ...] = ()
    """The greatest `Guesses.form` of a familiar row."""

    def guess(self, rows: Sequence[Sequence[str]]) -> Guesses:
        """Return the guesses for one or more `rows`. Memory does not grow with their texts."""
        outputs, forms = [], []
        for chunk in chunks_of(rows):
            ngrams = Ngrams.of(chunk, symmetric=self.symmetric)
            features, unknown = self.lexicon.features(ngrams)
            outputs.append(self.network(features))
            forms.append(np.column_stack([ngrams.shape, unknown]))
        scores = np.concatenate(outputs)
        predicted = scores[:, :-1].argmax(axis=1)
        score = label_log_odds(scores, predicted)
        return Guesses(scores[:, :-1], predicted, score, np.concatenate(forms))

    def knows(self, guesses: Guesses) -> Array:
        """Return a mask of the rows whose form is within the limits."""
        form = guesses.form
        return np.asarray((form <= self.most).all(axis=1) & (form[:, 0] >= self.least_length))

    def calibrated(self, guesses: Guesses, chances: Array, ordinary: Array) -> "Student":
        """Return the student with its sigmoid and limits, from guesses for rows that are new to it.

        `chances` has the (n, labels) probabilities that the teacher gives those rows, and
        `ordinary` marks the ones that the teacher can judge.
        """
        target = chances[np.arange(len(chances)), guesses.predicted]
        sigmoid = Sigmoid.towards(guesses.score[ordinary], target[ordinary])
        low, high = np.quantile(guesses.form[ordinary], [_OUTLIERS, 1 - _OUTLIERS], axis=0)
        least, most = np.floor(low[0] * 10) / 10, np.ceil(high * 20 + 1e-3) / 20
        return replace(self, sigmoid=sigmoid, least_length=float(least), most=(*most.tolist(),))
