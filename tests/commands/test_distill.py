"""A student that learns a pipeline's answers, and stands in front of it."""

import importlib
import json
import random
import shutil
import zlib
from collections import Counter

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.cli.package import package
from spacy.language import Language

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.core.table import Omissions, Provenance
from spacy_selective.io import options as io_options
from spacy_selective.promises.agreement import Agreement
from spacy_selective.promises.draws import Draws
from spacy_selective.student.ngrams import Ngrams

from .. import tiny, topics
from ..formats import make  # noqa: F401 It registers `tests_cue_cats`.
from ..topics import texts

WORDS = {label: [f"{label * 3}{n}x" for n in range(12)] for label in "abc"}
SEEN = []


def chances(text):
    counts = Counter(word[0] for word in text.split())
    weights = np.exp([1.0 * counts[label] for label in WORDS])
    return weights / weights.sum()


def rows(count, seed):
    """Most words are of one label, and the gold follows their counts as `chances` says."""
    rng, found = random.Random(seed), []
    for _ in range(count):
        main = WORDS[rng.choice("abc")]
        pools = [main if rng.random() < 0.7 else WORDS[rng.choice("abc")] for _ in range(9)]
        text = " ".join(map(rng.choice, pools[: rng.randint(5, 9)]))
        found.append({"text": text, "label": rng.choices("abc", chances(text))[0]})
    return found


def unlabelled(count, seed):
    return [{"text": text} for text in texts(rows(count, seed))]


@Language.component("tests_counting_cats")
def counting_cats(doc):
    SEEN.append(doc.text)
    doc.cats = dict(zip(WORDS, chances(doc.text).tolist(), strict=True))
    return doc


def by_heart(text):
    return "yn"[zlib.crc32(text.encode()) % 2]


@Language.component("tests_first_text_cats")
def first_text_cats(doc):
    doc.cats = {label: 0.9 if label == by_heart(doc[:6].text) else 0.1 for label in "yn"}
    return doc


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    folder, nlp = tmp_path_factory.mktemp("teacher"), spacy.blank("en")
    nlp.add_pipe("tests_counting_cats")
    nlp.to_disk(folder / "model")
    options = {"sts_model": "none", "method": "maxprob", "max_risk": 0.06}
    return api.calibrate(folder / "model", rows(900, 0), folder / "teacher", **options).output


@pytest.fixture(scope="module")
def distilled(teacher, tmp_path_factory):
    output = tmp_path_factory.mktemp("distilled") / "out"
    return api.distill(teacher, unlabelled(2500, 1), output, max_changed=0.02)


def outcomes(found):
    return [(x["predicted"], x["abstain"]) for x in found]


def test_few_outcomes_change_and_the_teacher_runs_only_on_the_rest(teacher, distilled):
    some, nlp = rows(2000, 2), spacy.load(distilled.output)
    before = api.score(spacy.load(teacher), texts(some))
    nlp("aaa1x")
    SEEN.clear()
    after = api.score(nlp, texts(some))
    assert [row["text"] for row, x in zip(some, after, strict=True) if x["stage"] == 2] == SEEN
    assert 0.6 < 1 - len(SEEN) / len(some) == pytest.approx(distilled.kept, abs=0.04)
    changed = [old != new for old, new in zip(outcomes(before), outcomes(after), strict=True)]
    assert 0 < np.mean(changed) <= 0.02
    assert not any(is_new for is_new, x in zip(changed, after, strict=True) if x["stage"] == 2)
    kept = [(x, row) for x, row in zip(after, some, strict=True) if x["stage"] == 1]
    right = np.mean([x["predicted"] == row["label"] for x, row in kept])
    assert np.mean([x["calibrated_conf"] for x, _ in kept]) == pytest.approx(right, abs=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "aaa1x " * 7,
        "aaa1x",
        "aaa1x aaa2x and quite new words",
        "漢 🙂 \ud800",
        " ".join(WORDS["a"] * 3),
    ],
)
def test_the_student_hands_on_what_is_unlike_its_texts(distilled, text):
    assert api.score(spacy.load(distilled.output), [text])[0]["stage"] == 2


