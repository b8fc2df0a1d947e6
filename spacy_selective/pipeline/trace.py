"""`selective_trace`: notes which component added each span, and that component's own score."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.pipeline import EntityRecognizer
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from ..core.errors import SelectiveError
from ..signals.beam import beam_scores

Key = tuple[int, int, str]
"""Character offsets, which retokenising leaves alone, and the label."""


class Origin(NamedTuple):
    annotator: str
    pattern: str
    score: float | None


def spans_in(doc: Doc, key: str) -> list[Span]:
    return list(doc.ents if key == "ents" else doc.spans.get(key, ()))


def proposes_spans(config: Mapping[str, Any], key: str) -> bool | None:
    """Whether a component with this config adds spans to `key`, or None if its kind is unknown."""
    if config["factory"] in ("ner", "beam_ner", "entity_ruler", "future_entity_ruler"):
        return key == "ents"
    if config["factory"] in ("spancat", "spancat_singlelabel", "span_ruler"):
        return bool(config.get("annotate_ents") if key == "ents" else config["spans_key"] == key)
    return None


def key_of(span: Span) -> Key:
    return span.start_char, span.end_char, span.label_


def origins(doc: Doc, key: str) -> dict[Key, Origin]:
    notes = doc.user_data.get(f"selective_trace:{key}", ())
    return {(note[0], note[1], note[2]): Origin(*note[3:]) for note in notes}


def origin_of(span: Span, component: str, score: float | None = None) -> Origin:
    """Each pattern id is an annotator of its own."""
    return Origin(f"{component}:{span.id_}" if span.id_ else component, span.id_, score)


class SelectiveTrace:
    def __init__(self, nlp: Language, name: str, annotator: str, key: str, beam: bool) -> None:
        self.name, self._nlp, self._annotator, self._key = name, nlp, annotator, key
        self._beam = beam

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
            for span, score in zip(spans, self._own_scores(doc, len(spans)), strict=True):
                key = key_of(span)
                known = key in before and span.id_ in ("", before[key].pattern)
                now.setdefault(
                    key, before[key] if known else origin_of(span, self._annotator, score)
                )
                (old if known else new).append(span)
            notes.append(now)
            jobs.append((doc, new, old))
        if self._beam and any(new for _, new, _ in jobs):
            scored = beam_scores(self._recognizer(), jobs)
            for now, (_, new, _), scores in zip(notes, jobs, scored, strict=True):
                for key, score in zip(map(key_of, new), scores, strict=True):
                    now[key] = now[key]._replace(score=score)
        for doc, now in zip(docs, notes, strict=True):
            rows = [(*key, *origin) for key, origin in now.items()]
            doc.user_data[f"selective_trace:{self._key}"] = rows

    def _own_scores(self, doc: Doc, count: int) -> Sequence[float | None]:
        """spancat's, read now, before another component can put them out of step."""
        group = doc.spans.get(self._key) if self._key != "ents" else None
        scores = group.attrs.get("scores") if group is not None else None
        if scores is None or np.size(scores) != count:
            return [None] * count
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
