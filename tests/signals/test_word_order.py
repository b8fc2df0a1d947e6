"""The ceiling on the confidence of pairs in which two phrases have changed places."""

import random

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.language import Language

import spacy_selective as api
from spacy_selective.signals.word_order import WordOrder

from .. import tiny

score = WordOrder(("and", "or")).score


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Ann sued Bob", "Bob sued Ann"),
        ("the dog bit the man", "the man bit the dog"),
        ("cheap flights from new york to paris", "flights from paris to new york"),
        ("Shares fell from 12.5 to about 9 today", "The shares fell from 9 to about 12.5"),
        ("Acme Inc said it will buy Zenith for cash", "Zenith will buy Acme Inc for cash"),
        ("smoking causes stress in adults", "stress causes smoking in adults"),
        ("张三打了李四", "李四打了张三"),
    ],
)
def test_an_exchange_scores_high(first, second):
    assert score(first, second) > 2.5


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Ann sued Bob", "Ann sued Bob"),
        ("Ann and Bob were sued", "Bob and Ann were sued"),
        ("On Monday he left town", "He left town on Monday"),
        ("Prices will rise, the bank said", "The bank said that prices will rise"),
        ("Ann sued Bob", "Carl sued Dora"),
        ("", "?"),
    ],
)
def test_a_list_or_a_moved_phrase_does_not(first, second):
    assert score(first, second) < 2


@settings(max_examples=60, derandomize=True)
@given(*[st.lists(st.sampled_from(["a", "b", "C", "D", "1", "2", "and", "?"])).map(" ".join)] * 2)
def test_the_order_of_the_texts_does_not_matter(first, second):
    assert 0 <= score(first, second) == score(second, first) <= 5.75


@Language.component("tests_same_words")
def same_words(doc):
    """Like many real models, it takes two texts with the same words for duplicates."""
    first, second = (set(side.split()) for side in doc.text.split(" ||| "))
    same = 0.97 if first == second else 0.03
    doc.cats = {"same": same, "other": 1 - same}
    return doc


def test_a_pipeline_abstains_on_an_exchange_and_says_why(tmp_path):
    rng, rows = random.Random(0), []
    for at in range(300):
        words, cut = rng.sample(tiny.WORDS, 12), rng.randrange(12)
        other = words[cut:] + words[:cut] if at % 2 else rng.sample(tiny.WORDS, 12)
        label = "same" if at % 2 else "other"
        rows.append({"text_a": " ".join(words), "text_b": " ".join(other), "label": label})
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_same_words")
    nlp.to_disk(tmp_path / "model")
    with pytest.warns(api.SelectiveWarning, match="too few to learn"):
        result = api.calibrate(tmp_path / "model", rows, tmp_path / "out", sts_model="none")
    assert [*result.details.ceilings] == ["signs that two phrases changed places"]
    nlp, a = spacy.load(tmp_path / "out"), tiny.WORDS[:12]
    swapped, moved = (
        nlp(api.make_pair(nlp, " ".join(a), " ".join(b)))
        for b in ([*a[:2], a[8], *a[3:8], a[2], *a[9:]], a[5:] + a[:5])
    )
    assert swapped._.calibrated_conf < 0.8 < 0.98 < moved._.calibrated_conf
    assert api.explain(nlp, swapped).signals["signs that two phrases changed places"] < -0.2
