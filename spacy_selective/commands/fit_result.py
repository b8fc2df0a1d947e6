"""What `fit`, `calibrate` and `threshold` share: saving the pipeline, and the record of it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import warn
from ..io.options import PathName
from ..judge.fitting import FitSummary
from ..judge.judge import Judge
from ..judge.saving import save_pipeline
from ..measures.metrics import Steps, risk_of_the_surest, share
from ..promises.attempts import Ledger
from ..promises.operating_point import OperatingPoint
from ..promises.policy import Policy
from ..promises.risk import THRESHOLD
from ..promises.sample import Estimates
from ..signals.base import signals_of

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
    """True if every cut that was asked for has a certificate. Otherwise `risk` is an estimate."""
    policy: Policy = field(repr=False)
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
    truncated: int = 0
    """Labelled rows that are too long for the model to read in full."""
    answers_truncated: bool = False
    """Whether such rows are scored. Otherwise they abstain, and are not among `rows`."""

    @property
    def operating_point(self) -> dict[str, Any]:
        """The cuts in force, how each was chosen, and whether it is certified."""
        return self.policy.to_dict()


def ledger_for(output: PathName, *sources: object) -> Ledger:
    """Return the ledger of attempts that is kept beside the output and each source of rows."""
    files = [Path(source) for source in sources if isinstance(source, str | PathLike)]
    stored = [file for file in files if file.is_file() or file.is_dir()]
    return Ledger(path.resolve().parent for path in (Path(output), *stored))


def save_result(
    judge: Judge,
    point: OperatingPoint,
    output: Path,
    summary: FitSummary | None = None,
    review: Mapping[str, Mapping[str, int]] | None = None,
    before: Policy | None = None,
) -> FitResult:
    """Save the judge's pipeline, and sum up what it gives.

    `summary` is that of a fit that has just run. Without one, `before` is the earlier policy.
    """
    save_pipeline(judge.source.nlp, output)
    if (output / "heldout.jsonl").is_file():
        warn(
            f"{output} still holds the labelled texts that `train` wrote there. To share the "
            "pipeline without them, delete its .jsonl files."
        )
    selector = judge.calibrated
    policy, sample, labels = selector.policy, selector.sample, selector.header.labels
    names = point.labels_among(labels)
    thresholds = policy.cuts_of(THRESHOLD)
    asked = [cut for cut in policy.cuts if cut.certified and before and cut not in before.cuts]
    if not (point.leaves_threshold or asked):
        asked = [thresholds.get(name, policy.overall) for name in names]
    for reached in (cut.figures.get("coverage") for cut in asked if cut.chosen_by == "coverage"):
        if point.coverage and reached is not None and reached < point.coverage - 0.005:
            warn(
                f"--coverage {point.coverage:g} is out of reach: {1 - reached:.1%} of the rows are "
                "unfamiliar. Calibrate with a lower --unfamiliar to answer more."
            )
    rows, by_own_score = sample.estimates, sample.by_own_score
    if any(cut.certified for cut in thresholds.values()) and rows.unused.any():
        rows = rows.take(rows.unused)
        by_own_score = by_own_score and by_own_score.take(by_own_score.unused)
    answered = selector.answered(rows)
    if not answered.any() and not point.leaves_threshold:
        warn("No held-out row passes this threshold. Choose a lower one, or use --coverage.")
    all_risk, baseline_risk = share(~rows.correct), None
    if not judge.task.sampling.keeps_all:  # The calibrator chose which to store.
        all_risk = summary.all_risk if summary else None
    if by_own_score is not None:
        ranked = by_own_score.confidence, by_own_score.correct
        baseline_risk = risk_of_the_surest(*ranked, int(answered.sum()))
    details: dict[str, Any] = {"review": review} if review else {}
    if summary is not None:
        details |= asdict(summary.annotated) if summary.annotated else {}
        details |= selector.baseline.details() | selector.estimator.details()
        details["trials"] = summary.fitted.trials
        details["costs"] = [signal.cost for signal in signals_of(selector.header) if signal.cost]
    return FitResult(
        output,
        selector.method,
        policy.overall.value,
        share(answered),
        share(~rows.correct[answered & rows.known]),
        all(cut.certified for cut in asked) and (point.sets_threshold or point.certifies),
        policy,
        _alternatives(rows.take(rows.known), sample.least_threshold),
        selector.comparison,
        details,
        sample.unfamiliar if policy.limits else None,
        len(answered),
        all_risk,
        baseline_risk,
        judge.task.words.to_dict(),
        int(np.count_nonzero(rows.first)),
        sample.omissions.truncated,
        sample.omissions.answers_truncated,
    )


def _alternatives(rows: Estimates, least_threshold: float) -> list[dict[str, float]]:
    """Return the threshold, coverage and risk at a few round coverages."""
    steps = Steps.of(*rows.candidates)
    reached = {steps.reaching(part * len(rows)) for part in _OTHER_COVERAGES if len(steps.answered)}
    return [
        {
            "threshold": max(steps.threshold(step), least_threshold),
            "coverage": float(steps.answered[step] / len(rows)),
            "risk": float(steps.errors[step] / steps.answered[step]),
        }
        for step in sorted(reached)
    ]
