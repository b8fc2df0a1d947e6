"""What a user asks for, and the policy that follows from it on a sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import SelectiveError, listed, note, warn
from ..core.labels import LabelMap, match_labels
from ..measures.metrics import Steps
from .attempts import Ledger
from .base import Promise
from .blurring import between
from .certifying import certify
from .mask import Mask
from .options import PointOptions
from .policy import Cut, Policy
from .risk import THRESHOLD, Risk
from .sample import Estimates, Sample
from .shortlist import Shortlist

_THRESHOLD_DIGITS = 5


@dataclass(frozen=True)
class OperatingPoint(PointOptions):
    """How much to answer and what to promise, with the promises that follow from that."""

    renames: LabelMap | None = None
    """Lets a label be named as it was before `--label-map`, if no label has that name since."""

    def positions(self, labels: Sequence[str]) -> list[int]:
        """Return the positions of `for_labels` in `labels`. An empty list means all labels."""
        names = [self.for_labels] if isinstance(self.for_labels, str) else self.for_labels or ()
        found = match_labels(names, labels)
        if self.renames is not None:
            names = [k if v is not None else self.renames.for_model(k) for k, v in found.items()]
            found = match_labels(names, labels)
        if unknown := [name for name, position in found.items() if position is None]:
            raise SelectiveError(
                f"--for-label {listed(unknown)} is not a label here. Use: {listed(labels)}."
            )
        return sorted({position for position in found.values() if position is not None})

    def labels_among(self, labels: Sequence[str]) -> list[str | None]:
        """Return the names that `for_labels` have in `labels`, or `[None]` for all labels."""
        return [labels[position] for position in self.positions(labels)] or [None]

    def promises(self, labels: Sequence[str], cap: int | None = None) -> list[list[Promise]]:
        """Return the promises that are asked for: a list for each kind, with one for each label.

        `cap` is given for tags, and is the most that one text may have.
        """
        names = self.labels_among(labels)

        def risk(target: float, label: str | None) -> Promise:
            return Risk.for_all_labels(target, cap) if label is None else Risk(target, label)

        asked: list[tuple[Callable[[float, str | None], Promise], float | None, list[str | None]]]
        asked = [(Mask, self.min_recall, names), (Shortlist, self.shortlist, [None])]
        asked.append((risk, self.max_risk, names))
        return [[make(target, name) for name in named] for make, target, named in asked if target]


def choose_policy(
    earlier: Policy,
    point: OperatingPoint,
    sample: Sample,
    labels: Sequence[str],
    seed: int = 0,
    ledger: Ledger | None = None,
) -> Policy:
    """Return the earlier policy with the cuts that `point` asks for, chosen on `sample`.

    Raises CertificationError if a promise cannot be certified. `ledger` counts the attempts.
    """
    policy = earlier
    for promises in point.promises(labels, sample.cap):
        policy = certify(
            policy, promises, sample, labels, delta=point.chance, seed=seed, ledger=ledger
        )
    if point.leaves_threshold:
        return policy
    if point.max_risk is None:
        if sample.omissions.bias:
            warn(f"The figures below may not hold for new rows: {sample.omissions.bias}")
        for label in point.labels_among(labels):
            policy = policy.with_cut(_estimated_cut(point, sample, label, labels))
        if earlier.has_certified_threshold and not policy.has_certified_threshold:
            note("The certificate was for the old threshold, and the new pipeline has none.")
    if not point.positions(labels):
        return policy
    with_cut = [label for label in policy.values_of(THRESHOLD, labels) if label is not None]
    others = sample.estimates.take(~np.isin(sample.estimates.predicted, with_cut))
    overall = replace(policy.overall, figures=others.figures(policy.overall.value))
    return replace(policy, cuts=tuple(overall if x is policy.overall else x for x in policy.cuts))


def _estimated_cut(
    point: OperatingPoint, sample: Sample, label: str | None, labels: Sequence[str]
) -> Cut:
    rows, cut = sample.estimates, Cut(label=label)
    if label is not None:
        rows = rows.take(rows.predicted == labels.index(label))
    if point.coverage is not None:
        if not rows.familiar.any():
            where = f" among rows predicted {cut.label}" if cut.label else ""
            raise SelectiveError(
                f"There are no familiar rows to set --coverage on{where}. Label more."
            )
        value = _threshold_for(point.coverage, rows)
        cut = replace(cut, value=value, chosen_by="coverage", target=point.coverage)
    elif point.threshold is not None:
        cut = replace(cut, value=point.threshold, chosen_by="threshold", target=point.threshold)
    value = max(cut.value, sample.least_threshold)
    return replace(cut, value=value, figures=rows.figures(value))


def _threshold_for(coverage: float, rows: Estimates) -> float:
    """Return the strictest threshold that answers this share of the rows, with ties kept whole."""
    steps = Steps.of(*rows.candidates)
    step = steps.reaching(coverage * len(rows))
    if step == len(steps.confidence) - 1:
        return -1.0
    high, low = steps.confidence[step : step + 2].tolist()
    return between(low, high, _THRESHOLD_DIGITS)
