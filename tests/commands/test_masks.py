"""Masks with a certified recall."""

import random

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language
from spacy.tokens import DocBin, SpanGroup

import spacy_selective as api
from spacy_selective import CertificationError, SelectiveError, SelectiveWarning
from spacy_selective.core.words import Findable
from spacy_selective.sources.word_notes import spread

from .. import tiny
from ..formats.make import ner_pipeline
from ..promises import samples

SPANS = {"spans": "sc", "method": "precision"}


@Language.component("tests_numbered_names")
def numbered_names(doc):
    """p73 is a person with the score 0.73, and o5 an organisation with 0.05."""
    words = [token for token in doc if token.text[0] in "pod" and token.text[1:].isdigit()]
    labels = {"p": "PER", "o": "ORG", "d": "DATE"}
    spans = [spacy.tokens.Span(doc, t.i, t.i + 1, labels[t.text[0]]) for t in words]
    scores = [int(token.text[1:]) / 100 for token in words]
    doc.spans["sc"] = SpanGroup(doc, name="sc", attrs={"scores": scores}, spans=spans)
    return doc


def rows(count, seed=0):
    rng, found = random.Random(seed), []
    for number in range(count):
        person, firm = f"p{rng.randint(30, 99)} p{rng.randint(30, 99)}", f"o{rng.randint(50, 99)}"
        text = f"{person} met us at {firm} and not p{rng.randint(1, 29)} in room {seed} {number} d9"
        at = text.index(firm)
        found.append({"text": text, "spans": [[0, 7, "PER"], [at, at + 3, "ORG"]]})
    return found


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    nlp, folder = spacy.blank("en"), tmp_path_factory.mktemp("names")
    nlp.add_pipe("tests_numbered_names")
    nlp.to_disk(folder)
    return folder


@pytest.fixture(scope="module")
def masking(names, tmp_path_factory):
    output = tmp_path_factory.mktemp("masking") / "out"
    assert api.calibrate(names, rows(200), output, min_recall=0.9, **SPANS).certified
    return output


def test_the_promise_is_kept_where_whole_documents_are_missed():
    broken = 0
    for trial in range(300):
        rng = np.random.default_rng(trial)
        groups = np.repeat(np.arange(80, dtype=np.uint64), rng.integers(1, 12, 80))
        scores = np.repeat(rng.random(80)[groups, None], 2, axis=1)
        found = Findable(np.zeros(len(groups), int), groups, scores, np.zeros((9, 2)))
        sample = samples.sample_of(samples.scores(np.ones(1), np.ones(1, bool)), findable=found)
        broken += samples.choose(sample, min_recall=0.9).cuts_of("mask")[None].value > 0.1
    assert 5 < broken <= 37


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9), st.integers(1, 9)), max_size=6))
def test_a_word_has_the_highest_score_that_touches_it(stretches):
    words = np.array([(at, at + 2) for at in range(0, 30, 3)])
    table = np.array([(a, a + size, v) for a, size, v in stretches], dtype=int).reshape(-1, 3)
    expected = [max((v for a, b, v in table if a < y and x < b), default=0) for x, y in words]
    assert spread(words, table[:, :2], table[:, 2]).tolist() == expected


def test_evaluate_apply_and_the_docs_agree(masking, tmp_path, cli):
    nlp, some = spacy.load(masking), rows(300, 1)
    docs = list(nlp.pipe((row["text"] for row in some), n_process=2))
    texts = [api.redact(doc) for doc in docs]
    hidden = [
        set(text[a:b]) == {"█"}
        for text, row in zip(texts, some, strict=True)
        for a, b, _ in row["spans"]
    ]
    found = api.evaluate(masking, some, tmp_path / "report")["pooled"]["mask"]
    assert 0.9 < found["recall"] == np.mean(hidden) < 1
    assert found["words_masked"] == np.mean(
        [text[t.idx] == "█" for text, doc in zip(texts, docs, strict=True) for t in doc]
    )
    assert found["certificates"][0]["status"] == "consistent"
    assert found["examples"][0]["context"] in (tmp_path / "report/report.html").read_text("utf-8")
    file = tiny.write_jsonl(
        tmp_path / "in.jsonl", [row | {"id": at} for at, row in enumerate(some)]
    )
    printed = cli(
        "apply", masking, file, "-o", tmp_path / "o.jsonl", "--only", "id", "--only", "redacted"
    ).output
    assert tiny.read_jsonl(tmp_path / "o.jsonl") == [
        {"id": at, "redacted": text} for at, text in enumerate(texts)
    ]
    assert "met us" not in printed and "input_spans" not in printed
    masked = sum("█" in text for text in texts)
    assert f"{masked} of the {len(texts)} rows have something masked" in printed
    assert "--unjudged keep" in printed
    assert [record["mask"] for record in api.score(nlp, [doc.text for doc in docs])] == [
        doc._.mask for doc in docs
    ]
    stored = DocBin(store_user_data=True).from_bytes(
        DocBin(docs=docs[:1], store_user_data=True).to_bytes()
    )
    assert api.redact(next(stored.get_docs(nlp.vocab))) == texts[0]


