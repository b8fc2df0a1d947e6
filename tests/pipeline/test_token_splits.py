"""Splitting a Doc's tokens gives what spaCy's retokenizer gives, and loses nothing."""

import gc

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc, Span

from spacy_selective.sources.token_splits import can_split, sentences_are_final, split_tokens

NLP = spacy.blank("en")


@given(st.text("aB王. \n", max_size=20), st.sets(st.integers(0, 20)))
def test_the_tokens_are_the_retokenizers(text, edges):
    ours, theirs = NLP(f"{text} don't"), NLP(f"{text} don't")
    split_tokens(ours, edges)
    with theirs.retokenize() as retokenizer:
        for token in theirs:
            marked = (
                "|" * (n > 0 and token.idx + n in edges) + x for n, x in enumerate(token.text)
            )
            if len(parts := "".join(marked).split("|")) > 1:
                retokenizer.split(token, parts, [(token, n) for n in range(len(parts))])
    names = ["ORTH", "IDX", "SPACY", "NORM", "ENT_IOB"]
    assert ours.to_array(names).tolist() == theirs.to_array(names).tolist()
    assert ours.text == f"{text} don't"


def test_all_else_on_the_doc_stays():
    doc = Doc(NLP.vocab, ["abcd", "efgh", "ij"], sent_starts=[True, True, False])
    doc.set_ents([Span(doc, 1, 3, "ORG", kb_id="Q1", span_id="acme")], default="missing")
    doc.cats, doc.sentiment, doc.spans["sc"] = {"a": 1.0}, 0.5, []
    doc.spans["sc"].attrs["scores"], doc.user_data["key"] = [], "value"
    for hooks in (doc.user_hooks, doc.user_token_hooks, doc.user_span_hooks):
        hooks["vector"] = lambda _: "hooked"
    held = doc[2]
    split_tokens(doc, {2, 6})
    gc.collect()
    assert [token.text for token in doc] == ["ab", "cd", "e", "fgh", "ij"]
    assert [token.ent_iob_ for token in doc] == ["", "", "B", "I", "I"]
    assert [(x.text, x.label_, x.kb_id_, x.id_) for x in doc.ents] == [
        ("efgh ij", "ORG", "Q1", "acme")
    ]
    assert [span.text for span in doc.sents] == ["abcd", "efgh ij"]
    assert (doc.cats, doc.sentiment, doc.user_data) == ({"a": 1.0}, 0.5, {"key": "value"})
    assert doc.spans["sc"].attrs == {"scores": []} and doc.has_unknown_spaces
    assert doc.vector == doc[0].vector == doc[:2].vector == "hooked"
    assert held.text == "ij"


def test_sentences_that_nothing_has_marked_stay_open():
    for text in ("ab.cd", "ab.cd ef"):
        split_tokens(doc := NLP(text), {2, 3})
        assert not doc.has_annotation("SENT_START")


@pytest.mark.parametrize(
    ("order", "disabled", "expected"),
    [
        ("sx", "", True),
        ("sx", "s", False),
        ("xs", "x", False),
        ("sxt", "", False),
        ("x", "", False),
    ],
)
def test_sentences_are_final_if_the_last_to_mark_them_has_run(order, disabled, expected):
    nlp = spacy.blank("en")
    for name in order:
        nlp.add_pipe("entity_ruler" if name == "x" else "sentencizer", name)
    with nlp.select_pipes(disable=[*disabled]):
        assert sentences_are_final(nlp, "x") == expected


def test_the_pieces_of_a_blocked_token_are_blocked():
    doc = NLP("abcd ef")
    doc.set_ents([], blocked=[doc[:1]], default="unmodified")
    split_tokens(doc, {2})
    assert ([token.ent_iob_ for token in doc], doc.ents) == (["B", "B", ""], ())


def test_the_vector_and_its_norm_are_those_of_the_new_tokens():
    doc = spacy.blank("en")("abcd ef")
    for word, vector in (("ef", [1, 0]), ("cd", [0, 9])):
        doc.vocab.set_vector(word, np.array(vector, "float32"))
    assert doc.vector_norm == 0.5
    split_tokens(doc, {2})
    assert doc.vector_norm == pytest.approx(np.hypot(1, 9) / 3)


@pytest.mark.parametrize("keep", [lambda doc: doc[1], lambda doc: {"names": [(doc[1:], 0.5)]}])
def test_a_doc_is_not_split_once_an_extension_holds_a_token_or_a_span(keep):
    Doc.set_extension("tests_kept", default=None, force=True)
    doc = NLP("abcd ef")
    doc._.tests_kept = {"names": [("ef", 0.5)]}
    assert can_split(doc)
    doc._.tests_kept = keep(doc)
    assert not can_split(doc)
    Doc.remove_extension("tests_kept")
