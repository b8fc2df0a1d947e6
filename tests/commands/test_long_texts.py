"""A text that is too long for the model is read in windows, or abstains, or is truncated."""

import random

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


def letters(count, seed):
    """Only the last words of each tell its label."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        cue, filler = rng.choice(["yes", "no"]), rng.choices(tiny.WORDS, k=rng.randint(70, 110))
        rows.append({"text": " ".join([*filler, *[cue] * 8]), "label": cue})
    return rows


@pytest.mark.parametrize(
    ("flag", "expected", "cut"),
    [(None, None, 0), ("abstain", "truncated", 40), ("truncate", None, 40)],
)
def test_windows_are_the_default_and_the_user_can_choose(hf, flag, expected, cut, tmp_path):
    rows = SHORT + LONG[:40]
    result = api.calibrate(hf, rows, tmp_path / "out", long_texts=flag, **OPTIONS)
    assert (reason(tmp_path / "out"), reason(tmp_path / "out", SHORT[0])) == (expected, None)
    assert result.truncated == cut
    api.annotate(hf, rows, tmp_path / "rows.jsonl", long_texts=flag, sts_model="none")
    options = {"method": "maxprob", "threshold": 0.0, "unfamiliar": 0}
    fitted = api.fit(hf, tmp_path / "rows.jsonl", tmp_path / "fit", **options)
    assert (reason(tmp_path / "fit"), fitted.truncated) == (expected, cut)


def test_train_learns_from_the_end_and_explain_quotes_it(encoder, tmp_path):
    trained = api.train(letters(150, 0), tmp_path / "model", base_model=encoder, epochs=1)
    assert trained.truncated == 0 and trained.heldout_accuracies[-1] > 0.9
    api.calibrate(trained.output, letters(60, 1), tmp_path / "out", **OPTIONS)
    nlp = spacy.load(tmp_path / "out")
    text = next(row["text"] for row in letters(9, 4) if row["label"] == "yes")
    why = api.explain(nlp, doc := nlp(text + " yes" * 8))
    assert (doc._.predicted, doc._.truncated) == ("yes", False)
    assert "yes" in why.passage and len(why.passage) < 200 and why.passage in str(why)
    assert api.explain(nlp, nlp("yes w1")).passage is None


def test_only_a_choice_to_truncate_outlasts_the_next_calibration(hf, encoder, tmp_path):
    api.calibrate(hf, SHORT, old := tmp_path / "old", long_texts="truncate", **OPTIONS)
    api.train(SHORT, new := tmp_path / "new", base_model=encoder, epochs=1, long_texts="truncate")
    for folder, is_cut in ((old, False), (new, True)):
        api.calibrate(folder, tiny.texts(80, seed=3), tmp_path / "out", **OPTIONS)
        assert spacy.load(tmp_path / "out")(LONG[0]["text"])._.truncated == is_cut


@pytest.mark.parametrize("more", [{}, {"multi_label": True}])
def test_the_calibrator_reads_the_windows_of_a_zero_shot_model(nli, more, tmp_path):
    options = {"zero_shot": "{}", "sts_model": "none", **more}
    api.annotate(nli, letters(60, 2), file := tmp_path / "rows.jsonl", **options)
    row = tiny.read_jsonl(file)[1]["features"]
    assert row["log_windows"] > 0 and row["first_window"] != row["last_window"]
    api.fit(nli, file, tmp_path / "out", method="per-tag" if more else "stacked")
    (found,) = api.score(nlp := spacy.load(tmp_path / "out"), letters(1, 3))
    assert len(found["cats"]) == 2 and not found["truncated"]
    assert "passage" in str(api.explain(nlp, nlp(letters(1, 3)[0]["text"])))


def test_a_text_far_longer_than_any_labelled_one_is_unfamiliar(hf, tmp_path):
    api.calibrate(hf, SHORT[:20] + LONG[:20], tmp_path / "out", method="maxprob", sts_model="none")
    nlp = spacy.load(tmp_path / "out")
    why = api.explain(nlp, nlp(" ".join(row["text"] for row in LONG[:4])))
    assert why.unfamiliar == ("its length",) and reason(tmp_path / "out") != "unfamiliar"


def test_a_symmetric_pair_in_windows_has_one_answer(hf):
    nlp, pair = tiny.blank_with(hf, symmetric=True), (LONG[0]["text"], "yes w2")
    first, second = api.score(nlp, [pair, pair[::-1]])
    assert first["cats"] == pytest.approx(second["cats"]) and not first["truncated"]
    assert api.score(nlp, [(pair[0], pair[0])])[0]["abstain_reason"] == "truncated"


def test_the_encoder_and_the_word_features_reach_the_end(hf, encoder, tmp_path):
    rows = [{"text": "w1 " * 7000 + end, "label": "same"} for end in ("w1 " * 900, "not " * 900)]
    api.annotate(hf, [*rows, *SHORT[:20]], file := tmp_path / "rows.jsonl", sts_model=encoder)
    first, second = (row["features"] for row in tiny.read_jsonl(file)[1:3])
    assert (first["negation"], second["negation"]) == (0, 1)
    assert first["embedding"] != second["embedding"]


def test_the_shortlist_of_such_a_row_has_every_label(hf, tmp_path):
    api.calibrate(hf, SHORT, tmp_path / "out", shortlist=0.2, long_texts="abstain", **OPTIONS)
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
