import csv
import gzip
import io
import json
import zipfile
import zlib

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core import limits
from spacy_selective.datasets.dataset import join_datasets
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.io.formats import files
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

HEADER = ["text_a", "text_b", "label"]
ROWS = [
    ["Café, or tea; or | not?", 'She said "no"', "1"],
    ["NA", "007", "0"],
    ["two\nlines", "null", "1"],
    ["1e5", "tab\there", "0"],
]
DICTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def table(rows, delimiter=",", end="\n", **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return stream.getvalue().replace("\n", end)


def read(data, output="unused", **options):
    rows = read_labelled(Reader(ReadOptions(**options), output), data)
    return [[*example.texts, example.label] for example in rows.examples]


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


CLEAN = table([HEADER, *ROWS])
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in DICTS)
FORMS = {
    **{f"delimiter {d!r}": table([HEADER, *ROWS], d) for d in ",;\t|"},
    **{f"line end {end!r}": table([HEADER, *ROWS], end=end) for end in ("\r\n", "\r")},
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "cp1252")
    },
    "all quoted": table([HEADER, *ROWS], "\t", quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\n" + table([HEADER, *ROWS], ";"),
    "titles": "Export of May, by team\nText,,\n\n" + CLEAN,
    "empty rows and columns": table(
        [[*row, "", ""] for row in (HEADER, ROWS[0], ["", "", ""], *ROWS[1:])]
    )
    + "\n",
    "index column": table([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "wrapped heading": table(
        [["text_a", "Reviewer\nnotes", *HEADER[1:]], *([a, "x", b, c] for a, b, c in ROWS)]
    ),
    "no last line end": CLEAN.rstrip(),
    "spaces after commas": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    **{
        names: table([names.split(","), *ROWS])
        for names in (
            " Text A , TEXT_B,Label ",
            "sentence1,sentence2,gold_label",
            "premise,hypothesis,category",
            "question1,question2,is_duplicate",
        )
    },
    "label spellings": table(
        [HEADER, *([*r[:2], x] for r, x in zip(ROWS, ["TRUE", "0.0", " 1", "false"], strict=True))]
    ),
    "json lines": LINES,
    "json lines in utf-16": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json numbers": LINES.replace('"1e5"', "1e5").replace('"1"', "true").replace('"0"', "0.0"),
    "json array": json.dumps(DICTS),
    "indented array": "\ufeff" + json.dumps(DICTS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in DICTS),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip json": gzip.compress(LINES.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_rows(file, form):
    end = {"line end '\\r\\n'": "\r\n", "line end '\\r'": "\r"}.get(
        form, "\n"
    )  # Inside a text too.
    expected = [[cell.replace("\n", end) for cell in row] for row in ROWS]
    assert read(file(FORMS[form], "export.txt")) == expected


def test_spreadsheets_parquet_docbins_and_python_objects(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Rows")
    for row in (["A title"], [], HEADER, *([a, b, int(label)] for a, b, label in ROWS)):
        sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    frame = pd.DataFrame(DICTS).astype({"label": float})
    frame.to_parquet(tmp_path / "data.parquet")
    api.convert(DICTS[:2], tmp_path / "bins/a.spacy")
    api.convert(DICTS[2:], tmp_path / "bins/b.spacy")
    for data in (
        tmp_path / "data.xlsx",
        tmp_path / "data.parquet",
        tmp_path / "bins",
        frame,
        iter(DICTS),
    ):
        assert read(data) == ROWS
    with pytest.raises(SelectiveError, match="sheets Sheet, Rows"):
        read(tmp_path / "data.xlsx", sheet="Other")


def test_a_hugging_face_dataset_gives_its_label_names():
    data = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, -1, 0]})
    assert read(data.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))) == [
        ["a", "yes"],
        ["c", "no"],
    ]


def test_a_file_without_a_header_needs_the_flag(file):
    path = file(table(ROWS, ";"))
    with pytest.raises(SelectiveError, match="no_header=True"):
        read(path)
    assert read(path, no_header=True) == ROWS
    assert read(path, no_header=True, text_a="2", label="3") == [row[1:] for row in ROWS]


