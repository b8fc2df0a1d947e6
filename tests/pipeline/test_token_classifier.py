"""A Hugging Face token classifier as a component."""

import random

import numpy as np
import pytest
import spacy
import tokenizers
import torch
import transformers
from spacy.language import Language
from spacy.tokens import Span

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.model.hardware import has_onednn_int8
from spacy_selective.model.inference import Backend, ModelRunner
from spacy_selective.sources.token_classifier import scheme_of

from .. import tiny

NAME = "selective_token_classifier"
TEXTS = [row["text"] for row in tiny.texts(40)]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("tagger"), labels=tiny.IOB, seed=1)


def places(spans):
    return [(span.start_char, span.end_char, span.label_) for span in spans]


def gold(nlp, count, seed=1):
    docs = nlp.pipe(row["text"] for row in tiny.texts(count, seed))
    return [{"text": doc.text, "spans": [*map(list, places(doc.ents[::2]))]} for doc in docs]


@pytest.mark.filterwarnings("ignore:Tokenizer does not support")
@pytest.mark.parametrize("pieces", [False, True])
@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "electra"])
def test_its_spans_are_those_of_transformers(kind, pieces, tmp_path):
    model = tiny.save_model(tmp_path, kind, labels=tiny.IOB)
    if pieces:  # w12 is then w1 and ##2.
        vocab = [*tiny.VOCAB[:21], *(f"##{n}" for n in range(10)), "[MASK]"]
        bert_tokenizer = transformers.BertTokenizer(vocab={k: at for at, k in enumerate(vocab)})
        bert_tokenizer.model_input_names = tiny.tokenizer(
            kind in ("bert", "electra")
        ).model_input_names
        bert_tokenizer.save_pretrained(tmp_path)
    peer = transformers.pipeline("token-classification", model, aggregation_strategy="first")
    expected = [
        [(e["start"], e["end"], e["entity_group"]) for e in entities] for entities in peer(TEXTS)
    ]
    assert sum(map(len, expected)) > 20
    assert [places(doc.ents) for doc in tiny.tagging(model).pipe(TEXTS)] == expected


def test_onnx_gives_the_same(tagger):
    pytest.importorskip("onnxruntime")
    found, expected = (
        tiny.tagging(tagger, runtime=runtime).pipe(TEXTS) for runtime in ("onnx", "torch")
    )
    assert [places(doc.ents) for doc in found] == [places(doc.ents) for doc in expected]


@pytest.mark.parametrize("words", [0, 1, 14, 15, 27, 200])
def test_each_piece_of_a_long_text_is_read_in_a_window_around_it(words, tagger):
    short = tiny.tagging(tagger, max_length=16).get_pipe(NAME).annotator.tagger
    text = random.Random(0).choices(tiny.WORDS, k=words)
    (found,) = short.read([" ".join(text)], Backend())
    assert len(found.probabilities) == words
    with torch.no_grad():
        starts = range(max(words - 13, 1))
        inputs = short.tokenizer(
            [" ".join(text[at : at + 14]) for at in starts], return_tensors="pt"
        )
        every = short.module(**inputs).logits.softmax(-1).numpy()[:, 1:-1]
    for at, row in enumerate(found.probabilities):
        inside = [
            at - s
            for s in starts
            if s <= at < s + 14 and np.allclose(every[s, at - s], row, atol=1e-4)
        ]
        assert inside
        assert 0 < inside[0] < 13 or at in (0, words - 1)


def test_every_scheme_is_read():
    assert scheme_of(["O", "PER", "E-MAIL"], "m") == ["O", "I-PER", "I-E-MAIL"]
    assert scheme_of(["O", "B-PER", "L-PER", "U-PER"], "m") == ["O", "B-PER", "L-PER", "U-PER"]
    assert scheme_of(["B", "I", "O"], "m") == ["B-ENTITY", "I-ENTITY", "O"]