def test_words_in_a_row_are_one_stretch_and_an_unread_text_is_all_masked(masking):
    nlp = spacy.load(masking)
    assert nlp("to p99 \n d99, p1 o99")._.mask == [[3, 12], [17, 20]]
    assert (nlp("")._.mask, api.redact(nlp("no one"))) == ([], "no one")
    nlp.max_length = 10
    (record,) = api.score(nlp, ["nothing in here, but then p99"])
    assert (record["mask"], record["redacted"]) == ([[0, 29]], "█" * 29)


def test_a_mask_for_one_label_by_every_way_to_set_it(names, tmp_path):
    point = {"min_recall": 0.9, "for_labels": ["org"], "delta": 0.05}
    direct = api.calibrate(names, rows(200), tmp_path / "a", **point, **SPANS)
    api.annotate(names, rows(200), tmp_path / "rows.jsonl", spans="sc")
    plain = api.calibrate(names, rows(200), tmp_path / "plain", coverage=0.5, **SPANS)
    others = [
        api.fit(names, tmp_path / "rows.jsonl", tmp_path / "b", method="precision", **point),
        api.threshold(plain.output, output=tmp_path / "c", **point),
        api.threshold(plain.output, rows(200), output=tmp_path / "d", **point),
    ]
    assert [other.operating_point["mask"] for other in others] == [
        direct.operating_point["mask"]
    ] * 3
    assert others[1].threshold == plain.threshold
    api.threshold(tmp_path / "d", output=tmp_path / "d", threshold=0.1)
    assert api.redact(spacy.load(tmp_path / "d")("p99 at o99")) == "p99 at ███"
    doc = spacy.load(plain.output)("p99")
    assert doc._.mask is None
    with pytest.raises(SelectiveError, match="--min-recall"):
        api.redact(doc)


@pytest.mark.parametrize("annotator", ["ner", "tagger"])
def test_a_model_masks_words_that_it_makes_no_span_of(annotator, tmp_path, monkeypatch):
    model = tiny.save_model(tmp_path / "tagger", labels=tiny.IOB, seed=2)
    nlp = ner_pipeline() if annotator == "ner" else tiny.tagging(model)
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "ORG", "pattern": "yes"}])
    nlp.to_disk(tmp_path / "model")
    some = [
        {"text": row["text"], "spans": [[0, row["text"].index(" "), "ORG"]]}
        for row in tiny.texts(150)
    ]
    monkeypatch.setattr("spacy_selective.promises.mask._MOST_MASKED", 1)  # They are random.
    api.calibrate(tmp_path / "model", some, tmp_path / "out", spans="ents", min_recall=0.8)
    served = spacy.load(tmp_path / "out")
    found = api.evaluate(tmp_path / "out", some, tmp_path / "report")["pooled"]["mask"]
    docs = [served(row["text"]) for row in some]
    assert found["recall"] == np.mean([api.redact(doc)[0] == "█" for doc in docs]) > 0.8
    assert found["recall"] > np.mean([bool(doc[0].ent_type) for doc in docs])
    api.threshold(tmp_path / "out", output=tmp_path / "low", min_recall=0.05)
    docs = spacy.load(tmp_path / "low").pipe(row["text"] for row in some)
    assert all(set(api.redact(d)[e.start_char : e.end_char]) == {"█"} for d in docs for e in d.ents)
    name = "selective_trace_ner" if annotator == "ner" else "selective_token_classifier"
    assert api.redact(served("w1 w2", disable=[name])) == "█████"


