"""`review` loses nobody's work, and its files hold any text."""

import json
from xml.etree import ElementTree

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

import spacy_selective as api
from spacy_selective import SelectiveError
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

from .. import tiny
from ..topics import rows

BOOK_EDITS = {
    "column": lambda book: book.active.cell(2, 20, "b") and book.active.cell(1, 20, "verdict"),
    "sheet": lambda book: book.create_sheet("notes").append(["ask Ada"]),
    "comment": lambda book: setattr(book.active["A2"], "comment", Comment("unclear", "Ada")),
    "colour": lambda book: setattr(book.active["B2"], "fill", PatternFill("solid", "FF0000")),
    "prediction": lambda book: book.active.cell(2, 2, "corrected"),
}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def assert_refused(pipeline, output, message, data=None, **options):
    before = contents(output.parent)
    with pytest.raises(SelectiveError, match=message):
        api.review(pipeline, data or rows(9), output, **options)
    assert contents(output.parent) == before


def read(path):
    with Reader(ReadOptions(), "unused").open(path) as found:
        return [row.fields for row in found]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv", "a.tsv", "a.xlsx"])
def test_tasks_that_nobody_has_touched_are_replaced(name, routed, tmp_path):
    (tmp_path / name).touch()
    for count in (5, 7):
        api.review(routed.output, rows(9), tmp_path / name, audit=count, uncertain=0)
    assert len(read(tmp_path / name)) == 7


@pytest.mark.parametrize("edit", BOOK_EDITS)
def test_any_work_in_a_workbook_is_kept(edit, routed, tmp_path):
    api.review(routed.output, rows(9), path := tmp_path / "a.xlsx")
    BOOK_EDITS[edit](book := openpyxl.load_workbook(path))
    book.save(path)
    assert_refused(routed.output, path, "a.xlsx .* would be lost")


@pytest.mark.parametrize(
    ("output", "edited", "old", "new"),
    [
        ("a.csv", "a.csv", b"\r\n", b",mine\r\n"),
        ("a.json", "a.xml", b"</View>\n", b'<Header value="Read twice"/></View>\n'),
        ("a.json", "a.json", b'"predictions"', b'"drafts": [{"result": []}], "predictions"'),
        ("a.jsonl", "a.jsonl", b'"config"', b'"answer": "ignore", "config"'),
    ],
)
def test_any_work_in_a_text_file_is_kept(output, edited, old, new, routed, tmp_path):
    api.review(routed.output, rows(9), tmp_path / output)
    (tmp_path / edited).write_bytes((tmp_path / edited).read_bytes().replace(old, new))
    assert_refused(routed.output, tmp_path / output, f"{edited} .* would be lost")


def test_an_unrelated_xml_file_is_kept(routed, tmp_path):
    (tmp_path / "mine.xml").write_text("<notes/>")
    assert_refused(routed.output, tmp_path / "mine.json", "move mine.xml away")


@pytest.mark.parametrize(
    ("name", "to"), [("a.xml", None), ("a.XML", "label-studio"), ("a.xls", None), ("a", None)]
)
def test_a_name_that_cannot_hold_the_tasks_is_refused(name, to, routed, tmp_path):
    assert_refused(routed.output, tmp_path / name, r"End it in \.json", to=to)


def test_answers_saved_during_the_run_are_kept(routed, tmp_path):
    def traffic():
        yield from rows(9)
        (tmp_path / "a.csv").write_text("answers")

    with pytest.raises(SelectiveError, match="would be lost"):
        api.review(routed.output, traffic(), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "answers"


def test_bad_rows_that_were_mended_are_kept(routed, tmp_path):
    data = [*rows(9), "no row"]
    for _ in range(2):
        api.review(routed.output, data, tmp_path / "a.csv", skip_bad_rows=True)
    (tmp_path / "a.csv.bad-rows.jsonl").write_text('{"text": "mended"}\n')
    assert_refused(routed.output, tmp_path / "a.csv", "bad-rows", data, skip_bad_rows=True)


@pytest.mark.parametrize("long", ["w1 " * 14_000, "w1\r\n" * 4_000, "🚚" * 17_000], ids=len)
def test_a_text_too_long_for_excel_is_named_by_its_row(long, routed, tmp_path):
    data = [*rows(3), {"text": long}]
    assert_refused(routed.output, tmp_path / "a.xlsx", "row 4: its `text` takes", data)
    api.review(routed.output, data, tmp_path / "a.csv")
    assert long in [row["text"] for row in read(tmp_path / "a.csv")]


def test_the_users_columns_reach_the_workbook_whole(routed, tmp_path):
    row = {"text": "w1", "id": 1234567890123456789, "label": "old", "input_label": "older"}
    api.review(routed.output, [row], tmp_path / "a.xlsx")
    (task,) = read(tmp_path / "a.xlsx")
    assert task["id"] == "1234567890123456789"
    assert (task["input_input_label"], task["input_label"], task["label"]) == ("old", "older", "")
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["C2"].number_format == "@"


def test_a_label_that_xml_cannot_hold_is_listed_in_the_tasks(tmp_path):
    labels = ("a\x1b[31m", "<b> & c")
    model = tiny.save_model(tmp_path / "model", labels=labels)
    some = [row | {"label": labels[n % 2]} for n, row in enumerate(rows(200))]
    api.calibrate(model, some, tmp_path / "out", sts_model="none")
    api.review(tmp_path / "out", rows(5, 3), tmp_path / "a.json")
    source = ElementTree.parse(tmp_path / "a.xml").find("Choices").get("value")
    for task in json.loads((tmp_path / "a.json").read_text()):
        assert {option["value"] for option in task["data"][source[1:]]} == {*labels}
