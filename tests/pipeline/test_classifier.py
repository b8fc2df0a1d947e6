import importlib.util
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import spacy
from spacy.cli.evaluate import evaluate as spacy_evaluate
from spacy.cli.train import train as spacy_train
from spacy.tokens import DocBin
from spacy.training import Example

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning, accepted, make_pair
from spacy_selective.model.similarity import Similarity
from spacy_selective.tasks.extensions import DOC_ATTRIBUTES

from .. import tiny

NAME = "selective_classifier"
ROWS = tiny.sides(tiny.pairs(20, seed=5))
TEXTS = [" ||| ".join(row) for row in ROWS]


def confidences(nlp, **options):
    return [doc._.calibrated_conf for doc in nlp.pipe(TEXTS, **options)]


def same(values):
    return pytest.approx(values, abs=1e-5)


def with_config(folder, **settings):
    return spacy.load(folder, config={"components": {NAME: settings}})


def test_an_uncalibrated_model_uses_maxprob_and_says_so_once(nli):
    nlp = tiny.blank_with(nli)
    with pytest.warns(SelectiveWarning, match="no calibrator") as caught:
        docs = list(nlp.pipe(TEXTS, batch_size=2))
    assert len(caught) == 1
    for doc in docs:
        assert tuple(doc.cats) == tiny.NLI
        assert doc._.maxprob == doc.cats[doc._.predicted] == max(doc.cats.values())
        assert (doc._.calibrated_conf, doc._.abstain) == (None, doc._.maxprob <= 0.8)


@pytest.mark.parametrize("batch_size", [1, 2, 64])
def test_call_pipe_and_score_pairs_agree(nlp, batch_size):
    texts = [*TEXTS[:3], "", "w1 |||  ", *TEXTS[3:]]
    docs = list(nlp.pipe(texts, batch_size=batch_size))
    assert [doc._.selective[NAME] for doc in docs] == [
        same(nlp(t)._.selective[NAME]) for t in texts
    ]
    assert [(d._.abstain, d._.abstain_reason, d._.maxprob) for d in docs[3:5]] == [
        (True, "no_pair", None),
        (True, "empty", None),
    ]
    records = nlp.get_pipe(NAME).score_pairs([(nlp.make_doc(a)[:], b) for a, b in ROWS])
    assert (
        [r.calibrated_conf for r in records]
        == [r["calibrated_conf"] for r in records]
        == same(confidences(nlp))
    )


def test_accepted(nlp):
    docs = list(nlp.pipe(make_pair(nlp, a, b) for a, b in ROWS))
    expected = [doc for doc in docs if doc._.calibrated_conf > 0.8 and doc._.predicted == "same"]
    assert 0 < len(expected) < len(list(accepted(docs))) < len(docs)
    assert list(accepted(docs, label="same")) == expected
    with pytest.raises(SelectiveError, match="no selective component"):
        list(accepted([nlp.make_doc("a")]))


def test_threads_agree(calibrated, nlp):
    fresh = spacy.load(calibrated)
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda size: confidences(fresh, batch_size=size), [1, 2, 3, 20] * 2)
        )
    assert results == [same(confidences(nlp))] * 8


def test_new_processes_fork_spawn_and_docbin(calibrated, nlp, tmp_path, monkeypatch):
    DocBin(store_user_data=True, docs=nlp.pipe(TEXTS)).to_disk(tmp_path / "docs.spacy")
    script = f"""
import json, multiprocessing, sys, spacy
from spacy.tokens import DocBin
if __name__ == "__main__":
    docs = DocBin().from_disk("docs.spacy").get_docs(spacy.blank("en").vocab)
    results = [[doc._.calibrated_conf for doc in docs]]
    assert "spacy_selective.model" not in sys.modules
    for method, runtime in [("fork", "torch"), ("fork", "onnx"), ("spawn", "torch")]:
        nlp = spacy.load({str(calibrated)!r}, config={{"components.{NAME}.runtime": runtime}})
        nlp({TEXTS[0]!r})
        multiprocessing.set_start_method(method, force=True)
        docs = nlp.pipe({TEXTS!r}, n_process=2, batch_size=5)
        results.append([doc._.calibrated_conf for doc in docs])
    assert "sentence_transformers" not in sys.modules
    print(json.dumps(results))
"""
    (tmp_path / "script.py").write_text(script)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # With one thread, no fork could hang.
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [same(confidences(nlp))] * 4


def test_values_are_plain_json(nlp):
    doc = nlp(make_pair(nlp, *ROWS[0]))
    values = json.loads(json.dumps(doc.to_json([*DOC_ATTRIBUTES, "selective"])))["_"]
    assert values.pop("selective") == {NAME: values} == doc._.selective
    assert {type(value) for value in doc._.selective[NAME].values()} <= {
        str,
        float,
        bool,
        type(None),
    }


