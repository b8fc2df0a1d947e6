"""`suspects` finds wrong labels, and its answers come back as corrections that never certify."""

import csv
import json
import random
import shlex

import openpyxl
import pytest

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError
from spacy_selective.datasets.corrections import apply_corrections
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.datasets.tag_examples import read_tags
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.mislabels import scoring

from .. import tiny, topics

NEXT = dict(zip("abcd", "bcda", strict=True))


@pytest.fixture(scope="module", autouse=True)
def one_encoder(encoder):
    """Loading it is most of the time that a search takes here."""
    loaded = scoring.Similarity.from_name(encoder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring.Similarity, "from_name", lambda *_: loaded)
        yield


def noisy(count, every=20, seed=0):
    """Every `every`-th row has the next label."""
    rows = topics.rows(count, seed)
    return [
        {"id": f"t{n}", **row, "label": row["label"] if n % every else NEXT[row["label"]]}
        for n, row in enumerate(rows)
    ]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def write_csv(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def accept(path, count):
    """As a reviewer who takes the first `count` suggestions, in the file's own tool."""
    if path.suffix == ".csv":
        rows = read_csv(path)
        write_csv(path, [x | {"label": x["suggested"] * (n < count)} for n, x in enumerate(rows)])
    elif path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        header, *rows = book.active.iter_rows()
        names = [cell.value for cell in header]
        for row in rows[:count]:
            row[names.index("label")].value = row[names.index("suggested")].value
        book.save(path)
    elif path.suffix == ".jsonl":
        tasks = tiny.read_jsonl(path)
        for task in tasks[:count]:
            task |= {"accept": [task["meta"]["suggested"]], "answer": "accept"}
        tiny.write_jsonl(path, tasks)
    else:
        tasks = json.loads(path.read_text())
        for task in tasks[:count]:
            value = {"choices": [task["data"]["suggested"]]}
            task["annotations"] = [{"result": [{"from_name": "label", "value": value}]}]
        path.write_text(json.dumps(tasks))
    return path


def corrected(*files, read=read_labelled, **options):
    reader = Reader(ReadOptions(**options), "unused")
    return apply_corrections([read(reader, file, None, None) for file in files]).files[0]


def test_the_wrong_labels_come_first_with_the_users_ids(cli, tmp_path):
    data, out = write_csv(tmp_path / "data.csv", noisy(300)), tmp_path / "out.csv"
    printed = cli("suspects", data, "-o", out).stdout
    found, truth = read_csv(out), topics.rows(300)
    assert {row["id"] for row in found[:15]} == {f"t{n}" for n in range(0, 300, 20)}
    assert all(row["suggested"] == truth[int(row["id"][1:])]["label"] for row in found)
    chances = [float(row["suspicion"]) for row in found]
    assert chances == sorted(chances, reverse=True) and chances[14] > 0.9 > 0.1 > chances[15]
    assert printed.startswith("About 15 of the 300 labels are wrong")
    assert found[0]["selective_source"] == f"{data}, line {int(found[0]['id'][1:]) + 2}"
    assert {row["label"] for row in found} == {""}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.json", "a.jsonl"])
def test_answers_replace_labels_and_are_never_written_over(name, tmp_path):
    data, out = noisy(100), tmp_path / name
    assert api.suspects(data, out, top=30).written == 30
    with pytest.raises(SelectiveError, match=r"has an answer|none has a finished"):
        corrected(data, out)
    assert corrected(data, accept(out, 10)).labels == [row["label"] for row in topics.rows(100)]
    with pytest.raises(SelectiveError, match="would be lost"):
        api.suspects(data, out)


def test_clicking_through_the_tasks_changes_nothing(tmp_path):
    api.suspects(data := noisy(100), out := tmp_path / "a.jsonl")
    clicked = [task | {"answer": "accept"} for task in tiny.read_jsonl(out)]
    assert corrected(data, clicked).labels == [row["label"] for row in data]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_flags_about_the_users_file_do_not_garble_the_answers(name, tmp_path):
    data = tmp_path / "data.txt"
    data.write_text("".join(f"{x['text']} é|{x['label']}\n" for x in noisy(100)), "cp1252")
    flags = {"no_header": True, "delimiter": "|", "encoding": "cp1252"}
    api.suspects(data, tmp_path / name, **flags)
    found = corrected(data, accept(tmp_path / name, 5), **flags)
    assert found.labels == [row["label"] for row in topics.rows(100)]


def test_a_second_round_starts_from_the_answers(tmp_path):
    api.suspects(data := noisy(300), first := tmp_path / "first.csv")
    done = [row["id"] for row in read_csv(accept(first, 10))[:10]]
    result = api.suspects([data, first], tmp_path / "second.csv")
    found = read_csv(tmp_path / "second.csv")
    assert {row["id"] for row in found[-10:]} == {*done} and len(found) == 300
    assert result.wrong == pytest.approx(5, abs=1)


def test_copies_and_groups_do_not_vouch_for_each_other(tmp_path):
    texts = [f"w0 w1 w2 w3 w25 w26 w27 w{n}" for n in (0, 1, 2, 3, 4, 0, 0, 0)]
    thread = [{"id": "thread", "text": text, "label": "c"} for text in texts]
    for split_by, suggested in (("id", "a"), (None, "c")):
        api.suspects([*noisy(200), *thread], tmp_path / "a.csv", split_by=split_by)
        found = [row for row in read_csv(tmp_path / "a.csv") if row["id"] == "thread"]
        assert [row["suggested"] for row in found] == [suggested] * 8


def test_of_two_labels_for_one_text_at_least_one_is_wrong(tmp_path):
    twins = [{"id": "twin", "text": "w0 w1 w5 w6", "label": label} for label in "ab"]
    api.suspects([*topics.rows(100), *twins], tmp_path / "a.csv")
    found = read_csv(tmp_path / "a.csv")[:2]
    assert sum(float(row["suspicion"]) for row in found if row["id"] == "twin") > 0.99


def test_a_label_with_one_or_two_rows_is_not_suspect_for_that(tmp_path):
    rare = [("w20 w21", "x"), ("w22 w23 w0", "y"), ("w24 w25", "y")]
    rows = [*topics.rows(200), *({"text": text, "label": label} for text, label in rare)]
    assert api.suspects(rows, tmp_path / "a.csv").wrong < 1


def test_two_labels_in_a_language_without_spaces(tmp_path):
    rng, words = random.Random(0), {"1": "退款 账单 付款 发票", "0": "快递 包裹 送达 物流"}
    labels = rng.choices("01", k=120)
    rows = [{"text": "".join(rng.choices(words[x].split(), k=6)), "label": x} for x in labels]
    rows[7]["label"] = str(1 - int(labels[7]))
    api.suspects(rows, tmp_path / "a.csv")
    assert read_csv(tmp_path / "a.csv")[0]["text"] == rows[7]["text"]


def test_tags_that_are_missing_added_or_swapped(tmp_path):
    rng, rows = random.Random(0), []
    for n in range(240):
        tags = sorted(rng.sample("abcd", rng.choice([1, 1, 2])))
        words = [word for tag in tags for word in rng.sample(topics.TOPICS[tag], 4)]
        rows.append({"id": n, "text": " ".join(words), "tags": tags})
    truth = [set(row["tags"]) for row in rows]
    for n, row in enumerate(rows[:9]):
        other = min(set("abcd") - truth[n])
        row["tags"] = [row["tags"][1:], [*row["tags"], other], [*row["tags"][1:], other]][n % 3]
    result = api.suspects(rows, out := tmp_path / "a.csv")
    assert result.wrong == pytest.approx(9, abs=2)
    found = corrected(rows, accept(out, 9), read=read_tags)
    assert [set(row.tags) for row in found.examples] == truth


def test_pairs_are_scored_by_models_that_never_saw_them(encoder, monkeypatch, tmp_path):
    quick = scoring.read_config
    steps = {"learning_rate": 0.005, "batch_size": 16}
    monkeypatch.setattr(scoring, "_EPOCHS", (4, 4))
    monkeypatch.setattr(scoring, "read_config", lambda *a, **k: quick(*a, **k, **steps))
    rows = [row for row in tiny.pairs(500) if not row["text_b"].startswith("maybe")]
    for row in rows[:12]:
        row["label"] = "same" if row["label"] == "different" else "different"
    result = api.suspects(rows, tmp_path / "a.csv", base_model=encoder)
    first = {(row["text_a"], row["text_b"]) for row in read_csv(tmp_path / "a.csv")[:12]}
    assert len(first & {(row["text_a"], row["text_b"]) for row in rows[:12]}) >= 10
    assert result.wrong == pytest.approx(12, abs=3)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (noisy(12), {}, "takes at least 20"),
        ([x | {"label": "a"} for x in noisy(40)], {}, "needs two or more"),
        ([x | {"label": x["id"]} for x in noisy(40)], {}, "holds ids or scores"),
        ([x | {"id": 1} for x in noisy(40)], {"split_by": "id"}, "are related"),
        (noisy(40), {"top": 0}, "1 or more"),
    ],
)
def test_what_cannot_be_searched_is_refused(rows, options, message, tmp_path):
    with pytest.raises(SelectiveError, match=message):
        api.suspects(rows, tmp_path / "a.csv", **options)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """A flawless model, rows of which 10% are mislabelled, and answers that correct them all."""
    home, data = tmp_path_factory.mktemp("checked"), noisy(400, every=10)
    api.suspects(data, answers := home / "answers.csv")
    model = topics.saved(home / "model", noise=0)
    api.calibrate(model, topics.rows(100, 1), home / "router", method="maxprob", sts_model="none")
    return model, home / "router", data, accept(answers, 400)


