"""What the search for wrong labels needs to know of one kind of gold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..core.numeric import Array
from ..core.table import SignalTable
from ..tasks.questions import Question
from ..training.objectives import Objective
from .features import Features


@dataclass(frozen=True)
class OutOfFold:
    """Each row's scores, from classifiers that were trained without it and its related rows."""

    scores: Array
    """(n, labels, classifiers)."""
    folds: Sequence[Array]
    """The mask of each fold's rows."""
    vectors: Array
    """(n, width): vectors that are close for rows of similar meaning."""
    again: Callable[[Array], "OutOfFold"] | None = None
    """If that is cheap: scores all rows again, learning only from those under a mask."""


@dataclass(frozen=True)
class Verdicts:
    """What the other rows say of each row's gold."""

    wrong: Array
    """(draws, n): the probability that it is wrong, under each draw of the noise model."""
    support: Array
    """(n,): its probability by the text alone."""
    suggested: Array
    """The likeliest gold by the text alone, in the form of `Dataset.targets`."""


@dataclass(frozen=True)
class Claims:
    """Answers that each give a text a label, with the text's gold. The arrays are (n,)."""

    rows: Array
    labels: Array
    log_odds: Array
    """The model's own, for that label."""
    is_wrong: Array

    def take(self, mask: Array) -> "Claims":
        """Return the answers under this mask."""
        return Claims(self.rows[mask], self.labels[mask], self.log_odds[mask], self.is_wrong[mask])


class GoldKind(ABC):
    """Scores and asks about one label a row, or tags. Gold is as in `Dataset.targets`."""

    objective: ClassVar[Objective]
    """How such rows are read, and how a model is fine-tuned on them."""

    @abstractmethod
    def scores(self, train: Features, gold: Array, test: Features, count: int) -> Array:
        """Return (test rows, count, classifiers): each label's scores, learnt from `train`."""

    @abstractmethod
    def verdicts(self, found: OutOfFold, gold: Array, seed: int) -> Verdicts:
        """Fit a model of the mistakes in `gold`, and return what it says of each row."""

    @abstractmethod
    def claims(self, table: SignalTable) -> tuple[Claims, Array]:
        """Return the answers in a graded `table`, and a mask of its gold as (rows, labels)."""

    @abstractmethod
    def names(self, gold: Array, labels: Sequence[str]) -> list[str]:
        """Return the labels that one row's `gold` stands for."""

    @abstractmethod
    def question(self, labels: Sequence[str], chosen: Sequence[str]) -> Question:
        """Return what to ask of a row, with `chosen` as the proposed answer."""


def unlearnt_share(rows: Array) -> Array:
    """Return the share of a label's texts that cannot be recognised from so many training `rows`.

    It keeps a label from looking wrong just because it has one or two rows.
    """
    return np.asarray((1 + rows / 5) ** -2.5)
