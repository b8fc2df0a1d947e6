"""Find the probability that spaCy's `ner` gives each word of being in an entity."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from spacy.tokens import Doc
from spacy.util import minibatch

from ..core.numeric import Array, softmax
from ..sources.word_notes import Notes
from .beam import ATTRIBUTES, TRANSFORMER_DATA, blank_stretch

_WINDOW, _BEAM_WINDOW, _MARGIN, _BEAM_WIDTH = 100, 24, 8, 16


def word_notes(ner: Any, docs: Sequence[Doc], by_moves: bool) -> list[Notes]:
    """Return for each Doc its tokens' probabilities of having each label, and of continuing one.

    Without `by_moves`, they come from a beam, as the selectors of formats 1 and 2 were fitted on.
    A beam adds up raw scores, and so often takes a whole plain sentence for an entity.
    """
    labels = list(ner.labels)
    found = [np.zeros((len(doc), len(labels) + 1)) for doc in docs]
    size, read = (_WINDOW, _by_moves) if by_moves else (_BEAM_WINDOW, _by_beam)
    windows = ((index, *window) for index, doc in enumerate(docs) for window in _windows(doc, size))
    for batch in minibatch(windows if labels else (), size=64):
        scored = read(ner, [blank for _, blank, *_ in batch], labels)
        for (index, _, start, kept), shares in zip(batch, scored, strict=True):
            found[index][kept] = shares[kept.start - start : kept.stop - start]
    places = ([(token.idx, token.idx + len(token)) for token in doc] for doc in docs)
    return [
        Notes(labels, np.array(offsets).reshape(-1, 2), shares[:, :-1].clip(max=1), shares[:, -1])
        for offsets, shares in zip(places, found, strict=True)
    ]


def _by_moves(ner: Any, docs: Sequence[Doc], labels: Sequence[str]) -> list[Array]:
    """Follow the best moves of `ner`, one for each token, and note the softmax over those allowed.

    A token inside an entity keeps the probabilities with which that entity was opened.
    """
    moves = [ner.moves.get_class_name(n).partition("-")[::2] for n in range(ner.moves.n_moves)]
    kinds, names = np.array(moves).T
    has_label = names[:, None] == np.array(labels)
    opens = (kinds == "O") | (np.isin(kinds, ("B", "U")) & has_label.any(axis=1))
    continues = has_label.T & np.isin(kinds, ("I", "L"))
    shares = np.zeros((len(docs), max(map(len, docs)) + 1, len(labels) + 1))
    states, model = ner.moves.init_batch(docs), ner.model.predict(docs)
    for token in range(shares.shape[1] - 1):
        rows = np.flatnonzero([not state.is_final() for state in states])
        active = [states[row] for row in rows]
        is_open = np.array([[state.entity_is_open()] for state in active], dtype=bool)
        before, scores = shares[rows, token - 1, :-1], model.predict(active)
        allowed = np.where(is_open, continues[before.argmax(axis=1)], opens)
        chances = softmax(np.where(allowed, scores, -1e9))
        shares[rows, token, :-1] = np.where(is_open, before, chances @ has_label)
        shares[rows, token + 1, -1] = chances @ np.isin(kinds, ("B", "I"))
        ner.transition_states(active, scores)
    model.clear_memory()
    return [*shares]


def _by_beam(ner: Any, docs: Sequence[Doc], labels: Sequence[str]) -> list[Array]:
    beams = ner.beam_parse(docs, _BEAM_WIDTH, beam_density=0.0)
    found = [np.zeros((len(doc), len(labels) + 1)) for doc in docs]
    for shares, scored in zip(found, ner.scored_ents(beams), strict=True):
        for (first, last, label), share in scored.items():
            shares[first:last, labels.index(label)] += share
            shares[first + 1 : last, -1] += share
    return found


def _windows(doc: Doc, size: int) -> Iterator[tuple[Doc, int, slice]]:
    """Yield stretches of the Doc, each with its first token's index and the tokens to score."""
    array = doc.to_array(ATTRIBUTES)
    size = max(len(doc), 1) if TRANSFORMER_DATA in doc.user_data else size
    for first in range(0, len(doc), size):
        last = min(first + size, len(doc))
        start, end = max(first - _MARGIN, 0), min(last + _MARGIN, len(doc))
        yield blank_stretch(doc, array, start, end), start, slice(first, last)
