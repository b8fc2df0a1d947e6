"""Run by `make test-ray`, in a network namespace that has only loopback."""

import os
import signal
import socket

import pandas as pd
import pytest
import spacy

import spacy_selective as api
from spacy_selective.core import progress
from spacy_selective.serving import setup

from .. import tiny
from ..kinds import recorded

pytestmark = pytest.mark.ray

# A feature function is the one place where a user's code runs inside a worker.
CODE = """
import os, signal, time, pathlib, spacy

@spacy.registry.misc("tests.worker")
def worker(a, b):
    folder = pathlib.Path({folder!r})
    if os.getpid() != {driver} and not (folder / str(os.getpid())).exists():
        (folder / str(os.getpid())).touch()
        for _ in range(300):  # Until the second worker has a chunk too.
            if len(list(folder.iterdir())) > 1:
                break
            time.sleep(0.1)
    if a == "fatal" and os.getpid() != {driver} and not (folder / "killed").exists():
        (folder / "killed").touch()
        os.kill(os.getpid(), {kill})
    return len(a)
"""


@pytest.fixture(autouse=True)
def loopback_only():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


def test_two_workers_equal_the_local_engine_though_one_is_killed(
    cli, trained, encoder, tmp_path, monkeypatch
):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 50)
    (workers := tmp_path / "workers").mkdir()
    code = tmp_path / "code.py"
    code.write_text(CODE.format(folder=str(workers), driver=os.getpid(), kill=int(signal.SIGKILL)))
    pipeline, options = (
        tmp_path / "pipeline",
        ["--code", code, "--feature", "tests.worker", "--sts-model", encoder],
    )
    cli(
        "calibrate",
        trained,
        trained / "heldout.jsonl",
        "-o",
        pipeline,
        "--method",
        "stacked",
        *options,
    )
    rows = [row | {"id": n} for n, row in enumerate(tiny.pairs(1000, seed=7))]
    rows[600]["text_a"], rows[3]["text_b"] = "fatal", ""
    data = tiny.write_jsonl(tmp_path / "rows.jsonl", rows)
    cli("apply", pipeline, data, "-o", tmp_path / "local.jsonl")
    cli("apply", pipeline, data, "-o", tmp_path / "ray.parquet", "--engine", "ray", "--workers", 2)
    setup.imported_code.clear()
    assert (workers / "killed").exists()
    assert len(os.listdir(workers)) >= 3
    local, remote = (
        pd.DataFrame(tiny.read_jsonl(tmp_path / "local.jsonl")),
        pd.read_parquet(tmp_path / "ray.parquet"),
    )
    pd.testing.assert_frame_equal(
        local.drop(columns="cats"), remote.drop(columns="cats"), atol=1e-5
    )


def test_a_ray_dataset_from_parquet_and_a_cluster_by_address(cli, calibrated, nlp, tmp_path):
    import ray
    from ray.cluster_utils import Cluster

    rows = [row | {"id": n} for n, row in enumerate(tiny.pairs(200, seed=7))]
    pd.DataFrame(rows).to_parquet(tmp_path / "rows.parquet")
    records = nlp.get_pipe("selective_classifier").score_pairs(tiny.sides(rows))
    expected = pytest.approx([record.calibrated_conf for record in records], abs=1e-5)
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 2, "include_dashboard": False}
    )
    try:
        out = tmp_path / "out.jsonl"
        cli(
            "apply",
            calibrated,
            tmp_path / "rows.parquet",
            "-o",
            out,
            "--engine",
            "ray",
            "--address",
            cluster.address,
        )
        assert [row["calibrated_conf"] for row in tiny.read_jsonl(out)] == expected
        ray.init(cluster.address)
        api.score_dataset(
            ray.data.read_parquet(tmp_path / "rows.parquet"), calibrated
        ).write_parquet(tmp_path / "out")
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert list(pd.read_parquet(tmp_path / "out").sort_values("id")["calibrated_conf"]) == expected


WORD_LIST = """
import spacy
from spacy.tokens import Span

class WordList:
    words = ()

    def __call__(self, doc):
        found = [Span(doc, t.i, t.i + 1, "PERSON") for t in doc if t.text in self.words]
        doc.set_ents(found, default="unmodified")
        return doc

    def to_disk(self, path, exclude=()):
        path.write_text(" ".join(self.words))

    def from_disk(self, path, exclude=()):
        self.words = path.read_text().split()
        return self

spacy.Language.factory("tests_word_list", func=lambda nlp, name: WordList())
"""


def test_workers_get_string_patterns_and_components_that_only_save_to_disk(tmp_path):
    (code := tmp_path / "word_list.py").write_text(WORD_LIST)
    setup.set_up([code], gpu=False)
    nlp = tiny.ruler_pipeline()
    nlp.add_pipe("tests_word_list").words = ["Bob"]
    nlp.to_disk(tmp_path / "model")
    api.calibrate(tmp_path / "model", tiny.gold_spans(60), out := tmp_path / "out", spans="ents")
    rows = [{"text": row["text"]} for row in tiny.gold_spans(20, start=100)]
    api.apply(out, rows, tmp_path / "local.jsonl")
    try:
        api.apply(out, rows, tmp_path / "ray.jsonl", engine="ray", workers=1)
    finally:
        setup.imported_code.clear()
    found = tiny.read_jsonl(tmp_path / "ray.jsonl")
    assert [span["text"] for span in found[0]["spans"]] == ["Acme", "Apple", "Ada", "Bob", "Monday"]
    assert found == tiny.read_jsonl(tmp_path / "local.jsonl")


