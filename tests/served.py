"""Run `serve` in a thread, and talk to it over loopback."""

import contextlib
import http.client
import json
import time
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import jsonschema_rs
import pytest
from prometheus_client.parser import text_string_to_metric_families

import spacy_selective as api
from spacy_selective.serving.server.running import Server


class Client:
    def __init__(self, url):
        self.url, self.headers = url, {}

    def connection(self):
        return http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=30)

    def call(self, path, body=None, **headers):
        """GET, or POST if there is a body."""
        content = json.dumps(body) if isinstance(body, dict | list) else body
        headers = self.headers | {k.replace("_", "-"): v for k, v in headers.items()}
        with contextlib.closing(self.connection()) as connection:
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        parsed = json.loads(text) if "json" in response.headers["Content-Type"] else None
        return SimpleNamespace(status=response.status, text=text, json=parsed, raw=response)

    def score(self, *rows):
        rows = [{"text": row} if isinstance(row, str) else row for row in rows]
        response = self.call("/score", {"rows": rows})
        assert response.status == 200, response.text
        return response.json["results"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.call("/metrics").text)
        return sum(
            x.value
            for family in families
            for x in family.samples
            if x.name == f"spacy_selective_{name}" and labels.items() <= x.labels.items()
        )

    def await_queued(self, count):
        deadline = time.monotonic() + 20
        while self.metric("queued_requests") != count:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def fits(self, name, value):
        """Whether `value` has the schema of that name in the server's own document."""
        schema = self.call("/openapi.json").json | {"$ref": f"#/components/schemas/{name}"}
        return jsonschema_rs.Draft202012Validator(schema).is_valid(value)


def served(pipeline, **options):
    return serving(lambda: api.serve(pipeline, port=0, **options))


@contextlib.contextmanager
def serving(start):
    """Call `start` in a thread, and give a client of the server that it runs."""
    started, run = Future(), Server.run

    def noting(server, sockets):
        started.set_result(server)
        run(server, sockets)

    with ThreadPoolExecutor(1) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Server, "run", noting)
            ended = pool.submit(start)
            ended.add_done_callback(lambda _: started.done() or started.set_result(None))
            server = started.result() or ended.result()
        try:
            yield Client(server.url)
        finally:
            server.should_exit = True
            ended.result()


def nearly(value):
    return json.loads(json.dumps(value), parse_float=lambda x: pytest.approx(float(x), abs=1e-4))
