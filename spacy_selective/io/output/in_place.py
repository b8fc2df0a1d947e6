"""Whether a file can be written over with its own rows, and lose nothing.

The readers forgive much: titles, stray spaces, odd numbers. So the file is read again literally,
and compared with what would be written.
"""

import contextlib
import csv
import io
import json
from collections.abc import Generator, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

from ...core.errors import SelectiveError
from ...core.outputs import ROW_FILES
from ..escaping import csv_cell
from ..formats.delimited import delimiter_of
from ..formats.files import BadRow, File
from ..formats.grid import filled
from ..formats.tables import import_parquet
from ..options import PathName, ReadOptions, same_file
from ..rows import Reader
from .writing import json_line

_LITERAL = json.JSONDecoder(
    parse_float=Decimal, parse_constant=str, object_pairs_hook=tuple, strict=False
)


class StrictReader(Reader):
    """A reader that never skips a row, for a file that is overwritten with its own rows."""

    def reject(self, name: str, unit: str, bad: BadRow, *, is_rule: bool = False) -> None:
        """Raise SelectiveError for the row `bad`, even under `--skip-bad-rows`."""
        raise SelectiveError(
            f"{name}, {unit} {bad.line}: {bad.problem} It would be lost in place. Mend it, or "
            "give another output and --skip-bad-rows."
        )


def can_rewrite(data: object, output: PathName) -> bool:
    """Return True if `output` is the file `data`, in a format that we write as well as read."""
    if not isinstance(data, str | PathLike) or str(data) == "-":
        return False
    names = [str(name).lower() for name in (data, output)]
    is_alike = any(all(name.endswith(suffix) for name in names) for suffix in ROW_FILES)
    return is_alike and Path(data).is_file() and same_file(data, output)


def require_all_kept(target: Path, rows: Iterable[Mapping[str, Any]], options: ReadOptions) -> None:
    """Raise SelectiveError unless writing `rows` over the file `target` keeps all that it holds."""
    file = File(str(target), target.resolve(), options)
    check = {".csv": _lost_cells, ".tsv": _lost_cells, ".parquet": _lost_columns}
    if lost := check.get(file.suffix, _lost_json)(file, iter(rows)):
        raise SelectiveError(
            f"{target} is also an input, and {lost} would be lost or changed in writing it again. "
            "Give another output."
        )


def _lost_json(file: File, rows: Iterator[Mapping[str, Any]]) -> str | None:
    for number, text in file.lines():
        if text.strip():
            written = _LITERAL.decode(json_line(next(rows, {})).decode())
            with contextlib.suppress(ValueError, TypeError, ArithmeticError, RecursionError):
                if written and all(field in written for field in _LITERAL.decode(text)):
                    continue
            return f"line {number}"
    return None


def _lost_cells(file: File, rows: Iterator[Mapping[str, Any]]) -> str | None:
    def records(quoting: Any) -> Generator[tuple[int, list[str]], None, None]:
        with file.open() as stream:
            text = io.TextIOWrapper(stream, file.encoding, "surrogateescape", newline="")
            lines = (line if n else line.removeprefix("\ufeff") for n, line in enumerate(text))
            reader = csv.reader(lines, delimiter=delimiter, quoting=quoting)
            yield from ((reader.line_num, cells) for cells in reader if filled(cells))

    def written() -> Iterator[list[Any]]:
        for index, row in enumerate(rows):
            if not index and not file.options.no_header:
                yield list(map(csv_cell, row))
            yield list(map(csv_cell, row.values()))
        yield []  # Nothing may follow the last row.

    delimiter = delimiter_of(file)
    with contextlib.ExitStack() as stack:
        # Quotes are syntax or text. It is enough that one reading holds for the whole file.
        readings = [
            stack.enter_context(contextlib.closing(records(quoting)))
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE)
        ]
        for new in written():
            found = [(reading, *next(reading, (0, []))) for reading in readings]
            readings = [reading for reading, _, old in found if _holds(new, old)]
            if not readings:
                return f"line {found[0][1]}"
    return None


def _holds(new: list[Any], old: list[str]) -> bool:
    return all(cell in ("", kept) for cell, kept in zip_longest(old, new, fillvalue=""))


def _lost_columns(file: File, rows: Iterator[Mapping[str, Any]]) -> str | None:
    """Return what rewriting a Parquet file would lose, or None. Its columns are copied whole."""
    count = sum(1 for _ in rows)
    if file.is_gzip or not file.start().startswith(b"PAR1"):
        return "its format"
    with import_parquet().ParquetFile(file.path) as table:
        names = table.schema_arrow.names
        if len(set(names)) < len(names):
            return "one of two columns of the same name"
        if any(column.physical_type == "INT96" for column in table.schema):
            return "its INT96 timestamps"  # Arrow reads those after 2262 wrongly.
    return None if count else "its columns"
