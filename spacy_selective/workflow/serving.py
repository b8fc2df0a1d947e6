"""Texts to the fields that `apply` adds, the same way in one process and on Ray."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from ..core.errors import warn
from ..data.examples import Example
from ..pipeline.cats import SelectiveCats
from ..pipeline.classifier import SelectiveClassifier
from ..pipeline.spans import Verdict
from ..signals.pairs import was_shortened
from .observing import CHUNK, items_of
from .observing_spans import span_pipe
from .pipelines import Pipeline

_CHUNK_CHARS = 500_000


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
    with pipeline.nlp.memory_zone():
        if isinstance(pipe, SelectiveCats):
            return [dict(judgement) for judgement in pipe._judge(items_of(pipeline, rows))]
        docs = list(pipeline.docs(rows))
        return [
            {"spans": _spans(verdicts), **({"truncated": True} if was_shortened(doc) else {})}
            for doc, verdicts in zip(docs, span_pipe(pipeline).predict(docs), strict=True)
        ]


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
