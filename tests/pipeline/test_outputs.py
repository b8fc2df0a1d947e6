"""A component of the user's is known by its outputs on our fixed texts."""

import random
import warnings
import zlib
from dataclasses import replace

import numpy as np
import pytest
import spacy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from spacy.language import Language
from spacy.tokens import Doc
from threadpoolctl import threadpool_info, threadpool_limits

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.sources import hashing
from spacy_selective.sources.fixed_texts import TEXTS
from spacy_selective.sources.outputs import differ

from .. import tiny

MODELS, SEEN = {}, []
"""What the component runs, out of sight as a file would be, and the texts that it got."""


@Language.factory("tests_wrapped", default_config={"model": "main"})
def wrapped(nlp, name, model):
    def component(doc):
        SEEN.append(doc.text)
        MODELS[model](doc)
        return doc

    return component


def scorer(shift=0.0, noise=0.0, scale=1.0):
    rng = random.Random(len(SEEN))

    def score(doc):
        p = 0.2 + 0.5 * ("yes" in doc.text) + zlib.crc32(doc.text.encode()) % 100 / 1000
        p += shift + rng.uniform(-noise, noise)
        doc.cats = {"same": p, "different": (1 - p) * scale}

    return score


def finder(length):
    def find(doc):
        names = [doc[t.i : t.i + 1] for t in doc if t.is_title and len(t) <= length]
        doc.ents = [doc.char_span(name.start_char, name.end_char, "ORG") for name in names]

    return find


def saved(folder, model, name="main"):
    MODELS[name], nlp = model, spacy.blank("en")
    nlp.add_pipe("tests_wrapped", config={"model": name})
    nlp.to_disk(folder)
    return folder


def load_quietly(folder):
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        return spacy.load(folder)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    api.annotate(saved(folder / "model", scorer()), tiny.texts(300), folder / "rows.jsonl")
    api.fit(folder / "model", folder / "rows.jsonl", folder / "out", max_risk=0.45)
    return folder


@pytest.fixture(autouse=True)
def as_calibrated():
    MODELS["main"] = scorer()


def is_certified(nlp):
    return nlp.get_pipe("selective_cats").operating_point["overall"]["certified"]


def test_other_outputs_are_other_weights_everywhere(home, tmp_path):
    nlp = load_quietly(home / "out")
    assert is_certified(nlp)
    MODELS["main"] = scorer(0.01)
    with pytest.raises(SelectiveError, match="other weights of tests_wrapped"):
        spacy.load(home / "out")
    with pytest.raises(SelectiveError, match="other weights of tests_wrapped"):
        api.threshold(home / "out", output=tmp_path / "a", coverage=0.5)
    with pytest.raises(SelectiveError, match="made by another model"):
        api.fit(home / "model", home / "rows.jsonl", tmp_path / "b")
    nlp.replace_pipe("tests_wrapped", "tests_wrapped")
    assert not is_certified(nlp)
    api.calibrate(home / "out", tiny.texts(60), tmp_path / "again", method="maxprob")
    assert load_quietly(tmp_path / "again")("yes")._.calibrated_conf is not None


def test_the_check_runs_once_and_on_our_texts_alone(home):
    SEEN.clear()
    nlp = load_quietly(home / "out")
    assert is_certified(nlp)
    nlp("yes"), list(nlp.pipe(["no", "maybe"])), api.score(nlp, ["w1"])
    assert [*TEXTS, "yes", "no", "maybe", "w1"] == SEEN


def test_the_check_starts_no_pool_of_threads_that_would_hang_a_fork(home):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"}

    seen, score = [], scorer()
    MODELS["main"] = lambda doc: seen.append(threads()) or score(doc)
    with threadpool_limits(2, "openmp"):
        load_quietly(home / "out")
        assert (seen[0], threads()) == ({1}, {2})


@pytest.mark.parametrize(
    ("model", "changed", "rows", "options"),
    [
        (scorer(), scorer(0.01), tiny.pairs(60), {"method": "maxprob"}),
        (scorer(scale=0.5), scorer(0.01, scale=0.5), tiny.texts(60), {"multi_label": True}),
        (finder(9), finder(6), tiny.gold_spans(60), {"spans": "ents", "method": "logistic"}),
    ],
    ids=["pairs", "tags", "spans"],
)
def test_every_task_is_checked(model, changed, rows, options, tmp_path):
    api.calibrate(saved(tmp_path / "model", model), rows, tmp_path / "out", **options)
    load_quietly(tmp_path / "out")
    MODELS["main"] = changed
    with pytest.raises(SelectiveError, match="other weights of tests_wrapped"):
        spacy.load(tmp_path / "out")


