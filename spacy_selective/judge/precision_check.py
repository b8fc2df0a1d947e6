"""Allow lower numeric precision only where the held-out rows show that it changes little."""

from dataclasses import dataclass, replace

import numpy as np

from ..calibration.closeness import is_close, margin_for
from ..core.errors import SelectiveError, warn
from ..core.header import Header
from ..core.numeric import softmax
from ..core.progress import run_rows
from ..core.table import SignalTable
from ..datasets.dataset import Dataset
from ..measures.metrics import aurc
from ..sources.base import Source
from .judge import Judge

_LEAST_AGREEMENT = 0.99
_MOST_ROWS, _MARGIN_ROWS = 2000, 600


@dataclass(frozen=True)
class PrecisionCheck:
    """How the predictions in a lower numeric precision, such as int8, compare with float32's."""

    precision: str
    rows: int
    agreement: float
    """The share of labels that equal float32's."""
    aurc: float | None
    float32_aurc: float | None
    run_again: float = 0.0
    """The share of rows that are so near a decision boundary that they also run in float32."""


def with_margin(judge: Judge, header: Header, data: Dataset) -> Header:
    """Return `header` with the logit margin within which a row is run again in float32.

    The margin is measured on a sample of `data`. A judge that runs in float32, or that has no
    logits, gets `header` back unchanged.
    """
    if judge.source.backend.precision == "float32" or not header.source.has_logits:
        return header
    texts = data.texts[:: -(-len(data) // _MARGIN_ROWS)]
    table = judge.predict(texts, header, title="Trying the precision").table
    if not len(table):
        return header
    scored = [texts[row] for row in table.rows]
    exact = np.concatenate(run_rows("Trying float32", scored, judge.source.exact_logits))
    return replace(header, source=replace(header.source, margin=margin_for(table, exact)))


def check_precision(
    source: Source, table: SignalTable, data: Dataset, force: bool
) -> PrecisionCheck | None:
    """Compare the graded predictions in `table` with those in float32, on a sample of `data`.

    Returns None if `source` runs in float32. If under 99% of the labels agree, this raises
    SelectiveError, or only warns if `force` is set.
    """
    if (precision := source.backend.precision) == "float32":
        return None
    check = (_of_labels if len(table.logits) else _of_spans)(source, table, data, precision)
    if check.agreement < _LEAST_AGREEMENT:
        finding = (
            f"In {precision}, {check.agreement:.1%} of {check.rows} labels equal float32's, which "
            "is under 99%."
        )
        if check.aurc is not None:
            finding += f" MaxProb's AURC is {check.aurc:.4f}, against {check.float32_aurc:.4f}."
        if not force:
            raise SelectiveError(f"{finding} Use a higher --precision, or accept it with --force.")
        warn(finding)
    return check


def _of_spans(source: Source, _: SignalTable, data: Dataset, precision: str) -> PrecisionCheck:
    texts = data.texts[:: -(-len(data) // _MOST_ROWS)]
    shared, total = np.sum(run_rows("Comparing with float32", texts, source.exact_agreement), 0)
    return PrecisionCheck(precision, int(total), float(shared / total if total else 1), None, None)


def _of_labels(source: Source, table: SignalTable, data: Dataset, precision: str) -> PrecisionCheck:
    rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS])
    lower = table.take(rows)
    texts = [data.texts_at(row) for row in lower.rows]
    exact = np.concatenate(run_rows("Comparing with float32", texts, source.exact_logits))
    both = (lower.logits, exact)
    if len(lower.tags):  # Of the tags that either of them gives, or ranks first.
        given = (lower.logits > 0) | (exact > 0) | (exact == exact.max(axis=1, keepdims=True))
        agreement = ((lower.logits > 0) == (exact > 0))[given].mean()
        areas = [aurc(logits[given], lower.tags[given] > 0) for logits in both]
    else:
        agreement = (exact.argmax(axis=1) == lower.predicted).mean()
        areas = [
            aurc(softmax(logits).max(axis=1), logits.argmax(axis=1) == lower.gold)
            for logits in both
        ]
    again = float(is_close(lower, table.header.source.margin).mean())
    return PrecisionCheck(precision, len(rows), float(agreement), areas[0], areas[1], again)
