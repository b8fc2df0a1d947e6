"""Compute features of a span from the annotations that the pipeline has already made.

Stored selectors depend on each definition: give a changed feature a new name.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from spacy.symbols import ADP, DET, NOUN, PROPN, VERB
from spacy.tokens import Doc, Span, Token
from thinc.api import to_numpy

from ..core.header import Role
from ..core.numeric import Array
from ..sources.base import Predictions, Source
from .base import Context, Signal

_VECTOR = "vector"
_MOST_TOKENS = 30


class _Place:
    """A span with the tokens before and after it."""

    def __init__(self, span: Span, agreement: float) -> None:
        doc = span.doc
        self.span, self.agreement = span, agreement
        self.tokens = [doc[i] for i in range(span.start, span.end)[:_MOST_TOKENS]]
        self.before = doc[span.start - 1] if span.start else None
        self.after = doc[span.end] if span.end < len(doc) else None

    def share(self, test: Callable[[Token], bool]) -> float:
        """Return the share of the span's first 30 tokens for which `test` is true."""
        return sum(map(test, self.tokens)) / max(len(self.tokens), 1)

    def outward_heads(self) -> int:
        """Count the tokens that are roots or have their head outside. A whole phrase has one."""
        start, end = self.span.start, self.span.end
        return sum(not start <= t.head.i < end or t.head.i == t.i for t in self.tokens)


def _is_capitalised(token: Token | None) -> bool:
    return token is not None and token.text[:1].isupper()


def _is(token: Token | None, *tags: int) -> bool:
    return token is not None and token.pos in tags


_FEATURES: dict[str, Callable[[_Place], float]] = {
    "position": lambda p: 1 - (p.span.start + 1) / len(p.span.doc),
    "tokens": lambda p: math.log1p(len(p.span)),
    "characters": lambda p: math.log1p(p.span.end_char - p.span.start_char),
    "title_case": lambda p: p.share(lambda t: t.is_title),
    "upper_case": lambda p: p.share(lambda t: t.is_upper),
    "lower_case": lambda p: p.share(lambda t: t.is_lower),
    "digits": lambda p: p.share(lambda t: "d" in t.shape_),
    "non_words": lambda p: p.share(lambda t: not t.is_alpha),
    "sentence_start": lambda p: p.share(lambda t: bool(t.is_sent_start)) > 0,
    "starts_with_stop_word": lambda p: any(t.is_stop for t in p.tokens[:1]),
    "ends_in_non_word": lambda p: any(not t.is_alpha for t in p.tokens[-1:]),
    "capital_before": lambda p: _is_capitalised(p.before),
    "capital_after": lambda p: _is_capitalised(p.after),
    "proper_nouns": lambda p: p.share(lambda t: t.pos == PROPN),
    "proper_noun_before": lambda p: _is(p.before, PROPN),
    "proper_noun_after": lambda p: _is(p.after, PROPN),
    "noun_after": lambda p: _is(p.after, NOUN),
    "verb_after": lambda p: _is(p.after, VERB),
    "determiner_before": lambda p: _is(p.before, DET),
    "preposition_before": lambda p: _is(p.before, ADP),
    "broken_phrase": lambda p: p.outward_heads() > 1,
    "agreement": lambda p: p.agreement,
}


_TOPICS = {
    "its place in the text": ("position", "sentence_start"),
    "its length": ("tokens", "characters"),
    "its spelling": ("title_case", "upper_case", "lower_case", "digits", "non_words"),
    "its words": ("starts_with_stop_word", "ends_in_non_word", "proper_nouns"),
    "other mentions of it": ("agreement",),
}


@dataclass(frozen=True)
class SpanFeatures(Signal):
    """A span's position, length, spelling, parts of speech, neighbouring tokens and mean vector."""

    kind = "span_features"
    vector_width: int
    """The width of the token vectors in `doc.tensor`, or 0 if the pipeline computes none."""

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        return [cls(_vector_width(context.trial.docs[0]))]

    @property
    def roles(self) -> Mapping[str, Role]:
        names = [*_FEATURES, *[_VECTOR] * bool(self.vector_width)]
        return dict.fromkeys(names, Role.GENERAL) | {"position": Role.PUBLISHED}

    def topic(self, column: str) -> str:
        return next((topic for topic, names in _TOPICS.items() if column in names), "its context")

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        spans = [span for (span,) in found.subjects]
        features = {name: feature for name, feature in _FEATURES.items() if name in wanted}
        values = np.empty((len(spans), len(features)))
        for row, (span, agreement) in enumerate(zip(spans, _agreements(spans), strict=True)):
            place = _Place(span, agreement)
            values[row] = [feature(place) for feature in features.values()]
        columns = dict(zip(features, values.T, strict=True))
        if _VECTOR in wanted:
            columns[_VECTOR] = np.array([_vector(span, self.vector_width) for span in spans])
        return columns


def _vector_width(doc: Doc) -> int:
    return int(doc.tensor.shape[1]) if doc.tensor.ndim == 2 and len(doc.tensor) == len(doc) else 0


def _vector(span: Span, width: int) -> Array:
    if _vector_width(span.doc) != width or not len(span):
        return np.zeros(width)
    return np.asarray(to_numpy(span.doc.tensor[span.start : span.end]).mean(0, dtype=np.float64))


def _agreements(spans: Sequence[Span]) -> list[float]:
    """Return each span's smoothed log-odds that its text has that label elsewhere in its Doc."""
    mentions = [(id(span.doc), span.text.casefold(), span.label) for span in spans]
    same, total = Counter(mentions), Counter(mention[:2] for mention in mentions)
    return [math.log(same[m] / (total[m[:2]] - same[m] + 1)) for m in mentions]
