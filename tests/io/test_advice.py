"""Follow each flag that a message about a file suggests, and check that it gets further."""

import gzip
import io
import json
import re
import shlex
import sqlite3
import warnings
import zipfile
from dataclasses import fields
from pathlib import Path

import openpyxl
import pytest

from spacy_selective import SelectiveError
from spacy_selective.core.spelling import on_command_line
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.datasets.listing import Listing
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.datasets.tag_examples import has_several_labels, read_tags
from spacy_selective.datasets.training_rows import training_rows
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

CASES = Path(__file__).parent / "cases"
SWITCHES = ("--no-header", "--skip-bad-rows", "--multi-label", "--no-multi-label")
WORD = r"""(?:'[^']*'|"'")+|[^\s`]+?(?=[.,`]*(?:\s|$))"""
FLAG = rf"(?:{'|'.join(SWITCHES)})|--label-map=\S+?(?=\.?$)|--[a-z-]+ (?!--)(?:{WORD})"
SUGGESTION = re.compile(rf"(?:{FLAG})(?: (?:{FLAG}))*")
PROSE = {"column"}
"""Words that follow a flag where the sentence goes on, and the user has to choose the value."""
READ_OPTIONS = {field.name for field in fields(ReadOptions)}


def lines(header, row, count=30):
    return "\n".join(
        [*filter(None, [header]), *(row.format(n=n, k="ab"[n % 2]) for n in range(count))]
    )


def jsonl(*rows, times=15):
    return "".join(
        json.dumps(row).replace("#", str(n)) + "\n" for n in range(times) for row in rows
    )


def workbook(*titles):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title in titles:
        sheet = book.create_sheet(title)
        for line in lines("text,label", "note {n},{k}").splitlines():
            sheet.append(line.split(","))
    book.save(stream)
    return stream.getvalue()


def studio(**controls):
    results = [{"from_name": k, "value": {"choices": [v]}} for k, v in controls.items()]
    return {"data": {"body": "the note #", "from": "x#"}, "annotations": [{"result": results}]}


def span(start, end, **more):
    return {"start": start, "end": end, "label": "X", **more}


