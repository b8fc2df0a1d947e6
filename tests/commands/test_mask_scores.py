"""The scores that a mask is cut from: calibrated, and right for sentences and for documents."""

import random

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language
from spacy.tokens import SpanGroup

import spacy_selective as api
from spacy_selective.pipeline.ner_words import word_notes
from spacy_selective.promises.draws import REPEAT
from spacy_selective.signals.mask_scores import MaskScores
from spacy_selective.sources.sentences import sentence_offsets

from .. import taggers, tiny
from ..formats.make import ner_pipeline

ENGLISH = spacy.blank("en")
MASK = {"spans": "ents", "method": "precision", "min_recall": 0.9}


@pytest.mark.parametrize(
    "text",
    [
        "Mr. J. Keel left.| He said: (“Go!”)| Why?| Nobody knows",
        "Dear Ilse,|\r\nThanks|\n\n- Odo",
        "This line is long, since an editor has wrapped it at Ilse\nVarga.|\nNext",
        "This line is long as well, but a list of names comes next|\n- Ilse",
        "王伟来了。|他走了。",
        "3.5 of example.org",
    ],
)
def test_sentences(text):
    whole = text.replace("|", "")
    found = [whole[start:end] for start, end in sentence_offsets(ENGLISH(whole))]
    assert found == [part.strip() for part in text.split("|")]


@given(st.text('aB.!" \n\r。', max_size=30))
def test_every_visible_character_is_in_one_sentence(text):
    found = [text[start:end] for start, end in sentence_offsets(ENGLISH(text))]
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(part and part == part.strip() for part in found)


@Language.factory("tests_swayed_by_length", default_config={"power": 1})
def swayed_by_length(nlp, name, power):
    """Scores the name p73 with 0.73 in a text of 6 tokens, and otherwise by its length too."""

    def annotate(doc):
        spans = [doc.char_span(t.idx, t.idx + 3, "PER") for t in doc if t.shape_ == "xdd"]
        factor = (len(doc) / 6) ** power / 10
        scores = [min(int(span.text[1:]) / 100 * factor, 1) for span in spans]
        doc.spans["sc"] = SpanGroup(doc, name="sc", attrs={"scores": scores}, spans=spans)
        return doc

    return annotate


def texts(count, sentences, seed):
    rng, rows = random.Random(seed), []
    for number in range(count):
        names = rng.sample(range(10, 100), sentences)
        text = " ".join(f"p{name} was in room {seed}{number:03} ." for name in names)
        starts = [text.index(f"p{name}") for name in names]
        rows.append({"text": text, "spans": [[at, at + 3, "PER"] for at in starts]})
    return rows


def figures(pipeline, rows, tmp_path):
    return api.evaluate(pipeline, rows, tmp_path / "report")["pooled"]["mask"]


