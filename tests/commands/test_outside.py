"""Neighbours, second opinions, unfamiliar rows, rows out of scope, and explanations."""

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import spacy
from scipy.optimize import nnls

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.calibration.geometry import cluster_means, noise_source, unit
from spacy_selective.judge.explanation import Explanation
from spacy_selective.model.inference import Backend
from spacy_selective.model.similarity import DEFAULT_STS_MODEL, Similarity
from spacy_selective.signals.sts import MULTILINGUAL_STS_MODEL

from .. import tiny
from ..formats.make import with_weights
from ..topics import ELSEWHERE, rows, saved, texts

NAME = "selective_cats"
FORMATS = Path(__file__).parents[1] / "formats"


def gain(pipeline, tmp_path):
    return api.evaluate(pipeline, rows(400, 1), tmp_path / "report")["pooled"]["gain"]


def reasons(pipeline, some):
    return [record["abstain_reason"] for record in api.score(spacy.load(pipeline), some)]


def test_neighbours_find_mistakes_that_the_scores_hide(routed, model, cli, words, tmp_path):
    assert gain(routed.output, tmp_path) > 0.9
    api.calibrate(model, rows(600), tmp_path / "plain", sts_model="none")
    assert gain(tmp_path / "plain", tmp_path) < 0.1
    assert not (tmp_path / "plain" / NAME / "sts").exists()
    data = tiny.write_jsonl(tmp_path / "rows.jsonl", rows(300))
    printed = cli(
        "calibrate", model, data, "-o", tmp_path / "out", "--sts-model", words, "-v"
    ).stdout
    assert "Neighbours are kept" in printed
    assert re.search(r"(slow|time), for about \d\d+% fewer wrong.*gain: \+.*none turns it", printed)


def test_auto_leaves_out_neighbours_that_know_nothing(model, words, tmp_path):
    rng = random.Random(0)
    # The gold label is the model's own in most rows, so the text says nothing of its mistakes.
    some = [{"text": " ".join(rng.choices(tiny.WORDS, k=30))} for _ in range(400)]
    for row, doc in zip(some, spacy.load(model).pipe(texts(some)), strict=True):
        top = max(doc.cats, key=doc.cats.get)
        row["label"] = top if rng.random() < (doc.cats[top] - 0.6) * 2.5 else rng.choice("abcd")
    result = api.calibrate(model, some, tmp_path / "out", sts_model=words, unfamiliar=0)
    assert [trial.kept for trial in result.details.trials] == [False]
    assert not (tmp_path / "out" / NAME / "sts").exists()


def test_copies_of_a_row_are_not_its_neighbours(model, words, tmp_path):
    rng = random.Random(0)
    noise = [row | {"label": rng.choice("abcd")} for row in rows(150)]
    result = api.calibrate(model, noise * 4, tmp_path / "out", sts_model=words, method="stacked")
    assert min(other.risk for other in result.alternatives) > 0.55


def test_training_rows_are_neighbours_too(model, words, tmp_path):
    # The held-out rows show no label d, and training rows do.
    held, options = [row for row in rows(400) if row["label"] != "d"], {"sts_model": words}
    some = [row["text"] for row in rows(400, 1) if row["label"] == "d"]
    api.calibrate(model, held, tmp_path / "without", **options)
    api.calibrate(model, held, tmp_path / "with", train=rows(400, 2), **options)
    assert reasons(tmp_path / "without", some).count("unfamiliar") > 0.9 * len(some)
    assert reasons(tmp_path / "with", some).count("unfamiliar") < 0.1 * len(some)


def test_no_embedding_of_a_single_row_is_stored(model, words, tmp_path):
    lone = [{"text": "w25 w26 w27 w28", "label": "d"}] * 5
    held = [*(row for row in rows(300) if row["label"] != "d"), *lone]
    api.calibrate(model, held, tmp_path / "out", sts_model=words, method="stacked")
    vectors = Similarity.from_name(words).embed(texts(held), Backend())
    arrays = safetensors.numpy.load_file(tmp_path / "out" / NAME / "selector.safetensors").values()
    stored = np.vstack(
        [a if a.shape[1] == 32 else a.T for a in arrays if a.ndim == 2 and 32 in a.shape]
    )
    cosines = vectors @ (stored / np.linalg.norm(stored, axis=1, keepdims=True)).T
    assert len(stored) > 15
    assert cosines.max() < 0.999
    assert cosines[-1].max() < 0.9


