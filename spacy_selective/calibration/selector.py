"""Define the selector, which is a fitted calibrator with its policy, and save and load it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.bundle import read_bundle, write_bundle
from ..core.header import Header
from ..core.identity import ranks_within
from ..core.numeric import Array, logit
from ..core.seen import SeenRows
from ..core.stored import Stored, from_state, to_state
from ..core.table import SignalTable
from ..core.versions import current_selector
from ..promises.attempts import Attempt
from ..promises.certifying import retested
from ..promises.held_out import HeldOut
from ..promises.policy import Policy
from ..promises.sample import Estimates, Sample
from . import (  # noqa: F401
    blend,
    forest,
    geometry,
    look_alikes,
    relabelling,
    routing,
    spans,
    stacked,
    tags,
    unknown,
)
from .estimator import Estimator
from .familiar import within
from .mapped import RawMaxProb
from .ranker import Ranker

_SIGNATURE_ROWS = 8


@dataclass(frozen=True)
class Decisions:
    """The confidence and the decision for each prediction of a table. The arrays are (n,)."""

    confidence: Array
    reasons: Array
    """The reason to abstain, or None where the prediction is answered."""
    is_calibrated: bool
    refuted: Array
    """True where the confidence is under 1 minus the threshold. Such a tag is a `no`."""
    policy: Policy
    ranker: Ranker = field(default_factory=Ranker)
    """Orders the labels of a row."""
    relabels: bool = False
    """Whether the predicted labels are the calibrator's choice, and so may not be the model's."""

    @property
    def answered(self) -> Array:
        """A mask of the predictions that do not abstain."""
        return ~self.reasons.astype(bool)


@dataclass(frozen=True)
class Decider(Stored):
    """A confidence and its thresholds, which is all that an uncalibrated component has."""

    header: Header
    method: str | None = None
    estimator: Estimator = field(default_factory=RawMaxProb)
    policy: Policy = field(default_factory=Policy)
    baseline: Estimator = field(default_factory=RawMaxProb)
    """The confidence that `evaluate` compares the calibrator's with."""
    ranker: Ranker | None = None
    """The ranker that orders the labels of a shortlist. With None, the model's logits do."""

    @property
    def relabels(self) -> bool:
        """True if its calibrator picks the labels."""
        return self.estimator.relabels

    def decide(self, table: SignalTable) -> Decisions:
        """Return the confidence of each prediction in `table`, and whether it is answered."""
        confidence = self.estimator.confidence(table)
        ranks = ranks_within(table.rows, -confidence) if self.policy.cap else None
        passes = self._passes(confidence, table.predicted, ranks)
        reasons = np.where(passes, np.array(None), "low_confidence")
        reasons[~self.familiar(table)] = "unfamiliar"
        if len(table.vetoes):
            reasons = np.where(table.vetoes.astype(bool), table.vetoes, reasons)
        thresholds = self.policy.thresholds(self.header.labels)[table.predicted]
        refuted = (confidence < 1 - thresholds) & (reasons == "low_confidence")
        is_calibrated, relabels = self.method is not None, self.estimator.relabels
        ranker = self.ranker or Ranker()
        return Decisions(confidence, reasons, is_calibrated, refuted, self.policy, ranker, relabels)

    def answered(self, rows: Estimates) -> Array:
        """Return a mask of the stored predictions in `rows` that the policy would answer."""
        return np.asarray(self._passes(rows.confidence, rows.predicted, rows.rank) & rows.familiar)

    def familiar(self, table: SignalTable) -> Array:
        """Return a mask of the predictions that are within the limit of every distance."""
        return within(table, dict(self.policy.limits) if len(table) else {})

    def _passes(self, confidence: Array, predicted: Array, ranks: Array | None) -> Array:
        """Return a mask of the confidences above their threshold, and within the cap on tags.

        No other code compares a confidence with a threshold to answer.
        """
        passes = confidence > self.policy.thresholds(self.header.labels)[predicted]
        cap = self.policy.cap
        return np.asarray(passes if cap is None or ranks is None else passes & (ranks < cap))


