"""A model and labelled rows for every kind of source, for the contract suite."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import spacy
from spacy.training import Example

from spacy_selective.sources.cats import DocCats
from spacy_selective.sources.classifier import SequenceClassifier
from spacy_selective.sources.column import RecordedLabels
from spacy_selective.sources.doc_spans import DocSpans
from spacy_selective.sources.llm.source import ChatModel
from spacy_selective.sources.zero_shot import ZeroShot

from . import tiny
from .formats.make import ner_pipeline

LABELS = ("different", "same")


@dataclass(frozen=True)
class Kind:
    source: type
    save_model: Callable
    """Takes a folder and a seed. Another seed gives other weights.

    A model that is no folder returns its name.
    """
    rows: Callable
    """Takes the model's folder, a count and a seed."""
    weights: str | None
    """The file of the weights in a calibrated pipeline, if it has any."""
    own_weights: str | None
    options: dict = field(default_factory=dict)
    methods: tuple = ()
    """The methods to try, where trying all would only repeat what other kinds show."""


def _jittered(nlp, name, folder, seed):
    rng = np.random.RandomState(seed)
    for node in nlp.get_pipe(name).model.walk():
        for param in filter(node.has_param, node.param_names):
            weights = node.get_param(param)
            node.set_param(param, weights + rng.normal(0, 0.1, weights.shape).astype("float32"))
    nlp.to_disk(folder)


def _textcat(folder, seed, tags=False):
    nlp = spacy.blank("en")
    model = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": not tags, "length": 256}
    config = {"model": model | {"ngram_size": 1, "no_output_layer": False}}
    nlp.add_pipe("textcat_multilabel" if tags else "textcat", "textcat", config=config)
    examples = [
        Example.from_dict(
            nlp.make_doc(row["text"]), {"cats": {x: x == row["label"] for x in LABELS}}
        )
        for row in tiny.texts(100, seed=50)
    ]
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.1
    for _ in range(5):
        nlp.update(examples, sgd=optimizer)
    _jittered(nlp, "textcat", folder, seed)


def _ner(folder, seed):
    nlp = ner_pipeline()
    nlp.add_pipe("entity_ruler", before="ner").add_patterns([{"label": "ORG", "pattern": "yes"}])
    _jittered(nlp, "ner", folder, seed)


def _span_group(folder, seed):
    spacy.util.fix_random_seed(0)
    nlp, suggester = spacy.blank("en"), {"@misc": "spacy.ngram_suggester.v1", "sizes": [1]}
    nlp.add_pipe("spancat", config={"suggester": suggester}).add_label("ORG")
    nlp.initialize()
    ruler = nlp.add_pipe("span_ruler", config={"spans_key": "sc", "overwrite": False})
    ruler.add_patterns([{"label": "CUE", "pattern": [{"LOWER": "yes"}, {}], "id": "cue"}])
    _jittered(nlp, "spancat", folder, seed)


def _early_spans(key, load=spacy.load):
    """What the pipeline proposes early in a text is right."""

    def rows(model, count, seed):
        docs = load(model).pipe(row["text"] for row in tiny.texts(count, seed))
        found = ((doc, doc.ents if key == "ents" else doc.spans[key]) for doc in docs)
        return [
            {
                "text": doc.text,
                "spans": [[s.start_char, s.end_char, s.label_] for s in outcome if s.end < 7],
            }
            for doc, outcome in found
        ]

    return rows


def _classifier(folder, seed):
    tiny.save_model(folder, labels=LABELS, seed=seed)


def _tagger(folder, seed):
    tiny.save_model(folder, labels=LABELS, seed=seed, problem_type="multi_label_classification")


def _tags(_, count, seed):
    return [row | {"label": [row["label"]]} for row in tiny.texts(count, seed)]


def _texts(_, count, seed):
    return tiny.texts(count, seed)


def _pairs(_, count, seed):
    return [{k: row[k] for k in ("text_a", "text_b", "label")} for row in tiny.pairs(count, seed)]


def recorded(rows, seed):
    """Add the label of an annotator that is right as often as its `sure` says."""
    rng = random.Random(seed)
    for row in rows:
        row["sure"] = rng.randint(50, 99) / 100
        row["gpt"] = LABELS[LABELS.index(row["label"]) - (rng.random() > row["sure"])]
    return rows


_HF = ("selective_classifier/model/model.safetensors", "model.safetensors")
KINDS = {
    "column": Kind(
        RecordedLabels,
        lambda _, seed: f"column:gpt{seed or ''}",
        lambda _, count, seed: recorded(tiny.texts(count, seed), seed),
        None,
        None,
        {"score_column": "sure", "sts_model": "none"},
        ("stacked",),
    ),
    "llm": Kind(
        ChatModel,
        lambda _, seed: f"llm:mock{seed}",
        _texts,
        None,
        None,
        {"sts_model": "none"},
        ("stacked",),
    ),
    "classifier of pairs": Kind(SequenceClassifier, _classifier, _pairs, *_HF, {"sts_model": None}),
    "classifier of texts": Kind(SequenceClassifier, _classifier, _texts, *_HF),
    "textcat": Kind(DocCats, _textcat, _texts, *["textcat/model"] * 2),
    "textcat of pairs": Kind(
        DocCats, _textcat, _pairs, *["textcat/model"] * 2, {"sts_model": None}
    ),
    "textcat_multilabel": Kind(
        DocCats, partial(_textcat, tags=True), _tags, *["textcat/model"] * 2, {"multi_label": True}
    ),
    "multi-label classifier": Kind(
        SequenceClassifier, _tagger, _tags, *_HF, {"multi_label": True, "sts_model": None}
    ),
    "zero-shot": Kind(
        ZeroShot,
        lambda folder, seed: tiny.save_model(folder, seed=seed),
        _texts,
        "selective_zero_shot/model/model.safetensors",
        "model.safetensors",
        {"zero_shot": "w1 {}", "describe": {"same": "yes", "different": "no"}},
    ),
    "ruler and ner": Kind(
        DocSpans, _ner, _early_spans("ents"), *["ner/model"] * 2, {"spans": "ents"}
    ),
    "token classifier": Kind(
        DocSpans,
        lambda folder, seed: tiny.save_model(folder, labels=tiny.IOB, seed=seed),
        _early_spans("ents", tiny.tagging),
        "selective_token_classifier/model/model.safetensors",
        "model.safetensors",
        {"spans": "ents"},
    ),
    "spancat and span_ruler": Kind(
        DocSpans, _span_group, _early_spans("sc"), *["spancat/model"] * 2, {"spans": "sc"}
    ),
}
"""An `sts_model` of None stands for the tests' tiny encoder."""
