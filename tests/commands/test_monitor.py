"""Shifted traffic, the audited risk, and the page."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core.identity import digest
from spacy_selective.io.marks import task_name
from spacy_selective.judge.judge import Judge
from spacy_selective.promises.alarm import first_alarm
from spacy_selective.reporting.shift import Profile, compare

from .. import tiny
from ..formats.make import with_weights
from ..topics import ELSEWHERE, rows
from .test_evaluating import CHROMIUM, HTML


@pytest.fixture(scope="module")
def certified(routed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified") / "out"
    return api.threshold(routed.output, rows(800, 11), output=folder, max_risk=0.05).output


def audit(count, seed, changed=0):
    """In which a share of the rows have come to mean something else."""
    some = [row | {"selective_sample": "audit"} for row in rows(count, seed)]
    return [
        row | ({"label": "none of these"} if at % 10 < changed * 10 else {})
        for at, row in enumerate(some)
    ]


def test_unchanged_traffic_raises_no_alarm(certified, cli, tmp_path):
    traffic = tiny.write_jsonl(tmp_path / "traffic.jsonl", rows(1000, 12))
    answers = tiny.write_jsonl(tmp_path / "answers.jsonl", audit(200, 13))
    printed = cli(
        "monitor", certified, traffic, "--reviewed", answers, "-o", tmp_path / "out"
    ).stdout
    found = json.loads((tmp_path / "out/monitor.json").read_text())
    assert (found["alarm"], found["reasons"], printed[:9]) == (False, [], "No alarm.")
    (check,), pooled = (
        found["risk"]["checks"],
        api.evaluate(certified, answers, tmp_path / "r")["pooled"],
    )
    assert (check["bound"], check["certified"], check["risk"]) == (0.05, True, pooled["risk"])


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_what_apply_wrote_is_not_scored_again(suffix, certified, tmp_path, monkeypatch):
    some = rows(450, 12) + rows(50, 12, {"a": ELSEWHERE}) + [{"text": ""}]
    raw = api.monitor(certified, some, tmp_path / "out")
    files = [tmp_path / f"{name}.{suffix}" for name in ("yes", "no")]
    api.apply(certified, some, files[0], abstained=files[1])
    monkeypatch.setattr(Judge, "records", None)
    found = api.monitor(certified, files, tmp_path / "out")
    assert found["reasons"] == raw["reasons"] == ["shift"]
    assert found["shift"]["unscored"] == 1
    for check, expected in zip(found["shift"]["checks"], raw["shift"]["checks"], strict=True):
        assert check == pytest.approx(expected, abs=1e-4)
    with pytest.warns(SelectiveWarning, match="give both files"):
        api.monitor(certified, files[0], tmp_path / "out")


def test_rows_of_another_threshold_are_scored_again(certified, tmp_path):
    api.threshold(certified, output=tmp_path / "all", threshold=-1)
    api.apply(tmp_path / "all", rows(500, 12), tmp_path / "old.jsonl")
    with pytest.warns(SelectiveWarning, match="another pipeline or threshold"):
        assert not api.monitor(certified, tmp_path / "old.jsonl", tmp_path / "out")["alarm"]


def test_another_mix_of_labels_is_a_shift(certified, tmp_path):
    some = [row for row in rows(1200, 12) if row["label"] in "ab"]
    checks = api.monitor(certified, some, tmp_path / "out")["shift"]["checks"]
    assert {check["name"] for check in checks if check["alarm"]} >= {"label"}


@pytest.mark.parametrize(
    ("first", "rows_now", "verdict"),
    [(0.5, 200, "none"), (0.62, 20, "none"), (0.66, 200, "hint"), (0.66, 2000, "alarm")],
)
def test_a_large_change_on_weak_evidence_is_mentioned_without_an_alarm(first, rows_now, verdict):
    def profile(share, count):
        found, everyone = Profile(np.zeros(2)), np.ones(count, dtype=bool)
        labels = (np.arange(count) >= share * count).astype(int)
        found.add(labels, np.full(count, 0.9), everyone, ~everyone, count)
        return found

    checks = compare(profile(0.5, 200), profile(first, rows_now), "ab", has_unfamiliar=True)
    is_alarm, is_hint = any(x.alarm for x in checks), any(x.is_hint for x in checks)
    assert ("alarm" if is_alarm else "hint" if is_hint else "none") == verdict


def test_a_broken_promise_is_found_by_audit_rows_alone(certified, cli, tmp_path):
    traffic = tiny.write_jsonl(tmp_path / "traffic.jsonl", rows(300, 12))
    answers = tiny.write_jsonl(tmp_path / "answers.jsonl", audit(200, 13, changed=0.2))
    cli("monitor", certified, traffic, "--reviewed", answers, "-o", tmp_path / "out", status=4)
    assert json.loads((tmp_path / "out/monitor.json").read_text())["reasons"] == ["risk"]
    hard = [row | {"selective_sample": "uncertain"} for row in audit(200, 13, changed=0.5)]
    found = api.monitor(certified, traffic, tmp_path / "out", reviewed=[hard, audit(50, 14)])
    assert (found["alarm"], found["risk"]["audit"], found["risk"]["uncertain"]) == (False, 50, 200)


def test_no_task_counts_twice_and_none_that_certified(certified, tmp_path):
    week = audit(200, 13)
    found = api.monitor(certified, rows(50, 12), tmp_path / "out", reviewed=[week[:120], week])
    assert found["risk"]["audit"] == 200
    with pytest.warns(SelectiveWarning, match="made this pipeline or its threshold"):
        found = api.monitor(
            certified, rows(50, 12), tmp_path / "out", reviewed=[rows(800, 11), week]
        )
    assert found["risk"]["audit"] == 200


def test_spans_and_format_1_are_monitored_on_what_they_have(entities, tmp_path):
    gold = tiny.gold_spans(100, 500)
    api.apply(entities, gold, tmp_path / "scored.csv")
    found = api.monitor(entities, tmp_path / "scored.csv", tmp_path / "out", reviewed=gold)
    assert (found["alarm"], found["shift"]["predictions"]) == (False, 300)
    assert found["shift"]["rows_scored_now"] == 0
    assert 40 < found["risk"]["checks"][0]["answered"] <= 100
    apples = [{"text": f"Apple {at}"} for at in range(200)]
    assert api.monitor(entities, apples, tmp_path / "out")["reasons"] == ["shift"]
    old = with_weights(Path(__file__).parents[1] / "formats/v1", tmp_path) / "per-label"
    found = api.monitor(old, tiny.pairs(60, seed=8), tmp_path / "out")
    assert [check["name"] for check in found["shift"]["checks"]][:2] == ["answered", "confidence"]


def test_documents_that_each_have_an_abstaining_span_are_not_taken_for_a_split(entities, tmp_path):
    """Apple always abstains. The alarm is for the many rows that have no span at all."""
    some = tiny.gold_spans(100, 500) + [{"text": f"none {number}"} for number in range(200)]
    assert api.apply(entities, some, tmp_path / "all.jsonl").answered == 200
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        assert api.monitor(entities, tmp_path / "all.jsonl", tmp_path / "m")["reasons"] == ["shift"]


def test_the_abstained_documents_alone_are_taken_for_a_split(entities, tmp_path):
    some = [{"text": text} for text in ("Apple and Apple met Ada", "Acme met Ada") * 100]
    api.apply(entities, some, tmp_path / "yes.jsonl", abstained=tmp_path / "no.jsonl")
    with pytest.warns(SelectiveWarning, match="every row has a prediction that abstains"):
        api.monitor(entities, tmp_path / "no.jsonl", tmp_path / "m")


def test_what_cannot_be_monitored(certified, trained, tmp_path):
    for pipeline, data, message in (
        (trained, tiny.pairs(5), "no calibrator"),
        (certified, [], "no rows"),
    ):
        with pytest.raises(SelectiveError, match=message):
            api.monitor(pipeline, data, tmp_path / "out")


def test_the_risk_alarm_is_rarely_false_and_recovers_from_a_good_spell():
    rng = np.random.default_rng(0)
    assert sum(first_alarm(rng.random(2000) < 0.05, 0.05) is not None for _ in range(300)) <= 30
    late = np.r_[np.zeros(5000, dtype=bool), rng.random(1000) < 0.15]
    assert 5000 < first_alarm(late, 0.05) < 5400


@given(st.lists(st.booleans(), max_size=80), st.integers(0, 80), st.floats(0.01, 0.99))
def test_looking_earlier_changes_no_alarm(wrong, looked, bound):
    alarm, earlier = (
        first_alarm(np.array(answers, dtype=bool), bound) for answers in (wrong, wrong[:looked])
    )
    assert earlier == (alarm if alarm and alarm <= looked else None)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_page_in_a_browser(certified, tmp_path):
    odd = [{"text": f"{HTML} {'x' * 200} {at}"} for at in range(10)]
    traffic = tiny.write_jsonl(tmp_path / "<i>.jsonl", rows(100, 12) + odd * 4)
    api.monitor(certified, traffic, tmp_path / "out", reviewed=audit(100, 13, changed=0.3))
    page_file, events = shutil.copy(tmp_path / "out/monitor.html", tmp_path), []
    flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(offline=True)
        page.on("pageerror", events.append)
        page.on(
            "request",
            lambda request: request.url.endswith("monitor.html") or events.append(request),
        )
        page.goto(Path(page_file).as_uri())
        summary = "Alarm: the traffic has shifted, and a promise is not kept."
        assert page.inner_text("#summary") == summary
        assert HTML in page.inner_text(".subjects")
        assert "<i>.jsonl" in page.inner_text("body")
        assert page.locator("img, i").count() == 0
        for width in (1300, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not events


def test_traffic_that_gets_no_confidence_is_a_shift(certified, entities, tmp_path):
    lowered = [{"text": row["text"].lower()} for row in tiny.gold_spans(270, 500)]
    for pipeline, some in (
        (certified, rows(100, 12) + [{"body": "w1"}] * 200),
        (entities, lowered + tiny.gold_spans(30, 800)),
        (entities, lowered),
    ):
        checks = api.monitor(pipeline, some, tmp_path / "out")["shift"]["checks"]
        assert [check["name"] for check in checks if check["alarm"]] == ["scored"]


def test_only_the_new_end_of_an_audit_checks_its_certificate(entities, tmp_path):
    some = [
        row
        | {"selective_sample": "audit"}
        | ({"text": f"None {at}", "spans": []} if at % 3 else {})
        for at, row in enumerate(tiny.gold_spans(330, 500))
    ]
    api.threshold(entities, some[:300], output=tmp_path / "out", max_risk=0.2)
    assert api.monitor(tmp_path / "out", some, tmp_path / "m", reviewed=some)["risk"]["audit"] == 30


def test_a_fresh_audit_counts_though_its_texts_were_there_at_calibration(certified, tmp_path):
    known = rows(800, 11)[:100]
    audited = [row | {"selective_sample": "audit"} for row in known]
    assert api.monitor(certified, known, tmp_path / "m", reviewed=audited)["risk"]["audit"] == 100
    for answers in (audited, known):
        wrong = [row | {"label": "ab"[row["label"] == "a"]} for row in answers]
        assert "risk" in api.monitor(certified, known, tmp_path / "m", reviewed=wrong)["reasons"]


def test_a_shortlist_is_watched_too(routed, tmp_path):
    api.threshold(routed.output, rows(300, 11), output=tmp_path / "out", shortlist=0.9)
    for changed in (0, 0.5):
        found = api.monitor(
            tmp_path / "out", rows(50, 12), tmp_path / "m", reviewed=audit(100, 13, changed)
        )
        alarms = {check["promise"]: check["alarm"] for check in found["risk"]["checks"]}
        assert alarms["shortlist"] == bool(changed)


def test_a_small_audit_says_what_it_can_show(certified, tmp_path):
    found = api.monitor(certified, rows(50, 12), tmp_path / "m", reviewed=audit(100, 13))
    (check,) = found["risk"]["checks"]
    assert 0.1 < check["power"] < 0.5 < check["answers_needed"] / 400
    assert f"sound the alarm {check['power']:.0%} of the time" in " ".join(found["findings"])


@pytest.mark.parametrize(
    ("skipped", "status", "headline"),
    [
        (0, 0, "No alarm."),
        (3, 0, "Undecided:"),
        (72, 4, "Alarm: too many audit tasks were passed over."),
    ],
)
def test_skipped_tasks_do_not_read_as_a_pass(skipped, status, headline, certified, cli, tmp_path):
    tasks = [
        row | {"selective_task": task_name(digest(["week"]), place)}
        for place, row in enumerate(audit(200, 13), start=1)
    ]
    traffic = tiny.write_jsonl(tmp_path / "traffic.jsonl", rows(200, 12))
    answers = tiny.write_jsonl(tmp_path / "answers.jsonl", tasks[:1] + tasks[1 + skipped :])
    flags = ("--reviewed", answers, "-o", tmp_path / "out")
    assert cli("monitor", certified, traffic, *flags, status=status).stdout.startswith(headline)
    assert headline in (tmp_path / "out/monitor.html").read_text()
    found = json.loads((tmp_path / "out/monitor.json").read_text())
    assert (found["reasons"], found["risk"]["gaps"]) == (["gaps"] * bool(status), skipped)
