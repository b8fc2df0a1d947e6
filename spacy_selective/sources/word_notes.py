"""What annotators think of each word of a Doc, whether or not they made a span of it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from spacy.tokens import Doc, Span

from ..core.numeric import Array
from .origins import key_of, origins, spans_in


class Notes(NamedTuple):
    """One annotator's scores for stretches of a text, which are in order and do not overlap."""

    labels: Sequence[str]
    offsets: Array
    """(n, 2), in characters."""
    inside: Array
    """(n, labels): the probability of being in a span with that label."""
    goes_on: Array
    """(n,): the probability of being in the same span as the stretch before."""


def _place(key: str, annotator: str) -> str:
    return f"selective_words:{key}:{annotator}"


def write_notes(doc: Doc, key: str, annotator: str, notes: Notes) -> None:
    """Store an annotator's `notes` on the spans under `key` in the Doc's `user_data`."""
    numbers = (values.astype(np.float32) for values in (notes.inside, notes.goes_on))
    offsets = notes.offsets.astype(np.int32)
    doc.user_data[_place(key, annotator)] = (tuple(notes.labels), offsets, *numbers)


def notes_of(doc: Doc, key: str, annotator: str) -> Notes | None:
    """Return the notes that `annotator` left on `doc` for the spans under `key`, or None."""
    found = doc.user_data.get(_place(key, annotator))
    return None if found is None else Notes(*found)


def word_offsets(doc: Doc) -> Array:
    """Return the (n, 2) character offsets of the Doc's tokens that are not white space."""
    found = [(token.idx, token.idx + len(token)) for token in doc if not token.is_space]
    return np.array(found, dtype=np.int64).reshape(-1, 2)


def overlapping(offsets: Array, stretches: Array) -> tuple[Array, Array]:
    """Return, for each of `stretches`, the start and stop of the `offsets` that it touches.

    Both are (n, 2) arrays of characters, and `offsets` is in order.
    """
    firsts = np.searchsorted(offsets[:, 1], stretches[:, 0], side="right")
    return firsts, np.maximum(np.searchsorted(offsets[:, 0], stretches[:, 1]), firsts)


def spread(words: Array, stretches: Array, values: Array) -> Array:
    """Return, for each of `words`, the highest of the `values` of the `stretches` it touches."""
    firsts, lasts = overlapping(words, stretches)
    counts, found = lasts - firsts, np.zeros((len(words), *values.shape[1:]), dtype=np.float32)
    targets = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    np.maximum.at(found, targets, np.repeat(values, counts, axis=0))
    return found


def span_notes(scored: Sequence[tuple[Span, float]]) -> Notes:
    """Return notes that hold these spans with their scores. Unlike others, they may overlap."""
    labels = sorted({span.label_ for span, _ in scored})
    inside = np.zeros((len(scored), len(labels)))
    for row, (span, score) in zip(inside, scored, strict=True):
        row[labels.index(span.label_)] = score
    offsets = np.array([key_of(span)[:2] for span, _ in scored], dtype=np.int64).reshape(-1, 2)
    return Notes(labels, offsets, inside, np.zeros(len(scored)))


def views(doc: Doc, key: str, noting: Collection[str]) -> list[Notes] | None:
    """Return the notes of each annotator in `noting`, and one more for all other spans.

    Each of those spans has its own score, or 1. Returns None if an annotator left no notes on `doc`
    under `key`.
    """
    noted = [notes for name in noting if (notes := notes_of(doc, key, name)) is not None]
    if len(noted) < len(noting):
        return None
    known, rest = origins(doc, key), []
    for span in spans_in(doc, key):
        origin = known.get(key_of(span))
        if origin is None or origin.annotator not in noting:
            rest.append((span, 1.0 if origin is None or origin.score is None else origin.score))
    return [*noted, span_notes(rest)]
