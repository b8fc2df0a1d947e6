"""`apply` on folders of documents, and with placeholders."""

import os
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.commands import apply_documents
from spacy_selective.core import progress
from spacy_selective.judge.judge import Judge

from .. import tiny, topics

LETTER = "Dear Ada\r\n\r\n  Acme thanks Ada, café.\r\n"
BLOCKS = "Dear ███\r\n\r\n  ████ thanks ███, café.\r\n"
NAMED = "Dear [HUMAN_1]\r\n\r\n  [ORG_1] thanks [HUMAN_1], café.\r\n"
GOLD = [
    {"text": f"Acme met Ada in room {n}", "spans": [[0, 4, "ORG"], [9, 12, "HUMAN"]]}
    for n in range(40)
]


@pytest.fixture(scope="module")
def masking(rules, tmp_path_factory):
    output = tmp_path_factory.mktemp("documents") / "masking"
    options = {"method": "precision", "min_recall": 0.9, "label_map": {"PERSON": "HUMAN"}}
    api.calibrate(rules, GOLD, output, spans="ents", **options)
    return output


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, files):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def read(folder):
    files = (x for x in Path(folder).rglob("*") if x.is_file() and "selective-files" not in x.name)
    return {x.relative_to(folder).as_posix(): x.read_bytes().decode() for x in files}


