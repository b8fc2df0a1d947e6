"""How commands read a task's records without knowing their fields."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ..core.labels import label_key
from ..core.numeric import Array
from ..sources.base import Source

Record = dict[str, Any]
"""The fields that `apply` adds to a row."""


class RecordView(ABC):
    """Reads records. A verdict is a dict with `calibrated_conf`, `abstain` and its reason."""

    having: ClassVar[str] = "with each label"
    """Says what `label_evidence` is about, and follows "the share of the rows"."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def parse(self, fields: Mapping[str, Any]) -> Record | None:
        """Return the verdicts' part of a record, from the `fields` of a row that `apply` wrote.

        Returns None if the fields hold no whole record.
        """

    @abstractmethod
    def position_of(self, verdict: Record) -> int | None:
        """Return the position of the verdict's label among the source's, or None."""

    @abstractmethod
    def label_evidence(self, record: Record) -> Array:
        """Return (3, labels): what `record` says of whether its row has each label.

        The first row is 1 where that is predicted, answered or not. The second is the label's
        confidence, where it has one. The third is what is left of another label's confidence.
        """

    def verdicts_in(self, record: Record) -> Sequence[Record]:
        """Return the verdicts in `record`."""
        return [record]

    def predictions_in(self, verdict: Record) -> Sequence[Record]:
        """Return the predictions that explain `verdict`, the most important first."""
        return [verdict]

    def watched(self, record: Record) -> Sequence[Record]:
        """Return the verdicts in `record` that compare with the selector's `sample.watched`."""
        return self.verdicts_in(record)

    def counts_for_coverage(self, verdict: Record) -> bool:
        """Return True if `verdict` is of a kind that calibration counted."""
        return True

    def caption(self, verdict: Record) -> str:
        """Return the prediction of `verdict` in a few words."""
        return str(verdict.get("predicted") or verdict.get("label"))

    def outcomes_in(self, record: Record) -> Mapping[str, bool]:
        """Return what `apply` also counts in `record`, named to follow "this row has"."""
        return {}


def parse_verdict(fields: Mapping[str, Any]) -> Record | None:
    """Return the verdict in `fields`, which may all be text, or None if there is none."""
    try:
        reason, confidence = fields["abstain_reason"] or None, fields["calibrated_conf"]
        confidence = float(confidence) if confidence not in (None, "") else None
        abstains = label_key(fields["abstain"]) == "1"
    except (KeyError, TypeError, ValueError):
        return None
    if abstains != bool(reason) or not 0 <= (confidence or 0) <= 1:
        return None
    return {"calibrated_conf": confidence, "abstain": abstains, "abstain_reason": reason}
