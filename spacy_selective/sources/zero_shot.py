"""An NLI model as a classifier of single texts: does each label's sentence follow?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..core.errors import SelectiveError, listed, warn
from ..core.header import Header, Request
from ..core.labels import NO_LABEL_FITS, LabelMap, label_key, match_labels
from ..datasets.dataset import MINUS_ONE
from ..io.docs import blank
from ..model.classifier import Inference
from ..model.encoding import Encoder
from ..model.inference import Backend
from .abilities import TakesDescriptions
from .base import Changes, Source, States, Texts, add_component
from .classifier import ClassifierSettings, ClassifierStamp, TransformerSource, entailment_among
from .configs import ZeroShotConfig
from .dollars import as_saved

_PAIRS_AT_ONCE = 4096
_WORDING = ("template", "labels", "descriptions")


def check_template(template: str) -> None:
    """Raise SelectiveError unless `template` has one place for a label."""
    try:
        is_usable = template.format("a") != template.format("b")
    except (IndexError, KeyError, ValueError, AttributeError):
        is_usable = False
    if not is_usable:
        raise SelectiveError(
            f"The zero-shot template {template!r} needs one {{}}, where the label goes, and no "
            'other braces. Write it like "This text is about {}."'
        )


@dataclass(frozen=True, kw_only=True)
class ZeroShotSettings(ZeroShotConfig, ClassifierSettings):
    """The config of `selective_zero_shot`, with its values checked."""

    inputs: str = "text"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_template(self.template)
        if len(self.descriptions) not in (0, len(self.labels)):
            raise SelectiveError("selective_zero_shot needs a description for each label, or none.")

    @property
    def hypotheses(self) -> tuple[str, ...]:
        """Return the sentence that stands for each label."""
        return tuple(map(self.template.format, self.descriptions or self.labels))


@dataclass(frozen=True)
class ZeroShotStamp(ClassifierStamp):
    """The settings and the descriptions that shaped a zero-shot model's scores."""

    kind = "zero_shot"
    descriptions: tuple[str, ...] = ()


