"""Spans in text that is unlike the labelled text."""

import json
import random
import zlib

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language
from spacy.tokens import Span, SpanGroup

import spacy_selective as api
from spacy_selective import SelectiveWarning
from spacy_selective.signals.surroundings import surroundings

NAME, SPANS = "selective_spans", {"spans": "sc", "method": "precision"}
WORDS = [a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "bdfgklmnprst"]
WEIGHTS = [1 / rank**1.2 for rank in range(1, len(WORDS) + 1)]
TWEET = "@bab_99 Ada #bad!! :-) https://t.co/x9 😂"
FOREIGN = "Gestern wurde Ada wieder einmal ohne ihren großen Koffer gesehen."


@Language.component("tests_two_names")
def two_names(doc):
    spans = [Span(doc, t.i, t.i + 1, "PER") for t in doc if t.text in ("Ada", "May")]
    doc.spans["sc"] = SpanGroup(doc, name="sc", attrs={"scores": [0.9] * len(spans)}, spans=spans)
    return doc


def row(text):
    """Ada is a person, and May is none."""
    start = text.find("Ada")
    return {"text": text, "spans": [[start, start + 3, "PER"]] * (start >= 0)}


def rows(count, seed=0):
    rng, found = random.Random(seed), []
    for _ in range(count):
        words = rng.choices(WORDS, WEIGHTS, k=rng.randint(8, 20))
        words.insert(rng.randrange(1, len(words)), "Ada" if rng.random() < 0.9 else "May")
        found.append(row(f"So {' '.join(words)}."))
    return found


def reasons(folder, texts):
    records = api.score(spacy.load(folder), texts)
    return [span["abstain_reason"] for record in records for span in record["spans"]]


def share_unfamiliar(folder, texts):
    found = reasons(folder, texts)
    return found.count("unfamiliar") / len(found)


def signals(folder):
    return spacy.load(folder).get_pipe(NAME).judge.signals


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    nlp, folder = spacy.blank("en"), tmp_path_factory.mktemp("names")
    nlp.add_pipe("tests_two_names")
    nlp.to_disk(folder)
    return folder


@pytest.fixture(scope="module")
def checked(names, tmp_path_factory):
    output = tmp_path_factory.mktemp("checked") / "out"
    api.calibrate(names, rows(500), output, **SPANS)
    return output


@pytest.mark.parametrize(("text", "topic"), [(TWEET, "style"), (FOREIGN, "vocabulary")])
def test_a_sure_span_in_unfamiliar_text_abstains_and_says_why(checked, text, topic):
    nlp = spacy.load(checked)
    doc = nlp(text)
    (span,) = doc.spans["sc"]
    assert (span._.abstain, span._.abstain_reason) == (True, "unfamiliar")
    assert span._.calibrated_conf > 0.8
    assert f"the {topic} around it" in api.explain(nlp, span).unfamiliar


@pytest.mark.parametrize("share", [0, 0.2])
def test_the_share_of_ordinary_spans_is_kept(names, share, tmp_path):
    result = api.calibrate(names, rows(500), tmp_path / "out", unfamiliar=share, **SPANS)
    found = share_unfamiliar(tmp_path / "out", [one["text"] for one in rows(1000, 1)])
    # The style of these texts never varies, so only the words can turn any away.
    assert found == pytest.approx(share, abs=share / 3)
    assert (result.unfamiliar or 0) == pytest.approx(share, abs=0.02)
    assert (reasons(tmp_path / "out", [TWEET]) == [None]) == (share == 0)


@pytest.mark.parametrize("between", [" ", "\n\n"])
def test_a_long_document_is_judged_around_each_span(checked, between):
    texts = [one["text"] for one in rows(300, 1)]
    assert share_unfamiliar(checked, [between.join(texts)]) < 0.04
    found = reasons(checked, [between.join([*texts[:50], *[TWEET] * 9, *texts[50:100]])])
    assert found[54] == "unfamiliar"
    assert (found[:45] + found[-45:]).count("unfamiliar") < 5


def test_every_span_of_a_labelled_document_counts(names, tmp_path):
    texts = [one["text"] for one in rows(600)]
    documents = [" ".join(texts[start : start + 20]) for start in range(0, 600, 20)]
    labelled = [
        {
            "text": text,
            "spans": [[n, n + 3, "PER"] for n in range(len(text)) if text.startswith("Ada", n)],
        }
        for text in documents
    ]
    api.calibrate(names, labelled, tmp_path / "out", **SPANS)
    assert reasons(tmp_path / "out", [TWEET, FOREIGN]) == ["unfamiliar"] * 2


