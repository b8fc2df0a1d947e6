"""CSV and TSV, both as spreadsheets quote them and as research data sets, which do not."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from typing import NamedTuple

from ...core import limits
from ..columns import column_key, other_delimiter
from .files import BadRow, File, Row, undecoded
from .grid import (
    HEAD_ROWS,
    column_names,
    filled,
    find_header,
    fits,
    named_rows,
    note_header,
    widths_of,
)

Lines = Iterator[tuple[int, str]]
Records = Iterator[tuple[int, Sequence[str], str] | BadRow]

_DELIMITERS = "\t,;|"
_ONE_COLUMN = "\x1f"
_DECLARED = re.compile(r'"?sep=(.)"?[\t,;|]*', re.IGNORECASE)
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_FIX = "Give it a cell for each column, with quotes around a text that holds the delimiter."


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]
    body: int
    """The first line after the header."""
    is_certain: bool
    """False if the file could be plain text, where a line like "Hi, message" proves nothing."""
    head: Sequence[list[str]] = ()
    position: int = 0
    """The position of the header in `head`."""


def read_delimited(file: File) -> Iterator[Row | BadRow]:
    """Yield a row for each record of a CSV or TSV file, or a BadRow where it is malformed.

    The delimiter, the header and the use of quotes are inferred from the content.
    """
    layout = _layout(file)
    if layout is None:
        return
    delimiter, names = layout.delimiter, column_names(layout.header, file)

    if not file.options.no_header:
        note_header(layout.head, layout.position, layout.body - 1, file)

    def body(keep_ends: bool = False) -> Lines:
        return dropwhile(lambda line: line[0] < layout.body, file.lines(keep_ends=keep_ends))

    # With commas or semicolons, quotes are always syntax. A broken one is a bad row.
    widths = widths_of(names)
    if delimiter not in "\t|" + _ONE_COLUMN or _is_quoted(body(), body(), delimiter, widths):
        records = _quoted(body(keep_ends=True), delimiter, widths)
    else:
        records = _unquoted(body(), delimiter)
    yield from named_rows(records, names, _FIX)


def has_known_header(file: File) -> bool:
    """Return True if the header of `file` shows that it is a table, and not one text a line."""
    layout = _layout(file)
    return layout is not None and layout.is_certain


def could_be_table(file: File) -> bool:
    """Return True if `file` is empty, has a known column, or has rows of about equal width."""
    layout = _layout(file)
    if layout is None or find_header(layout.head, file)[1]:
        return True
    if layout.delimiter == _ONE_COLUMN:
        return other_delimiter(layout.header[0], file.options) is not None
    rows = layout.head[layout.position :]
    fitting = sum(fits(cells, widths_of(layout.header)) for cells in rows)
    return fitting >= 0.8 * len(rows) and len(rows) > layout.position


def delimiter_of(file: File) -> str:
    """Return the delimiter of `file`, or a control character if it has a single column."""
    layout = _layout(file)
    return layout.delimiter if layout else _ONE_COLUMN


def _layout(file: File) -> _Layout | None:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARS))
    head = list(islice((line for line in file.lines() if line[1].strip()), HEAD_ROWS))
    declared = _DECLARED.fullmatch(head[0][1].rstrip("\n")) if head else None
    if declared:
        head = head[1:]
    if not head:
        return None
    given = file.options.delimiter or (declared and declared[1] != '"' and declared[1])
    ranked = [_try_delimiter(file, head, delimiter) for delimiter in given or _DELIMITERS]
    layout = max(ranked, key=lambda candidate: candidate[0])[1]
    return layout if given or len(layout.header) > 1 else layout._replace(delimiter=_ONE_COLUMN)


def _try_delimiter(
    file: File, head: Sequence[tuple[int, str]], delimiter: str
) -> tuple[tuple[int, ...], _Layout]:
    """Return a rank for how well the first lines split at `delimiter`, and the resulting layout."""
    firsts, lasts, grid = zip(*_head_records(head, delimiter), strict=True)
    position, hits = find_header(grid, file)
    if file.options.no_header:
        position, hits = next((index for index, cells in enumerate(grid) if filled(cells)), 0), 0
    width, rows = Counter(map(len, grid[position:])).most_common(1)[0]
    header, body = grid[position], firsts[position]
    rank = (hits, len(header) > 1, rows if width > 1 else 0)
    if file.options.no_header:
        fullest = max(grid, key=filled)
        return rank, _Layout(
            delimiter, fullest if filled(fullest) <= width else header, body, False
        )
    is_even = rows == len(grid) > 1 and width > 1
    opens = position == 0 and hits > 0 and (is_even or "text" in map(column_key, header))
    fitting = sum(fits(cells, widths_of(header)) for cells in grid[position + 1 :])
    # Under a line of plain text that happens to list known words, few others have as many parts.
    is_table = hits > 1 and (len(grid) == 1 or fitting > len(grid) - 1 - fitting)
    is_table |= hits > 1 and delimiter != "," and fitting > 0
    return rank, _Layout(delimiter, header, lasts[position] + 1, is_table or opens, grid, position)


def _head_records(
    head: Sequence[tuple[int, str]], delimiter: str
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line, last line and cells of each record, since a quoted heading may wrap."""
    index = 0
    while index < len(head):
        lines = (text for _, text in head[index:])
        reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            cells, length = head[index][1].rstrip("\n").split(delimiter), 1
        yield head[index][0], head[index + length - 1][0], cells
        index += length


