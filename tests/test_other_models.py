"""The page on other models runs as it is written."""

import re
import shlex
import sys
import types
from pathlib import Path

import joblib
import numpy as np
import pytest
import spacy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from spacy_selective.serving.setup import imported_code

from . import tiny

PAGE = (Path(__file__).parents[1] / "docs/other-models.md").read_text("utf-8")
COMPONENT, SAVING, COMMAND, SETFIT = re.findall(r"```\w+\n(.*?)```", PAGE, re.S)


def test_a_scikit_learn_pipeline_gets_a_confidence(cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(imported_code.clear)
    train, model = tiny.texts(200), make_pipeline(TfidfVectorizer(), LogisticRegression())
    model.fit([row["text"] for row in train], [row["label"] for row in train])
    joblib.dump(model, "model.joblib")
    tiny.write_jsonl("labelled.jsonl", tiny.texts(200, seed=1))
    Path("scorer.py").write_text(COMPONENT)
    exec(SAVING, {})
    cli(*shlex.split(COMMAND)[1:])
    nlp = spacy.load("pipeline")
    sure, unsure = nlp.pipe(["yes w1 w2 w3 w4 w1 w2 w3 w4 w5", "maybe w1 w2 w3 w4 w1 w2 w3 w4 w5"])
    assert sure._.maxprob == pytest.approx(model.predict_proba([sure.text]).max())
    assert (sure._.predicted, sure._.abstain, unsure._.abstain) == ("same", False, True)

    model.fit([row["text"] for row in train[:150]], [row["label"] for row in train[:150]])
    joblib.dump(model, "model.joblib")
    refused = cli("apply", "pipeline", "labelled.jsonl", "--output", "out.jsonl", status=1)
    assert "other weights of my_scorer" in " ".join(refused.stderr.split())


@pytest.mark.parametrize(
    ("classes", "labels", "top"),
    [
        (["bad", "fine", "good"], ["good", "fine", "bad"], "bad"),
        ([0, 1, 2], ["good", "fine", "bad"], "good"),
        ([1, 2, 3], ["unused", "good", "fine", "bad"], "good"),
        ([3, 4, 5], None, "3"),
        (None, ["good", "fine", "bad"], "good"),
    ],
)
def test_the_setfit_recipe_names_each_column(classes, labels, top, monkeypatch):
    """With a stand-in for SetFit, whose first column wins. No classes is a differentiable head."""
    head = {"classes_": np.array(classes)} if classes else {"out_features": 3}
    model = types.SimpleNamespace(
        labels=labels,
        model_head=types.SimpleNamespace(**head),
        has_differentiable_head=not classes,
        predict_proba=lambda texts: np.array([[0.7, 0.2, 0.1]]),
    )
    loader = types.SimpleNamespace(from_pretrained=lambda path: model)
    monkeypatch.setitem(sys.modules, "setfit", types.SimpleNamespace(SetFitModel=loader))
    exec(re.sub(r"@Language.*", "", SETFIT), recipe := {})
    cats = recipe["make_setfit"](None, "my_setfit", "path")(spacy.blank("xx")("a text")).cats
    assert (len(cats), cats[top]) == (3, 0.7)