def test_it_leaves_earlier_entities_and_can_fill_a_group(tagger):
    nlp, alone = tiny.tagging(tagger), list(tiny.tagging(tagger).pipe(TEXTS))
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "CUE", "pattern": "maybe"}])
    grouped = tiny.tagging(tagger, spans="found").pipe(TEXTS)
    for doc, single, group in zip(nlp.pipe(TEXTS), alone, grouped, strict=True):
        cue = [(0, 5, "CUE")] * doc.text.startswith("maybe")
        assert places(doc.ents) == cue + [x for x in places(single.ents) if x[0] or not cue]
        assert (places(group.spans["found"]), group.ents) == (places(single.ents), ())


def test_it_loads_without_the_model_and_notices_other_settings(tmp_path):
    model = tiny.save_model(tmp_path / "model", labels=tiny.IOB)
    api.calibrate(
        model, gold(tiny.tagging(model), 60), tmp_path / "out", spans="ents", max_length=12
    )
    (tmp_path / "model").rename(tmp_path / "gone")
    docs = spacy.load(tmp_path / "out").pipe(TEXTS, n_process=2)
    expected = tiny.tagging(tmp_path / "gone", max_length=12).pipe(TEXTS)
    assert [places(doc.ents) for doc in docs] == [places(doc.ents) for doc in expected]
    with pytest.warns(SelectiveWarning, match="max_length = 20"):
        spacy.load(tmp_path / "out", config={f"components.{NAME}.max_length": 20})


def test_a_lower_precision_is_checked_and_kept_by_fit(tagger, tmp_path):
    pytest.importorskip("onnxruntime")
    data, file = gold(tiny.tagging(tagger), 60), tmp_path / "rows.jsonl"
    with pytest.raises(SelectiveError, match="under 99%"):
        api.annotate(tagger, data, file, spans="ents", precision="int8")
    with pytest.warns(SelectiveWarning, match="under 99%"):
        api.annotate(tagger, data, file, spans="ents", precision="int8", force=True)
    api.fit(tagger, file, tmp_path / "out", method="logistic")
    assert spacy.load(tmp_path / "out").get_pipe_config(NAME)["precision"] == "int8"


def test_what_cannot_find_entities_is_refused(tagger, nli, encoder, tmp_path, monkeypatch):
    numbered = tiny.save_model(tmp_path / "numbered", labels=("O", "x"))
    config = tmp_path / "numbered/config.json"
    config.write_text(config.read_text().replace('"O"', '"LABEL_0"'))
    for model in (numbered, nli, encoder):
        with pytest.raises(SelectiveError, match="has no entity labels"):
            api.calibrate(model, tiny.gold_spans(9), tmp_path / "out", spans="ents")
    with pytest.raises(SelectiveError, match='pass spans="ents"'):
        api.calibrate(tagger, tiny.texts(9), tmp_path / "out")
    monkeypatch.setattr(type(tiny.tokenizer()), "is_fast", False)
    with pytest.raises(SelectiveError, match="no character offsets"):
        api.calibrate(tagger, tiny.gold_spans(9), tmp_path / "out", spans="ents")


@Language.component("tests_scored_words")
def scored_words(doc):
    doc.ents = [Span(doc, 1, 2, "ORG"), Span(doc, 3, 4, "ORG")]
    doc.ents[0]._.score = int(doc[1].text[1:]) / 30
    return doc


def test_a_span_brings_its_own_score(tmp_path, request):
    Span.set_extension("score", default=0)
    request.addfinalizer(lambda: Span.remove_extension("score"))
    nlp = spacy.blank("en")
    nlp.add_pipe("tests_scored_words")
    nlp.to_disk(tmp_path / "model")
    api.annotate(tmp_path / "model", gold(nlp, 9), tmp_path / "rows.jsonl", spans="ents")
    rows = tiny.read_jsonl(tmp_path / "rows.jsonl")[1:]
    assert [row["features"]["score"] for row in rows[::2]] == [
        int(row["text"][1:]) / 30 for row in rows[::2]
    ]
    assert {row["features"]["score"] for row in rows[1::2]} == {-1}


