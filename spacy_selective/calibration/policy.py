"""Operating points: what a user asks for, and the thresholds that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from ..core.errors import CertificationError, SelectiveError, listed
from ..core.identity import one_per_group
from ..core.labels import LabelMap, match_labels
from ..core.numeric import Array
from ..evaluation.metrics import Steps, share

DEFAULT_THRESHOLD = 0.8
DEFAULT_DELTA = 0.1


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float | None = None
    coverage: float | None = None
    max_risk: float | None = None
    delta: float | None = None
    for_labels: Sequence[str] = ()
    renames: LabelMap | None = None
    """Lets a label be named as it was before `--label-map`, if no label now has that name."""

    def __post_init__(self) -> None:
        if sum(x is not None for x in (self.threshold, self.coverage, self.max_risk)) > 1:
            raise SelectiveError("Give only one of --threshold, --coverage and --max-risk.")
        if self.delta is not None and self.max_risk is None:
            raise SelectiveError("--delta belongs to --max-risk. Add that, or leave --delta out.")
        if self.threshold is not None and not -1 <= self.threshold <= 1:
            raise SelectiveError(f"--threshold is {self.threshold}. Give a probability, like 0.8.")
        if self.coverage is not None and not 0 < self.coverage <= 1:
            raise SelectiveError(f"--coverage is {self.coverage}. Give a share up to 1, like 0.7.")
        for flag, value in (("--max-risk", self.max_risk), ("--delta", self.delta)):
            if value is not None and not 1e-9 <= value < 1:
                raise SelectiveError(f"{flag} is {value}. Give a share between 0 and 1, like 0.05.")

    def positions(self, labels: Sequence[str]) -> list[int]:
        """Of the labels that the point is for."""
        found = match_labels(self.for_labels, labels)
        if self.renames is not None:
            names = [k if at is not None else self.renames.for_model(k) for k, at in found.items()]
            found = match_labels(names, labels)
        unknown = [name for name, at in found.items() if at is None]
        if unknown:
            raise SelectiveError(
                f"--for-label {listed(unknown)} is not a label here. Use: {listed(labels)}."
            )
        return sorted({at for at in found.values() if at is not None})

    def delta_each(self, labels: Sequence[str]) -> float:
        return (self.delta or DEFAULT_DELTA) / max(len(self.positions(labels)), 1)


@dataclass(frozen=True)
class Scores:
    """Judged rows without their text: all that choosing a threshold needs."""

    confidence: Array
    """Out of fold for rows that were fitted on."""
    correct: Array
    predicted: Array
    groups: Array
    unused: Array
    """True where nothing was trained, fitted or chosen on the row, so that it can certify."""

    def __post_init__(self) -> None:
        if {getattr(self, part.name).shape for part in fields(self)} != {(len(self.correct),)}:
            raise ValueError("the stored scores differ in length")
        kinds = "".join(getattr(self, part.name).dtype.kind for part in fields(self))
        if kinds != "fbiub":
            raise ValueError("the stored scores have the wrong types")

    def take(self, rows: Array) -> "Scores":
        return Scores(*(getattr(self, part.name)[rows] for part in fields(self)))


@dataclass(frozen=True)
class Cut:
    """A threshold, how it was chosen, and what it gave on the rows that it was chosen on."""

    threshold: float = DEFAULT_THRESHOLD
    chosen_by: str = "default"
    """`default`, `threshold`, `coverage`, `max_risk`, or `config`."""
    target: float | None = None
    delta: float | None = None
    certified: bool = False
    rows: int = 0
    coverage: float | None = None
    risk: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.threshold, bool) or not -1 <= self.threshold <= 1:
            raise SelectiveError(f"threshold is {self.threshold}. Set a probability, like 0.8.")

    def measured(self, scores: Scores) -> "Cut":
        answered = scores.confidence > self.threshold
        risk = share(~scores.correct[answered])
        return replace(self, rows=len(answered), coverage=share(answered), risk=risk)


@dataclass(frozen=True)
class Policy:
    overall: Cut = field(default_factory=Cut)
    by_label: Mapping[str, Cut] = field(default_factory=dict)

    def accepts(self, confidence: Array, predicted: Array, labels: Sequence[str]) -> Array:
        thresholds = [self.by_label.get(label, self.overall).threshold for label in labels]
        return np.asarray(confidence > np.array(thresholds)[predicted])

    def voided(self) -> "Policy":
        by_label = {label: replace(cut, certified=False) for label, cut in self.by_label.items()}
        return Policy(replace(self.overall, certified=False), by_label)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Policy":
        by_label = {label: Cut(**cut) for label, cut in values["by_label"].items()}
        return cls(Cut(**values["overall"]), by_label)


def choose_policy(
    earlier: Policy, point: OperatingPoint, scores: Scores, labels: Sequence[str], seed: int
) -> Policy:
    """Raises CertificationError where a risk was asked for and cannot be certified."""
    positions, delta = point.positions(labels), point.delta_each(labels)
    if not positions:
        return Policy(_choose_cut(point, scores, delta, seed, ""))
    by_label = dict(earlier.by_label)
    for at in positions:
        own, where = scores.take(scores.predicted == at), f" among rows predicted {labels[at]}"
        by_label[labels[at]] = _choose_cut(point, own, delta, seed, where)
    # A pooled certificate was about all labels under one threshold, which no longer holds.
    others = scores.take(~np.isin(scores.predicted, [labels.index(name) for name in by_label]))
    return Policy(replace(earlier.overall, certified=False).measured(others), by_label)


def _choose_cut(point: OperatingPoint, scores: Scores, delta: float, seed: int, where: str) -> Cut:
    if point.max_risk is not None:
        return _certified_cut(scores.take(scores.unused), point.max_risk, delta, seed, where)
    if point.coverage is not None:
        if not len(scores.correct):
            raise SelectiveError(f"There are no rows to set --coverage on{where}. Label more.")
        steps = Steps.of(scores.confidence, scores.correct)
        threshold = steps.threshold(steps.reaching(point.coverage * len(scores.correct)))
        return Cut(threshold, "coverage", point.coverage).measured(scores)
    if point.threshold is not None:
        return Cut(point.threshold, "threshold", point.threshold).measured(scores)
    return Cut().measured(scores)


def _certified_cut(scores: Scores, risk: float, delta: float, seed: int, where: str) -> Cut:
    from .certify import advice, certify  # Serving needs no scipy.

    rows = scores.take(one_per_group(scores.groups, seed))
    threshold = certify(rows.confidence, rows.correct, risk, delta)
    if threshold is None:
        raise CertificationError(
            f"A risk of {risk:g} cannot be certified at delta {delta:g} on {len(rows.correct)} "
            f"independent rows{where}. {advice(rows.confidence, rows.correct, risk, delta)}"
        )
    return Cut(threshold, "max_risk", risk, delta, certified=True).measured(rows)