@dataclass(frozen=True, kw_only=True)
class Selector(Decider):
    """A fitted calibrator, its policy, and what it keeps of the rows that they came from."""

    kind = "selector"

    method: str
    widths: Mapping[str, int]
    """The width of each column that it reads: 0 for shape (n,), and k for shape (n, k)."""
    sample: Sample
    fitted_on: SeenRows
    typical: Mapping[str, Array] | None
    """The usual value of each signal, against which a row is explained, if that was recorded."""
    attempts: tuple[Attempt, ...] = ()
    comparison: tuple[Mapping[str, Any], ...] = ()
    """One entry for each method, where `auto` compared them."""

    @property
    def signature(self) -> tuple[float, ...]:
        """Its confidences for a few made-up rows, and its limits, which tell it from another."""
        confidence = self.estimator.confidence(_made_up_rows(self))
        return (*logit(confidence[:_SIGNATURE_ROWS]).tolist(), *self.policy.limits.values())

    def quoted(self, rows: Estimates) -> Estimates:
        """Return those of its stored predictions that messages give the coverage and risk of.

        With a certified threshold they are the ones that certified it, and otherwise all.
        """
        is_certified = self.policy.has_certified_threshold and rows.unused.any()
        return rows.take(rows.unused) if is_certified else rows

    def relabelled(self, labels: Sequence[str]) -> "Selector":
        """Return a copy whose labels have the names `labels`, which are in the same order."""
        policy = self.policy.relabelled(dict(zip(self.header.labels, labels, strict=True)))
        return replace(self, header=replace(self.header, labels=tuple(labels)), policy=policy)

    def save(self, path: Path) -> None:
        """Write the selector to the JSON file `path`, with its arrays in a file beside it."""
        write_bundle(path, {"selector": to_state(self)})

    @classmethod
    def load(cls, path: Path) -> "Selector":
        """Return the selector that this or an earlier release saved at `path`.

        Raises SelectiveError if the files are damaged.
        """
        return read_bundle(path, _from_state)


def _from_state(state: dict[str, Any]) -> Selector:
    state = current_selector(state)
    selector: Selector = from_state(state["selector"])
    if "held_out" in state:  # A migration gives exact scores, which are summarised as new ones are.
        held: HeldOut = from_state(state["held_out"])
        selector = replace(selector, sample=Sample.of(held))
        if state["retest"]:
            policy = retested(selector.policy, held, selector.header.labels)
            selector = replace(selector, policy=policy)
    _try_out(selector)
    return selector


def _made_up_rows(selector: Selector) -> SignalTable:
    """Return a table with one row for each label, and fixed values in every column that is read."""
    count = len(selector.header.labels)

    def values(*shape: int) -> Array:
        return np.sin(np.arange(1, np.prod(shape) + 1)).reshape(shape)

    columns = {
        name: values(count, width) if width else values(count)
        for name, width in selector.widths.items()
    }
    logits = np.diag(2 + values(count))
    return SignalTable(selector.header, np.arange(count), columns, logits)


def _try_out(selector: Selector) -> None:
    """Score a made-up row for each label, so that an inconsistent selector fails on loading."""
    labels, count = selector.header.labels, len(selector.header.labels)
    if not count or not {cut.label for cut in selector.policy.cuts} <= {None, *labels}:
        raise ValueError("it has a threshold for a label that it lacks")
    if not all(0 <= width <= 100_000 for width in selector.widths.values()):
        raise ValueError("a signal has an impossible width")
    if not np.isin(selector.sample.estimates.predicted, np.arange(count)).all():
        raise ValueError("its scores name a label that it lacks")
    table = _made_up_rows(selector)
    selector.familiar(table)
    selector.policy.to_dict()
    if selector.ranker is not None:
        selector.ranker.scores(table)
    for estimator in (selector.estimator, selector.baseline):
        with np.errstate(all="ignore"):
            confidence = estimator.confidence(table)
        if confidence.shape != (count,) or not np.isfinite(confidence).all():
            raise ValueError("its calibrator gives no probabilities")
