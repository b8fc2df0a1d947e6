"""The interface of a source, the rows that it takes, and the predictions that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ..core.errors import SelectiveError, WarnOnce, require_choice
from ..core.header import Header, Request
from ..core.labels import LabelMap
from ..core.numeric import Array
from ..core.stored import Stored
from ..core.table import SignalTable
from ..core.words import ScoredWords
from ..io.docs import make_doc, make_pair, texts_of, was_shortened
from ..io.recorded import recorded_with, with_recorded
from ..model.location import trusts_saved_code
from ..promises.policy import Cut
from .configs import LabelConfig, PairConfig
from .dollars import escape_dollars, unescape_dollars
from .history import History

Texts = Sequence[str]
"""A row's one or two texts. Where a source reads `columns`, they are a `RecordedTexts`."""


@dataclass(frozen=True, kw_only=True)
class Settings(LabelConfig, PairConfig):
    """The config that every selective component has. Each source adds its own fields."""

    sts_model: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, unescape_dollars(value))
        require_choice("inputs", self.inputs, ("pair", "text"))
        if self.symmetric and self.inputs != "pair":
            raise SelectiveError('symmetric is for pairs. Set inputs = "pair", or leave it out.')
        if self.threshold is not None:
            Cut(self.threshold)


@dataclass(frozen=True)
class Batch:
    """Rows to predict: Docs, or bare texts for a source that needs no Docs."""

    inputs: str
    docs: Sequence[Doc] = ()
    bare: Sequence[Texts] = ()
    exact: bool = False
    """Whether to run them in float32, whatever the source's precision."""
    recorded: Sequence[Mapping[str, Any]] = ()
    """What was recorded with the row of each Doc. If this is empty, its `user_data` has that."""

    def __len__(self) -> int:
        return len(self.docs or self.bare)

    def exactly(self, rows: Sequence[int]) -> "Batch":
        """Return a batch of the `rows` at these positions, to be run in float32."""
        parts: dict[str, Any] = {"docs": self.docs, "bare": self.bare, "recorded": self.recorded}
        taken: dict[str, Any] = {k: [v[row] for row in rows] for k, v in parts.items() if v}
        return Batch(self.inputs, exact=True, **taken)

    @cached_property
    def texts(self) -> Sequence[Texts]:
        """Return each row's texts. A row is empty if a pair is needed and its Doc has none."""
        recorded = self.recorded or [doc.user_data for doc in self.docs]
        return self.bare or [
            with_recorded(texts_of(doc, self.inputs) or (), values)
            for doc, values in zip(self.docs, recorded, strict=True)
        ]

    @property
    def shortened(self) -> Array:
        """Return, for each row, whether its text was cut to fit into a Doc."""
        return np.array([*map(was_shortened, self.docs)] or [False] * len(self), dtype=bool)


class Unscored(NamedTuple):
    """A row or a span that gets no confidence."""

    row: int
    reason: str
    label: str | None = None
    subject: Any = None
    details: Mapping[str, Any] = {}
    """Further fields of its record."""


class States(NamedTuple):
    """The hidden states that a signal wants: those of one token, after each of these layers."""

    layers: Sequence[int]
    token: int


@dataclass(frozen=True)
class Predictions:
    """A source's output for a batch. `table` and `subjects` have one row a prediction."""

    table: SignalTable
    unscored: Sequence[Unscored]
    subjects: Sequence[Sequence[Any]] = ()
    """What a feature function is called with: the texts, or the Span."""
    probabilities: Array | None = None
    states: Array = field(default_factory=lambda: np.empty(0))
    words: Sequence[ScoredWords] = ()
    """One for each row of the batch, while `score_words` is on."""
    windows: Sequence[Array] = ()
    """If some row was read in windows, the (windows, labels) logits of each prediction."""


class Changes(NamedTuple):
    """How a source differs from the one that was calibrated."""

    retrained: Sequence[str] = ()
    """The names of the models with other weights. Any of them ends the selector."""
    differences: Sequence[str] = ()
    """A clause for each other change. Any of them voids the certificates."""


