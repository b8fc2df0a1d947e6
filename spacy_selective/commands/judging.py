"""One labelled file under a pipeline: the outcome of every prediction, and its worst mistakes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..calibration.spans import ANNOTATOR
from ..core.numeric import Array
from ..core.table import SignalTable
from ..data.examples import Dataset
from ..evaluation.report import Case
from ..evaluation.summary import Outcomes
from ..pipeline.render import render_stretch
from ..pipeline.trace import spans_in
from .observing import classifier_of, observe
from .observing_spans import observe_spans, span_pipe
from .pipelines import Pipeline
from .threshold import require_selector

SHOWN = 15
_CONTEXT_TOKENS = 20


@dataclass(frozen=True)
class Judged:
    data: Dataset
    table: SignalTable
    outcomes: Outcomes
    rows: Array
    """For each outcome, its position in `data`."""
    facets: dict[str, Array]
    """For each outcome, its predicted label and, for spans, its annotator."""
    mistakes: Sequence[Case]
    gold_counts: Array | None = None
    unjudged: Counter[str] = field(default_factory=Counter)


def judge_rows(pipeline: Pipeline, data: Dataset, name: str) -> Judged:
    pipe, observed = classifier_of(pipeline), observe(pipeline, data, None)
    table, labels = observed.table, observed.table.header.labels
    confidence, data = pipe._confidence(table), data.among(labels)
    counted = np.setdiff1d(np.arange(len(data)), observed.unknown)

    def spread(values: Array, otherwise: object) -> Array:
        full = np.full(len(data), otherwise, dtype=values.dtype)
        full[observed.rows] = values
        return full[counted]

    outcomes = Outcomes(
        spread(confidence, np.nan),
        spread(table.maxprob, np.nan),
        spread(table.correct, False),
        spread(pipe._policy.accepts(confidence, table.predicted, labels), False),
        data.groups[counted],
    )
    mistakes = []
    for at in _worst(confidence, table.correct):
        example = data.examples[observed.rows[at]]
        where, predicted = f"{name}, {data.unit} {example.line}", labels[table.predicted[at]]
        gold = example.label or f"not {predicted}"
        mistakes.append(Case(where, example.texts, predicted, gold, confidence[at]))
    facets = {"labels": spread(np.array(labels, dtype=object)[table.predicted], None)}
    return Judged(data, table, outcomes, counted, facets, mistakes)


def judge_spans(pipeline: Pipeline, data: Dataset, name: str) -> Judged:
    pipe, selector = span_pipe(pipeline), require_selector(pipeline)
    observed = observe_spans(pipeline, data, selector.header, selector.widths)
    table, labels = observed.table, selector.header.labels
    confidence = selector.estimator.confidence(table)
    assert selector.baseline is not None
    answered = pipe._policy.accepts(confidence, table.predicted, labels)
    baseline = selector.baseline.confidence(table)
    outcomes = Outcomes(confidence, baseline, table.correct, answered, table.groups)
    worst, mistakes, pictures = _worst(confidence, table.correct), [], dict[int, str]()
    for row in np.unique(observed.rows[worst]):  # A long text often holds many of them.
        inside = worst[observed.rows[worst] == row]
        rendered = _rendered(pipeline, data.examples[row].texts[0], observed.offsets[inside])
        pictures.update(zip(inside, rendered, strict=True))
    for at in worst:
        example, (start, end) = data.examples[observed.rows[at]], observed.offsets[at].tolist()
        text = example.texts[0]
        near = [s for s in example.spans if s.start < end and start < s.end]
        gold = ", ".join(f"{text[s.start : s.end]} ({s.label})" for s in near) or "nothing"
        predicted = f"{text[start:end]} ({labels[table.predicted[at]]})"
        where = f"{name}, {data.unit} {example.line}"
        mistakes.append(Case(where, (), predicted, gold, confidence[at], pictures[at]))
    facets = {
        "labels": np.array(labels, dtype=object)[table.predicted],
        "annotators": table.columns[ANNOTATOR],
    }
    return Judged(
        data,
        table,
        outcomes,
        observed.rows,
        facets,
        mistakes,
        observed.gold_counts,
        observed.unjudged,
    )


def _worst(confidence: Array, correct: Array) -> Array:
    wrong = np.flatnonzero(~correct)
    return np.asarray(wrong[np.argsort(-confidence[wrong], kind="stable")[:SHOWN]])


def _rendered(pipeline: Pipeline, text: str, offsets: Array) -> Iterator[str]:
    """The surroundings of each span at these (n, 2) character offsets, from one run on the text."""
    pipe, doc = span_pipe(pipeline), next(pipeline.docs([[text]]))
    spans = spans_in(doc, pipe._settings.spans)  # Taken first, since judging may remove some.
    pipe(doc)
    for start, end in offsets.tolist():
        mistake = doc.char_span(start, end, alignment_mode="expand")
        assert mistake is not None
        stretch = doc[max(mistake.start - _CONTEXT_TOKENS, 0) : mistake.end + _CONTEXT_TOKENS]
        yield render_stretch(stretch, spans) if len(stretch.text) < 3000 else ""
