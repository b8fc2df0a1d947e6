"""Rows of cells to named rows: the header, titles and empty cells of CSV and spreadsheets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..core.errors import SelectiveError
from .columns import column_key, known_keys
from .files import BadRow, File, Row

HEAD_ROWS = 50
"""A header is looked for among this many rows."""


def filled(cells: Sequence[Any]) -> int:
    return sum(value is not None and bool(str(value).strip()) for value in cells)


def find_header(head: Sequence[Sequence[Any]], file: File) -> tuple[int, int]:
    """The header's position among the first rows, and how many column names in it we know."""
    known, best, widest = known_keys(file.options), (0, 0), 0
    for position, cells in enumerate(head):
        hits = len(known.intersection(column_key(str(value)[:100]) for value in cells))
        # Known words may be a data row's values, unless only titles, which are shorter, stand
        # above it, or it has nothing else.
        is_plain_header = not best[1] and hits == filled(cells) > 1
        if hits > best[1] and (widest < filled(cells) or is_plain_header):
            best = (position, hits)
        widest = max(widest, filled(cells))
    if best[1] or not widest:
        return best
    usual = Counter(filled(cells) for cells in head if filled(cells)).most_common(1)[0][0]
    return next(place for place, cells in enumerate(head) if filled(cells) >= usual), 0


def column_names(header: Sequence[Any], file: File) -> list[str]:
    """Trailing empty cells are dropped, and other empty ones are named by their position."""
    names = ["" if value is None else str(value).strip() for value in header]
    while names and not names[-1]:
        names.pop()
    if file.options.no_header:
        return [str(position) for position in range(1, len(names) + 1)]
    known, seen = known_keys(file.options), set()
    for position, name in enumerate(names):
        if name and column_key(name) in seen and column_key(name) in known:
            raise SelectiveError(f"{file.name} has two columns named {name}. Rename one.")
        if not name or column_key(name) in seen:
            names[position] = f"{name or 'column'}_{position + 1}"
        seen.add(column_key(names[position]))
    return names


def fits(cells: Sequence[Any], width: int) -> bool:
    return len(cells) >= width and not filled(cells[width:])


def named_rows(
    records: Iterable[tuple[int, Sequence[Any], str] | BadRow], names: Sequence[str], fix: str
) -> Iterator[Row | BadRow]:
    """Records are (line, cells, the text that they came from). Empty ones are passed over."""
    for record in records:
        if isinstance(record, BadRow):
            yield record
            continue
        line, cells, raw = record
        if not filled(cells):
            continue
        if fits(cells, len(names)):
            yield Row(line, dict(zip(names, cells, strict=False)))
        else:
            yield BadRow(line, raw, f"It has {len(cells)} fields, not {len(names)}. {fix}")
