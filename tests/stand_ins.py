"""Tiny models under the names of those that the manual downloads. They know the sample's words."""

import csv
import re
from collections import defaultdict

import spacy
import srsly
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from . import tiny

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
TAGS = ("O", *(f"{part}-{label}" for label in ("PER", "ORG", "LOC") for part in "BI"))


def _words(text):
    return list(re.finditer(r"\w+|[^\w\s]+", text.lower()))


def _save(folder, kind, classes_of, labels=None):
    """A word's embedding shows its class, which stands for what a real model learnt beforehand."""
    vocabulary = {word: at for at, word in enumerate([*SPECIAL, *classes_of])}
    core = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    core.normalizer, core.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    core.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    names = {f"{word[1:-1].lower()}_token": word for word in SPECIAL}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, model_max_length=64, **names
    )
    tokenizer.save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
        max_position_embeddings=64,
        **({"id2label": dict(enumerate(labels))} if labels else {}),
    )
    torch.manual_seed(0)
    model = kind(config).requires_grad_(False)
    embeddings = model.get_input_embeddings().weight
    for word, classes in classes_of.items():
        shares = torch.tensor(classes).bincount(minlength=16) / len(classes)
        embeddings[vocabulary[word]] += shares
    if labels == TAGS:
        embeddings[1, 0] += 1
        model.classifier.weight.copy_(2 * torch.eye(len(TAGS), 16))
    model.save_pretrained(folder)


def save_all(home):
    """A folder with a hub name is loaded in that model's place, if `home` is the working folder."""
    teams, tags = defaultdict(list), defaultdict(list)
    for path in sorted(home.glob("assets/tickets*.csv")):
        rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
        labels = sorted({row["label"] for row in rows})
        for row in rows:
            for word in _words(row["text"]):
                teams[word[0]].append(labels.index(row["label"]))
    for row in tiny.read_jsonl(home / "assets/entities_dev.jsonl"):
        for word in _words(row["text"]):
            inside = [span for span in row["spans"] if span["start"] <= word.start() < span["end"]]
            tag = "O"
            for span in inside:
                tag = f"{'B' if span['start'] == word.start() else 'I'}-{span['label'][:3]}"
            tags[word[0]].append(TAGS.index(tag))
    _save(home / "sentence-transformers/all-MiniLM-L6-v2", transformers.BertModel, teams)
    nli = home / "cross-encoder/nli-MiniLM2-L6-H768"
    _save(nli, transformers.BertForSequenceClassification, teams, tiny.NLI)
    _save(home / "dslim/bert-base-NER", transformers.BertForTokenClassification, tags, TAGS)
    nlp, patterns = spacy.blank("en"), srsly.read_json(home / "assets/patterns.json")
    patterns = [pattern | {"label": pattern["label"].replace("LOC", "GPE")} for pattern in patterns]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.to_disk(home / "en_core_web_sm")
