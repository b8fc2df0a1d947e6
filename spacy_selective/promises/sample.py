"""What a pipeline keeps of its labelled rows: enough to move its cuts, and nothing of one text."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ..core.identity import one_per_group, ranks_within
from ..core.numeric import Array
from ..core.seen import SeenRows
from ..core.stored import Stored, not_stored
from ..core.table import Omissions
from ..measures.metrics import share
from .attempts import Attempt
from .base import Promise
from .blurring import spread_evenly
from .draws import Draws
from .held_out import LIKELY, HeldOut, Scores
from .kinds import PROMISES


@dataclass(frozen=True)
class Estimates(Stored):
    """Confidences and outcomes, from which coverage and risk are estimated. Arrays are (n,)."""

    kind = "estimates"

    confidence: Array
    correct: Array
    predicted: Array
    unused: Array
    familiar: Array
    known: Array
    """These six are as in `Scores`."""
    rank: Array
    """Among the tags of its text, from 0 for the likeliest. Any other prediction has 0."""
    first: Array
    """True for one prediction of each group of related rows."""
    groups: Array | None = not_stored()  # noqa: RUF009
    """None once the confidences have been blurred."""

    def __post_init__(self) -> None:
        for (name, array), kind in zip(self._arrays().items(), "fbibbbib", strict=True):
            if array.shape != (len(self.correct),) or array.dtype.kind != kind:
                raise ValueError(f"the stored `{name}` has the wrong length or type")

    @classmethod
    def of(cls, scores: Scores) -> "Estimates":
        """Take what estimates need from exact scores."""
        first = np.isin(np.arange(len(scores)), one_per_group(scores.groups, seed=0))
        outcomes = scores.correct, scores.predicted, scores.unused, scores.familiar, scores.known
        ranks = ranks_within(scores.rows, -scores.confidence)
        return cls(scores.confidence, *outcomes, ranks, first, scores.groups)

    def __len__(self) -> int:
        return len(self.correct)

    @property
    def candidates(self) -> tuple[Array, Array]:
        """The confidence and outcome of the predictions that some threshold would answer."""
        return self.confidence[self.familiar], self.correct[self.familiar]

    def take(self, rows: Array) -> "Estimates":
        """Return the predictions at these positions, or under this mask."""
        groups = None if self.groups is None else self.groups[rows]
        return Estimates(**{k: array[rows] for k, array in self._arrays().items()}, groups=groups)

    def figures(self, threshold: float) -> dict[str, float | None]:
        """Return the `rows`, `coverage` and `risk` of a threshold."""
        answered = (self.confidence > threshold) & self.familiar
        risk = share(~self.correct[answered & self.known])
        return {"rows": len(self), "coverage": share(answered), "risk": risk}

    def for_saving(self) -> "Estimates":
        if self.groups is None:
            return self
        blurred = replace(self, confidence=spread_evenly(self.confidence, self.groups), groups=None)
        return blurred.take(np.argsort(blurred.confidence, kind="stable"))

    def _arrays(self) -> dict[str, Array]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.compare}


@dataclass(frozen=True)
class Sample(Stored):
    """The labelled rows on which cuts are chosen."""

    kind = "sample"

    estimates: Estimates
    draws: Mapping[str, Draws]
    """What each kind of promise would be certified on. `draws_for` looks them up."""
    chosen_on: SeenRows
    """All rows that a cut may have been chosen on."""
    reviews: tuple[int, ...] | None
    """The batches of `review` that those came from, or None if that was not recorded."""
    omissions: Omissions
    unfamiliar: float | None
    """The share of the rows in scope that is turned away."""
    by_own_score: Estimates | None = None
    """The same outcomes, with the model's own score for a confidence."""
    best_tags: Estimates | None = None
    """For tags: the likeliest of each text."""
    cap: int | None = None
    """As in `HeldOut`."""

    @classmethod
    def of(cls, held: HeldOut, attempts: Sequence[Attempt] = ()) -> "Sample":
        """Summarise scored rows. `attempts` are the known ones, some of which may be on them."""
        draws = {}
        for kind in PROMISES:
            for by_label in (False, True):
                if (found := kind.draws(held, by_label=by_label)) is not None:
                    found = replace(found, sample=found.sample.among(attempts))
                    draws[_key(kind.rule, by_label)] = found
        by_own_score, watched = None, held.best_tags or held.scores
        if held.maxprob is not None:
            no_label = np.zeros(len(held.scores), dtype=np.int64)
            ranked = replace(held.scores, confidence=held.maxprob, predicted=no_label)
            by_own_score = Estimates.of(ranked)
        return cls(
            Estimates.of(held.scores),
            draws,
            SeenRows().adding(held.provenance.keys),
            held.provenance.reviews,
            held.omissions,
            share(~watched.familiar[slice(None) if held.in_scope is None else held.in_scope]),
            by_own_score,
            None if held.best_tags is None else Estimates.of(held.best_tags),
            held.cap,
        )

    def draws_for(self, promise: Promise) -> Draws | None:
        """Return what this promise would be certified on, or None if the rows do not have that."""
        return self.draws.get(_key(promise.rule, promise.label is not None))

    def followed_by(self, fresh: "Sample", rules: Collection[str] | None) -> "Sample":
        """Return the sample after a further labelled file. Earlier rows stay known as used.

        With `rules`, the file replaces only the draws for those, and the estimates stay.
        """
        taken = {_key(rule, by_label) for rule in rules or () for by_label in (False, True)}
        draws = {k: found for k, found in fresh.draws.items() if rules is None or k in taken}
        reviews = None if self.reviews is None else (*self.reviews, *(fresh.reviews or ()))
        return replace(
            fresh if rules is None else self,
            draws={**self.draws, **draws},
            chosen_on=self.chosen_on | fresh.chosen_on,
            reviews=reviews and tuple(dict.fromkeys(reviews)),
        )

    @property
    def watched(self) -> Estimates:
        """What `monitor` compares new rows with."""
        return self.best_tags or self.estimates

    @property
    def least_threshold(self) -> float:
        """The threshold at which every familiar prediction is answered."""
        return -1.0 if self.best_tags is None else LIKELY


def _key(rule: str, by_label: bool) -> str:
    return f"{rule} by label" if by_label else rule
