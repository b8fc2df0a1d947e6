import threading
from types import SimpleNamespace

import pytest
import spacy
from spacy.language import Language

import spacy_selective as api

from .. import llm_server, tiny, topics

HOLD = SimpleNamespace(entered=threading.Event(), released=threading.Event())


@Language.component("tests_on_cue")
def on_cue(doc):
    """Fails on `boom`, and waits on `hold` until the test says."""
    if "boom" in doc.text:
        raise ValueError(f"cannot read {doc.text}")
    if doc.text == "hold":
        HOLD.entered.set()
        assert HOLD.released.wait(30)
    return doc


@pytest.fixture
def hold():
    HOLD.entered.clear()
    HOLD.released.clear()
    yield HOLD
    HOLD.released.set()


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serving")


@pytest.fixture(scope="package")
def router(folder):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_on_cue")
    nlp.add_pipe("tests_topic_cats", config={"noise": 0.05})
    nlp.to_disk(folder / "model")
    options = {"method": "maxprob", "sts_model": "none", "max_risk": 0.2}
    return api.calibrate(folder / "model", topics.rows(200), folder / "router", **options).output


@pytest.fixture(scope="package")
def masking(folder):
    nlp = tiny.ruler_pipeline()
    nlp.add_pipe("tests_on_cue")
    nlp.to_disk(folder / "rules")
    gold = [row | {"spans": [row["spans"][0], row["spans"][2]]} for row in tiny.gold_spans(100)]
    options = {"spans": "ents", "min_recall": 0.9, "method": "precision", "unfamiliar": 0}
    return api.calibrate(folder / "rules", gold, folder / "masking", **options).output


@Language.component("tests_sure_of_yes")
def sure_of_yes(doc):
    same = 0.99 - len(doc.text) / 1e4 if doc.text.startswith("yes") else 0.51 + len(doc.text) / 1e4
    doc.cats = {"different": 1 - same, "same": same}
    return doc


def cued(count, seed):
    """The first stage knows the rows that start with yes, and the LLM knows them all."""
    rows = tiny.texts(count, seed)
    return [row | {"label": llm_server.opinion(row["text"])[0]} for row in rows]


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    """A mock, and three pipelines that ask it: alone, as a last stage and as a second opinion."""
    folder, nlp = tmp_path_factory.mktemp("llm"), spacy.blank("en")
    nlp.add_pipe("tests_sure_of_yes")
    nlp.to_disk(model := folder / "model")
    plain = {"sts_model": "none", "unfamiliar": 0}
    with llm_server.serving(folder / "cache") as mock:
        api.calibrate("llm:mock", cued(60, 1), folder / "alone", method="maxprob", **plain)
        api.calibrate(model, cued(60, 1), folder / "cheap", method="maxprob", **plain)
        stages = [folder / "cheap", folder / "alone"]
        api.cascade(stages, cued(200, 2), folder / "cascade", cost=[1, 50], max_risk=0.1)
        options = {"method": "stacked", "second_opinions": ["llm:mock"], **plain}
        api.calibrate(model, cued(120, 2), folder / "opinion", **options)
        yield SimpleNamespace(mock=mock, folder=folder)
