import shutil

import pytest
import spacy
from spacy.language import Language
from spacy.training import Example

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning

from .. import tiny

BOW = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": True, "length": 512}


def examples(nlp, count):
    rows = [
        (r["text"], {x: x == r["label"] for x in ("same", "different")}) for r in tiny.texts(count)
    ]
    return [Example.from_dict(nlp.make_doc(text), {"cats": cats}) for text, cats in rows]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder, nlp = tmp_path_factory.mktemp("cats"), spacy.blank("en")
    nlp.add_pipe("textcat", config={"model": {**BOW, "ngram_size": 1, "no_output_layer": False}})
    batch = examples(nlp, 200)
    optimizer = nlp.initialize(lambda: batch)
    optimizer.learn_rate = 0.1
    for _ in range(10):
        nlp.update(batch, sgd=optimizer)
    nlp.to_disk(folder / "plain")
    api.annotate(folder / "plain", tiny.texts(300, seed=1), folder / "a.jsonl")
    api.fit(folder / "plain", folder / "a.jsonl", folder / "calibrated", method="stacked")
    return folder


def test_a_textcat_gets_a_confidence_and_keeps_its_cats(folders, tmp_path):
    plain, calibrated = spacy.load(folders / "plain"), spacy.load(folders / "calibrated")
    doc = calibrated("yes w1 w2")
    assert doc.cats == plain("yes w1 w2").cats
    assert (doc._.predicted, doc._.maxprob, doc._.abstain) == ("same", doc.cats["same"], False)
    assert calibrated("")._.abstain_reason == "empty"
    pooled = api.evaluate(folders / "calibrated", tiny.texts(300, seed=2), tmp_path / "r")["pooled"]
    assert pooled["risk"] < (1 - pooled["accuracy"]) / 2
    api.apply(folders / "calibrated", [{"text": "yes w1 w2"}], tmp_path / "out.jsonl")
    assert tiny.read_jsonl(tmp_path / "out.jsonl")[0]["calibrated_conf"] == doc._.calibrated_conf


def test_retraining_the_textcat_drops_or_refuses_the_selector(folders, tmp_path):
    nlp = spacy.load(folders / "calibrated")
    assert nlp("yes")._.calibrated_conf is not None
    with nlp.select_pipes(enable="textcat"):
        nlp.update(examples(nlp, 10), sgd=nlp.resume_training())
    with pytest.warns(SelectiveWarning, match="drops its selector"):
        assert nlp("yes")._.calibrated_conf is None
    copy = shutil.copytree(folders / "calibrated", tmp_path / "copy")
    nlp.get_pipe("textcat").to_disk(copy / "textcat")
    with pytest.raises(SelectiveError, match="other weights of textcat"):
        spacy.load(copy)
    api.calibrate(copy, tiny.texts(100, seed=1), copy)
    assert spacy.load(copy)("yes")._.calibrated_conf is not None


def test_a_sourced_component_says_that_it_cannot_check_its_host(folders):
    host = spacy.load(folders / "plain")
    host.add_pipe("selective_cats", source=spacy.load(folders / "calibrated"))
    with pytest.warns(SelectiveWarning, match="cannot check"):
        host("yes")


@Language.component("tests_independent_cats")
def independent_cats(doc):
    doc.cats = {"same": 0.9, "different": 0.8}
    return doc


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("tests_independent_cats", "pass multi_label=True"),
        ("textcat_multilabel", "Leave out multi_label=False"),
        ("sentencizer", "no doc.cats"),
    ],
)
def test_pipelines_without_exclusive_cats_are_refused(tmp_path, factory, message):
    nlp = spacy.blank("en")
    nlp.add_pipe(factory)
    nlp.initialize(lambda: examples(nlp, 5))
    nlp.to_disk(tmp_path / "model")
    with pytest.raises(SelectiveError, match=message):
        api.calibrate(tmp_path / "model", tiny.texts(50), tmp_path / "out", multi_label=False)
