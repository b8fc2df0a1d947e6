"""Learn from gold spans how likely each word is to be in one, so that a mask hides fewer words.

Stored masks depend on each feature and weight here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.numeric import Array, logit, sigmoid
from ..core.stored import Stored
from ..core.words import OTHER_LABEL, WordEvidence, endings, linked
from .linear import Linear

_C = 1 / 30
"""A strong penalty. The cut is set by the few hardest names, which a freer fit ranks worse."""
_LINKS = 0.3, 0.03
_MOST = 0.99
"""Only a word that is always masked scores more."""
_MARGIN, _SURE, _UNLIKELY = 1e-6, 3, -6
"""Log-odds are capped at `_SURE`. They get a slope of their own below `_UNLIKELY`, where a small
difference still tells a doubtful word from a plain one."""
_NO_NEIGHBOUR = -10


@dataclass(frozen=True)
class WordCalibrator(Stored):
    """A logistic regression on the models' scores for a word and its neighbours, and its shape."""

    kind = "word_calibrator"
    regression: Linear

    @classmethod
    def fit(cls, texts: Sequence[WordEvidence], in_span: Sequence[Array]) -> Self:
        """Return the calibrator for these `texts`. `in_span` marks each one's gold words."""
        features = np.concatenate([*map(_features, texts)])
        spread = features.std(axis=0)  # Passed as the scales, this leaves the features' own units.
        scales = np.where(spread > 1e-9, spread, 1.0)
        return cls(Linear.fit(features, np.concatenate(in_span).astype(int), _C, scales))

    def scores(self, text: WordEvidence) -> Array:
        """Return the (words, labels + 1) scores. The annotators say how the labels share them."""
        likely = _MOST * sigmoid(self.regression.log_odds(_features(text)))
        unfitted = text.scores[:, -1:]
        likely = np.where(unfitted >= 1, 1, linked(likely[:, None], text.words, *_LINKS))
        shares = (text.scores / np.where(unfitted > 0, unfitted, 1)).clip(OTHER_LABEL, 1)
        return np.asarray(np.c_[likely * shares[:, :-1], likely], dtype=np.float32)


def _features(text: WordEvidence) -> Array:
    """Return (words, features), in units that make one penalty suit them all."""
    odds = logit(text.graded, _MARGIN).clip(max=_SURE)
    padded = np.pad(odds, ((1, 1), (0, 0)), constant_values=_NO_NEIGHBOUR)
    left, right = padded[:-2], padded[2:]
    unfitted = logit(text.scores[:, -1:], _MARGIN).clip(max=_SURE)
    scores = [odds, 3 * odds.clip(max=_UNLIKELY), np.minimum(left, right), np.maximum(left, right)]
    has_capital = np.array([word != word.lower() for word in text.words], dtype=bool)
    has_letter = np.array([any(map(str.isalpha, word)) for word in text.words], dtype=bool)
    capitals, worded = (np.bincount(text.sentences, x) for x in (has_capital, has_letter))
    capitalised = (capitals / worded.clip(min=1))[text.sentences]
    is_inner = np.diff(text.sentences, prepend=-1) == 0
    shape = [has_capital, has_capital & is_inner, ~has_letter, text.is_stop, endings(text.words)]
    return np.column_stack(
        [np.hstack([*scores, unfitted]) / 4, *shape, capitalised, ~(capitalised > 0)]
    )
