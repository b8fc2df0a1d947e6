"""Tags on GoEmotions (Demszky et al. 2020), their certificate, and their cost at many labels.

python benchmarks/tags.py GOEMOTIONS WORK [words] [encoder] [guarantee] [scale]
"""

import itertools
import os
import random
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from common import show
from samples import certified, fresh_rows
from scipy.special import expit
from spacy.training import Example

import spacy_selective as api
from spacy_selective.core.formatting import decimal, gain_text, percent
from spacy_selective.core.identity import ranks_within
from spacy_selective.io.output.writing import write_jsonl
from spacy_selective.measures.metrics import Steps
from spacy_selective.promises.betting import Tags, tag_cap
from spacy_selective.promises.operating_point import OperatingPoint

Rows = list[dict[str, Any]]
TRAINING, HELD_OUT, RISK, DELTA, TRIALS = 12_000, 2500, 0.1, 0.1, 200


def emotions(data: Path, part: str) -> Rows:
    names = (data / "labels.txt").read_text("utf-8").split()
    lines = (
        line.split("\t") for line in (data / f"{part}.tsv").read_text("utf-8").split("\n") if line
    )
    return [
        {"text": text, "label": [names[int(n)] for n in tags.split(",")]} for text, tags, _ in lines
    ]


def bag_of_words(rows: Rows, labels: list[str], epochs: int, length: int = 2**16) -> spacy.Language:
    spacy.util.fix_random_seed(0)
    nlp, model = spacy.blank("en"), {"@architectures": "spacy.TextCatBOW.v3", "length": length}
    model |= {"exclusive_classes": False, "ngram_size": 1, "no_output_layer": False}
    nlp.add_pipe("textcat_multilabel", config={"model": model})
    cats = ({label: label in row["label"] for label in labels} for row in rows)
    examples = [
        Example.from_dict(nlp.make_doc(row["text"]), {"cats": gold_cats})
        for row, gold_cats in zip(rows, cats, strict=True)
    ]
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.02
    for _ in range(epochs):
        random.shuffle(examples)
        for batch in spacy.util.minibatch(examples, 64):
            nlp.update(batch, sgd=optimizer)
    return nlp


def quality(model: Path, data: Path, variants: dict[str, dict[str, Any]]) -> None:
    """Among the tags that the model itself gives."""
    rows, heldout, test = [], emotions(data, "dev")[:HELD_OUT], emotions(data, "test")
    for name, options in variants.items():
        result = api.calibrate(model, heldout, model.with_name("tags-pipeline"), **options)
        pooled = api.evaluate(result.output, test, model.with_name("tags-report"))["pooled"]
        if not rows:
            rows.append(
                [
                    "its own score",
                    "0",
                    decimal(pooled["score"]["ece"]),
                    percent(pooled["accuracy"]),
                    percent(pooled["recall_without_abstaining"]),
                ]
            )
        figures = [percent(pooled[key]) for key in ("precision", "recall", "texts_decided")]
        rows.append(
            [
                f"{name} ({result.method})",
                gain_text(pooled),
                decimal(pooled["calibrator"]["ece"]),
                *figures,
            ]
        )
    show(
        ["Confidence", "Gain [95%]", "ECE", "Precision", "Recall", "Texts with no abstention"], rows
    )


def words(data: Path, work: Path) -> None:
    train = emotions(data, "train")[:TRAINING]
    if not (work / "tags-words").exists():
        bag_of_words(train, (data / "labels.txt").read_text("utf-8").split(), 8).to_disk(
            work / "tags-words"
        )
    quality(
        work / "tags-words",
        data,
        {"--sts-model none": {"sts_model": "none"}, "default": {}, "--train": {"train": train}},
    )


def encoder(data: Path, work: Path) -> None:
    if not (work / "tags-encoder").exists():
        api.train(
            emotions(data, "train")[:TRAINING],
            work / "tags-encoder",
            heldout=emotions(data, "dev")[:HELD_OUT],
            config="quick",
        )
    quality(work / "tags-encoder", data, {"default": {}})