class ZeroShot(TransformerSource, TakesDescriptions):
    """Scores each label by how far a text entails that label's sentence."""

    factory = "selective_zero_shot"
    settings: ZeroShotSettings
    inherited: Mapping[str, str] = {}
    """The descriptions of the pipeline whose model it took, by the label's key."""

    @classmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> Source | None:
        if not request.zero_shot:
            return None
        if nlp is not None:  # As `train` writes it, or `calibrate` on an NLI model.
            folders = sorted(Path(nlp.path or model).glob("*/model/config.json"))
            if len(folders) != 1:
                raise SelectiveError(
                    f"{model} holds no single Hugging Face model. Give --zero-shot an NLI model, "
                    "such as facebook/bart-large-mnli."
                )
            model, request = str(folders[0].parent), replace(request, lang=nlp.lang)
        config = {"model_name": model, "template": request.zero_shot, "multi_label": request.tags}
        source = cast(
            ZeroShot, add_component(blank(request.lang or "en"), cls.factory, None, **config)
        )
        for _, pipe in nlp.pipeline if nlp else ():
            if isinstance(old := getattr(getattr(pipe, "judge", None), "source", None), ZeroShot):
                source.inherited = old.descriptions
        return source

    @property
    def descriptions(self) -> dict[str, str]:
        """Return the description of each label, by the label's key."""
        current = zip(map(label_key, self.outputs), self.settings.descriptions, strict=False)
        return {**self.inherited, **dict(current)}

    @property
    def request(self) -> Request:
        return Request("text", self.language, tags=self.has_tags, zero_shot=self.settings.template)

    def serves(self, request: Request) -> bool:
        is_same = request.zero_shot in (None, self.settings.template)
        return request.spans is None and request.tags == self.has_tags and is_same

    @property
    def has_tags(self) -> bool:
        return bool(self.settings.multi_label)

    @property
    def outputs(self) -> Sequence[str]:
        return self.settings.labels

    def check_model(self) -> None:
        if entailment_among(self.classifier.outputs) is None:
            raise SelectiveError(
                f"{self.settings.model_name} has the labels {listed(self.classifier.outputs)}, and "
                "zero-shot needs one called entailment. Use an NLI model, such as "
                "facebook/bart-large-mnli, or name its labels in the id2label of its config.json."
            )

    def describe(
        self, descriptions: Mapping[str, str], gold: Collection[str], *, only: bool = False
    ) -> None:
        if self.outputs and not descriptions:  # Other labels in new gold are unknown ones.
            return
        texts = self.descriptions | {label_key(name): text for name, text in descriptions.items()}
        names = {label_key(name): name for name in (*descriptions, *sorted(gold), *self.outputs)}
        names.pop(NO_LABEL_FITS, None)
        if MINUS_ONE not in texts:
            names.pop(MINUS_ONE, None)
        wanted = set(map(label_key, descriptions)) if only else names
        labels = list(dict.fromkeys([*self.outputs, *sorted(names.values())]))
        labels = [label for label in labels if label_key(label) in wanted]
        if numbers := [x for x in labels if label_key(x) not in texts and not _has_a_word(x)]:
            raise SelectiveError(
                f"The label {listed(numbers)} means nothing to a zero-shot model. Say what it "
                f'stands for, as with --describe "{numbers[0]}=a lost card".'
            )
        if spare := [
            k
            for k, position in match_labels(descriptions, sorted(gold)).items()
            if position is None
        ]:
            warn(f"No labelled row has {listed(spare)}, which --describe adds. Check its spelling.")
        self.configure(labels=labels, descriptions=[texts.get(label_key(k), k) for k in labels])
        if len(set(self.settings.hypotheses)) < len(labels):
            raise SelectiveError("Two labels have the same description. Tell them apart.")

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        self.describe({}, gold)
        # The labels came from data that were renamed already, and a swap must not be made twice.
        is_done = set(map(label_key, gold)) <= set(map(label_key, self.labels))
        super().adopt_labels(gold, LabelMap.parse(None) if gold and is_done else renames, title)

    def infer(self, rows: Sequence[Texts], backend: Backend, states: States | None) -> Inference:
        """Score each text against each hypothesis, as transformers' zero-shot pipeline does."""
        if not (hypotheses := self.settings.hypotheses):
            raise SelectiveError(f'{self.name} has no labels. Set config={{"labels": [...]}}.')
        entails = cast(int, entailment_among(self.classifier.outputs))
        passages = self.classifier.passages(rows, self.as_input)
        rows = passages.rows
        step, results = max(_PAIRS_AT_ONCE // len(hypotheses), 1), []
        for start in range(0, len(rows), step):
            pairs = [(text, x) for (text,) in rows[start : start + step] for x in hypotheses]
            results.append(self.classifier.infer_once(pairs, backend))
        logits = np.concatenate([result.logits for result in results]).reshape(
            len(rows), len(hypotheses), -1
        )
        scores = logits[..., entails] - (logits[..., 0 if entails else -1] if self.has_tags else 0)
        truncated = np.concatenate([result.truncated for result in results]).reshape(len(rows), -1)
        return Inference(scores, np.empty(0), np.asarray(truncated.any(axis=1))).pooled(passages)

    def as_input(self, row: Texts) -> Texts:
        return (*row, _longest(self.settings.hypotheses, self.classifier.encoder))

    def header(self) -> Header:
        header = super().header()
        stamp = ZeroShotStamp(**vars(header.source), descriptions=tuple(self.settings.descriptions))
        return replace(header, source=stamp)

    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        changes = super().changes_since(fitted, weights_only=weights_only)
        then = fitted.request.zero_shot, cast(ZeroShotStamp, fitted.source).descriptions
        if then == (self.settings.template, tuple(self.settings.descriptions)):
            return changes
        return changes._replace(retrained=["the classifier, or for another template"])

    def save(self, folder: Path) -> dict[str, Any]:
        config = self.settings
        return super().save(folder) | {
            "wording": (config.template, tuple(config.labels), tuple(config.descriptions))
        }

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        for name, saved in zip(_WORDING, state["wording"], strict=True):
            value = as_saved(getattr(self.settings, name), saved)
            self.configure(**{name: value if isinstance(value, str) else list(value)})
        return super().load(folder, state, fitted)

    def restore(self, annotated: Header) -> bool:
        if not isinstance(stamp := annotated.source, ZeroShotStamp):
            return False
        changes: dict[str, Any] = {"labels": [output for output, _ in stamp.outputs]}
        self.configure(**changes, descriptions=list(stamp.descriptions))
        return super().restore(annotated)


@lru_cache(maxsize=1)
def _longest(texts: tuple[str, ...], encoder: Encoder) -> str:
    return texts[int(np.argmax(encoder.count(texts)))] if texts else ""


def _has_a_word(label: str) -> bool:
    return any(character.isalpha() for character in label_key(label))
