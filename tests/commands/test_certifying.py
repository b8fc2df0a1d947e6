"""No command gives a certificate that its rows do not support, or hides that they contradict it."""

import json
import random

import pytest
import spacy
from spacy.language import Language

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveWarning

from .. import tiny


@Language.factory("tests_stated_cats", default_config={"labels": ["a", "b"]})
def stated_cats(nlp, name, labels):
    """The text says what to predict, and how surely: `a 0.93 ...`."""

    def component(doc):
        top, share = doc[0].text, float(doc[1].text)
        doc.cats = {x: share if x == top else (1 - share) / (len(labels) - 1) for x in labels}
        return doc

    return component


def saved(folder, labels):
    nlp = spacy.blank("xx")
    nlp.add_pipe("tests_stated_cats", config={"labels": labels})
    nlp.to_disk(folder)
    return folder


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("two"), ["a", "b"])


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("three"), ["a", "b", "c"])


def sample(count, seed=0, wrong=lambda share: 4 * (1 - share) ** 2):
    rng, rows = random.Random(seed), []
    for n in range(count):
        top, other = rng.sample("ab", 2)
        share = round(rng.uniform(0.6, 0.999), 3)
        label = other if rng.random() < wrong(share) else top
        rows.append({"text": f"{top} {share:.3f} n{seed}x{n}", "label": label})
    return rows


def as_prodigy(rows):
    """The model's label was shown, and accepted or rejected."""
    verdicts = ["accept" if row["text"][0] == row["label"] else "reject" for row in rows]
    return [
        {"text": row["text"], "label": row["text"][0], "answer": verdict}
        for row, verdict in zip(rows, verdicts, strict=True)
    ]


HEAVY = {"text": "a 0.999 again", "label": "b"}


@pytest.mark.parametrize(("method", "seed"), [("maxprob", 0), *(("stacked", n) for n in range(4))])
def test_a_frequent_confident_mistake_ends_the_certificate(two, method, seed, tmp_path):
    """With `stacked`, some seeds put that text among the rows that fit the calibrator."""
    rows, options = sample(1800), {"max_risk": 0.06, "method": method, "seed": seed}
    assert api.calibrate(two, rows, tmp_path / "clean/out", **options).certified
    try:
        api.calibrate(two, rows + [HEAVY] * 200, tmp_path / "out", **options)
    except CertificationError:
        return
    traffic = sample(1800, seed=9) + [HEAVY] * 200
    assert api.evaluate(tmp_path / "out", traffic, tmp_path / "report")["pooled"]["risk"] <= 0.06


def test_a_mistake_that_was_fitted_or_trained_on_counts_when_it_comes_again(two, tmp_path):
    api.calibrate(two, [*sample(300, 1), HEAVY], tmp_path / "fitted", method="stacked")
    fresh = sample(900, 2) + [HEAVY] * 100
    with pytest.raises(CertificationError, match="texts that repeat"):
        api.threshold(tmp_path / "fitted", fresh, output=tmp_path / "out", max_risk=0.05)
    api.threshold(tmp_path / "fitted", fresh, output=tmp_path / "stored", coverage=0.5)
    with pytest.raises(CertificationError, match="texts that repeat"):
        api.threshold(tmp_path / "stored", output=tmp_path / "out", max_risk=0.05)
    with pytest.raises(CertificationError, match="99 rows that could not be judged"):
        api.calibrate(two, fresh, tmp_path / "out", max_risk=0.05, train=[HEAVY, *sample(9, 3)])


def test_a_file_copied_five_times_certifies_what_it_did_once(two, tmp_path):
    options = {"max_risk": 0.05, "method": "maxprob"}
    once = api.calibrate(two, sample(400), tmp_path / "once/out", **options)
    copied = api.calibrate(two, sample(400) * 5, tmp_path / "copied/out", **options)
    assert (copied.coverage, copied.risk) == (once.coverage, once.risk)


@pytest.mark.parametrize("labels", ["two", "three"])
def test_every_command_reads_a_rejected_prediction_as_a_mistake(labels, request, tmp_path):
    model, plain, test = request.getfixturevalue(labels), sample(600), sample(400, 1)
    options = {"max_risk": 0.05, "method": "maxprob"}
    expected = api.calibrate(model, plain, tmp_path / "plain/out", **options)
    result = api.calibrate(model, as_prodigy(plain), out := tmp_path / "out", **options)
    assert (result.threshold, result.risk) == (expected.threshold, expected.risk)
    api.annotate(model, as_prodigy(plain), tmp_path / "rows.jsonl")
    assert api.fit(model, tmp_path / "rows.jsonl", out, **options).threshold == expected.threshold
    risk = api.evaluate(out, test, tmp_path / "report")["pooled"]["risk"]
    assert risk > 0
    assert api.evaluate(out, as_prodigy(test), tmp_path / "report")["pooled"]["risk"] == risk
    assert api.apply(out, as_prodigy(test), tmp_path / "o.jsonl", label="label").risk == risk


