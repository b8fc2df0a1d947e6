"""Score every word of a text for a mask, reading the text as the labelled rows were read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, cast

import numpy as np
from spacy.tokens import Doc
from spacy.vocab import Vocab

from ..calibration.words import WordCalibrator
from ..core.header import Header, Role
from ..core.numeric import Array
from ..core.progress import run_rows
from ..core.seen import SeenRows
from ..core.words import ScoredWords, WordEvidence
from ..datasets.dataset import Dataset, TextRow
from ..io.docs import forgetting_words, make_doc, was_shortened, whole_length
from ..promises.mask import Mask
from ..promises.operating_point import OperatingPoint
from ..sources.base import Source
from ..sources.doc_spans import DocSpans
from ..sources.mentions import at_every_mention
from ..sources.sentences import sentence_offsets
from ..sources.word_notes import spread
from ..sources.word_reader import WordReader
from .base import Context, Signal
from .span_opinion import SpanOpinion

ALONE = "word_scores_alone"
"""Among the wanted columns, this asks for `ScoredWords.alone`, which only a certificate needs."""
_SHARE_TO_FIT, _LEAST_DOCUMENTS, _MOST_DOCUMENTS, _LEAST_SPANS = 0.2, 15, 300, 50
_LATER_TARGETS = (0.95, 0.98, 0.99)
"""If no mask is asked for yet, the fit must not take documents that these targets would need."""
_SENTENCE_ROWS = 0.5
"""If this share of the rows is one sentence each, the others are cut too. A few long rows cannot
show that a mask holds for texts of their length."""
_USUAL = 0.9
"""Otherwise no text is read whole that is longer than this share of the rows."""


@dataclass(frozen=True)
class MaskScores(Signal):
    """The scores that a mask is cut from. They are for words, so it has no column to give.

    With its defaults it reads each text whole and fits nothing, as for a selector that lacks it.
    """

    kind = "mask_scores"
    sentences: int | None = None
    """The most sentences that are read together. A longer text is cut."""
    opinions: tuple[str, ...] = ()
    """The names of the second opinions that count."""
    calibrator: WordCalibrator | None = None
    fitted_on: SeenRows = field(default_factory=SeenRows)

    @classmethod
    def of(cls, header: Header) -> "MaskScores":
        """Return the one among the header's signals, or the default."""
        return next((signal for signal in header.signals if isinstance(signal, cls)), cls())

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        source, data, point = cast(DocSpans, context.source), context.labelled, context.point
        if data is None:
            return []
        # A second opinion is saved with the pipeline, which is not worth it without a mask.
        opinions = context.offered_of(SpanOpinion) if not point or point.min_recall else []
        signal = cls(opinions=tuple(x.name for x in opinions)).for_rows(data, source)
        header = replace(source.header(), signals=tuple(opinions))
        if source.scores_words and (opinions or source.noting(header)):
            rows = data.take(_rows_to_fit(data, point or OperatingPoint(), source.labels))
            signal = signal._fitted(rows, source, header)  # noqa: SLF001
        return [signal]

    @property
    def roles(self) -> Mapping[str, Role]:
        return {self.kind: Role.WORDS}

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.opinions

    def for_rows(self, data: Dataset, source: Source) -> Self:
        """Return a copy that reads no more sentences together than usual rows of `data` have."""
        with forgetting_words(source.nlp):
            counts = np.array(
                [len(sentence_offsets(make_doc(source.nlp, x))) for (x,) in data.texts]
            )
        most = 1 if (counts <= 1).mean() >= _SENTENCE_ROWS else int(np.quantile(counts, _USUAL))
        return replace(self, sentences=min(most, self.sentences or most))

    def was_fitted_on(self, data: Dataset) -> Array:
        """Return a mask of the rows that were fitted on, or whose document mostly was."""
        group = np.unique(data.groups, return_inverse=True)[1]
        found = self.fitted_on.find(data.keys)
        # A saved filter also says yes to some other rows, so one row does not decide for many.
        hits = np.bincount(group, found) / np.bincount(group)
        return np.asarray(found | (hits[group] >= 0.5))

    def words(
        self, docs: Sequence[Doc], source: DocSpans, header: Header, *, alone: bool = False
    ) -> list[ScoredWords]:
        """Return the scored words of Docs that the components before `source` have annotated."""
        reader = WordReader(source, header, self._opinions(header))
        pieces = reader.read(docs, self.sentences)
        found = [self._scored(doc, cut, reader) for doc, cut in zip(docs, pieces, strict=True)]
        if not alone:
            return found
        sentences = pieces if self.sentences == 1 else reader.in_pieces(docs, 1)
        return [
            words._replace(alone=_joined(words.offsets, cut, partial(self._shared, doc.vocab)))
            if len(cut) > 1
            else words
            for doc, words, cut in zip(docs, found, sentences, strict=True)
        ]

    def _scored(self, doc: Doc, pieces: Sequence[WordEvidence], reader: WordReader) -> ScoredWords:
        if len(pieces) > 1:  # What is always masked stays so, even if only the whole text shows it.
            whole = reader.at_a_glance(doc)
            always = whole.scores * (whole.scores[:, -1:] >= 1)
            scores = np.maximum(_joined(whole.offsets, pieces, self._scores), always)
            scores = at_every_mention(whole.words, scores, doc.vocab)
        else:
            (whole,) = pieces
            scores = self._shared(doc.vocab, whole)
        is_read = all(x.is_read for x in (whole, *pieces)) and not was_shortened(doc)
        return ScoredWords(whole.offsets, scores, whole_length(doc), is_read)

    def _scores(self, text: WordEvidence) -> Array:
        if self.calibrator is None or not (text.is_read and text.words):
            return text.scores
        return self.calibrator.scores(text)

    def _shared(self, vocab: Vocab, text: WordEvidence) -> Array:
        return at_every_mention(text.words, self._scores(text), vocab)

    def _opinions(self, header: Header) -> list[tuple[DocSpans, Header]]:
        opinions = [x for x in header.signals if isinstance(x, SpanOpinion)]
        return [(cast(DocSpans, x.source), x.header) for x in opinions if x.name in self.opinions]

    def _fitted(self, rows: Dataset, source: DocSpans, header: Header) -> Self:
        """Return a copy with a calibrator fitted on `rows`, unless they have too few gold spans."""
        documents = len(np.unique(rows.groups[rows.have_spans(None)])) if len(rows) else 0
        if documents < _LEAST_DOCUMENTS or sum(len(x.spans) for x in rows.examples) < _LEAST_SPANS:
            return self
        reader, texts, in_span = WordReader(source, header, self._opinions(header)), [], []

        def read(chunk: list[TextRow]) -> None:
            with forgetting_words(source.nlp):
                docs = source.batch(source.nlp, [row.texts for row in chunk]).docs
                pieces = reader.read(docs, self.sentences)
            for row, cut in zip(chunk, pieces, strict=True):
                gold = np.array([span[:2] for span in row.spans], dtype=np.int64).reshape(-1, 2)
                for text in (x for x in cut if x.is_read and x.words):
                    texts.append(text)
                    in_span.append(spread(text.offsets, gold, np.ones(len(gold))) > 0)

        run_rows("Learning the words' scores", rows.examples, read, lambda row: row.texts)
        calibrator = WordCalibrator.fit(texts, in_span)
        return replace(self, calibrator=calibrator, fitted_on=SeenRows().adding(rows.keys))


