"""Rows out to reviewers, and their answers back in."""

import csv
import json
import random
import re
import tracemalloc
from collections import Counter
from xml.etree import ElementTree

import openpyxl
import pytest
import spacy

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.datasets.gold import earlier_decisions, one_sided
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.output.writing import write_jsonl
from spacy_selective.io.rows import Reader

from .. import tiny
from ..topics import ELSEWHERE, rows, texts

FILES = ["tasks.json", "tasks.jsonl", "tasks.csv", "tasks.xlsx"]
ODD = ['=1+1 <b>"w1"</b>', "- w2\r\nw3", "#N/A", "'@w4 \x01"]
ODD += ["w5 _x0041_ _x005F_ _x0041\x1b", "\n=w6"]


def answer(path, gold, done=lambda _at: True):
    """Fills the tasks in as their tool would. `gold` has a label, or triples, for each text."""

    def spans(text):
        return [{"start": a, "end": b, "label": label} for a, b, label in gold[text]]

    def in_a_cell(text):
        value = gold[text] if text in gold else gold[text[1:]]
        return value if isinstance(value, str) else json.dumps(value)

    if path.suffix == ".json":
        tasks = [item for at, item in enumerate(json.loads(path.read_text("utf-8"))) if done(at)]
        for task in tasks:
            value = gold[text := task["data"]["text"]]
            values = [{"choices": [value]}] if isinstance(value, str) else spans(text)
            values = [value | {"labels": [value.get("label")]} for value in values]
            task["annotations"] = [{"result": [{"from_name": "label", "value": v} for v in values]}]
        path.write_text(json.dumps(tasks))
    elif path.suffix == ".jsonl":
        tasks = tiny.read_jsonl(path)
        for task in (item for at, item in enumerate(tasks) if done(at)):
            given = (
                {"accept": [gold[task["text"]]]}
                if "accept" in task
                else {"spans": spans(task["text"])}
            )
            task.update(given, answer="accept")
        tiny.write_jsonl(path, tasks)
    elif path.suffix == ".csv":
        header, *lines = csv.reader(path.open(newline="", encoding="utf-8-sig"))
        for line in (item for at, item in enumerate(lines) if done(at)):
            line[header.index("label")] = in_a_cell(line[0])
        with path.open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, delimiter=";").writerows([header, *sorted(lines)])
    else:
        book = openpyxl.load_workbook(path)
        for at, line in enumerate(book.active.iter_rows(min_row=2)):
            line[2].value = (
                in_a_cell(openpyxl.utils.escape.unescape(line[0].value)) if done(at) else None
            )
        book.save(path)
    return path


def reviewed(pipeline, some, path, done=lambda _at: True, **options):
    api.review(pipeline, [{"text": row["text"]} for row in some], path, **options)
    return answer(path, {row["text"]: row["label"] for row in some}, done)


def data_of(path):
    return [task["data"] for task in json.loads(path.read_text("utf-8"))]


def test_the_audit_is_uniform_and_the_rest_abstain_and_are_spread(routed, tmp_path):
    some = [{"text": "w0 w1 w2 w3 w4"}] * 300 + rows(1000, 7) + rows(200, 8, {"a": ELSEWHERE})
    some = [row | {"id": at} for at, row in enumerate(some)]
    result = api.review(routed.output, some, tmp_path / "tasks.json", audit=300, uncertain=40)
    assert (result.rows, result.audit, result.uncertain) == (1500, 300, 40)
    tasks = data_of(tmp_path / "tasks.json")
    audit, uncertain = (
        [t for t in tasks if t["selective_sample"] == k] for k in ("audit", "uncertain")
    )
    assert sum(task["id"] < 300 for task in audit) == pytest.approx(60, abs=18)
    assert sum(task["id"] >= 1300 for task in audit) == pytest.approx(40, abs=15)
    assert 8 < sum(task["selective_sample"] == "uncertain" for task in tasks[:170]) < 32
    assert len({tuple(task) for task in tasks if task["id"] >= 300}) == 1
    assert "label" not in uncertain[0]
    records = api.score(spacy.load(routed.output), texts(uncertain))
    assert (
        sorted(record["abstain_reason"] for record in records)
        == ["low_confidence"] * 32 + ["unfamiliar"] * 8
    )
    assert [task["confidence"] for task in uncertain] == pytest.approx(
        [record["calibrated_conf"] for record in records], abs=1e-4
    )
    assert {task["input_label"] for task in uncertain} == set("abcd")
    assert len({*texts(uncertain)} - {*texts(audit)}) == 40
    form = ElementTree.parse(tmp_path / "tasks.xml")
    assert [choice.get("value") for choice in form.iter("Choice")] == [*"abcd", "none of these"]
    assert {element.get("value")[1:] for element in form.iter("Text")} <= set(tasks[0])
    api.review(routed.output, some, tmp_path / "again.json", audit=300, uncertain=40)
    assert data_of(tmp_path / "again.json") == tasks


