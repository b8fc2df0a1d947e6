"""Cells that no spreadsheet takes for a formula, and the way back to the text."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .marks import SAMPLE

OUR_COLUMNS = {"abstain", "spans", SAMPLE}
"""A table with one of these may be one that we wrote."""
_FORMULA = re.compile(r"'* *[=+\-@\t\r]")
"""With apostrophes of the text's own, so that the one which we add can be told from them."""
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)")


def csv_cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if _needs_apostrophe(value) else value


def _needs_apostrophe(value: Any) -> bool:
    return (
        isinstance(value, str)
        and bool(_FORMULA.match(value))
        and not _NEGATIVE_NUMBER.fullmatch(value)
    )


def escaped(row: Mapping[str, Any]) -> dict[str, Any]:
    """The offsets in `spans` count the apostrophe, so that they fit the cell."""
    texts = [value for value in row.values() if _needs_apostrophe(value)]
    if any(_fit(row.get("spans"), text) for text in texts):
        row = {**row, "spans": _moved(row["spans"], 1)}
    return {name: csv_cell(value) for name, value in row.items()}


def unescaped(row: dict[str, Any]) -> dict[str, Any]:
    cells = {k: v for k, v in row.items() if str(v).startswith("'") and _needs_apostrophe(v[1:])}
    if not cells:
        return row
    row = row | {name: value[1:] for name, value in cells.items()}
    try:
        spans = json.loads(row["spans"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return row
    if any(_fit(spans, text) for text in cells.values()):
        row["spans"] = json.dumps(_moved(spans, -1), ensure_ascii=False)
    return row


def _fit(spans: Any, text: str) -> bool:
    try:
        return bool(spans) and all(text[s["start"] : s["end"]] == s["text"] for s in spans)
    except (KeyError, TypeError):
        return False


def _moved(spans: list[dict[str, Any]], by: int) -> list[dict[str, Any]]:
    return [span | {"start": span["start"] + by, "end": span["end"] + by} for span in spans]
