"""Read the rows of one sheet of an .xlsx file."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ...core import limits
from ...core.errors import SelectiveError, first_line, listed
from ..guesses import flag
from .files import BadRow, File, Row, too_large
from .grid import HEAD_ROWS, column_names, filled, find_header, named_rows, note_header
from .tables import plain


def read_xlsx(file: File) -> Iterator[Row | BadRow]:
    """Yield the rows of the sheet that `--sheet` names, or of the only one with known columns."""
    from .workbook import open_workbook  # Importing openpyxl is slow.

    content = io.BytesIO(file.whole())
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > limits.WHOLE_FILE_BYTES:
                raise too_large(file.name, limits.WHOLE_FILE_BYTES)
        with warnings.catch_warnings(action="ignore"):  # They are about styles.
            book = open_workbook(content)
        yield from _read_sheet(_choose_sheet(book, file), file)
    except SelectiveError:
        raise
    except Exception as error:
        raise SelectiveError(
            f"{file.name} is not a readable .xlsx file: {first_line(error)}. Save it again "
            "as .xlsx or CSV."
        ) from error


def _cells(sheet: Any) -> Iterator[list[Any]]:
    from .workbook import cell_text

    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    for cells in sheet.iter_rows(values_only=True):
        values = (cell_text(cell) if isinstance(cell, str) else plain(cell) for cell in cells)
        yield ["" if value is None else value for value in values]


def _choose_sheet(book: Any, file: File) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if file.options.sheet in sheets:
        return sheets[file.options.sheet]
    heads = {name: list(islice(_cells(sheet), HEAD_ROWS)) for name, sheet in sheets.items()}
    used = [name for name, head in heads.items() if any(map(filled, head))]
    found = [name for name in used if find_header(heads[name], file)[1]] or used or [*sheets][:1]
    if file.options.sheet is None and len(found) == 1:
        return sheets[found[0]]
    raise SelectiveError(
        f"{file.name} has the sheets {listed(sheets)}. Choose with {flag('--sheet', found[0])}."
    )


def _read_sheet(sheet: Any, file: File) -> Iterator[Row | BadRow]:
    rows = ((line, cells) for line, cells in enumerate(_cells(sheet), start=1) if filled(cells))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    if file.options.no_header:
        header = max((cells for _, cells in head), key=filled)
    else:
        position = find_header([cells for _, cells in head], file)[0]
        note_header([cells for _, cells in head], position, head[position][0], file)
        header, head = head[position][1], head[position + 1 :]
    names = column_names(header, file)
    records = (
        (line, cells + [""] * (len(names) - len(cells)), "\t".join(map(str, cells)))
        for line, cells in chain(head, rows)
    )
    yield from named_rows(records, names, "Give every column a name in the header.")
