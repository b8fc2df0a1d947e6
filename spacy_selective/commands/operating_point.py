"""What `fit`, `calibrate` and `threshold` share: setting an operating point and reporting it."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.certify import rows_needed
from ..calibration.mask import choose_mask, require_documents
from ..calibration.policy import DEFAULT_DELTA, OperatingPoint, choose_policy, require_random_sample
from ..calibration.sample import Sample
from ..calibration.selector import Selector
from ..calibration.shortlist import rows_for
from ..core.atomic import atomic_file
from ..core.errors import CertificationError, note, warn
from ..core.formatting import stated, with_chance
from ..core.identity import digest
from ..core.labels import LabelMap, match_labels
from ..core.numeric import Array, softmax
from ..core.table import Omissions
from ..data.dataset import Dataset
from ..evaluation.metrics import Steps, risk_of_the_surest, share
from ..tasks.base import Task
from .runner import Runner

_ATTEMPTS = ".spacy-selective-attempts.json"
_SKETCH = 16
_OTHER_COVERAGES = (0.25, 0.5, 0.7, 0.9, 1.0)


@dataclass(frozen=True)
class FitResult:
    """What was saved, and what it gives on the held-out rows."""

    output: Path
    method: str
    threshold: float
    coverage: float | None
    risk: float | None
    certified: bool
    """Whether the risk, or that of each `for_labels`, is bounded. Otherwise it is an estimate.

    Where only `min_recall` was asked for, it speaks of the mask.
    """
    operating_point: dict[str, Any]
    alternatives: list[dict[str, float]]
    comparison: Sequence[Mapping[str, Any]] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    unfamiliar: float | None = None
    """The share of the held-out rows in scope that is turned away, if any can be."""
    rows: int = 0
    """The predictions that `coverage` is a share of."""
    all_risk: float | None = None
    """The error rate of the model when nothing abstains."""
    baseline_risk: float | None = None
    """That of answering as many rows by the model's own score, where that is stored."""
    words: Mapping[str, str] = field(default_factory=dict)
    independent: int = 0
    """The groups that those predictions are in."""


def operating_point(
    threshold: float | None,
    coverage: float | None,
    max_risk: float | None,
    delta: float | None,
    for_labels: Sequence[str] | str | None,
    shortlist: float | None,
    min_recall: float | None,
    renames: LabelMap | None = None,
) -> OperatingPoint:
    names = [for_labels] if isinstance(for_labels, str) else list(for_labels or ())
    return OperatingPoint(
        threshold, coverage, max_risk, delta, names, renames, shortlist, min_recall
    )


def check_point(point: OperatingPoint, task: type[Task] | Task) -> None:
    asked = {"shortlist": point.shortlist, "min_recall": point.min_recall}
    task.refuse_options("any", [name for name, value in asked.items() if value is not None])
    task.check_threshold(point.threshold)


def require_enough_rows(
    point: OperatingPoint, labels: Sequence[str], independent: int, omissions: Omissions
) -> None:
    """Refuse, before the model runs, a risk that not even flawless answers would certify."""
    delta = point.delta_each(labels)
    if point.shortlist is not None:
        require_random_sample(omissions)
        if independent < (needed := rows_for(point.shortlist, point.delta or DEFAULT_DELTA)):
            raise CertificationError(
                f"A shortlist of {stated(point.shortlist)} needs {needed} independent rows that "
                f"nothing is fitted on, and there are {independent}. Label more, or lower "
                "--shortlist."
            )
    if point.max_risk is None:
        return
    require_random_sample(omissions)
    needed = rows_needed(point.max_risk, delta) * max(len(point.positions(labels)), 1)
    if independent < needed:
        raise CertificationError(
            f"To certify an error rate of at most {stated(point.max_risk)} "
            f"{with_chance(point.delta or DEFAULT_DELTA)}, it needs "
            f"{needed} independent rows even if none is a mistake, and there are "
            f"{independent}. Label more, or allow a higher --max-risk."
        )


def require_gold_for_mask(point: OperatingPoint, labels: Sequence[str], data: Dataset) -> None:
    """Refuse, before the model runs, a recall that a mask with no miss would not certify."""
    found = match_labels(data.label_names, labels)
    wanted: list[int | None] = [*point.positions(labels)]
    for at in wanted or [None]:
        has_one = [any(at in (None, found[s.label]) for s in row.spans) for row in data.examples]
        count, name = len(np.unique(data.groups[has_one])), None if at is None else labels[at]
        require_documents(count, point.min_recall or 0, point.delta_each(labels), name)


