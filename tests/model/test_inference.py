import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.model import onnx_runtime, packed, similarity
from spacy_selective.model.architecture import recognise
from spacy_selective.model.classifier import Classifier, LoadOptions
from spacy_selective.model.hardware import has_native_bfloat16, has_onednn_int8
from spacy_selective.model.inference import Backend

from .. import tiny

ROWS = tiny.sides(tiny.pairs(150))
FAST = ["bert", "roberta", "distilbert"]


def load(folder, **options):
    return Classifier.load(str(folder), LoadOptions(**options))


def reference(folder, rows, **options):
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    batch = AutoTokenizer.from_pretrained(folder)(
        *map(list, zip(*rows, strict=True)), padding=True, return_tensors="pt", **options
    )
    return model, model(**batch, output_hidden_states=True)


@pytest.mark.parametrize(
    ("kind", "runtime"),
    [
        *((kind, runtime) for kind in FAST for runtime in ("torch", "onnx")),
        ("electra", "torch"),
        ("bart", "torch"),
    ],
)
def test_logits_and_states_equal_the_models_own(tmp_path, kind, runtime):
    folder = tiny.save_model(tmp_path / "a", kind)
    load(folder).save(tmp_path / "b")
    classifier, expected = load(tmp_path / "b"), reference(folder, ROWS)[1]
    result = classifier.infer(ROWS, Backend(runtime), [1, 2])
    hidden = expected.get("hidden_states") or expected.encoder_hidden_states
    assert (recognise(classifier.module) is not None) == (kind in FAST)
    np.testing.assert_allclose(result.logits, expected.logits.detach(), atol=2e-4)
    np.testing.assert_allclose(result.states[:, 1], hidden[2][:, 0].detach(), atol=2e-4)


def test_the_fast_path_without_onednn(nli, monkeypatch):
    monkeypatch.setattr(packed, "has_onednn", lambda: False)
    expected = reference(nli, ROWS)[1].logits.detach()
    np.testing.assert_allclose(load(nli).infer(ROWS, Backend()).logits, expected, atol=2e-4)


@pytest.mark.parametrize("vnni", [True, False])
def test_int8_is_close_and_does_not_depend_on_the_batch(nli, monkeypatch, vnni):
    native = onnx_runtime.has_vnni()
    monkeypatch.setattr(onnx_runtime, "has_vnni", lambda: vnni and native)
    classifier, int8 = load(nli), Backend("onnx", "int8")
    exact, lower = classifier.infer(ROWS, Backend()).logits, classifier.infer(ROWS, int8).logits
    assert 1e-4 < np.abs(exact - lower).mean() < 0.1
    np.testing.assert_allclose(classifier.infer(ROWS[:1], int8).logits, lower[:1], atol=1e-4)


@pytest.mark.skipif(not has_onednn_int8(), reason="needs an x86 processor")
@pytest.mark.parametrize("kind", FAST)
def test_torchs_int8_is_close_and_does_not_depend_on_the_batch(tmp_path, kind):
    classifier, int8 = load(tiny.save_model(tmp_path, kind)), Backend("torch", "int8")
    exact, lower = classifier.infer(ROWS, Backend()).logits, classifier.infer(ROWS, int8).logits
    assert 1e-4 < np.abs(exact - lower).mean() < 0.15 * exact.std()
    alone = np.concatenate([classifier.infer([row], int8).logits for row in ROWS[:20]])
    np.testing.assert_allclose(alone, lower[:20], atol=1e-4)


@pytest.mark.parametrize("kind", [*FAST, "electra"])
def test_gradients_equal_plain_torchs(tmp_path, kind):
    folder, gold = tiny.save_model(tmp_path, kind), np.arange(len(ROWS)) % 3
    names = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")
    tiny.save_model(tmp_path, kind, **dict.fromkeys((*names, "seq_classif_dropout"), 0.0))
    (model, output), classifier = reference(folder, ROWS), load(folder)
    loss = torch.nn.functional.cross_entropy(output.logits, torch.tensor(gold))
    loss.backward()
    assert classifier.backprop(ROWS, gold) == pytest.approx(loss.item(), abs=1e-4)
    for ours, theirs in zip(classifier.module.parameters(), model.parameters(), strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad, atol=2e-4)


