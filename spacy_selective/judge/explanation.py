"""Explain why a prediction was answered or not, from what the calibrator did with its signals."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from ..calibration import tags
from ..calibration.contributions import LOGITS, contributions
from ..calibration.familiar import beyond
from ..calibration.ranker import Ranker
from ..calibration.selector import Decider, Selector
from ..core.header import Header
from ..core.table import SignalTable
from ..signals.base import signals_of
from ..sources.abilities import ReadsWindows
from ..sources.base import Batch, Texts
from ..sources.labelled import DISAGREEMENT
from ..tasks.base import Task
from ..tasks.view import Record

_LEAST_CHANGE, _MOST_NAMED = 0.005, 3
_MODEL_TOPICS = {
    DISAGREEMENT: "how far the two orders agree",
    LOGITS: "the model's own scores",
    "score": "its annotator's own score",
}
_MODEL_TOPICS |= dict.fromkeys(tags.OWN, _MODEL_TOPICS[LOGITS])
_UNSCORED = {
    "empty": "the text is empty",
    "no_pair": "the text is not a pair",
    "no_cats": "no earlier component gave it cats",
    "no_answer": "the annotator gave no usable label",
    "unjudged": "the labelled rows never had this label",
}


@dataclass(frozen=True)
class Explanation:
    """The reasons for one decision, as `explain` returns them. `str()` gives them as sentences."""

    predicted: str | None
    maxprob: float | None
    calibrated_conf: float | None
    abstain: bool
    abstain_reason: str | None
    threshold: float | None = None
    """The threshold for the predicted label, or None if the row got no confidence."""
    runner_up: str | None = None
    typical: float | None = None
    """The confidence if every signal had its typical value."""
    signals: dict[str, float] = field(default_factory=dict)
    """What each topic adds to `typical` to make `calibrated_conf`, the largest change first."""
    unfamiliar: tuple[str, ...] = ()
    """The respects in which the row is unlike the labelled ones, such as "its subject"."""
    decision: str | None = None
    """For a tag, which `predicted` names: `yes`, `no` or `abstain`."""
    others: tuple["Explanation", ...] = ()
    """The explanations of the text's other likely tags."""
    truncated: bool = False
    """Whether the text was too long for the model to read in full."""
    model_predicted: str | None = None
    """The model's own label if the pipeline relabels. `maxprob` is about that one."""
    route: tuple[str, ...] = ()
    """For a cascade, a sentence on each stage that ran."""
    passage: str | None = None
    """If the text was read in windows, the passage that speaks most for the prediction."""

    def __str__(self) -> str:
        if self.threshold is None:
            cause = _UNSCORED[self.abstain_reason or "unjudged"]
            opening = f"{'Abstained' if self.abstain else 'Kept'} without a confidence: {cause}."
            return " ".join([opening, *self.route])
        label = f"{self.predicted}" + (f" (next: {self.runner_up})" if self.runner_up else "")
        opening = f"Abstained on {label}" if self.abstain else f"Answered {label}"
        if self.decision in ("yes", "no"):
            opening = f"Said {self.decision} to {label}"
        is_partial = self.truncated and self.abstain_reason != "truncated"
        partial = "The text is too long, so the model read only a part of it." * is_partial
        changed = f"The other evidence outweighs the model's own label, {self.model_predicted}."
        changed *= self._is_relabelled
        sentences = [f"{opening}: {self._cause()}.", *self.route, changed, partial, self._moves()]
        if self.passage is not None:
            side = "against" if self.decision == "no" else "for"
            quoted = " ".join(self.passage.split())
            sentences.append(f"The passage that speaks most {side} {self.predicted} is “{quoted}”.")
        return " ".join(filter(None, [*sentences, *map(str, self.others)]))

    @property
    def _is_relabelled(self) -> bool:
        return self.model_predicted not in (None, self.predicted)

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
            return f"{unlike}, so {name} of {value:.{digits}f} cannot be trusted"
        if self.abstain_reason == "truncated":
            return "the text is too long for the model to read in full"
        if self.threshold < 0:
            return f"{stated}, and the threshold lets every confidence pass"
        relation = "not above" if self.abstain else "above"
        if None not in (self.maxprob, self.calibrated_conf):
            other = f" for {self.model_predicted}" * self._is_relabelled
            stated += f" (the model says {self.maxprob:.3f}{other})"
        if self.decision and value < 0.5:
            relation = "not under" if self.abstain else "under"
            return f"{stated}, {relation} the {bound:.{digits}f} that makes it a no"
        if self.abstain and value > self.threshold:
            return f"{stated}, but the text has as many likelier tags as the certificate allows"
        return f"{stated}, {relation} the threshold of {self.threshold:.{digits}f}"

    def _moves(self) -> str:
        if self.typical is None or self.abstain_reason not in (None, "low_confidence"):
            return ""
        named = [item for item in self.signals.items() if abs(item[1]) >= _LEAST_CHANGE]
        moves = ", ".join(f"{change:+.2f} for {topic}" for topic, change in named[:_MOST_NAMED])
        of = " for a label that the model did not choose" * self._is_relabelled
        typical = f"A typical confidence{of} is {self.typical:.2f}."
        return f"{typical} This one has {moves}." if moves else ""


