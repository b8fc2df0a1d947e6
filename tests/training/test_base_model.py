"""`train --base-model` with a pipeline that we saved."""

import warnings

import numpy as np
import pytest
import spacy

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.model.head import head_weights

from .. import tiny, topics
from ..model import zoo

OLD = topics.rows(200)
NEW = topics.rows(8, seed=1, topics={"new": topics.ELSEWHERE[:5]})
TEST = topics.rows(100, seed=2, topics=topics.TOPICS | {"new": topics.ELSEWHERE[:5]})


@pytest.fixture(scope="module")
def router(tmp_path_factory, encoder):
    home = tmp_path_factory.mktemp("base")
    api.train(OLD, home / "model", base_model=encoder, epochs=1)
    options = {"sts_model": "none", "method": "maxprob"}
    api.calibrate(home / "model", home / "model/heldout.jsonl", home / "router", **options)
    return home / "router"


def recalls(pipeline):
    docs, gold = spacy.load(pipeline).pipe(topics.texts(TEST)), [row["label"] for row in TEST]
    is_right = np.array([doc._.predicted for doc in docs]) == gold
    return {label: is_right[np.array(gold) == label].mean() for label in sorted(set(gold))}


def test_a_label_is_added_and_no_row_that_was_learnt_is_held_out(router, tmp_path):
    out = tmp_path / "out"
    result = api.train([OLD, NEW], out, base_model=router)
    assert result.labels == (*"abcd", "new")
    assert min(recalls(out).values()) > 0.9
    held_before = topics.texts(tiny.read_jsonl(router.parent / "model/heldout.jsonl"))
    assert set(topics.texts(tiny.read_jsonl(out / "heldout.jsonl"))) <= set(held_before)


def test_labels_without_rows_are_kept_and_so_is_the_history(router, tmp_path, encoder):
    some = [row for row in topics.rows(60, seed=3) if row["label"] in "ab"]
    result = api.train([*some, *NEW], tmp_path / "out", base_model=router)
    assert result.labels == (*"abcd", "new")
    assert min(recalls(tmp_path / "out").values()) > 0.8
    source = spacy.load(tmp_path / "out").get_pipe("selective_classifier").judge.source
    before = spacy.load(router).get_pipe("selective_classifier").judge.source
    assert head_weights(source.classifier.module)[:4].equal(head_weights(before.classifier.module))
    assert source.history.base_model == encoder
    with pytest.warns(SelectiveWarning, match=r"was trained on up to 1[67]\d rows"):
        api.annotate(tmp_path / "out", OLD, tmp_path / "a.jsonl", sts_model="none")


def test_rows_of_another_task_get_only_their_own_labels(router, tmp_path):
    rows = [row | {"label": "xy"[row["label"] in "ab"]} for row in topics.rows(60, seed=4)]
    result = api.train(rows, tmp_path / "out", base_model=router, epochs=1)
    assert result.labels == ("x", "y")
    assert result.heldout_accuracies[-1] > 0.9


def test_a_model_keeps_its_kind_and_its_language(encoder, tmp_path):
    def tagged(rows):
        return [row | {"label": [row["label"]]} for row in rows]

    api.train(
        tagged(OLD), tmp_path / "old", base_model=encoder, epochs=1, multi_label=True, lang="xx"
    )
    result = api.train(tagged(OLD + NEW), tmp_path / "out", base_model=str(tmp_path / "old"))
    assert result.has_tags
    nlp = spacy.load(tmp_path / "out")
    assert nlp.lang == "xx"
    cats = nlp(" ".join(topics.ELSEWHERE[:5])).cats
    assert [tag for tag, score in cats.items() if score > 0.5] == ["new"]


def test_a_model_of_pairs_keeps_what_it_knew(trained, tmp_path):
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        result = api.train(
            tiny.pairs(20, seed=3),
            tmp_path / "out",
            heldout=[row for row in tiny.pairs(100, seed=4) if "maybe" not in row["text_b"]],
            base_model=trained,
        )
    assert result.heldout_accuracies[-1] > 0.95


def test_a_cross_encoder_with_one_output_gets_one_for_each_label(tmp_path):
    zoo.reranker(tmp_path / "reranker", "bert")
    tiny.blank_with(tmp_path / "reranker").to_disk(tmp_path / "base")
    rows = [row | {"label": int(row["label"] == "same")} for row in tiny.pairs(40)]
    api.train(rows, tmp_path / "out", base_model=tmp_path / "base", epochs=1)
    pipe = spacy.load(tmp_path / "out").get_pipe("selective_classifier")
    assert pipe.labels == ("0", "1")
    assert pipe.judge.source.classifier.multi_label is False


def test_pipelines_that_cannot_be_trained_are_refused(trained, rules, tmp_path):
    for base, message in ((trained, "takes pairs, and .* holds texts"), (rules, "no Hugging Face")):
        with pytest.raises(SelectiveError, match=message):
            api.train(OLD, tmp_path / "out", base_model=base)


def test_the_hugging_face_folder_inside_keeps_its_training_rows(router, tmp_path):
    inner = str(router / "selective_classifier/model")
    api.train(OLD, tmp_path / "out", base_model=inner, epochs=1, seed=5)
    held_before = topics.texts(tiny.read_jsonl(router.parent / "model/heldout.jsonl"))
    assert set(topics.texts(tiny.read_jsonl(tmp_path / "out/heldout.jsonl"))) <= set(held_before)
    with pytest.warns(SelectiveWarning, match="was trained on up to"):
        api.annotate(inner, OLD, tmp_path / "a.jsonl", sts_model="none")


@pytest.mark.parametrize(
    ("renames", "labels"),
    [({"a": "z"}, "zbcd"), ({"a": "b"}, "bcd"), ({"a": "-"}, "abcd"), (["a=b", "b=a"], "abcd")],
)
def test_label_map_renames_the_base_model_too(renames, labels, router, tmp_path):
    result = api.train(OLD, tmp_path / "out", base_model=router, epochs=1, label_map=renames)
    assert result.labels == (*labels,)


def test_old_rows_cannot_certify_a_label_that_reviewers_added_earlier(router, tmp_path):
    answers = [row | {"selective_sample": "uncertain"} for row in NEW]
    api.train([OLD, answers], tmp_path / "first", base_model=router, epochs=1)
    api.train(OLD, out := tmp_path / "second", base_model=tmp_path / "first", epochs=1)
    with pytest.raises(CertificationError, match="from before reviewers added new"):
        api.calibrate(out, out / "heldout.jsonl", tmp_path / "no", max_risk=0.5, sts_model="none")


def test_train_names_a_label_that_the_base_model_lacks(router, cli, tmp_path):
    file = tiny.write_jsonl(tmp_path / "rows.jsonl", OLD + NEW)
    printed = cli("train", file, "--base-model", router, "--epochs", 1, "-o", tmp_path / "out")
    assert "has a new label: new (8 rows)" in " ".join(printed.output.split())