@pytest.mark.parametrize("name", FILES)
def test_every_tool_gives_back_the_same_rows(name, routed, tmp_path):
    some = [*rows(30, 7), *({"text": text, "label": "none of these"} for text in ODD)]
    api.review(routed.output, some, tmp_path / name, audit=50)
    with pytest.raises(SelectiveError, match=r"finished annotation|has an answer"):
        api.evaluate(routed.output, tmp_path / name, tmp_path / "report")
    export = reviewed(routed.output, some, tmp_path / name, audit=50)
    data = read_labelled(Reader(ReadOptions(), tmp_path), export)
    assert sorted(zip(data.texts, data.labels, strict=True)) == sorted(
        ((r["text"],), r["label"]) for r in some
    )
    found = api.evaluate(routed.output, export, tmp_path / "report")["pooled"]
    plain = api.evaluate(routed.output, some, tmp_path / "report", unknown_labels="wrong")["pooled"]
    assert (found["rows"], found["accuracy"]) == (36, plain["accuracy"])
    with pytest.raises(SelectiveError, match="has answers in it"):
        api.review(routed.output, some, export)


@pytest.mark.parametrize("name", FILES)
def test_spans_go_out_and_come_back(name, entities, tmp_path):
    some = [*tiny.gold_spans(60, 500), {"text": "Nobody came", "spans": []}]
    gold = {row["text"]: [list(span.values()) for span in row["spans"]] for row in some}
    api.review(entities, [{"text": text} for text in gold], tmp_path / name, audit=40, uncertain=10)
    if name == "tasks.csv":
        marked = "[[Acme|ORG]] and [[Apple|ORG]] met [[Ada|PERSON]] and Bob on Monday"
        assert marked in (tmp_path / name).read_text()
    metrics = api.evaluate(entities, answer(tmp_path / name, gold), tmp_path / "report")
    assert metrics["review"] == {"audit": {"measure": 40}, "uncertain": {"left_out": 10}}
    assert metrics["pooled"]["accuracy"] == pytest.approx(2 / 3)


def test_pairs_keep_their_sides(calibrated, tmp_path):
    some = tiny.pairs(20, seed=9)
    api.review(calibrated, some, tmp_path / "tasks.json", uncertain=0)
    assert sorted(tiny.sides(data_of(tmp_path / "tasks.json"))) == sorted(tiny.sides(some))
    assert "$text_b" in (tmp_path / "tasks.xml").read_text()


