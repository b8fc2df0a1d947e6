"""The default way to train: a regression on the frozen encoder, and then fine-tuning."""

import numpy as np
import pytest
import spacy
import torch
import transformers
from sklearn.linear_model import LogisticRegression

import spacy_selective as api
from spacy_selective.model.classifier import Classifier, LoadOptions
from spacy_selective.model.head import head_weights
from spacy_selective.model.inference import Backend
from spacy_selective.training.config import read_config
from spacy_selective.training.head_first import best_epoch
from spacy_selective.training.objectives import OneLabel, Tags
from spacy_selective.training.regression import Regression, logits_of

from .. import tiny, topics
from ..model import zoo

MODEL = "selective_classifier/model"
TEXTS = topics.texts(topics.rows(12, seed=5))


def centred_units(vectors):
    vectors = vectors - vectors.mean(axis=1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "first token"])
def test_the_head_reads_the_embedding_that_the_encoder_was_trained_for(tmp_path, kind):
    is_mean = kind != "first token"
    folder = tiny.save_model(tmp_path, kind if is_mean else "bert", labels=None, spread=0.1)
    if not is_mean:
        (tmp_path / "modules.json").write_text('[{"path": ".", "type": "models.Pooling"}]')
        settings = (tmp_path / "config.json").read_text().replace("{", '{"pooling_mode": "cls",', 1)
        (tmp_path / "config.json").write_text(settings)
    encoder, tokenizer = transformers.AutoModel.from_pretrained(folder), tiny.tokenizer(False)
    with torch.no_grad():
        states = [encoder(**tokenizer(text, return_tensors="pt"))[0][0] for text in TEXTS]
    expected = np.stack([tokens.mean(0) if is_mean else tokens[0] for tokens in states])
    classifier = Classifier.for_training(folder, "ab", LoadOptions(), embeds=True)
    found = classifier.head_inputs([(text,) for text in TEXTS], Backend(), "")
    np.testing.assert_allclose(centred_units(found), centred_units(expected), atol=0.02)


def test_a_trained_models_folder_does_not_get_a_second_pooling_block(tuned):
    folder = str(tuned[0].output / MODEL)
    classifier = Classifier.for_training(folder, "xy", LoadOptions(), embeds=True)
    assert classifier.module.config.num_hidden_layers == 3 + 1


@pytest.mark.parametrize("kind", ["gpt2", "mpnet"])
def test_other_architectures_get_a_fitted_head_too(tmp_path, kind):
    base = zoo.save(tmp_path / "base", kind)
    result = api.train(topics.rows(80), tmp_path / "out", base_model=base, epochs=1)
    assert result.losses[0] < 0.9 * np.log(4)


@pytest.mark.parametrize("objective", [OneLabel(), Tags()], ids=["label", "tags"])
def test_the_regression_is_scikit_learns(objective):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=200)
    x = random.normal(size=(200, 6)) + np.eye(6)[labels]
    x = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum())
    gold = np.eye(3, dtype=np.int8)[labels] if objective.multi_label else labels
    features = (7 * x + 3).astype(np.float32)  # Neither their scale nor their mean may matter.
    head = Regression(objective, features, gold, np.ones(200), torch.zeros(3, 7), True).fit(5.0)
    found = objective.probabilities(logits_of(features, head).numpy())[:, 1]
    target = labels == 1 if objective.multi_label else labels
    expected = LogisticRegression(C=5.0).fit(x, target).predict_proba(x)[:, 1]
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize(
    ("losses", "best"), [([1, 2, 3], 0), ([1, 0.5, 0.7, 0.4], 3), ([1, 0.5, 0.499], 1)]
)
def test_an_epoch_has_to_be_clearly_better(losses, best):
    assert best_epoch(losses) == best


def train(rows, folder, encoder, rate, **options):
    config = folder.with_suffix(".cfg")
    config.write_text(f'[training]\nbase_model = "{encoder}"\nlearning_rate = {rate}\n')
    return api.train(rows, folder, config=config, **options)


