"""The selector: a fitted calibrator with its thresholds, and its saved form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.bundle import read_bundle, write_bundle
from ..core.header import Header
from ..core.identity import ranks_within
from ..core.numeric import Array
from ..core.stored import from_state, to_state
from ..core.table import SignalTable
from ..core.versions import current_selector
from ..core.words import Findable
from . import blend, forest, geometry, spans, stacked, tags  # noqa: F401  (Each registers its kinds.)
from .estimator import Estimator
from .familiar import within
from .mapped import RawMaxProb
from .mask import Mask
from .policy import Policy
from .sample import Sample, Scores
from .shortlist import Ranker

_STORED = ("header", "estimator", "baseline", "references", "typical")


@dataclass(frozen=True)
class Decisions:
    """(n,) arrays, row for row with a table."""

    confidence: Array
    reasons: Array
    """Why to abstain, or None to answer."""
    is_calibrated: bool
    refuted: Array
    """True where the prediction is as surely wrong as an answer is right. A tag is then `no`."""
    shortlists: Sequence[Sequence[int]] | None = None
    mask: Mask | None = None

    @property
    def answered(self) -> Array:
        return ~self.reasons.astype(bool)


@dataclass(frozen=True)
class Decider:
    """A confidence and its thresholds. Until it is calibrated, a component has only this much."""

    header: Header
    method: str | None = None
    estimator: Estimator = field(default_factory=RawMaxProb)
    policy: Policy = field(default_factory=Policy)
    baseline: Estimator = field(default_factory=RawMaxProb)
    """The confidence that `evaluate` compares it with."""
    ranker: Ranker | None = None
    """For exclusive labels. A selector of format 1 has none, and uses the model's own scores."""

    def decide(self, table: SignalTable, stored: Scores | None = None) -> Decisions:
        """The one place where a confidence meets a threshold. `stored` rows bring their own."""
        confidence = stored.confidence if stored else self.estimator.confidence(table)
        thresholds = self.policy.thresholds(self.header.labels)[table.predicted]
        passes = confidence > thresholds
        if self.policy.cap is not None:
            passes[passes] = ranks_within(table.rows[passes], -confidence[passes]) < self.policy.cap
        reasons = np.where(passes, np.array(None), "low_confidence")
        reasons[~(stored.familiar if stored else self.familiar(table))] = "unfamiliar"
        if len(table.vetoes):
            reasons = np.where(table.vetoes.astype(bool), table.vetoes, reasons)
        refuted = (confidence < 1 - thresholds) & (reasons == "low_confidence")
        lists = None
        if self.policy.shortlist is not None and not stored:
            ranker = self.ranker or Ranker()
            lists = ranker.lists(table, self.policy.shortlist.cut) if len(table) else []
        return Decisions(
            confidence, reasons, self.method is not None, refuted, lists, self.policy.mask
        )

    def familiar(self, table: SignalTable) -> Array:
        return within(table, self.policy.limits if len(table) else {})


@dataclass(frozen=True, kw_only=True)
class Selector(Decider):
    """A fitted calibrator, its thresholds, and what it knows of the rows that they came from."""

    method: str
    widths: Mapping[str, int]
    """The signals that it needs: 0 for one number a row, k for k of them."""
    sample: Sample
    fitted_keys: Array
    """Hashes of the rows that it was fitted on."""
    references: Mapping[str, Array]
    """The percentiles that each of its numeric signals had on those rows."""
    typical: Mapping[str, Array] | None
    """Their usual values, against which a row is explained. Format 1 has none."""
    attempts: Sequence[Mapping[str, Any]] = ()
    comparison: Sequence[Mapping[str, Any]] = ()
    trials: Sequence[Mapping[str, Any]] = ()
    """What `auto` found of each optional signal. It is reported, and not saved."""
    cap: int | None = None
    """For tags: the policy's, should one be certified. It comes from the fitting rows."""
    findable: Findable | None = None
    """For spans: what a mask is cut from."""

    @property
    def scores(self) -> Scores:
        return self.sample.scores

    def answered(self, scores: Scores) -> Array:
        """Which of these stored rows it would answer."""
        table = SignalTable(self.header, scores.predicted, {}, rows=scores.rows)
        return self.decide(table, scores).answered

    def relabelled(self, labels: Sequence[str]) -> "Selector":
        """With new names for the same labels, in the same order."""
        names = dict(zip(self.header.labels, labels, strict=True))
        cuts = {names[label]: cut for label, cut in self.policy.by_label.items()}
        header = replace(self.header, labels=tuple(labels))
        return replace(self, header=header, policy=replace(self.policy, by_label=cuts))

    def save(self, path: Path) -> None:
        state = {
            "method": self.method,
            "policy": self.policy.to_dict(),
            "signals": list(self.widths.items()),
            "comparison": self.comparison,
            "attempts": self.attempts,
            **{name: to_state(getattr(self, name)) for name in _STORED},
            "sample": asdict(self.sample),
            "fitted_keys": self.fitted_keys,
            "ranker": to_state(self.ranker),
            "cap": self.cap,
            "findable": to_state(self.findable),
        }
        write_bundle(path, state)

    @classmethod
    def load(cls, path: Path) -> "Selector":
        return read_bundle(path, cls._from_state)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Selector":
        state = current_selector(state)
        return cls(
            method=str(state["method"]),
            widths=dict(state["signals"]),
            policy=Policy.from_dict(state["policy"]),
            sample=Sample.from_state(state["sample"]),
            fitted_keys=np.asarray(state["fitted_keys"], dtype=np.uint64),
            attempts=[dict(attempt) for attempt in state["attempts"]],
            comparison=[dict(entry) for entry in state["comparison"]],
            ranker=from_state(state.get("ranker")),
            cap=state.get("cap"),
            findable=from_state(state.get("findable")),
            **{name: from_state(state[name]) for name in _STORED},
        ).tried_out()

    def tried_out(self) -> "Selector":
        """Judge a made-up row for each label, so that parts that do not fit fail now."""
        count = len(self.header.labels)
        if not count or not set(self.policy.by_label) <= set(self.header.labels):
            raise ValueError("it has a threshold for a label that it lacks")
        if not all(0 <= width <= 100_000 for width in self.widths.values()):
            raise ValueError("a signal has an impossible width")
        if not np.isin(self.scores.predicted, np.arange(count)).all():
            raise ValueError("its scores name a label that it lacks")
        columns = {
            name: np.zeros((count, width) if width else count)
            for name, width in self.widths.items()
        }
        table = SignalTable(self.header, np.arange(count), columns, np.eye(count))
        self.familiar(table)
        if self.ranker is not None:
            self.ranker.scores(table)
        for estimator in (self.estimator, self.baseline):
            with np.errstate(all="ignore"):
                confidence = estimator.confidence(table)
            if confidence.shape != (count,) or not np.isfinite(confidence).all():
                raise ValueError("its calibrator gives no probabilities")
        return self
