"""`train` beside a regression on the frozen encoder, SetFit and the paper's recipe.

All get the same encoder and the same training rows: those that `train` does not hold out. A time
runs from the rows to the model, with the loading of the encoder and without that of the libraries.
"""

import argparse
import csv
import importlib
import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from common import processor, show
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import spacy_selective as api
from spacy_selective.model.similarity import DEFAULT_STS_MODEL as ENCODER

Rows = list[dict[str, Any]]
Predict = Callable[[list[str]], np.ndarray]
"""From texts to a (texts, labels) mask of the labels that a model gives them."""
SETFIT_STEPS = 300
"""By default SetFit learns from all pairs of rows: 23,000 steps for 8 rows of 77 labels."""


@dataclass(frozen=True)
class Task:
    train: Rows
    heldout: Rows
    test: Rows
    labels: list[str]

    @property
    def has_tags(self) -> bool:
        return isinstance(self.train[0]["label"], list)

    def mask(self, rows: Rows) -> np.ndarray:
        return np.array([np.isin(self.labels, row["label"]) for row in rows])

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self.has_tags:
            return probabilities > 0.5
        return probabilities.argmax(axis=1)[:, None] == np.arange(len(self.labels))


def texts(rows: Rows) -> list[str]:
    return [row["text"] for row in rows]


def table(path: Path, label: str) -> Rows:
    with path.open(encoding="utf-8", newline="") as lines:
        return [{"text": row["text"], "label": row[label]} for row in csv.DictReader(lines)]


def split(rows: Rows, test: Rows, per_label: int | None, seed: int) -> Task:
    """Take up to `per_label` rows of each label, and hold out a fifth, as `train` would."""
    by_label = defaultdict(list)
    for row in random.Random(seed).sample(rows, len(rows)):
        by_label[str(row["label"][:1] if isinstance(row["label"], list) else row["label"])] += [row]
    taken = [row for some in by_label.values() for row in some[:per_label]]
    labels = sorted({str(name) for row in rows for name in np.atleast_1d(row["label"])})
    return Task([row for n, row in enumerate(taken) if n % 5], taken[::5], test, labels)


def banking(data: Path, seed: int, per_label: int | None) -> Task:
    train, test = (table(data / f"banking77/{name}.csv", "category") for name in ("train", "test"))
    return split(train, test, per_label, seed)


def emotions(data: Path, seed: int, count: int) -> Task:
    names = (data / "goemotions/labels.txt").read_text("utf-8").split()

    def read(part: str) -> Rows:
        lines = (data / f"goemotions/{part}.tsv").read_text("utf-8").splitlines()
        cells = (line.split("\t") for line in lines)
        return [{"text": x[0], "label": [names[int(n)] for n in x[1].split(",")]} for x in cells]

    return split(read("train")[:count], read("test")[:2000], None, seed)


def mixed(data: Path, seed: int) -> Task:
    """Join sets of single texts, since no one of them has 100,000 rows. 5,000 are for the test."""
    rows = table(data / "banking77/train.csv", "category")
    tagged = emotions(data, seed, 50_000)
    for row in tagged.train + tagged.heldout:
        rows.append({"text": row["text"], "label": row["label"][0]})
    for file in ("snli/train_39k", "mnli/dev_matched"):
        for line in (data / f"{file}.jsonl").read_text("utf-8").splitlines():
            pair = json.loads(line)
            rows.append({"text": pair["text_b"], "label": f"{file[:4]} {pair['label']}"})
            rows.append({"text": pair["text_a"], "label": f"{file[:4]} premise"})
    distinct = list({row["text"]: row for row in rows}.values())
    rows = random.Random(seed).sample(distinct, 105_000)
    return Task(rows[10_000:], rows[5000:10_000], rows[:5000], sorted({x["label"] for x in rows}))


def regression(task: Task, work: Path) -> Predict:
    embed = partial(SentenceTransformer(ENCODER, device="cpu").encode, normalize_embeddings=True)
    model, gold = LogisticRegression(C=30, max_iter=1000), task.mask(task.train)
    if task.has_tags:
        model = OneVsRestClassifier(model)
    model.fit(embed(texts(task.train)), gold if task.has_tags else gold.argmax(axis=1))
    return lambda some: task.decide(model.predict_proba(embed(some)))


def setfit(task: Task, work: Path) -> Predict:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    gold, strategy = task.mask(task.train), "one-vs-rest" if task.has_tags else None
    labels = gold.astype(int) if task.has_tags else gold.argmax(axis=1)
    model = SetFitModel.from_pretrained(ENCODER, multi_target_strategy=strategy, device="cpu")
    arguments = TrainingArguments(
        str(work), max_steps=SETFIT_STEPS, save_strategy="no", report_to="none"
    )
    arguments.show_progress_bar = False
    rows = Dataset.from_dict({"text": texts(task.train), "label": labels.tolist()})
    Trainer(model, arguments, rows).train()
    return lambda some: task.decide(model.predict_proba(some, as_numpy=True))


def ours(task: Task, work: Path, config: str | None = None) -> Predict:
    api.train(task.train, work, heldout=task.heldout, config=config)

    def predict(some: list[str]) -> np.ndarray:
        docs = spacy.load(work).pipe(some)
        return task.decide(np.array([[doc.cats[name] for name in task.labels] for doc in docs]))

    return predict


SETS = {
    "banking-10": partial(banking, per_label=10),
    "banking-30": partial(banking, per_label=30),
    "banking": partial(banking, per_label=None),
    "emotions-3000": partial(emotions, count=3000),
    "emotions": partial(emotions, count=50_000),
    "mixed": mixed,
}
METHODS = {
    "regression": regression,
    "train": ours,
    "quick": partial(ours, config="quick"),
    "setfit": setfit,
}


def resampled_f1(given: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Return micro F1 in percent, and that of 2,000 resamples. For one label it is accuracy."""
    draws = np.random.default_rng(0).multinomial(len(gold), [1 / len(gold)] * len(gold), 2000)
    weights = np.vstack([np.ones(len(gold)), draws])
    return 200 * (weights @ (given & gold).sum(1)) / (weights @ (given.sum(1) + gold.sum(1)))


def with_interval(values: np.ndarray, form: str) -> str:
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return f"{values[0]:{form}} [{low:{form}}, {high:{form}}]"


def compare(task: Task, methods: Sequence[str], work: Path) -> None:
    """Print each method's score and time, and both against those of the first method."""
    results, rows = [], []
    for name in methods:
        start = time.perf_counter()
        predict = METHODS[name](task, work / name)
        seconds = time.perf_counter() - start
        scores = resampled_f1(predict(texts(task.test)), task.mask(task.test))
        results.append((scores, seconds))
        gain, ratio = with_interval(scores - results[0][0], "+.1f"), seconds / results[0][1]
        rows.append((name, with_interval(scores, ".1f"), gain, f"{seconds:.0f}", f"{ratio:.2f}"))
    score = "Micro F1" if task.has_tags else "Right"
    show(("Method", score, f"Over {methods[0]}", "Seconds", "Times as long"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["banking-10", "banking"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seed", type=int, default=0, help="For the choice of training rows.")
    arguments = parser.parse_args()
    importlib.import_module("spacy_selective.commands.train")
    if "setfit" in arguments.methods:
        importlib.import_module("setfit")
    print(processor())
    for name in arguments.sets:
        task = SETS[name](arguments.data, arguments.seed)
        print(f"{name}: {len(task.train):,} training rows, {len(task.test):,} test rows\n")
        compare(task, arguments.methods, arguments.work / f"training-{name}")


if __name__ == "__main__":
    main()
