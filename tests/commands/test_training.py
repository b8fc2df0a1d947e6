import numpy as np
import pytest
import spacy
import torch

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.training import finetune

from .. import tiny


def test_the_held_out_rows_and_their_dynamics(trained, annotations):
    held, dynamics = (
        tiny.read_jsonl(trained / f"{name}.jsonl") for name in ("heldout", "dynamics")
    )
    share = np.mean([row["label"] == "same" for row in tiny.pairs(1400)])
    assert len(held) == 400
    assert np.mean([row["label"] == "same" for row in held]) == pytest.approx(share, abs=0.005)
    records = spacy.load(trained).get_pipe("selective_classifier").score_pairs(tiny.sides(held))
    final = [record.cats[row["label"]] for record, row in zip(records, held, strict=True)]
    assert [row["gold_probs"][2] for row in dynamics] == pytest.approx(final, abs=1e-5)
    for row, history in zip(tiny.read_jsonl(annotations)[1:], dynamics, strict=True):
        assert row["difficulty"] == pytest.approx(1 - np.mean(history["gold_probs"]))
        assert (row["as3"] > 0.5) == row["correct"] == (row["predicted"] == row["label"])
        assert {"sts", "shared_words", "probe_2"} <= set(row["features"])


def test_dynamics_are_matched_by_content(trained, annotations, encoder, tmp_path):
    rows = [*tiny.read_jsonl(trained / "heldout.jsonl")[::-1], *tiny.pairs(3, seed=8)]
    api.annotate(trained, rows, tmp_path / "a.jsonl", sts_model=encoder)
    with pytest.warns(SelectiveWarning, match="3 of 403 rows have no training history"):
        api.fit(trained, tmp_path / "a.jsonl", tmp_path / "out", method="forest")
    before, after = (
        [r["difficulty"] for r in tiny.read_jsonl(p)[1:]]
        for p in (annotations, tmp_path / "a.jsonl")
    )
    assert after[:400] == before[::-1]


@pytest.mark.parametrize(("rows", "stop"), [(tiny.pairs(200), 1), (tiny.texts(100), 2)])
def test_an_interrupted_run_resumes_to_the_same_weights(encoder, tmp_path, monkeypatch, rows, stop):
    save, saves, stops = finetune.Trainer.save, [], []

    def save_then_stop(trainer):
        save(trainer)
        saves.append(len(trainer.epochs))
        if len(saves) in stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(finetune.Trainer, "save", save_then_stop)
    api.train(rows, tmp_path / "whole", base_model=encoder)
    whole, saves, stops = saves, [], [stop]
    with pytest.raises(KeyboardInterrupt):
        api.train(rows, tmp_path / "resumed", base_model=encoder)
    assert not (tmp_path / "resumed").exists()
    api.train(rows, tmp_path / "resumed", base_model=encoder)
    assert saves == whole
    for name in ("selective_classifier/model/model.safetensors", "dynamics.jsonl"):
        assert (tmp_path / "resumed" / name).read_bytes() == (
            tmp_path / "whole" / name
        ).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "whole"]


def test_related_rows_stay_on_one_side(config, tmp_path):
    rows = [row | {"user": n // 5} for n, row in enumerate(tiny.pairs(100))]
    api.train(rows, tmp_path / "out", config=config, epochs=1, split_by="user")
    held = tiny.read_jsonl(tmp_path / "out/heldout.jsonl")
    assert len(held) == 20
    assert len({row["user"] for row in held}) == len({row["selective_group"] for row in held}) == 4


def test_held_out_rows_are_not_trained_on(config, tmp_path):
    rows = tiny.pairs(60)
    swapped = [row | {"text_a": row["text_b"], "text_b": row["text_a"]} for row in rows[:10]]
    with pytest.warns(SelectiveWarning, match="10 rows .* are also held out"):
        result = api.train(rows, tmp_path / "out", heldout=swapped, config=config, epochs=1)
    assert (result.train_rows, result.heldout_rows) == (50, 10)


@pytest.mark.parametrize(
    ("warmup", "shares"),
    [
        (0.2, [0.5, 1, *(n / 8 for n in range(8, 0, -1))]),
        (0, [1, 0.75, 0.5, 0.25]),
        (1, [0.25, 0.5, 0.75, 1]),
        (0.1, [1]),
    ],
)
def test_the_schedule_warms_up_and_falls_from_any_step(warmup, shares):
    for done in range(len(shares)):
        optimizer = torch.optim.AdamW([torch.zeros(1)], lr=0.5)
        schedule = finetune._schedule(optimizer, warmup, len(shares), done)
        for share in shares[done:]:
            assert optimizer.param_groups[0]["lr"] == 0.5 * share
            optimizer.step()
            schedule.step()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": [{"text": f"w{n}", "label": "a"} for n in range(9)]}, "needs two"),
        (
            {"heldout": [{"text": "a", "label": "new"}]},
            "row 1: no training row has the held-out label new",
        ),
        ({"heldout_size": 50}, "Hold out fewer"),
        ({"epochs": 0}, "epochs cannot be 0"),
        ({"config": "missing.cfg"}, "no config"),
        ({"base_model": "./missing"}, "no model folder"),
        ({"split_by": "user"}, "no column user"),
    ],
)
def test_bad_input(config, tmp_path, changes, message):
    with pytest.raises(SelectiveError, match=message):
        api.train(
            **{"data": tiny.texts(50), "output": tmp_path / "out", "config": config, **changes}
        )
    assert not list(tmp_path.iterdir())


def test_convert_refuses_the_separator(tmp_path):
    with pytest.raises(SelectiveError, match="row 1: a text holds the separator"):
        api.convert([{"text_a": "a |||", "text_b": "b", "label": "x"}], tmp_path / "a.spacy")
