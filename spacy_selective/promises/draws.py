"""Count related rows, which is done here alone and in the same way for every promise.

Equal or related rows may be copies made by accident, or real repeats in the traffic. We cannot know
which, so a test has to pass under each way of counting them. One of those ways is the true one, so
passing all of them costs no further error probability.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..core.identity import common_copies, digest, one_per_group, ranks_within
from ..core.numeric import Array
from ..core.stored import Stored
from ..core.table import Omissions, Provenance
from .attempts import SampleId
from .document_mean import places
from .held_out import NEVER

INDEPENDENT, RELATED, REPEAT = range(3)
"""A draw stands for its group; is another row of such a group; or repeats a text that was used."""
ROW, GROUP, DOCUMENT = "row", "group of related rows", "document"
"""Units of a draw, as certificates store and state them."""


class Counting(NamedTuple):
    """One way to count the draws."""

    draws: "Draws"
    copies: int
    """How many of them make one independent draw."""


@dataclass(frozen=True)
class Draws(Stored):
    """The items that one promise is certified on, such as predictions or gold spans.

    The arrays have a row for each item. They are sorted by their coarsened score and do not say
    which items are related, so they can be saved with a pipeline.
    """

    kind = "draws"

    score: Array
    correct: Array
    label: Array
    role: Array
    """`INDEPENDENT`, `RELATED` or `REPEAT`."""
    copies: int
    """How many times the whole file seems to have been copied."""
    sample: SampleId
    omissions: Omissions
    unit: str
    """What an independent draw is, in a word."""
    scope: str | None = None
    """How the rows were selected, if not from plain traffic."""
    text: Array = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    """Only for a test that takes the items of one text together: equal for those."""
    passing: Array = field(default_factory=lambda: np.empty(0))
    """A sample of all the scores that a cut applies to, from which its cost is estimated."""
    places: Array = field(default_factory=lambda: np.empty((0, 2), dtype=np.uint8))
    """Only for a test of each group's share of misses: see `document_mean.places`."""
    alone: "Draws | None" = None
    """For a mask: the same items, with the scores that they get if each sentence is read alone."""

    def __post_init__(self) -> None:
        arrays = {"f": self.score, "b": self.correct, "i": self.label, "u": self.role}
        for kind, array in arrays.items():
            if array.shape != (len(self.score),) or array.dtype.kind != kind:
                raise ValueError("its draws have an array of the wrong length or type")

    @classmethod
    def of(
        cls,
        score: Array,
        correct: Array,
        label: Array,
        groups: Array,
        *,
        unused: Array,
        provenance: Provenance,
        omissions: Omissions,
        unit: str,
        seed: int,
        by_label: bool = False,
        text: Array | None = None,
        as_shares: bool = False,
    ) -> "Draws":
        """Work out how each item counts.

        `score` must be coarsened already. `unused` marks the items that nothing was fitted on, and
        the others are repeats. With `by_label`, a group has one independent item for each label.
        With `text`, the items of one text are drawn together. `as_shares` adds `places`.
        """
        group = np.unique(groups, return_inverse=True)[1]
        if by_label:
            group = group * (label.max(initial=0) + 2) + label + 1
        drawn_as = np.arange(len(score)) if text is None else text
        units, first = np.unique(drawn_as[unused], return_index=True)
        unit_groups = group[unused][first]
        copies, is_kept = max(common_copies(unit_groups), 1), np.ones(len(score), dtype=bool)
        if text is not None:  # Such a test cannot divide its counts, so the copies are left out.
            is_copy = ranks_within(unit_groups, units) % copies > 0
            is_kept, copies = ~np.isin(text, units[is_copy]), 1
            units, unit_groups = units[~is_copy], unit_groups[~is_copy]
        is_drawn = np.isin(drawn_as, units[one_per_group(unit_groups, seed)])
        role = np.where(unused, np.where(is_drawn, INDEPENDENT, RELATED), REPEAT).astype(np.uint8)
        if unit == ROW and (role == RELATED).any():
            unit = GROUP
        draws = cls(
            score.astype(np.float64),
            correct,
            label.astype(np.int64),
            role,
            copies,
            SampleId.of(provenance.keys),
            omissions,
            unit,
            provenance.scope,
            np.empty(0, dtype=np.int64) if text is None else text,
        )
        if as_shares:
            draws = replace(draws, places=np.zeros((len(score), 2), dtype=np.uint8))
            draws.places[unused] = places(score[unused], group[unused], seed)
        order = np.lexsort((*draws.places.T[: 2 * as_shares], role, correct, label, score))
        return draws.take(order[is_kept[order]])

    def take(self, items: Array) -> "Draws":
        """Return the items at these positions, or under this mask."""
        return replace(
            self,
            score=self.score[items],
            correct=self.correct[items],
            label=self.label[items],
            role=self.role[items],
            text=self.text[items] if len(self.text) else self.text,
            places=self.places[items] if len(self.places) else self.places,
        )

    @property
    def independent(self) -> "Draws":
        """One random item of each group."""
        return self.take(self.role == INDEPENDENT)

    def __len__(self) -> int:
        return len(self.score)

    @property
    def candidates(self) -> tuple[Array, Array]:
        """The score and the outcome of the items that some cut would let pass."""
        return self.score[self.score > NEVER], self.correct[self.score > NEVER]

    @property
    def count(self) -> int:
        """The number of independent draws."""
        drawn = self.independent
        return len(np.unique(drawn.text)) if len(drawn.text) else len(drawn)

    def countings(self) -> list[Counting]:
        """Return each way to count: one item of each group, all unused ones, and all of them."""
        return [
            Counting(self.take(self.role <= role), 1 if role == INDEPENDENT else self.copies)
            for role in (INDEPENDENT, RELATED, REPEAT)
        ]

    @property
    def fingerprint(self) -> int:
        """Equal for draws on which every test gives the same result."""
        ranks = np.unique(self.score, return_inverse=True)[1]
        arrays = (ranks, self.correct, self.label, self.role)
        return digest([*(array.tobytes().hex() for array in arrays), str(self.omissions.unsure)])
