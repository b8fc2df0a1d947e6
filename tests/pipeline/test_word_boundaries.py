"""Where a token classifier's words begin and end, with each family of tokenizers."""

import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.model.inference import Backend, ModelRunner
from spacy_selective.model.tagger_text import TaggerText
from spacy_selective.sources.token_classifier import TokenClassifier
from spacy_selective.sources.token_splits import fine_offsets

from .. import tiny
from ..taggers import FAMILIES, save_tagger, tokenizer_of

NAME = "selective_token_classifier"
NAMED = [
    "Please ask [Ilse] about it",
    "Best regards,\n[Ilse]",
    "name\t[Ilse Varga]\r\n\r\nroom 4",
    "Our driver ([Ilse]) was late",
    "It was [Ilse], I think.",
    "We thanked  [Ilse].",
    "bought by [Odo GmbH].\nand [Anna GmbH].",
    "That is [Ilse]'s desk",
    'She said "[Odo Brandt]"\u00a0twice',
    "Happy birthday [Ilse]🎉",
    "Thanks [Ilse Varga]😊 see you soon",
    "I met 🙂[Odo Brandt]🙂 today",
    "love ❤\ufe0f[Odo]❤\ufe0f and 👩\u200d💻[Anna]👍🏽 and [John]\U0001faea",
    "we met [Mu\u0308ller] and [He\u0301le\u0300ne] there",
    "a </s> [Ilse] <mask>\n[Odo]",
]
UNSPACED = ["昨天我和[王伟]开了会。", "[王伟]明天到。", "我和[Ilse]开了会。[王伟]到了"]
SHOUTED = [
    "PLEASE CALL [JOHN LEE] OR [ANNA WU] ABOUT THE BINS",
    "Ask [JEAN-MARC] or [HÉLÈNE]",
    "i emailed [will turner] about it",
]


def plain(marked):
    return re.sub(r"[][]", "", marked)


def blanked(marked):
    return re.sub(r"\[(.*?)]", lambda found: "█" * len(found[1]), marked)


def bracketed(doc):
    text = doc.text
    for span in doc.ents[::-1]:
        text = f"{text[: span.start_char]}[{span.text}]{text[span.end_char :]}"
    return text


def rows(count=40):
    return [
        {"text": f"we saw Ilse in room {n}", "spans": [[7, 11, "PER"]] * (n > 0)}
        for n in range(count)
    ]


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, tmp_path_factory):
    return save_tagger(tmp_path_factory.mktemp(request.param), tokenizer_of(request.param))


@pytest.fixture(scope="module")
def cased(tmp_path_factory):
    return save_tagger(tmp_path_factory.mktemp("cased"), tokenizer_of("cased"))


def test_the_name_alone_is_the_span(model):
    assert [*map(bracketed, tiny.tagging(model).pipe(map(plain, NAMED)))] == NAMED


@pytest.mark.parametrize("lang", ["en", "xx", "zh"])
def test_a_name_is_found_in_an_unspaced_script(model, lang):
    nlp = spacy.blank(lang)
    nlp.add_pipe(NAME, config={"model_name": model})
    assert [*map(bracketed, nlp.pipe(map(plain, UNSPACED)))] == UNSPACED


def test_the_name_alone_is_masked(model, tmp_path):
    api.calibrate(model, rows(), tmp_path / "out", spans="ents", method="precision", min_recall=0.9)
    nlp, marked = spacy.load(tmp_path / "out"), [*NAMED, *UNSPACED, *SHOUTED]
    found = [api.redact(doc) for doc in nlp.pipe(map(plain, marked))]
    assert found == [*map(blanked, marked)]


