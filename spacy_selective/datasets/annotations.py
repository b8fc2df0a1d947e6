"""The annotation file: a SignalTable as JSON Lines that a person can read.

Its first line is the header. Each other line is one prediction.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.atomic import atomic_file
from ..core.errors import SelectiveError, first_line
from ..core.header import Header
from ..core.stored import array_state, from_state, to_state
from ..core.table import SAMPLES, Omissions, Provenance, SignalTable
from ..core.versions import FORMAT_VERSION, check_format, current_annotation_header
from ..io.formats.files import open_file
from ..io.options import PathName, ReadOptions
from ..io.output.writing import json_line

_FORMAT = "spacy-selective annotations"


def write_annotations(path: Path, table: SignalTable, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write the graded `table` to `path` as an annotation file.

    `rows` has a dict for each prediction with what people want to read: its text, gold label and
    scores.
    """
    columns = {name: column.tolist() for name, column in table.columns.items()}
    arrays = {name: getattr(table, name).tolist() for name in ("logits", "gold_probs", "tags")}
    with atomic_file(path) as draft, draft.open("wb") as stream:
        first = {"format": _FORMAT, "format_version": FORMAT_VERSION, "rows": len(table)}
        first |= {"omissions": asdict(table.omissions)}
        for name in ("header", "provenance", "findable"):
            if (value := getattr(table, name)) is not None:
                first[name] = json.loads(json.dumps(to_state(value), default=array_state))
        stream.write(json_line(first))
        for index, row in enumerate(rows):
            stored = {
                "predicted": table.header.labels[table.predicted[index]],
                "correct": bool(table.correct[index]),
                **row,
                "features": {name: column[index] for name, column in columns.items()},
                **{name: values[index] for name, values in arrays.items() if values},
                "key": f"{table.keys[index]:016x}",
                "group": f"{table.groups[index]:016x}",
                **({"sampled": SAMPLES[table.sampled[index]]} if table.sampled[index] else {}),
            }
            texts = {name: value for name, value in row.items() if name.startswith("text")}
            stream.write(json_line({**texts, **stored}))


def read_annotations(name: PathName) -> tuple[SignalTable, list[dict[str, Any]]]:
    """Return the table in the annotation file `name`, and each prediction's line as a dict.

    Raises SelectiveError if it is no annotation file, or is damaged or inconsistent.
    """
    with open_file(name, ReadOptions()) as file:
        if file.path.is_dir():
            raise SelectiveError(f"{name} is a folder. Give the file that annotate wrote.")
        lines = ((number, text) for number, text in file.lines() if text.strip())
        number, text = next(lines, (1, ""))
        if _FORMAT not in text[:100]:
            raise SelectiveError(
                f"{file.name} is not an annotation file. Make one with `annotate`, or give "
                "labelled rows to `calibrate`."
            )
        try:
            first = json.loads(text)
            check_format(first.get("format_version"), file.name)
            header, rows = None, list[dict[str, Any]]()
            for number, text in lines:  # noqa: B007  (The message below needs the number.)
                row = json.loads(text)
                if header is None:
                    first = current_annotation_header(first, row["features"])
                    header = from_state(first["header"])
                rows.append(_checked(row, rows[0] if rows else row, header))
            if len(rows) != first["rows"] or header is None:
                raise ValueError(f"it has {len(rows)} rows, and its header says {first['rows']}")
            table = _table(header, rows)
            return replace(
                table,
                omissions=Omissions(**first.get("omissions", {})),
                provenance=from_state(first.get("provenance")) or Provenance(table.keys),
                findable=from_state(first.get("findable")),
            ), rows
        except SelectiveError:
            raise
        except Exception as error:
            cause = (
                f"{error} is missing or unknown"
                if isinstance(error, KeyError)
                else first_line(error)
            )
            raise SelectiveError(
                f"{file.name}, line {number}: {cause}. Run annotate again. To change a label "
                "or drop a row, edit the held-out file."
            ) from error


def texts_of_rows(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Return the one or two texts of each line that `read_annotations` gave."""
    return [[row[name] for name in ("text", "text_a", "text_b") if name in row] for row in rows]


def _checked(row: dict[str, Any], first: Mapping[str, Any], header: Header) -> dict[str, Any]:
    if row["features"].keys() != first["features"].keys() or not isinstance(row["correct"], bool):
        raise ValueError("its fields are not those of the first row")
    if header.request.tags:
        if len(row["tags"]) != len(header.labels) or not set(row["tags"]) <= {-1, 0, 1}:
            raise ValueError("its tags do not fit the model's")
    elif row["predicted"] not in header.labels or row["label"] not in (*header.labels, None):
        raise ValueError("it has a label that the model lacks")
    elif row["correct"] != (row["predicted"] == row["label"]):
        raise ValueError("`correct` contradicts `label` and `predicted`")
    if header.source.has_logits and len(row["logits"]) != len(header.labels):
        raise ValueError("its logits do not fit the model's labels")
    return row


def _table(header: Header, rows: Sequence[Mapping[str, Any]]) -> SignalTable:
    def numbers(values: list[Any]) -> Any:
        array = np.array(values, dtype=np.float64)
        if not np.isfinite(array).all():
            raise ValueError("some row up to here has a value that is not a finite number")
        return array

    columns = {}
    for name, example in rows[0]["features"].items():
        values = [row["features"][name] for row in rows]
        columns[name] = (
            np.array(values, dtype=object) if isinstance(example, str) else numbers(values)
        )
    places = {label: position for position, label in enumerate(header.labels)}
    names = ["logits", *["gold_probs"] * (not header.request.tags)] * header.source.has_logits
    arrays = {name: numbers([row[name] for row in rows]) for name in names}
    if header.request.tags:
        arrays["tags"] = np.array([row["tags"] for row in rows], dtype=np.int8)
    return SignalTable(
        header,
        np.array([places[row["predicted"]] for row in rows]),
        columns,
        gold=np.array([0 if "tags" in arrays else places.get(row["label"], -1) for row in rows]),
        correct=np.array([row["correct"] for row in rows]),
        keys=np.array([int(row["key"], 16) for row in rows], dtype=np.uint64),
        groups=np.array([int(row["group"], 16) for row in rows], dtype=np.uint64),
        sampled=np.array([SAMPLES.index(row.get("sampled", "")) for row in rows], dtype=np.uint8),
        rows=np.arange(len(rows)),
        **arrays,
    )
