"""What has to be true after each guide has run, with the real models and with their stand-ins.

A check runs in the guide's working folder, and gets the variables of its Python snippets.
"""

import csv
import json
import re
from pathlib import Path

import joblib
import openpyxl
import pytest
import spacy
import srsly

from spacy_selective import SelectiveError, accepted

from .pages import snippets

CHECKS = {}


def check(name, names):
    """Raise if the page `name` has not written the outputs that it names, or its check fails."""
    commands = [x.code for x in snippets(name) if "status 3" not in x.code]
    assert [
        x for x in re.findall(r"--output (\S+)", "".join(commands)) if not Path(x).exists()
    ] == []
    if name in CHECKS:
        CHECKS[name](**names)


def _after(name):
    return lambda function: CHECKS.setdefault(name, function)


def _rows(path):
    if path.endswith(".jsonl"):
        return [*srsly.read_jsonl(path)]
    if path.endswith(".xlsx"):
        header, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def _json(path):
    return json.loads(Path(path).read_text("utf-8"))


def _error_rate(nlp, rows):
    """Return the wrong share of the pipeline's answers to labelled rows. It has to give some."""
    docs = zip(nlp.pipe(row["text"] for row in rows), rows, strict=True)
    wrong = [doc._.predicted != row["label"] for doc, row in docs if not doc._.abstain]
    return sum(wrong) / len(wrong)


def _is_split(source, answered, abstained):
    """Assert that two outputs of `apply` divide the input's rows as their `abstain` says."""
    kept, others = _rows(answered), _rows(abstained)
    assert sorted(x["text"] for x in kept + others) == sorted(x["text"] for x in _rows(source))
    assert {str(x["abstain"]) for x in kept} == {"False"}
    assert {str(x["abstain"]) for x in others} == {"True"}


def _guarantees(pipeline):
    certificates = spacy.load(pipeline).pipeline[-1][1].operating_point["certificates"]
    return " ".join(entry["statement"] for entry in certificates)


@_after("README.md")
def _the_surer_labels_are_kept(**_):
    _is_split("assets/llm_new.csv", "kept.csv", "doubtful.csv")
    kept = _rows("kept.csv")
    assert all(row["predicted"] == row["llm_label"] for row in kept)
    assert 0.4 < len(kept) / len(_rows("assets/llm_new.csv")) < 0.8


@_after("llm-labels.md")
def _a_label_that_fits_gets_more_confidence_and_others_are_corrected(nlp, score, row, **_):
    _the_surer_labels_are_kept()
    right, wrong = score(nlp, [row, row | {"llm_label": "software"}])
    assert right["calibrated_conf"] > wrong["calibrated_conf"]
    rows = _rows("assets/llm_labelled.csv")
    results = zip(score(spacy.load("better"), rows), rows, strict=True)
    mended = sum(
        (y["label"] == x["predicted"]) - (y["label"] == y["llm_label"]) for x, y in results
    )
    assert mended > 0


@_after("routing.md")
def _the_report_describes_the_routed_tickets(doc, **_):
    _is_split("assets/tickets_test.csv", "routed.csv", "by_hand.csv")
    routed, report = _rows("routed.csv"), _json("report/metrics.json")["pooled"]
    assert min(float(row["calibrated_conf"]) for row in routed) > 0.8
    wrong = sum(row["predicted"] != row["label"] for row in routed) / len(routed)
    assert (len(routed) / 440, wrong) == pytest.approx((report["coverage"], report["risk"]))
    assert wrong < 1 - report["accuracy"]
    assert doc._.abstain_reason == "unfamiliar"


@_after("thresholds.md")
def _the_guarantee_holds_on_its_rows_and_a_refusal_saves_nothing(doc, **_):
    assert "at most 20% of the answers are wrong" in _guarantees("certified_router")
    assert _error_rate(spacy.load("certified_router"), _rows("assets/tickets_test.csv")) < 0.2
    assert not Path("strict_router").exists()
    assert doc._.predicted in doc._.shortlist and len(doc._.shortlist) < len(doc.cats)


@_after("calibrating.md")
def _the_models_labels_are_renamed(doc, **_):
    assert set(doc.cats) == {"duplicate", "not_duplicate"}
    assert sum(doc.cats.values()) == pytest.approx(1) and 0 < doc._.calibrated_conf < 1


@_after("other-models.md")
def _the_scores_are_the_models_and_a_retrained_one_is_refused(model, rows, **_):
    doc = spacy.load("wrapped_router")("Why did my payment fail?")
    assert doc._.maxprob == pytest.approx(model.predict_proba([doc.text]).max())
    assert (doc._.predicted, doc._.abstain) == ("money", False)
    saved = Path("model.joblib").read_bytes()
    model.fit([row["text"] for row in rows[::2]], [row["label"] for row in rows[::2]])
    joblib.dump(model, "model.joblib")
    with pytest.raises(SelectiveError, match="other weights of my_scorer"):
        spacy.load("wrapped_router")
    Path("model.joblib").write_bytes(saved)