def test_every_gold_span_of_the_sample_can_be_matched(model):
    nlp = tiny.tagging(model)
    annotator = nlp.get_pipe(NAME).annotator
    sample = tiny.read_jsonl(Path(__file__).parents[2] / "assets/entities_dev.jsonl")
    read = annotator.tagger.read([row["text"] for row in sample], Backend())
    for row, pieces in zip(sample, read, strict=True):
        starts = pieces.offsets[pieces.starts_word, 0]
        ends = pieces.offsets[[*pieces.starts_word[1:], True], 1]
        words = fine_offsets(nlp.make_doc(row["text"]))
        starts, ends = np.intersect1d(starts, words[:, 0]), np.intersect1d(ends, words[:, 1])
        assert all(span["start"] in starts and span["end"] in ends for span in row["spans"])


def test_a_special_token_in_a_text_is_text(model, monkeypatch):
    seen, run = [], ModelRunner.run_tokens
    monkeypatch.setattr(
        ModelRunner, "run_tokens", lambda self, rows: seen.extend(rows) or run(self, rows)
    )
    tiny.tagging(model)("a </s><s> b<mask> <pad> \uff1c/s\uff1e <<s>s>")
    assert seen
    assert all({0, 1, 2, 4}.isdisjoint(row.ids[1:-1]) for row in seen)


@pytest.mark.parametrize("family", ["unigram", "unigram-spaces"])
def test_a_tag_on_the_bare_space_before_a_word_is_that_words(family, tmp_path):
    model = save_tagger(tmp_path, tokenizer_of(family), {"▁": "B-PER"})
    assert bracketed(tiny.tagging(model)("Ilse Xy Varga")) == "Ilse [Xy] Varga"


@pytest.mark.parametrize("family", ["bytes", "unigram"])
def test_punctuation_inside_a_token_does_not_end_a_name(family, tmp_path):
    nlp = tiny.tagging(save_tagger(tmp_path, tokenizer_of(family)))
    assert bracketed(nlp("to Odo'x Varga and @Ilse")) == "to [Odo'x Varga] and [@Ilse]"


def test_a_split_clause_keeps_sentences_and_earlier_spans(cased):
    text, nlp = "Bo came. 昨天我和王伟开了会。 Bo left.", tiny.tagging(cased)
    nlp.add_pipe("sentencizer", first=True)
    rule = {"label": "X", "pattern": "Bo", "id": "bo"}
    nlp.add_pipe("entity_ruler", first=True).add_patterns([rule])
    doc = nlp(text)
    assert [span.text for span in doc.ents] == ["Bo", "王伟", "Bo"]
    assert [(x.text, x.id_) for x in nlp("我和王伟到 Bo").ents] == [("王伟", ""), ("Bo", "bo")]
    assert [span.text for span in doc.sents] == ["Bo came.", "昨天我和王伟开了会。", "Bo left."]
    assert [span.text for span in nlp("我和王伟到").sents] == ["我和王伟到"]
    nlp.add_pipe("span_ruler", first=True).add_patterns([{"label": "X", "pattern": "left"}])
    doc = nlp(text)
    assert [span.text for span in doc.spans["ruler"]] == ["left"]
    assert doc.ents[1].text == "昨天我和王伟开了会"


def test_a_later_ruler_gets_the_tokens_that_its_patterns_were_made_of(cased):
    nlp = tiny.tagging(cased)
    nlp.add_pipe("span_ruler").add_patterns([{"label": "ORG", "pattern": "of Odo GmbH."}])
    doc = nlp("part of Odo GmbH.")
    assert [span.text for span in doc.spans["ruler"]] == ["of Odo GmbH."]


@given(st.text("ae \n\u0301\u200b\u200d\ufe0f🎉王\u1100\u1161.", max_size=12) | st.text(max_size=8))
def test_each_prepared_character_knows_where_it_came_from(text):
    prepared = TaggerText.of(text)
    assert len(prepared.sources) == len(prepared.text)
    covered = sorted({(start, end) for start, end in prepared.sources.tolist() if start < end})
    assert "".join(text[start:end] for start, end in covered) == text
    for letter, (start, end) in zip(prepared.text, prepared.sources, strict=True):
        assert letter == " " or letter in unicodedata.normalize("NFC", text[start:end])


