"""`selective_cats`: a confidence for whatever wrote exclusive `doc.cats`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc

from ..calibration.estimator import from_state, to_state
from ..calibration.selector import Selector
from ..core.errors import SelectiveError, listed
from ..core.numeric import Array
from ..core.table import Header
from ..data.docs import texts_of, was_shortened
from .doc_component import DocComponent, DocSettings, Item
from .judgement import Judgement
from .upstream import Upstream

_SUM_TOLERANCE = 0.02


@dataclass(frozen=True, kw_only=True)
class CatsSettings(DocSettings):
    labels: Sequence[str] | None
    """The cats to judge. None takes all those of the first Doc."""


class SelectiveCats(Upstream, DocComponent[CatsSettings], Pipe):
    def __init__(
        self, nlp: Language, name: str, settings: CatsSettings, scorer: Callable[..., Any] | None
    ) -> None:
        DocComponent.__init__(self, name, settings, nlp.lang or "xx", scorer)
        self._nlp, self._cats = nlp, list(settings.labels or ())

    @property
    def _outputs(self) -> Sequence[str]:
        return self._cats

    def _item(self, doc: Doc) -> Item:
        return Item(texts_of(doc, self._settings.inputs), was_shortened(doc), doc.cats)

    def _fault(self, item: Item) -> str | None:
        if item.fault:
            return item.fault
        cats = item.cats or {}
        self._cats = self._cats or list(cats)
        return None if cats and all(label in cats for label in self._cats) else "no_cats"

    def _run(
        self, items: Sequence[Item], signals: Collection[str]
    ) -> tuple[Array, dict[str, Array], Array]:
        scores = np.array([[float((i.cats or {})[c]) for c in self._cats] for i in items])
        exclusive = (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE) & (scores >= 0).all(axis=1)
        if len(self._cats) < 2 or not exclusive.all():
            raise SelectiveError(
                f"The scores in doc.cats ({listed(self._cats, 5)}) are not exclusive: "
                f"they sum to {scores[exclusive.argmin()].sum():.2f}. Multi-label scores are not "
                "supported. If two components write cats, name those of one in `labels`."
            )
        return np.log(np.maximum(scores, 1e-30)), {}, np.zeros(len(items), dtype=bool)

    def predict(self, docs: Iterable[Doc]) -> list[Judgement]:
        docs = list(docs)
        self._check_upstream(docs)
        return super().predict(docs)

    def _judge(self, items: Sequence[Item]) -> list[Judgement]:
        judgements = super()._judge(items)
        if self._renames:
            return judgements
        return [  # The very numbers that doc.cats has, not their softmax over again.
            replace(
                judgement,
                cats={label: float(item.cats[label]) for label in self._cats},
                maxprob=float(item.cats[judgement.predicted]),
            )
            if item.cats and judgement.predicted is not None
            else judgement
            for item, judgement in zip(items, judgements, strict=True)
        ]

    def _header(self, signals: Collection[str]) -> Header:
        if self._selector is not None:
            return self._selector.header
        return Header(self._settings.inputs, self.labels, "", settings=self._label_settings())

    def _write(self, folder: Path) -> dict[str, Any]:
        self._check_in_full()
        return {
            "cats": self._cats,
            "language": self._language,
            "renames": list(self._renames.items()),
            "history": to_state(self._history),
        }

    def _read(self, folder: Path, state: dict[str, Any], selector: Selector | None) -> None:
        self._require_same_weights(selector)
        wanted = self._settings.labels
        if selector and (
            selector.header.task != self._settings.inputs
            or set(wanted or state["cats"]) != set(state["cats"])
        ):
            raise SelectiveError(f"{self.name} was calibrated with other `inputs` or `labels`.")
        self._cats = list(state["cats"] if selector else wanted or state["cats"])
        self._language, self._renames = state["language"], dict(state["renames"])
        self._history = from_state(state["history"])