@pytest.mark.parametrize(
    ("power", "labelled", "served"), [(-1, 1, 5), (1, 5, 1), (-1, 2, 10)], ids=str
)
def test_a_mask_holds_for_longer_and_shorter_texts(power, labelled, served, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_swayed_by_length", config={"power": power})
    nlp.to_disk(model := tmp_path / "model")
    api.calibrate(model, texts(100, labelled, 1), tmp_path / "out", **MASK | {"spans": "sc"})
    found = figures(tmp_path / "out", texts(60, served, 2), tmp_path)
    assert found["recall"] >= 0.9
    assert found["words_masked"] <= 1 / 6


def test_a_later_file_of_sentences_has_documents_cut_too(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_swayed_by_length", config={"power": -1})
    nlp.to_disk(model := tmp_path / "model")
    api.calibrate(model, texts(30, 5, 1), tmp_path / "plain", spans="sc", method="precision")
    api.threshold(tmp_path / "plain", texts(100, 1, 3), output=tmp_path / "out", min_recall=0.9)
    assert figures(tmp_path / "out", texts(60, 5, 2), tmp_path)["recall"] >= 0.9


def letters(count, seed):
    """The tagger knows Ilse and not Zed, who shows only by his capital."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        words = ["".join(rng.choices("abcdefg", k=3)) for _ in range(12)]
        words[2], words[6], words[9] = "Ilse", rng.choice(["Odo", "Zed"]), "John"
        text = " ".join(words)
        spans = [
            [text.index(words[n]), text.index(words[n]) + len(words[n]), "PER"] for n in (2, 6, 9)
        ]
        rows.append({"text": text, "spans": spans})
    return rows


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return taggers.save_tagger(tmp_path_factory.mktemp("tagger"), taggers.tokenizer_of("cased"))


def judge_of(pipeline):
    return spacy.load(pipeline).get_pipe("selective_spans").judge


def documents(pipeline):
    return judge_of(pipeline).policy.cuts_of("mask")[None].figures["documents"]


def test_a_fifth_of_the_documents_teach_the_scores_and_never_certify(tagger, tmp_path):
    rows = letters(100, 0)
    api.annotate(tagger, rows, tmp_path / "rows.jsonl", spans="ents")
    api.fit(tagger, tmp_path / "rows.jsonl", tmp_path / "out", method="precision", min_recall=0.9)
    assert documents(tmp_path / "out") == 80
    found = figures(tmp_path / "out", letters(40, 1), tmp_path)
    assert (found["recall"], found["words_masked"]) == (1, 0.25)
    api.threshold(tmp_path / "out", rows, output=tmp_path / "again", min_recall=0.85)
    assert 65 < documents(tmp_path / "again") <= 80
    with pytest.raises(api.CertificationError, match=r"only 80.*taught.*calibrate"):
        api.threshold(tmp_path / "out", output=tmp_path / "more", min_recall=0.975)


def test_the_fit_takes_no_documents_that_the_promise_needs(tagger, tmp_path):
    rows = [row for row in letters(300, 0) if "Zed" not in row["text"]][:120]
    api.calibrate(tagger, rows, tmp_path / "out", **MASK | {"min_recall": 0.98})
    assert documents(tmp_path / "out") == 120


def test_a_second_opinion_counts_in_the_mask(tagger, tmp_path):
    other = spacy.blank("en")
    other.add_pipe("entity_ruler").add_patterns([{"label": "PER", "pattern": "Zed"}])
    other.to_disk(tmp_path / "other")
    with pytest.raises(api.CertificationError, match="of the words masked"):
        api.calibrate(tagger, letters(50, 0), tmp_path / "alone", **MASK)
    opinions = [str(tmp_path / "other")]
    api.calibrate(
        tagger,
        letters(50, 0),
        tmp_path / "out",
        second_opinions=opinions,
        **MASK | {"method": "auto"},
    )
    assert api.redact(spacy.load(tmp_path / "out")("ab cd ef. Zed\n\ngh")) == "ab cd ef. ███\n\ngh"


@pytest.fixture(scope="module")
def worse_when_long(tmp_path_factory):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_swayed_by_length", config={"power": -1})
    nlp.to_disk(model := tmp_path_factory.mktemp("swayed"))
    return model


def test_some_longer_rows_among_sentences_do_not_stop_the_cutting(worse_when_long, tmp_path):
    rows = texts(85, 1, 1) + texts(14, 2, 3) + texts(1, 8, 4)
    api.calibrate(worse_when_long, rows, tmp_path / "out", **MASK | {"spans": "sc"})
    assert figures(tmp_path / "out", texts(40, 8, 2), tmp_path)["recall"] >= 0.9


def test_a_file_for_the_threshold_leaves_the_scores_of_the_mask(worse_when_long, tmp_path):
    api.calibrate(worse_when_long, texts(60, 5, 1), tmp_path / "a", **MASK | {"spans": "sc"})
    api.threshold(tmp_path / "a", texts(100, 1, 3), output=tmp_path / "b", coverage=0.5)
    api.threshold(tmp_path / "b", output=tmp_path / "c", min_recall=0.9)
    assert figures(tmp_path / "c", texts(40, 5, 2), tmp_path)["recall"] >= 0.9


def test_a_mask_for_one_label_leaves_the_reading_of_the_others(worse_when_long, tmp_path):
    first, out = tmp_path / "first", tmp_path / "out"
    api.calibrate(worse_when_long, texts(60, 6, 1), first, **MASK | {"spans": "sc"})
    later = {"output": out, "min_recall": 0.9, "for_labels": ["PER"]}
    with pytest.raises(api.SelectiveError, match="single sentences"):
        api.threshold(first, texts(60, 1, 3), **later)
    api.threshold(first, texts(60, 3, 3), **later)
    assert MaskScores.of(judge_of(out).selector.header).sentences == 6


def test_rows_that_taught_the_scores_never_certify_in_other_groups(tagger, tmp_path):
    rows = [row | {"file": n // 10} for n, row in enumerate(letters(100, 0))]
    api.calibrate(tagger, rows, tmp_path / "a", **MASK)
    api.threshold(tmp_path / "a", rows, output=tmp_path / "b", min_recall=0.6, split_by="file")
    draws = judge_of(tmp_path / "b").selector.sample.draws["mask"]
    assert (draws.role == REPEAT).sum() >= 20 * 3


def test_an_ner_scores_a_word_by_the_move_that_it_made_there():
    nlp = ner_pipeline()
    docs = list(nlp.pipe([" ".join(row["text"] for row in tiny.texts(30)), "w1", ""]))
    (long, short, empty) = word_notes(nlp.get_pipe("ner"), docs, by_moves=True)
    inside, is_entity = long.inside.sum(axis=1), np.array([bool(t.ent_type) for t in docs[0]])
    assert len(inside) > 100 and (len(short.inside), len(empty.inside)) == (1, 0)
    assert 0 < inside.min() <= inside.max() < 1 + 1e-6 and 0 < is_entity.mean() < 1
    assert inside[is_entity].mean() > inside[~is_entity].mean()


def test_an_ner_without_labels_scores_no_word():
    nlp = spacy.blank("en")
    ner = nlp.add_pipe("ner")
    nlp.initialize()
    (notes,) = word_notes(ner, [nlp("Ada left")], by_moves=True)
    assert notes.inside.shape == (2, 0) and not notes.goes_on.any()