def test_corrections_fit_and_never_certify(checked, tmp_path):
    model, router, data, answers = checked
    out, options = tmp_path / "out", {"sts_model": "none", "method": "maxprob"}
    with pytest.raises(CertificationError, match="looks like wrong labels"):
        api.calibrate(model, [data, answers], out, max_risk=0.05, **options)
    assert api.annotate(model, data, tmp_path / "notes.jsonl", sts_model="none").accuracy == 0.9
    assert api.calibrate(model, [data, answers], out, **options).all_risk == 0
    with pytest.raises(CertificationError, match="count as mistakes"):
        api.threshold(out, output=tmp_path / "later", max_risk=0.05)
    unmarked = [{k: v for k, v in x.items() if "selective" not in k} for x in read_csv(answers)]
    for rows in (answers, unmarked):
        with pytest.raises(CertificationError, match="answers to `suspects`"):
            api.threshold(router, rows, output=out, max_risk=0.05)
    with pytest.raises(SelectiveError, match="answers to `suspects`"):
        api.evaluate(router, [data, answers], tmp_path / "report")
    watched = api.monitor(router, data, tmp_path / "monitor", reviewed=[answers])
    assert watched["risk"]["audit"] == 0


def test_the_held_out_file_of_a_corrected_model_cannot_flatter_it(checked, config, tmp_path):
    model, _, data, answers = checked
    api.train([data, answers], tmp_path / "a", config=config, epochs=1, heldout_size=200)
    options = {"max_risk": 0.05, "sts_model": "none"}
    with pytest.raises(CertificationError, match="count as mistakes"):
        api.calibrate(model, tmp_path / "a/heldout.jsonl", tmp_path / "out", **options)


