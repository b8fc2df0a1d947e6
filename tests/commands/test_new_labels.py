"""A new subject's way from `monitor`'s clusters, through reviewers, to each command."""

import csv
import json
import re
import shlex
import warnings
from xml.etree import ElementTree

import openpyxl
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.datasets.new_labels import is_typo, settled, train_line
from spacy_selective.datasets.tag_examples import has_several_labels, read_tags
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.reviewing.files import ReviewRow, TaskFiles
from spacy_selective.tasks.questions import AnyTags, OneLabel

from .. import tiny
from ..topics import ELSEWHERE, TOPICS, rows, texts
from .test_review import answer, data_of

NEW = {"crypto": ELSEWHERE[:5], "loans": ELSEWHERE[5:]}
TRAFFIC = rows(240, 12) + rows(60, 13, NEW)
GOLD = {row["text"]: row["label"] for row in TRAFFIC}
LABELS = ["billing", "card_arrival", "shipping"]


def read(data, **options):
    return read_labelled(Reader(ReadOptions(**options), "unused"), data)


def table(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


def test_the_advice_of_monitor_runs_and_finds_the_new_subjects(routed, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    some = [{"id": n, "my body": row["text"], "text": "w0"} for n, row in enumerate(TRAFFIC)]
    tiny.write_jsonl(tmp_path / "my week.jsonl", some)
    (tmp_path / "new_tasks.xlsx").write_text("answers")
    flags = ("--text-a", "my body", "-o", "out")
    printed = cli("monitor", routed.output, "my week.jsonl", *flags, status=4).stdout
    clusters = json.loads((tmp_path / "out/monitor.json").read_text())["clusters"]
    files = [table(tmp_path / "out" / cluster["file"]) for cluster in clusters]
    assert [len(file) for file in files] == [cluster["rows"] for cluster in clusters]
    assert all(TRAFFIC[int(row["id"])]["text"] == row["text"] for file in files for row in file)
    assert {frozenset(map(GOLD.get, texts(file))) for file in files[:2]} == {
        frozenset([label]) for label in NEW
    }
    cli(*shlex.split(re.search(r"`spacy-selective (review .*)`", printed)[1]))
    drawn = [row[0].value for row in openpyxl.load_workbook("new_tasks_2.xlsx").active]
    assert {*map(GOLD.get, drawn)} >= {*NEW}


def test_clusters_are_replaced_unless_they_hold_work(routed, tmp_path):
    out = tmp_path / "out"
    assert len(api.monitor(routed.output, TRAFFIC, out)["clusters"]) > 2
    api.monitor(routed.output, TRAFFIC[-10:], out)
    assert [file.name for file in out.glob("clusters/*.csv")] == ["1.csv"]
    for name in ("1.csv", "mine.csv"):
        (out / "clusters" / name).write_text("text\nmine\n")
        with pytest.raises(SelectiveError, match=f"{name} would be lost"):
            api.monitor(routed.output, TRAFFIC, out)
        (out / "clusters" / name).unlink()
    assert api.monitor(routed.output, [{"text": ""}], out)["clusters"] == []
    assert not (out / "clusters").exists()


def test_a_labelled_cluster_cannot_certify(routed, tmp_path):
    api.monitor(routed.output, TRAFFIC[-30:], tmp_path / "out")
    some = [row | {"label": "a"} for row in table(tmp_path / "out/clusters/1.csv")]
    with pytest.raises(CertificationError, match="no audit rows"):
        api.threshold(routed.output, some, output=tmp_path / "no", max_risk=0.9)


@pytest.mark.parametrize("has_encoder", [True, False])
def test_like_draws_the_nearest_and_files_take_turns(has_encoder, routed, model, tmp_path):
    pipeline, path = routed.output, tmp_path / "tasks.json"
    if not has_encoder:
        pipeline = api.calibrate(model, rows(150), tmp_path / "p", sts_model="none", threshold=0.99)
        pipeline = pipeline.output
    (words := tmp_path / "words.txt").write_text(" ".join(NEW["loans"]))
    like = [rows(9, 1, {"crypto": NEW["crypto"]}), words]
    api.review(pipeline, TRAFFIC[200:], path, like=like, uncertain=12, audit=0)
    tasks = data_of(path)
    assert sorted(map(GOLD.get, texts(tasks))) == ["crypto"] * 6 + ["loans"] * 6
    assert {task["selective_sample"] for task in tasks} == {"uncertain"}
    api.review(pipeline, TRAFFIC[200:], tmp_path / "b.json", like=path, uncertain=12, audit=0)
    assert not {*texts(data_of(tmp_path / "b.json"))} & {*texts(tasks)}


def test_answers_draw_their_new_label_also_where_the_pipeline_is_sure(routed, tmp_path):
    """The pipeline takes the new label for `a`, and answers."""
    hidden = {"crypto": [*TOPICS["a"][:3], TOPICS["a"][0]]}
    some = rows(40, 1, hidden) + rows(120, 2, {label: TOPICS[label] for label in "bcd"})
    answers = [
        row | {"selective_sample": "uncertain", "selective_task": f"r1-{n}"}
        for n, row in enumerate(some[37:50], start=1)
    ]
    api.review(
        routed.output, some, path := tmp_path / "a.json", like=answers, uncertain=10, audit=0
    )
    drawn = texts(data_of(path))
    assert len({*drawn} & {*texts(some[:37])}) == 10
    assert not all(x["abstain"] for x in api.score(spacy.load(routed.output), drawn))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"like": TRAFFIC, "uncertain": 0}, "cannot be 0"),
        ({"like": [{"text": " "}]}, "has no text"),
        ({"like": "nowhere.csv"}, "no file nowhere.csv"),
    ],
)
def test_like_refuses(options, message, routed, tmp_path):
    with pytest.raises(SelectiveError, match=message):
        api.review(routed.output, TRAFFIC, tmp_path / "tasks.csv", **options)