def test_what_cannot_be_promised(names, masking, nli, tmp_path):
    out = tmp_path / "out"
    unseen = [row | {"spans": [[0, 7, "PER"], [37, 41, "PER"]]} for row in rows(99)]
    unseen = [
        row | {"text": row["text"][:36].ljust(37) + "room" + f" a b {at}"}
        for at, row in enumerate(unseen)
    ]
    with pytest.raises(
        CertificationError, match=r"100% of the words.*50.0% have a word.*would pass"
    ):
        api.calibrate(names, unseen, out, min_recall=0.9, **SPANS)
    with pytest.raises(CertificationError, match=r"needs 45 independent documents.*only 44"):
        api.calibrate(names, rows(44) * 3, out, min_recall=0.95, **SPANS)
    answers = [
        row | {"spans": row["spans"][1:], "answer": "accept", "_view_id": "ner"} for row in rows(99)
    ]
    with pytest.raises(CertificationError, match="only in part"), pytest.warns(SelectiveWarning):
        api.calibrate(names, answers, out, min_recall=0.9, **SPANS)
    for options in ({"min_recall": 0.9}, {"unjudged": "keep"}):
        with pytest.raises(SelectiveError, match="is for spans"):
            api.calibrate(nli, tiny.pairs(9), out, **options)
    with pytest.raises(SelectiveError, match="Leave out beam=False"):
        api.calibrate(names, rows(99), out, min_recall=0.9, beam=False, **SPANS)
    assert not out.exists()
    with pytest.warns(SelectiveWarning, match="missed by the mask .* contradict"):
        api.evaluate(
            masking, [row | {"text": row["text"] + "."} for row in unseen], tmp_path / "report"
        )
    file = tiny.write_jsonl(tmp_path / "in.jsonl", rows(3))
    for output, only in ((tmp_path / "o.jsonl", "redcated"), (file, "redacted")):
        with pytest.raises(SelectiveError):
            api.apply(masking, file, output, only=[only])
    assert tiny.read_jsonl(file) == rows(3)


@pytest.mark.parametrize("factory", ["entity_ruler", "span_ruler"])
def test_a_match_is_masked_though_another_span_has_its_place(factory, tmp_path):
    nlp, settings = spacy.blank("en"), {"annotate_ents": True} if factory == "span_ruler" else {}
    places = [{"label": "LOC", "pattern": name} for name in ("Paris", "the Ada")]
    people = [{"label": "PER", "pattern": name, "id": "x"} for name in ("Paris", "Ada Day", "Bo")]
    nlp.add_pipe("entity_ruler", "places").add_patterns(places)
    nlp.add_pipe(factory, "people", config=settings).add_patterns(people)
    nlp.add_pipe("entity_ruler", "last", config={"overwrite_ents": True}).add_patterns(places)
    nlp.to_disk(tmp_path / "rules")
    some = [
        {"text": f"Bo of Paris has a lot of words {at}", "spans": [[0, 2, "PER"], [6, 11, "LOC"]]}
        for at in range(40)
    ]
    options = {"spans": "ents", "method": "precision", "min_recall": 0.9, "for_labels": ["PER"]}
    api.calibrate(tmp_path / "rules", some, tmp_path / "out", **options)
    served, text = spacy.load(tmp_path / "out"), "Paris met the Ada Day"
    assert api.redact(served(text)) == "█████ met the ███████"
    assert api.redact(served(text, disable=["people"])) == "█████ met the ███████"
    with served.select_pipes(disable=["people"]), pytest.warns(SelectiveWarning, match="not run"):
        assert api.redact(served(text)) == "█" * len(text)


