"""The interface of a promise, and the certificate that says one was kept on labelled rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from ..core.errors import CertificationError
from ..core.formatting import with_chance
from ..core.stored import Stored
from .draws import DOCUMENT, GROUP, Draws
from .held_out import HeldOut

Figures = Mapping[str, float | int | None]
"""What a cut gave on the rows that it was chosen on, by name."""
_COUNTED_AS = {DOCUMENT: "documents"}
_OF_MANY_ITEMS = (DOCUMENT, GROUP)


@dataclass(frozen=True)
class Promise(Stored, ABC):
    """A guarantee that a cut on some score keeps a rate of failures under a bound."""

    rule: ClassVar[str]
    """Names the cut of a policy that it sets."""
    option: ClassVar[str]
    """The keyword with which a user asks for it."""
    title: ClassVar[str]
    """What people call the thing that it is about."""
    failure: ClassVar[str]
    """What a failed item is, to follow "3 of 100 answers are"."""

    is_feature: ClassVar[bool] = False
    """If so, a pipeline lacks the thing altogether unless it is asked for."""
    is_fitted: ClassVar[bool] = True
    """If so, its scores come from a fit, whose rows cannot certify it."""
    rests_on_thresholds: ClassVar[bool] = False
    """If so, it ends when any threshold moves."""
    unit: ClassVar[str] = "row"
    """What a draw is before any rows are known."""
    lists_labels: ClassVar[bool] = False
    """If so, its entry in the `operating_point` has the cuts of single labels."""
    on_applying: ClassVar[tuple[str, ...]] = ()
    """Sentences to follow the number of answers that `apply` gave."""

    target: float
    """As the user gave it."""
    label: str | None = None
    """The one label that it is about, or None for all together."""

    @property
    @abstractmethod
    def bound(self) -> float:
        """The highest share of the items that may fail."""

    @property
    @abstractmethod
    def items(self) -> str:
        """What it counts, in the plural, such as "answers"."""

    @property
    def items_per_draw(self) -> int | None:
        """The most items of one text, if all items weigh alike. Otherwise all texts do."""
        return None

    @classmethod
    @abstractmethod
    def draws(cls, held: HeldOut, *, by_label: bool) -> Draws | None:
        """Return what it is certified on, for one label or for all, or None if `held` lacks it."""

    def select(self, draws: Draws, label: int | None, others: Mapping[int | None, float]) -> Draws:
        """Return the draws of the label at this position, or of all labels for None.

        `others` has the cuts of the same rule that stay in force, by their label's position.
        """
        return draws if label is None else draws.take(draws.label == label)

    @abstractmethod
    def rows_needed(self, delta: float) -> int:
        """Return the fewest independent draws that could certify it, if none of them failed."""

    @abstractmethod
    def cut(self, draws: Draws, delta: float, seed: int) -> float:
        """Return a cut that keeps the promise except with probability `delta`.

        Raises CertificationError, with advice, if there is none.
        """

    @abstractmethod
    def figures(self, draws: Draws, cut: float) -> Figures:
        """Return what the cut gives on the draws that certified it."""

    @abstractmethod
    def claim(self, unit: str) -> str:
        """Return the promise as a clause in lower case. `unit` is what an independent draw is."""

    @classmethod
    def headline(cls, figures: Figures) -> tuple[str, str] | None:
        """Return a headline and a remark on a cut, if it matters more than the threshold."""
        return None

    @classmethod
    def remarks(cls, figures: Figures) -> list[str]:
        """Return sentences on what a cut gave, to follow those on the threshold."""
        return []

    def refusal(self, delta: float, unit: str, cause: str) -> CertificationError:
        """Return the error for a promise that cannot be made. `cause` also gives the fix."""
        return CertificationError(
            f"Cannot certify, {with_chance(delta)}, that {self.claim(unit)}. {cause}"
        )

    def require_draws(self, count: int, delta: float, unit: str) -> None:
        """Raise CertificationError if not even `count` flawless draws would certify it."""
        if count < (needed := self.rows_needed(delta)):
            units = _COUNTED_AS.get(unit, "rows")
            raise self.refusal(
                delta,
                unit,
                f"It needs {needed} independent {units} even if none of the {self.items} is "
                f"{self.failure}, and there are only {count}. Label more, or ask for "
                f"less with --{self.option.replace('_', '-')}.",
            )


@dataclass(frozen=True)
class Certificate(Stored):
    """The record that a promise passed its test."""

    kind = "certificate"

    promise: Promise
    delta: float
    """The chance that it is false. Earlier attempts on the same rows are included."""
    unit: str
    """What one independent draw was: a row, a group of related rows, a text or a document."""
    attempts: int = 1
    scope: str | None = None
    """How its rows were selected, if not from plain traffic. It holds only for such rows."""
    void: str | None = None
    """Why it no longer holds, if it does not."""

    def describe(self) -> str:
        """Return what is guaranteed, in sentences. Terminal, report and monitor all use these."""
        claim = self.promise.claim(self.unit)
        if self.void:
            return f"It is no longer certified that {claim}: {self.void}."
        rows = "new rows from the same source"
        if self.scope is not None:
            rows = f"pairs from {self.scope}, on texts like those that were audited"
        sentences = [f"Certified for {rows}: {with_chance(self.delta)}, {claim}."]
        if self.unit in _OF_MANY_ITEMS:
            sentences.append(
                f"Each {self.unit} weighs the same in that share, whatever its size, so a rare "
                "large one can make the overall share worse."
            )
        return " ".join(sentences)
