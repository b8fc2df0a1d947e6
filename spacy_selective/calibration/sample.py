"""The judged rows that a threshold is chosen on, without their text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from ..core.identity import one_per_group, ranks_within
from ..core.numeric import Array
from ..core.table import Omissions, SignalTable

_TYPES = (
    np.floating,
    np.bool_,
    np.signedinteger,
    np.unsignedinteger,
    np.bool_,
    np.bool_,
    np.signedinteger,
    np.bool_,
    np.floating,
)
LIKELY = 0.5
"""Of tags, only those with a higher probability are kept. No other can be `yes`."""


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
    rows: Array = field(default_factory=lambda: np.empty(0))
    """Equal for the tags of one text. Any other prediction has a number of its own."""
    known: Array = field(default_factory=lambda: np.empty(0))
    """False for a tag of which the gold says nothing. A certificate counts it as wrong."""
    listed: Array = field(default_factory=lambda: np.empty(0))
    """The score of the gold label, which a shortlist's cut has to let pass."""

    def __post_init__(self) -> None:
        count = len(self.correct)
        usual = {"rows": np.arange(count), "known": np.ones(count, bool), "listed": np.zeros(count)}
        for name, values in usual.items():
            if not len(getattr(self, name)):
                object.__setattr__(self, name, values)
        for part, kind in zip(fields(self), _TYPES, strict=True):
            values = getattr(self, part.name)
            if values.shape != (len(self.correct),) or not np.issubdtype(values.dtype, kind):
                raise ValueError(f"the stored `{part.name}` has the wrong length or type")

    @classmethod
    def of(cls, table: SignalTable, confidence: Array, familiar: Array) -> "Scores":
        own = cls(confidence, table.correct, table.predicted, table.groups, table.unused, familiar)
        return (
            replace(own, rows=table.rows, known=table.gold >= 0)
            if table.header.request.tags
            else own
        )

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*(np.concatenate([getattr(x, own.name) for x in parts]) for own in fields(cls)))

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
        firsts = self.rows[one_per_group(self.groups, seed=0)]
        return self.take(~self.unused & ~np.isin(self.rows, firsts))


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
    label_scores: Array | None = None
    """(n, labels): what a shortlist is cut from. With none, `Scores.listed` says nothing."""
    best_tags: Scores | None = None
    """For tags, the likeliest of each text."""

    @property
    def watched(self) -> Scores:
        """What `monitor` compares new rows with."""
        return self.best_tags or self.scores

    @property
    def least_threshold(self) -> float:
        return -1.0 if self.best_tags is None else LIKELY

    @classmethod
    def of(cls, table: SignalTable, scores: Scores, repeats: Scores) -> "Sample":
        keys, logits = np.unique(table.keys), table.logits.astype(np.float32)
        if not table.header.request.tags:
            return cls(scores, repeats, keys, table.omissions, logits, table.gold, table.sampled)
        best = scores.take(ranks_within(scores.rows, -scores.confidence) == 0)
        scores, repeats = (own.take(own.confidence > LIKELY) for own in (scores, repeats))
        return cls(scores, repeats, keys, table.omissions, best_tags=best)

    def predicted_as(self, label: int) -> "Sample":
        scores, repeats = (own.take(own.predicted == label) for own in (self.scores, self.repeats))
        return Sample(scores, repeats, self.keys, self.omissions, best_tags=self.best_tags)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Sample":
        scores = Scores.from_state(state["scores"])
        # Format 1 has the repeats only with their out-of-fold confidence.
        repeats = Scores.from_state(state["repeats"]) if "repeats" in state else scores.repeats()
        keys, omissions = state["keys"].astype(np.uint64), Omissions(**state.get("omissions", {}))
        arrays: dict[str, Any] = {
            k: state.get(k) for k in ("logits", "gold", "sampled", "label_scores")
        }
        best = Scores.from_state(state["best_tags"]) if state.get("best_tags") else None
        return cls(scores, repeats, keys, omissions, best_tags=best, **arrays)