GOOD = lines("text,label", "note {n},{k}")
MTURK = "HITId,WorkerId,Input.text,Answer.topic.label,Answer.mood.label"
LAYERS = (
    "#FORMAT=WebAnno TSV 3.3\n#T_SP=my.Drug|kind|form\n\n#Text=Aspirin\n1-1\t0-7\tAspirin\ta\tb"
)
FILES = {
    "other-names.csv": (lines("Sent On,Ticket Body,Team", "{n} May,where is parcel {n},{k}"), {}),
    "quote-in-name.csv": (lines("id,What's wrong here?,Team", "{n},it is late {n},{k}"), {}),
    "no-header.csv": (lines("", "where is my parcel {n}?,{k}"), {}),
    "no-header-short.csv": (lines("", "hello{n},{k}"), {}),
    "no-header-wide.csv": (lines("", "{n},{k},where is my parcel {n}?,May"), {}),
    "no-header-pairs.tsv": (
        lines("", "{n}\twhere is {n}?\tand where {n}?\t{k}"),
        {"inputs": "pair"},
    ),
    "no-header.jsonl": (
        jsonl({"Body": "it is #", "a": "x", "b": "#"}, {"Body": "no #", "a": "y"}),
        {"no_header": True},
    ),
    "no-header-ids.tsv": (lines("", "where is my parcel {n}?\t{k}\te{n}"), {}),
    "pairs.csv": (lines("left,right,label", "where is {n},where was {n},{k}"), {}),
    "half-a-pair.csv": (lines("text,reply,label", "where {n},here {n},{k}"), {"inputs": "pair"}),
    "one-side.csv": (lines("premise,hypothesis,label", "p {n},h {n},{k}"), {"inputs": "text"}),
    "two-texts.csv": (lines("review,message,class,category", "r {n},m {n},{k},{k}"), {}),
    "ids-and-team.csv": (lines("text,when,site,score,team", "note {n},{n} May,web,0.{n}1,{k}"), {}),
    "wrong-label.csv": (lines("text,label,team", "note {n},x,{k}"), {}),
    "ids-as-label.csv": (lines("text,label,team", "note {n},x{n},{k}", 60), {}),
    "empty-text.csv": (lines("text,body,label", ",note {n},{k}"), {}),
    "typo.csv": (GOOD, {"label": "lable"}),
    "caret.txt": (GOOD.replace(",", "^"), {}),
    "wrong-delimiter.tsv": (GOOD.replace(",", "\t"), {"delimiter": ";"}),
    "ragged.csv": (GOOD + "\nwell, then,a", {}),
    "russian.csv": (GOOD.replace("note", "Где моя посылка номер").encode("cp1251"), {}),
    "damaged.csv": (GOOD.encode() + "\nété ☃ ぁ,a\n".encode() + b"\x81\xff,b", {}),
    "windows.csv": (GOOD.encode() + b"\ncaf\xe9,b", {}),
    "sheets.xlsx": (workbook("May rows", "June rows"), {}),
    "sheet-typo.xlsx": (workbook("May"), {"sheet": "Mai"}),
    "nested.jsonl": (jsonl(*({"mail": {"body": f"it is {k} #", "team": k}} for k in "ab")), {}),
    "objects.jsonl": (
        jsonl(*({"text": k + "#", "labels": [{"color": k * 6, "name": k}]} for k in "ab")),
        {},
    ),
    "few-tags.jsonl": (
        jsonl(*({"text": k + "#", "label": [k]} for k in "ab"), times=40)
        + jsonl({"text": "c", "label": ["a", "b"]}, times=1),
        {},
    ),
    "scale.csv": (GOOD.replace(",a", ",-1").replace(",b", ",1") + "\nso so,0\nwell,0", {}),
    "yes-no.jsonl": (
        jsonl(*({"text": k + "#", "label": "spam", "answer": k} for k in ("accept", "reject"))),
        {},
    ),
    "tag-columns.csv": (
        lines("text,late,lost", "note {n},0.8,0") + "\nx,0,1",
        {"multi_label": False},
    ),
    "questions.jsonl": (jsonl(studio(topic="a", mood="c"), studio(topic="b", mood="d")), {}),
    "usual-question.jsonl": (jsonl(studio(label="a", mood="c"), studio(label="b", mood="d")), {}),
    "flat.csv": (
        lines("annotation_id,annotator,id,old,text,topic", "{n},1,{n},x{k},note {n},{k}"),
        {},
    ),
    "imported.csv": (
        lines("annotation_id,annotator,id,label,text,topic", "{n},1,{n},x{k},note {n},{k}")
        + "\n,,99,xa,new,",
        {},
    ),
    "doccano.jsonl": (
        jsonl(
            *(
                {"id": 1, "text": f"{k} #", "label": k, "Comments": []}
                for k in (["a", "b"], ["a"], [])
            )
        ),
        {},
    ),
    "mturk.csv": (lines(MTURK, "H{n},W1,note {n},{k},m{k}"), {}),
    "jira.csv": (lines("Summary,Issue key,Description,Labels", "note {n},A-{n},more {n},{k}"), {}),
    "layers.tsv": (LAYERS, {"spans": "ents"}),
    "webanno.tsv": (None, {}),
    "token-a-row.csv": (None, {}),
    "span-pair.json": (None, {}),
    "conll-bmes.bmes": (None, {}),
    "doccano-ner.jsonl": (None, {}),
    "conll-nested.tsv": (None, {"spans": "ents", "label": "ner"}),
    "two-columns.conll": ("Ada B-PER O\nof O O\nRome B-LOC B-ORG\n", {"spans": "ents"}),
    "tokens.csv": ("1,Ada,B-PER\n1,left,O\n2,Bo,B-PER\n2,too,O\n3,Cy,B-PER", {"spans": "ents"}),
    "overlap.jsonl": (
        jsonl({"text": "Ada Lee", "spans": [span(0, 3), span(0, 7)]}),
        {"spans": "ents"},
    ),
    "list.csv": (lines("text_a,text_b", "a {n},b {n}"), {"listing": True}),
    "empty-list.csv": (lines("text,body", ",b {n}"), {"listing": True}),
    "related.csv": (lines("text,label,user,day", "note {n},{k},ada,{n}"), {"split_by": "user"}),
}


def run(path, options):
    """Prepare rows as the commands do, and return the error's message and those of the warnings."""
    reader = Reader(ReadOptions(**{k: options[k] for k in READ_OPTIONS & {*options}}), path)
    token, error = on_command_line.set(True), None
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            prepare(reader, path, options)
        except SelectiveError as raised:
            error = str(raised)
    said = [str(warning.message) for warning in caught]
    on_command_line.reset(token)
    return error, said


def prepare(reader, path, options):
    if options.get("listing"):
        return Listing.read(reader, path, {})
    if options.get("spans"):
        return read_gold_spans(reader, path, options["spans"])
    has_tags = options.get("multi_label")
    has_tags = has_several_labels(reader, path) if has_tags is None else has_tags
    read, split_by = read_tags if has_tags else read_labelled, options.get("split_by")
    data = read(reader, path, options.get("inputs"), split_by)
    others = [{"text": f"other {k}", "label": k} for k in "ab"]
    heldout = (
        read(Reader(ReadOptions(), path), others, None, None) if "heldout" in options else None
    )
    renames = reader.options.renames
    return training_rows([data], heldout, renames, size=None, split_by=split_by, seed=0)


