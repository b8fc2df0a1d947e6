"""E-mail addresses and phone numbers are found however the tokenizer cuts them."""

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api


def finder(lang="en"):
    nlp = spacy.blank(lang)
    nlp.add_pipe("selective_contacts")
    return nlp


FINDERS = [finder(lang) for lang in ("en", "de", "xx", "zh")]
CONTACTS = {
    "EMAIL": [
        *("desk@example.org", "first-last+tag@Example.Org", "Desk.Help@Example.Com"),
        *("o'brien@mail.example.co.uk", "mu\u0308ller@mu\u0308nchen.example"),
        *("taro\uff20example\uff0ejp", "ram@उदाहरण.भारत", "jo@exam\xadple.org", r"jo@my\-host.org"),
        *('jo.smith"@example.org', "jo@example.org/al@example.org"),
    ],
    "PHONE": [
        *("07700 900123", "+1 (555) 010-0199", "555.010.0199", "030/901820", "5550100"),
        *("555\u00a0010\u00a00199", "555  010  0199", "555 010\r\n0199", "555\u2011010\u20110199"),
        *("555-010-0199x12", "555 010 0199, ext. 12", "+44 (0)20 7946 0000", "01 99 00 12 34"),
        *("\uff10\uff13\uff0d1234\u30fc5678", "03\uff081234\uff095678", "+49 [0]30 123456"),
        *("+972\u200e-50\u200e-123", r"555\-010\-0199", "555&nbsp;0100", "555-010\r\n    0199"),
        *("555-0199 (Ext: 12", "555-0199 extension 12"),
    ],
}
_CONTACT = st.sampled_from([(label, x) for label, some in CONTACTS.items() for x in some])
_BEFORE = st.sampled_from(
    ["", "Call ", "Mobile:", "Tel.", "<", "(", '"', "|", "**", "\n", "a=", "见"]
)
_AFTER = st.sampled_from(["", ".", " now", ">", ").", '",', "|", "**", "\nNext", ";x", "。"])


@given(st.sampled_from(FINDERS), _BEFORE, _CONTACT, _AFTER)
def test_all_of_a_contact_is_in_one_entity(nlp, before, labelled, after):
    label, contact = labelled
    (found,) = nlp(before + contact + after).ents
    assert found.label_ == label and contact in found.text


@pytest.mark.parametrize(
    "text",
    ["We met @ 5 on 12 May 2024.", "Ask @desk for 1,250,000 or 3.14", "a@b", "", "a" * 10**5],
)
def test_other_text_is_left(text):
    assert not FINDERS[0](text).ents


@pytest.mark.parametrize("nlp", FINDERS)
@pytest.mark.parametrize("between", ["\uff0c", "或者", "?cc=", " x "])
@pytest.mark.parametrize("both", [("jo@example.org", "al@example.com"), ("555-0199", "555-0188")])
def test_the_second_of_two_is_found_too(nlp, between, both):
    found = [span.text for span in nlp(between.join(both)).ents]
    assert all(any(contact in text for text in found) for contact in both)


def test_earlier_entities_stay_and_one_that_overlaps_is_joined():
    nlp = finder()
    names = [{"label": "PER", "pattern": name} for name in ("Ada", "Room 555")]
    nlp.add_pipe("entity_ruler", first=True).add_patterns(names)
    found = nlp("Ada is in Room 555 010 0199 or at 5550100@example.org").ents
    assert [(span.text, span.label_) for span in found] == [
        ("Ada", "PER"),
        ("Room 555 010 0199", "PHONE"),
        ("5550100@example.org", "EMAIL"),
    ]


def test_a_mask_hides_contacts_that_its_labelled_rows_lack_also_across_sentences(tmp_path):
    nlp = finder()
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PER", "pattern": "Ada"}])
    nlp.to_disk(tmp_path / "model")
    rows = [{"text": f"Ada is in room {n}", "spans": [[0, 3, "PER"]]} for n in range(60)]
    api.calibrate(tmp_path / "model", rows, tmp_path / "out", spans="ents", min_recall=0.9)
    text = "Ada left. Write to Desk.Help@Example.Com. Or call 555 010.\n\n0199 today."
    hidden = api.redact(spacy.load(tmp_path / "out")(text), placeholders=True)
    assert " ".join(hidden.split()) == "[PER_1] left. Write to [EMAIL_1]. Or call [PHONE_1] today."
