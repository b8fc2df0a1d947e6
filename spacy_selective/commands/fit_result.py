"""What `fit`, `calibrate` and `threshold` share: saving the pipeline, and the record of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.ceiling import doubts_of
from ..calibration.comparison import MethodScore, SignalTrial
from ..calibration.estimator import AnnotatorCount
from ..core.errors import warn
from ..io.options import PathName
from ..judge.annotating import AnnotateResult
from ..judge.fitting import FitSummary
from ..judge.judge import Judge
from ..judge.saving import save_pipeline
from ..measures.changes import LabelChanges
from ..measures.metrics import Steps, risk_of_the_surest, share
from ..promises.attempts import Ledger
from ..promises.operating_point import OperatingPoint
from ..promises.policy import Policy
from ..promises.risk import THRESHOLD
from ..promises.sample import Estimates
from ..reporting.figures import Section
from ..reporting.kinds import RelabelFigures
from ..reporting.wording import Wording
from ..signals.base import signals_of

_OTHER_COVERAGES = (0.25, 0.5, 0.7, 0.9, 1.0)


@dataclass(frozen=True)
class Alternative:
    """Another threshold, with the coverage and risk that it gives on the held-out rows."""

    threshold: float
    coverage: float
    risk: float


@dataclass(frozen=True)
class FitDetails:
    """How the calibrator was fitted. `threshold` fits nothing, and sets only `review`."""

    review: Mapping[str, Mapping[str, int]]
    """How many audit rows and uncertain rows went to each use."""
    annotated: AnnotateResult | None = None
    """What the pass over the labelled rows found, unless they came from an annotation file."""
    annotators: Sequence[AnnotatorCount] = ()
    coefficients: Mapping[str, float] = field(default_factory=dict)
    trials: Sequence[SignalTrial] = ()
    costs: Sequence[str] = ()
    """The further models that the saved pipeline runs, as messages name them."""
    asked_for: Sequence[str] = ()
    """Those of them that the user named, such as second opinions."""
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """The signs for which the confidence is lowered, each with the share of answers it costs."""
    relabelling: LabelChanges | None = None
    """What relabelling does to the fitting rows, if it is on or would clearly help."""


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
    alternatives: list[Alternative]
    comparison: Sequence[MethodScore]
    """The methods that `auto` compared, with the baseline first."""
    details: FitDetails
    unfamiliar: float | None
    """The share of the held-out rows in scope that is turned away, if any can be."""
    rows: int
    """The predictions that `coverage` is a share of."""
    all_risk: float | None
    """The error rate of the model when nothing abstains."""
    baseline_risk: float | None
    """The error rate of answering as many rows by the model's own score, where that is stored."""
    words: Wording
    independent: int
    """The number of groups of related rows among those predictions."""
    truncated: int
    """Labelled rows that are too long for the model to read in full."""
    answers_truncated: bool
    """Whether such rows are scored. Otherwise they abstain, and are not among `rows`."""
    lead: list[str]
    """Sentences on what matters more than the threshold, such as a mask. The first sums up."""
    remarks: list[str]
    """Sentences on any other cut, such as a shortlist, and on relabelling."""
    sections: Sequence[Section] = ()
    """Tables that only some pipelines have, such as a cascade's coverage against its cost."""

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
    """Save the judge's pipeline to `output`, and return what it gives on the held-out rows.

    `point` is what the user asked for, and `review` says where reviewed rows went. `summary` is
    that of a fit that has just run. Without one, `before` is the earlier policy.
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
    rows = selector.quoted(sample.estimates)
    by_own_score = sample.by_own_score and selector.quoted(sample.by_own_score)
    answered = selector.answered(rows)
    if not answered.any() and not point.leaves_threshold:
        warn("No held-out row passes this threshold. Choose a lower one, or use --coverage.")
    all_risk, baseline_risk = share(~rows.correct[rows.known]), None
    if not judge.task.sampling.keeps_all:  # The calibrator chose which to store.
        all_risk = summary.all_risk if summary else None
    if by_own_score is not None:
        ranked = by_own_score.confidence, by_own_score.correct
        baseline_risk = risk_of_the_surest(*ranked, int(answered.sum()))
    details = FitDetails(review or {})
    if summary is not None:
        costly = [signal for signal in signals_of(selector.header) if signal.cost]
        details = FitDetails(
            details.review,
            summary.annotated,
            selector.baseline.annotator_counts(),
            selector.estimator.coefficients(),
            summary.fitted.trials,
            [str(signal.cost) for signal in costly],
            [str(signal.cost) for signal in costly if signal.is_asked_for],
            {doubt.topic: doubt.price for doubt in doubts_of(selector.estimator)},
            summary.relabelling,
        )
    newest = {kind: cuts[-1].figures for kind, cuts in policy.cuts_by_promise().items()}
    remarks = [remark for kind, figures in newest.items() for remark in kind.remarks(figures)]
    if details.relabelling:
        relabelling = RelabelFigures(details.relabelling)
        remarks.append(relabelling.remark_on_fitting(selector.estimator.relabels))
    more, sections = judge.task.measures.on_fitting(policy, before)
    return FitResult(
        output,
        selector.method,
        policy.overall.value,
        share(answered),
        share(~rows.correct[answered & rows.known]),
        all(cut.certified for cut in asked) and (point.sets_threshold or point.certifies),
        policy,
        _alternatives(rows.take(rows.known), sample.least_threshold),
        [MethodScore(**entry) for entry in selector.comparison],
        details,
        sample.unfamiliar if policy.limits else None,
        len(answered),
        all_risk,
        baseline_risk,
        judge.task.words,
        int(np.count_nonzero(rows.first)),
        sample.omissions.truncated,
        sample.omissions.answers_truncated,
        _lead(policy),
        [*remarks, *more],
        sections,
    )


def _lead(policy: Policy) -> list[str]:
    """Return the headline, the certificates and the remark of the first promise with a headline."""
    for kind, cuts in policy.cuts_by_promise().items():
        if found := kind.headline(cuts[-1].figures):
            return [found[0], *(x.certificate.describe() for x in cuts if x.certificate), found[1]]
    return []


def _alternatives(rows: Estimates, least_threshold: float) -> list[Alternative]:
    """Return the threshold, coverage and risk at a few round coverages."""
    steps = Steps.of(*rows.candidates)
    reached = {steps.reaching(x * len(rows)) for x in _OTHER_COVERAGES if len(steps.answered)}
    return [
        Alternative(
            max(steps.threshold(step), least_threshold),
            float(steps.answered[step] / len(rows)),
            float(steps.errors[step] / steps.answered[step]),
        )
        for step in sorted(reached)
    ]
