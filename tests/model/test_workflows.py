"""Unusual models through the commands, and selectors that were fitted when they ran wrongly."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
import spacy
import torch

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.judge.checkpoints import find_checkpoints
from spacy_selective.model.location import TRUST_VARIABLE

from .. import tiny
from . import zoo
from .test_inference import load

NAME = "selective_classifier"
LABELS = ("different", "same")
ROWS = tiny.pairs(60)


def run_of(folder, epochs):
    for step, epoch in enumerate(epochs, start=8):
        (folder / f"checkpoint-{step}").mkdir()
        (folder / f"checkpoint-{step}/trainer_state.json").write_text(json.dumps({"epoch": epoch}))
    return folder


def steps(folder):
    return [int(path.name.partition("-")[2]) for path in find_checkpoints(folder)]


@pytest.mark.filterwarnings("error")
def test_checkpoints_at_the_ends_of_epochs(tmp_path):
    assert steps(run_of(tmp_path, [0.99, 2.0, 3])) == [8, 9, 10]


@pytest.mark.parametrize(
    ("epochs", "kept", "ends"),
    [([0.01, 0.5, 0.99, 1.0, 1.5, 2.0], [11, 13], "1, 2"), ([4.0, 5.0], [8, 9], "4, 5")],
)
def test_other_checkpoints_are_not_called_epochs(tmp_path, epochs, kept, ends):
    with pytest.warns(SelectiveWarning, match=f"only the end of epoch {ends}"):
        assert steps(run_of(tmp_path, epochs)) == kept


@pytest.mark.parametrize(("epochs", "message"), [([0.2, 0.4], "0.2, 0.4"), ([None], "no epoch")])
def test_a_run_with_no_end_of_an_epoch_is_refused(tmp_path, epochs, message):
    with pytest.raises(SelectiveError, match=message):
        find_checkpoints(run_of(tmp_path, epochs))


def test_a_trainers_checkpoints_may_be_adapters(tmp_path, encoder):
    model = zoo.Auto.from_pretrained(encoder, id2label=dict(enumerate(LABELS)))
    zoo.adapt(model, tmp_path / "run/checkpoint-1").merge_and_unload().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    options = {"sts_model": encoder, "checkpoints": tmp_path / "run"}
    api.annotate(tmp_path, ROWS, tmp_path / "a.jsonl", **options)
    row = tiny.read_jsonl(tmp_path / "a.jsonl")[1]
    assert max(row["gold_probs"][0], 1 - row["gold_probs"][0]) == pytest.approx(row["maxprob"])


@pytest.mark.parametrize("build", [zoo.adapter, zoo.own_code])
def test_unusual_base_models_train(tmp_path, monkeypatch, build):
    build(tmp_path / "own")
    options = {"base_model": str(tmp_path / "own"), "epochs": 1, "trust_remote_code": True}
    api.train(ROWS, tmp_path / "out", **options)
    monkeypatch.setenv(TRUST_VARIABLE, "1")
    pipe = spacy.load(tmp_path / "out").get_pipe(NAME)
    assert pipe.labels == LABELS
    assert (not pipe.judge.source.learnt) == (build is zoo.own_code)


def test_training_leaves_a_gpus_autocast_on(tmp_path):
    classifier, seen = load(zoo.save(tmp_path, "electra")), []
    classifier.module.register_forward_pre_hook(
        lambda module, _: seen.append(module.training and torch.is_autocast_enabled("cuda"))
    )
    torch.set_autocast_enabled("cuda", True)
    try:
        classifier.backprop(zoo.ROWS, np.zeros(len(zoo.ROWS), dtype=int))
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert seen[-1]


def test_a_decoders_probes_keep_their_token_when_saved(tmp_path, encoder):
    model = zoo.save(tmp_path / "own", "gpt2", labels=LABELS)
    options = {"sts_model": encoder, "method": "stacked", "train": tiny.pairs(60, seed=1)}
    api.calibrate(model, ROWS, tmp_path / "out", **options)
    api.annotate(tmp_path / "out", ROWS, tmp_path / "a.jsonl")
    probed = [row["features"]["probe_1"] for row in tiny.read_jsonl(tmp_path / "a.jsonl")[1:6]]
    assert np.ptp(probed, axis=0).min() > 1e-3


def test_calib_t_keeps_its_max_length(trained, annotations, encoder, tmp_path):
    config = tmp_path / "short.cfg"
    config.write_text(f'[training]\nbase_model = "{encoder}"\nmax_length = 8\nepochs = 1\n')
    api.fit(trained, annotations, tmp_path / "out", method="calib-t", config=config)
    assert (
        spacy.load(tmp_path / "out").get_pipe(NAME).judge.signals[0].model.encoder.max_length == 8
    )


def test_annotations_made_without_the_prompt_are_refused(tmp_path, encoder):
    zoo.cross_encoder(tmp_path / "own", labels=LABELS)
    api.annotate(tmp_path / "base", ROWS, tmp_path / "a.jsonl", sts_model=encoder, max_length=20)
    with pytest.raises(SelectiveError, match="made by another model"):
        api.fit(tmp_path / "own", tmp_path / "a.jsonl", tmp_path / "out")


def as_first_released(model, output):
    """A calibrated pipeline whose header does not vouch for markers and padding."""
    api.calibrate(model, ROWS, output, method="maxprob")
    nlp = spacy.load(output)
    judge = nlp.get_pipe(NAME).judge
    header = judge.selector.header
    header = replace(header, source=replace(header.source, exact=False))
    judge.selector = replace(judge.selector, header=header)
    nlp.to_disk(output)
    return output


def test_an_old_selector_of_a_padded_model_is_not_kept_in_silence(tmp_path):
    saved = as_first_released(zoo.save(tmp_path / "own", "xlnet", labels=LABELS), tmp_path / "out")
    with pytest.warns(SelectiveWarning, match="no longer runs as it was calibrated.*padded"):
        spacy.load(saved)


def test_an_old_selector_is_in_doubt_once_it_meets_a_marker(tmp_path):
    model = zoo.save(tmp_path / "own", tokenizer=zoo.with_markers(), labels=LABELS)
    saved = as_first_released(model, tmp_path / "out")
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        nlp = spacy.load(saved)
        nlp("w1 ||| w2")
    with pytest.warns(SelectiveWarning, match="<e1> is one token"):
        nlp("w1 <e1> ||| w2")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"problem_type": "regression"}, "not its own scores"),
        ({"auto_map": {"AutoModelForSequenceClassification": "a.B"}}, "saved without the code"),
    ],
)
def test_a_stored_model_that_would_now_be_refused_opens_and_warns(nli, tmp_path, changes, message):
    nlp = tiny.blank_with(nli)
    nlp.to_disk(tmp_path)
    zoo.edit(tmp_path / NAME / "model/config.json", **changes)
    with pytest.warns(SelectiveWarning, match=message):
        assert spacy.load(tmp_path)("w1 ||| w2").cats == nlp("w1 ||| w2").cats
