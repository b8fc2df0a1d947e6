"""Labels' shares of the traffic: how often `monitor`'s intervals cover, and how wide they are.

python benchmarks/shares.py LLM_LABELS WORK

LLM_LABELS is as in llm_labels.py. The peer needs `pip install ppi-python`. Each draw takes an audit
from the traffic, and gives it to the code with which `monitor` counts. The peer gets the same rows,
and each label's calibrated probability. Results that WORK already has are not computed again.
"""

import json
import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from common import show
from llm_labels import GOLD_ROWS, LABEL, SCORE, distinct_rows
from scipy import stats

import spacy_selective as api
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.judge.gold import read_gold
from spacy_selective.measures.shares import Design, Predictors, Share
from spacy_selective.reviewing.shares import ShareCounter
from spacy_selective.serving.traffic import open_for_traffic

DRAWS, AUDITS, SEED, SIMULATED_ROWS = 1000, (50, 300), 0, 100_000
CASES = {  # The label's share, the model's recall and precision, and the confidence that it states
    "1%, found well": (0.01, 0.95, 0.95, 0.95),
    "1%, never found": (0.01, 0.0, 1.0, 0.95),
    "5%, found well": (0.05, 0.95, 0.95, 0.95),
    "5%, never found": (0.05, 0.0, 1.0, 0.95),
    "5%, overconfident": (0.05, 0.8, 0.4, 0.95),
    "30%, overconfident": (0.3, 0.6, 0.6, 0.95),
    "30%, underconfident": (0.3, 0.9, 0.9, 0.6),
}
Intervals = dict[str, list[tuple[float, float]]]


def peer(truth: np.ndarray, chance: np.ndarray, audit: np.ndarray) -> tuple[float, float]:
    """PPI++, whose unlabelled rows must be others than the labelled ones."""
    from ppi_py import ppi_mean_ci

    ends = ppi_mean_ci(truth[audit], chance[audit], np.delete(chance, audit), alpha=0.05)
    return tuple(float(np.clip(end, 0, 1).item()) for end in ends)


def figures(name: str, share: float, audit: int, found: Intervals) -> list[object]:
    """Return a row of the table. Rows alone are those that give a normal interval of our width."""
    row: list[object] = [name, f"{share:.1%}", audit]
    for intervals in found.values():
        low, high = np.array(intervals).T
        row += [f"{np.mean((low <= share) & (share <= high)):.1%}", f"{np.nanmean(high - low):.3f}"]
    width = np.nanmean(np.diff(found["ours"]))
    return [*row, round(share * (1 - share) * (2 * stats.norm.ppf(0.975) / width) ** 2)]


def real(file: Path, work: Path) -> Iterator[list[object]]:
    """Calibrate GPT-4o's labels on 800 rows, and take the others for the traffic."""
    rows = distinct_rows(file)
    rows = random.Random(SEED).sample(rows, len(rows))
    pipeline, reader = work / f"shares-{file.stem}", Reader(ReadOptions(), work)
    api.calibrate(f"column:{LABEL}", rows[:GOLD_ROWS], pipeline, score_column=SCORE)
    judge = open_for_traffic(pipeline, None, None, reader)
    traffic = read_gold(judge, reader, rows[GOLD_ROWS:], None, "refuse")
    records, labels = judge.records(traffic.texts), judge.source.labels
    evidence = np.array([judge.task.view.label_evidence(record) for record in records])
    chances = evidence[:, 1] + evidence[:, 2] / (len(labels) - 1)
    truth = judge.task.gold.presence(traffic, judge.calibrated.header)[1]
    print(f"{file.stem}: {len(traffic)} rows, predicted {evidence[:, 0].mean(axis=0).round(3)}")
    rng, everything = np.random.default_rng(SEED), np.arange(len(traffic))
    for size in AUDITS:
        found: dict[str, Intervals] = {label: defaultdict(list) for label in labels}
        for _ in range(DRAWS):
            audit = rng.choice(len(traffic), size, replace=False)
            counter = ShareCounter(judge, [traffic.take(np.isin(everything, audit))])
            counter.see(traffic.examples, records)
            shares = counter.shares().estimates
            for n, label in enumerate(labels):
                # A draw that is refused as unlike the traffic counts as one that does not cover.
                found[label]["ours"].append(shares[label].interval if shares else (np.nan, np.nan))
                found[label]["peer"].append(peer(truth[:, n], chances[:, n], audit))
        for n, label in enumerate(labels[: 1 if len(labels) == 2 else None]):
            yield figures(f"{file.stem}: {label}", truth[:, n].mean(), size, found[label])


def simulated() -> Iterator[list[object]]:
    """Rare labels and wrong confidences, in traffic so large that an audit is none of it."""
    rng = np.random.default_rng(SEED)
    for name, (share, recall, precision, stated) in CASES.items():
        truth = (np.arange(SIMULATED_ROWS) < share * SIMULATED_ROWS).astype(float)
        false_alarms = share * recall * (1 / precision - 1) / (1 - share)
        says = rng.random(len(truth)) < np.where(truth, recall, false_alarms)
        sure = rng.uniform(stated - 0.05, stated + 0.05, len(truth))
        values, prior = np.c_[sure * says, (1 - sure) * ~says], np.array([1, 0.25])
        known, chance = (values.mean(axis=0), values.max(axis=0), prior), values @ prior
        for size in AUDITS:
            found: Intervals = defaultdict(list)
            design = Design(len(truth), np.full(size, len(truth) / size))
            for _ in range(DRAWS):
                audit = rng.choice(len(truth), size, replace=False)
                ours = Share(truth[audit], Predictors(values[audit], *known), design)
                found["ours"].append(ours.interval)
                found["peer"].append(peer(truth, chance, audit))
            yield figures(name, share, size, found)


def main(data: Path, work: Path) -> None:
    header: Sequence[str] = ("Label", "Share", "Audit", "Ours covers", "Width")
    header = (*header, "ppi-python covers", "Width", "Ours, in rows alone")
    parts = {name: real(data / f"{name}.csv", work) for name in ("stance", "misinfo")}
    work.mkdir(parents=True, exist_ok=True)
    for name, rows in (parts | {"simulated": simulated()}).items():
        if not (kept := work / f"shares-{name}.json").exists():
            kept.write_text(json.dumps(list(rows)))
        show(header, json.loads(kept.read_text()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
