"""Long film reviews, read by their start or in windows, and the time and memory for longer texts.

python benchmarks/long_texts.py reviews DATA WORK
python benchmarks/long_texts.py growth DATA WORK
python benchmarks/long_texts.py short DATA WORK
"""

import json
import random
import resource
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from common import interleaved, processor, seconds, show
from matching import with_interval
from sklearn.metrics import roc_auc_score

import spacy_selective as api

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LABELLED = 250


def film_reviews(data: Path) -> list[dict[str, Any]]:
    lines = (data / "reviews/polarity600.jsonl").read_text("utf-8").splitlines()
    return random.Random(0).sample([*map(json.loads, lines)], len(lines))


def area(right: np.ndarray, scores: np.ndarray) -> str:
    draws = np.random.default_rng(0).integers(len(right), size=(1000, len(right)))
    low, high = np.quantile([roc_auc_score(right[x], scores[x]) for x in draws], [0.025, 0.975])
    return f"{roc_auc_score(right, scores):.3f} [{low:.2f}, {high:.2f}]"


def reviews(data: Path, work: Path) -> None:
    rows, found, table = film_reviews(data), {}, []
    for how in ("truncate", "windows"):
        if not (scored := work / f"reviews-{how}.jsonl").exists():
            options = {"sts_model": "none"} if how == "truncate" else {}
            api.calibrate(MODEL, rows[:LABELLED], work / how, long_texts=how, **options)
            api.apply(work / how, rows[LABELLED:], scored)
        found[how] = [*map(json.loads, scored.read_text("utf-8").splitlines())]
    is_long = [record["truncated"] for record in found["truncate"]]
    for how, records in found.items():
        records = np.array(records)[is_long]
        right = np.array([x["predicted"].lower() == x["label"].lower() for x in records])
        areas = (
            area(right, np.array([x[k] for x in records])) for k in ("maxprob", "calibrated_conf")
        )
        table.append([how, len(right), with_interval(right.sum(), len(right)), *areas])
    show(["--long-texts", "Long reviews", "Right", "AUROC of maxprob", "Of our confidence"], table)


def growth(data: Path, work: Path) -> None:
    nlp, table = spacy.load(work / "windows"), []
    text = " ".join(row["text"] for row in film_reviews(data))
    api.score(nlp, [text[:10_000]])
    for size in (10_000, 100_000, 1_000_000):
        taken = seconds(lambda: api.score(nlp, [text[-size:]]))  # noqa: B023
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        table.append([f"{size:,}", f"{taken / size * 1e4:.2f}", f"{peak:.0f}"])
    print(processor())
    show(["Characters", "Seconds for 10,000", "Peak MB"], table)


def short(data: Path, work: Path) -> None:
    """Print what the default costs on texts that fit: ten words, or a hundred with an accent."""
    texts, table = [row["text"].split() for row in film_reviews(data)], []
    pipelines = {how: spacy.blank("en") for how in ("abstain", "windows")}
    for how, nlp in pipelines.items():
        config = {"model_name": MODEL, "inputs": "text", "on_truncation": how}
        nlp.add_pipe("selective_classifier", config=config)
    for length, count, ending in ((10, 300, ""), (100, 40, " é")):
        rows = [" ".join(words[:length]) + ending for words in texts[:count]]
        times = interleaved({k: partial(api.score, nlp, rows) for k, nlp in pipelines.items()}, 5)
        table.append([length, f"{times['windows'] / times['abstain']:.3f}"])
    show(["Words", "Time with windows, as a multiple of that without"], table)


if __name__ == "__main__":
    {"reviews": reviews, "growth": growth, "short": short}[sys.argv[1]](*map(Path, sys.argv[2:]))