@pytest.fixture(scope="module")
def export(routed, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "tasks.json"
    return reviewed(routed.output, rows(1500, 7), path, audit=400, uncertain=100)


def only(export, kind, path):
    tasks = json.loads(export.read_text())
    path.write_text(
        json.dumps([item for item in tasks if item["data"]["selective_sample"] == kind])
    )
    return path


def test_only_the_audit_certifies_and_measures(routed, model, export, cli, tmp_path):
    audit, uncertain = (
        only(export, kind, tmp_path / f"{kind}.json") for kind in ("audit", "uncertain")
    )
    points = [
        api.threshold(routed.output, file, output=tmp_path / file.stem / "out", max_risk=0.1)
        for file in (export, audit)
    ]
    assert points[0].operating_point == points[1].operating_point
    printed = cli(
        "threshold", routed.output, export, "--max-risk", 0.1, "-o", tmp_path / "out"
    ).stdout
    assert "audit rows, 400 certify the risk" in printed
    assert "uncertain rows, 100 are left out" in printed
    assert api.evaluate(routed.output, export, tmp_path / "report")["pooled"]["rows"] == 400
    risks = [
        api.apply(routed.output, f, tmp_path / "o.jsonl", label="label").risk
        for f in (export, audit)
    ]
    assert risks[0] == risks[1] is not None
    for command, source in ((api.threshold, routed.output), (api.calibrate, model)):
        with pytest.raises(CertificationError, match="no audit rows"):
            command(source, uncertain, output=tmp_path / "none", max_risk=0.5)
    with pytest.raises(SelectiveError, match="no audit rows"):
        api.evaluate(routed.output, uncertain, tmp_path / "report")


def test_uncertain_rows_are_neighbours_and_fit_nothing(model, words, tmp_path):
    audit = [row | {"selective_sample": "audit"} for row in rows(400) if row["label"] != "d"]
    hard = [row | {"selective_sample": "Uncertain"} for row in rows(400, 2) if row["label"] == "d"]
    result = api.calibrate(model, audit + hard, tmp_path / "out", sts_model=words)
    assert result.operating_point["overall"]["rows"] == len(audit)
    assert result.details.review["uncertain"] == {"neighbours": len(hard), "left_out": 0}
    new = [row["text"] for row in rows(300, 3) if row["label"] == "d"]
    records = api.score(spacy.load(tmp_path / "out"), new)
    assert sum(record["abstain_reason"] == "unfamiliar" for record in records) < 0.15 * len(new)
    api.annotate(model, audit + hard, tmp_path / "rows.jsonl", sts_model=words)
    assert api.fit(model, tmp_path / "rows.jsonl", tmp_path / "fitted").coverage == result.coverage
    plain = [
        api.calibrate(model, part, tmp_path / "out", sts_model="none")
        for part in (audit, audit + hard)
    ]
    assert plain[0].operating_point == plain[1].operating_point


@pytest.mark.parametrize("name", FILES)
def test_an_audit_may_stop_early_and_may_have_no_gaps(name, routed, tmp_path, recwarn):
    options, point = (
        {"audit": 300, "uncertain": 30},
        {"output": tmp_path / "a/out", "max_risk": 0.08},
    )
    first = reviewed(routed.output, rows(600, 7), tmp_path / name, lambda at: at < 200, **options)
    assert api.threshold(routed.output, first, **point).certified
    assert not [warning for warning in recwarn if "gaps" in str(warning.message)]
    holes = reviewed(
        routed.output, rows(600, 7), tmp_path / f"b-{name}", lambda at: at % 4, **options
    )
    with pytest.warns(SelectiveWarning, match="has gaps"), pytest.raises(CertificationError):
        api.threshold(routed.output, holes, **point | {"output": tmp_path / "b/out"})


def test_train_takes_several_files_and_holds_out_the_audit(export, config, tmp_path):
    earlier = tiny.write_jsonl(tmp_path / "train.jsonl", rows(500, 9))
    result = api.train([earlier, export, export], tmp_path / "out", config=config, epochs=1)
    held = tiny.read_jsonl(tmp_path / "out/heldout.jsonl")
    assert [row.get("selective_sample") for row in held].count("audit") == 400
    assert "uncertain" not in {row.get("selective_sample") for row in held}
    assert result.review == {"audit": {"heldout": 400, "train": 0}, "uncertain": {"train": 100}}


def test_an_audit_of_abstained_rows_cannot_certify(routed, tmp_path):
    some = rows(900, 7)
    api.apply(routed.output, some, tmp_path / "yes.jsonl", abstained=tmp_path / "no.jsonl")
    with pytest.warns(SelectiveWarning, match="only rows that were abstained on"):
        api.review(routed.output, tmp_path / "no.jsonl", tmp_path / "tasks.json")
    export = answer(tmp_path / "tasks.json", {row["text"]: row["label"] for row in some})
    with pytest.raises(CertificationError, match="no random sample"):
        api.threshold(routed.output, export, output=tmp_path / "out", max_risk=0.9)


def test_memory_does_not_grow_with_the_rows(model, tmp_path):
    api.calibrate(model, rows(200), tmp_path / "out", sts_model="none")

    def peak(count):
        rng = random.Random(0)
        some = (
            {"text": " ".join(rng.choices(tiny.WORDS, k=6)), "pad": "x" * 8000 + str(n)}
            for n in range(count)
        )
        tracemalloc.start()
        api.review(tmp_path / "out", some, tmp_path / "tasks.json", audit=10, uncertain=10)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(100)
    assert peak(3100) < peak(1100) + 4_000_000


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.json", {"audit": 0, "uncertain": 0}, "add up to"),
        ("a.json", {"audit": -1}, "negative"),
        ("a.json", {"to": "doccano"}, "label-studio, prodigy, table"),
        ("a.json", {"to": "table"}, "End it in .csv"),
        ("a.json", {"label": "label"}, "reads no labels"),
    ],
)
def test_bad_options(name, options, message, routed, tmp_path):
    with pytest.raises(SelectiveError, match=re.escape(message)):
        api.review(routed.output, rows(5), tmp_path / name, **options)


@pytest.mark.parametrize(
    "change", [("label", "Label"), ("audit,", "audit,a note,"), ("selective_", "")]
)
def test_a_table_that_was_worked_on_is_kept(change, routed, tmp_path):
    path = reviewed(routed.output, rows(9), tmp_path / "tasks.csv")
    path.write_text(path.read_text().replace(";", ",").replace(*change))
    with pytest.raises(SelectiveError, match="would be lost"):
        api.review(routed.output, rows(9), path)