def test_the_risk_is_not_inherited_and_threshold_certifies_it_anew(distilled, tmp_path):
    point = spacy.load(distilled.output).get_pipe("selective_cascade").operating_point
    assert [x["promise"] for x in point["certificates"]] == ["agreement"]
    assert not point["overall"]["certified"] and len(distilled.not_inherited) == 1
    with pytest.raises(CertificationError, match="labelled file"):
        api.threshold(distilled.output, output=tmp_path / "a", max_risk=0.1)
    with pytest.raises(SelectiveError, match="trained or fitted"):
        api.threshold(distilled.output, rows(2500, 1), output=tmp_path / "a", max_risk=0.1)
    moved = api.threshold(distilled.output, output=tmp_path / "a", coverage=0.5)
    assert (moved.risk, moved.all_risk, moved.policy.certificates) == (None, None, [])
    result = api.threshold(distilled.output, rows(700, 3), output=tmp_path / "b", max_risk=0.08)
    assert result.certified and [x.promise.kind for x in result.policy.certificates] == ["risk"]


def test_the_later_commands_take_it(distilled, tmp_path):
    some, pipeline = rows(400, 4), distilled.output
    first, _ = api.evaluate(pipeline, some, tmp_path / "report")["pooled"]["stages"]
    assert first["name"] == "the student" and first["answered"] > 0.5
    api.apply(pipeline, some, out := tmp_path / "out.jsonl", explain=True)
    assert "Stage 1 (the student) said" in out.read_text()
    assert not (found := api.monitor(pipeline, out, tmp_path / "good", reviewed=some))["alarm"]
    share = np.mean([row["label"] == "a" for row in some])
    assert found["shares"]["a"]["interval"] == pytest.approx([share, share])
    wrong = [row | {"label": "a"} for row in some]
    assert api.monitor(pipeline, out, tmp_path / "bad", reviewed=wrong)["alarm"]


def test_its_files_hold_no_text_and_a_damaged_student_does_not_load(distilled, tmp_path):
    folder = shutil.copytree(distilled.output, tmp_path / "copy") / "selective_cascade/stage_1"
    assert sorted(x.name for x in folder.iterdir()) == ["student.json", "student.safetensors"]
    files = [x for x in distilled.output.rglob("*") if x.is_file()]
    assert not any(b"aaa1x" in file.read_bytes() for file in files)
    weights = folder / "student.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    with pytest.raises(SelectiveError, match="damaged"):
        spacy.load(tmp_path / "copy")


def test_it_loads_as_a_package(distilled, tmp_path, monkeypatch):
    package(distilled.output, tmp_path, name="fast", version="1.0.0", create_sdist=False)
    shutil.copy((built := tmp_path / "en_fast-1.0.0") / "meta.json", built / "en_fast")  # As setup.
    monkeypatch.syspath_prepend(built)
    packaged, some = importlib.import_module("en_fast").load(), texts(rows(40, 2))
    assert api.score(packaged, some) == api.score(spacy.load(distilled.output), some)
    assert any(name.startswith("spacy-selective>=") for name in packaged.meta["requirements"])


