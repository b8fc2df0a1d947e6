import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
import spacy

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core import progress
from spacy_selective.judge.judge import Judge
from spacy_selective.judge.opening import open_pipeline

from .. import tiny

ROWS = [row | {"id": n} for n, row in enumerate(tiny.pairs(300, seed=6))]
ADDED = [
    "predicted",
    "cats",
    "maxprob",
    "calibrated_conf",
    "abstain",
    "abstain_reason",
    "truncated",
]


@pytest.fixture
def rows(tmp_path):
    return tiny.write_jsonl(tmp_path / "rows.jsonl", ROWS)


def test_rows_keep_their_order_and_fields_and_are_routed(calibrated, nlp, tmp_path):
    result = api.apply(
        calibrated, ROWS, tmp_path / "yes.jsonl", abstained=tmp_path / "no.jsonl", label="label"
    )
    answered, abstained = (tiny.read_jsonl(tmp_path / f"{name}.jsonl") for name in ("yes", "no"))
    docs = list(nlp.pipe(api.make_pair(nlp, *row) for row in tiny.sides(ROWS)))
    assert [row["id"] for row in abstained] == [n for n, doc in enumerate(docs) if doc._.abstain]
    assert [r["calibrated_conf"] for r in answered] == pytest.approx(
        [d._.calibrated_conf for d in api.accepted(docs)], abs=1e-5
    )
    assert list(answered[0]) == [*ROWS[0], *ADDED]
    assert result.coverage == len(answered) / len(ROWS)
    assert result.risk == sum(row["predicted"] != row["label"] for row in answered) / len(answered)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "jsonl.gz"])
def test_no_text_stops_it(calibrated, entities, tmp_path, suffix):
    texts = ["w1 " * 400_000, "🙂", "שלום", "你好", "a\0b", "\ud800", "a\u2028b", "", None, 7]
    rows, out = [{"text_a": text, "text_b": "w2"} for text in texts], tmp_path / f"out.{suffix}"
    api.apply(calibrated, rows, out)
    read = {"csv": lambda p: pd.read_csv(p), "parquet": pd.read_parquet}
    table = read.get(suffix, lambda p: pd.read_json(p, lines=True, dtype=object))(out)
    assert list(table["truncated"]) == [True] + [False] * 9
    assert [reason == "empty" for reason in table["abstain_reason"]] == [False] * 7 + [
        True,
        True,
        False,
    ]
    if suffix == "jsonl":
        assert [row["text_a"] for row in tiny.read_jsonl(out)] == texts
        api.apply(entities, [{"text": text} for text in texts], out)
        assert [row.get("truncated", False) for row in tiny.read_jsonl(out)] == [True] + [False] * 9


