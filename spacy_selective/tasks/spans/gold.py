"""Reads gold spans, and lines them up with proposed ones."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import SelectiveError, listed, warn
from ...core.header import Header, Request
from ...core.labels import match_labels
from ...core.numeric import Array
from ...core.table import Omissions, SignalTable
from ...datasets.dataset import Dataset
from ...datasets.span_examples import read_gold_spans
from ...io.rows import Reader
from ...sources.doc_spans import label_positions
from ..gold import GoldReader, with_other_labels


class SpanGold(GoldReader):
    """Reads the gold spans of each text."""

    def read(self, reader: Reader, data: Any, request: Request, split_by: str | None) -> Dataset:
        return read_gold_spans(reader, data, str(request.spans), split_by)

    def presence(self, data: Dataset, header: Header) -> tuple[list[str], Array]:
        """Take a text to have a label if any of its gold spans has it."""
        known = gold_positions(data.label_names, header)
        labels = with_other_labels(header.labels, data.label_names - set(known))
        others = match_labels(data.label_names, labels).items()
        positions = {name: n for name, n in others if n is not None} | known
        truth = np.zeros((len(data), len(labels)))
        for row, example in zip(truth, data.examples, strict=True):
            row[:] = np.nan if example.unannotated else 0
            row[[positions[span.label] for span in example.spans]] = 1
        return labels, truth


def gold_positions(names: Collection[str], header: Header) -> dict[str, int]:
    """Return the position in `header` of each of the gold labels `names` that has one.

    Gold that --label-map has renamed is matched as it is, and other gold as at calibration.
    """
    direct = {name: n for name, n in match_labels(names, header.labels).items() if n is not None}
    return label_positions(names, header) | direct


def gold_by_place(
    data: Dataset, header: Header
) -> tuple[Mapping[tuple[int, ...], set[int]], Array]:
    """Return the gold labels of `data` by row, start and end, and their (rows, labels) counts."""
    names = data.label_names
    positions = gold_positions(names, header)
    if unknown := sorted(names - set(positions)):
        warn(
            f"{data.name} has spans labelled {listed(unknown)}, which the pipeline was not "
            "calibrated for. They are left out, from recall too, unless --label-map renames them. "
            "Only a mask for all labels counts them."
        )
    gold: dict[tuple[int, ...], set[int]] = defaultdict(set)
    counts = np.zeros((len(data), len(header.labels)), dtype=np.int64)
    for row, example in enumerate(data.examples):
        for start, end, label in example.spans:
            if label in positions:
                gold[row, start, end].add(positions[label])
                counts[row, positions[label]] += 1
    return gold, counts


def only_annotated(table: SignalTable, data: Dataset) -> SignalTable:
    """Return `table` without the spans of which `data` does not say whether they are right."""
    if not any(example.unannotated for example in data.examples):
        return table
    is_known, header = table.gold >= 0, table.header
    names = gold_positions(data.label_names, header)
    spans = [
        *zip(table.keys.tolist(), *table.offsets.T.tolist(), table.predicted.tolist(), strict=True)
    ]
    for n, (row, (_, start, end, label)) in enumerate(zip(table.rows, spans, strict=True)):
        example = data.examples[row]
        is_known[n] |= not any(a < end and start < b for a, b in example.unannotated) or any(
            (span.start, span.end, names.get(span.label)) == (start, end, label)
            for span in example.refuted
        )
    if not is_known.any():
        raise SelectiveError(f"{data.name} says nothing of any span that the pipeline proposes.")
    # Yes/no rows bring a text once for each of its spans.
    judged = {span for span, known in zip(spans, is_known, strict=True) if known}
    lost = {span for span, hard in zip(spans, table.is_uncertain, strict=True) if not hard} - judged
    bias = None
    if lost:
        warn(f"{data.name}: {len(lost)} spans are not judged, as their text is not annotated.")
        bias = (
            f"{data.name} is annotated only in part, so its judged spans are no random sample. "
            "Annotate whole texts."
        )
    return replace(table.take(is_known), omissions=table.omissions + Omissions(bias=bias))
