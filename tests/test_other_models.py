"""The manual's component for SetFit runs as it is written."""

import re
import sys
import types

import numpy as np
import pytest
import spacy

from .manual.pages import snippets

SETFIT = next(x.code for x in snippets("other-models.md") if "SetFitModel" in x.code)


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
