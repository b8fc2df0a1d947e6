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
    """Ours, but not those that reproduce a published one. A column has this role by default."""
    PUBLISHED = auto()
    """The published ones too: `forest`, `calib-c` and `logistic`."""
    FOREST = auto()
    """Only the forests. A regression on it would not carry over to a new domain."""
    DISTANCE = auto()
    """None. The policy turns a row away as unfamiliar if it is too large."""
    INPUT = auto()
    """None. Another signal needs it."""


@dataclass(frozen=True)
class Request(Stored):
    """What a user asks to have judged. It picks the task and the source."""

    kind = "request"
    inputs: str | None = None
    """`pair` or `text`. None until the data have told."""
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

    def __post_init__(self) -> None:
        require_choice("inputs", self.inputs or "text", ("pair", "text"))


@dataclass(frozen=True)
class SourceStamp(Stored):
    """What a source records of itself, so that it can tell later whether it is still the same."""

    has_logits: ClassVar[bool] = True
    margin: float = field(default=0.0, kw_only=True)
    """In lower precision: a row whose logits are nearer to a boundary is run again in float32."""


@dataclass(frozen=True)
class SignalStamp(Stored):
    """The stored side of a signal."""

    needs: ClassVar[tuple[str, ...]] = ()
    """The columns of earlier signals that it reads."""
    is_optional: ClassVar[bool] = False
    """If so, `auto` keeps its columns only where they are shown to help."""
    cost: ClassVar[str | None] = None
    """What to call it, if it runs a model of its own."""
    stands_in_for: ClassVar[str | None] = None
    """For a distance: a costlier one that it can replace."""

    @property
    def does_as_well(self) -> bool:
        """As the one that it stands in for."""
        return False

    @property
    def roles(self) -> Mapping[str, Role]:
        """Of each column that it gives."""
        raise NotImplementedError


@dataclass(frozen=True)
class Header(Stored):
    kind = "header"
    request: Request
    labels: tuple[str, ...]
    fingerprint: str
    """A hash of the weights that predicted."""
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
        return {name: role for signal in self.signals for name, role in signal.roles.items()}

    def needed_for(self, columns: Collection[str]) -> set[str]:
        """These columns, and those that they are worked out from."""
        needed = set(columns)
        for signal in reversed(self.signals):
            needed.update(signal.needs if needed & signal.roles.keys() else ())
        return needed

    def giving(self, columns: Collection[str]) -> "Header":
        """With only the signals that these columns take."""
        needed = self.needed_for(columns)
        return replace(
            self, signals=tuple(own for own in self.signals if needed & own.roles.keys())
        )
