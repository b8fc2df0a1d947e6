"""Text stays text in CSV and .xlsx, and offsets fit the cells that they describe."""

import csv
import json
import zipfile

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spacy_selective.io.escaping import csv_cell, escape_row, unescape_row
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.output.writing import write_csv
from spacy_selective.io.rows import Reader
from spacy_selective.tasks.spans.redaction import blanked

COLUMNS = [
    ("id", "redacted", "mask"),
    ("id", "text", "spans", "mask", "redacted"),
    ("text", "mask"),
    ("message", "mask"),
    ("body", "redacted", "mask"),
    ("body", "spans", "mask"),
    ("redacted", "spans"),
    ("text", "redacted", "spans"),
]


def read(path):
    with Reader(ReadOptions(), "unused").open(path) as rows:
        return [row.fields for row in rows]


def masked(text, start, end, columns):
    row = dict.fromkeys(("text", "message", "body"), text) | {
        "id": "-x",
        "spans": [{"start": start, "end": end, "text": text[start:end]}],
        "mask": [[start, end]],
        "redacted": blanked(text, [[start, end]]),
    }
    return {name: row[name] for name in columns}


@pytest.mark.parametrize("columns", COLUMNS)
@given(
    text=st.text("'=-\n a5", min_size=1, max_size=6),
    start=st.integers(0, 5),
    size=st.integers(1, 6),
)
@example(text="- Ada left", start=2, size=3)
@example(text="@Ada left", start=0, size=4)  # Only the text looks like a formula.
@example(text="-55", start=1, size=2)  # Only `redacted` does.
def test_offsets_fit_their_cells_and_are_read_back(columns, text, start, size):
    start %= len(text)
    end = min(start + size, len(text))
    row = masked(text, start, end, columns)
    cells = escape_row(row)
    stretches = json.loads(cells.get("mask", "[]"))
    stretches += [[span["start"], span["end"]] for span in json.loads(cells.get("spans", "[]"))]
    for name in {"text", "message", "body", "redacted"} & {*columns}:
        assert not cells[name].lstrip().startswith("=")
        for first, last in stretches:
            assert cells[name][first:last] == row[name][start:end]
            assert cells[name][last:] == row[name][end:]
    as_read = {k: csv_cell(v) if isinstance(v, list) else v for k, v in row.items()}
    assert unescape_row(cells) == as_read
    assert escape_row(as_read) == cells


def test_a_file_of_masks_is_read_back(tmp_path):
    rows = [masked("- Ada left", 2, 5, COLUMNS[0]) | {"+ note": "=1"}]
    write_csv(tmp_path / "a.csv", lambda: rows)
    (cells,) = csv.DictReader((tmp_path / "a.csv").open(encoding="utf-8-sig", newline=""))
    assert (cells["redacted"], cells["mask"]) == ("'- ███ left", "[[3, 6]]")
    assert read(tmp_path / "a.csv") == [rows[0] | {"mask": "[[2, 5]]"}]


def test_offsets_move_only_with_their_own_cell():
    assert escape_row({"id": "-abc", "mask": [[0, 3]]})["mask"] == "[[0, 3]]"
    row = masked("Ada left", 0, 3, COLUMNS[1]) | {"phone": "+44 1234"}
    assert escape_row(row)["mask"] == "[[0, 3]]"
    assert escape_row({"text": "- a", "mask": [1, 1, 0]})["mask"] == "[1, 1, 0]"
    uncounted = {"redacted": "'- ███ left", "mask": "[[2, 5]]"}
    assert unescape_row(uncounted) == {"redacted": "- ███ left", "mask": "[[2, 5]]"}
    assert escape_row({"text": "\ud800 Ada", "mask": [[2, 5]]})["text"][2:5] == "Ada"


@pytest.mark.parametrize("text", ["\n=1+1", "\r\n=1", " \n\t@a", "\xa0+a", "\uff1d1+1", "\n-1+1"])
def test_a_formula_behind_white_space_is_escaped(text):
    assert csv_cell(text) == "'" + text


def test_escapes_in_a_workbook_that_excel_saved(tmp_path):
    """Excel keeps texts in a table of shared strings, and openpyxl keeps them in their cells."""
    stored = ["text", "_x005F_x0041_", "a_x000D_b x005F_", "_xD83D__xDE9A_"]
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    cells = "".join(f'<row><c t="s"><v>{n}</v></c></row>' for n in range(len(stored)))
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    openpyxl.Workbook().save(tmp_path / "empty.xlsx")
    with zipfile.ZipFile(tmp_path / "empty.xlsx") as empty:
        files = {name: empty.read(name).decode() for name in empty.namelist()}
    files["xl/worksheets/sheet1.xml"] = (
        f"<worksheet {space}><sheetData>{cells}</sheetData></worksheet>"
    )
    strings = "".join(f"<si><t>{text}</t></si>" for text in stored)
    files["xl/sharedStrings.xml"] = f"<sst {space}>{strings}</sst>"
    files["[Content_Types].xml"] = files["[Content_Types].xml"].replace(
        "</Types>", f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    )
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        for name, content in files.items():
            book.writestr(name, content)
    assert [row["text"] for row in read(tmp_path / "a.xlsx")] == ["_x0041_", "a\rb x005F_", "🚚"]
