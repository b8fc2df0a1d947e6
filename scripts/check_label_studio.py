"""The review loop through a real Label Studio, and `serve` as its backend.

scripts/loopback-only python scripts/check_label_studio.py PATH/TO/label-studio
"""

import contextlib
import json
import os
import random
import re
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
from xml.sax.saxutils import quoteattr

import spacy
from environments import ROOT
from spacy.training import Example

import spacy_selective as api

PORT = 8765
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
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
    # As docs/serving.md says, for a backend on the same machine, and the webhook that it gets.
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
}


@contextlib.contextmanager
def server(program: str, folder: Path) -> Iterator[Call]:
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("Run this through scripts/loopback-only, as `make test-label-studio` does.")
    token, settings = secrets.token_hex(20), {f"LABEL_STUDIO_{k}": v for k, v in QUIET.items()}
    login = ["--username", "check@example.invalid", "--password", token, "--user-token", token]
    place = ["--internal-host", "127.0.0.1", "--port", str(PORT), "--data-dir", str(folder)]

    def call(path: str, body: Any = None, *, refused: bool = False) -> bytes:
        headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{PORT}/{path}", content, headers)
        try:
            with OPENER.open(request, timeout=300) as response:
                assert not refused, path
                return response.read()
        except urllib.error.HTTPError as error:
            if refused:
                return error.read()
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
    # A third of the test spans would be unfamiliar, which leaves too few answers to certify.
    api.calibrate(folder / "rules", gold, folder / "entities", spans="ents", unfamiliar=0)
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


@contextlib.contextmanager
def backend(pipeline: Path, key: str) -> Iterator[str]:
    command = [sys.executable, "-m", "spacy_selective", "serve", str(pipeline), "--port", "0"]
    environment = os.environ | {"SPACY_SELECTIVE_API_KEY": key}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(x[0] for line in process.stderr if (x := re.search(r"http://\S+\d", line)))
        finally:
            process.terminate()
    assert process.returncode == 0


def prefill(call: Call, pipeline: Path, texts: list[str], control: str, key: str) -> None:
    """Tasks in a project of the user's own making must get our answers, and sort by our score."""
    nlp = spacy.load(pipeline)
    judge, expected = (
        nlp.pipeline[-1][1].judge,
        dict(zip(texts, api.score(nlp, texts), strict=True)),
    )
    options = "".join(f"<{control[:-1]} value={quoteattr(x)}/>" for x in judge.source.labels)
    form = f'<View><Text name="shown" value="$body"/><{control} name="ours" toName="shown">'
    settings = {
        "title": f"{pipeline.name} live",
        "label_config": f"{form}{options}</{control}></View>",
    }
    project = json.loads(call("api/projects", settings))["id"]
    call(f"api/projects/{project}/import", [{"body": text} for text in expected])
    with backend(pipeline, key) as url:
        # Label Studio sorts only by those predictions whose version is the model's title.
        info = urllib.request.Request(f"{url}/info", headers={"Authorization": f"Bearer {key}"})
        with OPENER.open(info) as response:
            model = {"project": project, "title": json.load(response)["model_version"], "url": url}
        if key:
            model |= {"auth_method": "BASIC_AUTH", "basic_auth_user": "any"}
            assert b"401" in call("api/ml/", model | {"basic_auth_pass": "wrong"}, refused=True)
            model |= {"basic_auth_pass": key}
        assert json.loads(call("api/ml/", model))["state"] == "CO"
        every = {"selectedItems": {"all": True, "excluded": []}}
        for _ in range(2):  # The second time, it knows our version and asks for nothing.
            call(f"api/dm/actions?id=retrieve_tasks_predictions&project={project}", every)
    order = {"project": project, "data": {"ordering": ["tasks:predictions_score"]}}
    view = json.loads(call("api/dm/views/", order))["id"]
    listing = f"api/tasks?project={project}&view={view}&fields=all&page_size={len(texts)}"
    tasks, scores = json.loads(call(listing))["tasks"], []
    assert len(tasks) == len(expected)
    for task in tasks:
        (prediction,), record = task["predictions"], expected[task["data"]["body"]]
        verdicts = [x for x in record.get("spans", [record]) if x["calibrated_conf"] is not None]
        found = [
            (x["value"].get("start"), *x["value"][control.lower()]) for x in prediction["result"]
        ]
        assert found == [(x.get("start"), x.get("label") or x["predicted"]) for x in verdicts]
        if verdicts:
            assert abs(prediction["score"] - min(x["calibrated_conf"] for x in verdicts)) < 1e-4
            scores.append(prediction["score"])
    assert scores == sorted(scores) and len(set(scores)) > 10
    print(f"{pipeline.name}, backend: {len(tasks)} tasks prefilled, and {len(scores)} sorted")


def main(program: str) -> None:
    warnings.simplefilter("ignore", api.SelectiveWarning)
    with (
        tempfile.TemporaryDirectory() as temporary,
        server(program, folder := Path(temporary)) as call,
    ):
        labels, (spans, sentences) = router(folder), rules(folder)
        loop(call, labels, tickets(1000, 2), audit=200, risk=0.1)
        loop(call, spans, sentences, audit=60, risk=0.4)
        prefill(call, labels, [x["text"] for x in tickets(150, 3)], "Choices", secrets.token_hex())
        prefill(call, spans, [x["text"] for x in sentences], "Labels", key="")


if __name__ == "__main__":
    main(sys.argv[1])
