"""Whatever a command is told to write, it refuses or keeps all of its inputs."""

import csv
import datetime
import gzip
import os
import shutil
import subprocess
import sys
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spacy_selective as api
from spacy_selective import SelectiveError
from spacy_selective.core import progress
from spacy_selective.core.atomic import locked
from spacy_selective.tasks.review import ReviewForm

from .. import tiny


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(folder, command, *arguments, match="would be lost", **options):
    before = contents(folder)
    with pytest.raises(SelectiveError, match=match):
        command(*arguments, **options)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "content", "lost"),
    [
        ("a.csv", b"Export of 3 March; owner Ada\n\nid;text;phone\n1;Ada;47\n", "line 1"),
        ("a.csv", b"my only text here\n", "line 1"),
        ("a.csv", b"text,phone\nAda,47\nAda,+4712345678\n", "line 3"),
        ("a.csv", b'text,delta\nAda,"-1,5"\n', "line 2"),
        ("a.csv", b"text,note,note\nAda,a,b\n", "line 1"),
        ("a.csv", b'{"text": "Ada"}\n', "line 1"),
        ("a.tsv", b"text\tid\nAda\t1\nshort\n", "line 3"),
        ("a.jsonl", b'{"text": "Ada"}\n{"text": \n', "line 2"),
        ("a.jsonl", b'{"text": "Ada"}\n{"text": ["Ada"]}\n', "line 2"),
        ("a.jsonl", b'{"text": "Ada", "price": 0.12345678901234567890}\n', "line 1"),
        ("a.jsonl", b'{"text": "Ada", "limit": {"most": Infinity}}\n', "line 1"),
        ("a.jsonl", b'{"text": "Ada", "tag": 1, "tag": 2}\n', "line 1"),
    ],
)
def test_a_file_that_would_not_come_back_whole_is_refused(entities, tmp_path, name, content, lost):
    file = tmp_path / name
    file.write_bytes(content)
    match = f"{lost}.* would be lost"
    refused(tmp_path, api.apply, entities, file, file, match=match, skip_bad_rows=True)


@pytest.mark.parametrize("write", ["to_excel", "to_parquet"])
def test_a_file_whose_name_hides_its_format_is_refused(entities, tmp_path, write):
    with (tmp_path / "a.csv").open("wb") as stream:
        getattr(pd.DataFrame({"text": ["Ada"]}), write)(stream)
    refused(tmp_path, api.apply, entities, tmp_path / "a.csv", tmp_path / "a.csv", match=None)


@pytest.mark.parametrize(
    ("name", "content", "cells"),
    [
        ("a.csv", b'\xef\xbb\xbftext,n\r\n"Ada,\n""b""",-5\r\n\r\n', ['Ada,\n"b"', "-5"]),
        ("a.csv", ",text\n007,Åda\n".encode("utf-16"), ["007", "Åda"]),
        ("a.csv", b"text;n\nAda;1,5\n", ["Ada", "1,5"]),
        ("a.tsv", b'text\tn\n"Ada" said "no\t1e5\n', ['"Ada" said "no', "1e5"]),
    ],
)
def test_a_table_that_comes_back_whole_is_written_in_place(
    entities, tmp_path, name, content, cells
):
    file = tmp_path / name
    file.write_bytes(content)
    for _ in range(2):
        api.apply(entities, file, file)
        with file.open(encoding="utf-8-sig", newline="") as stream:
            header, row = csv.reader(stream, delimiter="\t" if name == "a.tsv" else ",")
        assert (row[:2], header[-1]) == (cells, "spans")


def test_packed_json_is_written_in_place(entities, tmp_path):
    file = tmp_path / "a.jsonl.gz"
    file.write_bytes(gzip.compress(b'{"text":"Ada","n":[2.50,1e5,12345678901234567890]}\n\n'))
    api.apply(entities, file, file)
    assert b'[2.5, 100000.0, 12345678901234567890], "spans"' in gzip.decompress(file.read_bytes())


def test_parquet_keeps_its_types_and_metadata_in_place(entities, tmp_path):
    columns = {
        "text": ["Ada", "Acme", "none"],
        "at": pa.array([datetime.datetime(2020, 1, 2)] * 3, pa.timestamp("ms", "Europe/Oslo")),
        "price": [Decimal("1.10"), None, Decimal("3.00")],
        "small": pa.array([1, 2, 3], pa.int8()),
        "most": [float("inf"), 0.0, None],
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "truncated": [b"\xff", b"", None],
    }
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table(columns, metadata={"owner": "Ada"}), file, row_group_size=2)
    before = pq.read_table(file).rename_columns({"truncated": "input_truncated"})
    api.apply(entities, file, file)
    after = pq.read_table(file)
    assert after.drop_columns("spans").equals(before)
    assert after.schema.metadata == {b"owner": b"Ada"}
    assert [len(spans) for spans in after["spans"].to_pylist()] == [1, 1, 0]
    for table, options in ((before[:0], {}), (before, {"use_deprecated_int96_timestamps": True})):
        pq.write_table(table, file, **options)
        refused(tmp_path, api.apply, entities, file, file)


