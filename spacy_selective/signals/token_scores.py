"""Summarise a model's word probabilities for a span, and for the words around it.

Stored selectors depend on each definition: give a changed column a new name.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from spacy.tokens import Span

from ..core.header import Role
from ..core.numeric import Array, logit
from ..sources.base import Predictions, Source
from ..sources.doc_spans import DocSpans, label_joins
from ..sources.word_notes import Notes, notes_of, overlapping
from .base import Context, Signal

_VIEWS = (
    *("own_label_least", "own_label_mean", "other_label_most", "any_label_least"),
    *("word_before", "word_after", "goes_on_first", "goes_on_least", "goes_on_after", "whole"),
)
_MOST_LABELS = 24
_MARGIN = 1e-5


def view_names(prefix: str, labels: Sequence[str]) -> list[str]:
    """Return the name of each column of `span_views` for these `labels`, each with `prefix`."""
    by_label = [f"label_{label}" for label in labels if len(labels) <= _MOST_LABELS]
    return [f"{prefix}:{name}" for name in (*_VIEWS, *by_label)]


def span_views(
    spans: Sequence[tuple[Notes | None, int, int]], labels: Sequence[str], found: Predictions
) -> Array:
    """Summarise the word probabilities of each span, as (spans, columns) log-odds.

    `spans` has the notes, start character and end character for each prediction in `found`, and
    `labels` are those of the notes. `view_names` names the columns. A span without notes, or
    without a word in them, counts as having probability 0 throughout.
    """
    label_masks = label_joins(labels, found.table.header).T[found.table.predicted]
    values = np.zeros((len(spans), len(_VIEWS) + len(labels)))
    for row, (notes, start, end), is_its_label in zip(values, spans, label_masks, strict=True):
        if notes is None:
            continue
        (first,), (last,) = overlapping(notes.offsets, np.array([[start, end]]))
        if first == last:
            continue
        inside, goes_on = notes.inside[first:last], notes.goes_on[first : last + 1]
        same, count = inside @ is_its_label, last - first
        before, after = (notes.inside[max(i, 0) : i + 1].sum() for i in (first - 1, last))
        opens, holds = goes_on[0], goes_on[1:count].min(initial=1)
        runs_on = goes_on[count:].sum()
        whole = same.prod() * holds * (1 - runs_on) * (1 - opens * min(before, 1))
        least = inside.sum(axis=1).min()
        row[: len(_VIEWS)] = (
            *(same.min(), same.mean(), (inside @ ~is_its_label).max(), least),
            *(before, after, opens, holds, runs_on, whole),
        )
        row[len(_VIEWS) :] = inside.mean(axis=0)
    return logit(values, margin=_MARGIN)[:, : len(view_names("", labels))]


@dataclass(frozen=True)
class TokenScores(Signal):
    """The word probabilities of a token classifier in the pipeline, summarised for each span.

    Every span gets them, whichever annotator proposed it.
    """

    kind = "token_scores"
    annotator: str
    labels: tuple[str, ...]

    @classmethod
    def offer(cls, context: Context) -> list[Self]:
        taggers = cast(DocSpans, context.source).taggers
        return [cls(tagger.name, tagger.labels) for tagger in taggers]

    @property
    def roles(self) -> Mapping[str, Role]:
        return dict.fromkeys(view_names(self.annotator, self.labels), Role.GENERAL)

    def topic(self, column: str) -> str:
        is_around = column.endswith(("before", "after", "first"))
        return f"the model's scores for {'the words around it' if is_around else 'its words'}"

    def columns(
        self, found: Predictions, wanted: Collection[str], source: Source
    ) -> dict[str, Array]:
        key, spans = str(source.request.spans), list[Span](span for (span,) in found.subjects)
        places = [(notes_of(s.doc, key, self.annotator), s.start_char, s.end_char) for s in spans]
        values = span_views(places, self.labels, found)
        return {k: v for k, v in zip(self.roles, values.T, strict=True) if k in wanted}
