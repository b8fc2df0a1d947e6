"""Lower precision is allowed only where the held-out rows show that it changes next to nothing."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import SelectiveError, warn
from ..core.numeric import softmax
from ..core.progress import run_rows
from ..core.table import SignalTable
from ..data.dataset import Dataset
from ..evaluation.metrics import aurc
from ..sources.base import Source

_LEAST_AGREEMENT = 0.99
_MOST_ROWS = 2000


@dataclass(frozen=True)
class PrecisionCheck:
    precision: str
    rows: int
    agreement: float
    """The share of labels that equal float32's."""
    aurc: float | None
    float32_aurc: float | None


def check_precision(
    source: Source, table: SignalTable, data: Dataset, force: bool
) -> PrecisionCheck | None:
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
        areas = [aurc(own[given], lower.tags[given] > 0) for own in both]
    else:
        agreement = (exact.argmax(axis=1) == lower.predicted).mean()
        areas = [aurc(softmax(own).max(axis=1), own.argmax(axis=1) == lower.gold) for own in both]
    return PrecisionCheck(precision, len(rows), float(agreement), *areas)