class ExplainsItself(ABC):
    """A source that knows more of why it is sure than its judge's calibrator does."""

    @abstractmethod
    def explained(self, batch: Batch, plain: Sequence[Explanation]) -> list[Explanation]:
        """Return the `plain` explanation of each row of `batch`, with what the source can add."""


def _digits(value: float, threshold: float) -> int:
    """Return the fewest decimals that tell `value` from `threshold`, and round neither up to 1."""
    for digits in range(2, 10):
        shown = round(value, digits), round(threshold, digits)
        if shown[0] != shown[1] and shown[0] < 1 and (shown[1] < 1 or threshold == 1):
            return digits
    return 2 if value in (threshold, 1) else 10


def explanations(
    task: Task, decider: Decider, table: SignalTable, records: Sequence[Record]
) -> list[list[Explanation]]:
    """Return a list for each of `records`, with an explanation for each verdict in that record.

    A verdict is the record's label, its set of tags, or one of its spans. `table` has the signals
    of the predictions that got a confidence from `decider`.
    """
    predictions = [
        [task.view.predictions_in(verdict) for verdict in task.view.verdicts_in(record)]
        for record in records
    ]
    offsets = table.offsets.T.tolist() if len(table.offsets) else []
    waiting = defaultdict[tuple[int | None, ...], list[int]](list)
    keys = zip(table.rows.tolist(), table.predicted.tolist(), *offsets, strict=True)
    for index, key in enumerate(keys):
        waiting[key].append(index)
    places: dict[int, int] = {}
    for row, verdicts in enumerate(predictions):
        for prediction in chain.from_iterable(verdicts):
            span = [prediction[name] for name in ("start", "end") if name in prediction]
            if found := waiting[(row, task.view.position_of(prediction), *span)]:
                places[id(prediction)] = found.pop(0)
    rows = np.array(list(places.values()), dtype=np.int64)
    details = dict(zip(places, _details(decider, table.take(rows)), strict=True))

    def explained(prediction: Record) -> Explanation:
        return Explanation(
            prediction.get("predicted", prediction.get("label")),
            prediction.get("maxprob"),
            prediction["calibrated_conf"],
            prediction["abstain"],
            prediction["abstain_reason"],
            decision=prediction.get("decision"),
            model_predicted=prediction.get("model_predicted"),
            **details.get(id(prediction), {}),
        )

    truncated = [bool(record.get("truncated")) for record in records]
    return [
        [
            replace(explained(first), others=tuple(map(explained, rest)), truncated=is_cut)
            for first, *rest in verdicts
        ]
        for verdicts, is_cut in zip(predictions, truncated, strict=True)
    ]


def with_passages(
    source: ReadsWindows, labels: Sequence[str], row: Texts, found: Explanation
) -> Explanation:
    """Return the explanation `found` of `row`, with the passage that decided each of its labels."""
    if found.predicted not in labels or found.abstain_reason == "truncated":
        return found
    label, against = labels.index(str(found.predicted)), found.decision == "no"
    others = tuple(with_passages(source, labels, row, other) for other in found.others)
    return replace(
        found, passage=source.deciding_passage(row, label, against=against), others=others
    )


def _details(decider: Decider, table: SignalTable) -> list[Record]:
    """Return for each row of `table` the fields of its `Explanation` that no record has."""
    if not len(table):
        return []
    labels, policy = table.header.labels, decider.policy
    topics = _topics_of(table.header)
    thresholds = policy.thresholds(labels)[table.predicted].tolist()
    details: list[Record] = [
        {
            "threshold": threshold,
            "unfamiliar": tuple(topics[k] for k in np.array([*policy.limits])[far]),
        }
        for threshold, far in zip(thresholds, beyond(table, dict(policy.limits)), strict=True)
    ]
    if len(table.logits):
        ranker = decider.ranker if decider.estimator.relabels else None
        scores = (ranker or Ranker()).log_probabilities(table)
        is_other = table.predicted[:, None] != np.arange(len(labels))
        seconds = np.where(is_other, scores, -np.inf).argmax(axis=1)
        for detail, second in zip(details, seconds, strict=True):
            detail["runner_up"] = labels[second]
    if isinstance(decider, Selector) and decider.typical is not None:
        columns = by_topic(table.header, decider.typical)
        start, changes = contributions(decider.estimator, table, decider.typical, columns)
        for row, detail in enumerate(details):
            moves = sorted(
                ((k, float(v[row])) for k, v in changes.items()), key=lambda x: -abs(x[1])
            )
            detail |= {"typical": float(start[row]), "signals": dict(moves)}
    return details


def by_topic(header: Header, columns: Iterable[str]) -> dict[str, list[str]]:
    """Return the names of `columns`, grouped under the phrases by which people are told of them."""
    topics, groups = _topics_of(header), defaultdict(list)
    for name in columns:  # A column that no signal gives is the source's own.
        groups[topics.get(name, _MODEL_TOPICS[LOGITS])].append(name)
    return dict(groups)


def _topics_of(header: Header) -> dict[str, str]:
    """Return the phrase by which explanations refer to each column, keyed by the column's name."""
    topics = {name: signal.topic(name) for signal in signals_of(header) for name in signal.roles}
    return _MODEL_TOPICS | topics
