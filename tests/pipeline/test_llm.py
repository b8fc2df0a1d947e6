"""A live model, `llm:NAME`, against a mock on loopback."""

import contextlib
import itertools
import logging
import re
import shlex
import threading
import traceback
import warnings
from functools import partial

import pytest
import spacy

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.cli.suggestions import command_line, repeating
from spacy_selective.core import progress
from spacy_selective.sources.llm import session

from .. import llm_server, tiny
from ..llm_server import KEY, opinion

ROWS = tiny.texts(60, seed=1)
TEXTS = [row["text"] for row in ROWS]
NEW = [row["text"] for row in tiny.texts(12, seed=2)]
calibrate = partial(api.calibrate, method="maxprob", sts_model="none", unfamiliar=0)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with llm_server.serving(tmp_path_factory.mktemp("cache")) as mock:
        yield mock


@pytest.fixture(scope="module")
def out(running, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llm") / "out"
    assert calibrate("llm:mock", ROWS, folder, max_risk=0.5).certified
    return folder


@pytest.fixture
def mock(running, out):
    def reset():
        vars(running).update(vars(llm_server.Mock(running.url)))

    reset()
    yield running
    reset()


@pytest.fixture
def no_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SPACY_SELECTIVE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_certified(nlp):
    return nlp.get_pipe("selective_llm").operating_point["overall"]["certified"]


def test_rows_are_asked_at_once_and_come_back_in_order(mock, out, no_cache, tmp_path):
    together, steps = threading.Barrier(4, timeout=20), []
    mock.fail = lambda text: text in NEW and together.wait() is None

    @contextlib.contextmanager
    def display(*_):
        yield steps.append

    token = progress.display.set(display)
    api.apply(out, [{"text": text} for text in NEW], tmp_path / "out.jsonl", concurrency=4)
    progress.display.reset(token)
    found = [(x["predicted"], x["maxprob"]) for x in tiny.read_jsonl(tmp_path / "out.jsonl")]
    assert found == [(label, pytest.approx(p)) for label, p in map(opinion, NEW)]
    assert [step for step in steps if step] == [1] * len(NEW)


def test_a_second_calibration_pays_for_no_row_and_says_so(mock, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "spacy_selective"):
        calibrate("llm:mock", ROWS, tmp_path / "out")
    assert not set(TEXTS) & set(mock.texts)
    said = "Made 13 calls to the LLM, 13 of them to recognise the model, for 130 input and 13 out"
    assert said in caplog.text
    assert "60 answers came from the cache" in caplog.text


@pytest.mark.parametrize("failure", [(500, {}), (429, {}), (None, None), (400, {})])
def test_a_server_that_stays_down_loses_no_answer(mock, out, no_cache, failure):
    nlp, count = spacy.load(out), itertools.count()
    mock.fail = lambda _: next(count) >= 5 and failure
    with pytest.raises(SelectiveError, match="answers so far are cached"):
        api.score(nlp, NEW)
    mock.fail, mock.requests = None, []
    records = api.score(spacy.load(out), NEW)
    assert [x["predicted"] for x in records] == [opinion(text)[0] for text in NEW]
    assert len([text for text in mock.texts if text in NEW]) == len(NEW) - 5
    stored = b"".join(file.read_bytes() for file in no_cache.iterdir())
    assert not any(secret.encode() in stored for secret in (*NEW, KEY, mock.url))


def test_a_passing_fault_is_retried_and_a_useless_reply_abstains(mock, out, no_cache):
    def says(content, **more):
        return 200, {"model": mock.name, "choices": [{"message": {"content": content, **more}}]}

    faults = [says(None, refusal="No."), says("I think it is not same."), says("same")]
    faults += [(200, b"<html>"), (200, {"choices": []}), (400, {"error": {"message": "Too long"}})]
    by_text, once = dict(zip(NEW, faults, strict=False)), [(429, {})]
    mock.fail = lambda text: by_text.get(text) or (text == NEW[6] and once and once.pop())
    nlp = spacy.load(out)
    assert [x["abstain_reason"] == "no_answer" for x in api.score(nlp, NEW[:7])] == [1] * 6 + [0]
    mock.fail, mock.requests = None, []
    api.score(nlp, NEW[:7])
    assert set(mock.texts) == set(NEW[3:6])  # Only what the model itself wrote is cached.


@pytest.mark.parametrize(
    ("model", "key", "fail", "said"),
    [
        ("llm:mock", "sk-wrong-secret", None, "refused the key in OPENAI_API_KEY"),
        ("llm:mock", "", None, "refused a request without a key"),
        ("llm:mock", "sk-wrong\nsecret", None, "a character that no key has"),
        ("llm:other", KEY, None, "has no model other"),
        ("llm:mock", KEY, (307, {}), "redirects"),
        ("llm:mock", KEY, (200, b"<html>"), "no chat completion"),
        ("llm:mock", KEY, (200, {"choices": [{"message": {"content": "Hi"}}]}), "reply was: 'Hi'"),
    ],
)
def test_what_no_row_can_survive_stops_it(mock, model, key, fail, said, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    mock.fail = lambda _: fail
    with pytest.raises(SelectiveError, match=said) as caught:
        calibrate(model, ROWS, tmp_path / "out")
    assert "secret" not in "".join(traceback.format_exception(caught.value))
    assert len(set(TEXTS) & set(mock.texts)) <= 16
    assert not (tmp_path / "out").exists()


def test_a_pipeline_holds_no_key_and_no_address(mock, out, cli, tmp_path, monkeypatch):
    stored = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file())
    assert not any(secret.encode() in stored for secret in (*TEXTS, KEY, "127.0.0.1"))
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(SelectiveError, match="needs the address of its server"):
        spacy.load(out)("w1")
    assert not mock.requests
    rows = tiny.write_jsonl(tmp_path / "rows.jsonl", ROWS)
    printed = cli("apply", out, rows, "-o", tmp_path / "out.jsonl", "--base-url", mock.url).output
    assert "Made 12 calls" in printed


def test_a_suggested_command_runs_as_it_is_printed(mock, out, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.chdir(tmp_path)
    rows, code = tiny.write_jsonl(tmp_path / "rows.jsonl", ROWS), tmp_path / "own code.py"
    code.touch()

    def suggested(*command):
        printed = cli(*command, "--base-url", mock.url, "--code", code).output
        return shlex.split(re.search(r"^  spacy-selective (.*)", printed, re.MULTILINE)[1])

    review = suggested("apply", out, rows, "-o", "out.jsonl")
    assert review[-4:] == ["--code", str(code), "--base-url", mock.url]
    cli(*review)
    cli(*suggested("annotate", "llm:mock", rows, "-o", "notes.jsonl"))  # `fit` asks no LLM.
    with repeating([], mock.url.replace("//", "//me:secret@")):
        assert command_line("review") == "spacy-selective review --base-url URL"


@pytest.mark.parametrize(
    ("change", "config", "said"),
    [
        ({"weights": 1}, {}, "another model answers under its name"),
        ({"name": "mock-2025"}, {}, "calls the model mock-2025, not mock-2024"),
        ({}, {"prompt": "Say same or different."}, "its prompt has changed"),
        ({}, {"descriptions": ["unlike", "alike"]}, "its prompt has changed"),
        ({}, {"model_name": "mock-large"}, "the model is mock-large"),
    ],
)
def test_another_model_or_prompt_voids_and_gets_no_cached_answer(mock, out, change, config, said):
    vars(mock).update(change)
    with pytest.warns(SelectiveWarning, match=f"{said}.*void"):
        nlp = spacy.load(out, config={"components": {"selective_llm": config}})
    assert not is_certified(nlp)
    assert nlp(TEXTS[0])._.maxprob == pytest.approx(opinion(TEXTS[0], mock.weights)[1])
    assert TEXTS[0] in mock.texts


def test_the_key_does_not_go_to_ray(mock, out, tmp_path):
    with pytest.raises(SelectiveError, match="with a higher"):
        api.apply(out, ROWS, tmp_path / "out.jsonl", engine="ray")


def test_a_model_that_is_replaced_while_it_serves_voids(mock, out, no_cache):
    nlp = spacy.load(out)
    mock.name = "mock-2026"
    with pytest.warns(SelectiveWarning, match="mock-2026.*void"):
        nlp(NEW[0])


def test_the_label_alone_serves_and_its_noise_does_not_void(mock, no_cache, tmp_path):
    mock.logprobs, mock.noise = "ignored", 0.2
    calibrate("llm:mock", ROWS, tmp_path / "out", max_risk=0.6)
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        assert is_certified(spacy.load(tmp_path / "out"))


@pytest.mark.parametrize("change", [{"logprobs": "rejected"}, {"reasons": True}, {"rambles": True}])
def test_it_finds_a_way_to_ask_that_works(mock, change, no_cache, tmp_path):
    vars(mock).update(change)
    api.annotate("llm:mock", ROWS[:8], tmp_path / "rows.jsonl", sts_model="none")
    rows = tiny.read_jsonl(tmp_path / "rows.jsonl")[1:]
    assert [row["predicted"] for row in rows] == [opinion(text)[0] for text in TEXTS[:8]]
    if mock.rambles:
        assert rows[0]["maxprob"] == pytest.approx(opinion(TEXTS[0])[1])


def test_log_probabilities_that_stop_coming_are_not_taken_for_certainty(mock, out):
    mock.logprobs = "ignored"
    with pytest.raises(SelectiveError, match="gives no log-probabilities"):
        spacy.load(out)(NEW[0])


def test_a_second_opinion_on_pairs_gets_the_users_prompt(mock, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text('For $5, {"a": 1}:\n{labels}\n{text_a}{text_b}')
    rows = [row | {"crowd": "same"} for row in tiny.pairs(60)]
    options = {"second_opinions": "llm:mock", "prompt": prompt, "describe": {"same": "alike"}}
    api.annotate("column:crowd", rows, tmp_path / "rows.jsonl", sts_model="none", **options)
    api.fit("column:crowd", tmp_path / "rows.jsonl", tmp_path / "out", method="stacked")
    prompt.unlink()
    api.score(spacy.load(tmp_path / "out"), [{"text_a": "a", "text_b": "b", "crowd": "same"}])
    sent = 'For $5, {"a": 1}:\n- different\n- same: alike\n'
    sent += "<text_a>\na\n</text_a><text_b>\nb\n</text_b>"
    assert mock.requests[-1][1]["messages"] == [{"role": "user", "content": sent}]
    mock.weights = 1
    with pytest.raises(SelectiveError, match="llm:mock no longer runs as it did"):
        spacy.load(tmp_path / "out")


@pytest.mark.parametrize(
    ("model", "options", "said"),
    [
        ("llm:mock", {"label_map": {"same": "1"}}, "means nothing to an LLM"),
        ("llm:mock", {"prompt": "absent.txt"}, "Cannot read"),
        ("llm:mock", {"base_url": "localhost:1"}, "is no URL"),
        ("llm:mock", {"concurrency": 0}, "Give 1 to"),
        ("llm:mock", {"score_column": "label"}, "belongs to"),
        ("column:gpt", {"concurrency": 2}, "belong to"),
    ],
)
def test_what_cannot_be_meant_is_refused_unasked(mock, model, options, said, tmp_path):
    with pytest.raises(SelectiveError, match=said):
        calibrate(model, [row | {"gpt": "same"} for row in ROWS], tmp_path / "out", **options)
    assert not mock.requests


def test_gold_tags_make_it_ask_for_tags(mock, tmp_path):
    rows = [row | {"label": [row["label"], "same"]} for row in ROWS[:10]]
    api.annotate("llm:mock", rows, tmp_path / "rows.jsonl", sts_model="none")
    assert "every label that applies" in mock.requests[-1][1]["messages"][0]["content"]
    found = [[x > 0 for x in row["logits"]] for row in tiny.read_jsonl(tmp_path / "rows.jsonl")[1:]]
    assert found == [[x == opinion(text)[0] for x in llm_server.LABELS] for text in TEXTS[:10]]


def swap_after(mock, texts, count):
    """Put other weights behind the name once `count` of `texts` have been answered."""
    asked, texts = itertools.count(), set(texts)
    mock.fail = lambda text: text in texts and next(asked) == count and vars(mock).update(weights=1)


def is_of_the_first_model(records, texts):
    return [x["maxprob"] for x in records] == pytest.approx([opinion(x)[1] for x in texts])


def test_a_swap_during_a_command_voids_and_leaves_nothing_cached(mock, out, no_cache, tmp_path):
    rows, output = [{"text": text} for text in NEW], tmp_path / "out.jsonl"
    api.apply(out, rows[:3], output)
    swap_after(mock, NEW, 4)
    with pytest.warns(SelectiveWarning, match="another model answers under its name.*void"):
        api.apply(out, rows, output)
    mock.fail, mock.weights, mock.requests = None, 0, []
    api.apply(out, rows, output)
    assert is_of_the_first_model(tiny.read_jsonl(output), NEW)
    assert not set(NEW[:3]) & set(mock.texts)


@pytest.mark.parametrize("command", ["annotate", "threshold", "evaluate"])
def test_a_swap_among_labelled_rows_stops_the_command(mock, out, no_cache, tmp_path, command):
    rows, output = tiny.texts(40, seed=3), tmp_path / "result.jsonl"
    swap_after(mock, [row["text"] for row in rows], 30)
    model, options = ("llm:mock", {"sts_model": "none"}) if command == "annotate" else (out, {})
    options |= {"max_risk": 0.5} if command == "threshold" else {}
    with pytest.raises(SelectiveError, match="changed while"):
        getattr(api, command)(model, rows, output=output, **options)
    assert not output.exists()


def test_a_server_notices_a_swap_by_the_number_of_rows(mock, out, no_cache, monkeypatch):
    monkeypatch.setattr(session, "_MOST_UNCHECKED", 4)
    nlp, mock.requests = spacy.load(out), []
    mock.weights = 1
    api.score(nlp, NEW[:3])
    assert len(mock.requests) == 3
    with pytest.warns(SelectiveWarning, match="void"):
        nlp(NEW[3])


def test_answers_that_no_check_followed_go_once_the_swap_is_seen(mock, out, no_cache):
    nlp = spacy.load(out)
    mock.weights = 1
    api.score(nlp, NEW)
    with pytest.warns(SelectiveWarning, match="void"):
        spacy.load(out)
    mock.weights = 0
    assert is_of_the_first_model(api.score(spacy.load(out), NEW), NEW)
