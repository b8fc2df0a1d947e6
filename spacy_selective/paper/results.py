"""Write the paper's table, its claims and its Figure 1, from one run or several."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.targets import difficulty
from ..core.atomic import atomic_file
from ..core.formatting import decimal, gain_text, percent
from ..core.numeric import Array, number_or_none
from ..core.table import SignalTable
from ..measures import metrics
from ..measures.intervals import bootstrap_gains, interval
from ..promises.policy import DEFAULT_THRESHOLD
from ..reporting import plots
from ..reporting.summary import Outcomes
from .stress import GROUPS

_COLUMNS = {
    **{name: (name,) for name in ("MRPC", "QQP", "SNLI", "MNLI matched", "MNLI mismatched")},
    "MNLI both": ("MNLI matched", "MNLI mismatched"),
    **{f"Stress {group}": tests for group, tests in GROUPS.items()},
    "Negation alone": ("negation",),
}
_PUBLISHED_ROWS = ("MaxProb AURC x 100", "Calib T", "Calib C", "forest as3")
_PUBLISHED = {
    "MRPC": (6.13, -148.87, -0.82, 6.19),
    "QQP": (40.46, 2.21, 2.0, 13.9),
    "SNLI": (2.78, -181.2, 8.97, 15.81),
    "MNLI matched": (14.00, -129.55, 2.15, 2.35),
    "MNLI mismatched": (14.44, -127.86, -1.36, 2.04),
    "MNLI both": (14.22, -128.69, 0.40, 2.19),
    "Stress competence": (47.87, -48.65, -3.75, 8.01),
    "Stress distraction": (26.49, -81.3, 8.27, 6.60),
    "Stress noise": (20.34, -91.17, -0.80, 0.22),
}
_RIVALS = ("Calib C", "Calib T", "forest as1", "forest as2")


@dataclass(frozen=True)
class Run:
    """The scored rows and the confidences that one seed's model gave."""

    heldout: SignalTable
    tests: Mapping[str, SignalTable]
    confidences: Mapping[str, Mapping[str, Array]]
    """Each test row's confidence, by test set and then by method."""
    auto_choice: str
    """The method that `auto` chose on the held-out rows."""


def write_results(runs: Sequence[Run], about: Mapping[str, Any], output: Path) -> list[list[str]]:
    """Write results.json, table.md and two plots into `output`, and return the table's cells.

    `about` names the model, and counts its training rows, its held-out rows and the seeds.
    """
    columns = {
        column: _column(runs, present)
        for column, tests in _COLUMNS.items()
        if (present := [test for test in tests if test in runs[0].tests])
    }
    held = SignalTable.join([run.heldout for run in runs])
    series = {"MaxProb": held.maxprob, "Difficulty": difficulty(held.gold_probs)}
    trends = {
        name: metrics.equal_bins(values, held.correct, 5)[1].tolist()
        for name, values in series.items()
    }
    choices = [run.auto_choice for run in runs]
    results = {**about, "auto": choices, "accuracy_by_fifth": trends, "columns": columns}
    table = _table(columns)
    with atomic_file(output / "results.json") as draft:
        draft.write_text(json.dumps(results, indent=1), "utf-8")
    with atomic_file(output / "table.md") as draft:
        draft.write_text(_markdown(results, table), "utf-8")
    with atomic_file(output / "figure1.png") as draft:
        plots.save(plots.accuracy_against({k: (v, held.correct) for k, v in series.items()}), draft)
    with atomic_file(output / "risk_coverage.png") as draft:
        plots.save(plots.risk_coverage(_outcomes_of_auto(runs[0]), "MaxProb"), draft)
    return table


def _outcomes_of_auto(run: Run) -> dict[str, Outcomes]:
    outcomes = {}
    for name, table in run.tests.items():
        confidence = run.confidences[name]["auto"]
        answered = confidence > DEFAULT_THRESHOLD
        unfamiliar = np.zeros(len(table), bool)
        outcomes[name] = Outcomes(
            confidence, table.maxprob, table.correct, answered, table.groups, unfamiliar
        )
    return outcomes


