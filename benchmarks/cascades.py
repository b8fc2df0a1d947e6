"""Cascades: how often their certificate breaks, and what they save on public rows.

python benchmarks/cascades.py guarantee
python benchmarks/cascades.py misinfo LLM_LABELS WORK
python benchmarks/cascades.py banking BANKING77 WORK
"""

import json
import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import spacy
from classifiers import banking_rows, train_textcat
from common import show
from llm_labels import LABEL, SCORE, distinct_rows, mean_and_reach
from outside import train_regression
from samples import certified, fresh_rows, without_advice
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

import spacy_selective as api
from spacy_selective.calibration.planning import Goal, plan
from spacy_selective.calibration.routing import Router, StageScores, fit_corrections
from spacy_selective.core.formatting import percent
from spacy_selective.core.numeric import Array, logit, sigmoid
from spacy_selective.measures.metrics import coverage_at_risk
from spacy_selective.promises.operating_point import OperatingPoint

TRIALS, POPULATION, SPLITS = 1000, 100_000, 5
Rows = Sequence[dict[str, str]]


def made_up_stages(shared: float, flattery: float) -> list[StageScores]:
    """Two stages whose luck is the same on a `shared` part of the rows. The gold label is 0.

    The second adds `flattery` to its log-odds, and both give the same label when they are wrong.
    """
    rng = np.random.default_rng(0)
    hardness, luck, other_luck, noise, coin = rng.random((5, POPULATION))
    chances = 0.995 - 0.5 * hardness**2, 0.995 - 0.25 * (hardness + noise) ** 3 / 4
    right = luck < chances[0], np.where(coin < shared, luck, other_luck) < chances[1]
    flags = np.ones(POPULATION, dtype=bool), np.zeros(POPULATION, dtype=bool)
    return [
        StageScores((~is_right).astype(int), logit(chance) + shift, *flags)
        for is_right, chance, shift in zip(right, chances, (0, flattery), strict=True)
    ]


def routed(stages: Sequence[StageScores], router: Router) -> tuple[Array, Array]:
    """Return each row's final confidence, and whether its label is right."""
    first = router.corrections[0](stages[0], None)
    second, goes_on = router.corrections[1](stages[1], first), first.goes_on(*router.handovers)
    log_odds = np.where(goes_on, second.log_odds, first.log_odds)
    return sigmoid(log_odds), np.where(goes_on, second.predicted, first.predicted) == 0


def guarantee() -> None:
    point, table = OperatingPoint(max_risk=0.05), []
    cases = {"independent": (0, 0), "the same luck": (1, 0), "the same luck, overconfident": (1, 2)}
    for name, case in cases.items():
        stages, broken, coverages = made_up_stages(*case), 0, []
        for seed in range(TRIALS):
            routing, others = np.split(np.random.default_rng(seed).choice(POPULATION, 1000), [250])
            scores, gold = [stage.take(routing) for stage in stages], np.zeros(len(routing))
            corrections, corrected = fit_corrections(scores, gold)
            handovers, _ = plan(scores, corrected, gold, Goal(point, len(others)))
            confidence, right = routed(stages, Router(corrections, handovers))
            with without_advice():
                policy = certified(fresh_rows(confidence[others], right[others]), point, seed)
            answers = right[confidence > (policy.overall.value if policy else 1)]
            broken += bool(len(answers) and 1 - answers.mean() > 0.05)
            coverages.append(len(answers) / POPULATION)
        table.append([name, broken, percent(float(np.mean(coverages)))])
    show(["The stages' mistakes", f"Broken, of {TRIALS:,} (100 allowed)", "Answered"], table)


def on_test(pipeline: Path, test: Rows, risk: float) -> dict[str, float]:
    found = api.score(spacy.load(pipeline), test)
    right = np.array([x["predicted"] == row["label"] for x, row in zip(found, test, strict=True)])
    answered = np.array([not x["abstain"] for x in found])
    usable = np.array([x["abstain_reason"] in (None, "low_confidence") for x in found])
    confidence = np.array([x["calibrated_conf"] for x in found])[usable]
    best = (coverage_at_risk(confidence, right[usable], risk) or 0) * usable.mean()
    return {
        "Reach the last stage": float(np.mean([x.get("stage", 2) == 2 for x in found])),
        "Coverage at the best threshold": best,
        "Certified coverage": answered.mean(),
        "Its risk": 1 - right[answered].mean() if answered.any() else np.nan,
    }


