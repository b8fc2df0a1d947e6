"""Labelled files as they really come, drawn from traffic whose true risk is known.

guarantee.py runs this. It uses the public functions alone, and goes on where it was stopped.
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from common import show

import spacy_selective as api

TEXTS, LEVELS, ROWS = 20_000, 100, 900
SHARES = np.linspace(0.505, 0.995, LEVELS)
Rows = list[dict[str, Any]]


@spacy.Language.factory("stated_cats", default_config={"labels": "ab"})
def stated_cats(nlp: spacy.Language, name: str, labels: str) -> Callable[[Any], Any]:
    """A model that always says `a`, as surely as the text's first word states."""

    def component(doc: Any) -> Any:
        share = SHARES[int(doc[0].text)]
        doc.cats = {label: (1 - share) / (len(labels) - 1) for label in labels} | {"a": share}
        return doc

    return component


@dataclass(frozen=True)
class Traffic:
    """For each text: how sure the model is, whether it is wrong, and the text's share of rows."""

    level: np.ndarray
    wrong: np.ndarray
    weight: np.ndarray

    def draw(self, rng: np.random.Generator, count: int = ROWS) -> Rows:
        return [
            {"text": f"{self.level[at]} n{at}", "label": "b" if self.wrong[at] else "a"}
            for at in rng.choice(TEXTS, count, p=self.weight)
        ]


def even(rng: np.random.Generator) -> Traffic:
    level = rng.integers(LEVELS, size=TEXTS)
    wrong = rng.random(TEXTS) < 0.45 * (1 - level / LEVELS) ** 2
    return Traffic(level, wrong, np.full(TEXTS, 1 / TEXTS))


def zipf(rng: np.random.Generator) -> Traffic:
    weight = 1 / np.arange(1, TEXTS + 1)
    return replace(even(rng), weight=weight / weight.sum())


def heavy(rng: np.random.Generator) -> Traffic:
    """One confidently wrong text is a tenth of the rows."""
    traffic = even(rng)
    traffic.level[0], traffic.wrong[0] = LEVELS - 1, True
    return replace(traffic, weight=np.r_[0.1, np.full(TEXTS - 1, 0.9 / (TEXTS - 1))])


def yes_no(rows: Rows) -> Rows:
    answers = {"a": "accept", "b": "reject"}
    return [row | {"label": "a", "answer": answers[row["label"]]} for row in rows]


def some_ignored(rows: Rows) -> Rows:
    """A reviewer skips every fifth mistake among the sure rows."""
    sure = [row for row in rows if row["label"] == "b" and int(row["text"].split()[0]) > 40]
    for row in sure[::5]:
        row["answer"] = "ignore"
    return rows


def other_suggestions(rows: Rows) -> Rows:
    """Another model's label was shown where ours is wrong."""
    return [
        row | {"label": "c", "answer": "reject"} if row["label"] == "b" else row for row in rows
    ]


def reviewed(rows: Rows) -> Rows:
    return [row | {"abstain": True} for row in rows if int(row["text"].split()[0]) < 80]


@dataclass(frozen=True)
class Case:
    traffic: Callable[[np.random.Generator], Traffic] = even
    as_saved: Callable[[Rows], Rows] = list
    labels: str = "ab"
    method: str = "maxprob"
    fresh_file: bool = False


CASES = {
    "independent rows": Case(),
    "one confidently wrong text as a tenth of the rows": Case(heavy),
    "the same, with a third of the rows fitting `stacked`": Case(heavy, method="stacked"),
    "the same, fitted first, then `threshold` on a fresh file": Case(
        heavy, method="stacked", fresh_file=True
    ),
    "Zipf traffic": Case(zipf),
    "Zipf traffic, with a third fitting `stacked`": Case(zipf, method="stacked"),
    "every row copied five times": Case(as_saved=lambda rows: rows * 5),
    "Zipf traffic, copied five times": Case(zipf, lambda rows: rows * 5),
    "yes/no answers, two labels": Case(as_saved=yes_no),
    "yes/no answers, three labels": Case(as_saved=yes_no, labels="abc"),
    "rejects that leave the gold unknown": Case(as_saved=other_suggestions, labels="abc"),
    "some mistakes marked `ignore`": Case(as_saved=some_ignored),
    "only rows with `abstain: true`": Case(as_saved=reviewed),
}


def _trial(case: Case, model: Path, seed: int, point: dict[str, float]) -> tuple[float, float]:
    """The true coverage and risk of the pipeline that was saved. Both are 0 after a refusal."""
    rng = np.random.default_rng(seed)
    traffic = case.traffic(rng)
    rows = case.as_saved(traffic.draw(rng))
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "pipeline"
        options = {"method": case.method, "sts_model": "none"}
        try:
            if case.fresh_file:
                api.calibrate(model, traffic.draw(rng, 300), output, **options)
                api.threshold(output, rows, output=output, **point)
            else:
                api.calibrate(model, rows, output, **options, **point)
        except api.CertificationError:
            return 0.0, 0.0
        docs = spacy.load(output).pipe(f"{level} n0" for level in range(LEVELS))
        answered = traffic.weight * np.array([not doc._.abstain for doc in docs])[traffic.level]
    return answered.sum(), answered @ traffic.wrong / max(answered.sum(), 1e-12)


def through_the_commands(work: Path, risk: float, delta: float, samples: int) -> None:
    table = []
    for at, (title, case) in enumerate(CASES.items()):
        model, saved = work / f"model-{case.labels}", work / f"guarantee-{at}-{samples}.json"
        if not saved.exists():
            nlp = spacy.blank("xx")
            nlp.add_pipe("stated_cats", config={"labels": case.labels})
            work.mkdir(parents=True, exist_ok=True)
            nlp.to_disk(model)
            point = {"max_risk": risk, "delta": delta}
            saved.write_text(json.dumps([_trial(case, model, n, point) for n in range(samples)]))
        coverages, risks = np.array(json.loads(saved.read_text())).T
        table.append(
            [title, (coverages > 0).sum(), f"{coverages.mean():.2f}", (risks > risk).sum()]
        )
    show(["File", "Certified", "Mean coverage", f"Broken of {samples}"], table)