@pytest.mark.parametrize("method", ["stacked", "blend", "forest"])
def test_mistakes_without_a_gold_label_still_lower_the_confidence(three, method, config, tmp_path):
    rows = as_prodigy(sample(600, wrong=lambda _: 0.3))
    api.calibrate(three, rows, tmp_path / "out", method=method, config=config)
    records = api.score(spacy.load(tmp_path / "out"), [row["text"] for row in sample(200, 1)])
    assert sum(record["calibrated_conf"] for record in records) / 200 == pytest.approx(
        0.7, abs=0.05
    )


def test_a_reject_of_another_label_is_left_out_and_bars_the_certificate(three, tmp_path):
    rows = [*sample(500), {"text": "a 0.99 odd", "label": "c", "answer": "reject"}]
    with pytest.raises(CertificationError, match=r"1 rows .* rejected without saying"):
        api.calibrate(three, rows, tmp_path / "out", max_risk=0.2)
    with pytest.warns(SelectiveWarning, match="no known gold label"):
        api.calibrate(three, rows, out := tmp_path / "out", method="maxprob")
    with pytest.raises(CertificationError, match="rejected without saying"):
        api.threshold(out, output=out, max_risk=0.2)
    pooled = api.evaluate(out, rows, tmp_path / "report")["pooled"]
    assert (pooled["rows"], pooled["unscored"]) == (500, 0)
    with pytest.warns(SelectiveWarning, match="1 rejected rows"):
        assert api.apply(out, rows, tmp_path / "o.jsonl", label="label").risk == pooled["risk"]


def test_yes_no_answers_on_one_label(two, config, tmp_path):
    plain = sample(200)
    rows = [
        row | {"label": "a", "answer": "accept" if row["label"] == "a" else "reject"}
        for row in plain
    ]
    api.annotate(two, rows, tmp_path / "rows.jsonl")
    labels = [row["label"] for row in plain]
    assert [row["label"] for row in tiny.read_jsonl(tmp_path / "rows.jsonl")[1:]] == labels
    with pytest.warns(SelectiveWarning, match="get the label not_a"):
        assert api.convert(rows, tmp_path / "rows.spacy").labels == ("a", "not_a")
    api.annotate(two, tmp_path / "rows.spacy", tmp_path / "rows.jsonl", label_map="not_a=b")
    assert [row["label"] for row in tiny.read_jsonl(tmp_path / "rows.jsonl")[1:]] == labels
    api.train(rows, tmp_path / "model", config=config, epochs=1, label_map="not_a=b")
    api.annotate(two, tmp_path / "model/heldout.jsonl", tmp_path / "rows.jsonl")
    gold = {row["text"]: row["label"] for row in plain}
    held = tiny.read_jsonl(tmp_path / "rows.jsonl")[1:]
    assert [row["label"] for row in held] == [gold[row["text"]] for row in held]


def test_train_and_convert_pass_rejected_rows_on(three, config, tmp_path):
    rows = [*as_prodigy(sample(400)), *({"text": f"c 0.9 n{n}", "label": "c"} for n in range(9))]
    api.convert(rows, tmp_path / "rows.spacy")
    api.train(rows, tmp_path / "model", config=config, epochs=1, heldout_size=200)
    right = api.annotate(three, rows, tmp_path / "rows.jsonl").accuracy
    assert right < 0.85
    for file in ("rows.spacy", "model/heldout.jsonl"):
        found = api.annotate(three, tmp_path / file, tmp_path / "rows.jsonl").accuracy
        assert found == pytest.approx(right, abs=0.01)


def test_a_reject_of_one_of_two_joined_labels_says_nothing(three, tmp_path):
    rows = [*sample(500), {"text": "a 0.99 odd", "label": "c", "answer": "reject"}]
    with pytest.raises(CertificationError, match="rejected without saying"):
        api.calibrate(three, rows, tmp_path / "out", max_risk=0.2, label_map="b=z,c=z")


