"""A text that the model reads only in part abstains, unless the labelled rows were cut too."""

import pytest
import spacy

import spacy_selective as api

from .. import tiny

OPTIONS = {"method": "maxprob", "threshold": 0.0, "unfamiliar": 0, "sts_model": "none"}
SHORT = tiny.texts(200)
LONG = [row | {"text": f"{row['text']} {'w1 ' * 80}"} for row in tiny.texts(100, seed=1)]


@pytest.fixture(scope="module")
def hf(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("long"), labels=("different", "same"))


def reason(pipeline, row=LONG[-1]):
    return spacy.load(pipeline)(row["text"])._.abstain_reason


@pytest.mark.parametrize(
    ("long_rows", "flag", "expected"),
    [
        (0, None, "truncated"),
        (20, None, "truncated"),
        (40, None, None),
        (40, "abstain", "truncated"),
        (0, "truncate", None),
    ],
)
def test_the_labelled_rows_or_the_user_decide(hf, long_rows, flag, expected, tmp_path):
    rows = SHORT + LONG[:long_rows]
    result = api.calibrate(hf, rows, tmp_path / "out", long_texts=flag, **OPTIONS)
    assert (reason(tmp_path / "out"), reason(tmp_path / "out", SHORT[0])) == (expected, None)
    assert result.truncated == long_rows
    api.annotate(hf, rows, tmp_path / "rows.jsonl", long_texts=flag, sts_model="none")
    options = {"method": "maxprob", "threshold": 0.0, "unfamiliar": 0}
    fitted = api.fit(hf, tmp_path / "rows.jsonl", tmp_path / "fit", **options)
    assert (reason(tmp_path / "fit"), fitted.truncated) == (expected, long_rows)


def test_it_is_decided_anew_at_each_calibration(hf, tmp_path):
    api.calibrate(hf, LONG, out := tmp_path / "out", **OPTIONS)
    assert reason(out) is None
    api.calibrate(out, SHORT, out, **OPTIONS)
    assert reason(out) == "truncated"


def test_an_uncalibrated_component_abstains(hf):
    assert tiny.blank_with(hf, inputs="text")(LONG[0]["text"])._.abstain_reason == "truncated"


def test_the_shortlist_of_such_a_row_has_every_label(hf, tmp_path):
    api.calibrate(hf, SHORT, tmp_path / "out", shortlist=0.2, **OPTIONS)
    records = api.score(spacy.load(tmp_path / "out"), [SHORT[0]["text"], LONG[0]["text"]])
    assert [len(record["shortlist"]) for record in records] == [1, 2]


@pytest.mark.parametrize("how", ["abstain", "truncate"])
def test_every_summary_counts_them(hf, how, cli, tmp_path):
    file, out = tiny.write_jsonl(tmp_path / "rows.jsonl", SHORT + LONG[:7]), tmp_path / "out"
    flags = ("--method", "maxprob", "--unfamiliar", 0, "--long-texts", how)
    printed = [
        cli("calibrate", hf, file, "-o", out, *flags).output,
        cli("threshold", out, "-o", out, "--threshold", 0).output,
        cli("evaluate", out, file, "-o", tmp_path / "report").output,
        (tmp_path / "report/report.html").read_text(),
        cli("monitor", out, file, "-o", tmp_path / "monitor").output,
    ]
    assert all("7 rows are too long for the model" in text for text in printed)
    applied = cli("apply", out, file, "-o", tmp_path / "out.jsonl").output
    assert ("7 as too long" if how == "abstain" else "7 rows are too long") in applied
    nlp = spacy.load(out)
    assert "too long" in str(api.explain(nlp, nlp(LONG[0]["text"])))
