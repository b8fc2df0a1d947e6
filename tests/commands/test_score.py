"""`score`, as a server calls it."""

import http.client
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import spacy

import spacy_selective as api
from spacy_selective import SelectiveError

from .. import tiny
from ..formats import make  # noqa: F401  (It registers tests_cue_cats.)


@pytest.fixture(scope="module")
def cats(tmp_path_factory):
    folder, nlp = tmp_path_factory.mktemp("cats"), tiny.ruler_pipeline()
    nlp.add_pipe("tests_cue_cats")
    nlp.to_disk(folder / "model")
    api.calibrate(folder / "model", tiny.texts(200), folder / "out", method="stacked")
    return folder / "out"


def rows_for(kind, start, count):
    """Every row has words that no earlier one had."""
    texts = [f"Acme met Ada yes w{n % 30} new{n} word{n}" for n in range(start, start + count)]
    return [[text, "maybe w1 w2"] for text in texts] if kind == "calibrated" else texts


def rounded(records):
    return json.loads(json.dumps(records), parse_float=lambda x: pytest.approx(float(x), abs=1e-5))


@pytest.mark.parametrize("kind", ["calibrated", "cats", "entities"])
def test_a_threaded_server_gives_what_apply_gives_and_keeps_no_words(kind, request, tmp_path):
    folder = request.getfixturevalue(kind)
    nlp, batches = spacy.load(folder), [rows_for(kind, 3 * n, 3) for n in range(80)]
    table = [
        {"text": row} if isinstance(row, str) else {"text_a": row[0], "text_b": row[1]}
        for batch in batches
        for row in batch
    ]
    api.apply(folder, table, tmp_path / "out.jsonl")
    expected = [
        {name: value for name, value in row.items() if not name.startswith("text")}
        for row in tiny.read_jsonl(tmp_path / "out.jsonl")
    ]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(api.score(nlp, rows)).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def post(batch):
        connection = http.client.HTTPConnection(*server.server_address, timeout=60)
        connection.request("POST", "/", json.dumps(batch))
        return json.loads(connection.getresponse().read())

    api.score(nlp, rows_for(kind, 1000, 30))
    size, interval = (len(list(nlp.vocab)), len(nlp.vocab.strings)), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # So that the threads really interleave.
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(8) as pool:
        threading.Thread(target=server.serve_forever).start()
        try:
            found = [record for records in pool.map(post, batches) for record in records]
        finally:
            server.shutdown()
            sys.setswitchinterval(interval)
    assert found == rounded(expected)
    assert (len(list(nlp.vocab)), len(nlp.vocab.strings)) == size


def test_several_components(cats, tmp_path):
    api.calibrate(cats, tiny.gold_spans(60), tmp_path / "both", spans="ents")
    nlp, text = spacy.load(tmp_path / "both"), "Acme said yes"
    [record], doc = api.score(nlp, [text]), nlp(text)
    assert record["calibrated_conf"] == doc._.calibrated_conf is not None
    assert record["spans"][0]["calibrated_conf"] == doc.ents[0]._.calibrated_conf
    for name, result in record["selective"].items():
        assert api.score(nlp, [text], component=name) == [result]


def test_rows_of_every_shape(nlp, rules, entities):
    pair, joined, single, empty = api.score(nlp, iter([("w1", "w2"), "w1 ||| w2", "w1", ("", "a")]))
    assert joined == rounded(pair)
    assert (single["abstain_reason"], empty["abstain_reason"]) == ("no_pair", "empty")
    assert api.score(nlp, []) == []
    for pipeline, rows, message in (
        (nlp, "w1 ||| w2", "a list of rows"),
        (nlp, [("a", "b", "c")], "two texts"),
        (nlp, [None], "not NoneType"),
        (nlp, [{"first": "a", "second": "b"}], "text_a and text_b"),
        (spacy.load(entities), [("a", "b")], "one text each"),
        (spacy.load(rules), ["a"], "no selective component"),
        ("folder", ["a"], "spacy.load"),
    ):
        with pytest.raises(SelectiveError, match=message):
            api.score(pipeline, rows)
