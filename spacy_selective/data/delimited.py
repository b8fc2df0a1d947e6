"""CSV and TSV, both as spreadsheets quote them and as research data sets, which do not."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice

from ..core import limits
from .columns import column_key
from .grid import HEAD_ROWS, column_names, filled, find_header, fits, named_rows
from .source import BadRow, Row, Source, undecoded

Lines = Iterator[tuple[int, str]]
Records = Iterator[tuple[int, Sequence[str], str] | BadRow]

_DELIMITERS = "\t,;|"
_ONE_COLUMN = "\x1f"
_DECLARED = re.compile(r'"?sep=(.)"?[\t,;|]*', re.IGNORECASE)
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_FIX = "Put quotes around a text that holds the delimiter, or name another with --delimiter."


def read_delimited(source: Source) -> Iterator[Row | BadRow]:
    layout = _layout(source)
    if layout is None:
        return
    delimiter, start, header, _ = layout
    names = column_names(header, source)

    def body() -> Lines:
        first = start if source.options.no_header else start + 1
        return dropwhile(lambda line: line[0] < first, source.lines())

    if _is_quoted(body(), body(), delimiter, len(names)):
        records = _quoted(body(), delimiter, len(names))
    else:
        records = _unquoted(body(), delimiter)
    yield from named_rows(records, names, _FIX)


def has_known_header(source: Source) -> bool:
    """Tells a table from plain text, in which a line such as "Hi, message" proves nothing."""
    layout = _layout(source)
    if layout is None:
        return False
    _, line, header, hits = layout
    return hits > 1 or (line == 1 and "text" in map(column_key, header))


def _layout(source: Source) -> tuple[str, int, list[str], int] | None:
    """The delimiter, and the header's line, cells and number of known names."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARS))
    head = list(islice((line for line in source.lines() if line[1].strip()), HEAD_ROWS))
    declared = _DECLARED.fullmatch(head[0][1].rstrip("\n")) if head else None
    if declared:
        head = head[1:]
    if not head:
        return None
    given = source.options.delimiter or (declared and declared[1] != '"' and declared[1])
    candidates = []
    for delimiter in given or _DELIMITERS:
        grid = [_cells(text, delimiter) for _, text in head]
        position, hits = find_header(grid, source)
        if source.options.no_header:
            position, hits = next((i for i, cells in enumerate(grid) if filled(cells)), 0), 0
        width, rows = Counter(map(len, grid[position:])).most_common(1)[0]
        rank = (hits, len(grid[position]) > 1, width > 1 and rows)
        header = max(grid, key=filled) if source.options.no_header else grid[position]
        if source.options.no_header and filled(header) > width:
            header = grid[position]
        if len(header) == 1 and not given:
            delimiter = _ONE_COLUMN
        candidates.append((rank, (delimiter, head[position][0], header, hits)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return line.rstrip("\n").split(delimiter)


def _is_quoted(lines: Lines, again: Lines, delimiter: str, width: int) -> bool:
    """Whether quotes are syntax or text. The whole file decides, so no two rows are merged."""
    misfits, stray_quotes, quotes = 0, False, False
    for _, text in lines:
        cells = text.rstrip("\n").split(delimiter)
        misfits += bool(text.strip()) and not fits(cells, width)
        if '"' in text:
            quotes = True
            stray_quotes |= any('"' in cell and not _QUOTED.fullmatch(cell) for cell in cells)
    if not quotes:
        return False
    if delimiter == "\t" and not misfits:
        return not stray_quotes
    faults = sum(
        isinstance(record, BadRow) or (filled(record[1]) > 0 and not fits(record[1], width))
        for record in _quoted(again, delimiter, width)
    )
    if faults and not misfits:
        # Commas and no quoting at all is rare: a broken quote is the likelier cause.
        return delimiter not in "\t|" + _ONE_COLUMN
    return faults < misfits or delimiter != "\t"


def _unquoted(lines: Lines, delimiter: str) -> Records:
    for number, text in lines:
        yield undecoded(number, text) or (number, text.rstrip("\n").split(delimiter), text)


def _quoted(lines: Lines, delimiter: str, width: int) -> Records:
    """After a record that is broken, go on at its second line: an open quote loses no others."""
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
            if len(taken) == 1 or fits(cells, width):
                raw = "".join(text for _, text in taken)
                yield undecoded(taken[0][0], raw) or (taken[0][0], cells, raw)
                continue
        except csv.Error:
            pass
        yield BadRow(*taken[0], 'It has a quote that is not closed. Close it, or double it ("").')
        waiting.extendleft(reversed(taken[1:]))
        reader = new_reader()
