"""`serve`: its answers, limits and guards."""

import base64
import signal
import socket
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
import schemathesis
import spacy
from hypothesis import HealthCheck, given, settings

import spacy_selective as api
from spacy_selective import SelectiveError
from spacy_selective.serving.server import refusals
from spacy_selective.serving.server.running import Server

from .. import tiny, topics
from ..served import Client, nearly, served

ROWS = [{"id": n, "text": row["text"]} for n, row in enumerate(topics.rows(60, 5))]
ONE = {"rows": ROWS[:1]}
SECRET = "Acme and Apple met Ada and Bob on Monday"


@pytest.fixture(scope="module")
def server(router):
    with served(router) as client:
        yield client


def applied(pipeline, rows, folder, **options):
    api.apply(pipeline, rows, folder / "applied.jsonl", **options)
    return nearly(tiny.read_jsonl(folder / "applied.jsonl"))


def test_odd_rows_get_what_apply_gives(server, router, tmp_path):
    rows = [{"text": x, "predicted": "mine"} for x in ("", None, "a\ud800\0", "w1 " * 9000)]
    assert server.score(*rows, *ROWS * 9) == applied(router, rows + ROWS * 9, tmp_path)
    assert server.score({"Sentence": "w1 w2"}) == applied(router, [{"Sentence": "w1 w2"}], tmp_path)
    assert server.score() == []
    (found,) = server.call("/score", '{"rows": [{"text": NaN, "n": 1e999}]}').json["results"]
    assert (found["abstain_reason"], found["n"]) == ("empty", "1e999")


def test_a_rows_text_is_found_by_its_name_and_not_by_its_length(server, router):
    nlp, (expected,) = spacy.load(router), server.score("w1")
    for row in ({"message": "w1", "note_text": "w9 w8 w7"}, {"Text": "w9 w8", "text": "w1"}):
        for (found,) in (server.score(row), api.score(nlp, [row])):
            assert found["cats"] == nearly(expected["cats"])
    either = {"subject_text": "w1 w2 w3", "body_text": "w9"}
    assert server.call("/score", {"rows": [either]}).status == 422
    with pytest.raises(SelectiveError, match="needs text"):
        api.score(nlp, [either])


def test_info_and_metrics(router):
    with served(router, explain=True) as server:
        info, found = server.call("/info").json, server.score(*ROWS, "", "zzz qqq xxx yyy kkk")
        assert (info["labels"], info["texts"]) == (list("abcd"), ["text"])
        assert "at most 20%" in info["promises"][0]
        assert found[0]["explanation"] and server.fits("Response", {"results": found})
        assert not server.fits("Result", found[0] | {"predicted": "e"})
        reasons = [x["abstain_reason"] for x in found]
        assert server.metric("answers_total", stage="1") == reasons.count(None) > 0
        for reason in ("empty", "unfamiliar"):
            assert server.metric("abstentions_total", reason=reason) == reasons.count(reason) > 0
        assert server.call("/Ada").status == 404
        assert server.metric("request_seconds_count", path="/score", status="200") == 1
        assert "Ada" not in server.call("/metrics").text


@pytest.mark.parametrize(
    ("body", "status", "row", "cause"),
    [
        ({"rows": [ROWS[0], {"txt": "w1"}]}, 422, 1, "rows[1]: It needs text"),
        ({"rows": [{"text": ["w1"]}]}, 422, 0, "no string"),
        ({"rows": ["w1"]}, 422, 0, "no JSON object"),
        ({"rows": [*ROWS * 9, {"text": "boom"}, ROWS[0]]}, 422, 540, "ValueError: cannot read"),
        ({"text": "w1"}, 422, None, '{"rows": [{"text": "..."}, ...]}'),
        ({"rows": [], "explain": True}, 422, None, "must be just"),
        ([], 422, None, "no JSON object"),
        (b'{"rows": [', 422, None, "not valid JSON"),
        (b'{"rows": [{"text": "\xe9"}]}', 422, None, "Byte 20"),
        (b'{"rows": ' + b"[" * 200 + b"]" * 200 + b"}", 422, None, "deeper than 100"),
        (b"[" * 100_000, 422, None, "deeper than 100"),
        ({"rows": ROWS * 18}, 413, None, "1,080 rows"),
        ({"rows": [ROWS[0], {"text": "w" * 100_001}]}, 413, 1, "100,001 characters"),
    ],
    ids=range(13),
)
def test_a_bad_request_gets_its_position_and_cause(server, body, status, row, cause):
    response = server.call("/score", body)
    assert (response.status, response.json["row"]) == (status, row)
    assert cause in response.json["detail"]


