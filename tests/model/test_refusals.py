"""A model that we would not run as its own library does gets one message."""

import importlib.util
import shutil
import types

import peft
import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import constants, errors
from sentence_transformers import CrossEncoder

import spacy_selective as api
from spacy_selective import SelectiveError
from spacy_selective.model import hardware, location
from spacy_selective.model.classifier import declares_tags
from spacy_selective.model.inference import Backend
from spacy_selective.model.similarity import Similarity

from .. import tiny
from . import zoo
from .test_inference import load
from .test_parity import sentence_transformer

TANH = "torch.nn.modules.activation.Tanh"


def add_weights(folder, *names):
    file = folder / "model.safetensors"
    weights = {key: value.clone() for key, value in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(weights | {name: torch.ones(2) for name in names}, file)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"problem_type": "regression"}, "regressor with 3 outputs"),
        ({"sentence_transformers": {"activation_fn": TANH}}, "Tanh on each"),
        ({"sbert_ce_default_activation_function": TANH}, "Tanh on each"),
        ({"architectures": ["MeanPooledBert"]}, "MeanPooledBert, and would run as BertFor"),
        ({"architectures": ["BertForTokenClassification"]}, "does not label whole texts"),
        (
            {"auto_map": {"AutoModelForSequenceClassification": "a.B"}},
            "a.B.*trust_remote_code.*remove",
        ),
        ({"model_type": "own", "auto_map": {"AutoConfig": "a.C"}}, "a.C.*trust_remote_code"),
        ({"id2label": {1: "a", 2: "b", 3: "c"}}, "labels 1, 2, 3, but its outputs are 0 to 2"),
        ({"num_hidden_layers": 1}, "would not use: bert.encoder.layer.1"),
    ],
)
def test_a_config_that_says_otherwise(tmp_path, changes, message):
    zoo.edit(zoo.save(tmp_path) / "config.json", **changes)
    with pytest.raises(SelectiveError, match=message):
        load(tmp_path)


def test_unused_weights_are_refused_unless_they_are_leftovers(tmp_path):
    folder = zoo.save(tmp_path, "roberta")
    add_weights(folder, "roberta.pooler.dense.bias", "lm_head.bias", "cls.predictions.bias")
    load(folder)
    add_weights(folder, "gate.weight")
    with pytest.raises(SelectiveError, match=r"would not use: gate\.weight\."):
        load(folder)
    add_weights(folder, "roberta.encoder.layer.0.attention.self.query.lora_A.default.weight")
    with pytest.raises(SelectiveError, match="merge_and_unload"):
        load(folder)


def test_cross_encoders_that_do_more_than_prompt(tmp_path):
    base, folder = str(zoo.save(tmp_path / "base")), tmp_path / "own"
    CrossEncoder(base, activation_fn=torch.nn.Tanh()).save(str(folder), create_model_card=False)
    with pytest.raises(SelectiveError, match="Tanh on each"):
        load(folder)
    zoo.edit(folder / "sentence_bert_config.json", modality_config={"message": {}})
    (folder / "modules.json").write_text(
        '[{"type": "sentence_transformers.models.Transformer"}, {"type": "a.Dense"}]'
    )
    with pytest.raises(SelectiveError, match="uses a chat template, the module Dense"):
        load(folder)


def test_an_encoder_that_we_do_not_reproduce(tmp_path):
    folder = sentence_transformer(tmp_path / "own")
    shorter = {"text": {"max_length": 30}}
    zoo.edit(tmp_path / "own/sentence_bert_config.json", processing_kwargs=shorter)
    with pytest.raises(SelectiveError, match="do not reproduce"):
        Similarity.from_name(folder)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (peft.LoraConfig(), "no weights for classifier"),
        (peft.LoraConfig(task_type="TOKEN_CLS"), "does not label whole texts"),
        (peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2), "cannot be merged"),
    ],
)
def test_adapters_that_make_no_whole_classifier(tmp_path, encoder, config, message):
    zoo.adapt(zoo.Auto.from_pretrained(encoder), tmp_path, config)
    with pytest.raises(SelectiveError, match=message):
        load(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("t5", {"target_modules": ["embed_tokens", "q"]}),
        ("t5", {"target_modules": ["shared", "q"]}),
        ("bart", {"target_modules": ["embed_tokens", "q_proj"]}),
        ("bert", {"layer_replication": [(0, 2), (1, 2)]}),
        ("llama", {"layer_replication": [(0, 2), (1, 2)]}),
    ],
)
def test_adapters_of_shared_weights(tmp_path, kind, settings):
    base = zoo.Auto.from_pretrained(zoo.save(tmp_path / "base", kind))
    zoo.adapt(base, tmp_path / "own", peft.LoraConfig(task_type="SEQ_CLS", **settings))
    with pytest.raises(SelectiveError, match="merging changes its answers"):
        load(tmp_path / "own")