def test_two_pipelines_are_independent(calibrated):
    loose, strict = (with_config(calibrated, threshold=value) for value in (0.2, 0.9))
    for a, b in zip(loose.pipe(TEXTS), strict.pipe(TEXTS), strict=True):
        assert (a._.abstain, b._.abstain) == (
            a._.calibrated_conf <= 0.2,
            a._.calibrated_conf <= 0.9,
        )
    assert loose.get_pipe(NAME).operating_point["overall"]["chosen_by"] == "config"


def test_bytes_and_sourcing_carry_everything(nlp, monkeypatch, tmp_path):
    monkeypatch.delattr(Similarity, "from_name")
    restored = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    host = tiny.ruler_pipeline()
    host.add_pipe(NAME, name="pairs", source=nlp)
    host.to_disk(tmp_path)
    nlp.get_pipe(NAME).name = NAME
    loaded = spacy.load(tmp_path)
    assert confidences(restored) == confidences(loaded) == same(confidences(nlp))
    doc = loaded("Acme ||| w1")
    assert ([ent.text for ent in doc.ents], list(doc._.selective)) == (["Acme"], ["pairs"])


def test_a_pipeline_holds_no_pickle_and_no_text(calibrated, trained):
    text = tiny.read_jsonl(trained / "heldout.jsonl")[0]["text_a"].encode()
    files = [file for file in (calibrated / NAME).rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".safetensors"}
    assert not any(text in file.read_bytes() for file in files)


def test_truncation_can_abstain_and_other_settings_are_noticed(calibrated):
    with pytest.warns(SelectiveWarning, match="max_length is 8, not 64"):
        doc = with_config(calibrated, on_truncation="abstain", max_length=8)(TEXTS[0])
    assert (doc._.truncated, doc._.abstain, doc._.abstain_reason) == (True, True, "truncated")
    assert doc._.predicted in ("same", "different")


@pytest.mark.parametrize(
    "setting", ["inputs", "truncation", "on_truncation", "runtime", "precision"]
)
def test_a_wrong_setting_is_refused(nli, setting):
    with pytest.raises(SelectiveError, match="cannot be 'other'"):
        tiny.blank_with(nli, **{setting: "other"})


def test_a_missing_run_time_falls_back_and_says_so(calibrated, nlp, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: None if n == "onnxruntime" else find(n, *a)
    )
    with pytest.warns(SelectiveWarning, match="runs on torch float32, not on onnx int8"):
        moved = with_config(calibrated, runtime="onnx", precision="int8")
    assert confidences(moved) == same(confidences(nlp))


@pytest.mark.parametrize(("part", "labels"), [("model", ("different", "same")), ("sts", None)])
def test_other_weights_are_refused(calibrated, tmp_path, part, labels):
    copy = shutil.copytree(calibrated, tmp_path / "copy")
    tiny.save_model(copy / NAME / part, labels=labels, seed=9)
    with pytest.raises(SelectiveError, match="fitted for other weights"):
        spacy.load(copy)


def test_further_training_drops_the_selector(calibrated):
    nlp = spacy.load(calibrated)
    before = nlp(TEXTS[0]).cats["same"]
    example = Example.from_dict(nlp.make_doc(TEXTS[0]), {"cats": {"same": 1, "different": 0}})
    with pytest.warns(SelectiveWarning, match="drops its selector"):
        nlp.update([example], sgd=nlp.resume_training())
    assert nlp(TEXTS[0])._.calibrated_conf is None
    assert nlp(TEXTS[0]).cats["same"] > before


def test_spacys_own_train_and_evaluate(encoder, tmp_path):
    for name, rows in (("train", tiny.pairs(600)), ("dev", tiny.pairs(100, seed=1))):
        api.convert(rows, tmp_path / f"{name}.spacy")
    overrides = {f"paths.{name}": str(tmp_path / f"{name}.spacy") for name in ("train", "dev")}
    overrides |= {f"components.{NAME}.model_name": encoder, "training.optimizer.learn_rate": 0.003}
    spacy_train(
        Path(__file__).parents[2] / "configs/spacy-train.cfg", tmp_path / "out", overrides=overrides
    )
    model = tmp_path / "out/model-last"
    scores = spacy_evaluate(str(model), tmp_path / "dev.spacy", tmp_path / "scores.json")
    ours = api.evaluate(model, tmp_path / "dev.spacy", tmp_path / "report")["pooled"]
    assert scores["selective_accuracy"] > 0.6
    np.testing.assert_allclose(
        [scores[f"selective_{name}"] for name in ("accuracy", "coverage", "aurc")],
        [ours["accuracy"], ours["coverage"], ours["calibrator"]["aurc"]],
        atol=2e-3,
    )


def test_a_saved_config_cannot_vouch_for_its_own_code(nli, tmp_path):
    tiny.blank_with(nli, trust_remote_code=True).to_disk(tmp_path)
    model, proof = tmp_path / NAME / "model", tmp_path / "ran"
    (model / "own.py").write_text(f"open({str(proof)!r}, 'w')")
    (model / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.C"}}')
    with pytest.raises(SelectiveError, match="SPACY_SELECTIVE_TRUST_REMOTE_CODE=1"):
        spacy.load(tmp_path)
    assert not proof.exists()
