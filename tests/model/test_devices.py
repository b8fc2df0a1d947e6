"""Choosing a GPU, and what a certificate in half precision is worth on another device.

No test needs a GPU: torch's answers and the module's device are replaced.
"""

import json
import types
import warnings
from dataclasses import replace

import pytest
import spacy
import torch

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core.stored import from_state, to_state
from spacy_selective.core.versions import current_annotation_header
from spacy_selective.model import hardware, inference
from spacy_selective.model.inference import Backend
from spacy_selective.serving.setup import set_up

from .. import tiny

KINDS = ("selective_classifier", "selective_zero_shot", "selective_spans")


@pytest.fixture(autouse=True)
def no_choice_yet(monkeypatch):
    monkeypatch.setattr(hardware, "_wants_gpu", None)
    monkeypatch.setattr(hardware, "prefer_gpu", lambda: False)
    monkeypatch.setattr(hardware, "gpu_is_available", lambda: False)
    monkeypatch.setattr(inference, "has_native_bfloat16", lambda device: True)


@pytest.fixture
def moves(monkeypatch):
    """A machine with a GPU and no CuPy. Gives the kind of device that each module was sent to."""
    found = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, to: found.append(to.type) or module)
    return found


def run_on(monkeypatch, kind):
    on, module = Backend.on, types.SimpleNamespace(device=torch.device(kind))
    monkeypatch.setattr(Backend, "on", lambda self, _, *rest: on(self, module, *rest))


def calibrate(kind, nli, folder, precision):
    options = {"precision": precision, "force": True, "method": "maxprob"}
    if kind == "selective_spans":
        tagger = tiny.save_model(folder / "tagger", labels=("O", "B-PER", "I-PER"))
        options |= {"spans": "ents", "method": "logistic"}
        nlp = spacy.blank("en")
        nlp.add_pipe("selective_token_classifier", config={"model_name": tagger})
        rows = [
            {"text": doc.text, "spans": [[e.start_char, e.end_char, "PER"] for e in doc.ents[::2]]}
            for doc in nlp.pipe(row["text"] for row in tiny.texts(80))
        ]
        api.calibrate(tagger, rows, folder / "out", **options)
    elif kind == "selective_zero_shot":
        api.calibrate(nli, tiny.texts(80), folder / "out", zero_shot="it is {}", **options)
    else:
        model = tiny.save_model(folder / "model", labels=("same", "different"))
        api.calibrate(model, tiny.pairs(80), folder / "out", **options)
    return spacy.load(folder / "out").get_pipe(kind).judge


@pytest.mark.parametrize("kind", KINDS)
def test_half_precision_is_tied_to_its_device(kind, nli, tmp_path, monkeypatch):
    # Not every processor has bfloat16, so float32 stands in.
    build = inference.ModelRunner.__init__
    monkeypatch.setattr(
        inference.ModelRunner, "__init__", lambda *given: build(*given[:-1], Backend())
    )
    judge = calibrate(kind, nli, tmp_path, "bfloat16")
    assert judge.departures() == []
    on_cpu = judge.source.header()
    with monkeypatch.context() as patch:
        run_on(patch, "cuda")
        (change,) = judge.departures()
        assert change.endswith(("bfloat16 runs on cuda, not cpu", "has device = cuda"))
        assert judge.source.changes_since(on_gpu := judge.source.header()).differences == []
    assert judge.source.changes_since(on_gpu).differences
    assert not judge.source.changes_since(on_cpu).differences

    # Where no device was stored, bfloat16 counts as a CPU's.
    if kind == "selective_spans":
        stored = json.loads(json.dumps(on_cpu.source.upstream.components))
        del stored["selective_token_classifier"]["device"]
        stamp = replace(on_cpu.source, upstream=replace(on_cpu.source.upstream, components=stored))
        line = {"format_version": 2, "header": to_state(replace(on_cpu, source=stamp))}
        stamp = from_state(current_annotation_header(line, ())["header"]).source
    else:
        stamp = replace(on_cpu.source, device=None)
    assert not judge.source.changes_since(replace(on_cpu, source=stamp)).differences
    run_on(monkeypatch, "cuda")
    assert judge.source.changes_since(replace(on_cpu, source=stamp)).differences


def test_float32_moves_between_devices(nlp, monkeypatch):
    run_on(monkeypatch, "cuda")
    assert nlp.get_pipe(KINDS[0]).judge.departures() == []


def test_float16_without_a_stored_device_counts_as_a_gpus():
    assert Backend("torch", "float16") == Backend("torch", "float16", "cuda")
    assert Backend("torch", "float16") != Backend("torch", "float16", "mps")


def test_a_gpu_needs_no_cupy(calibrated, moves):
    set_up([], gpu=True)
    spacy.load(calibrated)
    assert moves[-1] == "cuda"


def test_a_gpu_that_prefer_gpu_cannot_reach_is_pointed_out(calibrated, moves):
    with pytest.warns(SelectiveWarning, match=r"torch sees a GPU.*use_gpu\(\)"):
        spacy.load(calibrated)
    set_up([], gpu=False)
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        spacy.load(calibrated)
    assert set(moves) == {"cpu"}


def test_components_that_stay_on_the_cpu_are_named(moves):
    nlp = spacy.blank("en")
    textcat = nlp.add_pipe("textcat")
    textcat.add_label("a"), textcat.add_label("b")
    nlp.initialize()
    source = nlp.add_pipe("selective_cats").judge.source
    hardware.use_gpu()
    with pytest.warns(SelectiveWarning, match="runs textcat on the CPU"):
        source.header()


def test_a_missing_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SelectiveError, match="finds no GPU"):
        hardware.use_gpu()
    assert not hardware.only_torch_uses_gpu()
