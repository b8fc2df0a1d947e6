"""Texts to the fields that `apply` adds, the same way in a server, for a file and on Ray."""

import contextlib
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from spacy.language import Language
from spacy.pipeline import EntityRecognizer
from spacy.tokens import Doc, Span

from ..core.errors import SelectiveError, warn
from ..data.docs import SEPARATOR, text_of, was_shortened
from ..data.examples import Example, texts_from
from ..pipeline.cats import SelectiveCats
from ..pipeline.classifier import SelectiveClassifier
from ..pipeline.spans import Verdict
from .observing import CHUNK, items_of
from .observing_spans import span_pipe
from .pipelines import Pipe, Pipeline, pipeline_of

_CHUNK_CHARS = 500_000
_locks: dict[int, threading.RLock] = {}
"""One for each vocabulary. The end of a memory zone frees its new words for every thread."""

Text = str | Span | Doc


def score(
    nlp: Language, rows: Iterable[Text | Sequence[Text]], *, component: str | None = None
) -> list[dict[str, Any]]:
    """The fields that `apply` adds, for each text or pair of texts, in order.

    Any number of threads may call this, and `nlp` keeps no word of the texts. While they do, no
    thread may use `nlp` in another way. With several selective components and no `component`, a
    record has the fields of all, the last one's winning, and each one's own under `selective`.
    """
    if not isinstance(nlp, Language):
        raise SelectiveError("score takes a loaded pipeline. Pass it spacy.load(FOLDER).")
    if isinstance(rows, Text | Mapping):
        raise SelectiveError("score takes a list of rows. For one, pass [text] or [(a, b)].")
    names = [component] if component else [k for k, v in nlp.pipeline if isinstance(v, Pipe)]
    pipelines = [pipeline_of(nlp, name or None, "This pipeline") for name in names or [""]]
    lock, records = _locks.setdefault(id(nlp.vocab), threading.RLock()), list[dict[str, Any]]()
    takes_pairs = any(pipeline.task == "pair" for pipeline in pipelines)
    for chunk in chunks_of(Example(0, {}, _sides(row, takes_pairs)) for row in rows):
        with lock:
            found = {own.pipe.name: _records(own, chunk) for own in pipelines}
        for parts in zip(*found.values(), strict=True):
            merged = {name: value for part in parts for name, value in part.items()}
            by_name = {"selective": dict(zip(found, parts, strict=True))} if len(parts) > 1 else {}
            records.append(merged | by_name)
    return records


def _sides(row: Text | Sequence[Text], takes_pairs: bool) -> tuple[str, ...]:
    sides = (
        list(row)
        if isinstance(row, Iterable) and not isinstance(row, Text | Mapping | bytes)
        else [row]
    )
    if len(sides) not in (1, 1 + takes_pairs):
        wanted = "two texts, like [(a, b), ...]" if takes_pairs else "one text each"
        raise SelectiveError(f"This pipeline takes rows of {wanted}, and one has {len(sides)}.")
    return tuple(text_of(side) for side in sides)


def _records(pipeline: Pipeline, chunk: Sequence[Example]) -> list[dict[str, Any]]:
    rows = [example.texts for example in chunk]
    if pipeline.task == "pair":
        rows = [texts_from(row, "pair") for row in rows]
    else:  # Beside a component for pairs, this one reads their Doc's whole text.
        rows = [(SEPARATOR.join(row),) for row in rows]
    return [as_written(pipeline, result) for result in results_of(pipeline, rows)]


def chunks_of(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Bounded in rows and in characters. The cuts depend on the rows alone."""
    chunk, size = [], 0
    for example in examples:
        chunk.append(example)
        size += sum(map(len, example.texts))
        if len(chunk) == CHUNK or size >= _CHUNK_CHARS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def results_of(pipeline: Pipeline, rows: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
    """One chunk. Nothing is kept from it, so a resumed run gives the very same digits."""
    pipe = pipeline.pipe
    if isinstance(pipe, SelectiveClassifier):
        if pipe._sts is not None:
            pipe._sts.forget()
        return [dict(judgement) for judgement in pipe._judge(items_of(pipeline, rows))]
    with _forgetting_words(pipeline.nlp):
        if isinstance(pipe, SelectiveCats):
            pipe._check_upstream()
            return [dict(judgement) for judgement in pipe._judge(items_of(pipeline, rows))]
        docs = list(pipeline.docs(rows))
        return [
            {"spans": _spans(verdicts), **({"truncated": True} if was_shortened(doc) else {})}
            for doc, verdicts in zip(docs, span_pipe(pipeline).predict(docs), strict=True)
        ]


@contextlib.contextmanager
def _forgetting_words(nlp: Language) -> Iterator[None]:
    """A memory zone that spares the labels which an `ner` takes on from earlier components."""
    labels: list[str] = []
    try:
        with nlp.memory_zone():
            try:
                yield
            finally:
                parts = [part for _, part in nlp.pipeline if isinstance(part, EntityRecognizer)]
                labels = [label for part in parts for label in part.labels]
    finally:
        for label in labels:
            nlp.vocab.strings.add(label)


def free_names(own: Collection[str], ours: Iterable[str]) -> dict[str, str]:
    """New names for those of the user's columns that have a name of ours."""
    names = {}
    for name in ours:
        if name in own:
            names[name] = f"input_{name}"
            while names[name] in own:
                names[name] = f"input_{names[name]}"
            warn(f"The input has a column {name} of its own, which is written as {names[name]}.")
    return names


def as_written(pipeline: Pipeline, result: dict[str, Any]) -> dict[str, Any]:
    """Without the spans that the pipeline is set to remove."""
    if pipeline.task == "spans" and span_pipe(pipeline)._settings.remove_abstained:
        return result | {"spans": [span for span in result["spans"] if not span["abstain"]]}
    return result


def _spans(verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    spans = [
        {
            "start": verdict.span.start_char,
            "end": verdict.span.end_char,
            "label": verdict.span.label_,
            "text": verdict.span.text,
            "annotator": verdict.annotator,
            "calibrated_conf": verdict.calibrated_conf,
            "abstain": verdict.abstain,
            "abstain_reason": verdict.abstain_reason,
        }
        for verdict in verdicts
    ]
    return sorted(spans, key=lambda span: (span["start"], span["end"]))
