"""Operating points: what a user asks for, and the thresholds that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ..core.errors import CertificationError, SelectiveError, listed
from ..core.identity import common_copies, one_per_group
from ..core.labels import LabelMap, match_labels
from ..core.numeric import Array
from ..core.table import Omissions
from ..evaluation.metrics import Steps, share
from .sample import Sample, Scores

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
class Cut:
    """A threshold, how it was chosen, and what it gave on the rows that it was chosen on."""

    threshold: float = DEFAULT_THRESHOLD
    chosen_by: str = "default"
    """`default`, `threshold`, `coverage`, `max_risk`, or `config`."""
    target: float | None = None
    delta: float | None = None
    """The chance that the certificate is false, with that of earlier attempts on its rows."""
    certified: bool = False
    rows: int = 0
    coverage: float | None = None
    risk: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.threshold, bool) or not -1 <= self.threshold <= 1:
            raise SelectiveError(f"threshold is {self.threshold}. Set a probability, like 0.8.")

    def measured(self, scores: Scores) -> "Cut":
        answered = (scores.confidence > self.threshold) & scores.familiar
        risk = share(~scores.correct[answered])
        return replace(self, rows=len(answered), coverage=share(answered), risk=risk)


@dataclass(frozen=True)
class Policy:
    overall: Cut = field(default_factory=Cut)
    by_label: Mapping[str, Cut] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    """For each distance, the largest that a familiar row has."""

    def thresholds(self, labels: Sequence[str]) -> Array:
        return np.array([self.by_label.get(label, self.overall).threshold for label in labels])

    @property
    def cuts(self) -> list[Cut]:
        return [self.overall, *self.by_label.values()]

    def voided(self) -> "Policy":
        by_label = {label: replace(cut, certified=False) for label, cut in self.by_label.items()}
        return replace(self, overall=replace(self.overall, certified=False), by_label=by_label)

    def to_dict(self) -> dict[str, Any]:
        return {name: own for name, own in asdict(self).items() if own or name != "limits"}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Policy":
        by_label = {label: Cut(**cut) for label, cut in values["by_label"].items()}
        return cls(Cut(**values["overall"]), by_label, dict(values.get("limits", {})))


def choose_policy(
    earlier: Policy,
    point: OperatingPoint,
    sample: Sample,
    labels: Sequence[str],
    seed: int,
    shared_delta: float | None = None,
) -> Policy:
    """Raises CertificationError where a risk was asked for and cannot be certified.

    `shared_delta` is that of all attempts together, where the rows have served several.
    """
    positions, delta = point.positions(labels), point.delta_each(labels)

    def choose(own: Sample, where: str) -> Cut:
        if point.max_risk is None:
            return _estimated_cut(point, own.scores, where)
        cut = _certified_cut(own, point.max_risk, delta, seed, where)
        stated = min(shared_delta or delta, 1.0)
        return replace(cut, delta=stated, certified=stated < 1)

    if not positions:
        return Policy(choose(sample, ""), {}, earlier.limits)
    by_label = dict(earlier.by_label)
    for at in positions:
        where = f" among rows predicted {labels[at]}"
        by_label[labels[at]] = choose(sample.predicted_as(at), where)
    # A pooled certificate was about all labels under one threshold, which no longer holds.
    has_own = np.isin(sample.scores.predicted, [labels.index(name) for name in by_label])
    others = sample.scores.take(~has_own)
    return Policy(
        replace(earlier.overall, certified=False).measured(others), by_label, earlier.limits
    )


def require_random_sample(omissions: Omissions) -> None:
    if omissions.bias:
        raise CertificationError(f"No risk can be certified: {omissions.bias}")


def _estimated_cut(point: OperatingPoint, scores: Scores, where: str) -> Cut:
    if point.coverage is not None:
        if not scores.familiar.any():
            raise SelectiveError(
                f"There are no familiar rows to set --coverage on{where}. Label more."
            )
        steps = Steps.of(*scores.candidates)
        threshold = steps.threshold(steps.reaching(point.coverage * len(scores.correct)))
        return Cut(threshold, "coverage", point.coverage).measured(scores)
    if point.threshold is not None:
        return Cut(point.threshold, "threshold", point.threshold).measured(scores)
    return Cut().measured(scores)


def _certified_cut(sample: Sample, risk: float, delta: float, seed: int, where: str) -> Cut:
    """Copies in a file are one draw, and repeats in traffic are many. Both readings must pass."""
    from .certify import Evidence, advice, certify, rows_needed  # Serving needs no scipy.

    require_random_sample(sample.omissions)
    unused, repeats = sample.scores.take(sample.scores.unused), sample.repeats
    independent = unused.take(one_per_group(unused.groups, seed))
    failure = (
        f"A risk of {risk:g} cannot be certified at delta {delta:g} on "
        f"{len(independent.correct)} independent rows{where}."
    )
    if not independent.familiar.any():
        raise CertificationError(f"{failure} It needs at least {rows_needed(risk, delta)}.")
    confidence, correct = map(
        np.concatenate, zip(unused.candidates, repeats.candidates, strict=True)
    )
    evidence = Evidence.of(
        independent.candidates,
        [unused.candidates, (confidence, correct)],
        copies=common_copies(unused.groups),
    )
    evidence = replace(evidence, unsure=sample.omissions.unsure)
    threshold = certify(evidence, risk, delta)
    if threshold is None:
        raise CertificationError(f"{failure} {advice(evidence, risk, delta)}")
    return Cut(threshold, "max_risk", risk).measured(independent)
