"""The `doc.cats` of a component that runs before ours."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..core.errors import SelectiveError, listed, warn
from ..core.header import Header, Request
from ..core.labels import NO_LABEL_FITS, LabelMap, label_key, match_labels
from ..core.numeric import Array, logit, softmax
from ..core.table import SignalTable
from ..datasets.dataset import MINUS_ONE
from ..io.docs import forgetting_words, make_doc, make_pair
from .abilities import DetectsTags
from .base import Batch, Predictions, Settings, Source, States, Texts, add_component
from .chosen import chosen_label, spread
from .configs import CatsConfig
from .dollars import as_saved
from .labelled import NO_ANSWER, LabelSource, LabelStamp
from .upstream import DownstreamSource, Upstream

_SUM_TOLERANCE, _SATURATED = 0.02, 1e-6


@dataclass(frozen=True, kw_only=True)
class CatsSettings(CatsConfig, Settings):
    """The config of `selective_cats`, with its values checked."""


@dataclass(frozen=True)
class CatsStamp(LabelStamp):
    """What identifies the components that wrote the cats."""

    kind = "cats"
    upstream: Upstream
    reads_chosen: bool = False
    """Whether a score for one label alone is read as the model's choice. See `chosen.py`."""


class DocCats(DownstreamSource, LabelSource, DetectsTags):
    """Judges the `doc.cats` that any earlier component wrote."""

    factory = "selective_cats"
    settings: CatsSettings

    def __init__(self, nlp: Language, name: str, settings: CatsSettings) -> None:
        super().__init__(nlp, name, settings)
        self._cats = list(settings.labels or ())
        self._reads_chosen = True
        self._chosen_so_far: dict[str, None] = {}
        """The labels of Docs that have only one, while the full list is not known."""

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
        found = [list(cats.values()) for cats in foreign_cats(nlp, rows) if cats]
        return any(abs(sum(scores) - 1) > _SUM_TOLERANCE or len(scores) == 1 for scores in found)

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
        stamp = CatsStamp(self.named_outputs, upstream, self._reads_chosen)
        return Header(self.request, self.labels, upstream.fingerprint, stamp)

    def fault(self, batch: Batch, row: int) -> str | None:
        """Return why this row of the batch cannot be scored, or None if it can."""
        if fault := super().fault(batch, row):
            return fault
        cats, may_choose = batch.docs[row].cats, self._reads_chosen and not self.has_tags
        if may_choose and len(cats) == 1:
            if not self._cats:
                self._chosen_so_far |= dict.fromkeys(cats)
                return "no_cats"
            if self._output_named(*cats) is None:
                self.warn_once(
                    f"{self.name} abstains where the model chooses a label other than "
                    f"{listed(self.labels)}. To judge another, calibrate on rows that have it."
                )
                return NO_ANSWER
            return None
        self._cats = self._cats or list(cats)
        if not cats or not all(label in cats for label in self._cats):
            return "no_cats"
        scores = [cats[label] for label in self._cats]
        names_none_or_several = set(scores) <= {0, 1} and sum(scores) != 1
        return NO_ANSWER if may_choose and names_none_or_several else None

    def advise_on(self, fault: str) -> None:
        """Warn once of rows with this fault, and say what to do about them."""
        if fault != "no_cats" or self._cats or not self._chosen_so_far:
            return super().advise_on(fault)
        return self.warn_once(
            f"{self.name} abstains, since doc.cats has only the chosen label and the others are "
            "not known. Name them all in its `labels`, or calibrate it."
        )

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        """Settle the labels. Where each Doc has only one, the others are those of `gold`."""
        if self._chosen_so_far and not self._cats:
            self._cats = _all_labels(list(self._chosen_so_far), gold, renames, title)
        super().adopt_labels(gold, renames, title)

    def score(
        self, batch: Batch, rows: Array, header: Header, states: States | None
    ) -> Predictions:
        """Return the predictions that the cats of these rows of the batch stand for."""
        self.notice_origin(batch.docs)
        found = [batch.docs[row].cats for row in rows]
        scores = np.array([[float(cats.get(name, 0)) for name in self._cats] for cats in found])
        if self.has_tags:
            return self._tags(scores, rows, header)
        choices = {i: choice for i, cats in enumerate(found) if (choice := self._choice(cats))}
        exclusive = (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE) & (scores >= 0).all(axis=1)
        exclusive[list(choices)] = True
        if len(self._cats) < 2 or not exclusive.all():
            raise SelectiveError(
                f"The scores in doc.cats ({listed(self._cats, 5)}) are not exclusive: "
                f"they sum to {scores[exclusive.argmin()].sum():.2f}. If they are independent, "
                "pass --multi-label. If two components write cats, name those of one in `labels`."
            )
        logits = self.by_label(np.log(np.maximum(scores, 1e-30)))
        # The very numbers that doc.cats has, not their softmax over again.
        probabilities = softmax(logits) if self.renames else scores
        if choices:
            positions, stated = map(np.array, zip(*choices.values(), strict=True))
            _require_probabilities(stated)
            places = list(choices)
            probabilities[places], logits[places] = spread(positions, stated, len(self.labels))
        table = SignalTable(header, logits.argmax(axis=1), {}, logits, rows=rows)
        return Predictions(table, (), probabilities=probabilities)

    def _output_named(self, name: str) -> int | None:
        """Return the position of an output, which the gold may spell otherwise, or None."""
        if name in self._cats:
            return self._cats.index(name)
        return match_labels([name], self._cats)[name]

    def _choice(self, cats: Mapping[str, float]) -> tuple[int, float] | None:
        """Return the position and score of the only label that `cats` scores, or None."""
        judged = {name: cats[name] for name in self._cats} if len(cats) > 1 else cats
        if not self._reads_chosen or (name := chosen_label(judged)) is None:
            return None
        if len(cats) > 1 and abs(cats[name] - 1) < _SATURATED:
            return None  # A whole distribution, which must rank above those that are nearly so.
        output = cast(int, self._output_named(name))
        return self.labels.index(self.output_labels[output]), float(cats[name])

    def _tags(self, scores: Array, rows: Array, header: Header) -> Predictions:
        _require_probabilities(scores)
        table = self.table(header, logit(scores, margin=1e-12), rows)
        return Predictions(table, (), probabilities=scores)

    def restore(self, annotated: Header) -> bool:
        if not isinstance(annotated.source, CatsStamp):
            return False
        self._cats = [output for output, _ in annotated.source.outputs]
        self._reads_chosen = annotated.source.reads_chosen
        return self.restore_labels(annotated.source) and self.is_unchanged(annotated)

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"cats": tuple(self._cats), "chosen": self._reads_chosen}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        wanted = as_saved(self.settings.labels or state["cats"], state["cats"])
        if fitted and set(wanted) != set(state["cats"]):
            raise SelectiveError(f"{self.name} was calibrated with other `labels`.")
        self._cats = list(state["cats"] if fitted else wanted)
        self._reads_chosen = state["chosen"]
        return super().load(folder, state, fitted)