def with_operating_point(
    selector: Selector, point: OperatingPoint, output: Path, seed: int
) -> Selector:
    sample, shared, labels = selector.sample, None, selector.header.labels
    if point.min_recall is not None:
        promise = point.min_recall, point.delta or DEFAULT_DELTA
        mask = choose_mask(selector.findable, *promise, labels, point.positions(labels), seed)
        selector = replace(selector, policy=replace(selector.policy, mask=mask))
    if point.max_risk is not None:
        require_random_sample(sample.omissions)
        selector = replace(selector, attempts=_record_attempt(selector, point, output, seed))
        if len(selector.attempts) > 1:
            shared = round(sum(attempt["delta"] for attempt in selector.attempts), 12)
    elif sample.omissions.bias:
        warn(f"The figures below may not hold for new rows: {sample.omissions.bias}")
    policy = choose_policy(selector.policy, point, sample, labels, seed, shared, selector.cap)
    if selector.policy.is_certified and not policy.is_certified and point.max_risk is None:
        note("The certificate was for the old threshold, and the new pipeline has none.")
    if shared is not None:
        left = f"it holds {with_chance(shared)}" if shared < 1 else "none is left"
        warn(
            f"These rows have now served {len(selector.attempts)} attempts to certify, which "
            f"weakens the guarantee: {left}. Fresh rows restore "
            f"{stated(1 - (point.delta or DEFAULT_DELTA))}."
        )
    if point.max_risk is not None and sample.omissions.unsure:
        warn(
            f"{sample.omissions.unsure} rows could not be judged, so the certificate counts them "
            "as mistakes. With a label on each, it would let more rows be answered."
        )
    return replace(selector, policy=policy)


def _record_attempt(
    selector: Selector, point: OperatingPoint, output: Path, seed: int
) -> list[Mapping[str, Any]]:
    """Attempts are also noted beside the output, since one that fails saves no pipeline."""
    scores = selector.scores.take(selector.scores.unused)
    # Group ids are hashes, so sets of rows that overlap much share some of their smallest.
    sketch = [f"{group:016x}" for group in np.unique(scores.groups)[:_SKETCH].tolist()]
    judged = digest(map(str, (scores.groups.tolist(), scores.confidence.round(3).tolist())))
    attempt: dict[str, Any] = {
        "rows": sketch,
        "scores": f"{judged:016x}",
        "max_risk": point.max_risk,
        "delta": point.delta or DEFAULT_DELTA,
        "labels": sorted(point.for_labels),
        "seed": seed,
    }
    log, logged = output.resolve().parent / _ATTEMPTS, []
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        logged = [old for old in json.loads(log.read_text("utf-8")) if old.keys() == attempt.keys()]
    if attempt not in logged:
        with atomic_file(log) as draft:
            draft.write_text(json.dumps([*logged, attempt], indent=1), "utf-8")
    attempts: list[Mapping[str, Any]] = []
    for entry in (*selector.attempts, *logged, attempt):
        if set(entry["rows"]) & set(sketch) and entry not in attempts:
            attempts.append(entry)
    return attempts


def save_with(
    runner: Runner,
    selector: Selector,
    point: OperatingPoint,
    output: Path,
    details: Mapping[str, Any],
) -> FitResult:
    if not point.leaves_threshold:
        runner.source.configure(threshold=None)
    runner.judge.selector = selector
    runner.save(output)
    policy, scores = selector.policy, selector.scores
    labels = selector.header.labels
    positions = [] if point.leaves_threshold else point.positions(labels)
    asked = [policy.by_label[labels[at]] for at in positions] or [policy.overall]
    sample = selector.sample
    in_scope = sample.watched.familiar[slice(None) if sample.gold is None else sample.gold >= 0]
    for cut in asked:
        if point.coverage and cut.coverage is not None and cut.coverage < point.coverage - 0.005:
            warn(
                f"--coverage {point.coverage:g} is out of reach: {1 - cut.coverage:.1%} of the "
                "rows are unfamiliar. Calibrate with a lower --unfamiliar to answer more."
            )
    certifies = policy.is_certified and scores.unused.any()
    shown = scores.unused if certifies else np.ones_like(scores.unused)
    scores = scores.take(shown)
    answered = selector.answered(scores)
    if not answered.any() and not point.leaves_threshold:
        warn("No held-out row passes this threshold. Choose a lower one, or use --coverage.")
    known = scores.take(scores.known)
    steps, count = Steps.of(*known.candidates), len(known.correct)
    alternatives = [
        {
            "threshold": max(steps.threshold(step), sample.least_threshold),
            "coverage": float(steps.answered[step] / count),
            "risk": float(steps.errors[step] / steps.answered[step]),
        }
        for step in sorted(
            {steps.reaching(own * count) for own in _OTHER_COVERAGES if len(steps.answered)}
        )
    ]
    return FitResult(
        output,
        selector.method,
        policy.overall.threshold,
        share(answered),
        share(~scores.correct[answered & scores.known]),
        all(cut.certified for cut in asked) or (point.leaves_threshold and bool(point.min_recall)),
        runner.judge.policy.to_dict(),
        alternatives,
        selector.comparison,
        details,
        share(~in_scope) if policy.limits else None,
        len(answered),
        share(~known.correct) if sample.best_tags is None else None,
        _baseline_risk(sample, shown, int(answered.sum())),
        runner.task.words,
        len(np.unique(scores.groups)),
    )


def _baseline_risk(sample: Sample, rows: Array, answered: int) -> float | None:
    if sample.logits is None or not len(sample.logits):
        return None
    own_score = softmax(sample.logits[rows].astype(float)).max(axis=1)
    return risk_of_the_surest(own_score, sample.scores.correct[rows], answered)
