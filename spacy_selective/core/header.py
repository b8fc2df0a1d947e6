"""Where a table of predictions came from. A selector is valid for that origin alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import ClassVar

from .errors import require_choice
from .stored import Stored


class Role(Enum):
    """Which calibrators read a signal's column."""

    GENERAL = auto()
    """The default. It is read by our calibrators, but not by those that reproduce a paper's."""
    PUBLISHED = auto()
    """It is also read by the published calibrators: `forest`, `calib-c` and `logistic`."""
    FOREST = auto()
    """Only forests read it, since a regression on it would not carry over to a new domain."""
    DISTANCE = auto()
    """No calibrator reads it. The policy abstains on a row as unfamiliar if it is too large."""
    LIMIT = auto()
    """Like a distance, but its limit lies well beyond all labelled rows, and so costs none."""
    DOUBT = auto()
    """No calibrator is fitted on it. A large value puts a ceiling on the confidence."""
    INPUT = auto()
    """No calibrator reads it. It exists because another signal needs it."""
    WORDS = auto()
    """It is no column, but stands for the scores of words, which a mask may be asked for later."""


@dataclass(frozen=True)
class Request(Stored):
    """What a user asks to have judged. It picks the task and the source."""

    kind = "request"
    inputs: str | None = None
    """`pair` or `text`, or None until the data have been read."""
    lang: str | None = None
    spans: str | None = None
    """`ents`, or the key of a span group."""
    beam: bool = True
    tags: bool = False
    """Whether any number of the labels can apply."""
    zero_shot: str | None = None
    """The template, if an NLI model is to classify single texts."""
    symmetric: bool = False
    """Whether the order of a pair's texts means nothing."""
    staged: bool = False
    """Whether the predictions come from a cascade of pipelines."""

    def __post_init__(self) -> None:
        require_choice("inputs", self.inputs or "text", ("pair", "text"))


@dataclass(frozen=True)
class SourceStamp(Stored):
    """What a source records of itself, so that it can tell later whether it is still the same."""

    has_logits: ClassVar[bool] = True
    ranks_well: ClassVar[bool] = True
    """False if the source's own score says little, as a rule, of whether it is right."""
    margin: float = field(default=0.0, kw_only=True)
    """In lower precision, a row whose logits are this near a boundary is run again in float32."""


@dataclass(frozen=True)
class SignalStamp(Stored):
    """What is saved of a signal: its settings, and the columns that it gives and needs."""

    needs: ClassVar[tuple[str, ...]] = ()
    """The columns of earlier signals that it reads."""
    is_optional: ClassVar[bool] = False
    """Whether the method `auto` keeps its columns only where they are shown to help."""
    cost: ClassVar[str | None] = None
    """Its name in messages about cost, if it runs a separate model."""
    stands_in_for: ClassVar[str | None] = None
    """For a distance, the column of a costlier distance that it can replace."""

    @property
    def does_as_well(self) -> bool:
        """Whether this distance works as well as the one that `stands_in_for` names."""
        return False

    @property
    def roles(self) -> Mapping[str, Role]:
        """The role of each column that the signal gives, by the column's name."""
        raise NotImplementedError


@dataclass(frozen=True)
class Header(Stored):
    """The origin of a table of predictions: the request, labels, weights, source and signals."""

    kind = "header"
    request: Request
    labels: tuple[str, ...]
    fingerprint: str
    """A hash of the weights of the model that made the predictions."""
    source: SourceStamp
    signals: tuple[SignalStamp, ...] = ()

    def __post_init__(self) -> None:
        kinds = [(self.request, Request), (self.source, SourceStamp), (self.labels, tuple)]
        kinds += [(signal, SignalStamp) for signal in self.signals]
        kinds += [(label, str) for label in self.labels]
        if not all(isinstance(value, kind) for value, kind in kinds):
            raise ValueError("its header has a part of the wrong type")
        if len(self.roles) < sum(len(signal.roles) for signal in self.signals):
            raise ValueError("two of its signals give a column of the same name")

    @property
    def roles(self) -> dict[str, Role]:
        """The role of each column of all signals, by the column's name."""
        return {name: role for signal in self.signals for name, role in signal.roles.items()}

    def needed_for(self, columns: Collection[str]) -> set[str]:
        """Return the names in `columns`, plus those of the columns that they are computed from."""
        needed = set(columns)
        for signal in reversed(self.signals):
            needed.update(signal.needs if needed & signal.roles.keys() else ())
        return needed

    def giving(self, columns: Collection[str]) -> "Header":
        """Return a copy of this header with only the signals needed to compute `columns`."""
        needed = self.needed_for(columns)
        signals = tuple(signal for signal in self.signals if needed & signal.roles.keys())
        return replace(self, signals=signals)

    def kept_for(self, columns: Collection[str]) -> "Header":
        """Return a copy with the signals that a selector has to keep if it reads `columns`."""
        return self.giving([*columns, *(k for k, role in self.roles.items() if role is Role.WORDS)])
