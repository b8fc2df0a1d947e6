import hashlib
import http.server
import json
import threading
import zipfile
from dataclasses import replace
from functools import partial

import pytest

from spacy_selective import SelectiveError
from spacy_selective.paper import experiment, sets, stress
from spacy_selective.paper.results import verdict

from .. import tiny

pytestmark = pytest.mark.usefixtures("in_full")


@pytest.fixture
def owners(tmp_path, monkeypatch):
    """Small stand-ins for the public sets, in their owners' forms, on a server on loopback."""
    site = tmp_path / "site"
    site.mkdir()
    for seed, file in enumerate(sets.FILES.values()):
        rows = [
            (r["text_a"], r["text_b"], int(r["label"] == "same")) for r in tiny.pairs(250, seed)
        ]
        if file.name.endswith(".jsonl"):
            names = ("contradiction", "entailment")
            lines = [
                json.dumps({"sentence1": a, "sentence2": b, "gold_label": names[x]})
                for a, b, x in rows
            ]
        else:
            header = (
                "question1\tquestion2\tis_duplicate"
                if "QQP" in file.name
                else "#1 String\t#2 String\tQuality"
            )
            lines = [header, *(f"{a}\t{b}\t{x}" for a, b, x in rows)]
        path = site / file.download.url.rpartition("/")[2]
        if path.suffix == ".zip":
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(file.name, "\n".join(lines))
        else:
            path.write_text("\n".join(lines))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        for name, file in sets.FILES.items():
            path = site / file.download.url.rpartition("/")[2]
            url = f"http://127.0.0.1:{server.server_port}/{path.name}"
            download = sets.Download(url, hashlib.sha256(path.read_bytes()).hexdigest())
            monkeypatch.setitem(sets.FILES, name, replace(file, download=download))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield site
        server.shutdown()


@pytest.mark.parametrize(("fault", "message"), [("changed", "wrong checksum"), ("gone", "404")])
def test_a_bad_download_is_refused_and_leaves_nothing(owners, tmp_path, fault, message):
    file = owners / "QQP-clean.zip"
    file.write_text("other") if fault == "changed" else file.unlink()
    with pytest.raises(SelectiveError, match=message):
        sets.locate("QQP", tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize(
    ("task", "columns"), [("dd", ["MRPC", "QQP"]), ("nli", ["MNLI both", "Stress competence"])]
)
def test_an_experiment_downloads_runs_and_is_reused(
    cli, owners, config, encoder, tmp_path, monkeypatch, task, columns
):
    monkeypatch.setattr(experiment, "annotate", partial(experiment.annotate, sts_model=encoder))
    original = tmp_path / "data/Stress Tests/Numerical_Reasoning/quant.jsonl"
    original.parent.mkdir(parents=True)
    tiny.write_jsonl(original, [row | {"label": "entailment"} for row in tiny.pairs(30, seed=20)])
    out = tmp_path / "out"
    command = ["paper", task, "--data", tmp_path / "data", "-o", out, "--config", config]
    command += ["--heldout-rows", 100, "--test-rows", 60]
    cli(*command)
    first = (out / "table.md").read_text()
    results = json.loads((out / "results.json").read_text())
    assert set(columns) <= set(results["columns"])
    assert {"Calib T", "Calib C", "forest as1", "forest as3", "auto"} <= set(
        results["columns"][columns[0]]["gains"]
    )
    assert (out / "figure1.png").read_bytes().startswith(b"\x89PNG")
    for name in ("train", "annotate", "_score", "_calib_t"):
        monkeypatch.setattr(
            experiment, name, lambda *_, **__: pytest.fail("a stored step ran again")
        )
    cli(*command)
    assert (out / "table.md").read_text() == first


def test_the_rebuilt_stress_tests(tmp_path):
    wordnet = tmp_path / "wordnet"
    wordnet.mkdir()
    (wordnet / "data.adj").write_text(
        "01 00 a 01 warm 0 001 ! 02 a 0101 | x\n02 00 a 01 cool(a) 0 001 ! 01 a 0101 | y\n"
    )
    (wordnet / "index.adj").write_text("  licence\nwarm a 1 1 ! 1 0 01\n")
    for name in ("data.noun", "index.noun"):
        (wordnet / name).touch()
    row = {"text_a": "It is June.", "text_b": "It is warm. ", "label": "neutral"}
    tests = {name: rows[0] for name, rows in stress.rebuild([row], tmp_path).items()}
    assert tests["negation"] == row | {"text_b": "It is warm and false is not true."}
    assert tests["word overlap"]["text_b"] == "It is warm and true is true."
    assert tests["length mismatch"]["text_a"] == "It is June" + " and true is true" * 5 + "."
    assert tests["spelling error"]["text_b"].split()[2] in ("awrm.", "wram.", "wamr.")
    assert list(tests["antonym"].values()) == ["It is warm. ", "It is cool. ", "contradiction"]


def test_an_interval_that_holds_zero_is_inconclusive():
    verdicts = [verdict({"gain_interval": spread}) for spread in [(1, 2), (-1, 2), (-2, -1), None]]
    assert verdicts == ["holds", "inconclusive", "fails", "inconclusive"]
