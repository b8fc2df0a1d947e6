"""Operating points: what a user asks for, and the thresholds that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ..core.errors import CertificationError, SelectiveError, listed
from ..core.formatting import stated, with_chance
from ..core.identity import common_copies, one_per_group
from ..core.labels import LabelMap, match_labels
from ..core.numeric import Array
from ..core.table import Omissions
from ..evaluation.metrics import Steps, share
from .mask import Mask
from .sample import Sample, Scores
from .shortlist import Shortlist, choose_shortlist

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
    shortlist: float | None = None
    min_recall: float | None = None

    def __post_init__(self) -> None:
        for name in ("threshold", "coverage", "max_risk", "delta", "shortlist", "min_recall"):
            if isinstance(text := getattr(self, name), str):
                raise SelectiveError(f"{name} is the text {text!r}. Give a number, like 0.1.")
        if sum(x is not None for x in (self.threshold, self.coverage, self.max_risk)) > 1:
            raise SelectiveError("Give only one of --threshold, --coverage and --max-risk.")
        if self.delta is not None and not self.promises and self.min_recall is None:
            raise SelectiveError(
                "--delta belongs to --max-risk, --shortlist or --min-recall. Add one, or leave "
                "it out."
            )
        if self.for_labels and self.shortlist is not None and not self.sets_threshold:
            raise SelectiveError("A shortlist is for all rows. Leave out --for-label.")
        if self.threshold is not None and not -1 <= self.threshold <= 1:
            raise SelectiveError(f"--threshold is {self.threshold}. Give a probability, like 0.8.")
        if self.coverage is not None and not 0 < self.coverage <= 1:
            raise SelectiveError(f"--coverage is {self.coverage}. Give a share up to 1, like 0.7.")
        for flag, value in (
            ("--max-risk", self.max_risk),
            ("--delta", self.delta),
            ("--shortlist", self.shortlist),
            ("--min-recall", self.min_recall),
        ):
            if value is not None and not 1e-9 <= value < 1:
                raise SelectiveError(f"{flag} is {value}. Give a share between 0 and 1.")

    @property
    def sets_threshold(self) -> bool:
        return any(own is not None for own in (self.threshold, self.coverage, self.max_risk))

    @property
    def leaves_threshold(self) -> bool:
        """Whether it asks only for something else."""
        return not self.sets_threshold and (self.shortlist, self.min_recall) != (None, None)

    @property
    def promises(self) -> bool:
        """If so, it needs rows that nothing was fitted on."""
        return self.max_risk is not None or self.shortlist is not None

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
        risk = share(~scores.correct[answered & scores.known])
        return replace(self, rows=len(answered), coverage=share(answered), risk=risk)


@dataclass(frozen=True)
class Policy:
    overall: Cut = field(default_factory=Cut)
    by_label: Mapping[str, Cut] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    """For each distance, the largest that a familiar row has."""
    cap: int | None = None
    """The most tags of one text that are `yes`, which a certificate for all tags relies on."""
    shortlist: Shortlist | None = None
    mask: Mask | None = None

    def thresholds(self, labels: Sequence[str]) -> Array:
        return np.array([self.by_label.get(label, self.overall).threshold for label in labels])

    @property
    def cuts(self) -> list[Cut]:
        return [self.overall, *self.by_label.values()]

    @property
    def is_certified(self) -> bool:
        return any(cut.certified for cut in self.cuts)

    def voided(self) -> "Policy":
        by_label = {label: replace(cut, certified=False) for label, cut in self.by_label.items()}
        shortlist = self.shortlist and replace(self.shortlist, certified=False)
        overall = replace(self.overall, certified=False)
        mask = self.mask and replace(self.mask, certified=False)
        return replace(self, overall=overall, by_label=by_label, shortlist=shortlist, mask=mask)

    def with_cuts(self, overall: Cut, by_label: Mapping[str, Cut] | None = None) -> "Policy":
        return replace(self, overall=overall, by_label=by_label or {}, cap=None)

    def to_dict(self) -> dict[str, Any]:
        return {name: own for name, own in asdict(self).items() if own or name == "by_label"}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Policy":
        by_label = {label: Cut(**cut) for label, cut in values["by_label"].items()}
        shortlist = Shortlist(**values["shortlist"]) if "shortlist" in values else None
        mask = Mask(**values["mask"]) if "mask" in values else None
        limits, cap = dict(values.get("limits", {})), values.get("cap")
        return cls(Cut(**values["overall"]), by_label, limits, cap, shortlist, mask)


def choose_policy(
    earlier: Policy,
    point: OperatingPoint,
    sample: Sample,
    labels: Sequence[str],
    seed: int,
    shared_delta: float | None = None,
    cap: int | None = None,
) -> Policy:
    """Raises CertificationError where a risk was asked for and cannot be certified.

    `shared_delta` is that of all attempts together, where the rows have served several. `cap`
    is the selector's, for tags.
    """
    if point.shortlist is not None:
        require_random_sample(sample.omissions)
        shortlist = choose_shortlist(sample, point.shortlist, point.delta or DEFAULT_DELTA, seed)
        earlier = replace(earlier, shortlist=shortlist)
    if point.leaves_threshold:
        return earlier
    positions, delta = point.positions(labels), point.delta_each(labels)

    cap = None if positions or point.max_risk is None else cap

    def choose(own: Sample, where: str) -> Cut:
        if point.max_risk is None:
            cut = _estimated_cut(point, own.scores, where)
        else:
            stated = min(shared_delta or delta, 1.0)
            if cap is None:
                cut = _certified_cut(own, point.max_risk, delta, seed, where)
            else:
                cut = _certified_tags(own, point.max_risk, delta, seed, cap)
            cut = replace(cut, delta=stated, certified=stated < 1)
        return replace(cut, threshold=max(cut.threshold, sample.least_threshold))

    if not positions:
        return replace(earlier.with_cuts(choose(sample, "")), cap=cap)
    by_label = dict(earlier.by_label)
    for at in positions:
        where = f" among rows predicted {labels[at]}"
        by_label[labels[at]] = choose(sample.predicted_as(at), where)
    # A pooled certificate was about all labels under one threshold, which no longer holds.
    has_own = np.isin(sample.scores.predicted, [labels.index(name) for name in by_label])
    others = sample.scores.take(~has_own)
    return earlier.with_cuts(replace(earlier.overall, certified=False).measured(others), by_label)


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
    failure = f"{_refusal(risk, delta)} on {len(independent.correct)} independent rows{where}."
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
        raise CertificationError(f"{failure} {advice(evidence, risk, delta)}{_unknown(unused)}")
    return Cut(threshold, "max_risk", risk).measured(independent)


def _certified_tags(sample: Sample, risk: float, delta: float, seed: int, cap: int) -> Cut:
    from .betting import TagEvidence

    require_random_sample(sample.omissions)
    evidence = TagEvidence.of(sample, cap, seed)
    if (threshold := evidence.certify(risk, delta)) is None:
        raise CertificationError(
            f"{_refusal(risk, delta)} on the "
            f"{len(evidence.ways[0].correct)} likely tags of independent rows. "
            + evidence.advice(risk, delta)
            + _unknown(evidence.ways[0])
        )
    return Cut(threshold, "max_risk", risk).measured(evidence.ways[0])


def _refusal(risk: float, delta: float) -> str:
    return f"An error rate of at most {stated(risk)} cannot be certified {with_chance(delta)}"


def _unknown(scores: Scores) -> str:
    count = int((~scores.known).sum())
    return f" The gold says nothing of {count} likely tags, which count as wrong." * bool(count)