def dependent_tags(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten tags whose scores rise together, and one draw a text that decides which of them apply."""
    scores = expit(2.5 * rng.normal(size=(count, 1)) + 1.5 * rng.normal(size=(count, 10)) - 4)
    return scores, rng.random((count, 1)) < scores


def likely(scores: np.ndarray, truth: np.ndarray, cap: int | None = None) -> Tags:
    """Return the tags whose score is over one half, or each text's best `cap` of them."""
    rows, tags = np.nonzero(scores > 0.5)
    found = Tags(scores[rows, tags], truth[rows, tags], rows)
    return found if cap is None else found.take(ranks_within(rows, -found.confidence) < cap)


def emotion_scores(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a bag-of-words model's scores and the gold, on the rows that it was not fitted on."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import MultiLabelBinarizer

    rows = [row for split in ("train", "dev", "test") for row in emotions(data, split)]
    texts = [row["text"] for row in rows]
    truth = MultiLabelBinarizer().fit_transform([row["label"] for row in rows])
    features = TfidfVectorizer(min_df=2).fit(texts[:TRAINING]).transform(texts)
    model = OneVsRestClassifier(LogisticRegression(C=5, solver="liblinear", random_state=0))
    model.fit(features[:TRAINING], truth[:TRAINING])
    return model.predict_proba(features[TRAINING:]), truth[TRAINING:].astype(bool)


def ours(tags: Tags, risk: float, cap: int) -> float | None:
    """Return our certified threshold for each text's best `cap` tags, or None."""
    held = fresh_rows(tags.confidence, tags.correct, tags.rows, unit="text", cap=cap)
    policy = certified(held, OperatingPoint(max_risk=risk, delta=DELTA))
    return policy and policy.overall.value


def mapie(tags: Tags, risk: float) -> float | None:
    """Return MAPIE's lowest valid threshold for precision, with each tag as an independent row."""
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        lambda x: np.c_[1 - x, x], "precision", 1 - risk, 1 - DELTA
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(tags.confidence, tags.correct.astype(int))
    return min(controller.valid_predict_params, default=None)


def compare(scores: np.ndarray, truth: np.ndarray, risk: float, counts: tuple[int, ...]) -> None:
    """Print each method's recall on samples of these texts, judged on all of them."""
    cap = tag_cap(likely(scores[:1000], truth[:1000]))
    methods = {
        "ours": (lambda tags: ours(tags, risk, cap), cap),
        "MAPIE, each tag as a row": (lambda tags: mapie(tags, risk), None),
    }
    rows = []
    for count, (name, (method, limit)) in itertools.product(counts, methods.items()):
        pool, found = likely(scores, truth, limit), []
        for trial in range(TRIALS):
            drawn = np.random.default_rng([count, trial]).integers(len(scores), size=count)
            threshold = method(likely(scores[drawn], truth[drawn]))
            yes = pool.correct[pool.confidence > (1 if threshold is None else threshold)]
            found.append((threshold is not None, yes.sum(), (~yes).sum() > risk * len(yes)))
        passed, right, broken = np.mean(found, axis=0)
        recall, broke = percent(right / truth.sum()), f"{round(broken * TRIALS)} of {TRIALS}"
        rows.append([f"{count:,}", name, percent(passed), recall, broke])
    steps = Steps.of(*likely(scores, truth).candidates)
    best = (steps.answered - steps.errors)[steps.errors <= risk * steps.answered].max(initial=0)
    print(f"Risk {risk:.0%}, cap {cap}. The oracle's recall is {percent(best / truth.sum())}.")
    show(["Rows", "Method", "Certified", "Mean recall", "Broken"], rows)


def guarantee(data: Path, _work: Path) -> None:
    """Print the pooled certificate's recall beside MAPIE's, on simulated and on real scores."""
    compare(*dependent_tags(np.random.default_rng(0), 200_000), RISK, (3000, 10_000))
    compare(*emotion_scores(data), 2 * RISK, (1000, 3000))


def scale(_data: Path, work: Path) -> None:
    rows = []
    for labels, count in ((100, 2000), (1000, 2000), (1000, 8000)):
        rng, names = random.Random(0), [f"t{n}" for n in range(labels)]

        def draw(size: int, rng: random.Random = rng, names: list[str] = names) -> Rows:
            tags = [rng.sample(names, 3) for _ in range(size)]
            return [
                {"text": " ".join([*row_tags[:2], *rng.sample(names, 1)]), "label": row_tags}
                for row_tags in tags
            ]

        nlp = bag_of_words(draw(4), names, 0, length=2**12)
        layer = next(
            node
            for node in nlp.get_pipe("textcat_multilabel").model.walk()
            if "b" in node.param_names
        )
        layer.set_param("b", np.full(labels, -6, "float32"))
        layer.set_param(
            "W", np.random.default_rng(0).normal(size=layer.get_param("W").shape).astype("float32")
        )
        nlp.to_disk(model := work / "many-tags")
        write_jsonl(file := work / "many-tags.jsonl", draw(count))
        pipeline, output, cells = work / "many-tags-pipeline", work / "many-tags-out.jsonl", []
        for command in (
            ["calibrate", model, file, "--sts-model", "none", "-o", pipeline],
            ["apply", pipeline, file, "-o", output],
        ):
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", "spacy_selective", *command],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(process.pid, 0)
            assert not status, command
            cells.append(f"{time.perf_counter() - start:.0f} s, {usage.ru_maxrss // 1024:,} MB")
        rows.append(
            [f"{count:,} × {labels:,}", *cells, f"{output.stat().st_size / count / 1000:.1f} kB"]
        )
    show(["Rows × labels", "calibrate", "apply", "A row of its output"], rows)


if __name__ == "__main__":
    parts = {"words": words, "encoder": encoder, "guarantee": guarantee, "scale": scale}
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[3:] or parts:
        print(f"## {part}\n")
        parts[part](Path(sys.argv[1]), Path(sys.argv[2]))
