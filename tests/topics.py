"""A classifier of four topics that needs no weights, and rows for it."""

import random
import zlib

import spacy
from spacy.language import Language

from . import tiny

TOPICS = {label: tiny.WORDS[5 * at : 5 * at + 5] for at, label in enumerate("abcd")}
ELSEWHERE = tiny.WORDS[20:]


def rows(count, seed=0, topics=TOPICS):
    """Each label has its own words."""
    rng = random.Random(seed)
    labels = rng.choices(list(topics), k=count)
    words = [rng.sample(topics[label] * 2, rng.randint(5, 8)) for label in labels]
    return [
        {"text": " ".join(row_words), "label": x}
        for row_words, x in zip(words, labels, strict=True)
    ]


def texts(some):
    return [row["text"] for row in some]


@Language.factory("tests_topic_cats", default_config={"noise": 0.3, "names": "abcd"})
def topic_cats(nlp, name, noise, names):
    """Wrong on a share of the texts, with scores that do not show it."""

    def component(doc):
        rng = random.Random(zlib.crc32(f"{noise}{doc.text}".encode()))
        top = tiny.WORDS.index(doc[:1].text) // 5 % 4 if doc[:1].text in tiny.WORDS else 0
        top = (top + rng.randint(1, 3)) % 4 if rng.random() < noise else top
        share = rng.uniform(0.7, 0.99)
        doc.cats = {
            label: share if at == top else (1 - share) / 3 for at, label in enumerate(names)
        }
        return doc

    return component


def saved(folder, **config):
    nlp = spacy.blank(config.pop("lang", "en"))
    nlp.add_pipe("tests_topic_cats", config=config)
    nlp.to_disk(folder)
    return folder
