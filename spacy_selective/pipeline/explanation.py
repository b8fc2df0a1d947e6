"""Why a prediction was answered or not, from what the calibrator really did with its signals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..calibration.contributions import LOGITS, contributions
from ..calibration.familiar import beyond
from ..calibration.selector import Decider, Selector
from ..core.numeric import softmax
from ..core.table import SignalTable
from ..signals.base import signals_of
from ..tasks.base import Record

_LEAST_CHANGE, _MOST_NAMED = 0.005, 3
_OWN_TOPICS = {LOGITS: "the model's own scores", "score": "its annotator's own score"}
_UNSCORED = {
    "empty": "the text is empty",
    "no_pair": "the text is not a pair",
    "no_cats": "no earlier component gave it cats",
    "unjudged": "the labelled rows never had this label",
}


@dataclass(frozen=True)
class Explanation:
    """What `explain` returns. `str()` of it is two or three plain sentences."""

    predicted: str | None
    maxprob: float | None
    calibrated_conf: float | None
    abstain: bool
    abstain_reason: str | None
    threshold: float | None = None
    """That of this label."""
    runner_up: str | None = None
    typical: float | None = None
    """The confidence if every signal had its typical value."""
    signals: dict[str, float] = field(default_factory=dict)
    """What each adds to `typical` to make `calibrated_conf`, the largest change first."""
    unfamiliar: tuple[str, ...] = ()
    """In what the row is unlike the labelled ones."""

    def __str__(self) -> str:
        if self.threshold is None:
            cause = _UNSCORED[self.abstain_reason or "unjudged"]
            return f"{'Abstained' if self.abstain else 'Kept'} without a confidence: {cause}."
        label = f"{self.predicted}" + (f" (next: {self.runner_up})" if self.runner_up else "")
        opening = f"Abstained on {label}" if self.abstain else f"Answered {label}"
        return " ".join(filter(None, [f"{opening}: {self._cause()}.", self._moves()]))

    def _cause(self) -> str:
        value = self.maxprob if self.calibrated_conf is None else self.calibrated_conf
        assert value is not None and self.threshold is not None
        digits = _digits(value, self.threshold)
        name = "the model's own score" if self.calibrated_conf is None else "the confidence"
        stated = f"{name} is {value:.{digits}f}"
        if self.abstain_reason == "unfamiliar":
            verb = "is" if len(self.unfamiliar) == 1 else "are"
            unlike = f"{' and '.join(self.unfamiliar)} {verb} unlike that of the labelled rows"
            return f"{unlike}, so it counts for nothing that {stated}"
        if self.abstain_reason == "truncated":
            return "the text is too long for the model to read in full"
        if self.threshold < 0:
            return f"{stated}, and the threshold lets every confidence pass"
        relation = "not above" if self.abstain else "above"
        own = (
            ""
            if None in (self.maxprob, self.calibrated_conf)
            else f" (the model says {self.maxprob:.3f})"
        )
        return f"{stated}{own}, {relation} the threshold of {self.threshold:.{digits}f}"

    def _moves(self) -> str:
        if self.typical is None or self.abstain_reason not in (None, "low_confidence"):
            return ""
        named = [own for own in self.signals.items() if abs(own[1]) >= _LEAST_CHANGE][:_MOST_NAMED]
        moves = ", ".join(f"{change:+.2f} for {topic}" for topic, change in named)
        return f"From a typical {self.typical:.2f}, it got {moves}." if moves else ""


def _digits(value: float, threshold: float) -> int:
    """As few as tell the two apart, and show neither as 1."""
    for digits in range(2, 10):
        shown = round(value, digits), round(threshold, digits)
        if shown[0] != shown[1] and shown[0] < 1 and (shown[1] < 1 or threshold == 1):
            return digits
    return 2 if value in (threshold, 1) else 10


def explanations(
    decider: Decider, table: SignalTable, verdicts: Sequence[Sequence[Record]]
) -> list[list[Explanation]]:
    """One for each verdict of each row. `table` has the predictions that got a confidence."""
    waiting, details = defaultdict[tuple[int, ...], list[int]](list), _details(decider, table)
    for at, row in enumerate(table.rows.tolist()):
        waiting[(row, *table.offsets[at : at + 1].ravel().tolist())].append(at)

    def explained(row: int, verdict: Record) -> Explanation:
        shown = [verdict.get(name) for name in ("maxprob", "calibrated_conf")]
        label = verdict.get("predicted", verdict.get("label"))
        plain = Explanation(
            label, shown[0], shown[1], verdict["abstain"], verdict["abstain_reason"]
        )
        place = waiting[(row, *(verdict[name] for name in ("start", "end") if name in verdict))]
        return replace(plain, **details[place.pop(0)]) if place else plain

    return [[explained(row, verdict) for verdict in own] for row, own in enumerate(verdicts)]


def _details(decider: Decider, table: SignalTable) -> list[Record]:
    if not len(table):
        return []
    labels, policy = table.header.labels, decider.policy
    topics = _OWN_TOPICS | {k: own.topic(k) for own in signals_of(table.header) for k in own.roles}
    thresholds = policy.thresholds(labels)[table.predicted].tolist()
    details: list[Record] = [
        {
            "threshold": threshold,
            "unfamiliar": tuple(topics[k] for k in np.array([*policy.limits])[far]),
        }
        for threshold, far in zip(thresholds, beyond(table, policy.limits), strict=True)
    ]
    if len(table.logits):
        seconds = np.argsort(-softmax(table.logits), axis=1, kind="stable")[:, 1]
        for own, second in zip(details, seconds, strict=True):
            own["runner_up"] = labels[second]
    if isinstance(decider, Selector) and decider.typical is not None:
        columns = defaultdict(list)
        for name in decider.typical:
            columns[topics[name]].append(name)
        start, changes = contributions(decider.estimator, table, decider.typical, columns)
        for at, own in enumerate(details):
            moves = sorted(
                ((k, float(v[at])) for k, v in changes.items()), key=lambda x: -abs(x[1])
            )
            own |= {"typical": float(start[at]), "signals": dict(moves)}
    return details