@pytest.mark.parametrize(
    ("lang", "name"), [("en", DEFAULT_STS_MODEL), ("de", MULTILINGUAL_STS_MODEL)]
)
def test_without_the_default_encoder_it_says_what_it_went_without(lang, name, tmp_path):
    model = saved(tmp_path / "model", lang=lang)
    with pytest.warns(SelectiveWarning, match=f"{name} .* Going on without neighbours"):
        api.calibrate(model, rows(200), tmp_path / "out")
    assert reasons(tmp_path / "out", ["w1 " * 60]) == ["unfamiliar"]
    with pytest.raises(SelectiveError, match="nobody/nothing"):
        api.calibrate(model, rows(200), tmp_path / "out", sts_model="nobody/nothing")


def test_unfamiliar_rows_abstain_everywhere_and_keep_their_scores(routed, tmp_path):
    strange = rows(100, 3, {"a": ELSEWHERE})
    assert reasons(routed.output, texts(strange)) == ["unfamiliar"] * 100
    assert 0.005 < reasons(routed.output, texts(rows(2000, 4))).count("unfamiliar") / 2000 < 0.04
    nlp = spacy.load(routed.output, config={f"components.{NAME}.threshold": -1})
    doc = nlp(strange[0]["text"])
    assert (doc._.abstain, doc._.abstain_reason) == (True, "unfamiliar")
    assert None not in (doc._.predicted, doc._.maxprob, doc._.calibrated_conf)
    api.threshold(routed.output, output=tmp_path / "all", threshold=-1)
    found = api.evaluate(tmp_path / "all", [*strange, *rows(100, 5)], tmp_path / "report")["pooled"]
    assert (
        found["unfamiliar"] == pytest.approx(1 - found["coverage"]) == pytest.approx(0.51, abs=0.02)
    )
    assert (
        f"{found['unfamiliar']:.1%} of the rows are unlike"
        in (tmp_path / "report/report.html").read_text()
    )


@pytest.mark.parametrize("share", [0, 0.2])
def test_the_share_is_kept_and_coverage_counts_it(model, words, share, tmp_path):
    def varied(count, seed):  # With only four lengths, whole blocks of rows tie at the limit.
        rng = random.Random(seed)
        return [
            row | {"text": " ".join(rng.choices(row["text"].split(), k=rng.randint(5, 25)))}
            for row in rows(count, seed)
        ]

    options = {"sts_model": words, "unfamiliar": share, "coverage": 0.5, "method": "maxprob"}
    result = api.calibrate(model, varied(500, 1), tmp_path / "out", **options)
    found = reasons(tmp_path / "out", texts(varied(1000, 4)))
    assert found.count("unfamiliar") / 1000 == pytest.approx(share, abs=share / 3)
    assert result.coverage == pytest.approx(0.5, abs=0.003)
    assert found.count(None) / 1000 == pytest.approx(0.5, abs=0.08)


def test_a_frequent_odd_mistake_is_not_hidden_from_the_certificate(words, tmp_path):
    """Out of fold it is unfamiliar, and yet the pipeline that is served knows it."""
    odd = [{"text": f"w20 w21 w22 w23 w20 w{n}", "label": "b"} for n in range(25, 30)]
    odd += [row | {"text": f"{row['text']} w{n}"} for row in odd for n in range(25, 28)]
    held = [row | {"user": at} for at, row in enumerate(rows(600))]
    held += [row | {"user": "one"} for row in odd * 2]
    options = {"sts_model": words, "method": "maxprob", "split_by": "user", "unfamiliar": 0.2}
    with pytest.raises(CertificationError, match="texts that repeat"):
        api.calibrate(
            saved(tmp_path / "model", noise=0.0), held, tmp_path / "out", max_risk=0.03, **options
        )


