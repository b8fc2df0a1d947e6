"""The base of the sources that name a label in words, and have no labels of their own."""

import math
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from spacy.language import Language

from ..core.errors import SelectiveError
from ..core.header import Header, Request
from ..core.labels import NO_LABEL_FITS, LabelMap, is_missing, label_key
from ..core.numeric import Array, logit, softmax
from ..datasets.dataset import MINUS_ONE
from ..datasets.tag_examples import split_tags
from ..io.docs import blank
from ..io.exports.answers import structured
from .base import Batch, Predictions, Settings, Source, States, Texts, Unscored, add_component
from .configs import AnnotatorConfig
from .labelled import NO_ANSWER, LabelSource, LabelStamp

_AROUND_A_LABEL = " \t\r\n\"'`*.“”‘’"
_NO_TAGS = ("none", "no tags", NO_LABEL_FITS)


@dataclass(frozen=True, kw_only=True)
class AnnotatorSettings(AnnotatorConfig, Settings):
    """What the config of every annotator has, with its values checked."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.symmetric:
            raise SelectiveError(
                "An annotator gives one answer for a pair as it is written. Leave out --symmetric."
            )


@dataclass(frozen=True)
class AnnotatorStamp(LabelStamp):
    """The part of a stamp that says how an annotator's words are read."""

    ranks_well = False
    aliases: Mapping[str, str] = field(default_factory=dict, kw_only=True)


class Answer(NamedTuple):
    """What an annotator says of one row."""

    probabilities: Array
    """One for each output."""
    logits: Array
    """The highest is that of the label that it named. A tag that it named has a positive one."""
    features: Mapping[str, float] = {}
    """Further evidence for the calibrator, with the same names in every row."""

    @classmethod
    def of_tags(cls, probabilities: Array, features: Mapping[str, float]) -> "Answer":
        """Return the answer that gives each tag its own probability."""
        return cls(probabilities, logit(probabilities, margin=1e-12), features)


class Annotator(LabelSource):
    """An LLM, a vendor's API or a person, who is given the labels of the gold data.

    The user names it as `PREFIX:NAME`. A row for which it names no known label abstains as
    `no_answer`. A subclass gives `answers`, `header`, `changes_since` and `restore`.
    """

    prefix: ClassVar[str]
    named_by: ClassVar[str]
    """The setting that holds the NAME."""
    options: ClassVar[tuple[str, ...]]
    """The options of `calibrate` that are meant for this kind."""
    needs_docs = False
    settings: AnnotatorSettings

    def __init__(self, nlp: Language, name: str, settings: AnnotatorSettings) -> None:
        super().__init__(nlp, name, settings)
        self.aliases: dict[str, str] = {}
        """The output that each of the annotator's own words stands for, by the word's key."""

    @classmethod
    def name_in(cls, model: str) -> str | None:
        """Return the NAME if the user's `model` is `PREFIX:NAME`, and otherwise None."""
        prefix, colon, name = model.partition(":")
        return name if colon and prefix == cls.prefix else None

    @classmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> Source | None:
        if (name := cls.name_in(model)) is None:
            return None
        if not name.strip():
            raise SelectiveError(f"{model} lacks a name. Write it like {cls.prefix}:NAME.")
        if request.spans or request.zero_shot:
            flag = "--spans" if request.spans else "--zero-shot"
            raise SelectiveError(f"{model} labels whole texts or pairs. It cannot go with {flag}.")
        config = {cls.named_by: name, "inputs": request.inputs, "multi_label": request.tags}
        return add_component(blank(request.lang or "en"), cls.factory, None, **config)

    @abstractmethod
    def answers(self, rows: Sequence[Texts]) -> list[Answer | None]:
        """Return the annotator's answer for each of `rows`, or None where it has no usable one."""

    def accompany(self, labels: Sequence[str], rows: Sequence[Texts], renames: LabelMap) -> None:
        """Get ready to be a second opinion on these `rows`, for a source with these `labels`.

        `renames` may name its words. One that is a label already is renamed for that source alone.
        """
        keys = set(map(label_key, labels))
        words = {word: name for word, name in renames.model.items() if word not in keys}
        self.adopt_labels(labels, LabelMap(words, {}), self.name)

    @property
    def has_tags(self) -> bool:
        return self.settings.multi_label

    @property
    def outputs(self) -> Sequence[str]:
        return self.settings.labels

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        """Take the labels of `gold` if it has none. `renames` may name the annotator's words."""
        if is_new := not self.outputs:
            self.configure(labels=real_labels(gold))
        outputs = {label_key(name): name for name in self.outputs}
        named = {label_key(label): name for name, label in self.named_outputs}
        aliases = {
            word: named[label_key(target)]
            for word, target in renames.model.items()
            if label_key(target) in named
            and (is_new or word in self.aliases or word not in outputs)
        }
        self.aliases |= aliases
        # A new source has its labels from data that were renamed already.
        rest = {k: v for k, v in renames.model.items() if k not in aliases and not is_new}
        super().adopt_labels(gold, LabelMap(rest, renames.data), title)

    def spellings(self) -> dict[str, int]:
        """Return the position among the outputs for the key of each word that names one."""
        places = {name: position for position, name in enumerate(self.outputs)}
        words = {label_key(name): position for name, position in places.items()}
        return words | {word: places[name] for word, name in self.aliases.items() if name in places}

    def score(
        self, batch: Batch, rows: Array, header: Header, states: States | None
    ) -> Predictions:
        if not self.outputs:
            raise SelectiveError(f"{self.name} has no labels. Set its `labels`, or calibrate it.")
        answers = self.answers([batch.texts[row] for row in rows])
        is_given = np.array([answer is not None for answer in answers])
        given, shape = [*filter(None, answers)], (-1, len(self.outputs))
        logits = np.array([answer.logits for answer in given]).reshape(shape)
        table = self.table(header, logits, rows[is_given])
        names = given[0].features if given else ()
        table = table.with_columns({k: np.array([x.features[k] for x in given]) for k in names})
        probabilities = np.array([answer.probabilities for answer in given]).reshape(shape)
        if len(self.labels) < len(self.outputs):
            probabilities = softmax(table.logits)
        unscored = [Unscored(row, NO_ANSWER) for row in rows[~is_given].tolist()]
        return Predictions(table, unscored, probabilities=probabilities)

    def restore_words(self, stamp: AnnotatorStamp) -> bool:
        """Take on the labels and aliases of `stamp`. Return False if it has other labels."""
        if not self.outputs:
            self.configure(labels=[output for output, _ in stamp.outputs])
        self.aliases = dict(stamp.aliases)
        return self.restore_labels(stamp)

    def has_labels_of(self, fitted: Header) -> bool:
        """Return True if the outputs and labels are those of the header `fitted`, in that order."""
        stamp = fitted.source
        outputs = [name for name, _ in stamp.outputs] if isinstance(stamp, AnnotatorStamp) else None
        return outputs == list(self.outputs) and fitted.labels == self.labels

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"aliases": self.aliases}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        self.aliases = dict(state["aliases"])
        return super().load(folder, state, fitted)


