"""How often a certificate breaks.

    python benchmarks/guarantee.py commands WORK          # Awkward files, through the commands.
    python benchmarks/guarantee.py test [ANNOTATIONS...]  # The test alone. Needs MAPIE.

ANNOTATIONS are real predictions of one model. Samples are drawn from them with replacement, and
each certificate is judged on all of them.
"""

import contextlib
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import show
from traffic import through_the_commands

from spacy_selective import CertificationError
from spacy_selective.calibration.fitting import fit_selector, for_certifying, set_aside
from spacy_selective.calibration.methods import FitSettings
from spacy_selective.calibration.policy import OperatingPoint, Policy, choose_policy
from spacy_selective.calibration.sample import Sample, Scores
from spacy_selective.core.numeric import Array
from spacy_selective.core.table import SignalTable
from spacy_selective.data.annotations import read_annotations
from spacy_selective.evaluation.metrics import coverage_at_risk
from spacy_selective.tasks.label import LabelTask

RISK, DELTA, SAMPLES = 0.05, 0.1, 1000
POINT = OperatingPoint(max_risk=RISK, delta=DELTA)


def ours(sample: Sample, labels: tuple[str, ...]) -> float:
    with contextlib.suppress(CertificationError):
        return choose_policy(Policy(), POINT, sample, labels, seed=0).overall.threshold
    return 1.0


def on_simulated(confidence: Array, correct: Array) -> float:
    count = len(correct)
    rows = (np.zeros(count, int), np.arange(count, dtype=np.uint64), np.ones(count, bool))
    scores = Scores(confidence, correct, *rows, np.ones(count, bool))
    return ours(Sample(scores, scores.repeats(), scores.groups), ("any",))


def mapie(confidence: Array, correct: Array) -> float:
    """Learn then Test at its defaults: the precision of "this answer is right" is 1 - risk."""
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        lambda x: np.column_stack([1 - np.ravel(x), np.ravel(x)]), "precision", 1 - RISK, 1 - DELTA
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(confidence[:, None], correct.astype(int))
    return float(np.min(controller.valid_predict_params, initial=1.0))


def by_eye(confidence: Array, correct: Array) -> float:
    return float(np.quantile(confidence, 1 - (coverage_at_risk(confidence, correct, RISK) or 0)))


def simulation() -> None:
    table = []
    for count in (400, 2000):
        for name, method in (("ours", on_simulated), ("MAPIE", mapie), ("no test", by_eye)):
            rng, coverages = np.random.default_rng(0), []
            for _ in range(SAMPLES):
                confidence = rng.random(count)
                correct = rng.random(count) > 0.45 * (1 - confidence) ** 2
                coverages.append(min(1 - method(confidence, correct), 1))
            broken = int((0.15 * np.array(coverages) ** 2 > RISK).sum())
            table.append([count, name, f"{np.mean(coverages):.2f}", broken])
    show(["Rows", "Method", "Mean coverage", f"Broken of {SAMPLES}"], table)


def real(pool: SignalTable) -> None:
    table = []
    for count, asked in ((400, "auto"), (2000, "maxprob"), (3000, "stacked")):
        rng, coverages, broken = np.random.default_rng(0), [], 0
        settings = for_certifying(FitSettings(LabelTask.methods, asked), count)
        for _ in range(SAMPLES):
            sample = pool.take(rng.integers(len(pool), size=count))
            # Two draws of one row are independent here, and must not be taken for copies.
            sample = replace(sample, groups=np.arange(count, dtype=np.uint64))
            if not settings.fits_no_ranking:
                sample = replace(sample, unused=set_aside(sample.groups, settings, POINT))
            selector = fit_selector(sample, settings)
            answered = selector.estimator.confidence(pool) > ours(
                selector.sample, pool.header.labels
            )
            coverages.append(answered.mean())
            broken += (~pool.correct[answered]).sum() > RISK * answered.sum()
        table.append([count, settings.method, f"{np.mean(coverages):.2f}", broken])
    print(f"A pool of {len(pool)} predictions, {1 - pool.correct.mean():.1%} of them wrong")
    show(["Labelled rows", "Method", "Mean coverage", f"Broken of {SAMPLES}"], table)


if __name__ == "__main__":
    part, *paths = sys.argv[1:] or ["test"]
    if part == "commands":
        through_the_commands(Path(paths[0]), RISK, DELTA, SAMPLES)
    else:
        simulation()
        if paths:
            real(SignalTable.join([read_annotations(path)[0] for path in paths]))
