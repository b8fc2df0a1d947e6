"""Find the probability that spaCy's `ner` gives each entity, by a beam search."""

from collections.abc import Iterator, Sequence
from typing import Any

from spacy.tokens import Doc, Span
from spacy.util import minibatch

_WIDTH, _DENSITY = 8, 0.0001
# The beam copies its state at every step, so its time is quadratic in the length of a Doc.
_WINDOW, _MARGIN = 100, 16
ATTRIBUTES: list[Any] = ["ORTH", "SPACY", "NORM", "SENT_START", "LEMMA", "POS", "TAG", "MORPH"]
TRANSFORMER_DATA: Any = ("._.", "trf_data", None, None)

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
    whole = TRANSFORMER_DATA in doc.user_data
    groups: list[list[Span]] = []
    for entity in entities:
        if groups and (whole or entity.end - groups[-1][0].start <= _WINDOW):
            groups[-1].append(entity)
        else:
            groups.append([entity])
    array, passed = doc.to_array(ATTRIBUTES), 0
    for group in groups:
        start = 0 if whole else max(group[0].start - _MARGIN, 0)
        end = len(doc) if whole else min(group[-1].end + _MARGIN, len(doc))
        blank = blank_stretch(doc, array, start, end)
        while passed < len(earlier) and earlier[passed].start < start:
            passed += 1
        preset = [span for span in earlier[passed : passed + end - start] if span.end <= end]
        if preset:
            spans = [Span(blank, s.start - start, s.end - start, s.label) for s in preset]
            blank.set_ents(spans, default="missing")
        yield blank, [(e.start - start, e.end - start, e.label_) for e in group]


def blank_stretch(doc: Doc, array: Any, start: int, end: int) -> Doc:
    """Return the tokens from `start` to `end` as a Doc with their vectors and without entities."""
    rows = array[start:end]
    blank = Doc(doc.vocab, words=rows[:, 0].tolist(), spaces=rows[:, 1].tolist())
    blank.from_array(ATTRIBUTES[2:], rows[:, 2:])
    blank.tensor = doc.tensor[start:end]
    if TRANSFORMER_DATA in doc.user_data:
        blank.user_data[TRANSFORMER_DATA] = doc.user_data[TRANSFORMER_DATA]
    return blank
