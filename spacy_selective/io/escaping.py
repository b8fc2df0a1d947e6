"""Escape cells so that no spreadsheet takes them for a formula, and undo that on reading."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .columns import TEXT_KEYS, WRITTEN, column_key, is_ours_or_id
from .docs import text_of
from .marks import SAMPLE

OUR_COLUMNS = {*WRITTEN, "spans", "mask", "redacted", SAMPLE}
"""A table with one of these may be one that we wrote."""
_FORMULA = re.compile(r"'*+(?:\s*+[=+\-@\uff1d\uff0b\uff0d\uff20]| *+[\t\r])")
"""The start of a formula, after any apostrophes, so that the one we add can be told from those.

Spreadsheets trim white space, and in East Asian locales they take full-width signs too.
"""
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)")
_BLOCK = "█"


class _Offsets(NamedTuple):
    """A row's `spans` and `mask`, and the cells that they index."""

    lists: dict[str, list[Any]]
    cells: list[str]


def csv_cell(value: Any) -> Any:
    """Return a list or dict as JSON, and a text that looks like a formula behind an apostrophe."""
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if _needs_apostrophe(value) else value


def plain_cell(value: Any) -> Any:
    """Return a cell without the apostrophe that `csv_cell` gave it, if it has one."""
    return value[1:] if _has_our_apostrophe(value) else value


def _needs_apostrophe(value: Any) -> bool:
    return (
        isinstance(value, str)
        and bool(_FORMULA.match(value))
        and not _NEGATIVE_NUMBER.fullmatch(value)
    )


def _has_our_apostrophe(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("'") and _needs_apostrophe(value[1:])


def escape_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row's cells for a table, with `spans` and `mask` counting any apostrophe.

    A text and its `redacted` share one mask, so both get the apostrophe if either needs it.
    """
    if row.get("spans") or row.get("mask"):  # A lone surrogate would be written as six characters.
        row = {name: text_of(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
    cells = {name: csv_cell(value) for name, value in row.items()}
    if any(map(_needs_apostrophe, row.values())):
        offsets = _offsets_in(row)
        if any(_needs_apostrophe(row[name]) for name in offsets.cells):
            cells |= {name: "'" + row[name] for name in offsets.cells} | _moved(offsets, 1)
    return cells


def unescape_row(cells: dict[str, Any]) -> dict[str, Any]:
    """Return the row that `escape_row` made these cells of. Its lists stay JSON."""
    if not any(map(_has_our_apostrophe, cells.values())):
        return cells
    row, offsets = {name: plain_cell(cell) for name, cell in cells.items()}, _offsets_in(cells)
    texts = {name: cells[name] for name in offsets.cells}
    if any(map(_has_our_apostrophe, texts.values())) and all(t[0] == "'" for t in texts.values()):
        row |= {name: text[1:] for name, text in texts.items()} | _moved(offsets, -1)
    return row


def _offsets_in(row: Mapping[str, Any]) -> _Offsets:
    """Find the indexed cells by their content, since `--only` and `--text-a` vary the columns."""
    spans, mask = _list_in(row.get("spans")), _list_in(row.get("mask"))
    if not all(map(_is_stretch, mask)):
        mask = []
    texts = {
        name: row[name]
        for name in sorted(row, key=lambda name: (name != "text", not _names_a_text(name)))
        if isinstance(row[name], str)
        and not is_ours_or_id(name)
        and name not in ("spans", "mask", "redacted")
    }
    redacted = row.get("redacted")
    if isinstance(redacted, str) and (_hides(mask, redacted) or _fit(spans, redacted)):
        originals = [name for name, text in texts.items() if _reads_as(redacted, text)]
        cells, mask = ["redacted", *originals[:1]], mask if _hides(mask, redacted) else []
    else:
        cells = [name for name, text in texts.items() if _fit(spans, text)][:1]
        if mask and not cells and redacted is None:
            cells = [n for n in texts if _names_a_text(n) and len(texts[n]) >= mask[-1][1]][:1]
    if not any(_fit(spans, row[name]) for name in cells):
        spans = []
    return _Offsets({"spans": spans, "mask": mask}, cells)


def _names_a_text(name: str) -> bool:
    return column_key(name) in TEXT_KEYS


def _list_in(cell: Any) -> list[Any]:
    """Return the list in a cell, which a table holds as JSON, or an empty list."""
    if isinstance(cell, str):
        with contextlib.suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell if isinstance(cell, list) else []


def _is_stretch(item: Any) -> bool:
    is_pair = isinstance(item, list | tuple) and [*map(type, item)] == [int, int]
    return is_pair and 0 <= item[0] < item[1]


def _hides(mask: list[Any], redacted: str) -> bool:
    """Return True if each stretch of `mask` has only blocks, and white space that ends a line."""
    gaps = (gap for start, end in mask for gap in redacted[start:end].split(_BLOCK) if gap)
    fits = bool(mask) and all(end <= len(redacted) for _, end in mask)
    return fits and all(gap.isspace() and gap.splitlines() != [gap] for gap in gaps)


def _reads_as(redacted: str, text: str) -> bool:
    """Return True if the two are equal wherever `redacted` has no block."""
    return len(redacted) == len(text) and all(
        shown in (_BLOCK, character) for shown, character in zip(redacted, text, strict=True)
    )


def _fit(spans: list[Any], text: str) -> bool:
    try:
        return bool(spans) and all(
            _is_stretch([span["start"], span["end"]])
            and _reads_as(text[span["start"] : span["end"]], span["text"])
            and span["text"]
            for span in spans
        )
    except (KeyError, TypeError):
        return False


def _moved(offsets: _Offsets, by: int) -> dict[str, str]:
    def moved(item: Any) -> Any:
        if isinstance(item, dict):
            return item | {"start": item["start"] + by, "end": item["end"] + by}
        return [offset + by for offset in item]

    return {name: csv_cell([*map(moved, items)]) for name, items in offsets.lists.items() if items}
