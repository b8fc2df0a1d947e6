"""The scored labelled rows from which every promise is made. These records stay in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..core.identity import one_per_group
from ..core.numeric import Array
from ..core.stored import Stored
from ..core.table import Omissions, Provenance
from ..core.words import Findable

NEVER = -1e9
"""The score of something that no cut lets pass."""
LIKELY = 0.5
"""A tag can be `yes` only if its probability is higher."""


@dataclass(frozen=True)
class Scores(Stored):
    """Exact scores and outcomes, as (n,) arrays with a row for each prediction."""

    kind = "scores"

    confidence: Array
    correct: Array
    predicted: Array
    groups: Array
    """Equal for related rows."""
    unused: Array
    """True where nothing was trained, fitted or chosen on the row, so that it can certify."""
    familiar: Array
    """False where the row is turned away whatever its confidence."""
    rows: Array
    """Equal for the tags of one text. Any other prediction has a number of its own."""
    known: Array
    """False for a tag of which the gold says nothing. A certificate counts it as wrong."""
    listed: Array
    """The log-probability of the gold label, which a shortlist's cut has to let pass."""

    def __post_init__(self) -> None:
        if any(getattr(self, entry.name).shape != (len(self),) for entry in fields(self)):
            raise ValueError("its scores differ in length")

    def __len__(self) -> int:
        return len(self.correct)

    @classmethod
    def join(cls, sets: Sequence["Scores"]) -> "Scores":
        """Stack several sets of scores."""
        names = [entry.name for entry in fields(cls)]
        return cls(*(np.concatenate([getattr(scores, name) for scores in sets]) for name in names))

    def take(self, rows: Array) -> "Scores":
        """Return the predictions at these positions, or under this mask."""
        return Scores(*(getattr(self, entry.name)[rows] for entry in fields(self)))

    def repeats(self) -> "Scores":
        """Return the predictions for the used rows, less one row of each group."""
        firsts = self.rows[one_per_group(self.groups, seed=0)]
        return self.take(~self.unused & ~np.isin(self.rows, firsts))


@dataclass(frozen=True)
class HeldOut(Stored):
    """Everything that is known of one labelled sample under one calibrator."""

    kind = "held_out"

    scores: Scores
    """The confidence of a row that was fitted on comes from a fit that left it out."""
    repeats: Scores
    """Further rows of texts that were trained or fitted on, with the confidence that is served.

    Traffic brings such texts again, so a certificate that left them out could be false.
    """
    provenance: Provenance
    omissions: Omissions
    unit: str = "row"
    """What one independent draw is: a `row`, a `text` with tags, or a `document` with spans."""
    seed: int = 0
    """Picks the row that stands for each group."""
    maxprob: Array | None = None
    in_scope: Array | None = None
    """False where the gold is none of the labels. Like `maxprob`, row for row with `scores`."""
    label_scores: Array | None = None
    """(n, labels): the log-probabilities that a shortlist is cut from."""
    cap: int | None = None
    """For tags: how many of one text may be `yes` under a certificate for all tags together."""
    best_tags: Scores | None = None
    """For tags: the likeliest of each text. `scores` has only those above `LIKELY`."""
    findable: Findable | None = None
    """For spans: the gold spans, with the scores that a mask is cut from."""

    @property
    def certifying(self) -> Scores:
        """The unused predictions and the repeats, which together are what a certificate counts."""
        return Scores.join([self.scores.take(self.scores.unused), self.repeats])