@pytest.fixture
def unnumbered(monkeypatch):
    """Until it is undone, taggers are recorded without the number of their way to read words."""
    in_force = TokenClassifier.in_force.fget

    def recorded(self):
        return {key: value for key, value in in_force(self).items() if key != "word_reading"}

    monkeypatch.setattr(TokenClassifier, "in_force", property(recorded))
    monkeypatch.setattr("spacy_selective.sources.migrations.WORD_READING", "factory")
    return monkeypatch


def test_certificates_from_another_reading_are_void(cased, unnumbered, tmp_path):
    options = {"spans": "ents", "method": "precision", "min_recall": 0.9, "max_risk": 0.3}
    assert api.calibrate(cased, rows(90), tmp_path / "old", **options).certified
    api.annotate(cased, rows(), tmp_path / "rows.jsonl", spans="ents")
    unnumbered.undo()
    said = "word boundaries.*mask is void.*threshold is void"
    with pytest.warns(SelectiveWarning, match=said):
        spacy.load(tmp_path / "old").to_disk(tmp_path / "copy")
    with pytest.warns(SelectiveWarning, match=said):
        point = spacy.load(tmp_path / "copy").get_pipe("selective_spans").operating_point
    assert '"certified": true' not in json.dumps(point)
    with pytest.raises(SelectiveError, match=r"word boundaries.*Run annotate again"):
        api.fit(cased, tmp_path / "rows.jsonl", tmp_path / "fitted")
    with pytest.warns(SelectiveWarning, match=said):
        api.calibrate(tmp_path / "old", rows(90), tmp_path / "new", **options)
    assert (
        spacy.load(tmp_path / "new")
        .get_pipe("selective_spans")
        .operating_point["mask"]["certified"]
    )


def test_a_second_opinion_from_another_reading_voids_its_pipeline(cased, unnumbered, tmp_path):
    rules = spacy.blank("en")
    words = ["Ilse", "Xlse"]
    rules.add_pipe("entity_ruler").add_patterns([{"label": "PER", "pattern": w} for w in words])
    rules.to_disk(tmp_path / "rules")
    some = [
        {"text": f"we saw {words[n % 2]} in {n}", "spans": [[7, 11, "PER"]] * (n % 2 == 0)}
        for n in range(120)
    ]
    options = {"spans": "ents", "method": "context", "second_opinions": [cased]}
    api.calibrate(tmp_path / "rules", some, tmp_path / "old", **options)
    unnumbered.undo()
    with pytest.warns(SelectiveWarning, match="word boundaries .* of the second opinion"):
        assert spacy.load(tmp_path / "old")("we saw Ilse in 3").ents[0]._.calibrated_conf > 0.5


@Language.component("cats_from_entities")
def cats_from_entities(doc):
    doc.cats = {"name": 0.9, "other": 0.1} if doc.ents else {"name": 0.2, "other": 0.8}
    return doc


def test_cats_after_a_tagger_from_another_reading_are_void(cased, unnumbered, tmp_path):
    nlp = tiny.tagging(cased)
    nlp.add_pipe("cats_from_entities")
    nlp.to_disk(model := tmp_path / "model")
    some = [
        {"text": f"we saw {word} in {n}", "label": label}
        for n in range(45)
        for word, label in (("Ilse", "name"), ("it", "other"))
    ]
    assert api.calibrate(model, some, tmp_path / "old", max_risk=0.3).certified
    api.annotate(model, some, tmp_path / "rows.jsonl")
    unnumbered.undo()
    with pytest.warns(SelectiveWarning, match="word boundaries.*threshold is void"):
        point = spacy.load(tmp_path / "old").get_pipe("selective_cats").operating_point
    assert not point["overall"]["certified"]
    with pytest.raises(SelectiveError, match=r"word boundaries.*Run annotate again"):
        api.fit(model, tmp_path / "rows.jsonl", tmp_path / "fitted")