def _is_quoted(lines: Lines, again: Lines, delimiter: str, widths: range) -> bool:
    """Return True if quotes are CSV syntax in this file, and False if they are part of the text.

    `lines` and `again` are two passes over the whole body, so that no two rows are wrongly merged.
    """
    misfits, stray_quotes, quotes = 0, False, False
    for _, text in lines:
        cells = text.rstrip("\n").split(delimiter)
        misfits += bool(text.strip()) and not fits(cells, widths)
        if '"' in text:
            quotes = True
            stray_quotes |= any('"' in cell and not _QUOTED.fullmatch(cell) for cell in cells)
    if not quotes:
        return False
    if delimiter in "\t|" and not misfits:
        return not stray_quotes
    faults = sum(
        isinstance(record, BadRow) or (filled(record[1]) > 0 and not fits(record[1], widths))
        for record in _quoted(again, delimiter, widths)
    )
    if faults and not misfits:
        return False
    return faults < misfits or delimiter != "\t"


def _unquoted(lines: Lines, delimiter: str) -> Records:
    for number, text in lines:
        yield undecoded(number, text) or (number, text.rstrip("\n").split(delimiter), text)


def _quoted(lines: Lines, delimiter: str, widths: range) -> Records:
    """Yield the records of a file whose quotes are CSV syntax.

    After a broken record, reading resumes at its second line, so that an open quote loses no other
    rows.
    """
    waiting: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := waiting.popleft() if waiting else next(lines, None):
            taken.append(line)
            yield line[1]

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=spaced)

    spaced = False
    reader = new_reader()
    while True:
        taken.clear()
        try:
            cells = next(reader, None)
            if cells is None:
                return
            if not spaced and any(cell.startswith(' "') for cell in cells):
                spaced = True  # Typed by hand, as `a, "b, c"`.
                waiting.extendleft(reversed(taken))
                reader = new_reader()
                continue
            if len(taken) == 1 or fits(cells, widths):
                raw = "".join(text for _, text in taken)
                yield undecoded(taken[0][0], raw) or (taken[0][0], cells, raw)
                continue
        except csv.Error:
            pass
        yield BadRow(*taken[0], 'It has a quote that is not closed. Close it, or double it ("").')
        waiting.extendleft(reversed(taken[1:]))
        reader = new_reader()