@pytest.mark.parametrize("kind", ["declared", "chunked", "stalled"])
def test_a_body_is_refused_before_it_has_ended(server, kind, monkeypatch):
    size, connection = refusals.BODY_BYTES + 1, server.connection()
    header, start, status = {
        "declared": (("Content-Length", size), b"", 413),
        "chunked": (("Transfer-Encoding", "chunked"), b"%x\r\n" % size + b" " * size, 413),
        "stalled": (("Content-Length", 10), b"{", 408),
    }[kind]
    if status == 408:
        monkeypatch.setattr(refusals, "UPLOAD_SECONDS", 0.05)
    connection.putrequest("POST", "/score")
    connection.putheader(*header)
    connection.endheaders(start)
    assert connection.getresponse().status == status
    connection.close()


def test_requests_share_a_batch_and_only_the_bad_one_fails(server, router, hold, tmp_path):
    def while_held(rows):
        hold.entered.clear(), hold.released.clear()
        with ThreadPoolExecutor(len(rows) + 1) as pool:
            pool.submit(server.score, "hold")
            hold.entered.wait(20)
            sent = pool.map(lambda row: server.call("/score", {"rows": [row]}), rows)
            server.await_queued(len(rows) + 1)
            hold.released.set()
            return list(sent)

    before, expected = server.metric("batch_rows_count"), applied(router, ROWS[:20], tmp_path)
    assert [x.json["results"][0] for x in while_held(ROWS[:20])] == expected
    assert server.metric("batch_rows_count") == before + 2
    bad, *good = while_held([{"text": "boom"}, *ROWS[:20]])
    assert (bad.status, [x.json["results"][0] for x in good]) == (422, expected)


@pytest.mark.parametrize(("limit", "value"), [("QUEUED_REQUESTS", 1), ("QUEUED_BYTES", 60)])
def test_a_full_queue_refuses_until_it_has_room(server, hold, limit, value, monkeypatch):
    monkeypatch.setattr(refusals, limit, value)
    body = {"rows": [{"text": "w1 w2 w3 w4 w5 w6 w7"}]}
    with ThreadPoolExecutor() as pool:
        held = pool.submit(server.score, "hold")
        hold.entered.wait(20)
        refused, health = server.call("/score", body), server.call("/health")
        hold.released.set()
    assert (refused.status, refused.raw.headers["Retry-After"], health.status) == (429, "1", 200)
    server.await_queued(0)
    assert held.result() and server.call("/score", body).status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.invalid:8000"}, 403),
        ({"Host": "127.0.0.1.rebound.invalid"}, 403),
        ({"Origin": "http://other.invalid", "Content_Type": "text/plain"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Host": "LocalHost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8000", "Sec_Fetch_Site": "same-origin"}, 200),
    ],
)
def test_without_a_key_no_other_site_gets_in_through_a_browser(server, headers, status):
    assert server.call("/score", ONE, **headers).status == status


def test_a_key_guards_all_but_health(router, monkeypatch):
    monkeypatch.setenv("SPACY_SELECTIVE_API_KEY", "s3:cret")
    with served(router) as server:
        assert server.call("/health").json == {"status": "UP"}
        for path in ("/", "/info", "/metrics", "/openapi.json", "/none"):
            assert server.call(path).status == 401
        for path in ("/score", "/try", "/setup", "/predict", "/webhook"):
            assert server.call(path, ONE).status == 401
        for wrong in (
            "Bearer s3",
            "Bearer ",
            "Bearer é",
            "s3:cret",
            "Basic é",
            "Basic czM6Y3JldA==",
        ):
            assert server.call("/score", ONE, Authorization=wrong).status == 401
        for right in ("Bearer s3:cret", f"Basic {base64.b64encode(b'any:s3:cret').decode()}"):
            assert server.call("/score", ONE, Authorization=right, Host="a.invalid").status == 200


def test_what_cannot_be_served_is_refused_before_the_pipeline_loads(server, monkeypatch):
    monkeypatch.setenv("SPACY_SELECTIVE_API_KEY", " ")
    for options, message in (
        ({"port": int(server.url.rpartition(":")[2])}, "Cannot listen"),
        ({"port": 70_000}, "up to 65535"),
        ({"log": "rows.csv"}, "End it in .jsonl"),
    ):
        with pytest.raises(SelectiveError, match=message):
            api.serve("missing", **options)
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("It was bound."))
    for host in ("0.0.0.0", "::"):
        with pytest.raises(SelectiveError, match="needs a key"):
            api.serve("missing", host=host)


def test_review_and_monitor_read_the_log_as_it_is(router, tmp_path):
    log, extra = tmp_path / "logs/rows.jsonl", {"data": {"text": "no"}, "annotations": []}
    with served(router, log=log, only=["predicted"]) as server:
        assert list(server.score({"sentence": "w1 w2"}, ROWS[0] | extra)[0]) == ["predicted"]
        assert server.call("/try", ONE).status == 200
        assert server.call("/score", {"rows": [ROWS[0], {"text": "boom"}]}).status == 422
    assert log.stat().st_mode & 0o077 == 0
    log.write_bytes(log.read_bytes() + b'{"text": "cut sho')
    with served(router, log=log) as server:
        found = server.score(*ROWS[1:])
        assert tiny.read_jsonl(log)[2:] == found
        moved = log.rename(tmp_path / "monday.jsonl")
        assert server.score(ROWS[0]) == tiny.read_jsonl(log)
        log.unlink(), log.mkdir()
        assert server.score(ROWS[0]) and server.metric("unlogged_rows_total") == 1
    shift = api.monitor(router, moved, tmp_path / "monitor")["shift"]
    assert (shift["rows"], shift["rows_scored_now"]) == (61, 1)
    api.review(router, moved, tmp_path / "tasks.jsonl", audit=61, uncertain=0)
    texts = sorted(task["text"] for task in tiny.read_jsonl(tmp_path / "tasks.jsonl"))
    assert texts == sorted(["w1 w2", *topics.texts(ROWS)])