def has_llm_textcat(nlp: Language | None) -> bool:
    """Return True if `nlp` has a textcat of spacy-llm's with several labels, and none of spaCy's.

    It writes 1 for whichever labels the LLM names, so its cats do not show how many are meant.
    """
    tasks = [getattr(pipe, "task", None) for _, pipe in (nlp.pipeline if nlp else ())]
    sizes = (len(getattr(x, "label_dict", ())) for x in tasks if hasattr(x, "exclusive_classes"))
    return nlp is not None and max(sizes, default=0) > 1 and _has_only_tags(nlp) is None


def foreign_cats(nlp: Language, rows: Callable[[], Sequence[Texts]]) -> list[dict[str, float]]:
    """Return the cats of each of `rows`, or none if a textcat of spaCy's own writes them."""
    if _has_only_tags(nlp) is not None:
        return []
    with forgetting_words(nlp):
        docs = (make_pair(nlp, *row) if row[1:] else make_doc(nlp, row[0]) for row in rows())
        return [doc.cats for doc in nlp.pipe(docs)]


def _all_labels(
    chosen: Sequence[str], gold: Collection[str], renames: LabelMap, title: str
) -> list[str]:
    """Return the labels of a model that names one a text: those seen, renamed or in gold."""
    keys = set(map(label_key, gold))
    if not gold:
        raise SelectiveError(
            f"{title} puts only its chosen label into doc.cats, and no gold labels are at hand to "
            "complete them. Write the other labels too, with a score of 0."
        )
    if foreign := [name for name in chosen if label_key(renames.for_model(name)) not in keys]:
        message = (
            f"{title} chooses {listed(foreign)}, and the gold labels are {listed(sorted(gold))}. "
            "If those are other names for the same labels, pair them with --label-map FROM=TO."
        )
        if len(foreign) == len(chosen):
            raise SelectiveError(message)
        warn(message)
    renamed = [name for name, target in renames.model.items() if label_key(target) in keys]
    named = [name for name in gold if label_key(name) not in (NO_LABEL_FITS, MINUS_ONE)]
    named += [name for name in gold if label_key(name) == MINUS_ONE and keys <= {"-1", "0", "1"}]
    return sorted({label_key(name): name for name in (*renamed, *sorted(named), *chosen)}.values())


def _require_probabilities(scores: Array) -> None:
    if not (is_usable := (scores >= 0) & (scores <= 1)).all():
        raise SelectiveError(
            f"doc.cats has the score {scores[~is_usable][0]:g}, which is no probability. Put "
            "the scores through a sigmoid, or through a softmax if one label is right."
        )


def _textcats(nlp: Language, factory: str) -> list[str]:
    return [name for name in nlp.pipe_names if nlp.get_pipe_meta(name).factory == factory]


def _has_only_tags(nlp: Language) -> bool | None:
    """Return whether all of spaCy's classifiers in `nlp` are multi-label, or None if none."""
    if _textcats(nlp, "textcat"):
        return False
    return True if _textcats(nlp, "textcat_multilabel") else None


def _textcat_labels(nlp: Language, model: str, tags: bool) -> list[str] | None:
    """Return the labels of the last fitting `textcat`, or None if other code writes cats."""
    if names := _textcats(nlp, "textcat_multilabel" if tags else "textcat"):
        return list(cast(Any, nlp.get_pipe(names[-1])).labels)
    if _has_only_tags(nlp) is (not tags):
        kind, flag = ("exclusive", "--multi-label") if tags else ("multi-label", "--no-multi-label")
        raise SelectiveError(f"The textcat of {model} is {kind}. Leave out {flag}.")
    return None
