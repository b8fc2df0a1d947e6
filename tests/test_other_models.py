"""The page on other models runs as it is written."""

import re
import shlex
from pathlib import Path

import joblib
import pytest
import spacy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from spacy_selective.commands.setup import imported_code

from . import tiny

PAGE = (Path(__file__).parents[1] / "docs/other-models.md").read_text("utf-8")


def test_a_scikit_learn_pipeline_gets_a_confidence(cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(imported_code.clear)
    train, model = tiny.texts(200), make_pipeline(TfidfVectorizer(), LogisticRegression())
    model.fit([row["text"] for row in train], [row["label"] for row in train])
    joblib.dump(model, "model.joblib")
    tiny.write_jsonl("labelled.jsonl", tiny.texts(200, seed=1))
    component, saving, command = re.findall(r"```\w+\n(.*?)```", PAGE, re.S)
    Path("scorer.py").write_text(component)
    exec(saving, {})
    cli(*shlex.split(command)[1:])
    nlp = spacy.load("pipeline")
    sure, unsure = nlp.pipe(["yes w1 w2 w3 w4 w1 w2 w3 w4 w5", "maybe w1 w2 w3 w4 w1 w2 w3 w4 w5"])
    assert sure._.maxprob == pytest.approx(model.predict_proba([sure.text]).max())
    assert (sure._.predicted, sure._.abstain, unsure._.abstain) == ("same", False, True)
