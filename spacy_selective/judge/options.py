"""The options with which a judge is set up, run on labelled rows and fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike

from ..core.errors import SelectiveError, require_choice
from ..io.options import PathName

LONG_TEXTS = {"abstain": "abstain", "truncate": "score"}
"""The component's `on_truncation` for each value of `long_texts`."""


@dataclass(frozen=True)
class ModelOptions:
    """Settings of the component. Each is saved with a calibrated pipeline."""

    features: Sequence[str] | None = None
    runtime: str | None = None
    precision: str | None = None
    max_length: int | None = None
    long_texts: str | None = None
    sts_model: PathName | None = None
    symmetric: bool | None = None
    trust_remote_code: bool | None = None

    def __post_init__(self) -> None:
        if self.long_texts is not None:
            require_choice("--long-texts", self.long_texts, LONG_TEXTS)


@dataclass(frozen=True)
class AnnotateOptions:
    """What to judge, and which further evidence to gather, in the one pass over labelled rows."""

    spans: str | None = None
    beam: bool = True
    checkpoints: PathName | None = None
    split_by: str | None = None
    lang: str | None = None
    component: str | None = None
    force: bool = False
    second_opinions: Sequence[PathName] | PathName | None = None
    unknown_labels: str = "refuse"
    multi_label: bool | None = None
    zero_shot: str | None = None
    describe: Mapping[str, str] | Sequence[str] | None = None

    @property
    def opinions(self) -> list[str]:
        """The names of the second opinions."""
        given = self.second_opinions or ()
        return [*map(str, [given] if isinstance(given, str | PathLike) else given)]

    @property
    def descriptions(self) -> dict[str, str]:
        """What each described label means."""
        given = self.describe or {}
        if isinstance(given, Mapping):
            pairs = [(str(label), str(text)) for label, text in given.items()]
        else:
            entries = [given] if isinstance(given, str) else given
            pairs = [entry.partition("=")[::2] for entry in entries]
        if empty := [label for label, text in pairs if not label.strip() or not text.strip()]:
            raise SelectiveError(
                f'--describe {empty[0]} is not LABEL=TEXT. Write it like "lost=a lost card".'
            )
        return {label.strip(): text.strip() for label, text in pairs}


@dataclass(frozen=True)
class FitOptions:
    """How to learn the confidence from the annotated rows."""

    method: str = "auto"
    annotation_score: str | None = None
    unjudged: str | None = None
    unfamiliar: float | None = None
    max_slowdown: float | None = None
    config: PathName | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.unjudged is not None:
            require_choice("--unjudged", self.unjudged, ("abstain", "keep"))
        slowdown = self.max_slowdown
        if slowdown is not None and not (isinstance(slowdown, Real) and slowdown >= 1):
            raise SelectiveError(
                f"--max-slowdown is {slowdown!r}. Give a number of 1 or more, as a confidence "
                "cannot make the model faster: 1.05 allows 5% more time."
            )
