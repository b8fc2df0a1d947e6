"""Three intents of banking77 appear in the traffic. Follow docs/new-labels.md, and measure it.

python benchmarks/new_labels.py DATA WORK [DRAWS]

The data set's own labels stand in for the reviewers' answers. Finished draws are kept in WORK.
"""

import contextlib
import json
import random
import re
import shlex
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import spacy
from classifiers import banking_rows
from common import show
from scipy import stats

import spacy_selective as api
from spacy_selective.cli.arguments import app
from spacy_selective.io.output.writing import write_jsonl

Rows = list[dict[str, Any]]
NEW_INTENTS, ANSWERS, OLD_ROWS, AUDIT, RISK = 3, 160, 5000, 500, 0.05
FIRST_WEEK = 0.8
"""Its share of the traffic. The audit is drawn from the rest."""


def answer(tasks: Path, rows: Rows) -> list[str]:
    """Fill in the workbook as a reviewer would, and return the answers."""
    book, gold = openpyxl.load_workbook(tasks), {row["id"]: row["label"] for row in rows}
    header, *lines = book.active.iter_rows()
    at = {cell.value: column for column, cell in enumerate(header)}
    for line in lines:
        line[at["label"]].value = gold[int(line[at["id"]].value)]
    book.save(tasks)
    return [line[at["label"]].value for line in lines]


def unlabelled(name: str, rows: Rows) -> str:
    write_jsonl(Path(name), ({"id": row["id"], "text": row["text"]} for row in rows))
    return name


def scored(pipeline: str, test: Rows) -> dict[str, list[Any]]:
    records = api.score(spacy.load(pipeline), [row["text"] for row in test])
    return {
        "right": [x["predicted"] == row["label"] for x, row in zip(records, test, strict=True)],
        "answered": [not x["abstain"] for x in records],
    }


def one_draw(pool: Rows, test: Rows, seed: int) -> dict[str, Any]:
    """Run the guide's commands in the working folder, and return the outcome on each test row."""
    rng = random.Random(seed)
    new = rng.sample(sorted({row["label"] for row in pool}), NEW_INTENTS)
    rows = [row | {"id": at} for at, row in enumerate(rng.sample(pool, len(pool)))]
    write_jsonl(old := Path("old.jsonl"), (x for x in rows[:OLD_ROWS] if x["label"] not in new))
    traffic = [x for x in rows if x["id"] >= OLD_ROWS or x["label"] in new]
    rng.shuffle(traffic)
    first, second = traffic[: (end := int(FIRST_WEEK * len(traffic)))], traffic[end:]
    api.train(old, "model")
    api.calibrate("model", "model/heldout.jsonl", "router")
    api.apply("router", unlabelled("week1.jsonl", first), "routed.jsonl", abstained="by_hand.jsonl")
    found = api.monitor("router", ["routed.jsonl", "by_hand.jsonl"], "monitor")
    advice = re.search(r"`spacy-selective (review [^`]*)`", "\n".join(found["next_steps"]))
    command = shlex.split(advice[1] if advice else found.typed.review_command)[not advice :]
    app(command, standalone_mode=False)
    answers = answer(tasks := Path(command[-1]), first)
    more = Path("more_tasks.xlsx")
    api.review("router", "week1.jsonl", more, like=tasks, uncertain=ANSWERS - len(answers), audit=0)
    answers += answer(more, first)
    with warnings.catch_warnings(
        record=True, action="always", category=api.SelectiveWarning
    ) as log:
        api.train([old, tasks, more], "next_model", base_model="router")
        api.calibrate("next_model", "next_model/heldout.jsonl", "next_router")
    api.review(
        "next_router", unlabelled("week2.jsonl", second), "audit.xlsx", audit=AUDIT, uncertain=0
    )
    answer(Path("audit.xlsx"), second)
    api.threshold("next_router", "audit.xlsx", output="certified", max_risk=RISK)
    return {
        "new": new,
        "advised": bool(advice),
        "answers": [answers.count(label) for label in new],
        "warnings": [str(x.message) for x in log if x.category is api.SelectiveWarning],
        **{name: scored(name, test) for name in ("router", "next_router", "certified")},
    }


def figures(draw: dict[str, Any], test: Rows) -> dict[str, np.ndarray]:
    """Each figure's value on each of the test rows that it is the mean of."""
    is_new, found = np.isin([row["label"] for row in test], draw["new"]), {}
    for name in ("router", "next_router", "certified"):
        right, answered = (np.array(draw[name][key], dtype=float) for key in ("right", "answered"))
        found[f"{name}: new, routed rightly"] = (right * answered)[is_new]
        found[f"{name}: new, routed wrongly"] = ((1 - right) * answered)[is_new]
        found[f"{name}: old, routed rightly"] = (right * answered)[~is_new]
        found[f"{name}: risk"] = (1 - right)[answered > 0]
    change = found["next_router: old, routed rightly"] - found["router: old, routed rightly"]
    return found | {"old, change": change}


def with_interval(draws: list[np.ndarray]) -> str:
    """The mean in percent, with its 95% t-interval: over draws, or over a single one's rows."""
    values = draws[0] if len(draws) == 1 else [rows.mean() for rows in draws]
    mean = 100 * np.mean(values)
    reach = 100 * stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{mean:.1f} [{mean - reach:.1f}, {mean + reach:.1f}]"


def main(data: Path, work: Path, count: int) -> None:
    heldout, train, test = banking_rows(data / "banking77")
    draws = []
    for seed in range(count):
        (folder := work / f"new-labels-{seed}").mkdir(parents=True, exist_ok=True)
        if not (result := folder / "result.json").exists():
            with contextlib.chdir(folder):
                draw = one_draw(heldout + train, test, seed)
            result.write_text(json.dumps(draw))
        draws.append(json.loads(result.read_text()))
    columns = ["new", "advised", "answers", "warnings"]
    show(columns, ([draw[name] for name in columns] for draw in draws))
    found = [figures(draw, test) for draw in draws]
    lines = (
        [
            name,
            with_interval([x[name] for x in found]),
            *(f"{100 * x[name].mean():.1f}" for x in found),
        ]
        for name in found[0]
    )
    show(["Percent of test rows", "Mean", *map(str, range(count))], lines)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 5)
