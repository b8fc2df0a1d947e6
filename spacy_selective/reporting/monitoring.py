"""The result of `monitor`, with what it found and what to do next in sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..promises.policy import Policy
from ..promises.watching import Watch
from .shares import Shares
from .shift import ShiftCheck
from .wording import Wording

_VERSION = 1
_FEW = 200
_MANY_ROWS, _NEARLY_ALL = 15, 0.9
CLUSTERS = "clusters"
"""The folder of the clusters' files, within the report's."""
_ALARMS = {
    "shift": "the traffic has shifted",
    "risk": "a promise is not kept",
    "gaps": "too many audit tasks were passed over",
}


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Rows on one subject that the pipeline abstains on. It is an entry of `clusters`."""

    file: str
    """The path of its rows, within the report's folder."""
    rows: int
    words: Sequence[str]
    """Up to three words that set it apart."""
    abstaining: float
    """The share that abstains among all traffic near its centre. A new subject's is near 1."""
    unfamiliar: float
    """The share of its rows that are unfamiliar. The others have too low a confidence."""
    examples: Sequence[Sequence[str]]

    @property
    def stands_out(self) -> bool:
        """True if it has many rows, and hardly any like them is answered."""
        return self.rows >= _MANY_ROWS and self.abstaining >= _NEARLY_ALL


@dataclass(frozen=True, kw_only=True)
class Shift:
    """How new traffic compares with the calibration. It is `shift` in monitor.json."""

    files: Sequence[str]
    rows: int
    rows_scored_now: int
    """Those that came without a usable result of `apply`."""
    predictions: int
    unscored: int
    truncated: int
    calibration_predictions: int
    checks: Sequence[ShiftCheck]
    confidences: Mapping[str, list[float]]
    """Histograms, as shares, for `then` and `now`."""
    texts_withheld: bool
    """True if the pipeline has a mask, so that no clusters are written."""

    @property
    def alarms(self) -> list[ShiftCheck]:
        """The checks that found a shift."""
        return [check for check in self.checks if check.alarm]


@dataclass(frozen=True)
class Audit:
    """What reviewed rows say of the promises. It is `risk` in monitor.json."""

    audit: int = 0
    uncertain: int = 0
    """The numbers of reviewed rows of each kind that were new to the pipeline."""
    gaps: int = 0
    """The number of audit tasks that were passed over."""
    bias: str | None = None
    """Why the audit may be no random sample, if there is a reason."""
    checks: Sequence[Watch] = ()

    @property
    def alarm(self) -> bool:
        """True if the audit shows that a promise is not kept."""
        return any(check.alarm for check in self.checks)

    @property
    def gaps_alarm(self) -> bool:
        """True if the tasks that were passed over are enough to hide a broken promise."""
        return any(check.gaps_alarm for check in self.checks)


@dataclass(frozen=True)
class Monitoring:
    """All that `monitor` found about one pipeline."""

    pipeline: str
    words: Wording
    policy: Policy
    shift: Shift
    risk: Audit
    shares: Shares
    clusters: Sequence[Cluster] = ()
    """Those most like a new subject come first."""
    review_command: str = ""
    """The command line that makes tasks of the rows like those in the clusters."""

    @property
    def reasons(self) -> list[str]:
        """The names of the alarms that sound. It is empty if all is well."""
        sounds = {"shift": self.shift.alarms, "risk": self.risk.alarm, "gaps": self.risk.gaps_alarm}
        return [name for name, found in sounds.items() if found]

    @property
    def headline(self) -> str:
        """The verdict in one sentence, for the terminal and the page."""
        if self.reasons:
            return f"Alarm: {', and '.join(_ALARMS[name] for name in self.reasons)}."
        if any(check.in_doubt for check in self.risk.checks):
            return "Undecided: no alarm sounds, but the audit does not confirm the promise."
        return "No alarm."

    def findings(self) -> list[str]:
        """Return what the traffic and the audits show, in sentences."""
        shift, unit = self.shift, self.words.watched_unit
        sentences = [check.sentence(self.words) for check in shift.alarms]
        if not shift.predictions:
            sentences.append(f"No {unit} got a confidence, so nothing can be compared.")
        elif not sentences:
            few = " With so few, only a large shift would show." * (shift.predictions < _FEW)
            sentences += [x.sentence(self.words) for x in shift.checks if x.is_hint]
            sentences.append(
                "That may be a shift, but it could still be chance."
                if sentences
                else f"No shift shows in the {shift.predictions:,} new {unit}.{few}"
            )
        if shift.unscored:
            sentences.append(f"{shift.unscored:,} {unit} could not be scored, such as empty ones.")
        if shift.truncated:
            sentences.append(
                f"{shift.truncated:,} rows are too long for the model to read in full."
            )
        if clear := [x for x in self.clusters if x.stands_out]:
            names = "; ".join(f"{x.file} ({', '.join(x.words) or 'no words'})" for x in clear)
            sentences.append(f"Hardly any row is answered on these subjects: {names}.")
        if not self.risk.checks:
            sentences.append("Without an audit, the error rate is not known: it can rise unseen.")
        return sentences + [check.finding for check in self.risk.checks]

    def next_steps(self) -> list[str]:
        """Return what the user should do, the most urgent first."""
        risk, steps = self.risk, []
        if risk.alarm:
            steps += [
                "Stop relying on the threshold. Run `evaluate` on the reviewed files to see the "
                "mistakes, and `train` with them to mend the model.",
                "Then `calibrate` with --max-risk on a recent audit, and monitor with later ones "
                "only.",
            ]
        alarms = self.shift.alarms
        steps += [x.quantity.advice for x in reversed(alarms) if x.quantity.advice]
        doubts_grew = any(x.shows_more_doubt for x in alarms)
        if any(doubts_grew or x.stands_out for x in self.clusters):
            steps += [
                "A subject that keeps coming may need a new label. Have a few rows of each cluster "
                f"labelled: `{self.review_command}`",
                "If reviewers type a new label, give their answers to --like in a second `review`, "
                "which draws more rows of it.",
            ]
        if alarms:
            steps.append(
                "A certificate does not cover shifted traffic. Run `review` on it, and `calibrate` "
                "with --max-risk on the answers."
            )
        if risk.gaps:
            steps.append(f"Finish the {risk.gaps:,} audit tasks that were passed over.")
        steps += self.shares.next_steps()
        if not self.reasons:
            if any(check.in_doubt for check in risk.checks) and not risk.gaps:
                steps.append(
                    "Audit more rows soon, with `review --audit 200`, to settle the doubt."
                )
            elif risk.bias:
                steps.append(f"Do not rely on the audited risk: {risk.bias}")
            elif risk.checks and not steps:
                steps.append("Nothing is needed. Go on auditing a few rows of each period.")
            elif not risk.checks:
                steps.append("Run `review` on this traffic, and pass the answers as --reviewed.")
        return steps

    def to_dict(self) -> dict[str, Any]:
        """Return what monitor.json holds."""
        return {
            "format_version": _VERSION,
            "alarm": bool(self.reasons),
            "reasons": self.reasons,
            "pipeline": self.pipeline,
            "unit": self.words.watched_unit,
            "answered": self.words.answered,
            "operating_point": self.policy.to_dict(),
            "shift": asdict(self.shift) | {"checks": [x.to_dict() for x in self.shift.checks]},
            "risk": asdict(self.risk),
            **self.shares.to_dict(),
            "clusters": [asdict(cluster) for cluster in self.clusters],
            "findings": self.findings(),
            "next_steps": self.next_steps(),
        }
