"""Why a prediction was answered or not, from what the calibrator really did with its signals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from ..calibration import tags
from ..calibration.contributions import LOGITS, contributions
from ..calibration.familiar import beyond
from ..calibration.selector import Decider, Selector
from ..core.header import Header
from ..core.numeric import softmax
from ..core.table import SignalTable
from ..signals.base import signals_of
from ..sources.labelled import DISAGREEMENT
from ..tasks.base import Record, Task

_LEAST_CHANGE, _MOST_NAMED = 0.005, 3
_OWN_TOPICS = {
    DISAGREEMENT: "how far the two orders agree",
    LOGITS: "the model's own scores",
    "score": "its annotator's own score",
}
_OWN_TOPICS |= dict.fromkeys(tags.OWN, _OWN_TOPICS[LOGITS])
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
    decision: str | None = None
    """For a tag, which `predicted` names: `yes`, `no` or `abstain`."""
    others: tuple["Explanation", ...] = ()
    """Of the text's other likely tags."""
    truncated: bool = False
    """Whether the text was too long for the model to read in full."""

    def __str__(self) -> str:
        if self.threshold is None:
            cause = _UNSCORED[self.abstain_reason or "unjudged"]
            return f"{'Abstained' if self.abstain else 'Kept'} without a confidence: {cause}."
        label = f"{self.predicted}" + (f" (next: {self.runner_up})" if self.runner_up else "")
        opening = f"Abstained on {label}" if self.abstain else f"Answered {label}"
        if self.decision in ("yes", "no"):
            opening = f"Said {self.decision} to {label}"
        is_partial = self.truncated and self.abstain_reason != "truncated"
        partial = "The text is too long, so the model read only a part of it." * is_partial
        sentences = [f"{opening}: {self._cause()}.", partial, self._moves(), *map(str, self.others)]
        return " ".join(filter(None, sentences))

    def _cause(self) -> str:
        value = self.maxprob if self.calibrated_conf is None else self.calibrated_conf
        assert value is not None and self.threshold is not None
        bound = 1 - self.threshold if self.decision and value < 0.5 else self.threshold
        digits = _digits(value, bound)
        name = "the model's own score" if self.calibrated_conf is None else "the confidence"
        name = "its probability" if self.decision and self.calibrated_conf is not None else name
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
        if self.decision and value < 0.5:
            relation = "not under" if self.abstain else "under"
            return f"{stated}{own}, {relation} the {bound:.{digits}f} that makes it a no"
        if self.abstain and value > self.threshold:
            return (
                f"{stated}{own}, but the text has as many likelier tags as the certificate allows"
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
    task: Task, decider: Decider, table: SignalTable, records: Sequence[Record]
) -> list[list[Explanation]]:
    """One for each verdict of each record. `table` has the predictions that got a confidence."""
    parts = [[task.parts_of(own) for own in task.verdicts_in(record)] for record in records]
    offsets = table.offsets.T.tolist() if len(table.offsets) else []
    waiting = defaultdict[tuple[int | None, ...], list[int]](list)
    for at, key in enumerate(
        zip(table.rows.tolist(), table.predicted.tolist(), *offsets, strict=True)
    ):
        waiting[key].append(at)
    places: dict[int, int] = {}
    for row, verdicts in enumerate(parts):
        for part in chain.from_iterable(verdicts):
            if found := waiting[
                (row, task.position_of(part), *(part[k] for k in ("start", "end") if k in part))
            ]:
                places[id(part)] = found.pop(0)
    rows = np.array(list(places.values()), dtype=np.int64)
    details = dict(zip(places, _details(decider, table.take(rows)), strict=True))

    def explained(part: Record) -> Explanation:
        return Explanation(
            part.get("predicted", part.get("label")),
            part.get("maxprob"),
            part["calibrated_conf"],
            part["abstain"],
            part["abstain_reason"],
            decision=part.get("decision"),
            **details.get(id(part), {}),
        )

    return [
        [
            replace(explained(first), others=tuple(map(explained, rest)), truncated=is_cut)
            for first, *rest in verdicts
        ]
        for verdicts, is_cut in zip(parts, (bool(x.get("truncated")) for x in records), strict=True)
    ]


def _details(decider: Decider, table: SignalTable) -> list[Record]:
    if not len(table):
        return []
    labels, policy = table.header.labels, decider.policy
    topics = topics_of(table.header)
    thresholds = policy.thresholds(labels)[table.predicted].tolist()
    details: list[Record] = [
        {
            "threshold": threshold,
            "unfamiliar": tuple(topics[k] for k in np.array([*policy.limits])[far]),
        }
        for threshold, far in zip(thresholds, beyond(table, dict(policy.limits)), strict=True)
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


def topics_of(header: Header) -> dict[str, str]:
    """What each column is about, in words."""
    return _OWN_TOPICS | {name: own.topic(name) for own in signals_of(header) for name in own.roles}