@pytest.mark.parametrize("truncation", ["longest_first", "only_first"])
def test_a_long_first_text_keeps_the_second(nli, truncation):
    rows = [("w1 w2 w3 " * 300, "yes w4"), ("w1", "w2")]
    result = load(nli, truncation=truncation).infer(rows, Backend())
    expected = reference(nli, rows, truncation=truncation)[1].logits.detach()
    np.testing.assert_allclose(result.logits, expected, atol=2e-4)
    assert result.truncated.tolist() == [True, False]


def test_a_side_that_cannot_be_spared_is_cut_too(nli):
    (row,) = load(nli, truncation="only_first").encoder.encode([("w1", "w2 " * 100)])
    assert (len(row.ids), row.truncated) == (64, True)


def test_a_literal_special_token_is_text(nli):
    (row,) = load(nli).encoder.encode([("w1 [SEP] w2", "w3")])
    assert row.ids.count(tiny.VOCAB.index("[SEP]")) == 2


def test_one_logit_is_the_log_odds_of_label_1(tmp_path):
    folder = tiny.save_model(tmp_path, labels=["LABEL_0"], problem_type="regression")
    with pytest.warns(SelectiveWarning, match="regressor"):
        classifier = load(folder)
    z = reference(folder, ROWS)[1].logits.detach().numpy()
    assert classifier.outputs == ("0", "1")
    np.testing.assert_allclose(classifier.infer(ROWS, Backend()).logits, np.c_[0 * z, z], atol=2e-4)


@pytest.mark.parametrize("runtime", ["torch", "onnx"])
def test_sts_equals_sentence_transformers_with_a_bounded_cache(tmp_path, monkeypatch, runtime):
    monkeypatch.setattr(similarity, "_CACHED_TEXTS", 50)
    folder = tiny.save_model(tmp_path / "a", labels=None)
    model = SentenceTransformer(folder)
    a, b = (model.encode(list(side), normalize_embeddings=True) for side in zip(*ROWS, strict=True))
    similarity.Similarity.from_name(folder).save(tmp_path / "b")
    sts = similarity.Similarity.load(tmp_path / "b")
    for _ in range(2):
        ours = (sts.embed(side, Backend(runtime), whole=False) for side in zip(*ROWS, strict=True))
        np.testing.assert_allclose(np.multiply(*ours).sum(1), (a * b).sum(1), atol=1e-5)
    assert len(sts._cache) == 50


def test_unusable_models_get_one_message(tmp_path, encoder, nli):
    for name, options, message in [
        (encoder, {}, "not a fine-tuned classifier"),
        (tmp_path, {}, "no config.json"),
        (tmp_path / "gone", {}, "no model folder"),
        ("nobody/nothing", {}, "cannot be reached"),
        (nli, {"max_length": 500}, "5 to 64 tokens"),
    ]:
        with pytest.raises(SelectiveError, match=message):
            load(name, **options)


def test_a_models_own_code_does_not_run(tmp_path):
    proof = tmp_path / "ran"
    (tmp_path / "own.py").write_text(f"open({str(proof)!r}, 'w')")
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C"}}'
    )
    with pytest.raises(SelectiveError, match="trust_remote_code"):
        load(tmp_path)
    assert not proof.exists()


@pytest.mark.skipif(not has_native_bfloat16(torch.device("cpu")), reason="needs bfloat16")
def test_bfloat16_off_the_fast_path_does_not_depend_on_the_batch(tmp_path):
    classifier, half = load(tiny.save_model(tmp_path, "electra")), Backend("torch", "bfloat16")
    alone = np.concatenate([classifier.infer([row], half).logits for row in ROWS])
    np.testing.assert_allclose(alone, classifier.infer(ROWS, half).logits, atol=1e-4)