def test_a_folder_becomes_a_folder(masking, cli):
    encoded = {f"sub/{name}.TXT": LETTER.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")}
    others = dict.fromkeys(("a.docx", ".hidden.txt", ".git/a.txt", ".old/a.spacy"), LETTER)
    write("in", {"a.Md": LETTER, "empty.txt": "", **encoded, **others})
    Path("in/link.txt").symlink_to("a.Md")
    Path("in/loop").symlink_to(".")
    printed = cli("apply", masking, "in", "-o", "out").output
    assert read("out") == dict.fromkeys(["a.Md", "link.txt", *encoded], BLOCKS) | {"empty.txt": ""}
    assert "5 of the 6 files have something masked" in printed
    assert "leaves out a.docx and 1 more" in printed
    assert "Ada" not in printed
    assert sorted(os.listdir()) == ["in", "out"]


def test_every_way_to_redact_agrees(masking):
    write("in", {"a.txt": LETTER})
    nlp = spacy.load(masking)
    stored = DocBin(docs=[nlp(LETTER)], store_user_data=True).to_bytes()
    (doc,) = DocBin().from_bytes(stored).get_docs(nlp.vocab)
    (record,) = api.score(nlp, [LETTER])
    assert (list(record), record["redacted"]) == (["spans", "mask", "redacted"], BLOCKS)
    for placeholders, expected in ((False, BLOCKS), (True, NAMED)):
        assert api.redact(doc, placeholders=placeholders) == expected
        api.apply(masking, "in/a.txt", "one.md", placeholders=placeholders)
        api.apply(masking, "in", "out", placeholders=placeholders)
        assert Path("one.md").read_bytes().decode() == read("out")["a.txt"] == expected
    api.apply(masking, "in", "files.jsonl", placeholders=True)
    assert tiny.read_jsonl("files.jsonl") == [{"id": "a.txt", "redacted": NAMED}]
    assert api.apply(masking, "in/a.txt", "lines.jsonl").rows == 2


def test_placeholders_have_the_labels_of_every_mask(masking):
    nlp = spacy.load(masking)
    nlp.add_pipe("span_ruler").add_patterns([{"label": "DEED", "pattern": "thanks"}])
    nlp.to_disk("one")
    gold = [{"text": f"thanks a lot for {n}", "spans": [[0, 6, "DEED"]]} for n in range(40)]
    api.calibrate("one", gold, "two", spans="ruler", method="precision", min_recall=0.9)
    write("", {"a.txt": LETTER})
    api.apply("two", "a.txt", "b.txt", placeholders=True, component="selective_spans_ruler")
    redacted = api.redact(spacy.load("two")(LETTER), placeholders=True)
    assert Path("b.txt").read_bytes().decode() == redacted == NAMED.replace("thanks", "[DEED_1]")


def test_other_pipelines_write_a_row_for_each_file_in_order(entities):
    names = ["B.txt", "a/z.md", "a-b.txt", "a.txt"]
    write("in", dict.fromkeys(reversed(names), LETTER))
    assert api.apply(entities, "in", "out").output == os.path.join("out", "results.jsonl")
    for _ in range(2):  # The first output is no input of the second run.
        api.apply(entities, "in", "in/rows.jsonl")
    rows = tiny.read_jsonl("out/results.jsonl")
    assert rows == tiny.read_jsonl("in/rows.jsonl")
    assert [(x["id"], x["text"], len(x["spans"])) for x in rows] == [(x, LETTER, 3) for x in names]


def test_a_classifier_reads_a_file_as_one_text(model, cli):
    api.calibrate(model, topics.rows(300), "cats", method="maxprob")
    text = "\n\n".join(row["text"] for row in topics.rows(2))
    write("in", {"a.txt": text, "empty.md": ""})
    cli("apply", "cats", "in", "-o", "rows.csv", "--abstained", "doubtful.jsonl", "--explain")
    assert tiny.read_jsonl("doubtful.jsonl")[-1]["abstain_reason"] == "empty"
    api.apply("cats", "in/a.txt", "row.txt")
    (record,) = api.score(spacy.load("cats"), [text])
    assert tiny.read_jsonl("row.txt") == [{"id": "a.txt", "text": text, **record}]


@pytest.mark.parametrize("flags", [(), ("--skip-bad-rows",)])
def test_a_file_that_cannot_be_read_is_named_and_has_no_output(masking, cli, flags):
    bad = {
        "binary.txt": b"PK\x03\x04\x00\x00\x81\x8d Ada",
        "long.txt": "Ada " * 250_001,
        "unmarked.txt": LETTER.encode("utf-16-le"),
    }
    write("in", dict.fromkeys([*bad, "good.txt"], LETTER))
    api.apply(masking, "in", "out")
    write("in", bad)
    Path("in/broken.txt").symlink_to("nowhere")
    Path("in/circle.txt").symlink_to("../out/good.txt")
    printed = cli("apply", masking, "in", "-o", "out", *flags, status=int(not flags)).output
    names = sorted([*bad, "broken.txt", "circle.txt"])
    assert read("out") == {"good.txt": BLOCKS}
    assert [row["file"] for row in tiny.read_jsonl("out.bad-rows.jsonl")] == names
    assert all(name in printed for name in names)
    assert "Ada" not in printed + Path("out.bad-rows.jsonl").read_text("utf-8")
    for name in names:
        Path("in", name).unlink()
    api.apply(masking, "in", "out")
    assert sorted(os.listdir()) == ["in", "out"]


def test_one_file_that_cannot_be_read_is_an_error(masking):
    write("", {"a.txt": b"Ada \xff"})
    with pytest.raises(SelectiveError, match=r"a\.txt, line 1: It has bytes"):
        api.apply(masking, "a.txt", "b.txt", encoding="utf-8", skip_bad_rows=True)
    assert os.listdir() == ["a.txt"]


def test_a_later_run_replaces_only_its_own_files(masking):
    write("in", {"a.txt": LETTER, "gone.txt": LETTER})
    api.apply(masking, "in", "out")
    with pytest.raises(SelectiveError, match=r"a\.txt would be lost"):
        api.apply(masking, "out", "in")
    write("out", {"notes.docx": "mine"})
    Path("in/gone.txt").unlink()
    with pytest.warns(SelectiveWarning, match=r"also holds gone\.txt"):
        api.apply(masking, "in", "out", placeholders=True)
    assert read("out") == {"a.txt": NAMED, "gone.txt": BLOCKS, "notes.docx": "mine"}
    write("in", {"gone.txt": "Back"})
    api.apply(masking, "in", "out")
    write("out", {"a.txt": "edited"})
    with pytest.raises(SelectiveError, match=r"a\.txt would be lost"):
        api.apply(masking, "in", "out")
    assert read("out") == {"a.txt": "edited", "gone.txt": "Back", "notes.docx": "mine"}


@pytest.mark.parametrize(
    ("data", "output", "options", "message"),
    [
        ("in", "in", {}, "must be apart"),
        ("in", "in/clean", {}, "must be apart"),
        ("in/sub", "in", {}, "must be apart"),
        ("in", "alias/clean", {}, "must be apart"),
        ("in", "trap", {}, "sub would be lost"),
        ("in", "link.jsonl", {}, "would be lost"),
        ("in/sub/a.txt", "alias/sub/a.txt", {}, "would be lost"),
        ("in", "all.txt", {}, "would be one document"),
        ("in", "all.xlsx", {}, "Cannot write"),
        ("trap", "out", {}, r"no \.txt, \.md or \.spacy files"),
        ("in", "out", {"only": ["text"]}, "is for rows"),
        ("in", "out", {"abstained": "no.jsonl"}, "is for rows"),
        ("in", "out", {"text_a": "body"}, "is for tables"),
        ("in", "o.csv", {"placeholders": True, "only": ["redacted", "mask"]}, "would show it"),
        ("in", "o.csv", {"placeholders": True, "only": ["id"]}, "changes the field"),
    ],
)
def test_what_is_refused(masking, data, output, options, message):
    write("in", {"sub/a.txt": LETTER})
    Path("trap").mkdir()
    for link, target in {
        "alias": "in",
        "trap/sub": "../in/sub",
        "link.jsonl": "in/sub/a.txt",
    }.items():
        Path(link).symlink_to(target)
    with pytest.raises(SelectiveError, match=message):
        api.apply(masking, data, output, **options)
    assert read("in") == {"sub/a.txt": LETTER}
    assert sorted(os.listdir()) == ["alias", "in", "link.jsonl", "trap"]


def test_placeholders_need_a_mask(entities, cli):
    write("in", {"a.txt": LETTER})
    printed = cli("apply", entities, "in", "-o", "out", "--placeholders", status=1).output
    assert "--placeholders needs a mask" in printed


def test_a_run_is_resumed_and_reads_no_further_than_it_scores(masking, monkeypatch):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 2)
    write("in", {f"{n}.txt": f"Ada {n}" for n in range(7)})
    scored, opened, records, reading = [], [], Judge.records, apply_documents.read_document

    def stopping(judge, rows, *more):
        scored.extend(rows)
        if len(scored) == 6:
            raise KeyboardInterrupt
        return records(judge, rows, *more)

    monkeypatch.setattr(Judge, "records", stopping)
    monkeypatch.setattr(
        apply_documents, "read_document", lambda *x: opened.append(x) or reading(*x)
    )
    with pytest.raises(KeyboardInterrupt):
        api.apply(masking, "in", "out")
    assert (len(opened), Path("out").exists()) == (6, False)
    with pytest.raises(SelectiveError, match="another pipeline or options"):
        api.apply(masking, "in", "out", resume=True, placeholders=True)
    assert api.apply(masking, "in", "out", resume=True).rows == 7
    assert (len(scored), read("out")) == (9, {f"{n}.txt": f"███ {n}" for n in range(7)})


@pytest.mark.parametrize("stops_at", [".spacy-selective-files", "b.txt"])
def test_a_kill_while_files_are_put_in_place_leaves_none_stale(masking, monkeypatch, stops_at):
    write("in", dict.fromkeys(("a.txt", "b.txt"), LETTER))
    api.apply(masking, "in", "out")
    replace = Path.replace

    def stopping(path, target):
        if target == Path("out", stops_at):
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        with pytest.raises(KeyboardInterrupt):
            api.apply(masking, "in", "out", placeholders=True)
    assert set(read("out").values()) <= {NAMED}
    api.apply(masking, "in", "out", placeholders=True, resume=True)
    assert read("out") == {"a.txt": NAMED, "b.txt": NAMED}