def test_a_failed_certificate_names_wrong_labels_and_rows_that_would_do(checked, tmp_path):
    with pytest.raises(CertificationError, match="looks like wrong labels") as failure:
        api.threshold(checked[1], noisy(600, seed=2), output=tmp_path / "out", max_risk=0.03)
    count = int(str(failure.value).partition("Have about ")[2].split()[0].replace(",", ""))
    assert 400 < count < 1000
    api.threshold(checked[1], topics.rows(count, 3), output=tmp_path / "out", max_risk=0.03)


@pytest.mark.parametrize("has_pattern", [True, False])
def test_a_model_that_is_simply_wrong_does_not_blame_the_labels(has_pattern, tmp_path):
    model, rows = topics.saved(tmp_path / "model", noise=0.08 * has_pattern), topics.rows(600)
    if not has_pattern:  # The model always says `a`, and nothing in a text gives `b` away.
        rows = topics.rows(600, topics={"a": tiny.WORDS[:5]})
        rows = [row | {"label": "ab"[n % 12 == 0]} for n, row in enumerate(rows)]
    with pytest.raises(CertificationError) as failure:
        api.calibrate(model, rows, tmp_path / "out", max_risk=0.03, sts_model="none")
    assert "wrong labels" not in str(failure.value)


def test_the_train_line_reads_the_files_as_suspects_did(cli, config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_text("mine")
    rows = [{"who": x["id"], "said": x["text"], "team": x["label"], "label": 1} for x in noisy(60)]
    flags = ["--text-a=said", "--label=team", "--split-by=who", "--no-multi-label"]
    printed = cli("suspects", write_csv(tmp_path / "d.csv", rows), *flags, "-o", "s.csv").stdout
    accept(tmp_path / "s.csv", 3)
    line = shlex.split(printed.splitlines()[-1])[1:]
    assert {*flags} < {*line}
    assert "change the label of 3 rows" in cli(*line, "--config", config, "--epochs", 1).output


def test_a_model_that_learnt_the_rows_cannot_search_them(trained, tmp_path):
    for model in (trained, trained / "selective_classifier/model"):
        with pytest.raises(SelectiveError, match="has learnt their wrong labels"):
            api.suspects(tiny.pairs(60), tmp_path / "a.csv", base_model=str(model))


def test_a_swap_of_names_is_not_made_again_in_the_answers(tmp_path):
    swap = {"label_map": {"a": "b", "b": "a"}}
    api.suspects(data := noisy(60), out := tmp_path / "a.csv", **swap)
    with pytest.raises(SelectiveError, match="would rename the answers too"):
        api.train([data, accept(out, 10)], tmp_path / "model", **swap)


@pytest.mark.parametrize(("answers", "labels"), [("b", "aaab"), ("ba", "aaab"), ("caa", "cccc")])
def test_an_answer_that_repeats_the_old_label_changes_no_copy(answers, labels):
    data = [{"text": "w0", "team": label} for label in "aaab"]
    tasks = [
        {"text": "w0", "input_team": old, "label": new, "selective_sample": "suspect"}
        for old, new in zip("baa", answers, strict=False)
    ]
    assert corrected(data, tasks, label="team").labels == [*labels]


def test_answers_may_only_remove_tags():
    data = [{"text": text, "tags": ["a"]} for text in ("w0", "w1")]
    answers = [{"text": "w0", "label": "none of these", "selective_sample": "suspect"}]
    assert [row.tags for row in corrected(data, answers, read=read_tags).examples] == [(), ("a",)]
