"""The exclusive `doc.cats` of a component that runs before ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..core.errors import SelectiveError, listed
from ..core.header import Header, Request
from ..core.numeric import Array
from .base import Batch, Predictions, Settings, Source, States, add_component
from .labelled import LabelSource, LabelStamp
from .upstream import DownstreamSource, Upstream

_SUM_TOLERANCE = 0.02


@dataclass(frozen=True, kw_only=True)
class CatsSettings(Settings):
    labels: Sequence[str] | None
    """The cats to judge. None takes all those of the first Doc."""


@dataclass(frozen=True)
class CatsStamp(LabelStamp):
    kind = "cats"
    upstream: Upstream


class DocCats(DownstreamSource, LabelSource):
    factory = "selective_cats"
    settings: CatsSettings

    def __init__(self, nlp: Language, name: str, settings: CatsSettings) -> None:
        super().__init__(nlp, name, settings)
        self._cats = list(settings.labels or ())

    @classmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> Source | None:
        if nlp is None or request.spans:
            return None
        labels = _textcat_labels(nlp, model)
        return add_component(nlp, cls.factory, inputs=request.inputs, labels=labels)

    @property
    def outputs(self) -> Sequence[str]:
        return self._cats

    def header(self) -> Header:
        upstream = self.upstream()
        stamp = CatsStamp(self.named_outputs, upstream)
        return Header(self.request, self.labels, upstream.fingerprint, stamp)

    def fault(self, batch: Batch, row: int) -> str | None:
        if fault := super().fault(batch, row):
            return fault
        cats = batch.docs[row].cats
        self._cats = self._cats or list(cats)
        return None if cats and all(label in cats for label in self._cats) else "no_cats"

    def score(
        self, batch: Batch, rows: Array, header: Header, states: States | None
    ) -> Predictions:
        self.notice_origin(batch.docs)
        scores = np.array([[float(batch.docs[row].cats[c]) for c in self._cats] for row in rows])
        exclusive = (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE) & (scores >= 0).all(axis=1)
        if len(self._cats) < 2 or not exclusive.all():
            raise SelectiveError(
                f"The scores in doc.cats ({listed(self._cats, 5)}) are not exclusive: "
                f"they sum to {scores[exclusive.argmin()].sum():.2f}. Multi-label scores are not "
                "supported. If two components write cats, name those of one in `labels`."
            )
        table = self.table(header, np.log(np.maximum(scores, 1e-30)), rows)
        # The very numbers that doc.cats has, not their softmax over again.
        return Predictions(table, (), probabilities=None if self.renames else scores)

    def restore(self, annotated: Header) -> bool:
        if not isinstance(annotated.source, CatsStamp):
            return False
        self._cats = [output for output, _ in annotated.source.outputs]
        return self.restore_labels(annotated.source) and self.is_unchanged(annotated)

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"cats": tuple(self._cats)}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        wanted = self.settings.labels or state["cats"]
        if fitted and set(wanted) != set(state["cats"]):
            raise SelectiveError(f"{self.name} was calibrated with other `labels`.")
        self._cats = list(state["cats"] if fitted else wanted)
        return super().load(folder, state, fitted)


def _textcat_labels(nlp: Language, model: str) -> list[str] | None:
    """Those of the pipeline's last `textcat`, or None where another component writes the cats."""
    factories = {name: nlp.get_pipe_meta(name).factory for name in nlp.pipe_names}
    exclusive = [name for name, factory in factories.items() if factory == "textcat"]
    if exclusive:
        return list(cast(Any, nlp.get_pipe(exclusive[-1])).labels)
    if "textcat_multilabel" in factories.values():
        raise SelectiveError(
            f"{model} has a multi-label textcat, and a confidence needs one right label a row. "
            "Use a textcat with exclusive labels."
        )
    return None
