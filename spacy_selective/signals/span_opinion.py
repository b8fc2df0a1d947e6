"""Use what another pipeline or token classifier finds in the same text as a signal for spans."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from spacy.tokens import Doc

from ..core.header import Header, Role
from ..core.labels import LabelMap
from ..core.numeric import Array, logit
from ..io.docs import forgetting_words
from ..sources.abilities import switch_word_scores
from ..sources.base import Predictions, Source
from ..sources.doc_spans import DocSpans, label_joins, label_positions
from ..sources.origins import key_of, origins, spans_in
from ..sources.word_notes import Notes, spread, views, word_offsets
from .base import Context
from .second_opinion import SecondOpinion
from .token_scores import span_views, view_names

_MATCHES = ("same_place", "same_span", "same_span_score")


@dataclass(frozen=True)
class SpanOpinion(SecondOpinion):
    """Another model's word probabilities for each span, and whether it proposes that span too.

    `header` has the other model's labels, which need not be ours.
    """

    kind = "span_opinion"

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        return [
            cls(number, model, source.name, source.header(), None, False, source)
            for number, (model, source) in enumerate(context.opinions.items(), start=1)
        ]

    @property
    def roles(self) -> Mapping[str, Role]:
        """Its columns, and its own name, by which the scores of a mask say that they need it."""
        return dict.fromkeys(self._names, Role.GENERAL) | {self.name: Role.INPUT}

    @property
    def _names(self) -> list[str]:
        return [*view_names(self.name, self.header.labels), *(f"{self.name}:{x}" for x in _MATCHES)]

    def _restored(self, source: Source) -> Source:
        source.adopt_labels(self.header.labels, LabelMap.parse(None), self.cost)
        cast(DocSpans, source).trace_as(self.header)
        switch_word_scores(source, True)
        return source

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        spans, other = [span for (span,) in found.subjects], cast(DocSpans, self.source)
        ours, key = {id(span.doc): span.doc for span in spans}, other.settings.spans
        with forgetting_words(other.nlp):
            docs = other.batch(other.nlp, [[doc.text] for doc in ours.values()]).docs
            notes: dict[int, Notes] = {}
            proposed: dict[tuple[int, int, int], dict[str, float]] = {}
            for doc_id, doc in zip(ours, docs, strict=True):
                notes[doc_id], known = _merged(doc, other, self.header), origins(doc, key)
                for start, end, label in map(key_of, spans_in(doc, key)):
                    score = getattr(known.get((start, end, label)), "score", None)
                    scores = proposed.setdefault((doc_id, start, end), {})
                    scores[label] = 1 if score is None else score
        places = [(id(span.doc), span.start_char, span.end_char) for span in spans]
        positions = label_positions(
            {label for scores in proposed.values() for label in scores}, found.table.header
        )
        matches = []
        for place, label in zip(places, found.table.predicted, strict=True):
            same = [v for k, v in proposed.get(place, {}).items() if positions.get(k) == label]
            matches.append((place in proposed, bool(same), max(same, default=0)))
        matched = np.array(matches, dtype=np.float64)
        matched[:, -1] = logit(matched[:, -1], margin=1e-4)
        noted = [(notes[doc_id], start, end) for doc_id, start, end in places]
        viewed = span_views(noted, self.header.labels, found)
        columns = zip(self._names, np.c_[viewed, matched].T, strict=True)
        return {name: column for name, column in columns if name in wanted}


def _merged(doc: Doc, source: DocSpans, header: Header) -> Notes:
    """Return notes with the highest probabilities that any of the source's annotators gives."""
    words, labels = word_offsets(doc), source.labels
    all_notes: Sequence[Notes] = views(doc, source.settings.spans, source.noting(header)) or ()
    inside, goes_on = np.zeros((len(words), len(labels))), np.zeros(len(words))
    for notes in all_notes:
        inside = np.maximum(
            inside, spread(words, notes.offsets, notes.inside @ label_joins(notes.labels, header))
        )
        goes_on = np.maximum(goes_on, spread(words, notes.offsets, notes.goes_on))
    return Notes(labels, words, inside, goes_on)