def test_quotes_that_never_close_merge_no_rows(file):
    rows = [
        ['"Opens here', "b", "1"],
        ['closes here"', '"Whole"', "0"],
        ['"Part" quoted', "b", "1"],
    ]
    content = "\ufeffQuality\t#1 ID\t#1 String\t#2 String\n" + "".join(
        f"{x}\t7\t{a}\t{b}\n" for a, b, x in rows
    )
    assert read(file(content, "train.txt")) == rows


def test_known_words_in_a_data_row_do_not_make_it_the_header(file):
    path = file(
        "text,source,topic\nfirst,email,shipping\nsecond,review,quality\nthird,email,price\n"
    )
    assert [text for text, _ in read(path, label="topic")] == ["first", "second", "third"]


def test_stray_quotes_between_pipes_and_thousands_in_labels(file):
    rows = [['"Great phone', "1,000"], ["awful", "1"], ['screen is 5"', "10,000"]]
    assert read(file("text|label\n" + "".join(f"{a}|{b}\n" for a, b in rows))) == rows


def test_prodigy_verdicts(tmp_path):
    rows = [
        {"text": word, "label": "SPAM", "Answer": word} for word in ("accept", "Reject", "ignore")
    ]
    data = read_labelled(Reader(ReadOptions(), tmp_path), rows)
    assert [example.gold for example in data.examples] == [("SPAM", None), ("", "SPAM")]
    assert data.among(["ham", "spam"]).labels == ["SPAM", "ham"]
    assert data.among(["ham", "spam", "eggs"]).labels == ["SPAM", ""]
    assert data.omissions.unsure == 1
    assert read(rows, label="answer") == [[word, word] for word in ("accept", "Reject", "ignore")]


def test_split_by_links_rows_across_files():
    reader = Reader(ReadOptions(), "unused")
    files = [[{"text": f"{name}{n}", "label": "x", "User": n} for n in range(3)] for name in "ab"]
    parts = [read_labelled(reader, rows, split_by="user") for rows in files]
    assert len(set(join_datasets(parts, "user").groups)) == 3


def test_a_row_with_a_known_word_is_not_taken_for_the_header(file):
    with pytest.raises(SelectiveError, match="found: body, kind"):
        read(file("body,kind\nfirst,answer\nsecond,question\nthird,answer\n"))


TEXT = st.text(st.sampled_from('ab ,;|\t\n"é\0='), min_size=1, max_size=8).filter(
    lambda t: t[0] != " "
)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, pairs, delimiter):
    rows, path = [[a, b, "x"] for a, b in pairs], tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(table([HEADER, *rows], delimiter), "utf-8")
    assert read(path) == rows


def test_missing_labels_are_skipped_and_counted():
    rows = [{"text": "a", "label": x} for x in ("-", -1, "", None, "Good", "good ", "Good")]
    with pytest.warns(SelectiveWarning, match="3 rows with no gold label"):
        assert read(rows) == [["a", "Good"]] * 3
    assert read(rows, label_map=["-1=Bad"])[0] == ["a", "Bad"]


