"""The probability that spaCy's `ner` gives each entity and each word, from a beam search."""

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
_ATTRIBUTES: list[int | str] = [
    "ORTH",
    "SPACY",
    "NORM",
    "SENT_START",
    "LEMMA",
    "POS",
    "TAG",
    "MORPH",
]
_TRANSFORMER_DATA: Any = ("._.", "trf_data", None, None)

Job = tuple[Doc, Sequence[Span], Sequence[Span]]
"""A Doc, the entities to score, and those that were there before `ner` ran."""


def beam_scores(ner: Any, jobs: Sequence[Job]) -> list[list[float]]:
    """For each job, the share of the beam that has each entity. It is 0 for one that it lacks."""
    scores: list[list[float]] = [[] for _ in jobs]
    windows = ((at, *window) for at, job in enumerate(jobs) for window in _windows(*job))
    for batch in minibatch(windows, size=64):
        beams = ner.beam_parse([blank for _, blank, _ in batch], _WIDTH, beam_density=_DENSITY)
        for (at, _, keys), found in zip(batch, ner.scored_ents(beams), strict=True):
            scores[at] += [float(found.get(key, 0.0)) for key in keys]
    return scores


def _windows(
    doc: Doc, entities: Sequence[Span], earlier: Sequence[Span]
) -> Iterator[tuple[Doc, list[tuple[int, int, str]]]]:
    """Stretches of the Doc as `ner` saw it, each with its entities' positions in it.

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
    """For each token, the share of the beam that has it in an entity of each label."""
    labels = list(ner.labels)
    found = [np.zeros((len(doc), len(labels) + 1)) for doc in docs]
    windows = ((at, *window) for at, doc in enumerate(docs) for window in _word_windows(doc))
    for batch in minibatch(windows, size=64):
        beams = ner.beam_parse([blank for _, blank, *_ in batch], _WORD_WIDTH, beam_density=0.0)
        for (at, blank, start, kept), scored in zip(batch, ner.scored_ents(beams), strict=True):
            own = np.zeros((len(blank), len(labels) + 1))
            for (first, last, label), share in scored.items():
                own[first:last, labels.index(label)] += share
                own[first + 1 : last, -1] += share
            found[at][kept] = own[kept.start - start : kept.stop - start]
    places = ([(token.idx, token.idx + len(token)) for token in doc] for doc in docs)
    return [
        Notes(labels, np.array(offsets).reshape(-1, 2), own[:, :-1].clip(max=1), own[:, -1])
        for offsets, own in zip(places, found, strict=True)
    ]


def _word_windows(doc: Doc) -> Iterator[tuple[Doc, int, slice]]:
    """Each with its first token's position, and the tokens that it is for."""
    array = doc.to_array(_ATTRIBUTES)
    size = max(len(doc), 1) if _TRANSFORMER_DATA in doc.user_data else _WORD_WINDOW
    for first in range(0, len(doc), size):
        last = min(first + size, len(doc))
        start, end = max(first - _MARGIN // 2, 0), min(last + _MARGIN // 2, len(doc))
        yield _blank(doc, array, start, end), start, slice(first, last)


def _blank(doc: Doc, array: Any, start: int, end: int) -> Doc:
    own = array[start:end]
    blank = Doc(doc.vocab, words=own[:, 0].tolist(), spaces=own[:, 1].tolist())
    blank.from_array(_ATTRIBUTES[2:], own[:, 2:])
    blank.tensor = doc.tensor[start:end]
    if _TRANSFORMER_DATA in doc.user_data:
        blank.user_data[_TRANSFORMER_DATA] = doc.user_data[_TRANSFORMER_DATA]
    return blank
