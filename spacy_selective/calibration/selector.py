"""The selector: a fitted calibrator with its thresholds, and its saved form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.bundle import read_bundle, write_bundle
from ..core.numeric import Array
from ..core.table import Header, SignalTable
from . import blend, forest, mapped, spans, stacked  # noqa: F401  (Each registers its kinds.)
from .estimator import Estimator, from_state, to_state
from .policy import Policy
from .sample import Sample, Scores


@dataclass(frozen=True)
class Selector:
    header: Header
    method: str
    estimator: Estimator
    widths: Mapping[str, int]
    """The signals that it needs: 0 for one number a row, k for k of them."""
    policy: Policy
    sample: Sample
    fitted_keys: Array
    """Hashes of the rows that it was fitted on."""
    attempts: Sequence[Mapping[str, Any]] = ()
    comparison: Sequence[Mapping[str, Any]] = ()
    baseline: Estimator | None = None
    """What a span selector is compared with. A classifier has its MaxProb."""

    @property
    def scores(self) -> Scores:
        return self.sample.scores

    def relabelled(self, labels: Sequence[str]) -> "Selector":
        """With new names for the same labels, in the same order."""
        names = dict(zip(self.header.labels, labels, strict=True))
        cuts = {names[label]: cut for label, cut in self.policy.by_label.items()}
        header = replace(self.header, labels=tuple(labels))
        return replace(self, header=header, policy=replace(self.policy, by_label=cuts))

    def save(self, path: Path) -> None:
        state = {
            "header": asdict(self.header),
            "method": self.method,
            "policy": asdict(self.policy),
            "signals": list(self.widths.items()),
            "comparison": self.comparison,
            "attempts": self.attempts,
            "estimator": to_state(self.estimator),
            "baseline": to_state(self.baseline),
            **asdict(self.sample),
            "fitted_keys": self.fitted_keys,
        }
        write_bundle(path, state)

    @classmethod
    def load(cls, path: Path) -> "Selector":
        return read_bundle(path, cls._from_state)

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Selector":
        selector = cls(
            Header.from_dict(state["header"]),
            str(state["method"]),
            from_state(state["estimator"]),
            dict(state["signals"]),
            Policy.from_dict(state["policy"]),
            Sample.from_state(state),
            np.asarray(state["fitted_keys"], dtype=np.uint64),
            [dict(attempt) for attempt in state["attempts"]],
            [dict(entry) for entry in state["comparison"]],
            from_state(state["baseline"]),
        )
        selector._try_out()
        return selector

    def _try_out(self) -> None:
        """Judge a made-up row for each label, so that parts that do not fit fail now."""
        count = len(self.header.labels)
        if not set(self.policy.by_label) <= set(self.header.labels):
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
        for estimator in [self.estimator, *([self.baseline] if self.baseline is not None else [])]:
            with np.errstate(all="ignore"):
                confidence = estimator.confidence(table)
            if confidence.shape != (count,) or not np.isfinite(confidence).all():
                raise ValueError("its calibrator gives no probabilities")


def widths_of(estimator: Estimator, table: SignalTable) -> dict[str, int]:
    columns = {name: table.columns[name] for name in estimator.signals}
    return {name: column.shape[1] if column.ndim > 1 else 0 for name, column in columns.items()}
