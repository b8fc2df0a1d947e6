"""The review loop on banking77: what rounds of review gain, and how well `monitor` alarms.

python benchmarks/review_loop.py DATA WORK [rounds] [alarms] [memory]
"""

import csv
import json
import random
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from classifiers import banking_rows, train_textcat
from common import public_rows, show

import spacy_selective as api
from spacy_selective.datasets.dataset import TextRow
from spacy_selective.judge.opening import open_pipeline
from spacy_selective.measures.intervals import binomial_interval
from spacy_selective.model.similarity import Similarity
from spacy_selective.promises.alarm import first_alarm
from spacy_selective.reviewing.traffic import Traffic

Rows = list[dict[str, Any]]
ROUNDS, ROWS_A_ROUND, FIRST_TRAINING, RISK, SEEDS = 5, 200, 2000, 0.03, 3
STREAMS, BATCHES, BATCH = 200, 20, 200


def picked(pipeline: Path, pool: Rows, seed: int) -> set[int]:
    """The positions of the rows that `review` takes for uncertain."""
    traffic, tasks = (
        [{"text": row["text"], "at": at} for at, row in enumerate(pool)],
        pipeline.with_suffix(".json"),
    )
    api.review(pipeline, traffic, tasks, audit=0, uncertain=ROWS_A_ROUND, seed=seed)
    return {task["data"]["at"] for task in json.loads(tasks.read_text("utf-8"))}


def one_run(data: Path, work: Path, arm: str, seed: int) -> list[list[float]]:
    """Coverage and risk on the test set before each round and after the last.

    The reviewed rows are trained on, and are neighbours. The same rows fit and certify in each
    round, which compares the arms fairly, and is not how to get a valid certificate.
    """
    heldout, pool, test = banking_rows(data / "banking77")
    random.Random(seed).shuffle(pool)
    train, heldout, pool = pool[:FIRST_TRAINING], heldout + pool[-1500:], pool[FIRST_TRAINING:-1500]
    results, model, pipeline = [], work / "loop-model", work / "loop-pipeline"
    for turn in range(ROUNDS + 1):
        train_textcat(train).to_disk(model)
        api.calibrate(model, heldout[:1000], pipeline, train=train, method="stacked")
        try:
            api.threshold(pipeline, heldout[1000:], output=pipeline, max_risk=RISK)
            records = api.score(spacy.load(pipeline), [row["text"] for row in test])
            wrong = [
                record["predicted"] != row["label"]
                for record, row in zip(records, test, strict=True)
                if not record["abstain"]
            ]
        except api.CertificationError:
            wrong = []
        (work / ".spacy-selective-attempts.json").unlink()
        results.append([len(wrong) / len(test), sum(wrong) / max(len(wrong), 1)])
        if turn < ROUNDS:
            chosen = picked(pipeline, pool, seed) if arm == "review" else set(range(ROWS_A_ROUND))
            train = train + [row for at, row in enumerate(pool) if at in chosen]
            pool = [row for at, row in enumerate(pool) if at not in chosen]
    return results


def embed_each_text_once() -> None:
    """Every round has the same encoder and much the same texts."""
    known, embed = {}, Similarity._embed

    def remembered(self: Similarity, texts: list[str], *how: Any) -> np.ndarray:
        if new := [text for text in texts if text not in known]:
            known.update(zip(new, embed(self, new, *how), strict=True))
        return np.array([known[text] for text in texts])

    Similarity._embed = remembered


def rounds(data: Path, work: Path) -> None:
    embed_each_text_once()
    found: dict[str, list[Any]] = {"review": [], "random": []}
    for seed in range(SEEDS):
        for arm, runs in found.items():
            if not (saved := work / f"loop-{arm}-{seed}.json").exists():
                saved.write_text(json.dumps(one_run(data, work, arm, seed)))
            runs.append(json.loads(saved.read_text()))

    def cell(runs: np.ndarray) -> str:
        coverage, risk = runs.T
        spread = f"{coverage.min():.1%} to {coverage.max():.1%}"
        return f"{coverage.mean():.1%} ({spread}), risk {risk.mean():.1%}"

    rows = [
        [turn, *(cell(np.array(runs)[:, turn]) for runs in found.values())]
        for turn in range(ROUNDS + 1)
    ]
    show(["Rounds", *found], rows)


def share(events: list[bool]) -> str:
    low, high = binomial_interval(sum(events), len(events))
    return f"{np.mean(events):.1%} [{low * 100:.1f}, {high * 100:.1f}]"


