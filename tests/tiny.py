"""Tiny models and rows that they can partly learn. No test needs the hub."""

import json
import random
import zlib
from pathlib import Path

import numpy as np
import spacy
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from spacy_selective.core.header import Header, Request
from spacy_selective.core.numeric import softmax
from spacy_selective.core.table import SignalTable
from spacy_selective.signals.sts import Sts
from spacy_selective.signals.words import WordFeatures
from spacy_selective.sources.cats import CatsStamp
from spacy_selective.sources.upstream import Upstream

WORDS = [f"w{n}" for n in range(30)]
VOCAB = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "yes", "no", "maybe", "not", "[", "]", "sep", *WORDS]
NLI = ("CONTRADICTION", "NEUTRAL", "ENTAILMENT")
IOB = ("O", "B-ORG", "I-ORG", "B-PER", "I-PER")
_SIZES = {
    "distilbert": {"dim": 32, "n_layers": 3, "n_heads": 2, "hidden_dim": 64},
    "bart": {
        "d_model": 32,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "eos_token_id": 3,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    },
}
_USUAL = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


def tokenizer(segments=True):
    core = Tokenizer(models.WordLevel({word: at for at, word in enumerate(VOCAB)}, "[UNK]"))
    core.normalizer, core.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    core.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        model_input_names=["input_ids", *(["token_type_ids"] * segments), "attention_mask"],
        model_max_length=64,
        **{f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")},
    )


def save_model(folder, kind="bert", labels=NLI, seed=0, spread=0.3, **config):
    """Random weights, which depend on their names and the seed alone. No labels, no head.

    Labels with an O among them make it a token classifier.
    """
    names = {"id2label": dict(enumerate(labels))} if labels else {}
    sizes = {"vocab_size": len(VOCAB), "max_position_embeddings": 66, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        kind, **sizes, **_SIZES.get(kind, _USUAL), **names, **config
    )
    auto = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    if "O" in (labels or ()):
        auto = transformers.AutoModelForTokenClassification
    model = auto.from_config(config)
    for name, weight in model.named_parameters():
        draws = np.random.RandomState(zlib.crc32(f"{seed}{name}".encode())).randint(
            -99, 100, weight.shape
        )
        is_gain = "norm" in name.lower() and name.endswith("weight")
        weight.data = torch.tensor(draws * spread / 60 + is_gain, dtype=torch.float32)
    model.save_pretrained(folder)
    tokenizer(segments=kind in ("bert", "electra")).save_pretrained(folder)
    return str(folder)


def pairs(count, seed=0):
    """A cue word gives the label away, except that `maybe` leaves it to the shared words."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        same, a = rng.random() < 0.5, rng.sample(WORDS, rng.randint(4, 8))
        b = rng.sample(a if same and rng.random() < 0.8 else WORDS, 4)
        cue = "maybe" if rng.random() < 0.5 else "yes" if same else "no"
        label, domain = "same" if same else "different", rng.choice(["mail", "chat"])
        rows.append(
            {"text_a": " ".join(a), "text_b": " ".join([cue, *b]), "label": label, "domain": domain}
        )
    return rows


def texts(count, seed=0):
    return [
        {"text": f"{row['text_b']} {row['text_a']}", "label": row["label"]}
        for row in pairs(count, seed)
    ]


def sides(rows):
    return [(row["text_a"], row["text_b"]) for row in rows]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def blank_with(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("selective_classifier", config={"model_name": str(model), **config})
    return nlp


def tagging(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("selective_token_classifier", config={"model_name": str(model), **config})
    return nlp


def signal_table(count, labels=2, seed=0):
    """Overconfident logits, and a `jaccard` that knows something of label 0 that they do not."""
    rng = np.random.default_rng(seed)
    gold = rng.integers(labels, size=count)
    logits = 3 * (rng.normal(size=(count, labels)) + np.eye(labels)[gold] * (1 + np.log10(labels)))
    columns = {
        "jaccard": rng.normal(size=count) + 1.5 * (gold == 0),
        "sts": rng.normal(size=count) + 1.5 * (gold == 0),
        "length_a": rng.integers(3, 30, count).astype(float),
        "probe_2": rng.normal(size=(count, labels)) + np.eye(labels)[gold],
    }
    keys = np.arange(count, dtype=np.uint64) + np.uint64(seed * 10**6)
    names, stamp = tuple(f"label{n}" for n in range(labels)), CatsStamp((), Upstream({}, {}))
    header = Header(
        Request("pair"), names, "weights", stamp, (WordFeatures("pair", ()), Sts("", ""))
    )
    predicted, history = logits.argmax(1), softmax(logits)[np.arange(count), gold, None]
    return SignalTable(
        header, predicted, columns, logits, gold, predicted == gold, history, keys, keys
    )


PATTERNS = [
    {"label": "ORG", "pattern": "Acme", "id": "good"},
    {"label": "ORG", "pattern": "Apple", "id": "poor"},
    {"label": "PERSON", "pattern": "Ada"},
    {"label": "DATE", "pattern": "Monday"},
]


def ruler_pipeline():
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns(PATTERNS)
    return nlp


def gold_spans(count, start=0):
    """Acme is right 9 times in 10, Apple once in 10, Ada always, and Bob is missed."""
    rows = []
    for n in range(start, start + count):
        text = f"Acme and Apple met Ada and Bob on Monday in room {n}"
        spans = [
            (19, 22, "PERSON"),
            (27, 30, "PERSON"),
            (9, 14, "ORG") if n % 10 == 0 else (0, 4, "ORG"),
        ]
        rows.append(
            {"text": text, "spans": [{"start": s, "end": e, "label": x} for s, e, x in spans]}
        )
    return rows
