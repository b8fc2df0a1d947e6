"""Joins all annotators' notes on a Doc into the score of each word, which a mask is cut from.

Nothing here is fitted, so every labelled row can certify. Stored masks depend on each weight.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from spacy.tokens import Doc

from ..core.numeric import Array
from ..core.words import ScoredWords
from ..io.docs import was_shortened, whole_length
from .mentions import at_every_mention
from .token_splits import fine_offsets
from .word_notes import (
    Notes,
    names_with_capitals,
    notes_of,
    span_notes,
    spread,
    views,
    with_capitals,
    word_offsets,
)

_OTHER_LABEL = 0.01
"""For the mask of one label, the weight of a word's having any label."""
_WITH_CAPITALS = 0.001
_LINK, _LONGER_LINK = 0.03, 0.003
"""For a word between two likely ones, as in Bank of England, and for the 's after one."""


def score_words(
    doc: Doc,
    key: str,
    noting: Collection[str],
    taggers: Collection[str],
    joins: Callable[[Sequence[str]], Array],
) -> ScoredWords:
    """Return the Doc's words, with a score for each gold label and a last one for any label.

    `noting` names the annotators that left notes under `key`, and `taggers` those that read twice.
    `joins` gives, for an annotator's labels, which gold label each stands for.
    """
    offsets = fine_offsets(doc) if taggers else word_offsets(doc)
    noted = views(doc, key, noting)
    again = [notes_of(doc, key, with_capitals(name)) for name in taggers]
    scores = np.zeros((len(offsets), joins([]).shape[1] + 1), dtype=np.float32)

    def add(notes: Notes, weight: float) -> None:
        by_label, anything = notes.inside @ joins(notes.labels), notes.inside.sum(axis=1)
        values = np.c_[np.maximum(by_label, _OTHER_LABEL * anything[:, None]), anything]
        np.maximum(scores, weight * spread(offsets, notes.offsets, values).clip(max=1), out=scores)

    for notes in noted or ():
        add(notes, 1)
    if key == "ents":  # Nobody expects to read what the pipeline itself calls an entity.
        add(span_notes([(span, 1.0) for span in doc.ents]), 1)
    for notes in filter(None, again):
        add(notes, _WITH_CAPITALS)
    for names in filter(None, (notes_of(doc, key, names_with_capitals(name)) for name in taggers)):
        add(names, 1)
    text, is_read = doc.text, noted is not None and all(again) and not was_shortened(doc)
    words = [text[start:end] for start, end in offsets.tolist()]
    is_ending = np.array([word[0] in "'\u2019" or word == "s" for word in words], bool)
    scores = _linked(_hyphenated(scores, words, offsets), is_ending)
    scores = at_every_mention(words, scores, doc.vocab)
    return ScoredWords(offsets, scores, whole_length(doc), is_read)


def _hyphenated(scores: Array, words: Sequence[str], offsets: Array) -> Array:
    """Return the scores with the hyphen of Jean-Marc raised to the lower of its two sides."""
    touches = offsets[1:, 0] == offsets[:-1, 1]
    is_hyphen = np.array([word == "-" for word in words[1:-1]], dtype=bool)
    inner, raised = np.flatnonzero(is_hyphen & touches[1:] & touches[:-1]) + 1, scores.copy()
    raised[inner] = np.maximum(scores[inner], np.minimum(scores[inner - 1], scores[inner + 1]))
    return raised


def _linked(scores: Array, is_ending: Array) -> Array:
    padded = np.pad(scores, ((2, 2), (0, 0)))
    far_left, left, right, far_right = (padded[n : n + len(scores)] for n in (0, 1, 3, 4))
    near = np.maximum(np.minimum(left, right), left * is_ending[:, None])
    far = np.maximum(np.minimum(far_left, right), np.minimum(left, far_right))
    return np.asarray(np.maximum.reduce([scores, _LINK * near, _LONGER_LINK * far]))
