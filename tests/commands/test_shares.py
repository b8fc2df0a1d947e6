"""Each label's share of the traffic, from audits as `review` draws them."""

import csv
import json
import random
from collections import Counter

import pytest
import spacy

import spacy_selective as api
from spacy_selective.io.options import ReadOptions, several
from spacy_selective.io.rows import Reader
from spacy_selective.judge.gold import read_gold
from spacy_selective.judge.judge import Judge
from spacy_selective.reporting import shares as report
from spacy_selective.reviewing.auditing import audit as check_audit
from spacy_selective.reviewing.traffic import Traffic
from spacy_selective.serving.traffic import open_for_traffic, read_traffic, texts_in

from .. import tiny
from ..topics import rows
from . import test_tags

pytestmark = pytest.mark.filterwarnings("ignore::spacy_selective.SelectiveWarning")
QUICK = {"sts_model": "none", "method": "evidence"}


@pytest.fixture(scope="module")
def plain(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain") / "out"
    return api.calibrate(model, rows(300), folder, method="maxprob", coverage=0.6).output


@pytest.fixture(scope="module")
def shares(plain):
    """What `monitor` writes of the shares, without its clusters and its page."""
    reader = Reader(ReadOptions(), "unused")
    judge = open_for_traffic(plain, None, None, reader)

    def count(data, *reviewed, with_risk=False):
        files = [read_gold(judge, reader, x, None, "refuse", is_first=False) for x in reviewed]
        counted = Traffic(judge, files, hides_text=True)
        for source in several(data):
            with read_traffic(reader, source, judge) as found:
                counted.see(list(texts_in(found, judge.inputs)))
        risk = check_audit(judge, files, counted.labels.keys) if with_risk else None
        return counted.labels.shares().to_dict() | {"risk": risk}

    return count


def traffic(count, seed, labels="abcd"):
    """Rows whose true label is in `truth`, which passes through `review` to its tasks."""
    some = [row for row in rows(5 * count, seed) if row["label"] in labels][:count]
    return [{"text": row["text"], "truth": row["label"]} for row in some]


def answered(pipeline, data, folder, audit, uncertain=0, seed=0):
    tasks = folder / f"tasks-{len([*folder.glob('tasks-*')])}.csv"
    api.review(pipeline, data, tasks, audit=audit, uncertain=uncertain, seed=seed)
    with tasks.open(encoding="utf-8-sig", newline="") as file:
        return [row | {"label": row["truth"]} for row in csv.DictReader(file)]


def assert_covers(found, some, most=0.25):
    truth = Counter(row["truth"] for row in some)
    assert set(truth) <= set(found["shares"])
    for label, share in found["shares"].items():
        low, high = share["interval"]
        assert low <= truth[label] / len(some) <= high < low + most
        assert low <= share["estimate"] <= high


def test_an_audit_corrects_the_count_of_predictions(plain, cli, tmp_path):
    some = traffic(450, 1, "a") + traffic(150, 2, "bcd")
    file = tiny.write_jsonl(tmp_path / "traffic.jsonl", [*some, {"text": " ", "truth": ""}])
    answers = answered(plain, file, tmp_path, audit=200, uncertain=100)
    flags = ("-o", tmp_path / "m", "--reviewed", tiny.write_jsonl(tmp_path / "a.jsonl", answers))
    printed = cli("monitor", plain, file, *flags, status=4).stdout
    found = json.loads((tmp_path / "m/monitor.json").read_text())
    assert_covers(found, some, most=0.12)
    assert found["predicted_shares"]["a"] < 0.65 < found["shares"]["a"]["interval"][0]
    assert sum(x["estimate"] for x in found["shares"].values()) == pytest.approx(1)
    assert (found["shares_basis"]["rows"], found["shares_basis"]["audit"]) == (600, 200)
    for text in (printed, (tmp_path / "m/monitor.html").read_text()):
        assert "{:.1%} to {:.1%}".format(*found["shares"]["a"]["interval"]) in text
        assert f"About {found['shares_basis']['rows_to_halve']} more audit rows" in text
    printed = cli("monitor", plain, file, "-o", tmp_path / "m", status=4).stdout
    assert "These count predictions" in printed
    assert "shares" not in json.loads((tmp_path / "m/monitor.json").read_text())


def test_each_period_counts_for_its_size_and_only_for_itself(plain, shares, tmp_path):
    first, second = traffic(100, 1, "ab"), traffic(500, 2, "cd")
    audits = [answered(plain, week, tmp_path, audit=90) for week in (first, second)]

    assert_covers(shares(first + second, *audits), first + second)
    assert_covers(found := shares(second[::-1], *audits), second)
    assert found["shares_basis"]["audit"] == 90
    for some, problem in ((second, report.OF_OTHER_ROWS), (first + second, report.OF_A_PART)):
        found = shares(some, audits[0])
        assert ("shares" in found, found["shares_basis"]["problem"]) == (False, problem)
    grown = second + first[:40]
    assert_covers(found := shares(grown, audits[1]), grown, most=0.35)
    assert found["shares_basis"]["uncovered"] == 40


def test_a_period_with_the_same_texts_in_other_numbers_is_another(plain, shares, tmp_path):
    one, other = traffic(5, 1, "a"), traffic(5, 2, "b")
    audit = answered(plain, one * 18 + other * 2, tmp_path, audit=50)
    assert "shares" not in shares(one * 2 + other * 18, audit)


def test_answered_and_abstained_rows_each_need_their_audit(plain, shares, tmp_path, monkeypatch):
    some = traffic(400, 3) + [{"text": "w1\r\nw2 ", "truth": "a"}] * 100
    files = [tmp_path / "yes.csv", tmp_path / "no.csv"]
    api.apply(plain, some, files[0], abstained=files[1])
    whole, *parts = (answered(plain, data, tmp_path, audit=100) for data in (some, *files))
    monkeypatch.setattr(Judge, "records", None)  # What an LLM said is not paid for again.
    for reviewed in ([whole], parts):
        assert_covers(shares(files, *reviewed), some)
    assert "shares" not in shares(files, parts[0])
    bare = [{"text": row["text"], "label": row["label"]} for row in parts[0]]
    found = shares(files, bare)
    assert found["shares_basis"]["problem"] == report.UNLIKE


def test_skipped_tasks_and_labels_that_the_model_lacks(plain, shares, tmp_path):
    some = traffic(400, 4)
    for row in some[:40]:
        row["truth"] = "none of these"
    for row in some[40:100]:
        row["truth"] = "refund"
    audit = answered(plain, some, tmp_path, audit=200)
    found = shares(some, audit[:50], audit)
    assert_covers(found, some, most=0.12)
    assert found["shares_basis"]["audit"] == 200
    shirked = [row | {"label": ""} if row["label"] == "refund" else row for row in audit]
    shirked[-1] = audit[-1] | {"label": "refund"}
    assert_covers(shares(some, shirked), some, most=0.5)


def test_a_labelled_file_is_taken_for_a_sample_unless_it_made_the_pipeline(shares):
    some = traffic(500, 5)
    within = [{"text": row["text"], "label": row["truth"]} for row in some[:150]]
    for reviewed in ([within], [rows(150, 6)], [rows(150, 6), within, within]):
        assert_covers(found := shares(some, *reviewed), some)
        assert found["shares_basis"]["audit"] == 150
    assert "shares" not in shares(some, rows(300))


def labelled(some):
    return [{"text": row["text"], "label": row["truth"]} for row in some]


def test_a_labelled_file_of_distinct_texts_or_of_one_stretch_is_no_sample(shares):
    some, rng = traffic(400, 10), random.Random(0)
    repeated = rng.sample(some + some[:40] * 10, 800)
    assert_covers(shares(repeated, labelled(rng.sample(repeated, 100))), repeated)
    found = shares(repeated, labelled(rng.sample(some, 100)))
    assert found["shares_basis"]["problem"] == report.OTHER_REPEATS
    drifting = some + traffic(150, 11, "a")
    assert_covers(shares(drifting, labelled(rng.sample(drifting, 50))), drifting, most=0.3)
    found = shares(drifting, labelled(rng.sample(some, 30)))
    assert found["shares_basis"]["problem"] == report.UNEVEN


def test_labelled_files_that_overlap_count_each_row_once(shares):
    some = list({row["text"]: row for row in traffic(400, 12)}.values())
    found = shares(some, labelled(some[:150]), labelled(some[140:170]))
    assert found["shares_basis"]["audit"] == 170
    assert shares(some[:30] * 20, *[labelled(some[:30])] * 2)["shares_basis"]["audit"] == 30


def test_a_label_that_only_the_labelled_file_is_predicted_to_have(plain, shares):
    some = traffic(300, 13)
    said = api.score(spacy.load(plain), [row["text"] for row in some])
    rare = [row for row, x in zip(some, said, strict=True) if x["predicted"] == "d"]
    others = [row for row in some if row not in rare]
    assert "shares" in shares(others[80:], labelled(others[:80] + rare[:1]))


def test_rows_that_made_the_pipeline_are_found_anywhere_in_a_labelled_file(shares):
    grown = random.Random(0).sample(rows(300) + rows(100, 14), 400)
    found = shares(rows(500, 15), grown, with_risk=True)
    assert 60 < found["risk"].audit <= 100
    assert "shares" not in found


def test_a_large_part_with_many_mistakes_is_not_hidden_by_a_small_one(plain, shares, tmp_path):
    large, small = traffic(600, 16), traffic(150, 17)
    audits = [answered(plain, part, tmp_path, audit=n) for part, n in ((small, 150), (large, 40))]
    right = [[row | {"label": row["predicted"]} for row in audit] for audit in audits]
    (check,) = shares(small + large, *right, with_risk=True)["risk"].checks
    assert not check.in_doubt
    for row in right[1][:: int(0.5 / check.bound)]:
        row["label"] = "none of these"
    (check,) = shares(small + large, *right, with_risk=True)["risk"].checks
    assert check.risk < check.bound
    assert check.in_doubt
    assert "weighted by its size" in check.finding


def test_audits_of_both_files_of_a_split_count_by_their_size(model, tmp_path):
    options = {"method": "maxprob", "coverage": 0.8, "shortlist": 0.8}
    pipeline = api.calibrate(model, rows(300), tmp_path / "p", **options).output
    files = [tmp_path / "yes.csv", tmp_path / "no.csv"]
    api.apply(pipeline, traffic(500, 18), files[0], abstained=files[1])
    easy, hard = (answered(pipeline, file, tmp_path, audit=80) for file in files)
    easy = [row | {"label": row["predicted"]} for row in easy]
    hard[::2] = [row | {"label": "none of these"} for row in hard[::2]]
    reader = Reader(ReadOptions(), "unused")
    judge = open_for_traffic(pipeline, None, None, reader)
    read = [read_gold(judge, reader, x, None, "refuse", is_first=False) for x in (hard, easy)]
    found = check_audit(judge, read, read[0].keys[:0])
    assert (found.alarm, found.bias) == (False, None)
    assert [x.answered < 110 for x in found.checks] == [True, True]
    with pytest.raises(api.CertificationError, match="no random sample"):
        api.threshold(pipeline, easy + hard, max_risk=0.5, output=tmp_path / "t")


def test_a_column_of_labels_with_no_answer_on_some_rows(tmp_path):
    def said(some):
        return [row | {"llm": "" if row["truth"] == "d" else row["truth"]} for row in some]

    gold = [row | {"label": row["truth"]} for row in said(traffic(300, 7))]
    for number, row in enumerate(gold[:60]):
        row["llm"] = "abcd"[number % 4]
    pipeline = api.calibrate("column:llm", gold, tmp_path / "p", **QUICK).output
    some = said(traffic(500, 8))
    audit = answered(pipeline, some, tmp_path, audit=150)
    found = api.monitor(pipeline, some, tmp_path / "m", reviewed=audit)
    assert_covers(found, some, most=0.15)
    assert found["predicted_shares"]["d"] == 0
    taught = api.calibrate("column:llm", audit + gold[:60], tmp_path / "t", **QUICK).output
    assert_covers(alone := api.monitor(taught, some, tmp_path / "m", reviewed=audit), some)
    widths = [
        x["shares"]["a"]["interval"][1] - x["shares"]["a"]["interval"][0] for x in (found, alone)
    ]
    assert widths[1] > 2 * widths[0]  # Predictions on rows that it learnt from are not used.


def test_tags_and_spans_are_counted_by_the_rows_that_have_them(entities, tmp_path):
    gold = test_tags.rows(400, 9)
    tagger = test_tags.saved(tmp_path / "tagger")
    tagged = api.calibrate(tagger, test_tags.rows(300), tmp_path / "p", **test_tags.PLAIN).output
    found = api.monitor(tagged, gold, tmp_path / "m", reviewed=gold[:150])
    assert list(found["shares"]) == list(test_tags.TAGS)
    for tag, share in found["shares"].items():
        low, high = share["interval"]
        assert low <= sum(tag in row["label"] for row in gold) / 400 <= high < low + 0.15
    gold = tiny.gold_spans(60, 500) + [{"text": f"none {n}", "spans": []} for n in range(20)]
    found = api.monitor(entities, gold, tmp_path / "m", reviewed=gold)
    assert [x["estimate"] for x in found["shares"].values()] == [0.75] * 2
