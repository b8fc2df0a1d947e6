"""A policy: the cuts that turn scores into decisions, each with its certificate if it has one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ..core.errors import SelectiveError
from ..core.numeric import Array
from ..core.stored import Stored
from .base import Certificate, Figures, Promise
from .kinds import PROMISES
from .risk import THRESHOLD

DEFAULT_THRESHOLD = 0.8


@dataclass(frozen=True)
class Cut(Stored):
    """A limit on one score, how it was chosen, and what it gave on the labelled rows."""

    kind = "cut"

    value: float = DEFAULT_THRESHOLD
    chosen_by: str = "default"
    """`default`, `config`, or the keyword that asked for it, such as `coverage` or `max_risk`."""
    target: float | None = None
    """The value of that keyword."""
    rule: str = THRESHOLD
    """What it decides: that of a kind of promise."""
    label: str | None = None
    """The one label that it is for, or None for all that have no cut of their own."""
    certificate: Certificate | None = None
    figures: Figures = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.rule == THRESHOLD and (isinstance(self.value, bool) or not -1 <= self.value <= 1):
            raise SelectiveError(f"threshold is {self.value}. Set a probability, like 0.8.")

    @property
    def certified(self) -> bool:
        """True if it has a certificate that still holds."""
        return self.certificate is not None and self.certificate.void is None

    @property
    def rests_on_thresholds(self) -> bool:
        """True if it has a certificate that ends when a threshold moves."""
        return self.certificate is not None and self.certificate.promise.rests_on_thresholds

    def voided(self, reason: str) -> "Cut":
        """Return the same cut, with its certificate ended for this reason."""
        if self.certificate is None or self.certificate.void:
            return self
        return replace(self, certificate=replace(self.certificate, void=reason))


@dataclass(frozen=True)
class Policy(Stored):
    """All that decides, given the scores. It always has a threshold for all labels."""

    kind = "policy"

    cuts: tuple[Cut, ...] = (Cut(),)
    limits: Mapping[str, float] = field(default_factory=dict)
    """For each distance, the largest that a familiar row has."""

    def __post_init__(self) -> None:
        if None not in self.cuts_of(THRESHOLD):
            raise ValueError("its policy has no threshold")

    def cuts_of(self, rule: str) -> dict[str | None, Cut]:
        """Return the cuts of one rule, by their label."""
        return {cut.label: cut for cut in self.cuts if cut.rule == rule}

    def cuts_by_promise(self) -> dict[type[Promise], list[Cut]]:
        """Return the cuts, from the oldest to the newest, of each kind of promise that has any."""
        found = {kind: [*self.cuts_of(kind.rule).values()] for kind in PROMISES}
        return {kind: cuts for kind, cuts in found.items() if cuts}

    def values_of(self, rule: str, labels: Sequence[str]) -> dict[int | None, float]:
        """Return the values of one rule's cuts, by the position of their label among `labels`."""
        cuts = self.cuts_of(rule).items()
        return {None if label is None else labels.index(label): cut.value for label, cut in cuts}

    @property
    def overall(self) -> Cut:
        """The threshold of the labels that have none of their own."""
        return self.cuts_of(THRESHOLD)[None]

    @property
    def has_certified_threshold(self) -> bool:
        """True if the overall threshold, or that of any label, has a certificate."""
        return any(cut.certified for cut in self.cuts_of(THRESHOLD).values())

    def thresholds(self, labels: Sequence[str]) -> Array:
        """Return the threshold of each of these labels."""
        cuts = self.cuts_of(THRESHOLD)
        return np.array([cuts.get(label, cuts[None]).value for label in labels])

    @property
    def cap(self) -> int | None:
        """The most tags of one text that are `yes`, if a certificate for all tags relies on it."""
        certificate = self.overall.certificate
        is_pooled = len(self.cuts_of(THRESHOLD)) == 1
        return certificate.promise.items_per_draw if certificate and is_pooled else None

    @property
    def certificates(self) -> list[Certificate]:
        """Those that hold."""
        return [cut.certificate for cut in self.cuts if cut.certificate and cut.certified]

    def with_cut(self, new: Cut) -> "Policy":
        """Return the policy with this cut. One for all labels replaces all others of its rule."""
        cuts = [
            cut for cut in self.cuts if cut.rule != new.rule or new.label not in (None, cut.label)
        ]
        if new.rule == THRESHOLD and new.label is not None:
            reason = "it was for all labels under one threshold, and one now has its own"
            cuts = [cut.voided(reason) if cut is self.overall else cut for cut in cuts]
        if new.rule == THRESHOLD:
            reason = "the threshold has moved since"
            cuts = [cut.voided(reason) if cut.rests_on_thresholds else cut for cut in cuts]
        return replace(self, cuts=(*cuts, new))

    def voided(self, reason: str) -> "Policy":
        """Return the same cuts, with every certificate ended for this reason."""
        return replace(self, cuts=tuple(cut.voided(reason) for cut in self.cuts))

    def relabelled(self, names: Mapping[str, str]) -> "Policy":
        """Return the policy with each label replaced by its new name."""

        def renamed(cut: Cut) -> Cut:
            label, proof = names.get(cut.label or "", cut.label), cut.certificate
            proof = proof and replace(proof, promise=replace(proof.promise, label=label))
            return replace(cut, label=label, certificate=proof)

        return replace(self, cuts=tuple(map(renamed, self.cuts)))

    def to_dict(self) -> dict[str, Any]:
        """Return the `operating_point` that users and metrics.json get."""
        thresholds = {k: _threshold_entry(cut) for k, cut in self.cuts_of(THRESHOLD).items()}
        optional: dict[str, Any] = {"limits": dict(self.limits), "cap": self.cap}
        for kind, cuts in self.cuts_by_promise().items():
            if kind.is_feature:
                optional[kind.rule] = _recall_entry(cuts, lists_labels=kind.lists_labels)
        return {
            "overall": thresholds.pop(None),
            "by_label": thresholds,
            **{name: entry for name, entry in optional.items() if entry},
            "certificates": [
                asdict(cut.certificate)
                | {"promise": cut.certificate.promise.kind, "label": cut.label}
                | {"target": cut.target, "statement": cut.certificate.describe()}
                for cut in self.cuts
                if cut.certificate
            ],
        }


def _threshold_entry(cut: Cut) -> dict[str, Any]:
    return {
        "threshold": cut.value,
        "chosen_by": cut.chosen_by,
        "target": cut.target,
        "delta": cut.certificate.delta if cut.certificate else None,
        "certified": cut.certified,
        "rows": 0,
        "coverage": None,
        "risk": None,
        **cut.figures,
    }


def _recall_entry(cuts: Sequence[Cut], *, lists_labels: bool) -> dict[str, Any]:
    """Sum up the cuts of one rule by what all of them promise. The newest has the figures."""
    by_label = {cut.label: cut.value for cut in cuts if cut.label}
    deltas = [(cut.certificate.delta, cut.certificate.attempts) for cut in cuts if cut.certificate]
    first_tries = sum(delta for delta, attempts in deltas if attempts == 1)
    return {
        "target": min(cut.target or 0 for cut in cuts),
        "delta": round(max(first_tries, *(delta for delta, _ in deltas)), 12),
        "cut": next((cut.value for cut in cuts if cut.label is None), None),
        "certified": all(cut.certified for cut in cuts),
        **cuts[-1].figures,
        **({"by_label": by_label} if lists_labels else {}),
    }
