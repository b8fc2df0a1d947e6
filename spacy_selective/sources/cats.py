"""The `doc.cats` of a component that runs before ours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..core.errors import SelectiveError, listed
from ..core.header import Header, Request
from ..core.numeric import Array, logit
from ..data.docs import forgetting_words, make_doc, make_pair
from .base import Batch, Predictions, Settings, Source, States, Texts, add_component
from .dollars import as_saved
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
        config = {"labels": _textcat_labels(nlp, model, request.tags), "inputs": request.inputs}
        name = "selective_tags" if cls.factory in nlp.component_names and request.tags else None
        return add_component(nlp, cls.factory, name, multi_label=request.tags, **config)

    @classmethod
    def gives_tags(
        cls, nlp: Language | None, model: str, rows: Callable[[], Sequence[Texts]]
    ) -> bool:
        if nlp is None or (known := _has_only_tags(nlp)) is not None:
            return nlp is not None and bool(known)
        with forgetting_words(nlp):
            docs = (make_pair(nlp, *row) if row[1:] else make_doc(nlp, row[0]) for row in rows())
            found = [list(doc.cats.values()) for doc in nlp.pipe(docs) if doc.cats]
        return any(abs(sum(own) - 1) > _SUM_TOLERANCE or len(own) == 1 for own in found)

    @cached_property
    def _follows_tags(self) -> bool:
        return bool(_has_only_tags(self.nlp))

    @property
    def has_tags(self) -> bool:
        stated = self.settings.multi_label
        return self._follows_tags if stated is None else stated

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
        if self.has_tags:
            return self._tags(scores, rows, header)
        exclusive = (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE) & (scores >= 0).all(axis=1)
        if len(self._cats) < 2 or not exclusive.all():
            raise SelectiveError(
                f"The scores in doc.cats ({listed(self._cats, 5)}) are not exclusive: "
                f"they sum to {scores[exclusive.argmin()].sum():.2f}. If they are independent, "
                "pass --multi-label. If two components write cats, name those of one in `labels`."
            )
        table = self.table(header, np.log(np.maximum(scores, 1e-30)), rows)
        # The very numbers that doc.cats has, not their softmax over again.
        return Predictions(table, (), probabilities=None if self.renames else scores)

    def _tags(self, scores: Array, rows: Array, header: Header) -> Predictions:
        if not (is_usable := (scores >= 0) & (scores <= 1)).all():
            raise SelectiveError(
                f"doc.cats has the score {scores[~is_usable][0]:g}, which is no probability. Put "
                "the scores through a sigmoid, or through a softmax if one label is right."
            )
        table = self.table(header, logit(scores, margin=1e-12), rows)
        return Predictions(table, (), probabilities=scores)

    def restore(self, annotated: Header) -> bool:
        if not isinstance(annotated.source, CatsStamp):
            return False
        self._cats = [output for output, _ in annotated.source.outputs]
        return self.restore_labels(annotated.source) and self.is_unchanged(annotated)

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"cats": tuple(self._cats)}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        wanted = as_saved(self.settings.labels or state["cats"], state["cats"])
        if fitted and set(wanted) != set(state["cats"]):
            raise SelectiveError(f"{self.name} was calibrated with other `labels`.")
        self._cats = list(state["cats"] if fitted else wanted)
        return super().load(folder, state, fitted)


def _textcats(nlp: Language, factory: str) -> list[str]:
    return [name for name in nlp.pipe_names if nlp.get_pipe_meta(name).factory == factory]


def _has_only_tags(nlp: Language) -> bool | None:
    """None if the pipeline has none of spaCy's own classifiers."""
    if _textcats(nlp, "textcat"):
        return False
    return True if _textcats(nlp, "textcat_multilabel") else None


def _textcat_labels(nlp: Language, model: str, tags: bool) -> list[str] | None:
    """Those of the pipeline's last such `textcat`, or None where another component writes cats."""
    if names := _textcats(nlp, "textcat_multilabel" if tags else "textcat"):
        return list(cast(Any, nlp.get_pipe(names[-1])).labels)
    if _has_only_tags(nlp) is (not tags):
        kind, flag = ("exclusive", "--multi-label") if tags else ("multi-label", "--no-multi-label")
        raise SelectiveError(f"The textcat of {model} is {kind}. Leave out {flag}.")
    return None