@pytest.fixture(scope="module")
def ray():
    """One cluster for the tests from here on. Those above need a process that has none."""
    import ray

    ray.init("local", num_cpus=2, include_dashboard=False)
    yield ray
    ray.shutdown()


def test_a_token_classifier_masks_a_ray_dataset(ray, tmp_path, monkeypatch):
    model, out = tiny.save_model(tmp_path / "model", labels=tiny.IOB, seed=1), tmp_path / "out"
    texts = [row["text"] for row in tiny.texts(150)]
    gold = [{"text": text, "spans": [[0, text.index(" "), "ORG"]]} for text in texts]
    monkeypatch.setattr("spacy_selective.promises.mask._MOST_MASKED", 1)  # Its tags are random.
    api.calibrate(model, gold, out, spans="ents", min_recall=0.2)
    items = [{"id": at, "text": text} for at, text in enumerate(texts)]
    rows = api.score_dataset(ray.data.from_items(items, override_num_blocks=1), out).take_all()
    assert {tuple(row) for row in rows} == {("id", "redacted", "mask")}
    found = {row["id"]: row["redacted"] for row in rows}
    assert found == dict(enumerate(map(api.redact, spacy.load(out).pipe(texts))))


def test_documents_are_redacted_with_placeholders(ray, rules, tmp_path):
    pipeline, letters, clean = tmp_path / "masking", tmp_path / "letters", tmp_path / "clean"
    gold = [{"text": f"Ada is in room {n}", "spans": [[0, 3, "PERSON"]]} for n in range(40)]
    api.calibrate(rules, gold, pipeline, spans="ents", method="precision", min_recall=0.9)
    letters.mkdir()
    (letters / "a.txt").write_bytes(b"Ada\r\n\r\nAcme met Ada")
    api.apply(pipeline, letters, clean, placeholders=True, engine="ray", workers=1)
    assert (clean / "a.txt").read_bytes() == b"[PERSON_1]\r\n\r\n[ORG_1] met [PERSON_1]"


def test_match_gives_the_local_engines_pairs(ray, calibrated, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "CHUNK_ROWS", 50)
    texts = [{"text": text} for pair in tiny.sides(tiny.pairs(30, seed=7)) for text in pair]
    for engine in ("local", "ray"):
        api.match(calibrated, texts, tmp_path / f"{engine}.jsonl", as_label="same", engine=engine)
    local, far = (
        pd.read_json(tmp_path / f"{engine}.jsonl", lines=True) for engine in ("local", "ray")
    )
    assert len(local) > 100
    pd.testing.assert_frame_equal(local.drop(columns="cats"), far.drop(columns="cats"), atol=1e-5)


def test_workers_get_an_annotators_columns(ray, tmp_path):
    rows, out = recorded(tiny.texts(60), seed=0), tmp_path / "out"
    api.calibrate("column:gpt", rows, out, score_column="sure", method="maxprob")
    rows = [row | {"text": "w1", "id": n} for n, row in enumerate(rows)]
    expected = [record["calibrated_conf"] for record in api.score(spacy.load(out), rows)]
    api.apply(out, rows, tmp_path / "ray.jsonl", engine="ray", workers=1)
    dataset = ray.data.from_items(rows, override_num_blocks=1)
    scored = api.score_dataset(dataset, out, workers=1).take_all()
    for found in (tiny.read_jsonl(tmp_path / "ray.jsonl"), sorted(scored, key=lambda x: x["id"])):
        assert [row["calibrated_conf"] for row in found] == expected
    assert len(set(expected)) > 10


def test_a_student_on_the_workers_stands_in_for_a_column_that_is_missing(ray, tmp_path):
    def logged(count, seed):
        some = tiny.texts(count, seed)
        return [row | {"gpt": "same" if "yes" in row["text"] else "different"} for row in some]

    options = {"sts_model": "none", "method": "maxprob", "threshold": 0.5}
    api.calibrate("column:gpt", logged(100, 0), tmp_path / "gpt", **options)
    out = api.distill(tmp_path / "gpt", logged(400, 1), tmp_path / "out", max_changed=0.05).output
    rows = [row | {"id": n} for n, row in enumerate(logged(40, 2))]
    rows[0]["text"] = "x"
    api.apply(out, rows, tmp_path / "local.jsonl")
    api.apply(out, rows, tmp_path / "ray.jsonl", engine="ray", workers=1)
    items = [{"id": row["id"], "text": row["text"]} for row in rows]
    bare = api.score_dataset(ray.data.from_items(items, override_num_blocks=1), out).take_all()
    local = tiny.read_jsonl(tmp_path / "local.jsonl")
    assert local == tiny.read_jsonl(tmp_path / "ray.jsonl")
    assert {x["stage"] for x in local} == {1, 2}
    expected = {x["id"]: x["predicted"] if x["stage"] == 1 else None for x in local}
    assert {x["id"]: x["predicted"] for x in bare} == expected