def scored(pipeline: Path, rows: Rows, path: Path) -> Rows:
    api.apply(pipeline, rows, path)
    return [{**json.loads(line), "cats": None} for line in path.read_text("utf-8").splitlines()]


def alarms(data: Path, work: Path) -> None:
    """Through `monitor`'s own counts and tests, on rows that `apply` scored once."""
    embed_each_text_once()
    heldout, train, test = banking_rows(data / "banking77")
    if not (work / "textcat").exists():
        train_textcat(train).to_disk(work / "textcat")
    others = [{"text": row["text_a"]} for row in public_rows("QQP", data)[2000:3000]]
    every, rng = heldout + test, random.Random(0)
    false, found, first = {"shift": [], "risk": [], "either": []}, [], []
    for split in range(5):  # The calibration's own noise is in every look of a stream.
        rng.shuffle(every)
        pipeline = work / f"alarms-{split}" / "pipeline"
        if not pipeline.exists():
            api.calibrate(work / "textcat", every[:1500], pipeline, max_risk=0.05, method="stacked")
        usual, strange = (
            scored(pipeline, part, work / "scored.jsonl") for part in (every[1500:], others)
        )
        runner, answered = open_pipeline(pipeline), [row for row in usual if not row["abstain"]]
        wrong = [row for row in answered if row["predicted"] != row["label"]]

        def shifted(traffic: Traffic, rows: Rows) -> bool:
            traffic.see([TextRow(0, row, (row["text"],)) for row in rows])
            return bool(traffic.shift([]).alarms)

        for _ in range(STREAMS // 5):
            batches, whole = [rng.choices(usual, k=BATCH) for _ in range(BATCHES)], Traffic(runner)
            looks = [(shifted(whole, batch), shifted(Traffic(runner), batch)) for batch in batches]
            audit = [
                row["predicted"] != row["label"]
                for batch in batches
                for row in batch[:50]
                if not row["abstain"]
            ]
            false["shift"].append(bool(np.any(looks)))
            false["risk"].append(first_alarm(np.array(audit), 0.05) is not None)
            false["either"].append(false["shift"][-1] or false["risk"][-1])
            found.append(
                shifted(Traffic(runner), rng.sample(usual, 1800) + rng.sample(strange, 200))
            )
            first.append(
                first_alarm(np.array([rng.random() < 0.1 for _ in range(3000)]), 0.05) or 3000
            )
        print(f"Calibration {split}: true risk {len(wrong) / len(answered):.1%}", flush=True)
    at_bound = [
        first_alarm(np.array([rng.random() < 0.05 for _ in range(5000)]), 0.05) is not None
        for _ in range(1000)
    ]
    rows = [[f"unchanged: false alarms of {name}", share(alarms)] for name, alarms in false.items()]
    rows += [["a true risk of exactly 5%, 5,000 answers: false alarms", share(at_bound)]]
    rows += [["10% out of scope among 2,000: alarms", share(found)]]
    quartiles = np.percentile(first, [25, 50, 75]).round().astype(int)
    show(
        ["Traffic", "Result"],
        [
            *rows,
            [
                "a true risk of 10%: answers to the alarm",
                "{1} (quartiles {0}, {2})".format(*quartiles),
            ],
        ],
    )


def memory(data: Path, work: Path) -> None:
    heldout, train, test = banking_rows(data / "banking77")
    if not (work / "textcat").exists():
        train_textcat(train).to_disk(work / "textcat")
    api.calibrate(work / "textcat", heldout, work / "plain", sts_model="none")
    rows = []
    for count in (100_000, 1_000_000):
        with (file := work / "many.csv").open("w", newline="", encoding="utf-8") as stream:
            lines = ([f"{test[at % len(test)]['text']} n{at}"] for at in range(count))
            csv.writer(stream).writerows([["text"], *lines])
        start = time.perf_counter()
        command = ["review", work / "plain", file, "--output", work / "many.json"]
        subprocess.run(
            [sys.executable, "-m", "spacy_selective", *command], check=True, capture_output=True
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        rows.append([f"{count:,}", f"{peak} MB", f"{time.perf_counter() - start:.0f} s"])
    show(["Rows", "Peak memory", "Time"], rows)


if __name__ == "__main__":
    parts = {"rounds": rounds, "alarms": alarms, "memory": memory}
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[3:] or parts:
        parts[part](Path(sys.argv[1]), Path(sys.argv[2]))