def test_a_row_counts_once_however_often_it_comes_back(routed, model, config, tmp_path):
    some, out = rows(700, 7), tmp_path / "out"
    files = [
        reviewed(routed.output, some[:n], tmp_path / f"{n}.json", uncertain=0) for n in (690, 700)
    ]
    distinct = len({task["text"] for file in files for task in data_of(file)})
    assert 100 <= distinct < 110
    assert api.evaluate(routed.output, files, tmp_path / "report")["pooled"]["rows"] == distinct
    risk = api.monitor(routed.output, some, tmp_path / "monitor", reviewed=files)["risk"]
    assert (risk["audit"], risk["gaps"]) == (distinct, 0)
    for size in (None, 50):
        api.train([rows(300, 9), files[0]], out, config=config, epochs=1, heldout_size=size)
        result = api.calibrate(
            model, [out / "heldout.jsonl", files[0]], tmp_path / "p", sts_model="none"
        )
        assert result.details.review["audit"]["fit"] == 100


def test_tasks_that_were_passed_over_at_the_start_are_gaps(routed, tmp_path):
    path = reviewed(routed.output, rows(99, 7), tmp_path / "tasks.csv", lambda at: at >= 15)
    found = api.monitor(routed.output, rows(99, 7), tmp_path / "monitor", reviewed=path)
    assert found["risk"]["gaps"] == 15
    assert "Nothing is needed" not in str(found["next_steps"])


def test_what_apply_predicted_is_no_gold(entities, tmp_path):
    gold = tiny.gold_spans(30, 500)
    api.apply(entities, gold, tmp_path / "both.jsonl")
    found = api.evaluate(entities, tmp_path / "both.jsonl", tmp_path / "report")["pooled"]
    assert found["accuracy"] == pytest.approx(2 / 3)
    api.apply(entities, [{"text": row["text"]} for row in gold], tmp_path / "ours.jsonl")
    with pytest.warns(SelectiveWarning, match="what `apply` predicted"):
        api.evaluate(entities, tmp_path / "ours.jsonl", tmp_path / "report")
    with pytest.raises(CertificationError, match="what `apply` predicted"):
        api.threshold(entities, tmp_path / "ours.jsonl", output=tmp_path / "out", max_risk=0.5)


def test_no_command_writes_over_answered_tasks(routed, tmp_path):
    tasks, some = tmp_path / "tasks.csv", rows(30, 7)
    source = tiny.write_jsonl(tmp_path / "in.jsonl", some)
    api.review(routed.output, some, tasks, audit=20)
    blank = tasks.read_bytes()
    tasks.write_bytes(answered := blank + b"an answer\r\n")
    writers = [
        lambda: api.apply(routed.output, source, tasks),
        lambda: api.apply(routed.output, source, tmp_path / "out.csv", abstained=tasks),
        lambda: api.annotate(routed.output, source, tasks),
        lambda: api.calibrate(routed.output, source, tmp_path / "again", features_csv=tasks),
    ]
    for write in writers:
        with pytest.raises(SelectiveError, match="has answers in it"):
            write()
        assert tasks.read_bytes() == answered
    tasks.write_bytes(blank)
    for _ in range(2):  # The checksum of the blank tasks must not outlive them.
        writers[0]()
    assert tasks.read_bytes() != blank


def test_answers_that_are_saved_during_a_run_are_kept(routed, tmp_path):
    api.review(routed.output, rows(30, 7), tasks := tmp_path / "tasks.csv", audit=20)

    def saving_midway():
        yield {"text": "a row"}
        tasks.write_text("answers")

    with pytest.raises(SelectiveError, match="has answers in it"):
        write_jsonl(tasks, saving_midway())
    assert tasks.read_text() == "answers"


@pytest.mark.parametrize(
    ("spans", "rate", "is_split", "is_flagged"),
    [(40, 0.2, False, False), (12, 0.3, False, False), (8, 0.1, True, True), (2, 0.9, True, True)],
)
def test_long_documents_all_abstain_somewhere_and_are_no_selection(
    spans, rate, is_split, is_flagged
):
    rng = random.Random(0)
    for _ in range(20):
        marks = [[rng.random() < rate for _ in range(spans)] for _ in range(100)]
        some = [{"spans": [{"abstain": x} for x in row]} for row in marks if any(row) >= is_split]
        decisions = Counter(found for row in some for found in earlier_decisions(row))
        assert bool(one_sided(decisions)) == is_flagged


def test_an_audit_of_long_documents_is_a_sample(entities, tmp_path, recwarn):
    short = [row["text"] for row in tiny.gold_spans(300, 500)]
    long = [{"text": ". ".join(short[at : at + 10])} for at in range(0, 300, 10)]
    api.apply(entities, long, tmp_path / "all.jsonl")
    written = tiny.read_jsonl(tmp_path / "all.jsonl")
    assert all(any(span["abstain"] for span in row["spans"]) for row in written)
    api.review(entities, tmp_path / "all.jsonl", tmp_path / "tasks.json", uncertain=0)
    assert not [warning for warning in recwarn if "abstained on" in str(warning.message)]
    assert "abstain" not in data_of(tmp_path / "tasks.json")[0]