def test_text_with_only_wrong_spans_is_ordinary_too(names, tmp_path):
    tweets = [row(TWEET.replace("Ada", f"May {word}")) for word in WORDS[:60]]
    api.calibrate(names, rows(300) + tweets, tmp_path / "out", **SPANS)
    assert "unfamiliar" not in reasons(tmp_path / "out", [TWEET])


def test_one_odd_text_that_repeats_does_not_become_familiar(names, tmp_path):
    api.calibrate(names, rows(300) + [row(TWEET)] * 50, tmp_path / "out", **SPANS)
    assert reasons(tmp_path / "out", [TWEET]) == ["unfamiliar"]


def test_too_few_spans_for_a_check_are_named(names, tmp_path):
    with pytest.warns(SelectiveWarning, match="60 held-out spans are too few to tell"):
        api.calibrate(names, rows(60), tmp_path / "out", **SPANS)
    assert reasons(tmp_path / "out", [TWEET]) == [None]


def test_fit_gives_the_check_of_calibrate_and_no_calibrator_reads_it(names, checked, tmp_path):
    api.annotate(names, rows(500), tmp_path / "spans.jsonl", spans="sc")
    api.fit(names, tmp_path / "spans.jsonl", tmp_path / "out", method="context")
    ours, theirs = (
        spacy.load(f).get_pipe(NAME).judge.selector for f in (tmp_path / "out", checked)
    )
    assert len(ours.policy.limits) == 2
    assert ours.policy.limits == theirs.policy.limits
    assert not [name for name in ours.estimator.signals if name.startswith("nearby")]


def test_the_commands_count_unfamiliar_spans(checked, tmp_path):
    mixed = rows(100, 1) + [row(f"{TWEET} {word}") for word in WORDS[:100]]
    api.threshold(checked, output=tmp_path / "all", threshold=-1)
    found = api.evaluate(tmp_path / "all", mixed, tmp_path / "report")["pooled"]
    assert found["unfamiliar"] == pytest.approx(1 - found["coverage"])
    assert found["unfamiliar"] == pytest.approx(0.51, abs=0.02)
    api.apply(checked, mixed, tmp_path / "out.jsonl")
    last = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[-1])
    assert last["spans"][0]["abstain_reason"] == "unfamiliar"
    shift = api.monitor(checked, tmp_path / "out.jsonl", tmp_path / "watch")["shift"]
    assert [check["alarm"] for check in shift["checks"] if check["name"] == "unfamiliar"] == [True]


def test_a_mask_hides_as_much_in_unfamiliar_text(names, tmp_path):
    api.calibrate(names, rows(400), tmp_path / "out", min_recall=0.9, **SPANS)
    nlp = spacy.load(tmp_path / "out", config={f"components.{NAME}.remove_abstained": True})
    doc = nlp(TWEET)
    assert not doc.spans["sc"]
    assert api.redact(doc) == TWEET.replace("Ada", "███")


def test_only_words_of_three_texts_are_stored_and_no_name(names, tmp_path):
    labelled = rows(200)
    labelled += [row("Ada secret bab bad May secret.")] * 5 + [row("Ada secret Lovelace.")]
    labelled += [row(f"Ada usual Lovelace 4821 {word}.") for word in WORDS[:3]]
    api.calibrate(names, labelled, tmp_path / "out", **SPANS)
    stored = {n for signal in signals(tmp_path / "out") for n in getattr(signal, "hashes", ())}
    guesses = ["usual", "secret", "Lovelace", "lovelace", "4821"]
    assert [word for word in guesses if zlib.crc32(word.encode()) in stored] == ["usual"]


@given(st.lists(st.text("ab,", min_size=1, max_size=30), min_size=1, max_size=60), st.data())
def test_surroundings_are_whole_words_near_the_span(words, data):
    place = data.draw(st.integers(0, len(words) - 1))
    words[place] = "Ada"
    text = "\n ".join(words)
    start = text.index("Ada")
    found = surroundings(text, start, start + 3)
    assert "Ada" in found
    assert f" {found} " in f" {' '.join(words)} "
    assert len(found) <= 203