def with_tanh(folder):
    model = CrossEncoder(str(folder), activation_fn=torch.nn.Tanh())
    model.save(str(folder.with_name("changed")), create_model_card=False)
    return folder.with_name("changed")


def with_gate(folder):
    add_weights(folder, "gate.weight")
    return folder


@pytest.mark.parametrize(
    ("change", "message"), [(with_tanh, "Tanh on each"), (with_gate, "would not use: gate")]
)
def test_an_adapter_does_not_hide_what_its_base_does(tmp_path, change, message):
    base = zoo.Auto.from_pretrained(change(zoo.save(tmp_path / "base")))
    zoo.adapt(base, tmp_path / "own", peft.LoraConfig())
    with pytest.raises(SelectiveError, match=message):
        load(tmp_path / "own")


def test_an_adapter_without_its_base_or_peft(tmp_path, monkeypatch):
    zoo.adapter(tmp_path / "own")
    zoo.save(tmp_path / "base", intermediate_size=16)
    with pytest.raises(SelectiveError, match="cannot be merged"):
        load(tmp_path / "own")
    shutil.rmtree(tmp_path / "base")
    with pytest.raises(SelectiveError, match=r"is an adapter for .*There is no model folder"):
        load(tmp_path / "own")
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "peft" else find(n))
    with pytest.raises(SelectiveError, match=r"spacy-selective\[peft\]"):
        load(tmp_path / "own")


def test_a_tokenizer_that_outgrew_its_model(tmp_path):
    zoo.with_markers().save_pretrained(zoo.save(tmp_path))
    with pytest.raises(SelectiveError, match="failed on rows of 6 to 64 tokens"):
        load(tmp_path).infer(zoo.ROWS, Backend())


@pytest.mark.parametrize(
    ("cause", "message"),
    [
        (errors.GatedRepoError, "Ask for access at https://huggingface.co/some/model, then"),
        (errors.RevisionNotFoundError, "branches, tags or commits"),
        (errors.RepositoryNotFoundError, "Check the name"),
    ],
)
def test_the_hubs_refusals(monkeypatch, cause, message):
    def refuse(*args, **options):
        raise OSError("No.") from cause.__new__(cause)

    monkeypatch.setattr(location, "_hub_answers", lambda: True)
    monkeypatch.setattr(transformers.utils, "cached_file", refuse)
    with pytest.raises(SelectiveError, match=message):
        load("some/model@v1")


def test_a_revision_is_pinned(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository, hashes = tmp_path / "models--some--model", {}
    (repository / "refs").mkdir(parents=True)
    for seed, revision in enumerate(["main", "v1"]):
        commit = str(seed) * 40
        (repository / "refs" / revision).write_text(commit)
        folder = tiny.save_model(repository / "snapshots" / commit, seed=seed)
        hashes[revision] = load(folder).fingerprint
    names = ("some/model", "some/model@v1", f"some/model@{commit}")
    assert [load(name).fingerprint for name in names] == [hashes[x] for x in ("main", "v1", "v1")]
    with pytest.raises(SelectiveError, match="cannot be reached"):
        load("some/model@v2")
    assert load(shutil.copytree(folder, tmp_path / "a@b")).fingerprint == hashes["v1"]


def test_a_gpu_that_torch_cannot_use(calibrated, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "get_current_ops", lambda: types.SimpleNamespace(name="cupy"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SelectiveError, match=r"^spaCy is set to a GPU, which torch"):
        api.evaluate(calibrated, tiny.pairs(5), tmp_path / "report")


def test_a_saved_config_cannot_vouch_for_the_code_of_an_encoder(nli, tmp_path):
    encoder = tiny.save_model(tmp_path / "encoder", labels=None)
    zoo.edit(tmp_path / "encoder/config.json", auto_map={"AutoModel": "own.Model"})
    tiny.blank_with(nli, trust_remote_code=True, sts_model=encoder).to_disk(tmp_path / "saved")
    with pytest.raises(SelectiveError, match="has an auto_map"):
        rows = [row | {"label": tiny.NLI[at % 3]} for at, row in enumerate(tiny.pairs(9))]
        api.annotate(tmp_path / "saved", rows, tmp_path / "a.jsonl")


def test_a_sigmoid_on_each_output_makes_them_tags(tmp_path):
    base, folder = str(zoo.save(tmp_path / "base")), tmp_path / "own"
    CrossEncoder(base, activation_fn=torch.nn.Sigmoid()).save(str(folder), create_model_card=False)
    assert declares_tags(str(folder))
    assert load(folder).multi_label
    assert not declares_tags(base)
    with pytest.raises(SelectiveError, match=r"is a multi-label model. Pass multi_label=True"):
        tiny.blank_with(folder, multi_label=False)("a ||| b")
