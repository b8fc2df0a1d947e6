"""The judged rows that a threshold is chosen on, without their text."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ..core.identity import one_per_group
from ..core.numeric import Array
from ..core.table import Omissions, SignalTable

_TYPES = (np.floating, np.bool_, np.signedinteger, np.unsignedinteger, np.bool_, np.bool_)


@dataclass(frozen=True)
class Scores:
    """(n,) arrays, with a row for each prediction."""

    confidence: Array
    correct: Array
    predicted: Array
    groups: Array
    unused: Array
    """True where nothing was trained, fitted or chosen on the row, so that it can certify."""
    familiar: Array
    """False where the row is turned away whatever its confidence."""

    def __post_init__(self) -> None:
        for part, kind in zip(fields(self), _TYPES, strict=True):
            values = getattr(self, part.name)
            if values.shape != (len(self.correct),) or not np.issubdtype(values.dtype, kind):
                raise ValueError(f"the stored `{part.name}` has the wrong length or type")

    @classmethod
    def of(cls, table: SignalTable, confidence: Array, familiar: Array) -> "Scores":
        return cls(confidence, table.correct, table.predicted, table.groups, table.unused, familiar)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Scores":
        return cls(**{"familiar": np.ones(len(state["correct"]), dtype=bool), **state})

    @property
    def candidates(self) -> tuple[Array, Array]:
        """The confidence and outcome of the rows that some threshold would answer."""
        return self.confidence[self.familiar], self.correct[self.familiar]

    def take(self, rows: Array) -> "Scores":
        return Scores(*(getattr(self, part.name)[rows] for part in fields(self)))

    def repeats(self) -> "Scores":
        """The used rows, less one of each group."""
        later = ~self.unused
        later[one_per_group(self.groups, seed=0)] = False
        return self.take(later)


@dataclass(frozen=True)
class Sample:
    scores: Scores
    """Out of fold for rows that were fitted on."""
    repeats: Scores
    """Further rows of texts that were trained or fitted on, with the confidence that is served.

    Traffic brings such texts again, so a certificate that left them out could be false.
    """
    keys: Array
    """Hashes of all rows that a threshold may have been chosen on."""
    omissions: Omissions = field(default_factory=Omissions)
    logits: Array | None = None
    gold: Array | None = None
    sampled: Array | None = None
    """These three are the table's, row for row with `scores`. Format 1 did not keep them."""

    @classmethod
    def of(cls, table: SignalTable, scores: Scores, repeats: Scores) -> "Sample":
        keys, logits = np.unique(table.keys), table.logits.astype(np.float32)
        return cls(scores, repeats, keys, table.omissions, logits, table.gold, table.sampled)

    def predicted_as(self, label: int) -> "Sample":
        scores, repeats = (own.take(own.predicted == label) for own in (self.scores, self.repeats))
        return Sample(scores, repeats, self.keys, self.omissions)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Sample":
        scores = Scores.from_state(state["scores"])
        # Format 1 has the repeats only with their out-of-fold confidence.
        repeats = Scores.from_state(state["repeats"]) if "repeats" in state else scores.repeats()
        keys, omissions = state["keys"].astype(np.uint64), Omissions(**state.get("omissions", {}))
        return cls(scores, repeats, keys, omissions, *map(state.get, ("logits", "gold", "sampled")))
