import json
import re
import shlex
import shutil

import pytest
import spacy

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.judge import precision_check
from spacy_selective.model.classifier import Classifier
from spacy_selective.model.hardware import has_onednn_int8
from spacy_selective.model.similarity import DEFAULT_STS_MODEL, Similarity

from .. import tiny

NAME = "selective_classifier"
FRESH = tiny.pairs(300, seed=3)


@pytest.fixture
def hf(trained):
    return trained / NAME / "model"


def relabelled(hf, folder, *labels):
    shutil.copytree(hf, folder)
    config = json.loads((folder / "config.json").read_text())
    config |= {
        "id2label": dict(enumerate(labels)),
        "label2id": {x: n for n, x in enumerate(labels)},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def point(folder):
    return spacy.load(folder).get_pipe(NAME).operating_point


@pytest.fixture
def model_rows(monkeypatch):
    """The rows that any classifier has been run on."""
    seen, infer = [], Classifier.infer
    monkeypatch.setattr(
        Classifier, "infer", lambda self, rows, *a: seen.extend(rows) or infer(self, rows, *a)
    )
    return seen


@pytest.mark.parametrize("method", ["auto", "forest", "calib-c", "maxprob"])
def test_fit_runs_no_model_and_serves_what_it_fitted(
    trained, annotations, tmp_path, model_rows, method
):
    result = api.fit(trained, annotations, tmp_path / "out", method=method, coverage=0.5)
    assert not model_rows
    assert result.coverage == pytest.approx(0.5, abs=0.03)
    api.fit(trained, annotations, tmp_path / "bare", method=method, unfamiliar=0)
    assert (tmp_path / "bare" / NAME / "sts").exists() == (method != "maxprob")
    pooled = api.evaluate(tmp_path / "out", FRESH, tmp_path / "report")["pooled"]
    assert len(model_rows) == len(FRESH)
    assert pooled["coverage"] == pytest.approx(0.5, abs=0.15)
    assert pooled["risk"] < (1 - pooled["accuracy"]) / 2


def test_calib_t_is_saved_with_its_second_model(trained, annotations, config, tmp_path):
    assert (
        api.fit(trained, annotations, tmp_path / "out", method="calib-t", config=config).method
        == "calib-t"
    )
    records = spacy.load(tmp_path / "out").get_pipe(NAME).score_pairs(tiny.sides(FRESH))
    sure, unsure = (
        [
            r.calibrated_conf
            for r, row in zip(records, FRESH, strict=True)
            if ("maybe" in row["text_b"]) == is_unsure
        ]
        for is_unsure in (False, True)
    )
    assert sum(sure) / len(sure) > sum(unsure) / len(unsure)


def test_a_foreign_model_with_training_rows_and_checkpoints(hf, encoder, tmp_path):
    tiny.save_model(tmp_path / "run/checkpoint-9", labels=("different", "same"))
    shutil.copytree(hf, tmp_path / "run/checkpoint-10")
    options = {"sts_model": encoder, "checkpoints": tmp_path / "run"}
    assert api.annotate(hf, FRESH, tmp_path / "a.jsonl", **options).epochs == 2
    row = tiny.read_jsonl(tmp_path / "a.jsonl")[1]
    assert row["gold_probs"][1] == pytest.approx(
        row["maxprob"] if row["correct"] else 1 - row["maxprob"]
    )
    with pytest.warns(SelectiveWarning, match="trained on up to 10 rows"):
        api.calibrate(
            hf,
            FRESH,
            tmp_path / "out",
            train=tiny.pairs(200) + FRESH[:10],
            method="stacked",
            **options,
        )
    assert "probe_2" in spacy.load(tmp_path / "out").get_pipe(NAME).judge.selector.widths


@spacy.registry.misc("tests.has_cue")
def has_cue(a, b):
    return not b.startswith("maybe")


def test_a_users_feature_is_used_and_saved_by_name(hf, encoder, tmp_path):
    api.calibrate(
        hf, FRESH, tmp_path / "out", features=["tests.has_cue"], method="forest", sts_model=encoder
    )
    assert spacy.load(tmp_path / "out").config["components"][NAME]["features"] == ["tests.has_cue"]
    api.evaluate(tmp_path / "out", tiny.pairs(50, seed=4), tmp_path / "report")
    assert "The feature tests.has_cue" in (tmp_path / "report/report.html").read_text()
    with pytest.raises(SelectiveError, match="not registered"):
        api.calibrate(hf, FRESH, tmp_path / "out", features=["tests.none"])


def test_maxprob_loads_no_sts(hf, tmp_path, monkeypatch):
    monkeypatch.delattr(Similarity, "from_name")
    result = api.calibrate(hf, FRESH, tmp_path / "out", method="maxprob", unfamiliar=0)
    assert (result.method, result.unfamiliar) == ("maxprob", None)


def test_labels_are_matched_by_name(hf, tmp_path):
    model = relabelled(hf, tmp_path / "model", "DIFFERENT", "SAME")
    result = api.calibrate(model, FRESH, tmp_path / "out", method="maxprob")
    assert result.details.annotated.accuracy > 0.7


@pytest.mark.parametrize("unnamed", ["model", "data"])
def test_positions_are_never_guessed_and_the_proposed_map_works(cli, hf, tmp_path, unnamed):
    model, rows = relabelled(hf, tmp_path / "model", "LABEL_0", "LABEL_1"), FRESH
    if unnamed == "data":
        model, rows = hf, [row | {"label": int(row["label"] == "different")} for row in FRESH]
    command = [
        "calibrate",
        model,
        tiny.write_jsonl(tmp_path / "rows.jsonl", rows),
        "-o",
        tmp_path / "out",
        "--method",
        "maxprob",
    ]
    proposal = re.search("--label-map .*", cli(*command, status=1).stderr)[0]
    assert ("LABEL_1=same" if unnamed == "model" else "0=same") in proposal
    cli(*command, *shlex.split(proposal))
    assert spacy.load(tmp_path / "out")("w1 w2 w3 w4 ||| yes w1 w2 w3 w4")._.predicted == "same"


def test_permuted_labels_are_named_and_the_named_map_mends_them(hf, tmp_path):
    model, mend = (
        relabelled(hf, tmp_path / "model", "same", "different"),
        {"model:same": "different", "model:different": "same"},
    )
    with pytest.warns(SelectiveWarning, match=f"permuted.*label_map={re.escape(json.dumps(mend))}"):
        api.calibrate(model, FRESH, tmp_path / "out", method="maxprob")
    assert (
        api.calibrate(
            model, FRESH, tmp_path / "out", method="maxprob", label_map=mend
        ).details.annotated.accuracy
        > 0.7
    )


def test_a_swap_is_made_once_and_for_label_means_the_final_name(hf, tmp_path):
    model, out = relabelled(hf, tmp_path / "model", "same", "different"), tmp_path / "out"
    options = {"label_map": "model:same=different,model:different=same", "for_labels": ["same"]}
    api.calibrate(model, FRESH, out, method="maxprob", threshold=0.1, **options)
    result = api.threshold(out, tiny.pairs(200, seed=4), output=out, threshold=0.1, **options)
    assert list(result.operating_point["by_label"]) == ["same"]
    assert result.risk < 0.4


def test_a_retry_is_known_through_another_command_and_a_repeat_is_none(
    trained, annotations, tmp_path, recwarn
):
    for _ in range(2):
        api.fit(trained, annotations, tmp_path / "out", method="stacked", max_risk=0.2)
    assert not [warning for warning in recwarn if "attempts" in str(warning.message)]
    with pytest.warns(SelectiveWarning, match="2 attempts"):
        api.threshold(
            tmp_path / "out", trained / "heldout.jsonl", output=tmp_path / "b", max_risk=0.15
        )


def test_a_new_sts_model_in_the_config_is_taken_at_the_next_calibration(calibrated, tmp_path):
    other = tiny.save_model(tmp_path / "sts", labels=None, seed=3)
    spacy.load(calibrated, config={f"components.{NAME}.sts_model": other}).to_disk(tmp_path / "p")
    api.annotate(tmp_path / "p", FRESH, tmp_path / "a.jsonl")
    signals = tiny.read_jsonl(tmp_path / "a.jsonl")[0]["header"]["signals"]
    weights = [signal["weights"] for signal in signals if signal["kind"] == "sts"]
    assert weights == [Similarity.from_name(other).fingerprint]


def test_joined_labels_add_their_probabilities(nli, encoder, tmp_path):
    renames = {"entailment": "same", "neutral": "different", "contradiction": "different"}
    api.annotate(nli, FRESH, tmp_path / "a.jsonl", label_map=renames, sts_model=encoder)
    api.fit(nli, tmp_path / "a.jsonl", tmp_path / "out", method="maxprob")
    plain, joined = (
        tiny.blank_with(nli)("w1 ||| w2").cats,
        spacy.load(tmp_path / "out")("w1 ||| w2").cats,
    )
    assert joined == pytest.approx(
        {"same": plain["ENTAILMENT"], "different": 1 - plain["ENTAILMENT"]}
    )


def test_a_certificate_is_recorded_and_an_override_voids_it(trained, annotations, tmp_path):
    result = api.fit(trained, annotations, tmp_path / "out", method="stacked", max_risk=0.1)
    cut = point(tmp_path / "out")["overall"]
    assert result.certified
    assert (cut["chosen_by"], cut["target"], cut["delta"], cut["rows"]) == (
        "max_risk",
        0.1,
        0.1,
        267,
    )
    with pytest.warns(SelectiveWarning, match="2 attempts .* probability 80%"):
        api.threshold(tmp_path / "out", output=tmp_path / "out", max_risk=0.15)
    with pytest.warns(SelectiveWarning, match="certificate .* is void"):
        nlp = spacy.load(tmp_path / "out", config={"components": {NAME: {"threshold": 0.5}}})
    assert not nlp.get_pipe(NAME).operating_point["overall"]["certified"]


def test_auto_certifies_few_rows_on_all_of_them(trained, annotations, tmp_path):
    result = api.fit(trained, annotations, tmp_path / "out", max_risk=0.1)
    assert (result.method, result.operating_point["overall"]["rows"]) == ("maxprob", 400)


def test_only_unused_rows_certify(calibrated, trained, tmp_path):
    with pytest.raises(CertificationError, match=r"fresh labelled file, or calibrate again"):
        api.threshold(calibrated, output=tmp_path / "out", max_risk=0.1)
    used = tiny.read_jsonl(trained / "heldout.jsonl")[:50] + tiny.pairs(20)
    api.threshold(calibrated, FRESH + used, output=tmp_path / "out", max_risk=0.2)
    # Each of the two filters also takes one new row in 16 for a used one.
    assert 0.8 * len(FRESH) < point(tmp_path / "out")["overall"]["rows"] <= len(FRESH)


def test_a_threshold_for_one_label(calibrated, tmp_path):
    api.threshold(calibrated, output=tmp_path / "out", threshold=0.0, for_labels=["same"])
    for record in spacy.load(tmp_path / "out").get_pipe(NAME).score_pairs(tiny.sides(FRESH)):
        is_low = record.abstain_reason == "low_confidence"
        assert record.abstain_reason == "unfamiliar" or is_low == (
            record.predicted != "same" and record.calibrated_conf <= 0.8
        )


def test_a_risk_that_cannot_be_certified(cli, nli, tmp_path, model_rows):
    rows = [row | {"label": tiny.NLI[n % 3]} for n, row in enumerate(FRESH)]
    command = [
        "calibrate",
        nli,
        tiny.write_jsonl(tmp_path / "rows.jsonl", rows),
        "-o",
        tmp_path / "out",
        "--method",
        "maxprob",
    ]
    assert "needs 460 independent rows" in cli(*command, "--max-risk", 0.005, status=3).stderr
    assert not model_rows
    assert "would pass --max-risk" in cli(*command, "--max-risk", 0.1, status=3).stderr
    assert not (tmp_path / "out").exists()
    assert (
        "2 attempts"
        in cli(
            "fit",
            nli,
            tmp_path / "out.annotations.jsonl",
            "-o",
            tmp_path / "out",
            "--max-risk",
            0.9,
        ).stderr
    )


def test_lower_precision_is_checked_and_served(hf, tmp_path, monkeypatch):
    options = {"method": "maxprob", "precision": "int8"}
    monkeypatch.setattr(precision_check, "_LEAST_AGREEMENT", 1.01)
    with pytest.raises(SelectiveError, match=r"labels equal float32's.*force=True"):
        api.calibrate(hf, FRESH, tmp_path / "out", **options)
    result = api.calibrate(hf, FRESH, tmp_path / "out", force=True, **options)
    assert result.details.annotated.precision_check.agreement > 0.9
    backend = spacy.load(tmp_path / "out").get_pipe(NAME).judge.source.backend
    assert str(backend) == ("torch int8" if has_onednn_int8() else "onnx int8")


def test_other_languages_get_their_warnings(hf, encoder, tmp_path, monkeypatch):
    sts = Similarity.from_name(encoder)
    monkeypatch.setattr(Similarity, "from_name", lambda name, trust: sts)
    with pytest.warns(SelectiveWarning) as caught:
        api.annotate(hf, FRESH, tmp_path / "a.jsonl", lang="fi", sts_model=DEFAULT_STS_MODEL)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "no negation words for the language fi" in messages
    assert "The STS model is English" in messages


def test_the_output_may_be_the_input(trained, annotations, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "model")
    shutil.copy(annotations, folder / "mine.jsonl")
    api.fit(folder, folder / "mine.jsonl", folder, method="maxprob")
    assert spacy.load(folder)("w1 ||| w2")._.calibrated_conf is not None
    assert (folder / "mine.jsonl").exists()
    assert (folder / "heldout.jsonl").exists()


def test_bad_input_is_refused_before_the_model_runs(
    trained, annotations, nli, tmp_path, model_rows
):
    out, lines = tmp_path / "out", annotations.read_text().splitlines(keepends=True)
    (tmp_path / "cut.jsonl").write_text("".join(lines[:50]))
    (tmp_path / "broken.jsonl").write_text("".join([*lines[:5], "{\n", *lines[6:]]))
    for call, message in [
        (lambda: api.fit(nli, annotations, out), "made by another model"),
        (lambda: api.fit(trained, tmp_path / "cut.jsonl", out), "49 rows, and its header says 400"),
        (lambda: api.fit(trained, tmp_path / "broken.jsonl", out), "line 6"),
        (lambda: api.fit(trained, trained / "heldout.jsonl", out), "not an annotation file"),
        (lambda: api.annotate(trained, annotations, annotations), "would be lost"),
        (lambda: api.fit(trained, annotations, out, features_csv=annotations), "would be lost"),
        (lambda: api.fit(trained, annotations, tmp_path), "holds something else"),
        (lambda: api.fit(trained, annotations, out, method="logistic"), "Use one of: auto"),
        (lambda: api.fit(trained, annotations, out, coverage=70), "share up to 1"),
        (lambda: api.fit(trained, annotations, out, max_risk="0.1"), "max_risk is the text '0.1'"),
        (lambda: api.fit(trained, annotations, out, threshold=0.5, coverage=0.5), "only one of"),
        (lambda: api.fit(trained, annotations, out, delta=0.05), "belongs to max_risk"),
        (lambda: api.fit(trained, annotations, out, for_labels=["x"]), "not a label here"),
        (
            lambda: api.calibrate(trained, [r for r in FRESH if r["label"] == "same"], out),
            "Every row",
        ),
        (lambda: api.calibrate(trained, tiny.texts(50), out), "takes pairs"),
        (
            lambda: api.calibrate(trained, [*FRESH, FRESH[0] | {"label": "x"}], out),
            "row 301: .* not x",
        ),
        (lambda: api.threshold(trained, output=out, threshold=0.5), "no calibrator yet"),
    ]:
        with pytest.raises(SelectiveError, match=message):
            call()
    assert not model_rows
    assert not out.exists()


def test_each_of_several_components_is_named_and_left_alone_by_the_others(cli, hf, tmp_path):
    nlp, out = tiny.blank_with(hf), tmp_path / "out"
    nlp.add_pipe("selective_cats", config={"inputs": "pair"})
    nlp.to_disk(out)
    data = tiny.write_jsonl(tmp_path / "rows.jsonl", FRESH)
    for command in (["calibrate", out, data], ["evaluate", out, data], ["apply", out, data]):
        assert "Name one with --component" in cli(*command, "-o", tmp_path / "x", status=1).stderr
    for name, coverage in ((NAME, 0.3), ("selective_cats", 0.8)):
        options = ["--component", name, "--method", "maxprob", "--coverage", coverage]
        cli("calibrate", out, data, "-o", out, *options)
    cli("threshold", out, "-o", out, "--component", NAME, "--coverage", 0.5)
    docs = list(spacy.load(out).pipe(" ||| ".join(pair) for pair in tiny.sides(FRESH)))
    for name, coverage in ((NAME, 0.5), ("selective_cats", 0.8)):
        answered = sum(not doc._.selective[name]["abstain"] for doc in docs) / len(docs)
        applied = api.apply(out, data, tmp_path / "scored.jsonl", component=name)
        metrics = api.evaluate(out, data, tmp_path / "report", component=name)
        assert applied.coverage == metrics["pooled"]["coverage"] == answered
        assert answered == pytest.approx(coverage, abs=0.02)
