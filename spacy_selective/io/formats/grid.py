"""Turn a grid of cells from a CSV or a spreadsheet into rows, by finding its header."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from ...core.errors import SelectiveError, clipped, listed, warn
from ..columns import LABEL_KEYS, column_key, known_keys
from ..escaping import OUR_COLUMNS, plain_cell, unescape_row
from .files import BadRow, File, Row

HEAD_ROWS = 50
"""A header is looked for among this many rows."""
_TOOL_KEYS = {"issuekey", "issueid", "hitid", "assignmentid", "workerid", "sentenceid"}
"""Names that show the header of Jira's and Mechanical Turk's tables, or of a token a row."""


def filled(cells: Sequence[Any]) -> int:
    """Return the number of cells that are not empty or blank."""
    return sum(value is not None and bool(str(value).strip()) for value in cells)


def find_header(head: Sequence[Sequence[Any]], file: File) -> tuple[int, int]:
    """Return the header's position among the first rows `head`, and its number of known names."""
    known, best, widest = known_keys(file.options) | _TOOL_KEYS, (0, 0), 0
    for position, cells in enumerate(head):
        hits = len(known.intersection(column_key(str(value)[:100]) for value in cells))
        # Known words may be a data row's values, unless only titles, which are shorter, stand
        # above it, or it has nothing else.
        is_plain_header = not best[1] and hits == filled(cells) > 1
        width = _width(cells)
        if hits > best[1] and (widest < width or is_plain_header):
            best = (position, hits)
        widest = max(widest, width)
    if best[1] or not widest:
        return best
    usual = Counter(_width(cells) for cells in head if filled(cells)).most_common(1)[0][0]
    return next(place for place, cells in enumerate(head) if _width(cells) >= usual), 0


def _width(cells: Sequence[Any]) -> int:
    """Count the columns of a row, including the index column that pandas leaves unnamed."""
    return filled(cells) + (not filled(cells[:1]) and filled(cells[1:3]) == 2)


def note_header(head: Sequence[Sequence[Any]], position: int, line: int, file: File) -> None:
    """Warn if rows above the header are skipped as titles, or if the header looks like data.

    `position` is the header's place in `head`, and `line` is its line number in the file.
    """
    header, known = [str(cell).strip() for cell in head[position]], known_keys(file.options)
    known |= _TOOL_KEYS
    if titles := [cells for cells in head[:position] if filled(cells)]:
        first = clipped(" ".join(str(cell) for cell in titles[0]).strip(), 50)
        warn(
            f"{file.name}: line {line} is taken for the header, and the {len(titles)} above it "
            f"for titles ({first}). If they are data, move the header to the top."
        )
    names = [name for name in header if column_key(name) in known]
    is_value = any(
        str(cell).strip() == name and name in names
        for cells in head[position + 1 :]
        for cell, name in zip(cells, header, strict=False)
    )
    has_sentence = any(len(name.split()) > 3 or name.endswith(tuple(".?!")) for name in header)
    if len(names) == 1 and column_key(names[0]) != "text" and (is_value or has_sentence):
        warn(
            f"{file.name}: line {line} ({listed(header, 4)}) is taken for the header. If it is "
            "data, put a header above it."
        )


def column_names(header: Sequence[Any], file: File) -> list[str]:
    """Return a unique name for each column of `header`, or its number under `--no-header`.

    Trailing empty cells are dropped, and other empty names get their position. A repeated name is
    numbered as pandas does it: `Labels`, `Labels.1`. Raises SelectiveError if it is that of a text.
    """
    names = ["" if value is None else str(value).strip() for value in header]
    while names and not names[-1]:
        names.pop()
    if file.options.no_header:
        return [str(position) for position in range(1, len(names) + 1)]
    texts = known_keys(file.options) - {*LABEL_KEYS, column_key(file.options.label or "")}
    first, repeats = dict[str, str](), Counter[str]()
    for position, name in enumerate(names):
        name = name or f"column_{position + 1}"
        if (key := column_key(name)) in first and key in texts:
            raise SelectiveError(f"{file.name} has two columns named {name}. Rename one.")
        while column_key(name) in first:
            repeats[key] += 1
            name = f"{first[key]}.{repeats[key]}"
        names[position] = first[column_key(name)] = name
    return names


def widths_of(names: Sequence[str]) -> range:
    """Return how many cells a row under the header `names` may have.

    Mechanical Turk leaves out its last columns, which are for the requester, and empty answers.
    """
    least = len(names)
    if [*map(column_key, names[-2:])] == ["approve", "reject"]:
        least = sum(not name.casefold().startswith("answer.") for name in names[:-2])
    return range(least, len(names) + 1)


def fits(cells: Sequence[Any], widths: range) -> bool:
    """Return True if the number of `cells` is among `widths`, apart from empty ones at the end."""
    return len(cells) >= widths[0] and not filled(cells[widths[-1] :])


def named_rows(
    records: Iterable[tuple[int, Sequence[Any], str] | BadRow], names: Sequence[str], fix: str
) -> Iterator[Row | BadRow]:
    """Yield a row for each record that is not empty: (line, cells, the text that they came from).

    `fix` is the advice for a record whose cells do not match `names`.
    """
    if is_ours := not OUR_COLUMNS.isdisjoint(names):
        names = [*map(plain_cell, names)]
    widths = widths_of(names)
    for record in records:
        if isinstance(record, BadRow):
            yield record
            continue
        line, cells, raw = record
        if not filled(cells):
            continue
        if fits(cells, widths):
            fields = dict(zip(names, chain(cells, repeat("")), strict=False))
            yield Row(line, unescape_row(fields) if is_ours else fields)
        else:
            yield BadRow(line, raw, f"It has {len(cells)} fields, not {len(names)}. {fix}")
