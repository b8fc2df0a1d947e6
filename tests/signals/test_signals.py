import math

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from spacy_selective import SelectiveError, make_pair
from spacy_selective.io.docs import make_doc, texts_of, was_shortened
from spacy_selective.signals.negation import negation_words
from spacy_selective.signals.span_features import SpanFeatures
from spacy_selective.signals.words import WordFeatures
from spacy_selective.sources.base import Predictions

NLP = spacy.blank("en")
TEXT = st.lists(
    st.text(max_size=5) | st.sampled_from([" ||| ", " ", "\0", "שלום", "你好", "🙂"])
).map("".join)


def features(a, b, language="en"):
    words = WordFeatures("pair", tuple(negation_words(language)))
    columns = words.columns(Predictions(None, (), [(a, b)]), words.roles, None)
    return {name: column[0] for name, column in columns.items()}


@given(TEXT, TEXT)
def test_any_two_texts_come_back_from_a_pair(a, b):
    assert texts_of(make_pair(NLP, a, b), "pair") == (a, b)
    assert all(map(math.isfinite, features(a, b).values()))


def test_a_pair_has_a_sentence_boundary_and_survives_retokenising():
    doc = make_pair(NLP, "New York is big", "It is")
    assert [sentence.text for sentence in doc.sents] == ["New York is big |||", "It is"]
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    assert texts_of(doc, "pair") == ("New York is big", "It is")


@pytest.mark.parametrize("text", ["a b", "a ||| b ||| c", "a ||| ||| b"])
def test_a_text_needs_the_separator_exactly_once(text):
    assert texts_of(NLP(text), "pair") is None


@pytest.mark.parametrize("unit", ["!", "🙂", "你"])
def test_a_million_unbroken_characters_are_shortened(unit):
    doc = make_pair(NLP, unit * 1_000_001, "b\ud800")
    first, second = texts_of(doc, "pair")
    assert was_shortened(doc)
    assert (len(doc.text), set(first), second) == (NLP.max_length, {unit}, "b\ufffd")


def test_cutting_up_a_long_run_keeps_the_text():
    text = "a  " + "x" * 1200 + " b " + "." * 1000 + "\n"
    assert make_doc(NLP, text).text == text
    with pytest.raises(SelectiveError, match="not NoneType"):
        make_pair(NLP, "a", None)


def test_lexical_values():
    values = features("I can’t pay 20 euros", "I pay 30 euros")
    assert (values["length_a"], values["length_b"], values["shared_words"]) == (6, 4, 3)
    assert (values["jaccard"], values["overlap_a"], values["overlap_b"]) == (3 / 7, 0.5, 0.75)
    assert values["negation_a"] == values["negation_differs"] == values["numbers_differ"] == 1
    assert features("我爱你", "我恨你")["shared_words"] == 2


@pytest.mark.parametrize(
    ("language", "negated", "plain"),
    [
        ("de", "Das geht nicht", "Das geht"),
        ("fr", "Il n'aime que ça", "Il aime"),
        ("es", "Nunca voy", "Voy"),
    ],
)
def test_negation_by_language(language, negated, plain):
    assert features(negated, plain, language)["negation_differs"] == 1
    assert features(negated, plain, "en")["negation_differs"] == 0


def test_position_counts_words_from_one():
    doc = NLP("word " * 100)
    found = Predictions(None, (), [[doc[4:6]], [doc[49:50]]])
    columns = SpanFeatures(0).columns(found, ["position"], None)
    assert list(columns) == ["position"]
    assert columns["position"] == pytest.approx([0.95, 0.5])