def test_masks_add_up_across_pipelines_and_components(names, masking, tmp_path):
    text, both = "p99 at o99", "███ at ███"
    for label in ("PER", "ORG"):
        options = {"min_recall": 0.9, "for_labels": [label], **SPANS}
        api.calibrate(names, rows(200), tmp_path / label, **options)
    api.threshold(masking, output=tmp_path / "wider", min_recall=0.95, for_labels=["PER"])
    assert api.redact(spacy.load(tmp_path / "wider")(text)) == both
    per, org = spacy.load(tmp_path / "PER"), spacy.load(tmp_path / "ORG")
    assert (api.redact(per(text)), api.redact(org(per(text)))) == ("███ at o99", both)
    per.add_pipe("entity_ruler").add_patterns([{"label": "ORG", "pattern": "o99"}])
    per.to_disk(tmp_path / "one")
    firms = [{"text": f"o99 and more words {at}", "spans": [[0, 3, "ORG"]]} for at in range(40)]
    two = tmp_path / "two"
    api.calibrate(tmp_path / "one", firms, two, spans="ents", method="precision", min_recall=0.9)
    assert api.score(spacy.load(two), [text])[0]["redacted"] == both
    file, out = tiny.write_jsonl(tmp_path / "in.jsonl", [{"text": text}]), tmp_path / "o.jsonl"
    with pytest.raises(SelectiveError, match='component="selective_spans_ents"'):
        api.apply(two, file, out, component="selective_spans")
    api.apply(two, file, out, component="selective_spans_ents", only=["redacted"])
    assert tiny.read_jsonl(out) == [{"redacted": both}]
    api.calibrate(names, rows(30), tmp_path / "plain", **SPANS)
    tiny.write_jsonl(file, [{"text": text, "redacted": text}])
    with pytest.raises(SelectiveError, match="needs a mask"):
        api.apply(tmp_path / "plain", file, out, only=["redacted"])


def test_gold_of_a_new_label_counts_as_missed(masking, tmp_path):
    some = [row | {"spans": [*row["spans"], [8, 11, "CITY"]]} for row in rows(99, 2)]
    with pytest.warns(SelectiveWarning):
        found = api.evaluate(masking, some, tmp_path / "report")["pooled"]["mask"]
    assert found["labels"]["CITY"] == {"gold_spans": 99, "missed": 99}
    assert found["certificates"][0]["status"] == "contradicted"
    with pytest.raises(CertificationError, match="3% have"), pytest.warns(SelectiveWarning):
        api.threshold(masking, some, output=tmp_path / "out", min_recall=0.9)


def test_a_copy_of_a_doc_is_redacted_only_once_it_has_been_read(masking):
    nlp = spacy.load(masking)
    doc = nlp("we met p99")
    with pytest.raises(SelectiveError, match="For a span"):
        api.redact(doc[1:])
    part = doc[1:].as_doc(copy_user_data=True)
    stored = spacy.tokens.Doc(nlp.vocab).from_json(doc.to_json(underscore=["mask"]))
    for copy in (part, stored):
        with pytest.raises(SelectiveError, match="has no mask"):
            api.redact(copy)
        assert api.redact(nlp(copy)).endswith("met ███")


def test_a_changed_pipeline_voids_it(masking):
    nlp = spacy.load(masking)
    nlp.add_pipe("sentencizer", first=True)
    with pytest.warns(SelectiveWarning, match="certificate of its mask is void"):
        nlp("p99")
    assert not nlp.get_pipe("selective_spans").operating_point["mask"]["certified"]


def test_unjudged_spans_can_pass(names, tmp_path):
    api.calibrate(names, rows(30), tmp_path / "out", unjudged="keep", **SPANS)
    doc = spacy.load(tmp_path / "out")("d9")
    (span,) = doc.spans["sc"]
    assert (span._.abstain, span._.calibrated_conf) == (False, None)


def test_the_certificate_comes_before_the_figures_on_single_spans(masking, tmp_path, cli):
    shown = cli("threshold", masking, "--threshold", "0.5", "-o", tmp_path / "out").stdout
    assert shown.count("the mask wholly covers") == 1
    assert shown.index("the mask wholly covers") < shown.index("about single spans")


def test_apply_counts_rows_without_text_and_names_a_column_by_its_number(masking, tmp_path):
    given = [{"text": "w1"}, {"body": "w2"}, {"text": " "}]
    result = api.apply(masking, given, tmp_path / "out.jsonl")
    assert "The text is empty or missing in 2 of the rows." in result.remarks
    (tmp_path / "in.csv").write_text("7,some long words,x\n8,more such words,y\n")
    with pytest.raises(SelectiveError, match='text_a="2"'):
        api.apply(masking, tmp_path / "in.csv", tmp_path / "out.jsonl", no_header=True)
