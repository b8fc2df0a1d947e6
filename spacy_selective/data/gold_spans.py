"""Checking one row's gold spans."""

import json
from itertools import pairwise
from typing import Any, NamedTuple

from ..core.errors import SelectiveError, clipped
from ..core.labels import LabelMap


class GoldSpan(NamedTuple):
    start: int
    end: int
    label: str


def parse_spans(value: Any, text: str, renames: LabelMap, *, overlap: bool) -> tuple[GoldSpan, ...]:
    """From objects with start, end and label, or from such triples. A table's cell holds JSON."""
    if isinstance(value, str):
        try:
            value = json.loads(value.strip() or "[]")
        except (ValueError, RecursionError):
            raise SelectiveError("Its spans are not valid JSON.") from None
    if not isinstance(value, list | None):
        raise SelectiveError("Its spans are not a list.")
    spans = sorted({_span(item, text, renames) for item in value or ()})
    for left, right in pairwise(spans):
        if right.start < left.end and not overlap:
            raise SelectiveError(
                f"Its spans {left.start}-{left.end} and {right.start}-{right.end} overlap, which "
                "entities cannot. Keep one, or calibrate a span group with --spans KEY."
            )
    return tuple(spans)


def _span(item: Any, text: str, renames: LabelMap) -> GoldSpan:
    parts = [item.get(name) for name in GoldSpan._fields] if isinstance(item, dict) else item
    shown = clipped(json.dumps(item), 80)
    if not isinstance(parts, list) or len(parts) != 3 or not renames.for_data(parts[2]):
        raise SelectiveError(f"Its span {shown} needs a start, an end and a label.")
    start, end = (int(x) if isinstance(x, float) and x.is_integer() else x for x in parts[:2])
    if type(start) is not int or type(end) is not int:
        raise SelectiveError(f"Its span {shown} needs whole numbers for start and end.")
    covered = text[start:end]
    if not 0 <= start < end <= len(text) or not covered.strip():
        raise SelectiveError(
            f"Its span {start}-{end} is empty or outside its text of {len(text)} characters. "
            "Offsets count characters from 0, and the end is exclusive."
        )
    start += len(covered) - len(covered.lstrip())
    return GoldSpan(start, start + len(covered.strip()), renames.for_data(parts[2]))