class Source(ABC):
    """A model whose predictions are judged, held by one spaCy component.

    A new source implements the abstract methods, and inherits from `abilities` whatever else it can
    do. One that scores each label for a whole row starts from `LabelSource`.
    """

    factory: ClassVar[str]
    """The name of the factory of the spaCy component that holds it."""
    needs_docs: ClassVar[bool] = True
    is_remote: ClassVar[bool] = False
    """Whether the model runs on a server, where it can be replaced at any moment."""

    def __init__(self, nlp: Language, name: str, settings: Settings) -> None:
        self.nlp, self.name, self.settings = nlp, name, settings
        self.warn_once = WarnOnce()
        self.history = History()
        self.learnt: dict[str, Stored] = {}
        """What signals have learnt from the model's training rows. It goes with the weights."""

    @classmethod
    @abstractmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> "Source | None":
        """Add a component for the user's `model`, and return its source.

        `nlp` is the pipeline that `model` names, or None if it names none. Returns None, and adds
        nothing, if the model or the `request` is not for this kind of source.
        """

    @property
    @abstractmethod
    def request(self) -> Request:
        """Return the request that the source answers, which decides its task."""

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]:
        """Return the labels that it predicts, or none while they are not known."""

    @property
    def added_labels(self) -> tuple[str, ...]:
        """Return those of its labels that reviewers added, and that no other training row had."""
        return ()

    @abstractmethod
    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        """Settle the labels, given those of the `gold` data and the user's `renames`.

        Raises SelectiveError, which calls the model `title`, if it has no usable labels.
        """

    @abstractmethod
    def header(self) -> Header:
        """Return a header without signals that identifies the model and its settings now."""

    @abstractmethod
    def predict(self, batch: Batch, fitted: Header | None, states: States | None) -> Predictions:
        """Return the predictions for `batch`, and the rows that could not be scored.

        The table gets the header `fitted`, or the current one if that is None. `states` is None
        unless the source is a `HasHiddenStates`.
        """

    @abstractmethod
    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        """Return how the source differs from the one that made the header `fitted`.

        With `weights_only`, the caller reads only `retrained`, so slower checks may be skipped.
        """

    @abstractmethod
    def restore(self, annotated: Header) -> bool:
        """Take on the settings of the header `annotated`. Return False if the model differs."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Return the names of the columns that it reads from each row, besides the texts."""
        return ()

    @property
    def parts(self) -> Sequence["Source"]:
        """Return the other sources that it runs to make its predictions."""
        return ()

    def batch(self, nlp: Language, rows: Sequence[Texts]) -> Batch:
        """Return `rows` as a batch. Any Docs have been through the earlier components of `nlp`."""
        if not self.needs_docs:
            return Batch(self.settings.inputs, bare=rows)
        names = nlp.pipe_names
        docs = (
            make_pair(nlp, *row) if len(row) == 2 else make_doc(nlp, "".join(row)) for row in rows
        )
        done = list(nlp.pipe(docs, disable=names[names.index(self.name) :]))
        return Batch(self.settings.inputs, done, recorded=[*map(recorded_with, rows)])

    def configure(self, **changes: Any) -> None:
        """Apply `changes` to the settings and the saved config. Refuses unknown names."""
        config = self.nlp.get_pipe_config(self.name)
        if foreign := [name for name in changes if name not in config]:
            names = ("long_texts" if name == "on_truncation" else name for name in foreign)
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in names)
            raise SelectiveError(
                f"{self.name} has no such setting as {flags}, which is for a Hugging Face "
                "classifier. Leave it out."
            )
        self.settings = replace(self.settings, **changes)
        config.update({name: escape_dollars(value) for name, value in changes.items()})

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the source's files into `folder`, and return the rest of its state."""
        return {"history": self.history, "learnt": self.learnt}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        """Read the files in `folder`, and take on the `state` that `save` returned.

        `fitted` is the header of the saved selector, if there is one. Returns it, completed with
        whatever an older format lacked. Raises SelectiveError if the config contradicts it.
        """
        self.history, self.learnt = state["history"], dict(state["learnt"])
        if not trusts_saved_code():  # The config came with the files, so it cannot vouch for code.
            self.settings = replace(self.settings, trust_remote_code=False)
        if fitted and fitted.request.inputs != self.settings.inputs:
            raise SelectiveError(
                f'{self.name} was calibrated with inputs = "{fitted.request.inputs}".'
            )
        return fitted


def add_component(nlp: Language, factory: str, name: str | None = None, **config: Any) -> Source:
    """Add a component from `factory` to `nlp`, with this name and config. Return its source."""
    component: Any = nlp.add_pipe(
        factory, name, config={k: escape_dollars(v) for k, v in config.items()}
    )
    source: Source = component.judge.source
    return source
