"""Tags on GoEmotions (Demszky et al. 2020), their certificate, and their cost at many labels.

python benchmarks/tags.py GOEMOTIONS WORK [words] [encoder] [guarantee] [scale]
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from common import show
from scipy.special import expit
from spacy.training import Example

import spacy_selective as api
from spacy_selective.calibration.betting import tag_cap
from spacy_selective.calibration.policy import OperatingPoint, Policy, choose_policy
from spacy_selective.calibration.sample import Sample, Scores
from spacy_selective.core.formatting import decimal, gain_text, percent
from spacy_selective.core.identity import ranks_within
from spacy_selective.data.writing import write_jsonl

Rows = list[dict[str, Any]]
TRAINING, HELD_OUT, RISK, DELTA, TRIALS = 12_000, 2500, 0.1, 0.1, 1000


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
        Example.from_dict(nlp.make_doc(row["text"]), {"cats": own})
        for row, own in zip(rows, cats, strict=True)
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
        own = api.evaluate(result.output, test, model.with_name("tags-report"))["pooled"]
        if not rows:
            rows.append(
                [
                    "its own score",
                    "0",
                    decimal(own["score"]["ece"]),
                    percent(own["accuracy"]),
                    percent(own["recall_without_abstaining"]),
                ]
            )
        figures = [percent(own[key]) for key in ("precision", "recall", "texts_decided")]
        rows.append(
            [
                f"{name} ({result.method})",
                gain_text(own),
                decimal(own["calibrator"]["ece"]),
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
        )
    quality(work / "tags-encoder", data, {"default": {}})


def dependent_tags(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten tags whose scores rise together, and one draw a text that decides which of them apply."""
    scores = expit(2.5 * rng.normal(size=(count, 1)) + 1.5 * rng.normal(size=(count, 10)) - 4)
    return scores, rng.random((count, 1)) < scores


def likely(scores: np.ndarray, truth: np.ndarray) -> Scores:
    rows, tags = np.nonzero(scores > 0.5)
    yes = np.ones(len(rows), dtype=bool)
    return Scores(
        scores[rows, tags], truth[rows, tags], tags, rows.astype(np.uint64), yes, yes, rows
    )


def guarantee(_data: Path, _work: Path) -> None:
    from mapie.risk_control import (
        BinaryClassificationController,
        MultiLabelClassificationController,
    )

    rng = np.random.default_rng(0)
    scores, _ = dependent_tags(rng, 200_000)
    every, cap = likely(scores, scores > 0), tag_cap(likely(*dependent_tags(rng, 1000)))
    ranks = ranks_within(every.rows, -every.confidence)

    def ours(scores: np.ndarray, truth: np.ndarray) -> tuple[float, int]:
        own = likely(scores, truth)
        sample = Sample(own, own.repeats(), own.groups, best_tags=own)
        point = OperatingPoint(max_risk=RISK, delta=DELTA)
        try:
            return choose_policy(
                Policy(), point, sample, "0123456789", 0, cap=cap
            ).overall.threshold, cap
        except api.CertificationError:
            return 1.0, cap

    def as_independent(scores: np.ndarray, truth: np.ndarray) -> tuple[float, int]:
        own = likely(scores, truth)
        own = Scores(
            *(own.confidence, own.correct, own.predicted),
            np.arange(len(own.rows), dtype=np.uint64),
            own.unused,
            own.familiar,
        )
        try:
            point, sample = (
                OperatingPoint(max_risk=RISK, delta=DELTA),
                Sample(own, own.repeats(), own.groups),
            )
            return choose_policy(Policy(), point, sample, "0123456789", 0).overall.threshold, 10
        except api.CertificationError:
            return 1.0, 10

    def mapie(scores: np.ndarray, truth: np.ndarray) -> tuple[float, int]:
        controller = MultiLabelClassificationController(
            lambda x: x,
            risk="precision",
            method="ltt",
            target_level=1 - RISK,
            confidence_level=1 - DELTA,
        )
        has_tags = truth.any(axis=1)  # It refuses a row that has none.
        controller.calibrate(scores[has_tags], truth[has_tags].astype(int))
        return float(np.nan_to_num(controller.best_predict_param[0], nan=1.0)), 10

    def mapie_pooled(scores: np.ndarray, truth: np.ndarray) -> tuple[float, int]:
        controller = BinaryClassificationController(
            lambda x: np.c_[1 - x, x], "precision", 1 - RISK, 1 - DELTA
        )
        controller.calibrate(scores[scores > 0.5], truth[scores > 0.5].astype(int))
        return float(controller.best_predict_param or 1), 10

    rows = []
    for count in (3000, 10_000):
        for name, method, trials in (
            ("ours", ours, TRIALS),
            ("tags taken as independent", as_independent, TRIALS),
            ("MAPIE, binary precision on all tags", mapie_pooled, TRIALS),
            ("MAPIE, multi-label precision", mapie, 10),  # It takes seconds, and never passes.
        ):
            found = []
            for trial in range(trials):
                threshold, most = method(
                    *dependent_tags(np.random.default_rng([count, trial]), count)
                )
                yes = every.confidence[(every.confidence > threshold) & (ranks < most)]
                risk = 1 - yes.mean() if len(yes) else 0
                found.append((yes.sum() / scores.sum(), risk > RISK, threshold < 1))
            recall, broken, certified = np.mean(found, axis=0)
            rows.append(
                [
                    f"{count:,}",
                    name,
                    percent(certified),
                    percent(recall),
                    f"{round(broken * trials)} of {trials:,}",
                ]
            )
    print(f"At most {cap} tags a text")
    show(["Rows", "Method", "Certified", "Mean recall", "Broken"], rows)


def scale(_data: Path, work: Path) -> None:
    rows = []
    for labels, count in ((100, 2000), (1000, 2000), (1000, 8000)):
        rng, names = random.Random(0), [f"t{n}" for n in range(labels)]

        def draw(size: int, rng: random.Random = rng, names: list[str] = names) -> Rows:
            tags = [rng.sample(names, 3) for _ in range(size)]
            return [
                {"text": " ".join([*own[:2], *rng.sample(names, 1)]), "label": own} for own in tags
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
