"""Our probabilities equal those of the model's own library."""

import shutil

import numpy as np
import peft
import pytest
import spacy
import torch
import transformers
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, models, pre_tokenizers

from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.model.inference import Backend
from spacy_selective.model.location import TRUST_VARIABLE
from spacy_selective.model.similarity import Similarity

from .. import tiny
from . import zoo
from .test_inference import load

NAME = "selective_classifier"
ENCODERS = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert", "electra", "albert")
NEWER_ENCODERS = ("deberta", "deberta-v2", "mpnet", "modernbert", "roformer")
MISLED_BY_PADDING = ("xlnet", "convbert", "fnet", "mobilebert", "nystromformer")
DECODERS = ("gpt2", "llama", "qwen3", "opt", "bloom")
CASES = [
    *((zoo.stock, kind) for kind in (*ENCODERS, *NEWER_ENCODERS, *MISLED_BY_PADDING, *DECODERS)),
    *((zoo.stock, kind) for kind in ("bart", "t5")),
    *((zoo.left_padded, kind) for kind in ("xlnet", "gpt2")),
    *((zoo.no_model_max_length, kind) for kind in ("longformer", "data2vec-text", "roberta")),
    *((zoo.tuples, kind) for kind in ("bert", "electra", "t5")),
    *((zoo.markers, kind) for kind in ("bert", "gpt2")),
    *((zoo.adapter, kind) for kind in ("bert", "roberta", "distilbert", "llama")),
    (zoo.adapter_with_new_tokens, "bert"),
    (zoo.adapter_beside_weights, "bert"),
    *((zoo.adapter_with_biases, kind) for kind in ("bert", "roberta")),
    (zoo.adapter_of_norms, "bert"),
    (zoo.adapter_on_tagger, "bert"),
    (zoo.adapter_by_transformers, "bert"),
    (zoo.adapter_on_cross_encoder, "bert"),
    (zoo.ordinary_padding, "gpt2"),
    (zoo.idle_settings, "bert"),
    (zoo.inherited_auto_map, "phi3"),
    (zoo.no_pad_token, "llama"),
    (zoo.sparse_attention, "big_bird"),
    (zoo.own_code, "bert"),
    (zoo.cross_encoder, "bert"),
    (zoo.reranker, "bert"),
]


def probabilities(nlp):
    return [list(row.cats.values()) for row in nlp.get_pipe(NAME).score_pairs(zoo.ROWS)]


@pytest.mark.filterwarnings("error:The fast path", "ignore::UserWarning:peft")
@pytest.mark.parametrize(("build", "kind"), CASES)
def test_probabilities_equal_the_librarys_before_and_after_saving(
    tmp_path, monkeypatch, build, kind
):
    expected = build(tmp_path / "source/model", kind)
    assert np.ptp(expected, axis=0).max() > 1e-3, "The model must tell the rows apart."
    nlp = tiny.blank_with(
        tmp_path / "source/model", on_truncation="score", trust_remote_code=build is zoo.own_code
    )
    np.testing.assert_allclose(probabilities(nlp), expected, atol=1e-5)
    nlp.to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "source")
    if build is zoo.own_code:
        monkeypatch.setenv(TRUST_VARIABLE, "1")
    np.testing.assert_allclose(probabilities(spacy.load(tmp_path / "saved")), expected, atol=1e-5)


def test_trust_runs_no_code_that_a_stock_class_does_without(tmp_path):
    expected = zoo.inherited_auto_map(tmp_path, "phi3")
    nlp = tiny.blank_with(tmp_path, on_truncation="score", trust_remote_code=True)
    np.testing.assert_allclose(probabilities(nlp), expected, atol=1e-5)


def test_a_stored_max_length_that_counts_unusable_positions_still_loads(tmp_path):
    zoo.no_model_max_length(tmp_path, "longformer")
    assert load(tmp_path, max_length=66).encoder.max_length == 65


@pytest.mark.parametrize("backend", [Backend(), Backend("onnx"), Backend("onnx", "int8")], ids=str)
def test_a_fast_path_that_differs_from_the_model_is_not_used(nli, backend):
    classifier = load(nli)
    classifier.module.bert.encoder.layer[0].intermediate.intermediate_act_fn = torch.nn.Tanh()
    with pytest.warns(SelectiveWarning, match="fast path gives other values"):
        logits = torch.tensor(classifier.infer(zoo.ROWS, backend).logits)
    expected = zoo.one_by_one(lambda: classifier.module, nli)
    np.testing.assert_allclose(logits.softmax(1), expected, atol=1e-5)
    with pytest.warns(SelectiveWarning, match="fast path gives other values"):
        assert classifier._trainable_architecture is None


def test_training_does_not_pad_a_model_that_padding_misleads(tmp_path):
    expected = zoo.stock(tmp_path, "xlnet", dropout=0.0, summary_last_dropout=0.0)
    loss = load(tmp_path).backprop(zoo.ROWS, np.zeros(len(zoo.ROWS), dtype=int))
    assert loss == pytest.approx(-np.log(expected[:, 0]).mean(), abs=1e-5)


