"""The outcomes of a set of graded predictions, and all their metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from ..core.numeric import Array
from ..measures import metrics
from ..measures.intervals import Interval, binomial_interval, bootstrap_gains, interval

RISKS = (0.01, 0.05, 0.1, 0.2)
COVERAGES = (0.25, 0.5, 0.8, 0.9)


@dataclass(frozen=True)
class Case:
    """An example row for the report, with its predicted and gold labels and its place in a file."""

    texts: Sequence[str]
    predicted: str
    gold: str
    where: str = ""
    score: float = 0.0
    html: str | None = None
    """Shown in place of the texts, as it is: it must come escaped."""
    abstain_reason: str | None = None
    """Why the pipeline did not answer it, if it did not."""


@dataclass(frozen=True)
class Outcomes:
    """(n,) arrays, with a row for each prediction: of a pair, a text or a span."""

    confidence: Array
    """NaN where there is none. Such a row is abstained, and is left out of every ranking."""
    baseline: Array
    """NaN where the rankings are not compared, as on a tag that the model itself does not give."""
    correct: Array
    answered: Array
    groups: Array
    unfamiliar: Array
    """True where it was turned away, whatever its confidence."""

    def __len__(self) -> int:
        return len(self.correct)

    def take(self, rows: Array) -> "Outcomes":
        """Return the outcomes at these positions, or under this mask."""
        return Outcomes(*(getattr(self, field.name)[rows] for field in fields(self)))

    def scored(self) -> "Outcomes":
        """Return the outcomes on which the confidence is compared with the baseline."""
        return self.take(np.isfinite(self.baseline))

    @classmethod
    def join(cls, files: Sequence["Outcomes"]) -> "Outcomes":
        """Stack the outcomes of several files."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(file, name) for file in files]) for name in names))


@dataclass(frozen=True)
class Quality:
    """The metrics of one confidence that need no threshold. docs/methods.md defines them."""

    aurc: float | None
    augrc: float | None
    auroc: float | None
    brier: float | None
    ece: float | None
    coverage_at_risk: Mapping[str, float | None]
    risk_at_coverage: Mapping[str, float | None]

    @classmethod
    def of(cls, confidence: Array, correct: Array) -> "Quality":
        """Measure (n,) confidences against (n,) booleans that say which predictions were right."""
        return cls(
            metrics.aurc(confidence, correct),
            metrics.augrc(confidence, correct),
            metrics.auroc(confidence, correct),
            metrics.brier(confidence, correct),
            metrics.ece(confidence, correct),
            {str(risk): metrics.coverage_at_risk(confidence, correct, risk) for risk in RISKS},
            {str(x): metrics.risk_at_coverage(confidence, correct, x) for x in COVERAGES},
        )


@dataclass(frozen=True)
class Recall:
    """The number of gold spans or tags, and the shares of them that are found."""

    gold: int
    answered: float | None
    without_abstaining: float | None


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The metrics of a set of outcomes, under their names in metrics.json. None is undefined."""

    rows: int
    unscored: int
    accuracy: float | None
    coverage: float | None
    unfamiliar: float | None
    risk: float | None
    baseline_risk: float | None
    risk_interval: Interval | None
    least_aurc: float | None
    gain: float | None
    gain_interval: Interval | None
    calibrator: Quality
    baseline: Quality
    recall: Recall | None
    """None if the task has nothing to find."""

    @property
    def all_risk(self) -> float | None:
        """The error rate if nothing abstained."""
        return None if self.accuracy is None else 1 - self.accuracy

    @property
    def precision(self) -> float | None:
        """The share of the answers that are right."""
        return None if self.risk is None else 1 - self.risk

    @property
    def side_by_side(self) -> list[tuple[float | None, float | None]]:
        """The AURC, AUROC, ECE and Brier score, each of the calibrator and of the baseline."""
        ours, plain = ((x.aurc, x.auroc, x.ece, x.brier) for x in (self.calibrator, self.baseline))
        return list(zip(ours, plain, strict=True))

    def to_dict(self, baseline: str, unit: str = "rows") -> dict[str, Any]:
        """Return its entry in metrics.json, given the baseline's name and the task's unit."""
        entry = asdict(self)
        del entry["recall"]
        entry[baseline] = entry.pop("baseline")
        if recall := self.recall:
            entry["recall"] = recall.answered
            entry["recall_without_abstaining"] = recall.without_abstaining
            entry[f"gold_{unit}"] = recall.gold
            entry.setdefault("precision", self.precision)  # For spans, that names the baseline.
        return entry


def summarise(outcomes: Outcomes, gold: Array | None = None, draws: int | None = None) -> Summary:
    """Return the metrics of these outcomes.

    `gold` holds counts of what there was to find, if the task has a recall. `draws` is the number
    of bootstrap resamples for the interval of the gain.
    """
    rows, wrong = outcomes.scored(), ~outcomes.correct[outcomes.answered]
    ours, plain = Quality.of(rows.confidence, rows.correct), Quality.of(rows.baseline, rows.correct)
    least = metrics.least_aurc(rows.correct)
    gain, spread, recall = metrics.gain(ours.aurc, plain.aurc, least), None, None
    if gain is not None:
        gains = bootstrap_gains([rows.confidence], rows.baseline, rows.correct, rows.groups, draws)
        spread = interval(gains[:, 0])
    if gold is not None:
        total = int(gold.sum())
        # `rows` lacks the tags that only the calibrator finds likely.
        found = (int(right.sum()) / total if total else None for right in (~wrong, rows.correct))
        recall = Recall(total, *found)
    return Summary(
        rows=len(outcomes),
        unscored=int(np.isnan(outcomes.confidence).sum()),
        accuracy=metrics.share(rows.correct),
        coverage=metrics.share(outcomes.answered),
        unfamiliar=metrics.share(outcomes.unfamiliar),
        risk=metrics.share(wrong),
        baseline_risk=metrics.risk_of_the_surest(rows.baseline, rows.correct, len(wrong)),
        risk_interval=binomial_interval(int(wrong.sum()), len(wrong)),
        least_aurc=least,
        gain=gain,
        gain_interval=spread,
        calibrator=ours,
        baseline=plain,
        recall=recall,
    )