def test_csv_keeps_formulas_as_text_and_users_columns(calibrated, tmp_path):
    row = {"text_a": "=1+1", "text_b": "@x", "predicted": "mine", "=sum": "-5"}
    with pytest.warns(SelectiveWarning, match="written as input_predicted"):
        api.apply(calibrated, [row], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as stream:
        (written,) = csv.DictReader(stream)
    assert list(written.items())[:4] == [
        ("text_a", "'=1+1"),
        ("text_b", "'@x"),
        ("input_predicted", "mine"),
        ("'=sum", "-5"),
    ]


def test_standard_input_and_output(cli, calibrated):
    result = cli("apply", calibrated, "-", "-o", "-", input="text_a;text_b\nw1;\x1b[31m[red]yes\n")
    assert json.loads(result.stdout)["text_b"] == "\x1b[31m[red]yes"
    assert "\\x1b[31m[red]yes" in result.stderr
    assert "\x1b" not in result.output
    assert "at calibration" in result.stderr


def test_the_output_may_be_the_input(calibrated, rows):
    api.apply(calibrated, rows, rows)
    assert [row["id"] for row in tiny.read_jsonl(rows)] == list(range(len(ROWS)))


def test_in_place_is_refused_where_something_could_be_lost(calibrated, rows, tmp_path):
    for data, others in (
        (rows, {"abstained": tmp_path / "no.csv"}),
        (shutil.copy(rows, tmp_path / "rows.txt"), {}),
    ):
        with pytest.raises(SelectiveError, match="would be lost"):
            api.apply(calibrated, data, data, **others)


def test_gold_labels_that_the_model_lacks_give_no_risk(calibrated, tmp_path):
    with pytest.warns(SelectiveWarning, match="left out of the risk"):
        result = api.apply(calibrated, ROWS, tmp_path / "out.jsonl", label="id")
    assert result.risk is None


def test_a_table_on_standard_input_is_not_taken_for_plain_text(cli, entities):
    result = cli("apply", entities, "-", "-o", "/dev/stdout", input="id\tsentence\n1\tAda\n")
    assert json.loads(result.stdout)["sentence"] == "Ada"


def test_removed_spans_still_count_and_send_their_text_to_review(entities, tmp_path):
    settings = {"components.selective_spans.remove_abstained": True}
    spacy.load(entities, config=settings).to_disk(tmp_path / "removing")
    result = api.apply(
        tmp_path / "removing",
        [{"text": "Ada met Apple"}],
        tmp_path / "a.jsonl",
        abstained=tmp_path / "b.jsonl",
    )
    assert result.coverage == 0.5
    assert [span["text"] for span in tiny.read_jsonl(tmp_path / "b.jsonl")[0]["spans"]] == ["Ada"]


def test_a_shift_is_noticed(calibrated, tmp_path, recwarn):
    api.apply(calibrated, ROWS, tmp_path / "out.jsonl")
    assert not [warning for warning in recwarn if "shifted" in str(warning.message)]
    with pytest.warns(SelectiveWarning, match="probably shifted"):
        api.apply(
            calibrated, [r for r in ROWS if "maybe" not in r["text_b"]], tmp_path / "out.jsonl"
        )


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space"), 1)]
)
def test_a_fault_keeps_the_earlier_output_and_resumes(
    cli, calibrated, rows, tmp_path, monkeypatch, fault, status
):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 64)
    out, scored, faults = tmp_path / "out.jsonl", [], [fault]
    cli("apply", calibrated, rows, "-o", out)
    whole = out.read_bytes()

    records = Judge.records

    def faulty(runner, texts, _explain):
        if len(scored) == 128 and faults:
            raise faults.pop()
        scored.extend(texts)
        return records(runner, texts)

    monkeypatch.setattr(Judge, "records", faulty)
    out.write_text("earlier")
    cli("apply", calibrated, rows, "-o", out, status=status)
    assert out.read_text() == "earlier"
    with pytest.raises(SelectiveError, match="input has changed"):
        api.apply(calibrated, ROWS[1:], out, resume=True)
    with (tmp_path / ".out.jsonl.partial").open("a") as partial:
        partial.write('{"half a row')
    assert "300 rows" in cli("apply", calibrated, rows, "-o", out, "--resume").stdout
    assert (out.read_bytes(), len(scored)) == (whole, len(ROWS))
    assert sorted(os.listdir(tmp_path)) == ["out.jsonl", "rows.jsonl"]


def test_a_killed_process_resumes(entities, tmp_path):
    data = tiny.write_jsonl(tmp_path / "rows.jsonl", [{"text": f"Acme {n}"} for n in range(20_000)])
    command = [
        sys.executable,
        "-m",
        "spacy_selective",
        "apply",
        entities,
        data,
        "-o",
        tmp_path / "out.jsonl",
    ]
    with subprocess.Popen(command) as process:
        while not (tmp_path / ".out.jsonl.progress").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "out.jsonl").exists()
    changed = spacy.load(entities)
    changed.get_pipe("entity_ruler").add_patterns([{"label": "ORG", "pattern": "7"}])
    changed.to_disk(tmp_path / "changed")
    with pytest.raises(SelectiveError, match="another pipeline"):
        api.apply(tmp_path / "changed", data, tmp_path / "out.jsonl", resume=True)
    api.apply(entities, data, tmp_path / "out.jsonl", resume=True)
    api.apply(entities, data, tmp_path / "whole.jsonl")
    assert (tmp_path / "out.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()


def test_the_vocabulary_does_not_grow(entities):
    pipeline = open_pipeline(entities)
    pipeline.records([["Acme"]])
    before = len(pipeline.source.nlp.vocab.strings)
    results = pipeline.records([[f"Acme word{n}"] for n in range(100)])
    assert results[-1]["spans"][0]["text"] == "Acme"
    assert len(pipeline.source.nlp.vocab.strings) == before


@pytest.mark.parametrize("unjudged", ["abstain", "keep"])
def test_span_coverage_is_among_judged_spans_like_the_expected_one(rules, tmp_path, unjudged):
    nlp = spacy.load(rules)
    nlp.get_pipe("entity_ruler").add_patterns([{"label": "NO_GOLD", "pattern": "Someday"}])
    nlp.to_disk(tmp_path / "rules")
    api.calibrate(tmp_path / "rules", tiny.gold_spans(100), tmp_path / "p", spans="ents")
    settings = {"components.selective_spans.unjudged": unjudged}
    spacy.load(tmp_path / "p", config=settings).to_disk(tmp_path / "p")
    rows = [row | {"text": row["text"] + " Someday"} for row in tiny.gold_spans(100)]
    result = api.apply(tmp_path / "p", rows, tmp_path / "out.jsonl")
    measured = api.evaluate(tmp_path / "p", rows, tmp_path / "report")
    assert measured["unjudged"]["NO_GOLD"] == 100
    assert 0 < result.coverage == measured["pooled"]["coverage"] < 1