def real_labels(gold: Collection[str]) -> list[str]:
    """Return the sorted labels among the names in `gold`, without those that stand for none."""
    names = {label_key(name): name for name in sorted(gold, reverse=True)}
    names.pop(NO_LABEL_FITS, None)
    if "-2" not in names and not names.keys() <= {MINUS_ONE, "0", "1"}:
        names.pop(MINUS_ONE, None)
    return sorted(names.values())


def position_of(word: Any, spellings: Mapping[str, int]) -> int | None:
    """Return the position that `word` has in `spellings`, also in quotes or with a full stop."""
    found = spellings.get(label_key(word))
    return spellings.get(label_key(str(word).strip(_AROUND_A_LABEL))) if found is None else found


def words_in(value: Any, spellings: Mapping[str, int], *, are_tags: bool) -> list[Any] | None:
    """Return the labels that an answer names, as written, or None if there is no answer.

    `value` is a label, a list or a dict of scores. For tags it can be a string of several, and
    the list is empty if it says that none applies.
    """
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    if isinstance(value, str) and position_of(value, spellings) is not None:
        return [value]
    value = structured(value)
    if isinstance(value, dict):
        return _best_scored(value, are_tags)
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    text = str(value).strip()
    if is_missing(text) or (are_tags and label_key(text.strip(_AROUND_A_LABEL)) in _NO_TAGS):
        return [] if are_tags else None
    return split_tags(text) if are_tags else [value]


def _best_scored(cell: Mapping[Any, Any], are_tags: bool) -> list[Any] | None:
    """Return the labels that a dict of scores favours, or None if it is no such dict."""
    scores = {name: score for name, score in cell.items() if score is not None and score == score}
    if not scores or not all(isinstance(x, Real | np.bool_) for x in scores.values()):
        return None
    if are_tags:  # On any other scale, one row cannot tell where a tag begins to apply.
        are_probabilities = all(0 <= x <= 1 for x in scores.values())
        return [name for name, x in scores.items() if x > 0.5] if are_probabilities else None
    best = max(scores.values())
    is_chosen = best != 0 or min(scores.values()) < 0  # A log-probability of 0 is certainty.
    return [name for name, x in scores.items() if is_chosen and math.isclose(x, best)]