def test_a_log_of_answers_becomes_a_local_model(cli, tmp_path):
    def logged(some):
        said = (chances(row["text"]) for row in some)
        pairs = zip(some, said, strict=True)
        return [row | {"llm": "abc"[p.argmax()], "sure": p.max().round(2)} for row, p in pairs]

    options = {"score_column": "sure", "sts_model": "none", "method": "maxprob"}
    api.calibrate("column:llm", logged(rows(400, 5)), tmp_path / "llm", **options)
    (log := tmp_path / "log.jsonl").write_text(
        "\n".join(map(json.dumps, logged(unlabelled(1200, 6))))
    )
    printed = cli("distill", tmp_path / "llm", log, "--max-changed", 0.03, "-o", tmp_path / "out")
    assert "no certificate of risk" in printed.stdout and "as fast" not in printed.stdout
    with pytest.warns(SelectiveWarning):
        found = api.score(spacy.load(tmp_path / "out"), texts(rows(200, 7)))
    assert np.mean([not x["abstain"] for x in found]) > 0.5
    assert {x["abstain_reason"] for x in found if x["stage"] == 2} == {"no_answer"}

    bare, out = tiny.write_jsonl(tmp_path / "bare.jsonl", rows(200, 7)), tmp_path / "out"
    with pytest.warns(SelectiveWarning):
        api.apply(out, bare, bare)
        api.monitor(out, bare, tmp_path / "watch", reviewed=rows(50, 8))
        assert outcomes(tiny.read_jsonl(bare)) == outcomes(found)
    with pytest.raises(SelectiveError, match="no column llm"):
        api.distill(out, bare, tmp_path / "again")
    assert api.threshold(out, logged(rows(200, 9)), output=out, max_risk=0.2).certified
    with pytest.raises(SelectiveError, match="no column llm"):
        api.apply(out, bare, tmp_path / "new.jsonl")
    empty = [row | {"llm": "", "sure": ""} for row in rows(200, 10)]
    assert api.threshold(out, empty, output=tmp_path / "alone", max_risk=0.2).certified


