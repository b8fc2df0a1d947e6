import json
import pickle
import re
import shlex
import shutil

import pytest
from playwright.sync_api import sync_playwright

import spacy_selective as api
from spacy_selective import SelectiveWarning

from .. import tiny

pytestmark = pytest.mark.usefixtures("in_full")
HTML = '<img src=x onerror="document.title=1"></script>'
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def report(calibrated, annotations, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    hostile = [
        {"text_a": HTML, "text_b": f"{cue} w1 w2 w3", "label": label, "domain": HTML}
        | {"ID": f"<i>007-{cue}"}
        for cue, label in [("yes", "different"), ("no", "same")]
    ]
    empty = {"text_a": "", "text_b": "w1", "label": "same"}
    files = [
        tiny.write_jsonl(folder / "home.jsonl", tiny.pairs(40, seed=2)),
        tiny.write_jsonl(folder / "$away$<b>.jsonl", [*tiny.pairs(17, seed=3), *hostile, empty]),
    ]
    api.evaluate(calibrated, files, folder / "report", report_by="Domain", annotations=annotations)
    return folder / "report"


def test_metrics_per_file_value_and_label(report):
    metrics = json.loads((report / "metrics.json").read_text())
    assert [entry["rows"] for entry in metrics["files"].values()] == [40, 20]
    assert (metrics["pooled"]["rows"], metrics["pooled"]["unscored"]) == (60, 1)
    domains = metrics["report_by"]["Domain"]
    assert set(domains) == {"mail", "chat", HTML, "(none)"}
    assert sum(entry["rows"] for entry in domains.values()) == 60
    assert sum(entry["rows"] for entry in metrics["labels"].values()) == 59
    assert {p.stem for p in report.glob("*.png")} == {
        "risk_coverage",
        "reliability",
        "accuracy",
        "difficulty",
    }


def test_rows_left_for_people_and_confused_labels_add_up(report):
    metrics = json.loads((report / "metrics.json").read_text())
    pooled, confusions = metrics["pooled"], metrics["confusions"]
    answered = round(60 * pooled["coverage"])
    assert pooled["left_for_people"] == {"rows": 60 - answered, "of": 60}
    assert sum(x["count"] for x in confusions) == round(59 * (1 - pooled["accuracy"]))
    assert sum(x["answered"] for x in confusions) == round(answered * pooled["risk"])
    for label, entry in metrics["labels"].items():
        wrong = sum(x["count"] for x in confusions if x["predicted"] == label != x["gold"])
        assert wrong == round(entry["rows"] * (1 - entry["accuracy"]))


def test_the_page_speaks_the_users_language(report):
    page, metrics = ((report / name).read_text() for name in ("report.html", "metrics.json"))
    confusions = json.loads(metrics)["confusions"]
    words = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", page, flags=re.S)
    assert "id &lt;i&gt;007-yes ($away$&lt;b&gt;.jsonl, line 18)" in words
    assert not re.search(r"\|\|\||probe|MaxProb|[a-z]_\d", words)
    mistakes = page.partition("The most confident mistakes")[2].partition("</ol>")[0]
    let_through = min(sum(x["answered"] for x in confusions), listed := mistakes.count("<li>"))
    assert mistakes.count('class="caught"') >= listed - let_through > 0
    assert mistakes.count('data-side="B"') == listed
    evidence = re.findall("<bdi>(.*?)</bdi>", page.partition("leans on")[2].partition("<h2>")[0])
    assert len(evidence) == len(set(evidence)) > 1
    gains = re.findall(r"\[([+-][\d.]+), ([+-][\d.]+)\]", words)
    assert "too few to tell" in words
    assert all(0 < float(high) - float(low) <= 100 for low, high in gains)


def test_rows_that_were_fitted_on_are_pointed_out(calibrated, trained, tmp_path):
    with pytest.warns(SelectiveWarning, match="fitted on up to 400 of the 400 rows"):
        api.evaluate(calibrated, trained / "heldout.jsonl", tmp_path / "report")


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_the_page_in_a_browser(report, cli, tmp_path):
    pooled, events = json.loads((report / "metrics.json").read_text())["pooled"], []
    flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page(
            offline=True
        )
        page.on("pageerror", events.append)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or events.append(r))
        page.goto((report / "report.html").as_uri())
        subject, summary = filter(None, page.inner_text("body").splitlines()[:3])
        assert subject.endswith("calibrated on home.jsonl, $away$<b>.jsonl")
        assert summary.startswith(f"It answers {pooled['coverage']:.1%} of the 60 rows, and ")
        assert page.inner_text("#risk") == f"{pooled['risk']:.1%}"
        assert HTML in page.inner_text(".cases")
        assert page.title().endswith(": what it answers")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (1300, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.fill("#slider", "5")
        shown, command = page.inner_text("#coverage"), shlex.split(page.inner_text("pre"))
    assert not events
    command[command.index("--output") + 1] = tmp_path / "moved"
    cli(*command[1:])
    moved = api.evaluate(
        tmp_path / "moved", sorted(report.parent.glob("*.jsonl")), tmp_path / "again"
    )
    assert f"{moved['pooled']['coverage']:.1%}" == shown != f"{pooled['coverage']:.1%}"


def test_the_result_is_what_the_file_holds_and_can_be_pickled(entities, tmp_path):
    found = api.evaluate(entities, tiny.gold_spans(20, 500), tmp_path / "report")
    written = json.loads((tmp_path / "report/metrics.json").read_text())
    assert found == written == pickle.loads(pickle.dumps(found))
    assert (written["pooled"]["gold_spans"], written["words"]["unit"]) == (60, "spans")
    assert written["pooled"]["left_for_people"] == {"rows": 20, "of": 20}  # Each has an Apple.