def written(path, question):
    marks = ({"selective_sample": "audit", "selective_task": f"r1-{n}"} for n in (1, 2))
    tasks = [ReviewRow({"text": x["selective_task"]}, question, "", x, {}, "", 0.5) for x in marks]
    TaskFiles(path, None).write(tasks, LABELS)
    return path


def typed_into(tool, folder, question, text):
    """Return an export whose first task keeps our choice, and has `text` typed in."""
    path = written(
        folder / ("tasks.jsonl" if tool.startswith("prodigy") else "tasks.json"), question
    )
    if tool.startswith("prodigy"):
        first, second = (task | {"answer": "accept"} for task in tiny.read_jsonl(path))
        field = first["config"]["blocks"][1]["field_id"]
        return [first | {field: text, "answer": tool.split()[1]}, second | {field: ""}]
    name, tasks = ElementTree.parse(path.with_suffix(".xml")).find("TextArea").get("name"), []
    for n, task in enumerate(json.loads(path.read_text())):
        result = [{"from_name": name, "type": "textarea", "value": {"text": [text]}}] * (n == 0)
        result = task["predictions"][0]["result"] + result
        flat = {"id": n, "label": "billing", name: text * (n == 0), "annotator": 1}
        is_flat = tool == "label-studio flat"
        more = {"annotations": [{"result": result}]}
        tasks.append(task["data"] | flat | {"annotation_id": n} if is_flat else task | more)
    return tasks


@pytest.mark.parametrize(
    "tool", ["label-studio", "label-studio flat", "prodigy accept", "prodigy reject"]
)
def test_a_typed_label_replaces_one_choice_and_adds_to_tags(tool, tmp_path):
    reader = Reader(ReadOptions(), "unused")
    export = typed_into(tool, tmp_path, OneLabel(LABELS, ["billing"]), " Crypto ")
    assert read(export).labels == ["Crypto", "billing"]
    assert not has_several_labels(reader, export)
    assert settled([read(export)], (), reader.options.renames)[1] == {"Crypto": 1}
    export = typed_into(tool, tmp_path, AnyTags(LABELS, ["billing"]), "crypto, loans")
    kept = ("billing",) * (tool != "prodigy reject")
    tags = [row.tags for row in read_tags(reader, export, None, None).examples]
    assert tags == [(*kept, "crypto", "loans"), ("billing",)]


def test_excel_asks_before_it_takes_a_new_label(tmp_path):
    sheet = openpyxl.load_workbook(written(tmp_path / "a.xlsx", OneLabel(LABELS))).active
    (rule,) = sheet.data_validations.dataValidation
    assert (rule.errorStyle, rule.showErrorMessage) == ("warning", True)


def test_commands_name_a_new_label_and_count_its_rows_as_mistakes(routed, model, words, tmp_path):
    path, pipeline, out = tmp_path / "tasks.csv", routed.output, tmp_path / "out"
    api.review(pipeline, [{"text": text} for text in GOLD], path, audit=150, uncertain=0)
    # Some of the new label's rows look like an old label's, and so get answered.
    gold = {text: "crypto" if text.startswith("w0") else label for text, label in GOLD.items()}
    plain = [{"text": text, "label": gold[text]} for text in texts(table(path))]
    answer(path, gold)
    expected = api.evaluate(pipeline, plain, tmp_path / "r", unknown_labels="wrong")["pooled"]
    message = rf"new label.*crypto.*`spacy-selective train TRAINING_FILE {re.escape(str(path))} "
    commands = [
        lambda: api.evaluate(pipeline, path, tmp_path / "r")["pooled"]["risk"],
        lambda: api.monitor(pipeline, plain, out, reviewed=path)["risk"]["checks"][0]["risk"],
        lambda: api.apply(pipeline, path, tmp_path / "o.jsonl", label="label").risk,
        lambda: api.threshold(pipeline, path, output=tmp_path / "t", coverage=0.5),
        lambda: api.annotate(model, path, tmp_path / "a.jsonl", sts_model="none"),
        lambda: api.convert(path, tmp_path / "a.spacy"),
    ]
    results = []
    for command in commands:
        with pytest.warns(SelectiveWarning, match=message):
            results.append(command())
    assert results[:3] == [pytest.approx(expected["risk"])] * 3
    assert expected["risk"] > 0.03
    with pytest.raises(SelectiveError, match="If that is a new label, teach it with `spacy-sel"):
        api.evaluate(pipeline, plain, tmp_path / "r")


