"""A source that has only the required methods works with the commands, which know nothing of it."""

from dataclasses import dataclass

import numpy as np
import pytest
import spacy
from spacy.language import Language
from spacy.pipeline import Pipe

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.core.header import Header
from spacy_selective.judge import opening
from spacy_selective.pipeline.classifier import Scoring
from spacy_selective.sources.base import Changes, Predictions, Settings, add_component
from spacy_selective.sources.labelled import LabelSource, LabelStamp

ROWS = [
    {"text": "a" * (n % 17 + 1) + f" {n:03}", "label": "long" if n % 17 > 7 else "short"}
    for n in range(200)
]


@dataclass(frozen=True)
class LengthStamp(LabelStamp):
    kind = "length_rule"
    slope: float


class LengthRule(LabelSource):
    factory, needs_docs, has_tags, outputs = "length_rule", False, False, ("short", "long")
    slope = 0.5

    @classmethod
    def install(cls, nlp, model, request):
        return add_component(spacy.blank("en"), cls.factory) if model == "rule:length" else None

    def header(self):
        return Header(self.request, self.labels, "", LengthStamp(self.named_outputs, self.slope))

    def score(self, batch, rows, header, states):
        lengths = np.array([len(batch.texts[row][0]) for row in rows])
        logits = np.c_[np.zeros(len(rows)), self.slope * (lengths - 13.5)]
        return Predictions(self.table(header, logits, rows), ())

    def changes_since(self, fitted, *, weights_only=False):
        return Changes(differences=["its slope is another"] * (fitted.source.slope != self.slope))

    def restore(self, annotated):
        return isinstance(annotated.source, LengthStamp) and self.restore_labels(annotated.source)


class LengthComponent(Scoring, Pipe):
    pass


@Language.factory("length_rule", default_config={"threshold": None, "features": []})
def make_length_rule(nlp, name, threshold, features):
    settings = Settings(threshold=threshold, features=features)
    return LengthComponent(LengthRule(nlp, name, settings), None)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(opening, "SOURCES", (LengthRule, *opening.SOURCES))


def test_it_is_certified_served_and_watched_for_changes(tmp_path, monkeypatch):
    api.annotate("rule:length", ROWS, tmp_path / "rows.jsonl")
    assert api.fit("rule:length", tmp_path / "rows.jsonl", tmp_path / "out", max_risk=0.2).certified
    nlp = spacy.load(tmp_path / "out")
    assert [nlp(text)._.predicted for text in ("a", "a" * 20)] == ["short", "long"]
    monkeypatch.setattr(LengthRule, "slope", 2.0)
    with pytest.warns(SelectiveWarning, match="its slope is another.*void"):
        nlp("a")


@pytest.mark.parametrize(
    ("options", "said"),
    [({"describe": ["long=many letters"]}, "describe"), ({"precision": "int8"}, "precision")],
)
def test_what_it_cannot_do_is_refused(options, said, tmp_path):
    with pytest.raises(SelectiveError, match=said):
        api.calibrate("rule:length", ROWS, tmp_path / "out", **options)
