"""GPT-4o's recorded labels: how well our confidence sorts them, and what `--relabel` adds.

python benchmarks/llm_labels.py LLM_LABELS WORK

LLM_LABELS has stance.csv and misinfo.csv, with the columns text, label, gpt4o_label and
gpt4o_confidence. A split that WORK already has is not run again.
"""

import csv
import json
import random
import sys
from pathlib import Path

import numpy as np
import spacy
from common import show
from scipy.stats import sem, t

import spacy_selective as api
from spacy_selective.measures.metrics import auroc, coverage_at_risk, ece

GOLD_ROWS, SPLITS, RISK = 800, 5, 0.1
LABEL, SCORE = "gpt4o_label", "gpt4o_confidence"
Rows = list[dict[str, str]]


def distinct_rows(path: Path) -> Rows:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list({row["text"]: row for row in reversed([*csv.DictReader(file)])}.values())


def ranking(confidence: np.ndarray, right: np.ndarray) -> dict[str, float]:
    return {
        "Right": right.mean(),
        "AUROC": auroc(confidence, right),
        "ECE": ece(confidence, right),
        "Coverage at 10% risk": coverage_at_risk(confidence, right, RISK) or 0.0,
    }


def split(rows: Rows, seed: int, work: Path) -> dict[str, dict[str, float]]:
    """Return the figures of each contender on the test rows of one split."""
    rows = random.Random(seed).sample(rows, len(rows))
    labelled, test = rows[:GOLD_ROWS], rows[GOLD_ROWS:]
    gold = np.array([row["label"] for row in test])

    model, annotations = f"column:{LABEL}", work / "annotations.jsonl"
    api.annotate(model, labelled, annotations, score_column=SCORE)

    def answers(**options: object) -> tuple[np.ndarray, ...]:
        api.fit(model, annotations, work / "pipeline", **options)
        found = list(api.score(spacy.load(work / "pipeline"), test))
        names = ("calibrated_conf", "predicted", "abstain")
        confidence, predicted, abstains = (np.array([x[name] for x in found]) for name in names)
        return confidence, predicted == gold, ~abstains

    stated = np.array([float(row[SCORE]) for row in test])
    figures = {"GPT-4o's own": ranking(stated, np.array([row[LABEL] for row in test]) == gold)}
    for name, relabel in (("ours", False), ("ours, --relabel", True)):
        figures[name] = ranking(*answers(relabel=relabel)[:2])
        try:
            _, right, answered = answers(relabel=relabel, max_risk=RISK)
        except api.CertificationError:
            right = answered = np.zeros(len(test), dtype=bool)
        figures[name] |= {"Certified coverage": answered.mean()}
        figures[name] |= {"Its risk": (~right[answered]).mean() if answered.any() else np.nan}
    figures["ours, --relabel"]["Gain"] = (
        figures["ours, --relabel"]["Right"] - figures["ours"]["Right"]
    )
    return figures


def mean_and_reach(values: list[float]) -> str:
    """The mean over the splits, with its 95% interval. The splits share rows, so it is narrow."""
    known = [value for value in values if not np.isnan(value)]
    if len(known) < 2:
        return f"{known[0]:.3f} (one split)" if known else "–"
    return f"{np.mean(known):.3f} ± {t.ppf(0.975, len(known) - 1) * sem(known):.3f}"


def main(data: Path, work: Path) -> None:
    for name in ("stance", "misinfo"):
        rows, runs = distinct_rows(data / f"{name}.csv"), []
        for seed in range(SPLITS):
            if not (kept := work / f"{name}-{seed}" / "figures.json").exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_text(json.dumps(split(rows, seed, kept.parent)))
            runs.append(json.loads(kept.read_text()))
        measures = list(runs[0]["ours, --relabel"])
        show(
            [name, *measures],
            [
                [
                    who,
                    *(mean_and_reach([run[who].get(x, np.nan) for run in runs]) for x in measures),
                ]
                for who in runs[0]
            ],
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
