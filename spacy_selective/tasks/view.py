"""How commands read a task's records without knowing their fields."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.labels import label_key
from ..sources.base import Source

Record = dict[str, Any]
"""The fields that `apply` adds to a row."""


class RecordView(ABC):
    """Reads records. A verdict is a dict with `calibrated_conf`, `abstain` and its reason."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def parse(self, fields: Mapping[str, Any]) -> Record | None:
        """Enough of the record for `verdicts_in`, from a row that `apply` wrote in any format."""

    @abstractmethod
    def position_of(self, verdict: Record) -> int | None:
        """Of its label among the source's."""

    def verdicts_in(self, record: Record) -> Sequence[Record]:
        """The parts of a record that each have `calibrated_conf`, `abstain` and its reason."""
        return [record]

    def predictions_in(self, verdict: Record) -> Sequence[Record]:
        """The predictions that explain it, the one that matters most first."""
        return [verdict]

    def watched(self, record: Record) -> Sequence[Record]:
        """Those of its predictions that are like the selector's `sample.watched`."""
        return self.verdicts_in(record)

    def counts_for_coverage(self, verdict: Record) -> bool:
        return True

    def caption(self, verdict: Record) -> str:
        return str(verdict.get("predicted") or verdict.get("label"))

    def outcomes_in(self, record: Record) -> Mapping[str, bool]:
        """What `apply` should count besides answers, each to follow "this row has"."""
        return {}


def parse_verdict(fields: Mapping[str, Any]) -> Record | None:
    """A table has them all as text."""
    try:
        reason, confidence = fields["abstain_reason"] or None, fields["calibrated_conf"]
        confidence = float(confidence) if confidence not in (None, "") else None
        abstains = label_key(fields["abstain"]) == "1"
    except (KeyError, TypeError, ValueError):
        return None
    if abstains != bool(reason) or not 0 <= (confidence or 0) <= 1:
        return None
    return {"calibrated_conf": confidence, "abstain": abstains, "abstain_reason": reason}
