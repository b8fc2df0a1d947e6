"""How figures that only one kind of pipeline has reach metrics.json, the terminal and the page."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ..promises.checking import Check


@dataclass(frozen=True)
class Facet:
    """Something besides the label that a task breaks its metrics down by."""

    key: str
    """Its name in `Task.facets` and in metrics.json."""
    noun: str
    note: str


@dataclass(frozen=True)
class Miss:
    """A gold span that a pipeline missed, with the text around it and its place in the file."""

    text: str
    label: str
    context: str
    where: str


@dataclass(frozen=True)
class Section:
    """A section of the report. Files share one that has the same title and no table."""

    title: str
    note: str
    table: Sequence[Sequence[str]] = ()
    """The heading, and then the rows. The first cell names its row."""
    misses: Sequence[Miss] = ()
    misses_title: str = ""
    """Heads the misses in the terminal."""


class TaskFigures(ABC):
    """Figures of one labelled file that only some pipelines have, such as those with tags."""

    lead: ClassVar[str | None] = None
    """Set if they matter more than coverage and risk. It names their subject: "the mask"."""

    @abstractmethod
    def sentences(self) -> list[str]:
        """Return the figures in sentences, each written to follow "In FILE, "."""

    @abstractmethod
    def section(self, file: str) -> Section:
        """Return the report's section on these figures, given the name of their file."""

    @abstractmethod
    def to_dict(self, checks: Sequence[Check]) -> dict[str, Any]:
        """Return what they add to a file's entry in metrics.json, given that file's checks."""
