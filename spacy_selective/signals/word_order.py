"""Measure how far one text of a pair looks like the other with two phrases exchanged.

Models take such a pair for a paraphrase, although "Ann sued Bob" is not "Bob sued Ann", and
labelled rows have too few of them to teach a calibrator that. Real paraphrases often move a phrase,
but seldom put it in the very place that another has left.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..calibration.look_alikes import EXCHANGE, LookAlike
from ..core.header import Role
from ..core.numeric import Array
from ..sources.base import Predictions, Source
from .base import Context, Signal
from .vocabulary import WORD

_TOKEN = re.compile(rf"\d+(?:[.,]\d+)+|{WORD.pattern}")
_CONJUNCTIONS = {
    "en": "and or nor vs versus",
    "de": "und oder sowie vs",
    "fr": "et ou vs",
    "es": "y e o u vs",
    "it": "e ed o vs",
    "pt": "e ou vs",
    "nl": "en of vs",
}
_MOST_CHARS, _MOST_WORDS, _MOST_TRIED = 10_000, 400, 64
_LINKS = (1.0, 0.5, 0.25)
"""The strength of the link from a word to the next one, to the one after that, and so on."""
_LENGTHS = np.indices((5, 5)).reshape(2, -1) + 1
"""All combinations of the two phrases' lengths in words."""
_SAME_KIND = 1.75
"""The most that is added for two names or two numbers, whose exchange nearly always matters."""


@dataclass(frozen=True)
class WordOrder(Signal):
    """The evidence that two phrases have changed places between the texts of a pair."""

    kind = "word_order"
    conjunctions: tuple[str, ...]
    """Words such as "and", around which the order means nothing."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        request = context.source.request
        if request.inputs != "pair" or Role.DOUBT not in context.roles:
            return []
        return [cls(tuple(_CONJUNCTIONS.get(request.lang or "", "").split()))]

    @property
    def roles(self) -> Mapping[str, Role]:
        return {EXCHANGE: Role.DOUBT}

    def topic(self, column: str) -> str:
        return LookAlike.topic

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        return {EXCHANGE: np.array([self.score(*texts) for texts in found.subjects])}

    def score(self, first: str, second: str) -> float:
        """Return the score of a pair, which is the same in both orders, and 0 for no evidence.

        It is the gain of the best exchange in either text, times the square root of the texts' word
        overlap (Jaccard), since a model trusts a pair more the more words they share.
        """
        a, b = (
            [word for word in _TOKEN.findall(text[:_MOST_CHARS]) if word[0].isalnum()][:_MOST_WORDS]
            for text in (first, second)
        )
        in_a, in_b = ([word.casefold() for word in words] for words in (a, b))
        shared = {*in_a} & {*in_b}
        if [word for word in in_a if word in shared] == [word for word in in_b if word in shared]:
            return 0.0
        gain = max(self._best_exchange(a, b), self._best_exchange(b, a))
        return gain * math.sqrt(len(shared) / len({*in_a, *in_b}))

    def _best_exchange(self, words: Sequence[str], other: Sequence[str]) -> float:
        """Return how many of `other`'s links `words` gains by exchanging two of its phrases.

        The phrases are `words[start:end]` and `words[later_start:later_end]`, with a word or more
        between them. An exchange changes four links, so that is the most without `_SAME_KIND`.
        """
        gains = _crossing_gains(words, other)
        left, right = np.nonzero(np.triu(gains > 0, 1))
        if not len(left):
            return 0.0
        best = np.argsort(-gains[left, right], kind="stable")[:_MOST_TRIED]
        # A crossing that gains is either where both phrases start, or where both end.
        crossings = np.array([left[best], right[best]])[:, :, None]
        starts = np.hstack([crossings + 0 * _LENGTHS[:, None], crossings - _LENGTHS[:, None]])
        (start, later_start), (end, later_end) = starts, starts + _LENGTHS[:, None]
        fits = (start >= 0) & (end < later_start) & (later_end <= len(words))
        start, end, later_start, later_end = (x[fits] for x in (start, end, later_start, later_end))
        gain = gains[start, later_start] + gains[end, later_end]

        kinds = np.array([word[0].isupper() + 2 * word[0].isdigit() for word in words])
        edges = kinds[[start, end - 1, later_start, later_end - 1]]
        is_same_kind = (edges[0] > 0) & (edges == edges[0]).all(axis=0)
        gain += is_same_kind * np.minimum(gain, _SAME_KIND)

        joins = np.cumsum([0, *(word.casefold() in self.conjunctions for word in words)])
        is_list = (later_start - end <= 2) & (joins[later_start] > joins[end])
        return float(gain[~is_list].max(initial=0))


def _crossing_gains(words: Sequence[str], other: Sequence[str]) -> Array:
    """Return the links of `other` that `words` would gain by crossing over at two gaps.

    Gap i is before `words[i]`, and the last is after the text. Entry (i, k) is for joining the word
    before each of those gaps to the word after the other one, less the two links that this breaks.
    A link between repeated words counts less, since it may be chance.
    """
    ids = {"<start>": 0, "<end>": 1}
    text, target = (
        np.array([0, 0, *(ids.setdefault(word.casefold(), len(ids)) for word in side), 1, 1])
        for side in (words, other)
    )
    counts = np.maximum(*(np.bincount(side, minlength=len(ids)) for side in (text, target)))
    counts[:2] = 1
    weights = counts**-0.25

    def gains(before: Array, after: Array, strengths: Sequence[float]) -> Array:
        links = np.zeros((len(ids), len(ids)))
        for step in range(len(strengths), 0, -1):
            links[target[:-step], target[step:]] = strengths[step - 1]
        broken = links[before, after]
        links[before, after] = 0
        made = (links * weights * weights[:, None])[before[:, None], after]
        return np.asarray(made + made.T - broken - broken[:, None])

    before, after = text[1:-2], text[2:-1]
    # In "the dog bit the man", both phrases follow "the", so the word beyond that decides.
    return np.select(
        [before[:, None] == before, after[:, None] == after],
        [gains(text[:-3], after, (0, 1)), gains(before, text[3:], (0, 1))],
        gains(before, after, _LINKS),
    )