def suggestions(message):
    """Yield the options of each run of flags in `message` that can be typed as it stands."""
    for found in SUGGESTION.finditer(message):
        words, options = iter(shlex.split(found[0])), {}
        for word in words:
            name, _, value = word[2:].partition("=")
            if word in SWITCHES:
                name, value = name.replace("no-multi", "multi"), word != "--no-multi-label"
            options[name.replace("-", "_")] = value if value != "" else next(words)
        if PROSE.isdisjoint(options.values()):
            yield options


def follow(path, options, earlier=()):
    """Follow all advice, fail if any message comes again, and return whether some ends in rows."""
    error, said = run(path, options)
    assert not {error, *said} & {*earlier} and len(earlier) < 5, [*earlier, error, *said]
    # A warning may offer the way back to the other reading, so only the first run's are followed.
    messages = [error] if error else [] if earlier else said
    ends = [
        follow(path, options | flags, (*earlier, message))
        for message in messages
        for flags in suggestions(message)
    ]
    return not error or any(ends)


def saved(name, content, folder):
    content = (CASES / name).read_bytes() if content is None else content
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_each_suggested_flag_gets_further(name, tmp_path):
    content, options = FILES[name]
    error, said = run(path := saved(name, content, tmp_path), options)
    assert [flags for message in (error or "", *said) for flags in suggestions(message)]
    assert follow(path, options)


def test_no_flag_is_offered_where_none_would_help(tmp_path):
    for content in (
        "text,when\n" + lines("", "note {n},{n} May"),
        "Subject\nhello\nbye",
        "a,b\n1,2",
    ):
        assert "--" not in run(saved("a.csv", content, tmp_path), {})[0]
    assert "--" not in run(saved("a.csv", lines("text,label", "note {n},a"), tmp_path), {})[0]


def test_no_part_of_a_span_is_offered_as_a_label():
    assert [*suggestions(run(CASES / "span-pair.json", {})[0])] == [{"spans": "ents"}]


def zipped(member):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(member, "text,label")
    return stream.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table rows (text, label)")
    return connection.serialize()


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.csv", '<?xml version="1.0"?>\n<rows><text>a, b</text></rows>', "is XML"),
        ("a.xml.gz", gzip.compress(b"<rows>\n<text>a</text>\n</rows>"), "is XML"),
        ("a.xmi", '<?xml version="1.0"?><xmi:XMI xmlns:cas="x"/>', "UIMA CAS XMI"),
        ("a.json", '{"%TYPES": {}, "%VIEWS": {}}', "UIMA CAS JSON"),
        ("a.xls", "<!DOCTYPE html><table></table>", "an HTML page"),
        ("a.ann", "T1\tPER 0 3\tAda\nT2\tLOC 9 13\tOslo\n", "brat"),
        ("a.txt", "% note\n@RELATION mail\n@ATTRIBUTE text string\n", "ARFF"),
        ("nlu.md", "## intent:greet\n- hello\n", "Rasa's old Markdown"),
        ("domain.yml", 'version: "3.1"\nintents:\n- greet\n', "YAML without an `nlu` section"),
        ("a.toml", '[rows]\ntext = "a"\n', "a file of settings"),
        ("a.docx", zipped("word/document.xml"), "a Word document"),
        ("a.ods", zipped("content.xml"), "an OpenDocument file"),
        ("a.zip", zipped("rows.csv"), "a zip archive"),
        ("a.db", database(), "an SQLite database"),
        ("a.pkl", b"\x80\x04\x95", "a Python pickle"),
        ("a.bin", bytes(range(256)) * 4, "a binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_a_format_that_is_not_read_is_named(name, content, kind, tmp_path):
    path = saved(name, content, tmp_path)
    for how in ({}, {"spans": "ents"}, {"listing": True}):
        error = run(path, how)[0]
        assert kind in error and "--" not in error


@pytest.mark.parametrize("content", ["a = 1\nb = 2\n", "Hi, there\nWell, yes, no\nBye\nSo long\n"])
def test_text_without_columns_is_no_table(content, tmp_path):
    path = saved("notes.dat", content, tmp_path)
    error = run(path, {})[0]
    assert "a format that is not read" in error and "--" not in error
    assert run(path, {"listing": True})[0] is None