def test_a_second_opinion_is_checked(home, tmp_path):
    def knows_the_answer(doc):
        doc.cats = {"same": (p := 0.9 if gold.get(doc.text) == "same" else 0.1), "different": 1 - p}

    gold = {row["text"]: row["label"] for row in tiny.texts(200)}
    other = saved(tmp_path / "other", knows_the_answer, "other")
    options = {"second_opinions": [other], "method": "stacked"}
    api.calibrate(home / "model", tiny.texts(200), tmp_path / "out", **options)
    load_quietly(tmp_path / "out")("yes")
    MODELS["other"] = scorer()
    with pytest.raises(SelectiveError, match="other weights of the second opinion"):
        spacy.load(tmp_path / "out")


def test_a_bag_of_words_that_knows_none_of_our_words(tmp_path):
    def fitted(count):
        rows, model = tiny.texts(count), make_pipeline(TfidfVectorizer(), LogisticRegression())
        model.fit([r["text"].replace(" ", "_q ") + "_q" for r in rows], [r["label"] for r in rows])
        assert not model[0].transform(TEXTS).nnz
        return lambda doc: doc.cats.update(
            zip(model.classes_.tolist(), model.predict_proba([doc.text])[0].tolist(), strict=True)
        )

    model = saved(tmp_path / "model", fitted(1000))
    with pytest.warns(SelectiveWarning, match="same scores for all the texts"):
        api.calibrate(model, tiny.texts(60), tmp_path / "out", method="maxprob")
    MODELS["main"] = fitted(1000)
    load_quietly(tmp_path / "out")
    MODELS["main"] = fitted(1001)
    with pytest.raises(SelectiveError, match="other weights"):
        spacy.load(tmp_path / "out")


def test_rounding_is_no_change(home):
    MODELS["main"] = scorer(1e-6, noise=1e-6)
    assert is_certified(load_quietly(home / "out"))


def test_a_random_component_is_known_by_its_spread(tmp_path):
    model = saved(tmp_path / "model", scorer(noise=0.02))
    api.calibrate(model, tiny.texts(60), tmp_path / "out", method="maxprob")
    for _ in range(3):
        load_quietly(tmp_path / "out")
    MODELS["main"] = scorer(0.06, noise=0.02)
    with pytest.raises(SelectiveError, match="other weights"):
        spacy.load(tmp_path / "out")


@pytest.mark.parametrize(("flips", "random_texts"), [(0.01, 24), (0.1, 24), (0.5, 24), (0.3, 3)])
def test_labels_that_flip_at_random_raise_no_alarm(flips, random_texts):
    rng = np.random.default_rng(0)

    def runs(count):
        flipped = rng.random((count, len(TEXTS))) < flips * (np.arange(len(TEXTS)) < random_texts)
        return [tuple({"b" if flip else "a": 0.9} for flip in run) for run in flipped]

    assert not any(differ(runs(4), runs(8)) for _ in range(100))


def test_a_component_that_fails_now_voids_the_certificate(home):
    MODELS["main"] = lambda doc: 1 / 0
    with pytest.warns(SelectiveWarning, match="tests_wrapped fails on the texts.*void"):
        assert not is_certified(spacy.load(home / "out"))


@pytest.mark.parametrize("is_replaced", [False, True])
def test_another_tokenizer_voids_the_certificate(home, is_replaced):
    nlp = load_quietly(home / "out")
    if is_replaced:
        nlp.tokenizer = lambda text: Doc(nlp.vocab, words=text.split())
    else:
        nlp.tokenizer.add_special_case("w1w2", [{"ORTH": "w1"}, {"ORTH": "w2"}])
    with pytest.warns(SelectiveWarning, match="the tokenizer is another.*void"):
        assert nlp("yes")._.calibrated_conf is not None
    assert not is_certified(nlp)


def test_a_record_without_outputs_runs_nothing(home):
    judge = load_quietly(home / "out").get_pipe("selective_cats").judge
    header = judge.selector.header
    upstream = replace(header.source.upstream, outputs={}, tokenizer=None)
    header = replace(header, source=replace(header.source, upstream=upstream))
    SEEN.clear()
    assert judge.source.is_unchanged(header)
    assert not SEEN


def test_the_fixed_texts_are_those_that_selectors_were_stored_with():
    assert hashing.sha256_of(text.encode() for text in TEXTS) == "cbc00157ebeba6a479c91f2bdc363a03"


def test_a_selector_that_was_stored_without_outputs_gets_them_from_threshold(home, tmp_path):
    MODELS["main"] = scorer()
    nlp = spacy.load(home / "out")
    judge = nlp.get_pipe("selective_cats").judge
    header = judge.selector.header
    stamp = replace(header.source, upstream=replace(header.source.upstream, outputs={}))
    judge.adopt(replace(judge.selector, header=replace(header, source=stamp)))
    nlp.to_disk(tmp_path / "old")
    api.threshold(tmp_path / "old", output=tmp_path / "new", coverage=0.5)
    MODELS["main"] = scorer(shift=0.1)
    with pytest.raises(SelectiveError, match="weights"):
        spacy.load(tmp_path / "new")("yes")
