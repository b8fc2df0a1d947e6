"""Writing rows as JSON Lines, CSV, TSV or Parquet."""

import csv
import gzip
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from ...core.atomic import atomic_file, publish_file
from ...core.errors import SelectiveError
from ..escaping import csv_cell, escape_row
from ..formats.tables import import_parquet

Rows = Callable[[], Iterable[Mapping[str, Any]]]
"""A function that gives the rows afresh on each call, since a table needs its columns first."""


def json_line(row: Mapping[str, Any]) -> bytes:
    """Return `row` as one line of JSON in UTF-8, with its line end.

    Lone surrogates and Unicode's line separators are escaped, and other characters stay readable.
    """
    text = json.dumps(row, ensure_ascii=False)
    if not text.isascii():
        for mark in "\x85\u2028\u2029":
            text = text.replace(mark, f"\\u{ord(mark):04x}")
    return text.encode("utf-8", "backslashreplace") + b"\n"


def write_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write `rows` to `path` as JSON Lines, replacing the file only once all are written."""
    with atomic_file(path) as draft, draft.open("wb") as stream:
        stream.writelines(map(json_line, rows))


def check_format(target: Path) -> None:
    """Raise SelectiveError if the name of `target` asks for a format that cannot be written."""
    name = target.name.lower()
    if name.endswith((".xlsx", ".xls", ".spacy", ".csv.gz", ".tsv.gz", ".parquet.gz")):
        raise SelectiveError(
            f"Cannot write {target}. Use .jsonl, .jsonl.gz, .csv, .tsv or .parquet."
        )
    if name.endswith(".parquet"):
        import_parquet()


def publish_rows(jsonl: Path, target: Path, *, in_place: bool = False) -> None:
    """Turn the finished JSON Lines file `jsonl` into `target`, in the format that its name says.

    `in_place` says that the rows are those of `target`, with more columns after the existing ones.
    """

    def rows() -> Iterator[dict[str, Any]]:
        with jsonl.open("rb") as stream:
            yield from map(json.loads, stream)

    suffix = target.suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".gz"):
        publish_file(jsonl, target)
        return
    with atomic_file(target) as draft:
        if suffix == ".parquet":
            _write_parquet(draft, rows, target if in_place else None)
        elif suffix == ".gz":
            with (
                jsonl.open("rb") as source,
                draft.open("wb") as file,
                gzip.GzipFile("", "wb", fileobj=file, mtime=0) as sink,
            ):
                shutil.copyfileobj(source, sink)
        else:
            write_csv(draft, rows, "\t" if suffix == ".tsv" else ",")


def write_csv(path: Path, rows: Rows, delimiter: str = ",") -> None:
    """Write the rows that `rows()` gives as a table, with formulas escaped for spreadsheets.

    The header has every column that occurs in any row.
    """
    names = list(dict.fromkeys(name for row in rows() for name in row))
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        if not all(str(cell).isascii() for row in rows() for cell in (*row, *row.values())):
            stream.write("\ufeff")  # Without it, Excel takes the file for Windows-1252.
        writer = csv.writer(stream, delimiter=delimiter)
        writer.writerows([map(csv_cell, names)] if names else [])
        writer.writerows([cells.get(name) for name in names] for cells in map(escape_row, rows()))


def _write_parquet(path: Path, rows: Rows, original: Path | None) -> None:
    """Write `rows()` as Parquet, with any column of mixed types as text.

    The columns of `original` are copied from it, since JSON lacks most of Parquet's types.
    """
    parquet = import_parquet()
    import pyarrow as pa

    def batches() -> Iterator[list[Mapping[str, Any]]]:
        stream = iter(rows())
        while batch := list(islice(stream, 4096)):
            yield batch

    def as_text(value: Any) -> str | None:
        text = value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
        return text and text.encode("utf-8", "backslashreplace").decode()

    types: dict[str, Any] = {}
    for batch in batches():
        for name in dict.fromkeys(name for row in batch for name in row):
            try:
                found = [
                    types.get(name, pa.null()),
                    pa.array([row.get(name) for row in batch]).type,
                ]
                schemas = [pa.schema([("", kind)]) for kind in found]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive")[0].type
            except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
                types[name] = None
    texts = {name for name, kind in types.items() if kind is None or "struct<>" in str(kind)}
    schema = pa.schema([(name, pa.string() if name in texts else types[name]) for name in types])

    def table(batch: Iterable[Mapping[str, Any]]) -> Any:
        typed = [{k: as_text(v) if k in texts else v for k, v in row.items()} for row in batch]
        return pa.Table.from_pylist(typed, schema)

    if original is None:
        with parquet.ParquetWriter(path, schema) as writer:
            for batch in batches():
                writer.write_table(table(batch))
        return
    with parquet.ParquetFile(original) as file:
        before, stream = file.schema_arrow, iter(rows())
        kept = [field.with_name(name) for field, name in zip(before, schema.names, strict=False)]
        whole = pa.schema([*kept, *list(schema)[len(kept) :]], before.metadata)
        with parquet.ParquetWriter(path, whole) as writer:
            for old in file.iter_batches(4096):
                added = table(islice(stream, len(old))).columns[len(kept) :]
                writer.write_table(pa.table([*old.columns, *added], schema=whole))
