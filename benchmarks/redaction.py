"""Masks on sentences and on whole documents, and Presidio beside them.

    python benchmarks/redaction.py DATA WORK [words] [forms] [presidio] [time]

DATA holds uner_ewt/, wnut17/ and wikigold/. Each pipeline is kept in WORK. `presidio` and `time`
need presidio-analyzer and en_core_web_lg.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from common import interleaved, processor, show
from entities import JOINED, MODEL
from masks import DEV, TAGGER, TEST, TESTS

import spacy_selective as api
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

DATA, WORK = map(Path, sys.argv[1:3]) if __name__ == "__main__" else (Path(), Path())
Rows = list[dict[str, Any]]
Masker = Callable[[list[str]], list[Sequence[Sequence[int]]]]
SET_UPS: dict[str, tuple[str, dict[str, Any]]] = {
    "tagger": (TAGGER, {"min_recall": 0.95}),
    "tagger-0.9": (TAGGER, {"min_recall": 0.9}),
    "tagger+uncased": (TAGGER, {"min_recall": 0.95, "second_opinions": [f"{TAGGER}-uncased"]}),
    "small": (MODEL, {"min_recall": 0.9, "label_map": JOINED}),
    "small+tagger": (MODEL, {"min_recall": 0.95, "label_map": JOINED, "second_opinions": [TAGGER]}),
}
FORMS = ("sentences", "documents")
HEADER = ["Spans covered", "Of a document's", "Of people's names", "Words hidden"]
TOKENIZER = spacy.blank("en")


@cache
def rows(corpus: str, is_test: bool, form: str) -> Rows:
    """Return a part of a corpus. A document is its sentences joined by spaces."""
    files = {"UNER": TEST if is_test else DEV, "WNUT": TESTS["WNUT"][0]}
    file = DATA / files.get(corpus, "wikigold/wikigold.conll.txt")
    examples = read_gold_spans(Reader(ReadOptions(), WORK), file, "ents").examples
    found: Rows = []
    documents = groupby(examples, lambda row: row.fields.get("document", row.line))
    for number, (_, sentences) in enumerate(documents):
        if corpus == "WikiGold" and (number % 3 == 1) != is_test:
            continue
        for position, sentence in enumerate(sentences):
            if form == "sentences" or not position:
                found.append({"text": "", "spans": [], "document": number})
            row = found[-1]
            row["text"] += " " * bool(row["text"])
            shift = len(row["text"])
            row["spans"] += [[a + shift, b + shift, label] for a, b, label in sentence.spans]
            row["text"] += sentence.texts[0]
    return found


def ours(name: str, corpus: str, form: str) -> Masker:
    (model, options), folder = SET_UPS[name], WORK / f"mask-{name}-{corpus}-{form}" / "pipeline"
    if not folder.exists():
        labelled = rows(corpus, False, form)
        api.calibrate(model, labelled, folder, spans="ents", split_by="document", **options)
    nlp = spacy.load(folder)
    return lambda texts: [doc._.mask for doc in nlp.pipe(texts, batch_size=64)]


def measured(masker: Masker, test: Rows) -> list[str]:
    """Return the figures of `HEADER`, with 95% intervals from resampled documents."""
    counts = np.zeros((1 + max(row["document"] for row in test), 6))
    for row, mask in zip(test, masker([row["text"] for row in test]), strict=True):
        hidden = np.array([letter.isspace() for letter in row["text"]])
        for start, end in mask:
            hidden[start:end] = True
        covered = np.array([hidden[a:b].all() for a, b, _ in row["spans"]], dtype=bool)
        people = covered[[label.upper().startswith("PER") for *_, label in row["spans"]]]
        words = [
            hidden[t.idx : t.idx + len(t)].any() for t in TOKENIZER(row["text"]) if not t.is_space
        ]
        counts[row["document"]] += [f(x) for x in (covered, people, words) for f in (sum, len)]
    counts = counts[counts.any(axis=1)]

    def figures(sample: np.ndarray) -> list[float]:
        spans, people, words = sample.sum(axis=0)[::2] / sample.sum(axis=0)[1::2]
        with_spans = sample[sample[:, 1] > 0]
        return [spans, (with_spans[:, 0] / with_spans[:, 1]).mean(), people, words]

    rng = np.random.default_rng(0)
    draws = [figures(rng.choice(counts, len(counts))) for _ in range(1000)]
    ranges = 100 * np.vstack([figures(counts), np.quantile(draws, [0.025, 0.975], axis=0)])
    return [f"{value:.1f} [{low:.1f}, {high:.1f}]" for value, low, high in ranges.T]


def difficulty(is_test: bool) -> str:
    """Describe a part of UNER: its words in names, and a document's names without a capital."""
    part, in_names, count = rows("UNER", is_test, "documents"), 0, 0
    for row in part:
        tokens = [t for t in TOKENIZER(row["text"]) if not t.is_space]
        in_names += sum(
            any(a < t.idx + len(t) and t.idx < b for a, b, _ in row["spans"]) for t in tokens
        )
        count += len(tokens)
    names = ([row["text"][a:b] for a, b, _ in row["spans"]] for row in part if row["spans"])
    lower = np.mean([np.mean([name == name.lower() for name in found]) for found in names])
    return f"{in_names / count:.1%} of words in names, {lower:.1%} of names without a capital"


