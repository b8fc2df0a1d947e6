"""A transformer for entities: its confidence, its use as a second opinion, its promise, its speed.

    python benchmarks/masks.py DATA WORK [quality] [guarantee] [agreement] [speed]

DATA holds uner_ewt/ and wnut17/. Each pipeline is kept in WORK.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
import transformers
from common import interleaved, processor, seconds, show
from entities import JOINED, MODEL, WNUT
from samples import Documents, certified, graded, with_gold_spans

import spacy_selective as api
from spacy_selective.calibration.spans import SCORE
from spacy_selective.core.formatting import decimal, gain_text, percent
from spacy_selective.datasets.annotations import read_annotations
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.measures import metrics
from spacy_selective.promises.mask import Mask
from spacy_selective.promises.operating_point import OperatingPoint

TAGGER, TARGET, DELTA, TRIALS = "dslim/bert-base-NER", 0.95, 0.1, 1000
DEV, TEST = (f"uner_ewt/en_ewt-ud-{part}.iob2" for part in ("dev", "test"))
TESTS = {"UNER": (TEST, {}), "WNUT": ("wnut17/emerging.test.annotated", WNUT)}
SET_UPS: dict[str, tuple[str, dict[str, Any]]] = {
    "tagger": (TAGGER, {}),
    "small": (MODEL, {"label_map": JOINED}),
    "small+opinion": (MODEL, {"label_map": JOINED, "second_opinions": [TAGGER]}),
}


def pipeline(name: str, data: Path, work: Path) -> Path:
    model, options = SET_UPS[name]
    if not (work / name).exists():
        api.calibrate(model, data / DEV, work / name, spans="ents", **options)
    return work / name


def evaluated(folder: Path, data: Path, test: str) -> dict[str, Any]:
    file, renames = TESTS[test]
    report = folder.with_name(f"{folder.name}-{test}")
    return api.evaluate(folder, data / file, report, label_map=renames)["pooled"]


def quality(data: Path, work: Path) -> None:
    rows = []
    for test, (file, renames) in TESTS.items():
        api.annotate(TAGGER, data / file, work / "raw.jsonl", spans="ents", label_map=renames)
        spans = read_annotations(work / "raw.jsonl")[0]
        spans = spans.take(
            np.isin(np.array(spans.header.labels)[spans.predicted], ["PER", "LOC", "ORG"])
        )
        raw = (f(spans.columns[SCORE], spans.correct) for f in (metrics.auroc, metrics.ece))
        rows.append([test, "tagger, raw", percent(spans.correct.mean()), *map(decimal, raw)])
        for name in SET_UPS:
            figures = evaluated(pipeline(name, data, work), data, test)
            scores = (decimal(figures["calibrator"][key]) for key in ("auroc", "ece"))
            rows.append([test, name, percent(figures["accuracy"]), *scores, gain_text(figures)])
    show(["Test", "Confidence", "Right", "AUROC", "ECE", "Gain [95%]"], rows)


def guarantee(data: Path, work: Path) -> None:
    """Print how often the mask's promise breaks, with the test documents as the population."""
    _, table = graded(pipeline("tagger", data, work), data / TEST, words=True)
    documents, point = Documents(table.findable), OperatingPoint(min_recall=TARGET, delta=DELTA)
    rng, rows = np.random.default_rng(0), []
    for count in (150, 600):
        recalls, masked = [], []
        for trial in range(TRIALS):
            if policy := certified(with_gold_spans(documents.draw(rng, count), trial), point):
                cut = policy.cuts_of(Mask.rule)[None]
                recalls.append(documents.recalls(cut.value))
                masked.append(cut.figures["masked"])
        broken = (np.array(recalls) < TARGET).sum(axis=0)
        rows.append([count, len(masked), percent(float(np.median(masked))), *broken])
    header = ["Broken for a span of a random document", "Broken over all spans"]
    show(["Documents", f"Certified, of {TRIALS:,}", "Median masked", *header], rows)


def _contest(data: Path, work: Path) -> tuple[list[str], spacy.Language, Any]:
    """Return the test sentences, our calibrated tagger, and transformers' pipeline for it."""
    gold = read_gold_spans(Reader(ReadOptions(), work), data / TEST, "ents")
    peer = transformers.pipeline("token-classification", TAGGER, aggregation_strategy="first")
    return [text for (text,) in gold.texts], spacy.load(pipeline("tagger", data, work)), peer


def agreement(data: Path, work: Path) -> None:
    """Print how many of the spans of transformers' pipeline we give too."""
    sentences, nlp, peer = _contest(data, work)
    texts = sentences[::8]
    ours = [
        {(ent.start_char, ent.end_char, ent.label_) for ent in doc.ents} for doc in nlp.pipe(texts)
    ]
    fits = [
        (doc_ents["start"], doc_ents["end"], doc_ents["entity_group"]) in spans
        for found, spans, doc in zip(peer(texts), ours, map(nlp.make_doc, texts), strict=True)
        for doc_ents in found
        if doc.char_span(doc_ents["start"], doc_ents["end"])
    ]
    print(f"Of their {len(fits)} spans that fit the tokens, we have {sum(fits)}.\n")


def speed(data: Path, work: Path) -> None:
    """Print the tagger's speed beside that of transformers' pipeline."""
    sentences, nlp, peer = _contest(data, work)
    texts = sentences[::8]
    print(processor())
    if not (work / "masking").exists():
        api.threshold(pipeline("tagger", data, work), output=work / "masking", min_recall=TARGET)
    masking = spacy.load(work / "masking")
    sizes = (1, 2, 4, 8, 16)
    peers = {f"transformers, batches of {n}": partial(peer, texts, batch_size=n) for n in sizes}
    contenders = {
        "ours, with its confidence": lambda: list(nlp.pipe(texts)),
        "ours, with a mask too": lambda: list(masking.pipe(texts)),
    }
    times = interleaved(contenders | peers, rounds=3)
    best = min(times[name] for name in peers)
    show(
        ["Contender", "Sentences a second", "Times the best peer"],
        [[k, f"{len(texts) / v:.1f}", f"{best / v:.2f}"] for k, v in times.items()],
    )
    words = " ".join(sentences).split()
    short, long = (seconds(partial(nlp, " ".join(words[:n]))) for n in (2000, 20_000))
    print(f"One Doc of 20,000 words takes {long / short:.1f} times as long as one of 2,000.")


if __name__ == "__main__":
    parts = {"quality": quality, "guarantee": guarantee}
    parts |= {"agreement": agreement, "speed": speed}
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[3:] or parts:
        parts[part](Path(sys.argv[1]), Path(sys.argv[2]))