def test_rows_out_of_scope_can_be_calibrated_on_evaluated_and_certified(model, words, tmp_path):
    def sample(seed):
        return rows(900, seed) + rows(100, seed, {"other": ELSEWHERE})

    out, options = tmp_path / "out", {"sts_model": words, "unfamiliar": 0}
    for command in (api.calibrate, api.annotate):
        with pytest.raises(SelectiveError, match=r'row 901: .* unknown_labels="wrong"'):
            command(model, sample(0), out, sts_model=words)
    with pytest.warns(SelectiveWarning, match="100 of 1000 rows have a label that the model lacks"):
        api.calibrate(model, sample(0), out, unknown_labels="wrong", **options)
    assert reasons(out, texts(sample(1))[900:]).count(None) < 10
    api.threshold(out, output=tmp_path / "all", threshold=-1)
    everything = api.evaluate(tmp_path / "all", sample(1), tmp_path / "r", unknown_labels="wrong")
    in_scope = api.evaluate(tmp_path / "all", sample(1)[:900], tmp_path / "r")
    assert 1 - everything["pooled"]["risk"] == pytest.approx(0.9 * in_scope["pooled"]["accuracy"])
    with pytest.raises(SelectiveError, match='unknown_labels="wrong"'):
        api.threshold(out, sample(2), output=out, max_risk=0.05)
    assert api.threshold(
        out, sample(2), output=out, max_risk=0.05, unknown_labels="wrong"
    ).certified


@pytest.mark.parametrize("names", ["abcd", "ABCD", "wxyz"])
def test_a_second_opinion_helps_whatever_its_labels_and_travels_along(model, names, tmp_path):
    other = saved(tmp_path / "other", noise=0.02, names=names)
    options = {"sts_model": "none", "second_opinions": [other]}
    with pytest.warns(SelectiveWarning, match="other alone is the better model"):
        api.calibrate(model, rows(600), tmp_path / "out", **options)
    api.annotate(model, rows(600), tmp_path / "rows.jsonl", **options)
    api.fit(model, tmp_path / "rows.jsonl", tmp_path / "fitted")
    shutil.rmtree(other)
    assert gain(tmp_path / "out", tmp_path) == pytest.approx(gain(tmp_path / "fitted", tmp_path))
    assert gain(tmp_path / "out", tmp_path) > 0.8


def test_several_hub_models_as_second_opinions_on_pairs(trained, nli, tmp_path, recwarn):
    many = tiny.save_model(tmp_path / "many", labels=[f"k{n}" for n in range(12)], seed=1)
    options = {"second_opinions": [nli, many], "sts_model": "none", "method": "stacked"}
    api.calibrate(trained, trained / "heldout.jsonl", tmp_path / "out", **options)
    assert not [warning for warning in recwarn if "better model" in str(warning.message)]
    nlp = spacy.load(tmp_path / "out")
    widths = nlp.get_pipe("selective_classifier").judge.selector.widths
    assert {"opinion_1:ENTAILMENT:least", "opinion_1:NEUTRAL:most", "opinion_2_mapped"} <= set(
        widths
    )
    some = [" ||| ".join(pair) for pair in tiny.sides(tiny.pairs(20, seed=3))]
    expected = pytest.approx([doc._.calibrated_conf for doc in nlp.pipe(some)], abs=1e-4)
    assert [doc._.calibrated_conf for doc in nlp.pipe(some, n_process=2, batch_size=5)] == expected
    inner = tmp_path / "out/selective_classifier/opinion_1/selective_classifier/model"
    tiny.save_model(inner, seed=5)
    with pytest.raises(SelectiveError, match="other weights of the second opinion"):
        spacy.load(tmp_path / "out")