def reading_as(data: Dataset, header: Header, source: Source) -> Header:
    """Return `header` with a mask that reads texts as `data` has them, to be certified on those."""
    others = [signal for signal in header.signals if not isinstance(signal, MaskScores)]
    return replace(header, signals=(*others, MaskScores.of(header).for_rows(data, source)))


def _joined(
    offsets: Array, pieces: Sequence[WordEvidence], score: Callable[[WordEvidence], Array]
) -> Array:
    """Return the scores of the words at `offsets`, from those that `score` gives each piece."""
    places = np.concatenate([piece.offsets for piece in pieces])
    return spread(offsets, places, np.concatenate([*map(score, pieces)]))


def _rows_to_fit(data: Dataset, point: OperatingPoint, labels: Sequence[str]) -> Array:
    """Return a mask of the rows of some random documents, or of none if a promise needs them."""
    usable = ~data.is_uncertain & np.array([not row.unannotated for row in data.examples])
    groups = np.random.default_rng(0).permutation(np.unique(data.groups[usable]))
    count = min(int(len(groups) * _SHARE_TO_FIT), _MOST_DOCUMENTS)
    is_taken = usable & np.isin(data.groups, groups[:count])
    masks = [x for kind in point.promises(labels) for x in kind if isinstance(x, Mask)]
    delta = point.chance / max(len(masks), 1)
    for mask in masks or map(Mask, _LATER_TARGETS):
        counted = ~data.is_uncertain & data.have_spans(mask.label)
        before, after = (len(np.unique(data.groups[x])) for x in (counted, counted & ~is_taken))
        if after < mask.rows_needed(delta) <= before:
            return np.zeros(len(data), dtype=bool)
    return np.asarray(is_taken)
