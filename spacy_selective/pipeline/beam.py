"""Find the probability that spaCy's `ner` gives each entity and each word, by a beam search."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from ..sources.word_notes import Notes

_WIDTH, _DENSITY = 8, 0.0001
# The beam copies its state at every step, so its time is quadratic in the length of a Doc.
_WINDOW, _MARGIN = 100, 16
_WORD_WIDTH, _WORD_WINDOW = 16, 24
"""In a longer window, the alternatives for one name crowd those for the next out of the beam."""
_ATTRIBUTES: list[Any] = ["ORTH", "SPACY", "NORM", "SENT_START", "LEMMA", "POS", "TAG", "MORPH"]
_TRANSFORMER_DATA: Any = ("._.", "trf_data", None, None)

Job = tuple[Doc, Sequence[Span], Sequence[Span]]
"""A Doc, the entities to score, and those that were there before `ner` ran."""


def beam_scores(ner: Any, jobs: Sequence[Job]) -> list[list[float]]:
    """Return for each job the probability of each of its entities in the beam of `ner`.

    An entity that no parse in the beam has gets 0.
    """
    scores: list[list[float]] = [[] for _ in jobs]
    windows = ((index, *window) for index, job in enumerate(jobs) for window in _windows(*job))
    for batch in minibatch(windows, size=64):
        beams = ner.beam_parse([blank for _, blank, _ in batch], _WIDTH, beam_density=_DENSITY)
        for (index, _, keys), found in zip(batch, ner.scored_ents(beams), strict=True):
            scores[index] += [float(found.get(key, 0.0)) for key in keys]
    return scores


def _windows(
    doc: Doc, entities: Sequence[Span], earlier: Sequence[Span]
) -> Iterator[tuple[Doc, list[tuple[int, int, str]]]]:
    """Yield stretches of the Doc as `ner` saw it, each with its entities' positions in it.

    On the annotated Doc every score would be 1, and on a fresh one a listener has no vectors.
    """
    if not entities:
        return
    whole = _TRANSFORMER_DATA in doc.user_data
    groups: list[list[Span]] = []
    for entity in entities:
        if groups and (whole or entity.end - groups[-1][0].start <= _WINDOW):
            groups[-1].append(entity)
        else:
            groups.append([entity])
    array, passed = doc.to_array(_ATTRIBUTES), 0
    for group in groups:
        start = 0 if whole else max(group[0].start - _MARGIN, 0)
        end = len(doc) if whole else min(group[-1].end + _MARGIN, len(doc))
        blank = _blank(doc, array, start, end)
        while passed < len(earlier) and earlier[passed].start < start:
            passed += 1
        preset = [span for span in earlier[passed : passed + end - start] if span.end <= end]
        if preset:
            spans = [Span(blank, s.start - start, s.end - start, s.label) for s in preset]
            blank.set_ents(spans, default="missing")
        yield blank, [(e.start - start, e.end - start, e.label_) for e in group]


def beam_notes(ner: Any, docs: Sequence[Doc]) -> list[Notes]:
    """Return for each Doc its tokens' probabilities in the beam of `ner`.

    A token gets one for being in an entity of each label, and one for continuing an entity.
    """
    labels = list(ner.labels)
    found = [np.zeros((len(doc), len(labels) + 1)) for doc in docs]
    windows = ((index, *window) for index, doc in enumerate(docs) for window in _word_windows(doc))
    for batch in minibatch(windows, size=64):
        beams = ner.beam_parse([blank for _, blank, *_ in batch], _WORD_WIDTH, beam_density=0.0)
        for (index, blank, start, kept), scored in zip(batch, ner.scored_ents(beams), strict=True):
            shares = np.zeros((len(blank), len(labels) + 1))
            for (first, last, label), share in scored.items():
                shares[first:last, labels.index(label)] += share
                shares[first + 1 : last, -1] += share
            found[index][kept] = shares[kept.start - start : kept.stop - start]
    places = ([(token.idx, token.idx + len(token)) for token in doc] for doc in docs)
    return [
        Notes(labels, np.array(offsets).reshape(-1, 2), shares[:, :-1].clip(max=1), shares[:, -1])
        for offsets, shares in zip(places, found, strict=True)
    ]


def _word_windows(doc: Doc) -> Iterator[tuple[Doc, int, slice]]:
    """Yield stretches of the Doc, each with its first token's index and the tokens to score."""
    array = doc.to_array(_ATTRIBUTES)
    size = max(len(doc), 1) if _TRANSFORMER_DATA in doc.user_data else _WORD_WINDOW
    for first in range(0, len(doc), size):
        last = min(first + size, len(doc))
        start, end = max(first - _MARGIN // 2, 0), min(last + _MARGIN // 2, len(doc))
        yield _blank(doc, array, start, end), start, slice(first, last)


def _blank(doc: Doc, array: Any, start: int, end: int) -> Doc:
    """Return the tokens from `start` to `end` as a Doc with their vectors and without entities."""
    rows = array[start:end]
    blank = Doc(doc.vocab, words=rows[:, 0].tolist(), spaces=rows[:, 1].tolist())
    blank.from_array(_ATTRIBUTES[2:], rows[:, 2:])
    blank.tensor = doc.tensor[start:end]
    if _TRANSFORMER_DATA in doc.user_data:
        blank.user_data[_TRANSFORMER_DATA] = doc.user_data[_TRANSFORMER_DATA]
    return blank
