"""Collect what a pipeline and its second opinions think of every word, in whole texts or pieces."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
from spacy.tokens import Doc
from spacy.util import minibatch

from ..core.header import Header
from ..core.words import WordEvidence
from ..io.docs import forgetting_words
from .doc_spans import DocSpans, label_joins
from .sentences import sentence_offsets
from .token_splits import fine_offsets
from .word_notes import word_offsets
from .word_scores import Reading, word_evidence

_OPINION = 0.99
"""The weight of a second opinion, whose entities are not always masked as the pipeline's are."""
_BATCH = 256


class WordReader:
    """Reads words with the annotators of `source`, and of each opinion, that its header records."""

    def __init__(
        self, source: DocSpans, header: Header, opinions: Sequence[tuple[DocSpans, Header]]
    ) -> None:
        self._source, self._header, self._opinions = source, header, opinions
        self._joins = cache(lambda labels: label_joins(labels, header))
        has_tagger = any(x.taggers for x in (source, *(other for other, _ in opinions)))
        self._offsets = fine_offsets if has_tagger else word_offsets

    def read(self, docs: Sequence[Doc], most: int | None) -> list[list[WordEvidence]]:
        """Return the evidence on each annotated Doc: on its several pieces, or on all of it."""
        pieces = self.in_pieces(docs, most)
        whole = iter(self._whole([doc for doc, cut in zip(docs, pieces, strict=True) if not cut]))
        return [cut or [next(whole)] for cut in pieces]

    def _whole(self, docs: Sequence[Doc]) -> list[WordEvidence]:
        """Return all the evidence on the words of Docs that the pipeline has annotated."""
        found = self._source.readings(docs, self._header)
        for other, header in self._opinions:
            with forgetting_words(other.nlp):
                theirs = other.readings(other.annotated([doc.text for doc in docs], header), header)
            found = [
                ours and more and [*ours, *(x._replace(weight=x.weight * _OPINION) for x in more)]
                for ours, more in zip(found, theirs, strict=True)
            ]
        return [*map(self._evidence, docs, found)]

    def at_a_glance(self, doc: Doc) -> WordEvidence:
        """Return the evidence that is on an annotated Doc already. No model runs."""
        return self._evidence(doc, self._source.readings([doc], self._header, twice=False)[0])

    def in_pieces(self, docs: Sequence[Doc], most: int | None) -> list[list[WordEvidence]]:
        """Return, for each Doc, the evidence on its pieces of at most `most` sentences.

        Each piece goes through the pipeline as a text of its own. A Doc that needs no cutting gets
        an empty list.
        """
        cuts = [_pieces(doc, most) if most else [] for doc in docs]
        read = self._each_piece([piece for cut in cuts for piece in cut])
        return [[*islice(read, len(cut))] for cut in cuts]

    def _each_piece(self, pieces: Sequence[tuple[int, str]]) -> Iterator[WordEvidence]:
        for batch in minibatch(pieces, size=_BATCH):
            docs = self._source.annotated([text for _, text in batch], self._header)
            for (start, _), found in zip(batch, self._whole(docs), strict=True):
                yield found._replace(offsets=found.offsets + start)

    def _evidence(self, doc: Doc, readings: Sequence[Reading] | None) -> WordEvidence:
        return word_evidence(doc, self._offsets(doc), readings, lambda x: self._joins(tuple(x)))


def _pieces(doc: Doc, most: int) -> list[tuple[int, str]]:
    """Return the start and text of even pieces of at most `most` sentences, if there are more."""
    if len(sentences := sentence_offsets(doc)) <= most:
        return []
    text, parts = doc.text, np.array_split(sentences, math.ceil(len(sentences) / most))
    return [(int(part[0, 0]), text[part[0, 0] : part[-1, 1]]) for part in parts]