def _column(runs: Sequence[Run], tests: Sequence[str]) -> dict[str, Any]:
    """Return the figures for `tests` pooled, as means over the runs.

    The intervals resample the test rows, the same ones in every run.
    """
    methods = list(runs[0].confidences[tests[0]])
    draws, gains, figures = [], [], []
    for run in runs:
        table = SignalTable.join([run.tests[test] for test in tests])
        by_method = [np.concatenate([run.confidences[t][name] for t in tests]) for name in methods]
        maxprob, correct, auto = table.maxprob, table.correct, by_method[methods.index("auto")]
        base, least = metrics.aurc(maxprob, correct), metrics.least_aurc(correct)
        gains.append([metrics.gain(metrics.aurc(c, correct), base, least) for c in by_method])
        draws.append(bootstrap_gains(by_method, maxprob, correct, table.groups, 500))
        quality = [f(c, correct) for f in (metrics.ece, metrics.brier) for c in (maxprob, auto)]
        figures.append([correct.mean(), base, *quality])
    by_seed = np.array(gains, dtype=float)
    gain, draw = by_seed.mean(axis=0), np.mean(draws, axis=0)

    def entry(weights: Array) -> dict[str, Any]:
        return {
            "gain": number_or_none(gain @ weights),
            "gain_interval": interval(draw @ weights),
            "by_seed": [number_or_none(value) for value in by_seed @ weights],
        }

    unit = dict(zip(methods, np.eye(len(methods)), strict=True))
    names = ("accuracy", "maxprob_aurc", "maxprob_ece", "auto_ece", "maxprob_brier", "auto_brier")
    return {
        "rows": len(table),
        **dict(zip(names, np.array(figures, dtype=float).mean(axis=0).tolist(), strict=True)),
        "gains": {method: entry(unit[method]) for method in methods},
        "as3_lead": {rival: entry(unit["forest as3"] - unit[rival]) for rival in _RIVALS},
    }


def _table(columns: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    results = list(columns.values())
    rows = [
        ["", *columns],
        ["Test rows", *(f"{c['rows']:,}" for c in results)],
        ["Accuracy", *(percent(c["accuracy"]) for c in results)],
        ["MaxProb AURC x 100", *(decimal(c["maxprob_aurc"] * 100, 2) for c in results)],
        *([name, *(gain_text(c["gains"][name]) for c in results)] for name in results[0]["gains"]),
    ]
    for key, title in (("ece", "ECE"), ("brier", "Brier")):
        cells = (f"{c[f'auto_{key}']:.3f} / {c[f'maxprob_{key}']:.3f}" for c in results)
        rows.append([f"{title}, auto / MaxProb", *cells])
    for position, name in enumerate(_PUBLISHED_ROWS):
        figures = (_PUBLISHED[c][position] if c in _PUBLISHED else None for c in columns)
        cells = ("–" if x is None else f"{x:{'+' if position else ''}.2f}" for x in figures)
        rows.append([f"Published: {name}", *cells])
    return rows


def verdict(entry: Mapping[str, Any]) -> str:
    """Judge the claim that a gain is positive by the entry's `gain_interval`.

    Returns "holds" if that lies above zero, "fails" if it lies below, and else "inconclusive".
    """
    low, high = entry["gain_interval"] or (0, 0)
    return "holds" if low > 0 else "fails" if high < 0 else "inconclusive"


def _markdown(results: Mapping[str, Any], table: Sequence[Sequence[str]]) -> str:
    columns = results["columns"]
    claims = [["forest as3 beats", *columns]]
    for rival in ("MaxProb", *_RIVALS):
        leads = [c["as3_lead"].get(rival, c["gains"]["forest as3"]) for c in columns.values()]
        claims.append([rival, *(f"{verdict(lead)}: {gain_text(lead)}" for lead in leads)])
    trends = [["Held-out accuracy by fifth of", "lowest", "2", "3", "4", "highest"]]
    trends += [[name, *map(percent, bins)] for name, bins in results["accuracy_by_fifth"].items()]
    heading = (
        f"{results['model']}, trained on {results['train_rows']:,} rows with "
        f"{results['heldout_rows']:,} held out. Seeds: {results['seeds']}. auto chose "
        f"{', '.join(results['auto'])}. Gains over MaxProb are in percent, with 95% intervals."
    )
    return "\n\n".join([heading, *map(_pipe_table, (table, claims, trends))]) + "\n"


def _pipe_table(rows: Sequence[Sequence[str]]) -> str:
    lines = [rows[0], ["---"] + ["--:"] * (len(rows[0]) - 1), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
