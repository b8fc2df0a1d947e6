"""Read tables whose cells have types: Parquet, saved Hugging Face data sets, and Python objects."""

import datetime
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, cast

from ...core.errors import SelectiveError, first_line, listed
from ...core.labels import ClassName
from .files import BadRow, File, Row
from .wrapped import as_record


def import_parquet() -> Any:
    """Return the module `pyarrow.parquet`, or raise SelectiveError if it is not installed."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise SelectiveError(
            "Parquet needs pyarrow. Install spacy-selective with its `parquet` extra."
        ) from None
    return pyarrow.parquet


def read_parquet(file: File) -> Iterator[Row | BadRow]:
    """Yield the rows of a Parquet file, or raise SelectiveError if it is unreadable."""
    parquet = import_parquet()
    try:
        with file.open() as stream:
            table = parquet.ParquetFile(stream)
            yield from _read_batches(table.iter_batches(batch_size=1024), table.schema_arrow)
    except (OSError, ValueError, NotImplementedError) as error:
        raise SelectiveError(
            f"{file.name} is not a readable Parquet file: {first_line(error)}. Export it again."
        ) from error


def read_saved_dataset(file: File) -> Iterator[Row | BadRow]:
    """Yield the rows in a folder that a Hugging Face data set's `save_to_disk` wrote."""
    import_parquet()
    import pyarrow as pa

    try:
        shards = [pa.ipc.open_stream(pa.memory_map(str(path))) for path in arrow_files(file)]
        yield from _read_batches(chain.from_iterable(shards), shards[0].schema)
    except (OSError, ValueError) as error:
        raise SelectiveError(
            f"{file.name} is not a readable data set: {first_line(error)}. Save it again."
        ) from error


def arrow_files(file: File) -> list[Path]:
    """Return the Arrow shards of a saved data set in order, or nothing for any other folder."""
    return sorted(file.path.glob("data-*.arrow"))


def _read_batches(batches: Iterable[Any], schema: Any) -> Iterator[Row | BadRow]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    rows = (row for batch in batches for row in batch.to_pylist())
    return _named(_rows(rows), described.get("info", {}).get("features", {}))


def read_objects(data: Any) -> Iterator[Row | BadRow]:
    """Yield the rows of an iterable of dicts, a DataFrame, or a Hugging Face data set.

    An item that is no record gives a BadRow. Raises SelectiveError for a mapping, such as one of
    splits.
    """
    if isinstance(data, Mapping):
        raise SelectiveError(
            f"The data is a mapping ({listed(data)}), not rows. Pass one split, or a list of dicts."
        )
    features = getattr(data, "features", None)
    if hasattr(data, "itertuples"):
        names, complete = list(data.columns), data.astype(object).where(data.notna(), None)
        data = (dict(zip(names, row, strict=True)) for row in complete.itertuples(index=False))
    elif hasattr(data, "iter_rows"):
        data = data.iter_rows(named=True)
    is_described = isinstance(features, Mapping) and hasattr(features, "to_dict")
    yield from _named(_rows(data), cast(Any, features).to_dict() if is_described else {})


def _rows(data: Iterable[Any]) -> Iterator[Row | BadRow]:
    for number, row in enumerate(data, start=1):
        if (fields := as_record(row)) is None:
            yield BadRow(number, repr(row), f"It is a {type(row).__name__}, not a dict.")
        else:
            yield Row(number, plain(fields))


def _named(rows: Iterator[Row | BadRow], features: Mapping[str, Any]) -> Iterator[Row | BadRow]:
    """Replace the numbers in each ClassLabel column by their names, and -1 by None."""
    classes = {name: names for name, spec in features.items() if (names := _class_names(spec))}

    def named(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, names) for item in value]
        if not isinstance(value, int) or value >= len(names):
            return value
        return None if value < 0 else ClassName.of(names[value], value)

    for row in rows:
        if classes and isinstance(row, Row):
            row = row.reshaped(
                row.fields | {k: named(row.fields.get(k), classes[k]) for k in classes}
            )
        yield row


def _class_names(feature: Any) -> list[str] | None:
    """Return the names of a ClassLabel feature or of a list of them, or else None."""
    if isinstance(feature, list):
        return _class_names(feature[0]) if feature else None
    if not isinstance(feature, Mapping):
        return None
    return (
        feature["names"]
        if feature.get("_type") == "ClassLabel"
        else _class_names(feature.get("feature"))
    )


def plain(value: Any) -> Any:
    """Convert `value` to types that JSON has. NaN becomes None, and a date an ISO string."""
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
