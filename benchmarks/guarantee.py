"""How much a certificate answers, and how often it breaks.

    python benchmarks/guarantee.py power                  # Mean coverage beside the oracle's.
    python benchmarks/guarantee.py nulls                  # Risks that are only just too high.
    python benchmarks/guarantee.py peers                  # Beside MAPIE, which it needs.
    python benchmarks/guarantee.py real ANNOTATIONS...    # Real predictions of one model.
    python benchmarks/guarantee.py commands WORK          # Awkward files, through the commands.
    python benchmarks/guarantee.py lists                  # Masks, with rare lists of hard names.
    python benchmarks/guarantee.py clusters               # The clusters of `match`.

`--samples N` sets the number of trials. Samples of ANNOTATIONS are drawn with replacement, and
each certificate is judged on all of them.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import show
from samples import certified, fresh_rows, without_advice
from traffic import through_the_commands
from uneven import lists_of_names, merged_pairs

from spacy_selective.calibration.fitting import fit_selector, for_certifying, set_aside
from spacy_selective.calibration.methods import FitSettings
from spacy_selective.core.numeric import Array
from spacy_selective.core.table import SignalTable
from spacy_selective.datasets.annotations import read_annotations
from spacy_selective.measures.metrics import coverage_at_risk
from spacy_selective.promises.operating_point import OperatingPoint
from spacy_selective.tasks.label.task import LabelTask

RISK, DELTA, SAMPLES = 0.05, 0.1, 1000
POINT = OperatingPoint(max_risk=RISK, delta=DELTA)
SIZES, NULL_SIZES = (100, 300, 1000, 2000, 5000), (100, 300, 1000, 2000)
POWER_SAMPLES = 300

# A model is its probability of an error at each place, from the most confident row to the least.
PLACES = (np.arange(100_000) + 0.5) / 100_000
MODELS = {
    "ordinary": 0.45 * PLACES**2,
    "flat 3%": np.full_like(PLACES, 0.03),
    "top 2% half wrong": np.where(PLACES < 0.02, 0.5, 0.3 * PLACES**2),
    "concave, up to 11%": 0.015 + 0.095 * PLACES**0.7,
    # The test's constants were not chosen on the shapes from here on.
    "exponential": 0.003 * np.exp(5 * PLACES),
    "logistic": 0.01 + 0.4 / (1 + np.exp(10 - 12 * PLACES)),
    "slow rise from 1%": 0.01 + 0.09 * PLACES,
    "a bad band at 20%": np.where(abs(PLACES - 0.2) < 0.02, 0.3, 0.005 + 0.3 * PLACES**4),
}


def barely_false(*bands: tuple[float, float]) -> Array:
    """Return a model whose risk is just above RISK in `bands` of coverage, and lower between."""
    errors, previous = np.full_like(PLACES, 1.002 * RISK), 0.0
    for start, end in bands:
        low, middle, high = np.searchsorted(PLACES, [previous, (previous + start) / 2, start])
        errors[low:middle], errors[middle:high], previous = 0, 2.004 * RISK, end
    return errors


NULLS = {
    "everywhere": barely_false((0, 1)),
    "from half on": barely_false((0.5, 1)),
    "at 20% to 40%, and from 90% on": barely_false((0.2, 0.4), (0.9, 1)),
    "at 10% to 30%, and from 40% on": barely_false((0.1, 0.3), (0.4, 1)),
    "in every other 5%": barely_false(*((k / 10 - 0.05, k / 10) for k in range(1, 11))),
}


def ours(confidence: Array, correct: Array) -> float:
    """Return the certified threshold, or 1 if there is none."""
    policy = certified(fresh_rows(confidence, correct), POINT)
    return 1.0 if policy is None else policy.overall.value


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


def simulate(
    errors: Array, method: Callable[[Array, Array], float], count: int, samples: int
) -> tuple[float, int]:
    """Return the mean true coverage of `method` on samples of `count` rows, and how many broke."""
    rng, cells = np.random.default_rng([2026, count]), []
    for _ in range(samples):
        place = rng.random(count)
        correct = rng.random(count) >= errors[(place * len(errors)).astype(int)]
        cells.append(int(min(1 - method(1 - place, correct), 1) * len(errors)))
    return float(np.mean(cells) / len(errors)), int((true_risks(errors)[cells] > RISK).sum())


def true_risks(errors: Array) -> Array:
    """Return the risk of answering none, one, two and so on of the cells of `PLACES`."""
    return np.r_[0, np.cumsum(errors) / np.arange(1, len(errors) + 1)]


def power(samples: int) -> None:
    """Print each model's mean coverage at several sizes, beside that of the best threshold."""
    table = []
    for name, errors in MODELS.items():
        oracle = np.flatnonzero(true_risks(errors) <= RISK).max() / len(errors)
        coverages = (simulate(errors, ours, count, samples)[0] for count in SIZES)
        table.append([name, *(f"{coverage:.2f}" for coverage in (*coverages, oracle))])
    show(["Model", *(f"{count:,}" for count in SIZES), "Oracle"], table)


