"""Lower precision is allowed only where the held-out rows show that it changes next to nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from spacy.util import minibatch

from ..core.errors import SelectiveError, warn
from ..core.numeric import softmax
from ..core.progress import progress
from ..core.table import SignalTable
from ..evaluation.metrics import aurc
from ..model.inference import Backend
from ..pipeline.classifier import SelectiveClassifier
from .observing import CHUNK
from .pipelines import Pipeline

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


def require_backend(pipeline: Pipeline) -> None:
    """Serving may fall back to another run time. Calibrating for one that is not here may not."""
    pipe = pipeline.pipe
    if isinstance(pipe, SelectiveClassifier):
        wanted = Backend.choose(pipe._settings.runtime, pipe._settings.precision)
        if obstacle := wanted.obstacle(pipe._classifier.module):
            raise SelectiveError(
                f"Cannot run on {wanted}: {obstacle}. Use --runtime torch --precision float32."
            )


def use_runtime(pipeline: Pipeline, runtime: str | None) -> None:
    """Serve on this run time, at the precision that was calibrated."""
    if runtime:
        pipeline.configure(runtime=runtime)
        require_backend(pipeline)


def check_precision(
    pipeline: Pipeline, table: SignalTable, texts: Sequence[Sequence[str]], force: bool
) -> PrecisionCheck | None:
    pipe, precision = pipeline.pipe, table.header.precision
    if not isinstance(pipe, SelectiveClassifier) or precision == "float32":
        return None
    rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS])
    lower, parts = table.take(rows), []
    with progress("Comparing with float32", len(rows)) as advance:
        for chunk in minibatch(rows.tolist(), size=CHUNK):
            parts.append(pipe._classifier.infer([texts[at] for at in chunk], Backend()).logits)
            advance(len(chunk))
    exact = softmax(pipe._by_label(np.concatenate(parts)))
    check = PrecisionCheck(
        precision,
        len(rows),
        float((exact.argmax(axis=1) == lower.predicted).mean()),
        aurc(lower.maxprob, lower.correct),
        aurc(exact.max(axis=1), exact.argmax(axis=1) == lower.gold),
    )
    if check.agreement < _LEAST_AGREEMENT:
        finding = (
            f"In {precision}, {check.agreement:.1%} of {check.rows} labels equal float32's, which "
            f"is under 99%. MaxProb's AURC is {check.aurc:.4f}, against {check.float32_aurc:.4f}."
        )
        if not force:
            raise SelectiveError(f"{finding} Use a higher --precision, or accept it with --force.")
        warn(finding)
    return check
