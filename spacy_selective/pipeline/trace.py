"""Note which component added each span, and the score that this component gave it."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import EntityRecognizer, EntityRuler, SpanRuler
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from ..core.errors import SelectiveError
from ..sources.configs import TraceConfig
from ..sources.origins import Key, Origin, key_of, note_origins, origin_of, origins, spans_in
from ..sources.word_notes import span_notes, write_notes
from .beam import beam_scores
from .ner_words import word_notes


class SelectiveTrace:
    """Credit the component `annotator` with the spans that are new, as `selective_trace`.

    It runs right after that component, and reads the span group `spans`, or `doc.ents` for "ents".
    With `beam`, the annotator is an `ner`, and a beam search scores each of its entities. With
    `span_score`, a span's `_.score` counts as the annotator's score. `by_moves` says how an `ner`
    scores words, as in `word_notes`.
    """

    def __init__(self, nlp: Language, name: str, config: TraceConfig) -> None:
        self.name, self._nlp, self._annotator, self._key = name, nlp, config.annotator, config.spans
        self.beam, self.span_score, self.by_moves = config.beam, config.span_score, config.by_moves
        self.notes_words = False
        """Whether the `ner` also scores every word. `DocSpans` switches it on for a mask."""
        self.notes_matches = False
        """Whether all of a ruler's matches are noted, which a mask also needs."""

    def __call__(self, doc: Doc) -> Doc:
        """Note the origins of one Doc's spans in its `user_data`, and return the Doc."""
        self._note([doc])
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Note the origins of the Docs' spans in batches, and yield the Docs."""
        for docs in minibatch(stream, size=batch_size):
            self._note(docs)
            yield from docs

    def _note(self, docs: Sequence[Doc]) -> None:
        notes, jobs = [], []
        for doc in docs:
            before, spans = origins(doc, self._key), spans_in(doc, self._key)
            now: dict[Key, Origin] = {}
            new, old = list[Span](), list[Span]()
            for span, score in zip(spans, self._annotator_scores(doc, spans), strict=True):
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
            of_words = word_notes(self._recognizer(), docs, self.by_moves)
            for doc, noted in zip(docs, of_words, strict=True):
                write_notes(doc, self._key, self._annotator, noted)
        ruler = dict(self._nlp.components).get(self._annotator) if self.notes_matches else None
        if isinstance(ruler, EntityRuler | SpanRuler):
            for doc, new, _ in jobs:
                matched = span_notes([(span, 1.0) for span in (*new, *_matches(ruler, doc))])
                write_notes(doc, self._key, self._annotator, matched)

    def _annotator_scores(self, doc: Doc, spans: Sequence[Span]) -> Sequence[float | None]:
        """Return each span's score from spancat or from `_.score`, or None where it has none.

        spancat's are read at once, before another component can put them out of step with the
        spans.
        """
        group = doc.spans.get(self._key) if self._key != "ents" else None
        scores = group.attrs.get("scores") if group is not None else None
        if scores is None or np.size(scores) != len(spans):
            return [_extension_score(span) if self.span_score else None for span in spans]
        values = np.ravel(np.asarray(scores, dtype=float)).tolist()  # Single labels come as (n, 1).
        return [score if 0 <= score <= 1 else None for score in values]

    def _recognizer(self) -> EntityRecognizer:
        """Return the traced `ner`, which may not yet be in the pipeline when this one is made."""
        component = dict(self._nlp.components).get(self._annotator)
        if not isinstance(component, EntityRecognizer):
            raise SelectiveError(
                f"{self.name} runs a beam over {self._annotator}, which is no ner component of "
                "this pipeline. Calibrate again after renaming or removing a component."
            )
        return component


def _matches(ruler: EntityRuler | SpanRuler, doc: Doc) -> list[Span]:
    """Return all of the ruler's matches, including those that it dropped for an overlap."""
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
    """Return `span._.score` if it is a probability, ignoring the extension's default value."""
    if not Span.has_extension("score"):
        return None
    place: Any = ("._.", "score", span.start_char, span.end_char)
    getter: Any = Span.get_extension("score")[2]
    score = getter(span) if getter else span.doc.user_data.get(place)
    return float(score) if isinstance(score, Real) and 0 <= float(score) <= 1 else None