def test_a_mask_lets_no_text_out(masking, tmp_path, capfd, caplog):
    rows = [{"ID": 7, "text": SECRET, "author": "Ada"}]
    with served(masking) as server:
        found = server.score(*rows)
        assert found == applied(masking, rows, tmp_path) and list(found[0]) == [
            "ID",
            "redacted",
            "mask",
        ]
        assert server.fits("Response", {"results": found})
        responses = [
            server.call("/score", {"rows": [{"text": "Ada went boom"}]}),
            server.call("/score", {"rows": [{"Ada": "Ada"}]}),
            server.call("/try", {"rows": rows}),
            server.call("/predict", {"tasks": [{"data": rows[0]}, {"data": {"text": "Ada boom"}}]}),
            server.call("/metrics"),
        ]
    assert [x.status for x in responses] == [422, 422, 200, 200, 200]
    assert responses[3].json["results"][0]["result"]
    assert "Ada" not in "".join([*(x.text for x in responses), *capfd.readouterr(), caplog.text])


def test_a_mask_takes_the_options_and_refusals_of_apply(masking, tmp_path):
    rows, log = [{"text": SECRET, "case": 1}], tmp_path / "log.jsonl"
    for options, message in (({"log": log}, "would store the text"), ({"explain": True}, "spans")):
        with pytest.raises(SelectiveError, match=message):
            api.serve(masking, port=0, **options)
    assert not log.exists()
    options = {"only": ["text", "redacted", "case"], "placeholders": True}
    with served(masking, log=log, **options) as server:
        assert server.score(*rows) == applied(masking, rows, tmp_path, **options)
        refused = server.call("/score", {"rows": [{"text": SECRET, "Ada": 1}]})
        assert refused.status == 422 and "case" in refused.text and "Ada" not in refused.text
        assert server.call("/setup", {}).status == 422
    assert api.monitor(masking, log, tmp_path / "monitor")["shift"]["rows"] == 1


def test_a_void_mask_is_not_served(masking, tmp_path):
    nlp = spacy.load(masking)
    nlp.get_pipe("entity_ruler").add_patterns([{"label": "ORG", "pattern": "Bob"}])
    nlp.to_disk(tmp_path)
    with pytest.raises(SelectiveError, match="certificate is void"):
        api.serve(tmp_path, port=0)


def test_schemathesis(router, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("SPACY_SELECTIVE_API_KEY", "key")
    headers, seen, modes = {"Authorization": "Bearer key"}, set(), schemathesis.GenerationMode
    with served(router) as server:
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json", headers=headers)
        schema.validate()
        cases = [(schema["/score"]["POST"], mode, 30) for mode in modes]
        cases += [(schema[x]["GET"], modes.POSITIVE, 1) for x in ("/info", "/metrics", "/health")]
        for operation, mode, count in cases:

            @settings(max_examples=count, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode, headers=headers))
            def check(case):
                seen.add((case.path, case.call_and_validate(headers=headers).status_code))

            check()
    assert seen >= {("/score", 200), ("/score", 422), ("/info", 200), ("/metrics", 200)}


def test_sigterm_finishes_what_was_accepted(router, hold, cli, tmp_path, monkeypatch):
    started, run = Future(), Server.run
    monkeypatch.setattr(Server, "run", lambda x, sockets: (started.set_result(x), run(x, sockets)))

    def client():
        server = Client(started.result(20).url)
        try:
            sent = [pool.submit(server.score, "hold")]
            hold.entered.wait(20)
            sent += [pool.submit(server.score, row) for row in ROWS[:5]]
            server.await_queued(6)
        finally:
            signal.raise_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            for _ in range(2000):
                server.call("/health")
        hold.released.set()
        return [x.result()[0] for x in sent]

    with ThreadPoolExecutor(8) as pool:
        found = pool.submit(client)
        result = cli("serve", router, "--port", 0, "--log", tmp_path / "log.jsonl")
    logged = tiny.read_jsonl(tmp_path / "log.jsonl")
    assert {x["text"]: x for x in found.result()} == {x["text"]: x for x in logged}
    assert len(logged) == 6
    assert "Serving router at http://127.0.0.1:" in result.stderr
    assert "after scoring 6 rows" in result.stdout
