"""Compute features of the words in a pair or a single text.

The features read strings, not tokens, so a Doc and a bare string get the same values and a change
of tokenizer does not invalidate a selector. Stored selectors depend on each definition: give a
changed feature a new name.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ..core.errors import warn
from ..core.header import Role
from ..core.limits import TEXT_CHARS
from ..core.numeric import Array
from ..sources.base import Predictions, Source
from .base import Context, Signal
from .negation import negation_words

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"n't\b|\bn'|[{_UNSPACED}]|[^\W{_UNSPACED}]+?(?=n't\b)|[^\W{_UNSPACED}]+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class _Side:
    """One text of a row. Its costlier properties are computed only if a feature reads them."""

    def __init__(self, text: str, negations: AbstractSet[str]) -> None:
        self.text = text.replace("\u2019", "'")
        self.words = _WORD.findall(self.text.casefold())
        self.types = set(self.words)
        self.negated = not self.types.isdisjoint(negations)

    @property
    def repetition(self) -> float:
        """The share of its words that are further copies of the commonest."""
        return (max(Counter(self.words).values(), default=1) - 1) / (len(self.words) or 1)

    @cached_property
    def numbers(self) -> set[str]:
        return set(_NUMBER.findall(self.text))

    @cached_property
    def bigrams(self) -> set[tuple[str, str]]:
        return set(pairwise(self.words))

    @cached_property
    def joined(self) -> str:
        return " ".join(self.words)

    @cached_property
    def four_grams(self) -> set[str]:
        text = self.joined
        return {text[i : i + 4] for i in range(len(text) - 3)}


def _jaccard(a: AbstractSet[object], b: AbstractSet[object]) -> float:
    return len(a & b) / (len(a | b) or 1)


def _covered(a: AbstractSet[object], b: AbstractSet[object]) -> float:
    return len(a & b) / (len(a) or 1)


def _covered_by_each(a: AbstractSet[object], b: AbstractSet[object]) -> float:
    return len(a & b) / max(len(a), len(b), 1)


def _longest_gap(a: _Side, b: _Side) -> float:
    """Return log(1 + the longest run of words in `a` that `b` lacks). A shared word takes 1 off."""
    longest = length = 0
    for word in a.words:
        length = max(length - 1, 0) if word in b.types else length + 1
        longest = max(longest, length)
    return math.log1p(longest)


_FEATURES: dict[str, dict[str, Callable[..., float]]] = {
    "pair": {
        "length_a": lambda a, b: len(a.words),
        "length_b": lambda a, b: len(b.words),
        "shared_words": lambda a, b: len(a.types & b.types),
        "negation_a": lambda a, b: a.negated,
        "negation_b": lambda a, b: b.negated,
        "number_a": lambda a, b: bool(a.numbers),
        "number_b": lambda a, b: bool(b.numbers),
        "jaccard": lambda a, b: _jaccard(a.types, b.types),
        "overlap_a": lambda a, b: _covered(a.types, b.types),
        "overlap_b": lambda a, b: _covered(b.types, a.types),
        "numbers_differ": lambda a, b: a.numbers != b.numbers,
        "negation_differs": lambda a, b: a.negated != b.negated,
        "bigram_jaccard": lambda a, b: _jaccard(a.bigrams, b.bigrams),
        "length_ratio": lambda a, b: abs(math.log((len(a.joined) + 1) / (len(b.joined) + 1))),
        "char_overlap": lambda a, b: _covered_by_each(a.four_grams, b.four_grams),
        "gap_a": _longest_gap,
        "gap_b": lambda a, b: _longest_gap(b, a),
        "log_words": lambda a, b: math.log1p(len(a.words) + len(b.words)),
        "repetition": lambda a, b: max(a.repetition, b.repetition),
        "differing_words": lambda a, b: math.log1p(len(a.types ^ b.types)),
    },
    "text": {
        "length": lambda a: len(a.words),
        "log_length": lambda a: math.log1p(len(a.words)),
        "negation": lambda a: a.negated,
        "number": lambda a: bool(a.numbers),
        "repetition": lambda a: a.repetition,
    },
}
# The paper's features. Raw lengths and counts do not carry over to a new domain.
_FOR_FORESTS = (
    *("length_a", "length_b", "shared_words", "negation_a", "negation_b", "number_a", "number_b"),
    *("length", "negation", "number"),
)
_INPUTS = ("log_words", "repetition", "differing_words")
WORDING = {
    "pair": (*_INPUTS, "jaccard", "bigram_jaccard", "char_overlap", "length_ratio"),
    "text": ("log_length", "repetition"),
}
"""The features from which `WordingDistance` is computed, for each kind of input."""


@dataclass(frozen=True)
class WordFeatures(Signal):
    """The lengths, negations, numbers and word overlap of a pair or a single text."""

    kind = "words"
    inputs: str
    negations: tuple[str, ...]
    """The negation words, which are saved so that editing the list changes no selector."""
    most_chars: int = 20_000
    """How much of each text is read. The default is for formats 1 and 2."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        request = context.source.request
        if request.lang is None:
            return []
        negations = tuple(sorted(negation_words(request.lang)))
        if not negations and {Role.GENERAL, Role.FOREST} & set(context.roles):
            warn(
                f"There are no negation words for the language {request.lang}, so those features "
                f'are always 0. Register some as "spacy_selective.negation.{request.lang}".'
            )
        return [cls(context.source.settings.inputs, negations, TEXT_CHARS)]

    @property
    def roles(self) -> Mapping[str, Role]:
        names = _FEATURES[self.inputs]
        special = dict.fromkeys(_FOR_FORESTS, Role.FOREST) | dict.fromkeys(_INPUTS, Role.INPUT)
        return {name: special.get(name, Role.GENERAL) for name in names}

    def topic(self, column: str) -> str:
        stems = {"length": "its length", "negation": "negation", "number": "numbers"}
        return next((stems[stem] for stem in stems if stem in column), "the words in common")

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        features = {name: f for name, f in _FEATURES[self.inputs].items() if name in wanted}
        values, negations = np.empty((len(found.subjects), len(features))), set(self.negations)
        for index, texts in enumerate(found.subjects):
            sides = [_Side(text[: self.most_chars], negations) for text in texts]
            values[index] = [feature(*sides) for feature in features.values()]
        return dict(zip(features, values.T, strict=True))