@pytest.mark.parametrize(("kind", "token"), [("electra", 0), ("xlnet", -1), ("gpt2", -1)])
def test_probes_read_a_token_that_has_seen_the_text(tmp_path, kind, token):
    classifier = load(zoo.save(tmp_path, kind))
    assert classifier.probe_token == token
    states = classifier.infer(zoo.ROWS, Backend(), [1], token).states
    inputs = classifier.tokenizer(*zoo.ROWS[-1], return_tensors="pt")
    expected = classifier.module(**inputs, output_hidden_states=True).hidden_states[1][0, token]
    np.testing.assert_allclose(states[-1, 0], expected.detach(), atol=1e-4)


def unigram():
    core = Tokenizer(models.Unigram([(word, -1.0) for word in tiny.VOCAB], 1))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, sep_token="[SEP]")
    tokenizer.add_tokens(["<e1>"], special_tokens=True)
    return tokenizer


def written_in_python():
    return transformers.ByT5Tokenizer(extra_ids=0, additional_special_tokens=["<e1>"])


@pytest.mark.parametrize("make", [zoo.with_markers, unigram, written_in_python])
def test_one_text_keeps_its_marker_and_has_its_separator_escaped(tmp_path, make):
    tokenizer = make()
    separator = tokenizer.sep_token or tokenizer.eos_token
    encoder = load(zoo.save(tmp_path, tokenizer=tokenizer)).encoder
    plain, row = encoder.encode([("w1",), (f"w1 {separator} <e1> w2",)])
    structure, marker = tokenizer.convert_tokens_to_ids([separator, "<e1>"])
    assert (row.ids.count(structure), row.ids.count(marker)) == (plain.ids.count(structure), 1)


def sentence_transformer(folder, kind="bert", pooling=None, **settings):
    base = folder.with_name("base")
    SentenceTransformer(str(zoo.save(base, kind)), **settings).save(
        str(folder), create_model_card=False
    )
    zoo.edit(folder / "1_Pooling/config.json", **(pooling or {}))
    return str(folder)


def with_adapter(folder):
    pytest.importorskip("transformers", "5.6")  # In 5.3 the library itself loses this adapter.
    model = SentenceTransformer(tiny.save_model(folder.with_name("base"), labels=None))
    model.add_adapter(peft.LoraConfig(target_modules=["query", "value"], r=2))
    zoo.randomise((name, weight) for name, weight in model.named_parameters() if "lora" in name)
    model.save(str(folder), create_model_card=False)
    return str(folder)


def with_lower_case(folder):
    """A cased tokenizer, with a marker that lowering the text would hide."""
    vocab = {word: index for index, word in enumerate(tiny.VOCAB)}
    tokenizer = transformers.BertTokenizer(vocab=vocab, do_lower_case=False, model_max_length=64)
    tokenizer.add_tokens(["[E1]"], special_tokens=True)
    base = zoo.save(folder.with_name("base"), tokenizer=tokenizer)
    SentenceTransformer(str(base)).save(str(folder), create_model_card=False)
    zoo.edit(folder / "sentence_bert_config.json", do_lower_case=True)
    return str(folder)


def with_own_code(folder):
    sentence_transformer(folder)
    (folder / "narrow.py").write_text(
        "from transformers import BertModel\n"
        "class Narrow(BertModel):\n"
        "    def forward(self, input_ids, **inputs):\n"
        "        return super().forward(input_ids // 2, **inputs)\n"
    )
    zoo.edit(folder / "config.json", auto_map={"AutoModel": "narrow.Narrow"})
    with pytest.raises(SelectiveError, match="trust_remote_code"):
        Similarity.from_name(str(folder))
    return str(folder)


PROMPT = {"prompts": {"own": "maybe w9 "}, "default_prompt_name": "own"}


@pytest.mark.filterwarnings("error:The fast path")
@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (sentence_transformer, PROMPT),
        (sentence_transformer, {"truncate_dim": 8}),
        (sentence_transformer, {"pooling": {"include_prompt": False}, **PROMPT}),
        (sentence_transformer, {"pooling": {"pooling_mode": "cls"}, "kind": "mpnet"}),
        (sentence_transformer, {"kind": "convbert"}),
        (sentence_transformer, {"kind": "t5"}),
        (with_adapter, {}),
        (with_lower_case, {}),
        (with_own_code, {}),
    ],
)
def test_sts_equals_the_librarys_before_and_after_saving(tmp_path, build, settings):
    folder, trust = build(tmp_path / "source/model", **settings), build is with_own_code
    model = SentenceTransformer(folder, trust_remote_code=trust)
    rows = [*zoo.ROWS, ("W1 [E1] w2", "w3")]
    a, b = (
        model.encode(list(side), batch_size=1, normalize_embeddings=True)
        for side in zip(*rows, strict=True)
    )
    sts = Similarity.from_name(folder, trust)
    sts.save(tmp_path / "saved")
    shutil.rmtree(tmp_path / "source")
    saved = Similarity.load(tmp_path / "saved", trust)
    assert saved.fingerprint == sts.fingerprint
    for encoder in (sts, saved):
        ours = (encoder.embed(side, Backend(), whole=False) for side in zip(*rows, strict=True))
        np.testing.assert_allclose(np.multiply(*ours).sum(1), (a * b).sum(1), atol=1e-5)