@pytest.mark.parametrize("as_pipeline", [False, True])
def test_a_second_opinion_tells_right_spans_from_wrong_ones(as_pipeline, tagger, tmp_path):
    rules = spacy.blank("en")
    rules.add_pipe("entity_ruler").add_patterns(
        [{"label": "ORG", "pattern": w} for w in tiny.WORDS]
    )
    rules.to_disk(tmp_path / "rules")
    other = tiny.tagging(tagger)
    other.to_disk(tmp_path / "other")

    def rows(count, seed):
        docs = other.pipe(row["text"] for row in tiny.texts(count, seed))
        return [
            {
                "text": d.text,
                "spans": [[t.idx, t.idx + len(t), "ORG"] for t in d if t.ent_type_ == "ORG"],
            }
            for d in docs
        ]

    def auroc(**options):
        api.annotate(
            tmp_path / "rules", rows(60, 1), tmp_path / "rows.jsonl", spans="ents", **options
        )
        api.fit(tmp_path / "rules", tmp_path / "rows.jsonl", tmp_path / "out")
        (tmp_path / "other").rename(tmp_path / "moved")
        pooled = api.evaluate(tmp_path / "out", rows(40, 2), tmp_path / "report")["pooled"]
        (tmp_path / "moved").rename(tmp_path / "other")
        return pooled["calibrator"]["auroc"]

    assert auroc() < 0.8
    assert auroc(second_opinions=[tmp_path / "other" if as_pipeline else tagger]) > 0.97


@pytest.mark.filterwarnings("ignore:Tokenizer does not support")
def test_a_unigram_tokenizer_with_no_template_for_pairs(tmp_path):
    model = tiny.save_model(tmp_path, labels=tiny.IOB)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "▁w", *"▁w0123456789"]
    core = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], 1))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="[PAD]", unk_token="[UNK]", model_max_length=64
    ).save_pretrained(tmp_path)
    texts = [f"w{at} w{at + 7}" for at in range(30)]
    peer = transformers.pipeline("token-classification", model, aggregation_strategy="first")
    for doc, entities in zip(tiny.tagging(model).pipe(texts), peer(texts), strict=True):
        spans = (
            doc.char_span(e["start"], e["end"], e["entity_group"], alignment_mode="contract")
            for e in entities
        )
        assert places(doc.ents) == places(filter(None, spans))
    with pytest.raises(SelectiveError, match="takes 4 to 64"):
        tiny.tagging(model, max_length=2)("w1")


@pytest.mark.skipif(not has_onednn_int8(), reason="int8 on torch needs AVX2")
def test_fit_keeps_the_int8_of_torch(tagger, tmp_path):
    data, file = gold(tiny.tagging(tagger), 60), tmp_path / "rows.jsonl"
    api.annotate(tagger, data, file, spans="ents", runtime="torch", precision="int8", force=True)
    api.fit(tagger, file, tmp_path / "out", method="logistic")
    nlp = spacy.load(tmp_path / "out")
    assert nlp.get_pipe(NAME).annotator.backend == Backend("torch", "int8")
    assert nlp.get_pipe("selective_spans").judge.departures() == []


def test_fit_keeps_half_precision(tagger, tmp_path, monkeypatch):
    monkeypatch.setattr("spacy_selective.model.inference.has_native_bfloat16", lambda _: True)
    build = ModelRunner.__init__  # Not every processor has bfloat16, so float32 stands in.
    monkeypatch.setattr(ModelRunner, "__init__", lambda *given: build(*given[:-1], Backend()))
    data, file = gold(tiny.tagging(tagger), 60), tmp_path / "rows.jsonl"
    api.annotate(tagger, data, file, spans="ents", precision="bfloat16", force=True)
    api.fit(tagger, file, tmp_path / "out", method="logistic")
    assert spacy.load(tmp_path / "out").get_pipe(NAME).annotator.backend.precision == "bfloat16"