def words() -> None:
    print(f"UNER dev: {difficulty(False)}. Test: {difficulty(True)}.\n")

    def table() -> Any:
        for name in SET_UPS:
            masker = ours(name, "UNER", "sentences")
            for corpus in ("UNER", "WNUT") if name == "tagger" else ("UNER",):
                yield [name, corpus, *measured(masker, rows(corpus, True, "sentences"))]

    show(["Set-up", "Test", *HEADER], table())


def forms() -> None:
    def table() -> Any:
        cases = (("tagger", "UNER"), ("tagger", "WikiGold"), ("small", "UNER"))
        for (name, corpus), set_on in product(cases, FORMS):
            masker = ours(name, corpus, set_on)
            for given in FORMS:
                yield [name, corpus, set_on, given, *measured(masker, rows(corpus, True, given))]

    show(["Set-up", "Corpus", "Set on", "Given", *HEADER], table())


def presidio(*, organisations: bool) -> Masker:
    """Return Presidio as it comes, asked for the kinds of name that the gold has."""
    from presidio_analyzer import AnalyzerEngine

    engine = AnalyzerEngine()
    kinds = ["PERSON", "LOCATION", "NRP"]
    if organisations:  # It leaves them out by default, for their false alarms.
        engine.nlp_engine.ner_model_configuration.labels_to_ignore.remove("ORGANIZATION")
        (recognizer,) = engine.registry.get_recognizers("en", ["PERSON"])
        recognizer.supported_entities.append("ORGANIZATION")
        kinds.append("ORGANIZATION")
    return lambda texts: [
        [(x.start, x.end) for x in engine.analyze(text, "en", kinds)] for text in texts
    ]


def peers() -> None:
    table = []
    for organisations in (False, True):
        masker = presidio(organisations=organisations)
        for corpus in ("UNER", "WikiGold"):
            table.append(
                [organisations, corpus, *measured(masker, rows(corpus, True, "documents"))]
            )
    show(["Presidio with organisations", "Corpus", *HEADER], table)


def time() -> None:
    texts = [row["text"] for row in rows("UNER", True, "documents")[::10]]
    maskers = {
        f"{name}, set on {form}": ours(name, "UNER", form)
        for name, form in product(("tagger", "small"), FORMS)
    }
    maskers["Presidio"] = presidio(organisations=True)
    times = interleaved({name: lambda run=run: run(texts) for name, run in maskers.items()}, 3)
    count = sum(len(text.split()) for text in texts)
    print(processor())
    show(
        ["Contender", "Words a second", "Time, as a multiple of Presidio's"],
        [[k, f"{count / v:.0f}", f"{v / times['Presidio']:.1f}"] for k, v in times.items()],
    )


if __name__ == "__main__":
    parts = {"words": words, "forms": forms, "presidio": peers, "time": time}
    for part in sys.argv[3:] or parts:
        parts[part]()