def compared(
    stages: Sequence[Path], labelled: Rows, test: Rows, risk: float, limit: float
) -> dict[str, dict[str, float]]:
    """Certify the last stage alone and two cascades on the same rows, and score the test rows."""
    contenders: dict[str, Callable[..., object]] = {
        "the last stage alone": lambda **x: api.threshold(stages[1], labelled, **x),
        "cascade": lambda **x: api.cascade(stages, labelled, **x),
        f"--max-calls {limit}": lambda **x: api.cascade(stages, labelled, max_calls=limit, **x),
    }
    figures = {}
    for number, (name, make) in enumerate(contenders.items()):
        # Each has a folder to itself, so that none counts as a retry of another.
        output = stages[0].parent / f"{stages[0].name}-{number}" / "pipeline"
        try:
            make(output=output, max_risk=risk)
        except api.CertificationError:
            make(output=output, threshold=1.0) if number == 0 else make(output=output, coverage=0.6)
            figures[name] = on_test(output, test, risk)
            figures[name] |= {"Certified coverage": 0.0, "Its risk": np.nan}
        else:
            figures[name] = on_test(output, test, risk)
    return figures


def misinfo_split(rows: Rows, work: Path) -> dict[str, dict[str, float]]:
    first, labelled, test = rows[:700], rows[700:1400], rows[1400:]
    api.train(first[:500], work / "model", heldout=first[500:])
    api.calibrate(work / "model", first[500:], work / "encoder")
    api.calibrate(f"column:{LABEL}", first, work / "gpt-4o", score_column=SCORE)
    return compared([work / "encoder", work / "gpt-4o"], labelled, test, 0.1, 0.7)


def misinfo(data: Path, work: Path) -> None:
    rows, runs = distinct_rows(data / "misinfo.csv"), []
    for seed in range(SPLITS):
        if not (kept := work / f"cascade-misinfo-{seed}" / "figures.json").exists():
            shuffled = random.Random(seed).sample(rows, len(rows))
            kept.write_text(json.dumps(misinfo_split(shuffled, kept.parent)))
        runs.append(json.loads(kept.read_text()))
    measures = list(runs[0]["cascade"])
    cells = (
        [who, *(mean_and_reach([run[who][x] for run in runs]) for x in measures)] for who in runs[0]
    )
    show(["Misinformation", *measures], cells)


def banking_stages(data: Path, work: Path) -> tuple[Path, Path, Path]:
    """Return two calibrated bags of words and the trained model. 1,500 rows stay unseen."""
    _, rows, _ = banking_rows(data)
    heldout, train = rows[:1000], rows[1000:]
    (work := work / "cascade-banking").mkdir(parents=True, exist_ok=True)
    if not (work / "words").exists():
        train_textcat(train).to_disk(work / "textcat")
        api.calibrate(work / "textcat", heldout, work / "words", sts_model="none")
    if not (work / "tfidf").exists():
        counts = make_union(
            TfidfVectorizer(sublinear_tf=True),
            TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(3, 5), min_df=3),
        )
        train_regression(counts, train, work / "regression")
        api.calibrate(work / "regression", heldout, work / "tfidf", sts_model="none")
    if not (work / "encoder").exists():
        api.train(train, work / "model", heldout=heldout)
        api.calibrate(work / "model", heldout, work / "encoder")
    return work / "words", work / "tfidf", work / "encoder"


def banking(data: Path, work: Path) -> None:
    (labelled, _, test), (*bags, encoder) = banking_rows(data), banking_stages(data, work)
    for bag in bags:
        figures = compared([bag, encoder], labelled, test, 0.03, 0.4)
        cells = ([name, *map(percent, values.values())] for name, values in figures.items())
        show([f"banking77, {bag.name}", *figures["cascade"]], cells)


if __name__ == "__main__":
    part, *folders = sys.argv[1:]
    {"guarantee": guarantee, "misinfo": misinfo, "banking": banking}[part](*map(Path, folders))