def test_every_name_of_the_input_counts(entities, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("A title\nid,text\n1,Ada\n")
    (tmp_path / "folder").symlink_to(tmp_path / ".")
    (tmp_path / "link.jsonl").symlink_to(file)
    (tmp_path / "hard.csv").hardlink_to(file)
    for name in ("folder/a.csv", "link.jsonl", "hard.csv", "missing/../a.csv"):
        refused(tmp_path, api.apply, entities, file, tmp_path / name)
        refused(tmp_path, api.apply, entities, file, tmp_path / "b.csv", abstained=tmp_path / name)


def test_a_file_on_standard_input_counts(entities, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("A title\nid,text\n1,Ada\n")
    usual = os.dup(0)
    try:
        with file.open() as stream:
            os.dup2(stream.fileno(), 0)
            refused(tmp_path, api.apply, entities, "-", file)
    finally:
        os.dup2(usual, 0)
        os.close(usual)


@pytest.mark.parametrize("name", ["out.jsonl.bad-rows.jsonl", ".out.jsonl.partial"])
def test_the_files_beside_an_output_count(entities, tmp_path, name):
    file = tiny.write_jsonl(tmp_path / name, [{"text": "Ada"}, "a bad row"])
    refused(tmp_path, api.apply, entities, file, tmp_path / "out.jsonl", skip_bad_rows=True)


def test_apply_spares_its_pipeline_and_may_store_results_in_it(entities, tmp_path):
    pipeline, rows = shutil.copytree(entities, tmp_path / "p"), [{"text": "Ada"}]
    (pipeline / "meta.json").rename(tmp_path / "blob")
    (pipeline / "meta.json").symlink_to(tmp_path / "blob")
    for name in ("config.cfg", "meta.json", "entity_ruler/patterns.jsonl", "../blob"):
        refused(tmp_path, api.apply, pipeline, rows, pipeline / name)
    for _ in range(2):
        api.apply(pipeline, rows, pipeline / "out.json", abstained=pipeline / "new/review.csv")


def test_a_second_run_is_refused_while_the_first_goes_on_whole(entities, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 4)
    rows = [{"text": f"Acme {n}"} for n in range(300)]
    out, review, other = (tmp_path / f"{name}.jsonl" for name in ("out", "review", "other"))
    (tmp_path / "link.jsonl").symlink_to(out)

    def with_rivals():
        yield from rows[:200]
        for output, options in (
            (out, {}),
            (out, {"resume": True}),
            (tmp_path / "link.jsonl", {}),
            (other, {"abstained": review}),
        ):
            refused(tmp_path, api.apply, entities, rows, output, match="Another run", **options)
        yield from rows[200:]

    api.apply(entities, with_rivals(), out, abstained=review)
    written = [row["text"] for file in (out, review) for row in tiny.read_jsonl(file)]
    assert sorted(written) == sorted(row["text"] for row in rows)
    assert sorted(os.listdir(tmp_path)) == ["link.jsonl", "out.jsonl", "review.jsonl"]


def test_a_lock_holds_between_processes_and_ends_with_a_kill(tmp_path):
    script = (
        "import pathlib, sys; from spacy_selective.core.atomic import locked\n"
        "with locked(pathlib.Path(sys.argv[1])): print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(SelectiveError, match="Another run"), locked(tmp_path / "out"):
            pass
        holder.kill()
    with locked(tmp_path / "out"):
        pass
    assert not os.listdir(tmp_path)


def test_a_resumed_run_takes_no_rows_of_another(entities, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 50)
    monkeypatch.setattr(ReviewForm, "is_needed", lambda *_: True)
    ours, theirs = ([{"text": f"{word} {n}"} for n in range(200)] for word in ("ours", "theirs"))

    def interrupted(rows):
        yield from rows[:150]
        raise KeyboardInterrupt

    review = tmp_path / "review.jsonl"
    for name, rows in (("a.jsonl", ours), ("b.jsonl", theirs)):
        with pytest.raises(KeyboardInterrupt):
            api.apply(entities, interrupted(rows), tmp_path / name, abstained=review)
    api.apply(entities, ours, tmp_path / "a.jsonl", abstained=review, resume=True)
    assert [row["text"] for row in tiny.read_jsonl(review)] == [row["text"] for row in ours]


def test_train_takes_its_own_held_out_rows_again_unless_it_would_change_them(config, tmp_path):
    rows, out = [row | {"user": n // 2} for n, row in enumerate(tiny.pairs(40))], tmp_path / "out"
    options = {"config": config, "epochs": 1, "heldout": out / "heldout.jsonl"}
    api.train(rows, out, config=config, epochs=1, split_by="user")
    before = options["heldout"].read_bytes()
    api.train(rows, out, **options)
    assert options["heldout"].read_bytes() == before
    for added in (b'"label": ""', b'"label": "SAME"'):
        options["heldout"].write_bytes(before + b'{"text_a": "a", "text_b": "b", %s}\n' % added)
        refused(tmp_path, api.train, rows, out, match="line 9 would be lost", **options)


def test_train_spares_the_inputs_in_its_output(trained, config, tmp_path):
    out, rows = shutil.copytree(trained, tmp_path / "out"), tiny.pairs(40)
    (tmp_path / "link").symlink_to(out)
    inside = tiny.write_jsonl(out / "vocab/rows.jsonl", rows)
    for data, options in (
        (tmp_path / "link/heldout.jsonl", {}),
        (rows, {"heldout": out / "dynamics.jsonl"}),
        (inside, {}),
        (rows, {"base_model": str(tmp_path / "link/selective_classifier/model")}),
    ):
        refused(tmp_path, api.train, data, out, config=config, **options)
    mine = tiny.write_jsonl(out / "mine.jsonl", rows)
    with locked(out):
        refused(tmp_path, api.train, mine, out, config=config, match="Another run")
    api.train(mine, out, config=config, epochs=1)
    assert tiny.read_jsonl(mine) == rows


def test_convert_spares_the_files_of_a_folder_that_it_reads(tmp_path):
    api.convert(tiny.pairs(5), tmp_path / "corpus/a.spacy")
    refused(tmp_path, api.convert, tmp_path / "corpus", tmp_path / "corpus/a.spacy")
    assert api.convert(tmp_path / "corpus", tmp_path / "corpus/b.spacy").rows == 5


def test_no_file_of_a_model_is_written_over(trained, annotations, nli, tmp_path):
    model, rows = shutil.copytree(trained, tmp_path / "model"), tiny.pairs(40, seed=3)
    folder = shutil.copytree(nli, tmp_path / "nli")
    refused(tmp_path, api.annotate, model, rows, model / "meta.json")
    refused(tmp_path, api.annotate, folder, rows, folder / "config.json")
    features = model / "dynamics.jsonl"
    refused(tmp_path, api.fit, model, annotations, tmp_path / "out", features_csv=features)


def test_a_folder_that_is_replaced_may_hold_only_inputs_that_it_keeps(
    calibrated, annotations, tmp_path
):
    out, rows = shutil.copytree(calibrated, tmp_path / "out"), tiny.pairs(60, seed=3)
    inside = tiny.write_jsonl(out / "selective_classifier/rows.jsonl", rows)
    refused(tmp_path, api.calibrate, out, inside, out)
    refused(tmp_path, api.calibrate, out / "selective_classifier/model", rows, out)
    refused(tmp_path, api.threshold, out, inside, output=out, coverage=0.5)
    refused(tmp_path, api.fit, out, shutil.copy(annotations, out / "vocab"), out)
    beside = tiny.write_jsonl(tmp_path / "out.annotations.jsonl", rows)
    refused(tmp_path, api.calibrate, out, beside, out, max_risk=0.1)
    mine = tiny.write_jsonl(out / "rows.jsonl", rows)
    api.calibrate(out, mine, out, method="maxprob")
    for _ in range(2):
        api.evaluate(out, mine, out / "report")
    refused(tmp_path, api.evaluate, out, out / "report/metrics.json", out / "report")
    assert tiny.read_jsonl(mine) == rows


def test_nothing_of_the_users_is_lost_to_a_part_of_the_same_name(entities, trained, tmp_path):
    out = shutil.copytree(entities, tmp_path / "out")
    (out / "selective_classifier").mkdir()
    rows = tiny.write_jsonl(out / "selective_classifier/rows.jsonl", tiny.pairs(60, seed=3))
    with pytest.raises(SelectiveError, match="is not ours"):
        api.calibrate(trained, rows, out, method="maxprob")
    assert rows.exists()
    with pytest.raises(SelectiveError, match="could replace a part of the pipeline"):
        api.calibrate(trained, rows, tmp_path / "new", features_csv=tmp_path / "new/config.cfg")