def test_what_cannot_work_is_refused(model, rules, nli, calibrated, tmp_path):
    out, spans = tmp_path / "out", {"spans": "ents"}
    for source, data, options, message in (
        (
            model,
            rows(60),
            {"second_opinions": [nli], "method": "forest"},
            "reads no second opinion",
        ),
        (model, rows(60), {"second_opinions": [rules]}, "second opinion .* writes no doc.cats"),
        (model, rows(60), {"second_opinions": [calibrated]}, "second opinion .* takes pairs"),
        (model, rows(60), {"unfamiliar": 2}, "Give a share"),
        (model, rows(60), {"unknown_labels": "skip"}, "refuse, wrong"),
        (rules, tiny.gold_spans(9), spans | {"unfamiliar": 0.7}, "Give a share"),
        (rules, tiny.gold_spans(9), spans | {"unknown_labels": "wrong"}, "for classifiers"),
        (rules, tiny.gold_spans(9), spans | {"second_opinions": [nli]}, "has no entity labels"),
    ):
        with pytest.raises(SelectiveError, match=message):
            api.calibrate(source, data, out, **options)


def test_an_explanation_adds_up_and_names_the_cause(routed, tmp_path):
    nlp, some = spacy.load(routed.output), rows(40, 6)
    docs = list(nlp.pipe([*texts(some), "w25 w26 w27 w28 w29", " "]))
    found = [api.explain(nlp, doc) for doc in docs]
    for doc, explanation, row in zip(docs, found, some, strict=False):
        assert (explanation.threshold, explanation.abstain_reason) == (0.8, doc._.abstain_reason)
        assert explanation.runner_up in set("abcd") - {doc._.predicted}
        assert explanation.typical + sum(explanation.signals.values()) == pytest.approx(
            doc._.calibrated_conf, abs=1e-4
        )
        if doc._.predicted != row["label"] and explanation.abstain_reason == "low_confidence":
            assert next(iter(explanation.signals)) == "the labels of similar rows"
            assert "not above the threshold of 0.80" in str(explanation)
            assert "for the labels of similar rows" in str(explanation)
    assert {explanation.abstain_reason for explanation in found} == {
        None,
        "low_confidence",
        "unfamiliar",
        "empty",
    }
    assert "its subject is unlike" in str(found[-2])
    api.apply(
        routed.output, [{"text": doc.text} for doc in docs], tmp_path / "o.jsonl", explain=True
    )
    assert [row["explanation"] for row in tiny.read_jsonl(tmp_path / "o.jsonl")] == [
        *map(str, found)
    ]


def test_spans_and_older_pipelines_are_explained(entities, nlp, tmp_path):
    spans = spacy.load(entities)
    doc = spans("Acme and Apple met on Monday")
    good, poor, unjudged = (api.explain(spans, ent) for ent in doc.ents)
    assert (good.abstain, poor.abstain, unjudged.abstain_reason) == (False, True, "unjudged")
    assert poor.typical + sum(poor.signals.values()) == pytest.approx(doc.ents[1]._.calibrated_conf)
    api.apply(entities, [{"text": doc.text}], tmp_path / "o.jsonl", explain=True)
    written = json.loads((tmp_path / "o.jsonl").read_text())["spans"]
    assert [span["explanation"] for span in written] == [str(good), str(poor), str(unjudged)]
    for pipeline, item in ((spans, doc), (spans, doc[1:2]), (nlp, doc.ents[0]), (nlp, "text")):
        with pytest.raises(SelectiveError):
            api.explain(pipeline, item)
    old = spacy.load(with_weights(FORMATS / "v1", tmp_path) / "per-label")
    explained = api.explain(old, old("w1 ||| no w2"))
    assert (explained.threshold, explained.signals) == (0.999, {})


def test_no_word_of_the_labelled_rows_is_saved(model, rules, words, tmp_path):
    held = [row | {"text": f"{row['text']} secret{at}"} for at, row in enumerate(rows(300))]
    options = {"second_opinions": [saved(tmp_path / "other", noise=0.1)], "sts_model": words}
    api.calibrate(model, held, tmp_path / "out", method="stacked", **options)
    spans = [row | {"text": f"{row['text']} secret"} for row in tiny.gold_spans(60)]
    api.calibrate(rules, spans, tmp_path / "spans", spans="ents")
    files = list(tmp_path.rglob("strings.json"))
    assert len(files) == 4
    assert not [file for file in files if "secret" in file.read_text()]


