"""`serve` under 32 clients that send one row each, and its memory over 100,000 requests.

    python benchmarks/serving.py speed DATA WORK [--rows N] [--rounds N]
    python benchmarks/serving.py memory DATA WORK [--rows N]

The pipelines are the trained encoder and the `textcat` of `cascades.py`. The clients run on the
same cores as the server. Every answer is compared with what `score` gives for its row.
"""

import argparse
import asyncio
import contextlib
import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import spacy
import uvicorn
from fastapi import FastAPI

import spacy_selective as api

CLIENTS = 32
PIPE, OURS, PLAIN = "`nlp.pipe`", "`serve`", "FastAPI around `score`"
Server = tuple[psutil.Process, int]


class Run(NamedTuple):
    rows_a_second: float
    cpu_a_row: float
    latencies: Sequence[float] = ()


def plain(pipeline: str) -> None:
    """What one would write without `serve`. FastAPI calls it from a pool of threads."""
    nlp, app = spacy.load(pipeline), FastAPI()

    @app.post("/score")
    def score(body: dict[str, Any]) -> dict[str, Any]:
        records = api.score(nlp, body["rows"])
        return {"results": [row | x for row, x in zip(body["rows"], records, strict=True)]}

    listener = socket.socket(proto=socket.IPPROTO_TCP)  # Or asyncio leaves Nagle's algorithm on.
    listener.bind(("127.0.0.1", 0))
    listener.listen(1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


@contextlib.contextmanager
def started(name: str, pipeline: Path) -> Iterator[Server]:
    ours = ["-m", "spacy_selective", "serve", str(pipeline), "--port", "0"]
    command = [sys.executable, *(ours if name == OURS else [__file__, "plain", str(pipeline)])]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            found = next(filter(None, (re.search(r"\.1:(\d+)", line) for line in process.stderr)))
            yield psutil.Process(process.pid), int(found[1])
        finally:
            process.terminate()


def load(
    port: int, texts: Sequence[str], take: Callable[[int, bytes], None]
) -> tuple[float, list[float]]:
    """Send each text as a request, and `take` its number and response. Return the times."""
    bodies = (json.dumps({"rows": [{"id": n, "text": x}]}).encode() for n, x in enumerate(texts))
    head = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    waiting = enumerate([head + b"Content-Length: %d\r\n\r\n%s" % (len(x), x) for x in bodies])
    latencies = []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, request in waiting:
            sent = time.perf_counter()
            writer.write(request)
            header = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", header)[1]))
            latencies.append(time.perf_counter() - sent)
            assert header.startswith(b"HTTP/1.1 200"), body
            take(number, body)
        writer.close()

    async def clients() -> None:
        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    began = time.perf_counter()
    asyncio.run(clients())
    return time.perf_counter() - began, latencies


def mismatches(bodies: dict[int, bytes], records: Sequence[dict[str, Any]], first: int = 0) -> int:
    """Count the responses that are missing, or differ from the `records` of their requests."""

    def is_right(number: int, record: dict[str, Any]) -> bool:
        (found,) = json.loads(bodies[number])["results"]
        gaps = (abs(found[name] - record[name]) for name in ("calibrated_conf", "maxprob"))
        return (found["id"], found["predicted"]) == (number, record["predicted"]) and max(
            gaps
        ) < 1e-3

    return sum(n not in bodies or not is_right(n, x) for n, x in enumerate(records, first))


def over_http(server: Server, texts: Sequence[str], records: Sequence[dict[str, Any]]) -> Run:
    (process, port), bodies = server, dict[int, bytes]()
    before = sum(process.cpu_times()[:2])
    seconds, latencies = load(port, texts, bodies.__setitem__)
    cpu = sum(process.cpu_times()[:2]) - before
    assert not mismatches(bodies, records[: len(texts)])
    return Run(len(texts) / seconds, cpu / len(texts), latencies)


def piped(nlp: spacy.Language, texts: Sequence[str]) -> Run:
    for signal in nlp.pipeline[-1][1].judge.signals:  # So that no round profits from the last.
        signal.forget()
    began, before = time.perf_counter(), time.process_time()
    count = len([doc._.calibrated_conf for doc in nlp.pipe(texts)])
    return Run(count / (time.perf_counter() - began), (time.process_time() - before) / count)


def speed(pipeline: Path, texts: Sequence[str], rounds: int) -> list[list[str]]:
    nlp, runs = spacy.load(pipeline), {name: list[Run]() for name in (PIPE, OURS, PLAIN)}
    records = api.score(nlp, texts)
    with started(OURS, pipeline) as ours, started(PLAIN, pipeline) as theirs:
        for server in (ours, theirs):
            over_http(server, texts[: 2 * CLIENTS], records)
        for _ in range(rounds):
            runs[PIPE].append(piped(nlp, texts))
            runs[OURS].append(over_http(ours, texts, records))
            runs[PLAIN].append(over_http(theirs, texts[: len(texts) // 2], records))
    rates, lines = {k: np.array([x.rows_a_second for x in v]) for k, v in runs.items()}, []
    for name, found in runs.items():
        ratios = (rates[name] / rates[other] for other in (PIPE, PLAIN))
        waits = np.concatenate([x.latencies for x in found]) * 1000
        lines.append(
            [
                f"{pipeline.name}, {name}",
                f"{np.median(rates[name]):.0f}",
                *(f"{np.median(x):.2f} ({x.min():.2f} to {x.max():.2f})" for x in ratios),
                f"{1000 * np.median([x.cpu_a_row for x in found]):.2f}",
                *(f"{np.percentile(waits, q):.0f}" if len(waits) else "" for q in (50, 95, 99)),
            ]
        )
    return lines


def memory(pipeline: Path, texts: Sequence[str], count: int) -> list[list[str]]:
    """Each request has two words that no other has, which spaCy would keep."""
    texts = [f"{texts[n % len(texts)]} ref{n}a no{n}b" for n in range(count)]
    bodies, sizes = dict[int, bytes](), dict[int, float]()
    with started(OURS, pipeline) as (process, port):

        def take(number: int, body: bytes) -> None:
            bodies[number] = body
            if len(bodies) % (count // 10) == 0:
                sizes[len(bodies)] = process.memory_info().rss / 2**20

        load(port, texts, take)
    nlp, step = spacy.load(pipeline), 5000
    starts = range(0, count, step)
    wrong = sum(mismatches(bodies, api.score(nlp, texts[n : n + step]), n) for n in starts)
    print(f"{wrong} of {count:,} requests were lost, or answered with another result.\n")
    return [[f"{done:,}", f"{size:.1f}"] for done, size in sizes.items()]


def main() -> None:
    from cascades import banking_stages  # The plain server does without these.
    from classifiers import banking_rows
    from common import processor, show

    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=["speed", "memory"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    words, _, encoder = banking_stages(given.data / "banking77", given.work)
    texts = [row["text"] for row in banking_rows(given.data / "banking77")[2]]
    np.random.default_rng(0).shuffle(texts)
    print(processor(), end="\n\n")
    if given.part == "memory":
        show(["Requests", "Resident MiB"], memory(words, texts, given.rows or 100_000))
        return
    header = ["Contender", "Rows a second", f"Times {PIPE}", "Times the wrapper", "CPU ms a row"]
    lines = (
        x for y in (encoder, words) for x in speed(y, texts[: given.rows or 1600], given.rounds)
    )
    show([*header, "p50 ms", "p95 ms", "p99 ms"], [*lines])


if __name__ == "__main__":
    plain(sys.argv[2]) if sys.argv[1:2] == ["plain"] else main()
