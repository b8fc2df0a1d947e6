"""`distill` on banking77: what the student changes, how sure it is, and what it saves.

    python benchmarks/distilling.py quality DATA WORK
    python benchmarks/distilling.py speed DATA WORK

The teacher is the trained model of `cascades.py`, and the texts are the 10,003 training rows, of
which 1,500 are new to it. The student's settings were chosen on those. Half of the test rows
certify a risk, and the others measure it.
"""

import random
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
import transformers
from cascades import banking_stages, on_test
from classifiers import banking_rows
from common import interleaved, processor, seconds, show
from matching import with_interval
from outside import strange_texts

import spacy_selective as api
from spacy_selective.core.formatting import percent

LIMITS, RISK, TIMED = (0.01, 0.1), 0.03, 1500
Records = list[dict[str, Any]]


def outcomes(found: Records) -> np.ndarray:
    return np.array([f"{x['predicted']} {x['abstain']}" for x in found])


def confidences(nlp: spacy.Language, texts: list[str]) -> list[float]:
    judge = nlp.pipeline[-1][1].judge
    for inner in (
        judge,
        *(x for stage in vars(judge.source).get("stages", ()) for x in stage.judges),
    ):
        for signal in inner.signals:  # So that no round profits from the one before.
            signal.forget()
    return [doc._.calibrated_conf for doc in nlp.pipe(texts)]


def agreement(teacher: spacy.Language, nlp: spacy.Language, test: Records, data: Path) -> None:
    before, after = (api.score(x, test) for x in (teacher, nlp))
    kept = np.array([x["stage"] == 1 for x in after])
    right = np.array([x["predicted"] == row["label"] for x, row in zip(after, test, strict=True)])
    confidence = np.array([x["calibrated_conf"] for x in after])
    changed = int((outcomes(before) != outcomes(after)).sum())
    print(f"Taken: {with_interval(kept.sum(), len(test))}")
    print(f"Changed: {with_interval(changed, len(test))}\n")
    bands = np.digitize(confidence, [0.8, 0.95, 0.99])
    masks = (kept & (bands == band) for band in np.unique(bands[kept]))
    cells = (
        [x.sum(), percent(confidence[x].mean()), with_interval(right[x].sum(), x.sum())]
        for x in masks
    )
    show(["The student's rows", "Their mean confidence", "Right"], cells)
    for name, rows in strange_texts(data, test).items():
        shares = (np.mean([not x["abstain"] for x in api.score(y, rows)]) for y in (teacher, nlp))
        print(f"{name}, answered by the teacher and with the student:", *map(percent, shares))


def speed(loaded: dict[str, spacy.Language], teacher: Path, measured: Records) -> None:
    timed = [row["text"] for row in measured[:TIMED]]
    peer = transformers.pipeline("text-classification", str(teacher / "selective_classifier/model"))
    sizes = {x: seconds(partial(peer, timed[:384], batch_size=x)) for x in (1, 4, 8, 16, 32, 64)}
    size = min(sizes, key=sizes.__getitem__)
    runners = {f"transformers' pipeline, batch {size}": partial(peer, timed, batch_size=size)}
    runners |= {
        k: partial(confidences, x, timed) for k, x in loaded.items() if "certified" not in k
    }
    times = interleaved(runners, 3)
    first, second, *_ = times.values()
    print(processor())
    show(
        ["Contender", "Rows a second", "Times the peer", "Times the teacher"],
        (
            [k, f"{len(timed) / x:,.0f}", f"{first / x:.1f}", f"{second / x:.1f}"]
            for k, x in times.items()
        ),
    )


def main(part: str, data: Path, work: Path) -> None:
    (fresh, seen, test), made = banking_rows(data / "banking77"), {}
    made["the teacher"] = teacher = banking_stages(data / "banking77", work)[-1]
    texts = [{"text": row["text"]} for row in fresh + seen]
    labelled, measured = np.split(np.array(random.Random(0).sample(test, len(test))), 2)
    for limit in LIMITS:  # Each has a folder to itself, so that none counts as a retry.
        made[f"--max-changed {limit}"] = output = work / f"distilled-{limit}" / "pipeline"
        if not output.exists():
            print(api.distill(teacher, texts, output, max_changed=limit))
    for number, (name, folder) in enumerate([*made.items()]):
        made[f"{name}, certified"] = output = work / f"distilled-certified-{number}" / "pipeline"
        if not output.exists():
            api.threshold(folder, labelled.tolist(), output=output, max_risk=RISK)
    loaded, table = {name: spacy.load(folder) for name, folder in made.items()}, []
    if part == "speed":
        speed(loaded, teacher, measured.tolist())
        return
    for limit in LIMITS:
        print(f"\n--max-changed {limit}")
        agreement(loaded["the teacher"], loaded[f"--max-changed {limit}"], test, data)
    for name, folder in made.items():
        figures = on_test(folder, measured.tolist(), RISK)
        table.append([name, *map(percent, [*figures.values()][1:])])
    show(["Pipeline", "Coverage at the best threshold", "Answered", "Wrong among those"], table)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
