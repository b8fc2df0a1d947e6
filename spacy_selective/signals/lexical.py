"""Features of the words in a pair or a single text.

They read strings, not tokens, so a Doc and a bare string get the same values and a change of
tokenizer does not invalidate a selector. Stored selectors depend on each definition: give a
changed feature a new name.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Set as AbstractSet
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..core.numeric import Array

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"n't\b|\bn'|[{_UNSPACED}]|[^\W{_UNSPACED}]+?(?=n't\b)|[^\W{_UNSPACED}]+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_MOST_CHARS = 20_000


class _Side:
    """One text, analysed no further than the features ask."""

    def __init__(self, text: str, negations: AbstractSet[str]) -> None:
        self.text = text[:_MOST_CHARS].replace("\u2019", "'")
        self.words = _WORD.findall(self.text.casefold())
        self.types = set(self.words)
        self.negated = not self.types.isdisjoint(negations)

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
        return {text[at : at + 4] for at in range(len(text) - 3)}


def _jaccard(a: AbstractSet[object], b: AbstractSet[object]) -> float:
    return len(a & b) / (len(a | b) or 1)


def _covered(a: AbstractSet[object], b: AbstractSet[object]) -> float:
    return len(a & b) / (len(a) or 1)


def _covered_both_ways(a: AbstractSet[object], b: AbstractSet[object]) -> float:
    return len(a & b) / max(len(a), len(b), 1)


def _longest_gap(a: _Side, b: _Side) -> float:
    """The longest stretch of `a` that says what `b` does not. A shared word takes one off."""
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
        "char_overlap": lambda a, b: _covered_both_ways(a.four_grams, b.four_grams),
        "gap_a": _longest_gap,
        "gap_b": lambda a, b: _longest_gap(b, a),
    },
    "text": {
        "length": lambda a: len(a.words),
        "log_length": lambda a: math.log1p(len(a.words)),
        "negation": lambda a: a.negated,
        "number": lambda a: bool(a.numbers),
    },
}


def lexical_signals(task: str) -> list[str]:
    return list(_FEATURES[task])


def lexical_columns(
    task: str, signals: Iterable[str], rows: Sequence[Sequence[str]], negations: AbstractSet[str]
) -> dict[str, Array]:
    """The lexical features among `signals`, for rows of one or two texts."""
    features = {name: _FEATURES[task][name] for name in signals if name in _FEATURES[task]}
    if not features:
        return {}
    values = np.empty((len(rows), len(features)))
    for index, row in enumerate(rows):
        sides = [_Side(text, negations) for text in row]
        values[index] = [feature(*sides) for feature in features.values()]
    return dict(zip(features, values.T, strict=True))
