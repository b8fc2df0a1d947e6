"""Running a pipeline on texts with gold spans, and comparing its spans with them by characters."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from spacy.util import minibatch

from ..core.errors import SelectiveError, listed, warn
from ..core.labels import LabelMap, label_key, match_labels
from ..core.numeric import Array
from ..core.progress import progress
from ..core.table import Header, SignalTable
from ..data.examples import Dataset
from ..pipeline.spans import SelectiveSpans, label_positions
from ..signals.spans import vector_width
from .pipelines import Pipeline

_CHUNK = 128


@dataclass(frozen=True)
class ObservedSpans:
    table: SignalTable
    rows: Array
    """For each span in the table, the position of its text in the data set."""
    offsets: Array
    """(n, 2), in characters."""
    unjudged: Counter[str]
    gold_counts: Array
    """(texts, labels): how many gold spans each text has."""


def span_pipe(pipeline: Pipeline) -> SelectiveSpans:
    assert isinstance(pipeline.pipe, SelectiveSpans)
    return pipeline.pipe


def span_header(pipeline: Pipeline, data: Dataset, renames: LabelMap, *, beam: bool) -> Header:
    """For calibrating on `data`, whose labels are the ones that can be judged."""
    pipe = span_pipe(pipeline)
    names = sorted({span.label for example in data.examples for span in example.spans})
    labels = tuple({label_key(name): name for name in reversed(names)}.values())[::-1]
    settings = {
        "spans": pipe._settings.spans,
        "renames": dict(renames.model),
        "beam": beam,
        "vector_width": vector_width(next(pipeline.docs([["A text."]]))),
    }
    return pipe._stamped(Header("spans", labels, "", settings=settings))


def observe_spans(
    pipeline: Pipeline, data: Dataset, header: Header, signals: Collection[str]
) -> ObservedSpans:
    pipe = span_pipe(pipeline)
    gold, gold_counts = _gold(data, header)
    tables, unjudged = [], Counter[str]()
    found: list[tuple[int, int, int]] = []
    with progress(f"Scoring {data.name}", len(data)) as advance:
        for chunk in minibatch(range(len(data)), size=_CHUNK):
            docs = list(pipeline.docs(data.examples[at].texts for at in chunk))
            seen = pipe._observe(pipe._proposals(docs), header, signals)
            tables.append(seen.table)
            found += [(chunk[p.doc], p.span.start_char, p.span.end_char) for p in seen.judged]
            unjudged.update(p.span.label_ for p in seen.unjudged)
            advance(len(chunk))
    if not found:
        raise SelectiveError(_nothing_proposed(pipeline, data, header, unjudged))
    table, places = SignalTable.join(tables), np.array(found)
    # Where the same characters have several gold labels, the one that was proposed counts.
    labels = [
        own if own in gold.get(place, ()) else min(gold.get(place, ()), default=-1)
        for place, own in zip(found, table.predicted.tolist(), strict=True)
    ]
    table = replace(
        table,
        gold=np.array(labels),
        correct=table.predicted == labels,
        keys=data.keys[places[:, 0]],
        groups=data.groups[places[:, 0]],
        omissions=data.omissions,
    )
    return ObservedSpans(table, places[:, 0], places[:, 1:], unjudged, gold_counts)


def _gold(data: Dataset, header: Header) -> tuple[dict[tuple[int, int, int], set[int]], Array]:
    names = {span.label for example in data.examples for span in example.spans}
    # Gold that --label-map has already renamed is matched as it is; other gold as at calibration.
    direct = {name: at for name, at in match_labels(names, header.labels).items() if at is not None}
    positions = label_positions(names, header) | direct
    if unknown := sorted(names - set(positions)):
        warn(
            f"{data.name} has spans labelled {listed(unknown)}, which the pipeline was not "
            "calibrated for. They are left out, from recall too, unless --label-map renames them."
        )
    gold: dict[tuple[int, int, int], set[int]] = {}
    counts = np.zeros((len(data), len(header.labels)), dtype=np.int64)
    for row, example in enumerate(data.examples):
        for start, end, label in example.spans:
            if label in positions:
                gold.setdefault((row, start, end), set()).add(positions[label])
                counts[row, positions[label]] += 1
    return gold, counts


def _nothing_proposed(
    pipeline: Pipeline, data: Dataset, header: Header, unjudged: Counter[str]
) -> str:
    where = f"{data.name}, {data.unit}s {data.examples[0].line} to {data.examples[-1].line}"
    if unjudged:
        return (
            f"{where}: the pipeline proposes {listed(unjudged)}, and the gold labels are "
            f"{listed(header.labels)}. Join them with --label-map FROM=TO."
        )
    return (
        f"{where}: {pipeline.source} proposes no spans in {header.settings['spans']}. Check "
        "--spans, and that the pipeline is meant for these texts."
    )