def test_a_student_that_saves_little_is_not_written(tmp_path):
    model = topics.saved(tmp_path / "model", noise=0.3)
    api.calibrate(model, topics.rows(200), tmp_path / "noisy", sts_model="none", threshold=0.1)
    with pytest.raises(SelectiveError, match="would save little"):
        api.distill(tmp_path / "noisy", topics.rows(700, 1), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_pairs_and_transformers_are_taught_too(calibrated, tmp_path):
    result = api.distill(calibrated, tiny.pairs(900, seed=5), tmp_path / "out", max_changed=0.15)
    pairs = tiny.sides(tiny.pairs(300, seed=6))
    before, after = (outcomes(api.score(spacy.load(x), pairs)) for x in (calibrated, result.output))
    assert np.mean([old != new for old, new in zip(before, after, strict=True)]) < 0.19


def test_a_cascade_passes_on_its_models_symmetry_and_encoder(encoder, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_cue_cats")
    nlp.to_disk(tmp_path / "model")
    options = {"sts_model": encoder, "method": "maxprob", "symmetric": True, "unfamiliar": 0}
    model = api.calibrate(tmp_path / "model", tiny.pairs(60), tmp_path / "one", **options).output
    both = api.cascade([model, model], tiny.pairs(150, seed=1), tmp_path / "both").output
    fast = api.distill(both, tiny.pairs(300, seed=2), tmp_path / "out", max_changed=0.2).output
    nlp, pairs = spacy.load(fast), tiny.sides(tiny.pairs(20, seed=3))
    assert api.score(nlp, pairs) == api.score(nlp, [pair[::-1] for pair in pairs])
    with pytest.warns(SelectiveWarning, match="no certificate"):
        matchers = [api.Matcher(x, ["w1 w2"], as_label="same") for x in (nlp, spacy.load(model))]
    assert len({x.find("w3 w4")[0]["similarity"] for x in matchers}) == 1


@pytest.mark.parametrize(
    ("given_rows", "options", "message"),
    [
        (rows(900, 0), {}, "trained or calibrated on up to"),
        (unlabelled(300, 8), {}, "at least 390 that it has not seen"),
        ([x | {"abstain": False} for x in unlabelled(500, 8)], {}, "no random sample"),
        (unlabelled(9, 8), {"max_changed": 5}, "share between"),
        (rows(9, 8), {"label": "label"}, "reads no labels"),
    ],
)
def test_what_it_refuses_before_the_teacher_runs(teacher, tmp_path, given_rows, options, message):
    SEEN.clear()
    with pytest.raises(SelectiveError, match=message):
        api.distill(teacher, given_rows, tmp_path / "out", **options)
    assert not {*SEEN} & {*texts(given_rows)} and not (tmp_path / "out").exists()


def test_a_list_of_texts_is_refused_at_once_as_names_of_files(teacher, tmp_path, monkeypatch):
    looked_up = []
    monkeypatch.setattr(io_options, "file_identity", lambda path: looked_up.append(path) or path)
    with pytest.raises(SelectiveError, match="There is no file"):
        api.distill(teacher, texts(rows(100, 8)), tmp_path / "out")
    assert len(looked_up) < 500


def draws_of(score, same, groups, unused):
    more = {"provenance": Provenance(), "omissions": Omissions(), "unit": "row", "seed": 0}
    return Draws.of(score, same, 0 * groups, groups, unused=unused, **more)


def test_the_certificate_breaks_no_more_often_than_delta():
    """A row of confidence c changes with probability 1 - c, so (1 - cut)² / 2 of all rows do."""
    rng, numbers, broken = np.random.default_rng(0), np.arange(600), []
    for _ in range(400):
        score = rng.random(600)
        draws = draws_of(score, rng.random(600) < score, numbers, numbers >= 0)
        broken.append((1 - Agreement(0.02).cut(draws, 0.1, 0)) ** 2 / 2 > 0.02)
    assert 0.03 < np.mean(broken) <= 0.12


@pytest.mark.parametrize("by_column", [False, True])
def test_the_relatives_of_a_taught_row_do_not_certify(calibrated, tmp_path, by_column):
    some = tiny.pairs(800, seed=5)
    for number, row in enumerate(some):
        side = "text_a" if number % 2 else "text_b"
        row |= {"selective_group": number % 80} if by_column else {side: f"w1 w{number // 10}"}
    with pytest.raises(CertificationError, match=r"There are (7\d|80) groups among the 800"):
        api.distill(calibrated, some, tmp_path / "out")


def test_a_student_that_has_learnt_texts_by_heart_is_not_written(tmp_path):
    """The teacher's label hangs on the first text alone, in a way that no new one shares."""
    nlp, rng, words = spacy.blank("en"), random.Random(0), tiny.WORDS
    nlp.add_pipe("tests_first_text_cats")
    nlp.to_disk(tmp_path / "model")
    firsts = [" ".join(rng.sample(words, 6)) for _ in range(400)]
    some = [
        {"text_a": text, "text_b": " ".join(rng.sample(words, 6)), "label": by_heart(text)}
        for text in firsts[:150] + firsts[150:] * 6
    ]
    some[0]["label"] = "y" if some[0]["label"] == "n" else "n"
    options = {"sts_model": "none", "method": "maxprob"}
    api.calibrate(tmp_path / "model", some[:150], tmp_path / "teacher", **options)
    with pytest.raises(SelectiveError, match="would save little"):
        api.distill(tmp_path / "teacher", some[150:], tmp_path / "out", max_changed=0.05)


def test_a_taught_text_that_traffic_repeats_counts_when_it_changes():
    groups = np.arange(700).clip(max=600)
    draws = draws_of(np.where(groups < 600, 0.5, 0.9), groups < 600, groups, groups < 600)
    assert Agreement(0.02).cut(draws, 0.1, 0) > 0.9


@given(st.lists(st.tuples(*[st.text(max_size=12)] * 2), min_size=1, max_size=4))
def test_a_rows_ngrams_do_not_depend_on_its_batch(pairs):
    together = Ngrams.of(pairs)
    for number, pair in enumerate(pairs):
        alone = Ngrams.of([pair])
        assert together.hashes[together.rows == number].tolist() == alone.hashes.tolist()