@pytest.mark.parametrize(
    ("name", "first", "bad", "last", "cause"),
    [
        ("a.csv", b"text,label\na,x\n", b'"open,x\n', b"b,y\n", "quote that is not closed"),
        ("a.csv", b"text,label\na,x\n", b"one, two,x\n", b"b,y\n", "3 fields, not 2"),
        ("a.tsv", b"text\tlabel\na\tx\n", b"short\n", b"b\ty\n", "1 fields, not 2"),
        *(
            (
                "a.jsonl",
                b'\n{"text": "a", "label": "x"}\n',
                bad + b"\n",
                b'{"text": "b", "label": "y"}',
                cause,
            )
            for bad, cause in [
                (b'{"text": "cut', "not valid JSON"),
                (b"[1]", "not a JSON object"),
                (b'{"text": ["a"], "label": "x"}', "not a text"),
                (b'{"text": "a", "label": ["x", "y"]}', "several labels"),
                (b'{"a":' + b"[" * 101 + b"]" * 101 + b"}", "deeper than 100"),
                (b"[" * 20000, "deeper than 100"),
                (b'{"a":' + b"1" * 5000 + b"}", "number too long"),
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_line_stops_or_is_kept_aside(file, tmp_path, name, first, bad, last, cause):
    path = file(first + bad + last, name)
    with pytest.raises(SelectiveError, match=f"{name}, line 3: .*{cause}.*skip_bad_rows=True"):
        read(path)
    with pytest.warns(SelectiveWarning, match="1 bad row is"):
        assert read(path, tmp_path / "out", skip_bad_rows=True) == [["a", "x"], ["b", "y"]]
    kept = json.loads((tmp_path / "out.bad-rows.jsonl").read_text())
    assert (kept["line"], kept["raw"].strip()) == (3, bad.decode(errors="surrogateescape").strip())


def zipped(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sheet.xml", content)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no rows"),
        (
            b"id,text,stars\n1,a,5\n",
            r'no label column \(found: id, text, stars\). Name it with label="stars"',
        ),
        (b"text,class,category\na,b,c\n", "any could be meant"),
        (b"text,label,Label\na,b,c\n", "2 columns named label"),
        (b"text,label,Text\na,b,c\n", "two columns named Text"),
        ("text,label\nЭто русский текст,да\n".encode("cp1251"), 'encoding="cp1251"'),
        (gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
        (json.dumps(DICTS)[:-1].encode(), "not valid JSON"),
        (zipped(b""), "not a readable .xlsx"),
        (b"PAR1\x15", "not a readable Parquet"),
        (zlib.compress(b"nothing"), "not a readable DocBin"),
        (b"\xd0\xcf\x11\xe0", "Save it as CSV"),
        (b"text,label\n" + b"a" * 2000, "line 2: .* the limit"),
        (gzip.compress(b"a\n" * 10**6), "unpacks to over"),
        (zipped(b"a" * 10**6), "unpacks to over"),
        (zlib.compress(b"a" * 10**6), "unpacks to over"),
        (b"text,label\n" + b"".join(b"a,%d\n" % n for n in range(5001)), "5,001 different labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(file, monkeypatch, content, message):
    for name, value in (("LINE_CHARS", 1000), ("GZIP_BYTES", 10**5), ("WHOLE_FILE_BYTES", 10**5)):
        monkeypatch.setattr(limits, name, value)
    with pytest.raises(SelectiveError, match=message):
        read(file(content))


@pytest.mark.parametrize("text", ["It is Acme™. I heard", "Man I love Canada🇨🇦", "→←↑↓§§ \x1b[31m"])
def test_good_utf8_is_never_taken_for_another_encoding(text, tmp_path):
    (file := tmp_path / "a.csv").write_text("text,label\n" + f"{text},b\n" * 2, "utf-8")
    assert read(file) == [[text, "b"]] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("padding", range(4))
def test_the_start_of_a_long_file_may_end_anywhere(encoding, padding, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_START_BYTES", 2000)
    rows = [["x" * padding + "a good day 😀😀😀 说说", "b"]] * 200
    (file := tmp_path / "a.csv").write_text(table([["text", "label"], *rows]), encoding)
    assert read(file) == rows


def test_a_byte_of_another_encoding_after_the_start_is_a_bad_row(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_START_BYTES", 2000)
    (file := tmp_path / "a.csv").write_bytes(b"text,label\n" + b"a,x\n" * 999 + b"caf\xe9,x\n")
    with pytest.raises(SelectiveError, match=r"line 1001: .* another encoding"):
        read(file)
    assert read(file, encoding="cp1252")[-1] == ["café", "x"]


def test_a_csv_file_is_read_once(tmp_path, monkeypatch):
    rows = [[f'row "{n}", quoted', "x"] for n in range(20_000)]
    (file := tmp_path / "a.csv").write_text(table([["text", "label"], *rows]))
    seen, lines = [], files.File.lines
    monkeypatch.setattr(
        files.File,
        "lines",
        lambda self, **how: (seen.append(1) or line for line in lines(self, **how)),
    )
    assert read(file, encoding="utf-8", delimiter=",") == rows
    assert len(seen) < 20_100


def test_a_short_windows_file_and_damaged_utf8(tmp_path):
    (file := tmp_path / "a.csv").write_bytes("text,label\n£5 €6,ok\n".encode("cp1252"))
    assert read(file) == [["£5 €6", "ok"]]
    file.write_bytes(("text,label\n" + "the café was fine,x\n" * 50).encode() + b"caf\xe9,x\n")
    with pytest.warns(SelectiveWarning, match='encoding="utf-8", skip_bad_rows=True'):
        read(file)
    rows = read(file, output=tmp_path / "out", encoding="utf-8", skip_bad_rows=True)
    assert rows == [["the café was fine", "x"]] * 50
