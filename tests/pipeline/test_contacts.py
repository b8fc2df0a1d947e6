"""E-mail addresses and phone numbers are found however the tokenizer cuts them."""

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective.pipeline import contacts

from .. import taggers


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
        *("jo%40example.org", "Smith@HOST", "jo@\nexample.org", "jo@my-\r\n> host.org"),
    ],
    "PHONE": [
        *("07700 900123", "+1 (555) 010-0199", "555.010.0199", "030/901820", "5550100"),
        *("555\u00a0010\u00a00199", "555  010  0199", "555 010\r\n0199", "555\u2011010\u20110199"),
        *("555-010-0199x12", "555 010 0199, ext. 12", "+44 (0)20 7946 0000", "01 99 00 12 34"),
        *("\uff10\uff13\uff0d1234\u30fc5678", "03\uff081234\uff095678", "+49 [0]30 123456"),
        *("+972\u200e-50\u200e-123", r"555\-010\-0199", "555&nbsp;0100", "555-010\r\n    0199"),
        *("555-0199 (Ext: 12", "555-0199 extension 12", "555-0199 - extn #12"),
        *("020 79\r\n> > 46 09 58", "555_010_0199", "555%20010%200199", "555+010+0199"),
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


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("- 555-0199\n- (555) 0188 / 555-0177. 555-0166", "555-0199|(555) 0188|555-0177|555-0166"),
        ("555 010 01\n99\n555-0188", "555 010 01\n99|555-0188"),
        ("10:15 - +44 7700 900123: hi", "+44 7700 900123"),
        ("See 20240517müller.pdf or varga_5550199", "20240517müller.pdf|varga_5550199"),
    ],
)
def test_each_contact_is_an_entity_of_its_own(text, found):
    assert [span.text for span in FINDERS[0](text).ents] == found.split("|")


@given(st.text("15 \n\t>+(-./x", min_size=14, max_size=60))
def test_cutting_a_run_into_numbers_leaves_no_digit_out(text):
    hidden = {n for span in FINDERS[0](text).ents for n in range(span.start_char, span.end_char)}
    in_runs = {n for run in contacts._PHONE.finditer(text) for n in range(*run.span())}
    assert {n for n in in_runs if text[n].isdigit()} <= hidden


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


@pytest.mark.parametrize("text", ["Ask Ilse Varga5550199", "Ask Ilse Brandt"])
def test_a_name_is_hidden_though_a_rule_has_taken_part_of_it(text, tmp_path):
    nlp = finder()
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "ORG", "pattern": "Brandt"}])
    tagger = taggers.save_tagger(tmp_path / "tagger", taggers.tokenizer_of("cased"), sureness=1)
    nlp.add_pipe("selective_token_classifier", config={"model_name": tagger})
    nlp.to_disk(tmp_path / "model")
    rows = [{"text": f"Odo is in room {n}", "spans": [[0, 3, "PER"]]} for n in range(60)]
    api.calibrate(tmp_path / "model", rows, tmp_path / "out", spans="ents", min_recall=0.9)
    doc = spacy.load(tmp_path / "out")(text)
    assert len(doc.ents) == 1 and "Ilse" not in doc.ents[0].text
    assert api.redact(doc).strip("█ ") == "Ask"
