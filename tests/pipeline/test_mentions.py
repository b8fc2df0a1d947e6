"""A name that is masked in one place is masked wherever the document mentions it."""

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language

import spacy_selective as api
from spacy_selective.sources.mentions import at_every_mention

VOCABS = {lang: spacy.blank(lang).vocab for lang in ("en", "xx")}


def spread_marks(marked, lang="en"):
    """A star marks a masked word."""
    words = [word.lstrip("*") for word in marked.split()]
    scores = np.array([[word[0] == "*"] for word in marked.split()], np.float32).reshape(-1, 1)
    raised = at_every_mention(words, scores, VOCABS[lang])[:, 0]
    return " ".join("*" * int(score) + word for word, score in zip(words, raised, strict=True))


@pytest.mark.parametrize("lang", VOCABS)
@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("*Ilse *Varga", "wrote . *Varga and *VARGA , *ilse *varga"),
        ("*Müller", "or *Mu\u0308ller or *MULLER"),
        ("*Bank *of *the *West", "is one of the best . So is *Bank *of *the *West"),
        ("*The *Hague", "is near . The rest of the way to *the *Hague"),
        ("*BANK *OF *ENGLAND", "IS ONE OF THEM"),
        ("*Jean *- *Marc", "is well - known , *Jean *- *Marc"),
        ("*Malcolm *X", "X marks *Malcolm *X"),
        ("*Minh *Le", "and Mr *Le saw le chat"),
        ("*Minh *To", "rented it . *To paid to ask Mr. *To"),
        ("*Jabba *The *Hutt", "left . The rest stayed"),
        ("*Studio *54", "had 54 seats"),
        ("*ab1234", "is *AB1234"),
        ("*王 *伟", "和 国 王 见 *王 *伟"),
        ("", ""),
    ],
)
def test_names_spread_and_incidental_words_do_not(first, rest, lang):
    assert spread_marks(f"{first} {rest.replace('*', '')}", lang) == f"{first} {rest}".strip()


@pytest.mark.parametrize("lang", VOCABS)
@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("*Omar *Keel", "*omar.keel@acme.com bob@acme.com acme com *linkedin.com/in/omar-keel"),
        ("*Keel", '*Keel:12 *Keel[1 *user":"keel *b>keel</b *name=keel&id=3 *keel_o.pdf user b'),
        ("*Keel", r"*hi\nKeel *hi\nkeel *a%2Fkeel *keel84 *OmarKeel *DRKeel *Keel说 keeling.pdf"),
        ("*Tom", r"*C:\tom atom.pdf"),
        ("*Müller", "*mu\u0308ller_cv.pdf *muller@acme.com"),
        ("*Sam *Hall", "*samhall *hallsam@acme.com *shall@acme.com Shall halls"),
        ("*Sam *Hall", r"*/home/shall/notes *shall_cv.pdf *halls@acme.com *C:\Users\shall"),
        ("*Ilse *Varga", "*ivarga *VargaI *ivarga_cv.pdf *vargai@acme.com ovarga"),
        ("*Sam *Hall", "*https://x.org/shall"),
        ("*Will *Wu", "*will@acme.com *wu:3 willow.pdf"),
        ("*o'brien", "*o'brien:12 *obrien@acme.com"),
        ("*ab1234", "*id=AB1234 id=cd1234"),
        ("*Bank *of *X *54", "one/of x.pdf 54:10"),
        ("*Keel:12", "and *keel *keel@acme.com 12 12:30"),
        ("*https://acme.com/in/varga", "and *Varga https://other.com/in/bob com In"),
        ("*Keel", "*keel@acme.com Acme"),
        ("*McDonald", "Donald McCain"),
    ],
)
def test_a_name_is_masked_inside_a_larger_token(first, rest, lang):
    assert spread_marks(f"{first} {rest.replace('*', '')}", lang) == f"{first} {rest}"


def test_a_name_that_is_also_a_stop_word():
    found = spread_marks("*Will *Turner will come . Will said so , as will turner")
    assert found == "*Will *Turner will come . *Will said so , as *will *turner"


_WORDS = st.sampled_from(["Ada", "Bank", "varga", "of", "the", "-", "may", "May", "王", "伟"])


@given(st.lists(st.tuples(_WORDS, st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=40))
def test_at_any_cut_a_name_is_masked_everywhere_or_nowhere(rows):
    words = [row[0] for row in rows]
    scores = np.array([row[1:] for row in rows], np.float32)
    raised = at_every_mention(words, scores, VOCABS["en"])
    assert (raised >= scores).all()
    assert (raised.max(axis=0) == scores.max(axis=0)).all()
    for length in range(1, 5):
        lowest = {}
        for n in range(len(words) - length + 1):
            name = tuple(words[n : n + length])
            if {"Ada", "Bank", "varga", "May"} & set(name) or name == ("王", "伟"):
                score = raised[n : n + length].min(axis=0).tolist()
                assert lowest.setdefault(name, score) == score


@Language.component("tests_titled_names")
def titled_names(doc):
    doc.ents = [spacy.tokens.Span(doc, t.i + 1, t.i + 3, "PER") for t in doc if t.text == "Dr"]
    return doc


def test_the_certificate_and_the_report_count_every_mention(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_titled_names")
    nlp.to_disk(tmp_path / "model")
    rows = [
        {
            "text": f"Dr Ilse Varga left . Varga is in room {n}",
            "spans": [[3, 13, "PER"], [21, 26, "PER"]],
        }
        for n in range(60)
    ]
    options = {"spans": "ents", "method": "precision", "min_recall": 0.9}
    with pytest.warns(api.SelectiveWarning, match="holds only for whole texts"):
        assert api.calibrate(tmp_path / "model", rows, tmp_path / "out", **options).certified
    report = api.evaluate(tmp_path / "out", rows, tmp_path / "report")["pooled"]["mask"]
    assert (report["recall"], report["words_masked"]) == (1, 0.3)
    docs = spacy.load(tmp_path / "out").pipe(["Varga met Dr Ilse Varga", "Varga left"])
    assert [*map(api.redact, docs)] == ["█████ met Dr ██████████", "Varga left"]
