"""`selective_trace`: notes which component added each span, and that component's own score."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import EntityRecognizer, EntityRuler, SpanRuler
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from ..core.errors import SelectiveError
from ..sources.origins import Key, Origin, key_of, note_origins, origin_of, origins, spans_in
from ..sources.word_notes import span_notes, write_notes
from .beam import beam_notes, beam_scores


class SelectiveTrace:
    """Runs right after a component that may add spans, and credits it with those that are new.

    With `beam`, that component is an `ner`, and a beam search gives each of its entities a score.
    With `span_score`, a span's `_.score` is taken for one.
    """

    def __init__(
        self, nlp: Language, name: str, annotator: str, key: str, beam: bool, span_score: bool
    ) -> None:
        self.name, self._nlp, self._annotator, self._key = name, nlp, annotator, key
        self.beam, self.span_score = beam, span_score
        self.notes_words = False
        """Whether a beam also scores every word. `DocSpans` switches it on for a mask."""
        self.notes_matches = False
        """Likewise, whether all of a ruler's matches are noted."""

    def __call__(self, doc: Doc) -> Doc:
        self._note([doc])
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for docs in minibatch(stream, size=batch_size):
            self._note(docs)
            yield from docs

    def _note(self, docs: Sequence[Doc]) -> None:
        notes, jobs = [], []
        for doc in docs:
            before, spans = origins(doc, self._key), spans_in(doc, self._key)
            now: dict[Key, Origin] = {}
            new, old = list[Span](), list[Span]()
            for span, score in zip(spans, self._own_scores(doc, spans), strict=True):
                key = key_of(span)
                known = key in before and span.id_ in ("", before[key].pattern)
                now.setdefault(
                    key, before[key] if known else origin_of(span, self._annotator, score)
                )
                (old if known else new).append(span)
            notes.append(now)
            jobs.append((doc, new, old))
        if self.beam and any(new for _, new, _ in jobs):
            scored = beam_scores(self._recognizer(), jobs)
            for now, (_, new, _), scores in zip(notes, jobs, scored, strict=True):
                for key, score in zip(map(key_of, new), scores, strict=True):
                    now[key] = now[key]._replace(score=score)
        for doc, now in zip(docs, notes, strict=True):
            note_origins(doc, self._key, now)
        if self.notes_words:
            for doc, own in zip(docs, beam_notes(self._recognizer(), docs), strict=True):
                write_notes(doc, self._key, self._annotator, own)
        ruler = dict(self._nlp.components).get(self._annotator) if self.notes_matches else None
        if isinstance(ruler, EntityRuler | SpanRuler):
            for doc, new, _ in jobs:
                matched = span_notes([(span, 1.0) for span in (*new, *_matches(ruler, doc))])
                write_notes(doc, self._key, self._annotator, matched)

    def _own_scores(self, doc: Doc, spans: Sequence[Span]) -> Sequence[float | None]:
        """spancat's, read now, before another component can put them out of step."""
        group = doc.spans.get(self._key) if self._key != "ents" else None
        scores = group.attrs.get("scores") if group is not None else None
        if scores is None or np.size(scores) != len(spans):
            return [_extension_score(span) if self.span_score else None for span in spans]
        values = np.ravel(np.asarray(scores, dtype=float)).tolist()  # Single labels come as (n, 1).
        return [score if 0 <= score <= 1 else None for score in values]

    def _recognizer(self) -> EntityRecognizer:
        """Looked up late: the pipeline is still being built when this component is made."""
        component = dict(self._nlp.components).get(self._annotator)
        if not isinstance(component, EntityRecognizer):
            raise SelectiveError(
                f"{self.name} runs a beam over {self._annotator}, which is no ner component of "
                "this pipeline. Calibrate again after renaming or removing a component."
            )
        return component


def _matches(ruler: EntityRuler | SpanRuler, doc: Doc) -> list[Span]:
    """Also those that it dropped for overlapping another span."""
    if not len(ruler):
        return []
    if isinstance(ruler, SpanRuler):
        return list(ruler.match(doc))
    # The key of a pattern with an id is its label, the separator and the id.
    return [
        Span(doc, start, end, doc.vocab.strings[key].split(ruler.ent_id_sep)[0])
        for key, start, end in ruler.match(doc)
    ]


def _extension_score(span: Span) -> float | None:
    """The extension's default, which a span that nobody scored has too, is no score."""
    if not Span.has_extension("score"):
        return None
    place: Any = ("._.", "score", span.start_char, span.end_char)
    getter: Any = Span.get_extension("score")[2]
    score = getter(span) if getter else span.doc.user_data.get(place)
    return float(score) if isinstance(score, Real) and 0 <= float(score) <= 1 else None
