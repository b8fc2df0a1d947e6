"""Allow lower numeric precision only where the held-out rows show that it changes little."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..core.errors import SelectiveError, warn
from ..core.header import Header
from ..core.progress import run_rows
from ..core.table import SignalTable
from ..datasets.dataset import Dataset
from ..sources.abilities import HasExactAgreement, HasExactLogits, backend_of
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
    source = judge.source
    if not isinstance(source, HasExactLogits) or source.backend.precision == "float32":
        return header
    texts = data.texts[:: -(-len(data) // _MARGIN_ROWS)]
    table = judge.predict(texts, header, title="Trying the precision").table
    if not len(table):
        return header
    scored = [texts[row] for row in table.rows]
    exact = np.concatenate(run_rows("Trying float32", scored, source.exact_logits))
    return replace(
        header, source=replace(header.source, margin=source.boundary.margin_for(table, exact))
    )


def check_precision(
    source: Source, table: SignalTable, data: Dataset, force: bool
) -> PrecisionCheck | None:
    """Compare the graded predictions in `table` with those in float32, on a sample of `data`.

    Returns None if `source` runs in float32. If under 99% of the labels agree, this raises
    SelectiveError, or only warns if `force` is set.
    """
    if (precision := backend_of(source).precision) == "float32":
        return None
    if isinstance(source, HasExactLogits):
        check = _of_logits(source, table, data, precision)
    else:
        check = _of_predictions(cast(HasExactAgreement, source), data, precision)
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


def _of_predictions(source: HasExactAgreement, data: Dataset, precision: str) -> PrecisionCheck:
    texts = data.texts[:: -(-len(data) // _MOST_ROWS)]
    shared, total = np.sum(run_rows("Comparing with float32", texts, source.exact_agreement), 0)
    return PrecisionCheck(precision, int(total), float(shared / total if total else 1), None, None)


def _of_logits(
    source: HasExactLogits, table: SignalTable, data: Dataset, precision: str
) -> PrecisionCheck:
    rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS])
    lower = table.take(rows)
    texts = [data.texts_at(row) for row in lower.rows]
    exact = np.concatenate(run_rows("Comparing with float32", texts, source.exact_logits))
    agreement, areas = source.boundary.agreement(lower, exact)
    again = float(source.boundary.is_close(lower, table.header.source.margin).mean())
    return PrecisionCheck(precision, len(rows), agreement, areas[0], areas[1], again)