@pytest.mark.parametrize("mark", [{"answer": "ignore"}, {"label": ""}, {"label": ["a", "b"]}])
def test_rows_without_a_label_count_as_mistakes(two, mark, tmp_path):
    rows, options = sample(600, wrong=lambda _: 0.15), {"max_risk": 0.05, "skip_bad_rows": True}
    hidden = [row if row["text"][0] == row["label"] else row | mark for row in rows]
    with pytest.raises(CertificationError, match="could not be judged count as mistakes"):
        api.calibrate(two, hidden, tmp_path / "hidden/out", **options)
    api.convert(hidden, tmp_path / "rows.spacy", skip_bad_rows=True)
    with pytest.raises(CertificationError, match="could not be judged count as mistakes"):
        api.calibrate(two, tmp_path / "rows.spacy", tmp_path / "hidden/out", **options)
    few = [row | mark if at < 3 else row for at, row in enumerate(sample(900))]
    with pytest.warns(SelectiveWarning, match="3 rows could not be judged"):
        assert api.calibrate(two, few, tmp_path / "out", **options).coverage > 0.2


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_rows_from_one_side_of_a_threshold_cannot_certify(two, suffix, tmp_path):
    api.calibrate(two, sample(300), out := tmp_path / "out", coverage=0.5)
    kept, review, whole = (tmp_path / f"{name}.{suffix}" for name in ("kept", "review", "whole"))
    api.apply(out, sample(600, 1), kept, abstained=review)
    for file, side in ((review, "abstained on"), (kept, "answered")):
        api.annotate(two, file, tmp_path / "rows.jsonl")
        for command in (
            lambda f: api.threshold(out, f, output=tmp_path / "no", max_risk=0.5),
            lambda f: api.calibrate(two, [f, sample(50, 2)], tmp_path / "no", max_risk=0.5),
            lambda _: api.fit(two, tmp_path / "rows.jsonl", tmp_path / "no", max_risk=0.5),
        ):
            with pytest.raises(CertificationError, match=f"only rows that were {side}"):
                command(file)
    api.apply(out, kept, again := tmp_path / f"again.{suffix}")
    with pytest.raises(CertificationError, match="`input_abstain` is false"):
        api.threshold(out, again, output=tmp_path / "no", max_risk=0.5)
    assert api.calibrate(two, [kept, review], tmp_path / "both/out", max_risk=0.1).certified
    api.apply(out, sample(600, 1), whole)
    assert api.threshold(out, whole, output=tmp_path / "yes", max_risk=0.1).certified


def test_one_abstained_row_makes_no_sample_of_answered_ones(two, tmp_path):
    rows = [row | {"abstain": at == 0} for at, row in enumerate(sample(600))]
    with pytest.raises(CertificationError, match="nearly only rows that were answered"):
        api.calibrate(two, rows, tmp_path / "out", max_risk=0.5)


def test_reviewed_or_rejected_span_rows_cannot_certify(entities, tmp_path):
    rows = tiny.gold_spans(200, start=500)
    options = {"output": tmp_path / "out", "max_risk": 0.5}
    marked = [row | {"spans": [span | {"abstain": True} for span in row["spans"]]} for row in rows]
    with pytest.raises(CertificationError, match="abstained on"):
        api.threshold(entities, marked, **options)
    with pytest.raises(CertificationError, match="rejected without saying"):
        api.threshold(entities, [*rows[1:], rows[0] | {"answer": "reject"}], **options)
    assert api.threshold(entities, rows, **options).certified


def test_evaluate_says_what_the_rows_mean_for_the_certificate(two, cli, tmp_path):
    api.calibrate(two, sample(300), tmp_path / "fitted", method="stacked")
    api.threshold(tmp_path / "fitted", sample(900, 1), output=tmp_path / "out", max_risk=0.05)
    files = {
        "same_rows": sample(900, 1),
        "consistent": sample(500, 2, wrong=lambda _: 0.01),
        "contradicted": sample(500, 3, wrong=lambda _: 0.17),
    }
    sure = [{"text": f"a 0.999 n{n}", "label": "ab"[n < 8]} for n in range(100)]
    files["above"] = sure * 20  # Copies make 8 mistakes in 100 no surer a sign.
    paths = [tiny.write_jsonl(tmp_path / name, rows) for name, rows in files.items()]
    printed = cli("evaluate", tmp_path / "out", *paths, "-o", tmp_path / "report").output
    checks = json.loads((tmp_path / "report/metrics.json").read_text())["certificates"]
    assert [(check["file"], check["status"]) for check in checks[:4]] == [(x, x) for x in files]
    for text in (" ".join(printed.split()), (tmp_path / "report/report.html").read_text()):
        assert "These rows contradict the certificate" in text
        assert "The threshold was chosen on these rows" in text


def test_the_table_and_the_warning_agree_after_a_retry(two, cli, tmp_path):
    data = tiny.write_jsonl(tmp_path / "rows.jsonl", sample(600))
    cli("calibrate", two, data, "-o", out := tmp_path / "out", "--max-risk", 0.05)
    printed = cli("threshold", out, "-o", out, "--max-risk", 0.1).output
    assert "holds with probability 80%" in printed and "source: with probability 80%" in printed
    assert spacy.load(out).pipeline[-1][1].operating_point["overall"]["delta"] == 0.2
    with pytest.raises(CertificationError, match="no guarantee would be left"):
        api.threshold(out, output=out, max_risk=0.2, delta=0.8)


def test_certified_speaks_of_the_labels_that_were_asked_for(two, tmp_path):
    out = tmp_path / "out"
    assert api.calibrate(two, sample(800), out, max_risk=0.1, for_labels=["a"]).certified
    result = api.threshold(out, output=out, coverage=0.5, for_labels=["b"])
    assert not result.certified
    assert result.operating_point["by_label"]["a"]["certified"]


def test_the_choices_of_auto_can_be_asked_for(two, rules, tmp_path):
    assert api.calibrate(two, sample(200), tmp_path / "a", method="blend").method == "blend"
    options = {"spans": "ents", "method": "context"}
    assert api.calibrate(rules, tiny.gold_spans(40), tmp_path / "b", **options).method == "context"
