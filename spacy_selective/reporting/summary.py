"""All metrics of one set of judged rows, in the form that metrics.json has."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..core.numeric import Array
from ..measures import metrics
from ..measures.intervals import binomial_interval, bootstrap_gains, interval

RISKS = (0.01, 0.05, 0.1, 0.2)
COVERAGES = (0.25, 0.5, 0.8, 0.9)


@dataclass(frozen=True)
class Case:
    """A row that is shown whole."""

    texts: Sequence[str]
    predicted: str
    gold: str
    where: str = ""
    score: float = 0.0
    html: str | None = None
    """Shown in place of the texts, as it is: it must come escaped."""


@dataclass(frozen=True)
class Outcomes:
    """(n,) arrays, with a row for each prediction: of a pair, a text or a span."""

    confidence: Array
    """NaN where there is none. Such a row is abstained, and takes no part in any ranking."""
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
        return Outcomes(*(getattr(self, field.name)[rows] for field in fields(self)))

    def scored(self) -> "Outcomes":
        return self.take(np.isfinite(self.baseline))

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def summarise(outcomes: Outcomes, baseline_name: str, draws: int | None = None) -> dict[str, Any]:
    rows, wrong = outcomes.scored(), ~outcomes.correct[outcomes.answered]
    own, base = _quality(rows.confidence, rows.correct), _quality(rows.baseline, rows.correct)
    least = metrics.least_aurc(rows.correct)
    gain = metrics.gain(own["aurc"], base["aurc"], least)
    spread = None
    if gain is not None:
        gains = bootstrap_gains([rows.confidence], rows.baseline, rows.correct, rows.groups, draws)
        spread = interval(gains[:, 0])
    return {
        "rows": len(outcomes),
        "unscored": int(np.isnan(outcomes.confidence).sum()),
        "accuracy": metrics.share(rows.correct),
        "coverage": metrics.share(outcomes.answered),
        "unfamiliar": metrics.share(outcomes.unfamiliar),
        "risk": metrics.share(wrong),
        "baseline_risk": metrics.risk_of_the_surest(rows.baseline, rows.correct, len(wrong)),
        "risk_interval": binomial_interval(int(wrong.sum()), len(wrong)),
        "least_aurc": least,
        "gain": gain,
        "gain_interval": spread,
        "calibrator": own,
        baseline_name: base,
    }


def _quality(confidence: Array, correct: Array) -> dict[str, Any]:
    return {
        "aurc": metrics.aurc(confidence, correct),
        "augrc": metrics.augrc(confidence, correct),
        "auroc": metrics.auroc(confidence, correct),
        "brier": metrics.brier(confidence, correct),
        "ece": metrics.ece(confidence, correct),
        "coverage_at_risk": {
            str(risk): metrics.coverage_at_risk(confidence, correct, risk) for risk in RISKS
        },
        "risk_at_coverage": {
            str(share): metrics.risk_at_coverage(confidence, correct, share) for share in COVERAGES
        },
    }
