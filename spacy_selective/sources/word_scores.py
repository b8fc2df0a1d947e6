"""Join what the annotators think of a Doc's words into one score for each word.

The weights here are fixed, and stored masks depend on each of them. `calibration/words.py` improves
on these scores where there are enough labelled documents.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from spacy.tokens import Doc

from ..core.numeric import Array
from ..core.words import OTHER_LABEL, WordEvidence, linked
from .sentences import sentence_offsets
from .word_notes import Notes, spread

_LINKS = 0.03, 0.003


class Reading(NamedTuple):
    """One annotator's notes on a Doc, and how they count towards the words' scores."""

    notes: Notes
    weight: float = 1.0
    is_graded: bool = False
    """True if the notes have a probability for every word, and not only for some spans."""


def word_evidence(
    doc: Doc,
    offsets: Array,
    readings: Sequence[Reading] | None,
    joins: Callable[[Sequence[str]], Array],
) -> WordEvidence:
    """Return what the `readings` say of the Doc's words, which lie at `offsets`.

    `readings` is None if an annotator did not read the Doc. `joins` gives, for an annotator's
    labels, which gold label each stands for.
    """
    scores = np.zeros((len(offsets), joins([]).shape[1] + 1), dtype=np.float32)
    graded = [np.empty((len(offsets), 0))]
    for notes, weight, is_graded in readings or ():
        by_label, anything = notes.inside @ joins(notes.labels), notes.inside.sum(axis=1)
        values = np.c_[np.maximum(by_label, OTHER_LABEL * anything[:, None]), anything]
        values = spread(offsets, notes.offsets, values).clip(max=1)
        np.maximum(scores, weight * values, out=scores)
        graded += [values[:, -1:]] * is_graded
    text = doc.text
    words = [text[start:end] for start, end in offsets.tolist()]
    return WordEvidence(
        offsets,
        words,
        linked(_hyphenated(scores, words, offsets), words, *_LINKS),
        np.hstack(graded),
        np.searchsorted(sentence_offsets(doc)[1:, 0], offsets[:, 0], side="right"),
        np.array([doc.vocab[word].is_stop for word in words], dtype=bool),
        readings is not None,
    )


def _hyphenated(scores: Array, words: Sequence[str], offsets: Array) -> Array:
    """Return the scores with the hyphen of Jean-Marc raised to the lower of its two sides."""
    touches = offsets[1:, 0] == offsets[:-1, 1]
    is_hyphen = np.array([word == "-" for word in words[1:-1]], dtype=bool)
    inner, raised = np.flatnonzero(is_hyphen & touches[1:] & touches[:-1]) + 1, scores.copy()
    raised[inner] = np.maximum(scores[inner], np.minimum(scores[inner - 1], scores[inner + 1]))
    return raised
