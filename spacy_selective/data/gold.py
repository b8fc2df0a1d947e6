"""What a row says of the right label. Every command reads it here, so that all of them agree."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.labels import LabelMap, is_missing, label_key
from .columns import cell, column_key
from .docs import text_of

ANSWER = "answer"
"""Prodigy's column for the verdict on the label that it showed."""
_SPAN_MARK = re.compile(r"""["']abstain["']: ?(true|false)""", re.IGNORECASE)
"""In a list of spans, or in a table's cell that holds one as JSON."""


class Gold(NamedTuple):
    label: str = ""
    """Empty where it is not known."""
    rejected: str | None = None
    """A label that was found wrong. Empty where a row was rejected, and that rules out no label."""

    def among(self, labels: Sequence[str]) -> "Gold":
        """Of two labels, to reject one is to name the other."""
        if not self.rejected or len(labels) != 2:
            return self
        others = [label for label in labels if label_key(label) != label_key(self.rejected)]
        return Gold(others[0]) if len(others) == 1 else self

    def confirms(self, predicted: str) -> bool | None:
        """Whether a prediction is right, or None if that is not known."""
        if self.label:
            return label_key(predicted) == label_key(self.label)
        return False if self.rejected and label_key(predicted) == label_key(self.rejected) else None


def read_gold(fields: Mapping[str, Any], column: str, renames: LabelMap) -> Gold:
    value = cell(fields, column)
    label, verdict = text_of(renames.for_data(value)), verdict_of(fields, column)
    label = "" if is_missing(label) else label
    if verdict == "reject":
        # Where --label-map joins several labels, the right one may be another of those.
        return Gold(rejected="" if renames.joins(value) else label)
    return Gold("" if verdict == "ignore" else label)


def verdict_of(fields: Mapping[str, Any], gold_column: str) -> str:
    """`reject` or `ignore`. Anything else leaves the row's gold as it is."""
    answer = cell(fields, ANSWER)
    is_verdict = isinstance(answer, str) and column_key(gold_column) != ANSWER
    return answer.strip().casefold() if is_verdict else ""


def earlier_decisions(fields: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each mark that `apply` left on this row: its name, and whether it abstained."""
    for name, value in fields.items():
        own = str(name).strip().casefold().replace("input_", "")  # As a second `apply` renames it.
        if (
            own == "abstain"
            and isinstance(value, int | float | str)
            and label_key(value) in ("0", "1")
        ):
            yield name, label_key(value) == "1"
        elif own == "spans" and (marks := _SPAN_MARK.findall(str(value))):
            yield "abstain", "true" in map(str.casefold, marks)
