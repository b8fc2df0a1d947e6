"""A slow call holds up no other, in `score` and in the server, and leaves no words behind."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy

import spacy_selective as api
from spacy_selective import SelectiveError
from spacy_selective.core import turns
from spacy_selective.io import zones
from spacy_selective.io.docs import forgetting_words
from spacy_selective.model import inference
from spacy_selective.model.packed import PackedRuntime
from spacy_selective.serving import batching
from spacy_selective.sources.llm import session

from .. import tiny
from ..llm_server import opinion
from ..served import nearly, served


@pytest.fixture
def slow(llm, hold):
    """The LLM answers a text with `tardy` in it only when the test says."""

    def fail(text):
        if "tardy" in text:
            hold.entered.set()
            hold.released.wait(30)
        return (500, {}) if "outage" in text else None

    llm.mock.fail = fail
    yield hold
    llm.mock.fail = None


@pytest.mark.parametrize("kind", ["alone", "cascade", "opinion"])
def test_a_wait_for_an_llm_holds_up_no_other_call_of_score(llm, slow, kind):
    nlp, texts = spacy.load(llm.folder / kind), [f"no tardy {kind}", f"no quick {kind}"]
    with ThreadPoolExecutor(2) as pool:
        waiting = pool.submit(api.score, nlp, texts[:1])
        assert slow.entered.wait(20)
        quick = pool.submit(api.score, nlp, texts[1:]).result(20)
        assert not waiting.done()
        slow.released.set()
    assert waiting.result() + quick == nearly(api.score(nlp, texts))
    assert "quick" not in nlp.vocab.strings


@pytest.mark.parametrize("kind", ["alone", "cascade", "opinion"])
def test_nor_any_other_request_and_its_failure_is_its_own(llm, slow, kind, tmp_path, monkeypatch):
    texts = [f"no tardy served {kind}", f"no outage {kind}", f"no quick served {kind}", "yes w1 w2"]
    sent, attempt = threading.Event(), batching.Batcher._attempt
    monkeypatch.setattr(batching.Batcher, "_attempt", lambda *x: sent.wait(20) and attempt(*x))
    with served(llm.folder / kind) as server, ThreadPoolExecutor(5) as pool:
        if kind == "cascade":  # The four arrive while a batch runs, and so share the next.
            pool.submit(server.score, "yes first")
            server.await_queued(1)
        calls = [pool.submit(server.call, "/score", {"rows": [{"text": x}]}) for x in texts]
        server.await_queued(5) if kind == "cascade" else slow.entered.wait(20)
        sent.set()
        assert [x.result(20).status for x in calls[1:]] == [503, 200, 200]
        assert server.call("/info").status == 200 and not calls[0].done()
        slow.released.set()
        found = [x.result().json["results"][0] for x in (calls[0], *calls[2:])]
        assert server.fits("Response", {"results": found})
        if kind == "cascade":
            assert [x["stage"] for x in found] == [2, 2, 1]
            assert (
                server.metric("answers_total", stage="2")
                + server.metric("abstentions_total", stage="2")
                == 2
            )
    api.apply(llm.folder / kind, [{"text": x["text"]} for x in found], tmp_path / "out.jsonl")
    assert found == nearly(tiny.read_jsonl(tmp_path / "out.jsonl"))


def test_a_cascade_answers_easy_rows_while_its_llm_is_down(llm, monkeypatch):
    with served(llm.folder / "cascade") as server:
        monkeypatch.setattr(session, "_TRUSTED_SECONDS", 0)  # It is due to be recognised again.
        monkeypatch.setattr(llm.mock, "fail", lambda _: (500, {}))
        assert server.score("yes w3 w4")[0]["stage"] == 1
        assert server.call("/score", {"rows": [{"text": "no w3 w4"}]}).status == 503
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(SelectiveError, match="needs the address"):
        api.serve(llm.folder / "cascade", port=0)


def test_requests_that_wait_for_an_llm_leave_room_in_the_queue(llm, slow, monkeypatch):
    monkeypatch.setattr(batching, "_MOST_APART", 2)
    with served(llm.folder / "cascade", explain=True) as server, ThreadPoolExecutor(2) as pool:
        waiting = []
        for n in range(2):
            slow.entered.clear()
            waiting.append(pool.submit(server.score, f"no tardy crowd {n}"))
            assert slow.entered.wait(20)
        refused = server.call("/score", {"rows": [{"text": "no third"}]})
        (easy,) = server.score("yes w5 w6")
        slow.released.set()
        assert (refused.status, easy["stage"]) == (429, 1)
        assert [x.result()[0]["stage"] for x in waiting] == [2, 2]
        assert server.score("no third")[0]["explanation"]


def test_the_server_pays_once_a_row_and_keeps_to_its_concurrency(llm, monkeypatch):
    texts, active, most = [f"no paid {n}" for n in range(12)], [], []

    def counted(text):
        active.append(text)
        most.append(len(active))
        time.sleep(0.01)
        active.remove(text)

    with served(llm.folder / "alone", concurrency=3) as server, ThreadPoolExecutor(12) as pool:
        monkeypatch.setattr(llm.mock, "fail", counted)
        found = [x["predicted"] for (x,) in pool.map(server.score, texts)]
    assert found == [opinion(text)[0] for text in texts]
    assert len(most) == 12 and max(most) <= 3


def test_a_long_text_lets_others_in_between_its_windows(calibrated, hold, monkeypatch):
    long = {"text_a": " ".join(f"w{n % 30}" for n in range(6000)), "text_b": "yes w1"}
    run, is_done = PackedRuntime.run, threading.Event()
    runs = []

    def slowly(runtime, rows, layers):
        runs.append(is_done.is_set())
        hold.entered.set()
        is_done.wait(0.02)
        return run(runtime, rows, layers)

    with served(calibrated) as server, ThreadPoolExecutor() as pool:
        expected = server.score(long)
        monkeypatch.setattr(turns, "_SLICE_SECONDS", 0)
        monkeypatch.setattr(inference, "batches_by_length", lambda x, *_: np.c_[: len(x)])
        monkeypatch.setattr(PackedRuntime, "run", slowly)
        waiting = pool.submit(server.score, long)
        hold.entered.wait(20)
        server.score({"text_a": "w1", "text_b": "yes"})
        is_done.set()
        assert waiting.result() == nearly(expected)
    assert runs.count(True) > runs.count(False)


def test_only_one_thread_that_has_run_the_model_stays_alive(calibrated, monkeypatch):
    run, threads = PackedRuntime.run, set()

    def noting(runtime, rows, layers):
        threads.add(threading.current_thread())
        return run(runtime, rows, layers)

    monkeypatch.setattr(PackedRuntime, "run", noting)
    with served(calibrated) as server:
        for words in (5, 6000, 5):
            server.score({"text_a": "w1 " * words, "text_b": "yes w1"})
        assert len(threads) > 1 and sum(thread.is_alive() for thread in threads) == 1


def test_words_are_freed_though_calls_never_stop_overlapping(monkeypatch):
    monkeypatch.setattr(zones, "_MOST_STRINGS", 100)
    monkeypatch.setattr(zones, "_SECONDS_A_STRING", 1e-3)
    nlp, sizes = spacy.blank("en"), []
    before = len(nlp.vocab.strings)

    def call(number):
        words = [f"new{number}x{n}" for n in range(5)]
        with forgetting_words(nlp):
            doc = nlp(" ".join(words))
            sizes.append(len(nlp.vocab.strings) - before)
            with turns.stepping_aside():
                time.sleep(0.002 * (1 + number % 3))
            assert [token.text for token in doc] == words

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(400)))
    assert max(sizes) < 500 and len(nlp.vocab.strings) == before


def test_a_call_that_never_ends_does_not_stop_the_others(hold, monkeypatch):
    monkeypatch.setattr(zones, "_MOST_STRINGS", 10)
    nlp = spacy.blank("en")

    def stuck():
        with forgetting_words(nlp):
            doc = nlp("unheard")
            with turns.stepping_aside():
                hold.entered.set()
                assert hold.released.wait(20)
            return doc[0].text

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(stuck)
        hold.entered.wait(20)
        for number in range(100):
            with forgetting_words(nlp):
                nlp(f"new{number}")
        hold.released.set()
    assert waiting.result() == "unheard" and "new5" not in nlp.vocab.strings
