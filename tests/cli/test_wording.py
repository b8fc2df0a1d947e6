"""Commands speak to someone who has not read the theory."""

import re
import shlex
import warnings

import numpy as np
import pytest

import spacy_selective as api
from spacy_selective.calibration.choice import fit_method
from spacy_selective.calibration.methods import FitSettings
from spacy_selective.core.formatting import percent, with_chance
from spacy_selective.tasks.label.task import LabelTask

from .. import tiny

RESEARCH = re.compile(r"AURC|AUROC|ECE|Brier|\b[Gg]ain\b|MaxProb|Coefficient|-1\.0")


def test_fit_leads_with_what_it_gains_and_its_next_step_runs(
    cli, trained, annotations, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    done = cli("fit", trained, annotations, "-o", "my out", "--coverage", 0.6)
    first, second, *_ = done.stdout.splitlines()
    count = round(float(re.search(r"answers ([\d.]+)% of the 400 rows", first)[1]) * 4)
    rows = sorted(tiny.read_jsonl(annotations)[1:], key=lambda row: -row["maxprob"])
    wrong = np.array([not row["correct"] for row in rows])
    assert re.findall(r"[\d.]+%", second) == [percent(wrong.mean()), percent(wrong[:count].mean())]
    assert "answers everything" in done.stdout
    assert not RESEARCH.search(done.output) and "Warning" not in done.stderr

    tiny.write_jsonl("TEST_FILE", tiny.pairs(200, seed=5))
    command = shlex.split(re.search(r"^  spacy-selective (.*)", done.stdout, re.M)[1])
    assert not RESEARCH.search(cli(*command).output)
    verbose = cli(*command, "--verbose").stdout
    assert all(f"\n{name}: " in verbose for name in ("AURC", "AUROC", "ECE", "Brier", "Gain"))
    assert "(chosen)" in cli("threshold", "my out", "-o", "other", "--coverage", 1, "-v").stdout


def test_spans_are_told_as_plainly(cli, rules, tmp_path):
    gold, out = tiny.write_jsonl(tmp_path / "gold.jsonl", tiny.gold_spans(100)), tmp_path / "out"
    fitted = cli("calibrate", rules, gold, "--spans", "ents", "-o", out).stdout
    assert "of the 300 spans" in fitted and "Accepting all, 33.3% would be wrong" in fitted
    evaluated = cli("evaluate", out, gold, "-o", tmp_path / "report").stdout
    assert "of the 300 true spans. Accepting all would find 66.7%" in evaluated
    assert not RESEARCH.search(fitted + evaluated)


def test_the_worst_label_comes_first(calibrated, tmp_path):
    for worst in ("same", "different"):
        rows = [
            row | {"label": "different" if worst == "same" else "same"} if at % 3 == 0 else row
            for at, row in enumerate(tiny.pairs(150, seed=5))
        ]
        assert next(iter(api.evaluate(calibrated, rows, tmp_path / "report")["labels"])) == worst
        page = (tmp_path / "report/report.html").read_text("utf-8")
        assert re.search("the worst first.*?<bdi>(.*?)</bdi>", page, re.S)[1] == worst


@pytest.mark.parametrize(
    ("rows", "wrong", "advice"),
    [
        (311, 3, "about 1,555 to fit on, to have 15 that are wrong."),
        (100, 40, "about 150 to fit on."),
        (200, 195, "about 600 to fit on, to have 15 that are right."),
        (311, 0, "None of them is wrong"),
    ],
)
def test_too_few_rows_are_told_what_they_lack(rows, wrong, advice):
    table = tiny.signal_table(3000)
    table = table.take(
        np.r_[np.flatnonzero(~table.correct)[:wrong], np.flatnonzero(table.correct)[: rows - wrong]]
    )
    with pytest.warns(api.SelectiveWarning, match=re.escape(advice)) as caught:
        fit_method(table, FitSettings(LabelTask.methods))
    assert "at random" in str(caught[0].message)


def test_only_the_forest_misses_a_training_history():
    with warnings.catch_warnings(action="error"):
        fit_method(tiny.signal_table(200), FitSettings(LabelTask.methods))
    with pytest.warns(api.SelectiveWarning, match="200 of 200 rows have no training history"):
        fit_method(tiny.signal_table(200), FitSettings(LabelTask.methods, "forest"))


def test_rounding_never_says_none_or_all():
    shares = [0, 0.0004, 0.5, 0.9996, 1]
    assert [*map(percent, shares)] == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]


def test_a_promise_never_reads_as_certain():
    said = [with_chance(delta).split()[-1] for delta in (0.1, 0.1 / 3, 0.004, 1e-9)]
    assert said == ["90%", "96.67%", "99.6%", "99.9999999%"]


def test_a_certificate_says_what_it_rests_on_and_when_it_ends(cli, calibrated, tmp_path):
    rows = [row | {"selective_group": at // 4} for at, row in enumerate(tiny.pairs(400, seed=6))]
    file, out = tiny.write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path / "out"
    certified = cli("threshold", calibrated, file, "--max-risk", 0.3, "-o", out).stdout
    assert "of the 400 rows" in certified and "rests on 100 independent rows" in certified
    moved = cli("threshold", out, "--threshold", 0.7, "-o", out)
    assert "Note: The certificate was for the old threshold" in moved.stderr