def reviewed(*labels):
    mark = {"selective_sample": "uncertain"}
    return [{"text": f"w{n}", "label": label, **mark} for n, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("labels", "fix"),
    [
        (["biling"], "biling=billing"),
        (["Card arival"], "Card arival=card_arrival"),
        (["cardarrival"], "cardarrival=card_arrival"),
        (["crytpo", "crypto", "crypto"], "crytpo=crypto"),
        (["none of those"], "none of those=none of these"),
    ],
)
def test_a_typo_is_refused_until_it_is_renamed_or_confirmed(labels, fix):
    old, (typo, right) = [{"text": x, "label": x} for x in LABELS], fix.split("=")

    def new_labels(**options):
        files = [read(old, **options), read(reviewed("billing", *labels), **options)]
        return settled(files, (), ReadOptions(**options).renames)[1]

    with pytest.raises(
        SelectiveError, match=f"row 2: {typo} looks like a typo of the label {right}"
    ):
        new_labels()
    assert typo not in new_labels(label_map={typo: right})
    assert typo in new_labels(label_map={typo: typo})


@pytest.mark.parametrize("both", ["billing, shipping", "Billing/shipping", "billing or shipping"])
def test_two_labels_in_an_answer_are_neither_tags_nor_a_new_label(both, tmp_path):
    files = [[{"text": x, "label": x} for x in LABELS], reviewed("billing", "shipping", both)]
    with pytest.raises(SelectiveError, match=f"row 3: '{both}' names several labels"):
        api.train(files, tmp_path / "model")
    options = ReadOptions(label_map=f"{both}={both}")
    assert settled([*map(read, files)], (), options.renames)[1] == {both: 1}


def test_the_train_line_replaces_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "next_model").mkdir()
    assert train_line("a.csv", "next_model").endswith("next_model --output next_model_2`")


def test_another_letter_case_is_the_old_label():
    files = [
        read([{"text": x, "label": x} for x in LABELS]),
        read(reviewed("Card Arrival", "BILLING")),
    ]
    (_, answers), new = settled(files, (), ReadOptions().renames)
    assert (answers.labels, new) == (["card_arrival", "billing"], {})


@pytest.mark.parametrize(
    "pair", ["tier 1/tier 2", "plan a/plan b", "irrelevant/relevant", "tax/fax", "male/female"]
)
def test_near_names_can_be_different_labels(pair):
    assert not is_typo(*pair.split("/"))


@given(st.text("abc", min_size=5, max_size=14), st.data())
def test_any_single_slip_is_a_typo(name, data):
    at, letter = data.draw(st.integers(0, len(name) - 2)), data.draw(st.sampled_from("abz"))
    head, (first, second), tail = name[:at], name[at : at + 2], name[at + 2 :]
    for middle in (second, letter + second, second + first, first + letter + second):
        assert is_typo(head + middle + tail, name)
    assert not is_typo(f"zzz{name}", name)


def test_an_update_routes_the_new_label_and_certifies_only_on_new_traffic(config, words, tmp_path):
    model, router = tmp_path / "model", tmp_path / "router"
    new = {"crypto": NEW["crypto"]}
    answers = [row | {"selective_sample": "uncertain"} for row in rows(30, 3, new) + rows(10, 4)]
    answers[-1]["label"] = answers[-1]["label"].upper()
    old = [row | {"label": "a"} if n % 25 == 0 else row for n, row in enumerate(rows(600))]
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        trained = api.train([old, answers], model, config=config)
        api.calibrate(model, model / "heldout.jsonl", router, sts_model=words, method="maxprob")
    assert sorted(trained.labels) == ["a", "b", "c", "crypto", "d"]
    records = api.score(spacy.load(router), texts(rows(50, 5, new)))
    assert sum(x["predicted"] == "crypto" and not x["abstain"] for x in records) >= 35
    for pipeline in (model, router):
        with pytest.raises(CertificationError, match="from before reviewers added crypto"):
            api.calibrate(pipeline, model / "heldout.jsonl", tmp_path / "no", max_risk=0.2)
    with pytest.raises(CertificationError, match="from before reviewers added crypto"):
        api.threshold(router, rows(100, 7), output=tmp_path / "no", max_risk=0.2)
    with pytest.raises(CertificationError, match="from before reviewers added crypto"):
        api.cascade([router, router], rows(200, 8), tmp_path / "no", max_risk=0.2)
    assert api.threshold(router, rows(100, 6, TOPICS | new), output=router, max_risk=0.2).certified


def test_an_audit_whose_new_label_was_trained_on_counts_those_rows(config, tmp_path):
    some = rows(90, 3) + rows(15, 4, {"crypto": NEW["crypto"]})
    audit = [row | {"selective_sample": "audit"} for row in some]
    api.train([rows(400), audit], model := tmp_path / "model", config=config)
    with pytest.raises(CertificationError, match="15 rows that could not be judged"):
        api.calibrate(model, audit, tmp_path / "no", max_risk=0.1, sts_model="none")