def test_one_odd_text_that_repeats_loosens_no_limit(model, words, tmp_path):
    odd = [{"text": "w25 w26 w27 w28 w29", "label": "a"}] * 40
    api.calibrate(model, rows(600) + odd, tmp_path / "out", sts_model=words, method="maxprob")
    assert set(reasons(tmp_path / "out", ["w20 w21 w22 w23 w24"])) == {"unfamiliar"}


def test_the_mean_of_one_text_in_three_spellings_is_not_kept():
    vectors = np.array([[1, 0.01, 0], [1, 0, 0.01], [1, 0, 0]])
    assert len(cluster_means(vectors, 1, np.random.default_rng(0))) == 0
    assert len(cluster_means(np.eye(3), 1, np.random.default_rng(0))) == 1


def test_the_means_cannot_be_solved_for_their_members():
    """Like "my pin is 4821", the 300 guessed texts differ a little. The first 20 are members."""
    rng = np.random.default_rng(0)
    guesses = unit(unit(rng.normal(size=(1, 128))) + 0.03 * rng.normal(size=(300, 128)))

    def members_found(mean):
        return (np.argsort(-nnls(guesses.T, mean)[0])[:20] < 20).sum()

    assert members_found(guesses[:20].mean(axis=0)) == 20
    (mean,) = cluster_means(guesses[:20], 1, noise_source(np.arange(20), "neighbours"))
    assert members_found(mean) <= 6


def test_the_noise_follows_from_all_rows_and_not_from_their_order():
    keys = np.arange(20)
    first, turned, other = (noise_source(k, "a").random() for k in (keys, keys[::-1], keys[1:]))
    assert first == turned != other


def test_a_second_opinion_is_never_dropped_in_silence(model, tmp_path):
    options = {"second_opinions": [saved(tmp_path / "other", noise=0.0)], "sts_model": "none"}
    assert api.calibrate(model, rows(900), tmp_path / "out", max_risk=0.05, **options).certified
    with pytest.warns(SelectiveWarning, match="calibrated with the second opinion"):
        api.calibrate(tmp_path / "out", rows(300), tmp_path / "again", sts_model="none")
    api.annotate(model, rows(300), tmp_path / "rows.jsonl", **options)
    with pytest.warns(SelectiveWarning, match="maxprob does not read the second opinion"):
        api.fit(model, tmp_path / "rows.jsonl", tmp_path / "plain", method="maxprob")
    saved(tmp_path / "other", noise=0.5)
    with pytest.raises(SelectiveError, match="other weights of the second opinion"):
        api.fit(model, tmp_path / "rows.jsonl", tmp_path / "changed")
    shutil.rmtree(tmp_path / "out" / NAME / "opinion_1")
    with pytest.raises(SelectiveError, match="is missing or damaged"):
        spacy.load(tmp_path / "out")


def test_a_doc_that_changed_since_is_not_explained(routed):
    nlp = spacy.load(routed.output)
    doc = next(doc for doc in nlp.pipe(texts(rows(20, 6))) if not doc._.abstain)
    doc.cats = {label: 0.01 if label == doc._.predicted else 0.33 for label in doc.cats}
    with pytest.raises(SelectiveError, match="something has changed it since"):
        api.explain(nlp, doc)


@pytest.mark.parametrize(
    ("value", "threshold", "shown"),
    [
        (0.999, 0.99, "0.999 .* 0.990"),
        (0.9991, 0.996, "0.999 .* 0.996"),
        (0.81, 0.8, "0.81 .* 0.80"),
    ],
)
def test_an_explanation_shows_enough_digits(value, threshold, shown):
    assert re.search(shown, str(Explanation("a", 0.5, value, False, None, threshold)))
