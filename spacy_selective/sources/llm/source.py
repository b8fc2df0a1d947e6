"""The source behind `llm:NAME`: its labels and prompt, and whether it is still the same model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from spacy.language import Language

from ...core.connection import may_wait, take_connection
from ...core.errors import SelectiveError, clipped, listed, note, warn
from ...core.header import Header
from ...core.labels import LabelMap, label_key
from ..abilities import AdaptsToRows, TakesDescriptions
from ..annotator import Annotator, AnnotatorSettings, AnnotatorStamp, Answer, real_labels
from ..base import Changes, Texts
from ..configs import LlmConfig
from .prompt import Wording, default_prompt
from .session import Session
from .witness import Witness

_TRIAL_ROWS = 16


@dataclass(frozen=True, kw_only=True)
class LlmSettings(LlmConfig, AnnotatorSettings):
    """The config of `selective_llm`, with its values checked."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.descriptions) not in (0, len(self.labels)):
            raise SelectiveError("selective_llm needs a description for each label, or none.")


@dataclass(frozen=True)
class LlmStamp(AnnotatorStamp):
    """Which model was asked, in which words, and how it answered our fixed texts."""

    kind = "llm"
    model_name: str
    prompt: str
    descriptions: tuple[str, ...]
    witness: Witness | None


class ChatModel(Annotator, AdaptsToRows, TakesDescriptions):
    """Asks a chat model for each row's label, at the address that the user gives."""

    factory, prefix, named_by = "selective_llm", "llm", "model_name"
    options, is_remote = ("prompt", "describe"), True
    settings: LlmSettings

    def __init__(self, nlp: Language, name: str, settings: LlmSettings) -> None:
        super().__init__(nlp, name, settings)
        self._connection = take_connection()
        self._open: Session | None = None
        self._witness: Witness | None = None
        """That of the model which was calibrated."""
        self._described: Mapping[str, str] = {}
        self._has_only_described = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}  # Another process opens its own.

    @property
    def _wording(self) -> Wording:
        config = self.settings
        prompt = config.prompt or default_prompt(config.inputs, tags=self.has_tags)
        descriptions = tuple(config.descriptions) or ("",) * len(config.labels)
        return Wording(prompt, tuple(config.labels), descriptions, config.inputs, self.has_tags)

    @property
    def _session(self) -> Session:
        if not (name := self.settings.model_name):
            raise SelectiveError('selective_llm has no model. Set config={"model_name": NAME}.')
        setting = name, self._wording, self.spellings()
        if self._open is None or not self._open.serves(*setting):
            self._open = Session(self._connection, *setting)
        return self._open

    def describe(
        self, descriptions: Mapping[str, str], gold: Collection[str], *, only: bool = False
    ) -> None:
        keys = set(map(label_key, (*gold, *self.outputs)))
        if spare := [name for name in descriptions if label_key(name) not in keys]:
            warn(f"No labelled row has {listed(spare)}, which --describe adds. Check its spelling.")
        self._described, self._has_only_described = descriptions, only

    def adopt_labels(self, gold: Collection[str], renames: LabelMap, title: str) -> None:
        """Take the labels of `gold` if it has none, and any that were described."""
        described, self._described = self._described, {}
        texts = {label_key(name): text for name, text in described.items()}
        names = {label_key(name): name for name in (*described, *sorted(gold))}
        if described and not self.outputs:
            gold = [names[key] for key in (texts if self._has_only_described else names)]
        super().adopt_labels(gold, renames, title)
        if described:
            earlier = dict(zip(self.outputs, self._wording.descriptions, strict=True))
            known = set(map(label_key, self.outputs))
            labels = [*self.outputs, *real_labels([names[k] for k in texts if k not in known])]
            descriptions = [texts.get(label_key(x)) or earlier.get(x, "") for x in labels]
            self.configure(labels=labels, descriptions=descriptions)

    def accompany(self, labels: Sequence[str], rows: Sequence[Texts], renames: LabelMap) -> None:
        super().accompany(labels, rows, renames)
        self.adapt_to(rows)

    def adapt_to(self, rows: Sequence[Texts]) -> None:
        """Meet the model, and try a few of `rows`, so that a useless prompt costs little."""
        self.configure(prompt=self._wording.prompt)  # A later release may word the default anew.
        self._witness = self._session.meet()
        trial = rows[:: -(-len(rows) // _TRIAL_ROWS)]
        if not any(self._session.answers(trial, self._witness, is_trial=True)):
            stray = self._session.stray
            raise SelectiveError(
                f"llm:{self.settings.model_name} named none of the labels {listed(self.outputs)} "
                f"on {len(trial)} rows."
                + f" Its last reply was: {clipped(stray, 200)!r}." * bool(stray)
                + " Ask for the label alone, or pair its words with --label-map FROM=TO."
            )
        if not self._witness.style.top_logprobs and not self.has_tags:
            note("The server gives no log-probabilities, so the confidence does without them.")

    def answers(self, rows: Sequence[Texts]) -> list[Answer | None]:
        return self._session.answers(rows, self._witness)

    def header(self) -> Header:
        wording, name = self._wording, str(self.settings.model_name)
        asked = name, wording.prompt, wording.descriptions, self._witness
        stamp = LlmStamp(self.named_outputs, *asked, aliases=dict(self.aliases))
        return Header(self.request, self.labels, f"llm:{name}", stamp)

    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        """Compare the prompt, and the live model if the user has said where it is."""
        if not self.has_labels_of(fitted):
            return Changes(["the LLM, or for other labels"])
        stamp, wording, name = (
            cast(LlmStamp, fitted.source),
            self._wording,
            self.settings.model_name,
        )
        if name != stamp.model_name:
            return Changes((), [f"the model is {name}, not {stamp.model_name}"])
        if (wording.prompt, wording.descriptions) != (stamp.prompt, stamp.descriptions):
            return Changes((), ["its prompt has changed"])
        is_offline = self._connection.address is None or not may_wait.get()
        if weights_only or stamp.witness is None or is_offline:
            return Changes()
        return Changes((), [*filter(None, [self._session.difference(stamp.witness)])])

    def restore(self, annotated: Header) -> bool:
        stamp = annotated.source
        if not isinstance(stamp, LlmStamp) or stamp.model_name != self.settings.model_name:
            return False
        if not self.restore_words(stamp):
            return False
        self.configure(prompt=stamp.prompt, descriptions=list(stamp.descriptions))
        self._witness = stamp.witness
        return True

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"witness": self._witness}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        self._witness = state["witness"]
        return super().load(folder, state, fitted)
