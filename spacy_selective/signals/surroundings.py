"""Measure how unusual the style and the words around a span are, without running a model.

Only the characters near the span are read, so a long document is judged as its sentences are.
Stored selectors depend on each definition: give a changed column a new name.
"""

import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Self

import numpy as np

from ..calibration.geometry import LEAST_ROWS
from ..core.header import Role
from ..core.numeric import Array
from ..core.table import SignalTable
from ..sources.base import Predictions, Source
from .base import Context, Derived, Signal
from .vocabulary import WORD

_REACH = 100
"""How many characters are read on either side of a span, and at most of the span itself."""
_WIDTH, _PADDING = 48, -1
_LEAST_SPANS = 30
_RAREST = 0.001
"""The share of spans that an unknown feature counts as. It is the same for every fold."""
_POWER = 4
"""Rarities are raised to this power, so that many ordinary features do not hide unknown ones."""
_PRIORS = {"nearby_style": 5, "nearby_words": 2}
"""This many ordinary features are added to each span's, since a few characters say little."""
_LEAST_DISTANCE = 0.1
"""A floor on the distance. Without it, one new word would be too many after uniform texts."""
_SENTENCE_START = re.compile(r". [X0]")
"""Across such a space, a document has trigrams that single sentences never have."""


@lru_cache(maxsize=4096)
def _character_class(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] == "L":
        script = unicodedata.name(character, "?").split()[0]
        return ("X" if character.isupper() else "x") + script * (script != "LATIN")
    if category[0] == "M":  # An accent belongs to the letter before it.
        return ""
    return {"Nd": "0", "So": "symbol"}.get(category, character)


def _style(text: str) -> set[str]:
    """Return the trigrams of character classes, in which a run of one class counts once."""
    classes = [name for name, _ in groupby(filter(None, map(_character_class, f" {text} ")))]
    trigrams = map("".join, zip(classes, classes[1:], classes[2:], strict=False))
    return {trigram for trigram in trigrams if not _SENTENCE_START.fullmatch(trigram)}


def _words(text: str) -> set[str]:
    """Return the words without capitals or digits. Names and numbers are rare in any text."""
    return {word for word in WORD.findall(text) if word.isalpha() and word == word.lower()}


_FEATURES: dict[str, Callable[[str], set[str]]] = {"nearby_style": _style, "nearby_words": _words}
_TOPICS = {"nearby_style": "the style around it", "nearby_words": "the vocabulary around it"}


def surroundings(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` with the whole words near it, and one space between words."""
    first, last = max(start - _REACH, 0), min(end, start + _REACH) + _REACH
    words = text[first:last].split()
    cuts_first = first > 0 and not any(map(str.isspace, text[first - 1 : first + 1]))
    cuts_last = last < len(text) and not any(map(str.isspace, text[last - 1 : last + 1]))
    # In a script without spaces, the whole stretch is one such word.
    return " ".join(words[cuts_first : len(words) - cuts_last] or words)


def _hashed(features: set[str]) -> list[int]:
    """Return `_WIDTH` hashes. Of more features, the lowest hashes are a random sample."""
    hashes = sorted({zlib.crc32(name.encode(errors="replace")) for name in features})[:_WIDTH]
    return hashes + [_PADDING] * (_WIDTH - len(hashes))


@dataclass(frozen=True)
class Surroundings(Signal):
    """Hashes of the features around each span, for `SurroundingsDistance` to learn from."""

    kind = "surroundings"

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        """Return one signal if spans are to be checked for unfamiliar text, or else none."""
        return [cls()] if Role.DISTANCE in context.roles else []

    @property
    def roles(self) -> Mapping[str, Role]:
        """Return the role of each column. No calibrator reads them."""
        return dict.fromkeys(_FEATURES, Role.INPUT)

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        """Return each wanted column for the spans in `found`, as (spans, width) padded hashes."""
        spans = [span for (span,) in found.subjects]
        docs = {id(span.doc): span.doc for span in spans}
        texts = {key: doc.text for key, doc in docs.items()}  # spaCy joins it anew at every call.
        nearby = [surroundings(texts[id(s.doc)], s.start_char, s.end_char) for s in spans]
        return {
            name: np.array([_hashed(features(text)) for text in nearby])
            for name, features in _FEATURES.items()
            if name in wanted
        }


@dataclass(frozen=True)
class SurroundingsDistance(Derived):
    """How rare the features around a span were around the labelled spans, right or wrong.

    It does not learn from rows that were picked for being hard. The calibrator is not fitted on
    those, so their text must not become familiar.
    """

    kind = "surroundings_distance"
    role = Role.DISTANCE
    features: str
    """The column of `Surroundings` that it reads."""
    hashes: Array | None = None
    """The sorted hashes of the features that at least `LEAST_ROWS` distinct texts have."""
    rarities: Array | None = None
    """For each hash: from 0 if all spans had the feature, to 1 as for an unknown one."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        """Return an unfitted distance for each column of `Surroundings`, if that is on offer."""
        return [cls(name) for signal in context.offered_of(Surroundings) for name in signal.roles]

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        """Return the name of the column that it is worked out from."""
        return (self.features,)

    @property
    def roles(self) -> Mapping[str, Role]:
        """Return the role of its one column, which it has only once it is fitted."""
        return {} if self.hashes is None else {f"{self.features}_distance": Role.DISTANCE}

    def topic(self, column: str) -> str:
        """Return what the distance is about, in words that fit an explanation."""
        return _TOPICS[self.features]

    def learn_from(self, table: SignalTable) -> Self | None:
        """Return itself fitted on the spans of `table`, or None if they are too few."""
        texts = np.unique(table.keys, return_inverse=True)[1]
        rows = np.column_stack([texts, table.columns[self.features]]).astype(np.int64)
        rows = np.unique(rows, axis=0)  # A text that is repeated counts once.
        if len(rows) < _LEAST_SPANS or texts.max() + 1 < LEAST_ROWS:
            return None
        pairs = np.column_stack([np.repeat(rows[:, 0], _WIDTH), rows[:, 1:].ravel()])
        pairs = pairs[pairs[:, 1] != _PADDING]
        hashes, spans = np.unique(pairs[:, 1], return_counts=True)
        text_counts = np.unique(np.unique(pairs, axis=0)[:, 1], return_counts=True)[1]
        rarities = np.log(spans / len(rows)) / np.log(_RAREST)
        is_kept = (text_counts >= LEAST_ROWS) & (rarities < 1)
        return replace(self, hashes=hashes[is_kept], rarities=rarities[is_kept])

    def derive(self, table: SignalTable) -> dict[str, Array]:
        """Return its column for the spans of `table`: (spans,) distances under 1."""
        assert self.hashes is not None and self.rarities is not None
        found = table.columns[self.features].astype(np.int64)
        places, is_feature = np.searchsorted(self.hashes, found), found != _PADDING
        is_known = np.append(self.hashes, _PADDING)[places] == found
        rarities = np.where(is_known, np.append(self.rarities, 1.0)[places], 1.0)
        total = (rarities**_POWER * is_feature).sum(axis=1)
        distances = total / (is_feature.sum(axis=1) + _PRIORS[self.features])
        return dict.fromkeys(self.roles, distances.clip(_LEAST_DISTANCE))
