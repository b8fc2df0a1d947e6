"""A server on loopback that speaks OpenAI's protocol, with each fault that real ones have."""

import contextlib
import json
import math
import random
import re
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spacy_selective.sources.llm import server

KEY = "sk-test-4711-secret"
LABELS = ("different", "same")


def opinion(text, weights=0):
    """Its label and probability. It follows the cue words of `tiny.texts`, and else guesses."""
    rng = random.Random(zlib.crc32(f"{weights} {text}".encode()))
    cue = {"yes": "same", "no": "different"}.get(text.split()[0])
    return (cue, rng.uniform(0.8, 1)) if cue else (rng.choice(LABELS), rng.uniform(0.5, 0.9))


@dataclass
class Mock:
    """Its fields can be changed while it runs."""

    url: str = ""
    weights: int = 0
    name: str = "mock-2024"
    noise: float = 0.0
    """The share of replies that are drawn anew."""
    logprobs: str = "given"
    """Or `ignored`, or `rejected`."""
    reasons: bool = False
    """Whether it thinks first, and rejects a temperature."""
    rambles: bool = False
    """Whether it writes a label only when it is forced to."""
    fail: object = None
    """Takes the request's text, and may return a status and a body to send in place of a reply."""
    requests: list = field(default_factory=list)
    rng: random.Random = field(default_factory=lambda: random.Random(0))

    @property
    def texts(self):
        return [text for text, _ in self.requests]

    def respond(self, body, key):
        text = " ".join(
            re.findall(r"<text\w*>\n(.*?)\n</text", body["messages"][-1]["content"], re.S)
        )
        self.requests.append((text, body))
        if key != f"Bearer {KEY}":
            return 401, {"error": {"message": f"Incorrect API key provided: {key}"}}
        if not body["model"].startswith("mock"):
            return 404, {"error": {"message": f"No such model for {key}"}}
        if failure := self.fail and self.fail(text):
            return failure
        if (self.logprobs == "rejected" and "logprobs" in body) or (
            self.reasons and "temperature" in body
        ):
            return 400, {"error": {"message": "Unsupported parameter"}}
        is_noise = self.rng.random() < self.noise
        label, p = opinion(text, self.rng.random() if is_noise else self.weights)
        other = LABELS[LABELS.index(label) - 1]
        top = [{"token": x, "logprob": math.log(q)} for x, q in ((label, p), (other, 1 - p))]
        choice = {"message": {"content": "<think>same?</think>\n" * self.reasons + label}}
        tokens = [top[0] | {"top_logprobs": top}]
        if self.rambles:
            before, after = ('{"label": "', '"}') if "response_format" in body else ("Not ", "!")
            choice["message"]["content"] = before + label + after
            tokens = [{"token": before, "logprob": -3}, *tokens, {"token": after, "logprob": -1}]
        if self.logprobs == "given" and body.get("logprobs"):
            choice["logprobs"] = {"content": tokens}
        usage = {"prompt_tokens": 10, "completion_tokens": 1}
        return 200, {"model": self.name, "choices": [choice], "usage": usage}


@contextlib.contextmanager
def serving(cache):
    """Yield a running mock, with its address, its key and the folder `cache` in the environment."""
    mock = Mock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = mock.respond(body, self.headers["Authorization"])
            if status is None:
                self.close_connection = True
                return
            content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            headers = {"Content-Length": len(content), "Content-Type": "application/json"}
            for name, value in {**headers, "retry-after-ms": 1, "Location": "/v2"}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as http, pytest.MonkeyPatch.context() as patch:
        mock.url = f"http://127.0.0.1:{http.server_port}/v1"
        patch.setenv("OPENAI_BASE_URL", mock.url)
        patch.setenv("OPENAI_API_KEY", KEY)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("SPACY_SELECTIVE_CACHE", str(cache))
        patch.setattr(server, "RETRIES", 1)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield mock
        finally:
            http.shutdown()