def nulls(samples: int) -> None:
    """Print how many certificates break where the risk is only just too high."""
    table = [
        [name, *(simulate(errors, ours, count, samples)[1] for count in NULL_SIZES)]
        for name, errors in NULLS.items()
    ]
    show([f"Broken of {samples}", *(f"{count:,}" for count in NULL_SIZES)], table)


def peers(samples: int) -> None:
    """Print the ordinary model's coverage under our test, MAPIE's and none."""
    table = []
    for count in (400, 2000):
        for name, method in (("ours", ours), ("MAPIE", mapie), ("no test", by_eye)):
            coverage, broken = simulate(MODELS["ordinary"], method, count, samples)
            table.append([count, name, f"{coverage:.2f}", broken])
    show(["Rows", "Method", "Mean coverage", f"Broken of {samples}"], table)


def real(paths: list[Path], samples: int) -> None:
    """Print how often a certificate breaks on the predictions in these annotation files."""
    pool, table = SignalTable.join([read_annotations(path)[0] for path in paths]), []
    for count, asked in ((400, "auto"), (2000, "maxprob"), (3000, "stacked")):
        rng, coverages, broken = np.random.default_rng(0), [], 0
        settings = for_certifying(FitSettings(LabelTask.methods, asked), count)
        for _ in range(samples):
            sample = pool.take(rng.integers(len(pool), size=count))
            # Two draws of one row are independent here, and must not be taken for copies.
            sample = replace(sample, groups=np.arange(count, dtype=np.uint64))
            if not settings.fits_no_ranking:
                sample = replace(sample, unused=set_aside(sample.groups, settings, POINT))
            selector, _ = fit_selector(sample, settings)
            policy = certified(selector.sample, POINT)
            threshold = 1.0 if policy is None else policy.overall.value
            answered = selector.estimator.confidence(pool) > threshold
            coverages.append(answered.mean())
            broken += (~pool.correct[answered]).sum() > RISK * answered.sum()
        table.append([count, settings.method, f"{np.mean(coverages):.2f}", broken])
    print(f"A pool of {len(pool)} predictions, {1 - pool.correct.mean():.1%} of them wrong")
    show(["Labelled rows", "Method", "Mean coverage", f"Broken of {samples}"], table)


if __name__ == "__main__":
    cases: dict[str, Callable[[list[Path], int], None]] = {
        "power": lambda _, samples: power(samples),
        "nulls": lambda _, samples: nulls(samples),
        "peers": lambda _, samples: peers(samples),
        "real": real,
        "commands": lambda paths, samples: through_the_commands(paths[0], RISK, DELTA, samples),
        "lists": lambda _, samples: lists_of_names(1 - RISK, DELTA, samples),
        "clusters": lambda _, samples: merged_pairs(RISK, DELTA, samples),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    parser.add_argument("paths", type=Path, nargs="*")
    parser.add_argument("--samples", type=int)
    args = parser.parse_args()
    usual = POWER_SAMPLES if args.case == "power" else SAMPLES
    with without_advice():
        cases[args.case](args.paths, args.samples or usual)
