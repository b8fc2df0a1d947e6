"""What every source is: the rows that it takes, the predictions that it gives, and its methods."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, cast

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
from ..model.location import trusts_saved_code
from ..promises.policy import Cut
from .configs import LabelConfig, PairConfig
from .dollars import escape_dollars, unescape_dollars
from .history import History

Texts = Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Settings(LabelConfig, PairConfig):
    """The settings that every source has. `configs.py` says which of them a user can set."""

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
    """Rows on their way in: Docs, or for a source that needs none, bare texts."""

    inputs: str
    docs: Sequence[Doc] = ()
    bare: Sequence[Texts] = ()
    exact: bool = False
    """Whether to run them in float32, whatever the source's precision."""

    def __len__(self) -> int:
        return len(self.docs or self.bare)

    def exactly(self, rows: Sequence[int]) -> "Batch":
        docs, bare = ([own[row] for row in rows] if own else () for own in (self.docs, self.bare))
        return Batch(self.inputs, cast(Sequence[Doc], docs), cast(Sequence[Texts], bare), True)

    @cached_property
    def texts(self) -> Sequence[Texts]:
        """A row is empty where a pair was needed and its Doc holds none."""
        return self.bare or [texts_of(doc, self.inputs) or () for doc in self.docs]

    @property
    def shortened(self) -> Array:
        return np.array([*map(was_shortened, self.docs)] or [False] * len(self), dtype=bool)


class Unscored(NamedTuple):
    """A row or a span that gets no confidence."""

    row: int
    reason: str
    label: str | None = None
    subject: Any = None


class States(NamedTuple):
    """Which hidden states a signal wants from the model's own pass: one token's, after layers."""

    layers: Sequence[int]
    token: int


@dataclass(frozen=True)
class Predictions:
    """What a source makes of a batch. The sequences go row for row with the table."""

    table: SignalTable
    unscored: Sequence[Unscored]
    subjects: Sequence[Sequence[Any]] = ()
    """What a feature function is called with: the texts, or the Span."""
    probabilities: Array | None = None
    states: Array = field(default_factory=lambda: np.empty(0))
    words: Sequence[ScoredWords] = ()
    """One for each row of the batch, while `score_words` is on."""


class Changes(NamedTuple):
    """How a source differs from the one that was calibrated."""

    retrained: Sequence[str] = ()
    """The names of the models with other weights. Any of them ends the selector."""
    differences: Sequence[str] = ()
    """A clause for each other change. Any of them voids the certificates."""


class Source(ABC):
    """The one who predicts. Methods with a body have what suits a source that runs no model."""

    factory: ClassVar[str]
    """Of the spaCy component that holds it."""
    needs_docs: ClassVar[bool] = True

    def __init__(self, nlp: Language, name: str, settings: Settings) -> None:
        self.nlp, self.name, self.settings = nlp, name, settings
        self.warn_once = WarnOnce()
        self.history = History()
        self.learnt: dict[str, Stored] = {}
        """What signals have learnt from the model's training rows. It goes with the weights."""

    @classmethod
    @abstractmethod
    def install(cls, nlp: Language | None, model: str, request: Request) -> "Source | None":
        """Add its component for a user's MODEL, unless that is not its kind of model.

        `nlp` is the pipeline that `model` names, or None if it names none.
        """

    @property
    @abstractmethod
    def request(self) -> Request:
        """The one that it answers."""

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]:
        """Empty while they are not known."""

    @abstractmethod
    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        """Settle the labels, given those of the gold data. `title` names it in messages."""

    @abstractmethod
    def header(self) -> Header:
        """For predictions made now. It has no signals."""

    @abstractmethod
    def predict(self, batch: Batch, fitted: Header | None, states: States | None) -> Predictions:
        """`fitted` is the header that is being calibrated or was. The table gets it."""

    @abstractmethod
    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        """Return how the source differs from the one that made the header `fitted`.

        With `weights_only`, the caller reads only `retrained`, so slower checks may be skipped.
        """

    @abstractmethod
    def restore(self, annotated: Header) -> bool:
        """Set up as when these annotations were made. False if another model made them."""

    def batch(self, nlp: Language, rows: Sequence[Texts]) -> Batch:
        """As Docs that the components of `nlp` before ours have seen, if it needs those."""
        if not self.needs_docs:
            return Batch(self.settings.inputs, bare=rows)
        names = nlp.pipe_names
        docs = (
            make_pair(nlp, *row) if len(row) == 2 else make_doc(nlp, "".join(row)) for row in rows
        )
        later = names[names.index(self.name) :]
        return Batch(self.settings.inputs, list(nlp.pipe(docs, disable=later)))

    def configure(self, **changes: Any) -> None:
        """Change settings, in the config that is saved too."""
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
        """Write any files of its own, and return the rest of its state."""
        return {"history": self.history, "learnt": self.learnt}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        """Take on what `save` gave. Returns `fitted`, with whatever an older format lacked."""
        self.history, self.learnt = state["history"], dict(state["learnt"])
        if not trusts_saved_code():  # The config came with the files, so it cannot vouch for code.
            self.settings = replace(self.settings, trust_remote_code=False)
        if fitted and fitted.request.inputs != self.settings.inputs:
            raise SelectiveError(
                f'{self.name} was calibrated with inputs = "{fitted.request.inputs}".'
            )
        return fitted


def add_component(nlp: Language, factory: str, name: str | None = None, **config: Any) -> Source:
    component: Any = nlp.add_pipe(
        factory, name, config={k: escape_dollars(v) for k, v in config.items()}
    )
    source: Source = component.judge.source
    return source
