"""The review loop through a real Label Studio: tasks in, answers by its API, exports back.

scripts/loopback-only python scripts/check_label_studio.py PATH/TO/label-studio
"""

import contextlib
import json
import os
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import spacy
from environments import ROOT
from spacy.training import Example

import spacy_selective as api

PORT = 8765
Call = Callable[..., bytes]
TOPICS = {
    "billing": "invoice charge refund fee card paid price",
    "shipping": "parcel courier late box tracking lost arrive",
    "R&D <login>": "password locked account code reset email sign",
}
QUIET = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "ENABLE_LEGACY_API_TOKEN": "true",
}


@contextlib.contextmanager
def server(program: str, folder: Path) -> Iterator[Call]:
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("Run this through scripts/loopback-only, as `make test-label-studio` does.")
    token, settings = secrets.token_hex(20), {f"LABEL_STUDIO_{k}": v for k, v in QUIET.items()}
    login = ["--username", "check@example.invalid", "--password", token, "--user-token", token]
    place = ["--internal-host", "127.0.0.1", "--port", str(PORT), "--data-dir", str(folder)]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(path: str, body: Any = None) -> bytes:
        headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{PORT}/{path}", content, headers)
        try:
            with opener.open(request, timeout=300) as response:
                return response.read()
        except urllib.error.HTTPError as error:
            sys.exit(f"{path}: {error.code} {error.read()[:2000]!r}")

    with (log := folder / "server.log").open("w") as stream:
        command = [program, "start", "--no-browser", *login, *place]
        process = subprocess.Popen(
            command, env=os.environ | QUIET | settings, stdout=stream, stderr=stream
        )
    try:
        for _ in range(600):
            with contextlib.suppress(OSError):
                call("health")
                break
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(1)
        print("Label Studio", json.loads(call("api/version"))["release"])
        yield call
    finally:
        process.terminate()
        process.wait()


def tickets(count: int, seed: int) -> list[dict[str, Any]]:
    rng, every = random.Random(seed), " ".join(TOPICS.values()).split()
    return [
        {
            "text": " ".join(
                [*rng.choices(TOPICS[label].split(), k=2), *rng.choices(every, k=3), f"#{at}"]
            ),
            "label": label,
        }
        for at, label in enumerate(rng.choices(list(TOPICS), k=count))
    ]


def router(folder: Path) -> Path:
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat")
    examples = [
        Example.from_dict(
            nlp.make_doc(row["text"]), {"cats": {x: x == row["label"] for x in TOPICS}}
        )
        for row in tickets(600, 0)
    ]
    optimizer = nlp.initialize(lambda: examples)
    for batch in spacy.util.minibatch(examples * 3, 32):
        nlp.update(batch, sgd=optimizer)
    nlp.to_disk(folder / "model")
    return api.calibrate(
        folder / "model", tickets(400, 1), folder / "router", sts_model="none"
    ).output


def rules(folder: Path) -> tuple[Path, list[dict[str, Any]]]:
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns(
        json.loads((ROOT / "assets/patterns.json").read_text("utf-8"))
    )
    nlp.to_disk(folder / "rules")
    gold, test = (ROOT / f"assets/entities_{part}.jsonl" for part in ("dev", "test"))
    api.calibrate(folder / "rules", gold, folder / "entities", spans="ents")
    return folder / "entities", [*map(json.loads, test.read_text("utf-8").splitlines())]


def result_for(row: dict[str, Any]) -> list[dict[str, Any]]:
    if "label" in row:
        kind, values = "choices", [{"choices": [row["label"]]}]
    else:
        kind, text = "labels", row["text"]
        values = [
            {
                "start": s["start"],
                "end": s["end"],
                "text": text[s["start"] : s["end"]],
                "labels": [s["label"]],
            }
            for s in row["spans"]
        ]
    return [
        {"from_name": "label", "to_name": "text", "type": kind, "value": value} for value in values
    ]


def loop(call: Call, pipeline: Path, rows: list[dict[str, Any]], audit: int, risk: float) -> None:
    """Every export must give what the same audit rows give as a plain file."""
    folder, gold = pipeline.with_name(f"{pipeline.name}-loop"), {row["text"]: row for row in rows}
    traffic = [{"text": row["text"]} for row in rows]
    tasks, form = api.review(
        pipeline, traffic, folder / "tasks.json", audit=audit, uncertain=15
    ).files
    settings = {"title": pipeline.name, "label_config": form.read_text("utf-8")}
    project = f"api/projects/{json.loads(call('api/projects', settings))['id']}"
    written = json.loads(tasks.read_text("utf-8"))
    imported = json.loads(call(f"{project}/import?return_task_ids=true", written))
    assert imported["task_count"] == imported["prediction_count"] == len(written), imported
    audited = []
    for at, (number, task) in enumerate(zip(imported["task_ids"][:-5], written, strict=False)):
        row, path = gold[task["data"]["text"]], f"api/tasks/{number}/annotations"
        if at % 10 == 0:  # The model's own answer is outvoted, and a skip counts for nothing.
            call(path, {"result": task["predictions"][0]["result"]})
            call(path, {"result": [], "was_cancelled": True})
            call(path, {"result": result_for(row)})
        call(path, {"result": result_for(row)})
        audited += [row] * (task["data"]["selective_sample"] == "audit")
    expected = api.evaluate(pipeline, audited, folder / "report")["pooled"]
    for kind, suffix in (("JSON", "json"), ("JSON_MIN", "json"), ("CSV", "csv"), ("TSV", "tsv")):
        for everything in ("false", "true"):
            export = folder / f"{kind}-{everything}" / f"export.{suffix}"
            export.parent.mkdir()
            export.write_bytes(
                call(f"{project}/export?exportType={kind}&download_all_tasks={everything}")
            )
            found = api.evaluate(pipeline, export, folder / "report")["pooled"]
            for name in ("rows", "accuracy", "coverage", "risk"):
                assert found[name] == expected[name], (export, name, found[name], expected[name])
            result = api.threshold(pipeline, export, output=export.parent / "out", max_risk=risk)
            assert result.certified, export
        print(f"{pipeline.name}, {kind}: {found['rows']} judged, and {risk:.0%} certified")
    assert not api.monitor(pipeline, traffic, folder / "monitor", reviewed=export)["risk"]["gaps"]


def main(program: str) -> None:
    warnings.simplefilter("ignore", api.SelectiveWarning)
    with (
        tempfile.TemporaryDirectory() as temporary,
        server(program, folder := Path(temporary)) as call,
    ):
        loop(call, router(folder), tickets(1000, 2), audit=200, risk=0.1)
        loop(call, *rules(folder), audit=60, risk=0.4)


if __name__ == "__main__":
    main(sys.argv[1])
