"""Tables whose cells have types: .xlsx, Parquet, and objects from Python."""

import datetime
import io
import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

from ..core import limits
from ..core.errors import SelectiveError, first_line, listed
from .files import BadRow, File, Row, too_large
from .grid import HEAD_ROWS, column_names, filled, find_header, named_rows


def read_xlsx(file: File) -> Iterator[Row | BadRow]:
    import openpyxl

    content = io.BytesIO(file.whole())
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > limits.WHOLE_FILE_BYTES:
                raise too_large(file.name, limits.WHOLE_FILE_BYTES)
        with warnings.catch_warnings(action="ignore"):  # They are about styles.
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        yield from _read_sheet(_choose_sheet(book, file), file)
    except SelectiveError:
        raise
    except Exception as error:
        raise SelectiveError(
            f"{file.name} is not a readable .xlsx file: {first_line(error)}. Save it again "
            "as .xlsx or CSV."
        ) from error


def _cells(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    for cells in sheet.iter_rows(values_only=True):
        yield ["" if value is None else plain(value) for value in cells]


def _choose_sheet(book: Any, file: File) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if file.options.sheet in sheets:
        return sheets[file.options.sheet]
    if file.options.sheet is None:
        heads = {name: list(islice(_cells(sheet), HEAD_ROWS)) for name, sheet in sheets.items()}
        used = [name for name, head in heads.items() if any(map(filled, head))]
        found = [name for name in used if find_header(heads[name], file)[1]] or used
        if len(found) <= 1:
            return sheets[found[0]] if found else book.worksheets[0]
    raise SelectiveError(f"{file.name} has the sheets {listed(sheets)}. Choose with --sheet.")


def _read_sheet(sheet: Any, file: File) -> Iterator[Row | BadRow]:
    rows = ((line, cells) for line, cells in enumerate(_cells(sheet), start=1) if filled(cells))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    if file.options.no_header:
        header = max((cells for _, cells in head), key=filled)
    else:
        position = find_header([cells for _, cells in head], file)[0]
        header, head = head[position][1], head[position + 1 :]
    names = column_names(header, file)
    records = (
        (line, cells + [""] * (len(names) - len(cells)), "\t".join(map(str, cells)))
        for line, cells in chain(head, rows)
    )
    yield from named_rows(records, names, "Give every column a name in the header.")


def import_parquet() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise SelectiveError(
            "Parquet needs pyarrow. Install spacy-selective with its `parquet` extra."
        ) from None
    return pyarrow.parquet


def read_parquet(file: File) -> Iterator[Row | BadRow]:
    parquet = import_parquet()
    try:
        with file.open() as stream:
            batches = parquet.ParquetFile(stream).iter_batches(batch_size=1024)
            yield from read_objects(row for batch in batches for row in batch.to_pylist())
    except (OSError, ValueError, NotImplementedError) as error:
        raise SelectiveError(
            f"{file.name} is not a readable Parquet file: {first_line(error)}. Export it again."
        ) from error


def read_objects(data: Any) -> Iterator[Row | BadRow]:
    """Any iterable of dicts, a pandas or polars DataFrame, or a Hugging Face dataset."""
    if isinstance(data, Mapping):
        raise SelectiveError(
            f"The data is a mapping ({listed(data)}), not rows. Pass one split, or a list of dicts."
        )
    features = getattr(data, "features", None)
    classes = {
        name: feature.names
        for name, feature in (features.items() if isinstance(features, Mapping) else ())
        if hasattr(feature, "int2str")
    }
    if hasattr(data, "itertuples"):
        names, complete = list(data.columns), data.astype(object).where(data.notna(), None)
        data = (dict(zip(names, row, strict=True)) for row in complete.itertuples(index=False))
    elif hasattr(data, "iter_rows"):
        data = data.iter_rows(named=True)
    for number, row in enumerate(data, start=1):
        if not isinstance(row, Mapping):
            yield BadRow(number, repr(row), f"It is a {type(row).__name__}, not a dict.")
            continue
        fields = {str(name): plain(value) for name, value in row.items()}
        for name, labels in classes.items():  # A ClassLabel stores positions, and -1 for none.
            if isinstance(fields.get(name), int) and 0 <= fields[name] < len(labels):
                fields[name] = labels[fields[name]]
        yield Row(number, fields)


def plain(value: Any) -> Any:
    """The value in types that JSON has."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