@_after("entities.md")
def _only_sure_entities_are_kept(doc, html, **_):
    kept = [*accepted(doc.ents)]
    assert "Oslo" in map(str, kept) and all(ent._.calibrated_conf > 0.8 for ent in kept)
    assert all(ent.text in html for ent in doc.ents)
    report = _json("entity_report/metrics.json")["pooled"]
    assert 0 < report["recall"] < 1 and report["unfamiliar"] < 0.1
    assert report["risk"] < 1 - report["accuracy"]


@_after("redaction.md")
def _no_text_is_written_beside_the_redacted_one(**_):
    assert all(list(row) == ["redacted", "mask"] for row in _rows("clean.jsonl"))
    assert all("█" in row["redacted"] for row in _rows("clean.jsonl") if row["mask"])
    assert "█" in Path("clean.jsonl").read_text("utf-8")


@_after("tags.md")
def _each_tag_is_decided(nlp, texts, **_):
    payment, printer = (doc._.tags for doc in nlp.pipe(texts))
    assert set(payment) == {row["label"] for row in _rows("assets/tickets.csv")}
    assert payment["money"]["calibrated_conf"] > printer["money"]["calibrated_conf"]
    assert _json("tag_report/metrics.json")["pooled"]["risk"] < 0.3


@_after("duplicates.md")
def _clusters_hold_only_accepted_matches(known, **_):
    merged = [row for row in _rows("pairs.jsonl") if row["cluster"] is not None]
    assert {(row["predicted"], row["abstain"]) for row in merged} == {("duplicate", False)}
    assert "at most 40%" in _guarantees("certified_merger") and len(known) == 3


@_after("wrong-labels.md")
def _the_most_suspect_rows_come_first(**_):
    rows = _rows("suspects.xlsx")
    suspicions = [float(row["suspicion"]) for row in rows]
    assert len(rows) == 100 and suspicions == sorted(suspicions, reverse=True)
    assert rows[0]["suggested"] != rows[0]["input_label"]


@_after("review.md")
def _the_audit_measures_the_error_rate_and_the_labels(**_):
    audit = [row for row in _rows("tasks.xlsx") if row["selective_sample"] == "audit"]
    found = _json("monitor/monitor.json")
    assert len(audit) == 300 and "at most 20%" in _guarantees("audited_router")
    measured = _error_rate(spacy.load("router"), audit)
    assert found["risk"]["checks"][0]["risk"] == pytest.approx(measured, abs=0.02)
    money = [row["label"] == "money" for row in _rows("assets/tickets_test.csv")]
    assert found["shares"]["money"]["estimate"] == pytest.approx(sum(money) / len(money), abs=0.05)


@_after("new-labels.md")
def _the_new_subject_is_found_and_learnt(doc, **_):
    travel = {row["text"] for row in _rows("assets/week1.csv") if row["team"] == "travel"}
    first = _rows("week1/clusters/1.csv")
    assert sum(row["text"] in travel for row in first) > len(first) / 2
    assert doc._.predicted == "travel"
    assert "at most 15%" in _guarantees("certified_travel_router")


@_after("cascades.md")
def _the_cascade_answers_the_share_that_was_asked_for(nlp, **_):
    docs = [*nlp.pipe(row["text"] for row in _rows("assets/tickets_test.csv"))]
    assert len([*accepted(docs)]) / len(docs) == pytest.approx(0.8, abs=0.05)
    assert {1} <= {doc._.stage for doc in docs} <= {1, 2}


@_after("distilling.md")
def _the_student_changes_few_outcomes(nlp, **_):
    texts = [row["text"] for row in _rows("assets/tickets_test.csv")]
    pairs = [*zip(nlp.pipe(texts), spacy.load("router").pipe(texts), strict=True)]
    changed = [(a._.predicted, a._.abstain) != (b._.predicted, b._.abstain) for a, b in pairs]
    assert sum(changed) <= 0.2 * len(pairs) and {doc._.stage for doc, _ in pairs} == {1, 2}


@_after("production.md")
def _a_file_and_score_give_the_same(nlp, score, result, **_):
    _is_split("assets/tickets_test.csv", "answered.jsonl", "doubtful.jsonl")
    row = _rows("answered.jsonl")[0]
    confidence = score(nlp, [row["text"]])[0]["calibrated_conf"]
    assert confidence == pytest.approx(row["calibrated_conf"], abs=1e-4)
    assert result["abstain_reason"] == "empty"


@_after("CHANGELOG.md")
def _the_upgrade_writes_the_current_format_and_keeps_the_certificate(**_):
    old, new = (spacy.load(f"{age}_pipeline") for age in ("old", "new"))
    assert _json("new_pipeline/selective_cats/selector.json")["format_version"] == 3
    assert new.get_pipe("selective_cats").operating_point["overall"]["certified"]
    assert new("yes w1")._.selective == old("yes w1")._.selective