def test_fine_tuning_that_does_harm_is_undone(encoder, tmp_path):
    result = train(topics.rows(150), tmp_path / "out", encoder, rate=0.3)
    assert (result.kept_epoch, result.stages) == (0, ["0", "1", "2", "saved"])
    assert result.heldout_accuracies[2] < 0.7 < 0.9 < result.heldout_accuracies[-1]
    saved = transformers.AutoModel.from_pretrained(tmp_path / "out" / MODEL).state_dict()
    for name, weight in transformers.AutoModel.from_pretrained(encoder).state_dict().items():
        assert "pooler" in name or torch.equal(saved[name], weight)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """The encoder's embeddings have two dimensions, too few for a regression to do well."""
    home, rows = tmp_path_factory.mktemp("tuned"), topics.rows(200)
    encoder = tiny.save_model(home / "encoder", labels=None, spread=0.03)
    model = transformers.AutoModel.from_pretrained(encoder)
    model.encoder.layer[-1].output.LayerNorm.weight.data[2:] = 0
    model.save_pretrained(encoder)
    return train(rows, home / "out", encoder, 0.0005), rows


def test_it_goes_on_while_the_model_improves(tuned):
    result = tuned[0]
    assert result.kept_epoch > 1
    assert result.heldout_accuracies[0] < 0.85 < 0.95 < result.heldout_accuracies[-1]
    dynamics = tiny.read_jsonl(result.output / "dynamics.jsonl")
    assert {len(row["gold_probs"]) for row in dynamics} == {len(result.stages)}
    docs = spacy.load(result.output).pipe(topics.texts(dynamics))
    final = [doc.cats[row["label"]] for doc, row in zip(docs, dynamics, strict=True)]
    assert [row["gold_probs"][-1] for row in dynamics] == pytest.approx(final, abs=1e-5)


def test_held_out_labels_choose_nothing(encoder, tmp_path):
    held = topics.rows(30, seed=1)
    wrong = [row | {"label": "a"} for row in held]
    for name, rows in (("right", held), ("wrong", wrong)):
        train(topics.rows(60), tmp_path / name, encoder, 0.003, heldout=rows)
    right, wrong = (tmp_path / name / MODEL / "model.safetensors" for name in ("right", "wrong"))
    assert right.read_bytes() == wrong.read_bytes()


@pytest.mark.parametrize(
    ("backend", "tolerance"),
    # This model's narrow embedding magnifies the rounding of int8.
    [(Backend(), 1e-3), (Backend("onnx"), 1e-3), (Backend("onnx", "int8"), 0.25)],
    ids=str,
)
@pytest.mark.filterwarnings("error::spacy_selective.SelectiveWarning")
def test_transformers_and_every_run_time_give_the_same_logits(tuned, backend, tolerance):
    folder, texts = tuned[0].output / MODEL, topics.texts(tuned[1][:16])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    batch = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True)
    expected = model(**batch.convert_to_tensors("pt")).logits.detach().numpy()
    found = Classifier.load(str(folder), LoadOptions()).infer([(x,) for x in texts], backend).logits
    assert np.abs(found - expected).max() < tolerance * np.abs(expected).max()


def test_spacys_training_leaves_the_pooling_alone(tuned):
    nlp = spacy.load(tuned[0].output)
    module = nlp.get_pipe("selective_classifier").judge.source.classifier.module
    pooling, head = module.bert.pooler.dense.weight.clone(), head_weights(module)
    example = spacy.training.Example.from_dict(nlp.make_doc("yes not"), {"cats": {"a": 1, "b": 0}})
    nlp.update([example], sgd=nlp.resume_training())
    assert torch.equal(module.bert.pooler.dense.weight, pooling)
    assert not torch.equal(head_weights(module), head)


def test_one_row_of_each_label_is_enough(encoder, tmp_path):
    rows = [{"text": " ".join(words), "label": label} for label, words in topics.TOPICS.items()]
    result = train(rows, tmp_path / "out", encoder, 0.003, heldout=topics.rows(40))
    assert result.stages == ["saved"]
    assert result.heldout_accuracies[-1] > 0.8


@pytest.mark.parametrize("name", ["quick", "bert-base"])
def test_the_papers_configs_keep_its_recipe(name):
    recipe = read_config(name, "training")
    assert [recipe[key] for key in ("fit_head", "epochs", "learning_rate")] == [False, 3, 5e-5]
