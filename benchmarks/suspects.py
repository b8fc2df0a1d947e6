"""How well `suspects` finds and counts wrong labels that were planted in public sets.

    python benchmarks/suspects.py PART DATA WORK

The parts are banking, counts, others, pairs, advice and scale. DATA holds banking77/, goemotions/,
llm_labels/ and qqp/. banking and others need `pip install cleanlab`. The method was developed on
the half of banking77's training rows that is not used here, and on GoEmotions' dev set.
"""

import csv
import resource
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import numpy as np
from common import public_rows, show
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

import spacy_selective as api
from spacy_selective.core.identity import content_keys
from spacy_selective.core.numeric import Array, label_log_odds
from spacy_selective.mislabels import scoring
from spacy_selective.mislabels.advice import find_wrong_labels
from spacy_selective.mislabels.kind import Claims
from spacy_selective.mislabels.kinds import kind_of
from spacy_selective.mislabels.search import Suspicions, search
from spacy_selective.model.similarity import DEFAULT_STS_MODEL

ROWS, SEEDS = 5000, 5
BANDS = [(0, 0.05), (0.05, 0.3), (0.3, 0.7), (0.7, 0.9), (0.9, 1.01)]
COUNTED = ["Planted", "Estimated", "Likely range", "Average precision"]


def labelled(file: Path, column: str, cache: Path) -> tuple[list[str], Array, Array]:
    with file.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    texts = [row["text"] for row in rows]
    gold = np.unique([row[column] for row in rows], return_inverse=True)[1]
    return texts, embeddings(texts, cache), gold


def embeddings(texts: Sequence[str], cache: Path) -> Array:
    if not cache.exists():
        np.save(cache, scoring.embedded([(text,) for text in texts], DEFAULT_STS_MODEL, False))
    return np.load(cache)


def banking_half(data: Path, work: Path, half: int = 0) -> tuple[list[str], Array, Array]:
    file, cache = data / "banking77/train.csv", work / "banking77_train.npy"
    texts, vectors, gold = labelled(file, "category", cache)
    rows = np.split(np.random.default_rng(0).permutation(len(gold)), [ROWS])[half]
    return [texts[row] for row in rows], vectors[rows], gold[rows]


def planted(vectors: Array, gold: Array, rate: float, seed: int, way: str = "near") -> Array:
    """Move labels to one of the three nearest, to any other, or always from a few to the next."""
    random, count, given = np.random.default_rng(seed), gold.max() + 1, gold.copy()
    centres = np.array([vectors[gold == label].mean(axis=0) for label in range(count)])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    others = np.argsort(-centres @ centres.T, axis=1)[:, 1 : 4 if way == "near" else None]
    pool = np.flatnonzero(gold % 6 == 0 if way == "habit" else gold >= 0)
    rows = random.choice(pool, round(rate * len(gold)), replace=False)
    picks = others[gold[rows], random.integers(others.shape[1], size=len(rows))]
    given[rows] = (gold[rows] + 1) % count if way == "habit" else picks
    return given


def ours(texts: Sequence[str], vectors: Array, given: Array, seed: int) -> Suspicions:
    kind, rows = kind_of(has_tags=given.ndim == 2), [(text,) for text in texts]
    labels = [*map(str, range(given.shape[1] if given.ndim == 2 else given.max() + 1))]
    places = {text: place for place, text in enumerate(rows)}

    def score(distinct: scoring.Rows) -> scoring.OutOfFold:
        return scoring.score_texts(
            kind, distinct, vectors[[*map(places.get, distinct.texts)]], seed
        )

    return search(kind, scoring.Rows(rows, given, content_keys(rows), labels), score, seed)


def by_cleanlab(vectors: Array, given: Array, seed: int) -> dict[str, Array]:
    """As its tutorial has it, with a regression whose penalty suits these embeddings."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores as of_tags
    from cleanlab.rank import get_label_quality_scores

    model, folds = LogisticRegression(C=30, max_iter=400), KFold(5, shuffle=True, random_state=seed)
    model = OneVsRestClassifier(model) if given.ndim == 2 else model
    chances = cross_val_predict(model, vectors, given, cv=folds, method="predict_proba")
    if given.ndim == 2:
        return {"cleanlab": -of_tags([np.flatnonzero(row).tolist() for row in given], chances)}
    return {
        name: -get_label_quality_scores(given, chances, method=method)
        for name, method in (("cleanlab", "self_confidence"), ("margin", "normalized_margin"))
    }


def with_interval(values: Array) -> str:
    low, high = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
    return f"{values.mean():.3f} [{low:.3f}, {high:.3f}]"


def counted(found: Suspicions, is_wrong: Array) -> list[str]:
    precision = f"{average_precision_score(is_wrong, found.wrong):.2f}" if is_wrong.any() else ""
    low, high = found.interval
    return [
        f"{is_wrong.sum():,}",
        f"{found.wrong.sum():,.0f}",
        f"{low:,.0f} to {high:,.0f}",
        precision,
    ]


def show_bands(chances: Array, is_wrong: Array) -> None:
    masks = [(chances >= low) & (chances < high) for low, high in BANDS]
    rows = (
        [
            f"{low} to {min(high, 1)}",
            x.sum(),
            f"{chances[x].mean():.3f}",
            f"{is_wrong[x].mean():.3f}",
        ]
        for (low, high), x in zip(BANDS, masks, strict=True)
        if x.any()
    )
    show(["Suspicion", "Rows", "Its mean", "Share that was planted"], rows)


def banking(data: Path, work: Path) -> None:
    (texts, vectors, gold), runs, chances, wrong = banking_half(data, work), [], [], []
    for seed in range(SEEDS):
        given = planted(vectors, gold, 0.05, seed)
        found, peers = ours(texts, vectors, given, seed), by_cleanlab(vectors, given, seed)
        scores = [found.wrong, *peers.values()]
        runs.append([average_precision_score(given != gold, score) for score in scores])
        chances.append(found.wrong)
        wrong.append(given != gold)
    mine, *others = np.array(runs).T
    rows = [["suspects", with_interval(mine), ""]]
    rows += [
        [k, with_interval(x), with_interval(mine - x)] for k, x in zip(peers, others, strict=True)
    ]
    show(["Ranked by", "Average precision", "Our lead"], rows)
    show_bands(np.concatenate(chances), np.concatenate(wrong))


def counts(data: Path, work: Path) -> None:
    (texts, vectors, gold), rows = banking_half(data, work), []
    cases = [
        (0, "near"),
        (0.02, "near"),
        (0.05, "near"),
        (0.2, "near"),
        (0.05, "any"),
        (0.05, "habit"),
    ]
    for rate, way in cases:
        given = planted(vectors, gold, rate, 0, way)
        rows.append([way, *counted(ours(texts, vectors, given, 0), given != gold)])
    show(["Moved to", *COUNTED], rows)


def others(data: Path, work: Path) -> None:
    texts, vectors, gold = labelled(data / "llm_labels/stance.csv", "label", work / "stance.npy")
    kept = np.unique(texts, return_index=True)[1]  # Or a copy would give a planted label away.
    texts, vectors, gold = [texts[row] for row in kept], vectors[kept], gold[kept]
    cases = [
        ("stance", texts, vectors, gold, planted(vectors, gold, rate, 0, "any"))
        for rate in (0, 0.02, 0.05, 0.2)
    ]
    lines = (data / "goemotions/test.tsv").read_text("utf-8").splitlines()[:3000]
    texts, tags, _ = zip(*(line.split("\t") for line in lines), strict=True)
    gold = np.array([[str(n) in row.split(",") for n in range(28)] for row in tags], dtype=np.int8)
    vectors = embeddings(texts, work / "goemotions_test.npy")
    cases += [("GoEmotions", texts, vectors, gold, mistagged(gold, x)) for x in (0, 0.1)]
    rows = []
    for name, texts, vectors, gold, given in cases:
        is_wrong, peer = (given != gold).reshape(len(gold), -1).any(axis=1), ""
        if is_wrong.any():
            scores = by_cleanlab(vectors, given, 0).values()
            peer = f"{max(average_precision_score(is_wrong, score) for score in scores):.2f}"
        rows.append([name, len(gold), *counted(ours(texts, vectors, given, 0), is_wrong), peer])
    show(["Set", "Rows", *COUNTED, "cleanlab's best"], rows)


def mistagged(gold: Array, rate: float) -> Array:
    """Drop a tag of some rows, add one, or do both."""
    random, given = np.random.default_rng(0), gold.copy()
    for turn, row in enumerate(random.choice(len(gold), round(rate * len(gold)), replace=False)):
        for value in [(1,), (0,), (1, 0)][turn % 3]:
            given[row, random.choice(np.flatnonzero(gold[row] == value))] = 1 - value
    return given


def pairs(data: Path, work: Path) -> None:
    rows = [row | {"id": n} for n, row in enumerate(public_rows("QQP", data)[:2000])]
    is_wrong = np.random.default_rng(0).permutation(len(rows)) < 0.1 * len(rows)
    labels = {row["label"] for row in rows}
    for number in np.flatnonzero(is_wrong):
        (rows[number]["label"],) = labels - {rows[number]["label"]}
    result = api.suspects(rows, work / "pairs.csv")
    with (work / "pairs.csv").open(encoding="utf-8-sig", newline="") as stream:
        found = sorted((int(row["id"]), float(row["suspicion"])) for row in csv.DictReader(stream))
    chances = np.array(found)[:, 1]
    show(COUNTED, [counted(Suspicions(chances, chances, result.wrong_interval), is_wrong)])
    show_bands(chances, is_wrong)


def advice(data: Path, work: Path) -> None:
    """How often a failure to certify 1% on 1,500 rows would be put down to wrong labels."""
    (texts, vectors, gold), (_, taught, taught_gold) = (banking_half(data, work, x) for x in (0, 1))
    rows, merged = [], np.where(taught_gold % 12 == 1, taught_gold - 1, taught_gold)
    models = {
        "good": (taught, taught_gold),
        "weak: 400 training rows": (taught[:400], taught_gold[:400]),
        "confuses 7 pairs of intents": (taught, merged),
    }
    for name, training in models.items():
        model, logits = LogisticRegression(C=30).fit(*training), np.full((ROWS, 77), -99.0)
        logits[:, model.classes_] = model.decision_function(vectors)
        for rate in (0, 0.02, 0.05) if name == "good" else (0,):
            blamed = 0
            for seed in range(10):
                some = np.random.default_rng(seed).permutation(ROWS)[:1500]
                given, top = planted(vectors, gold, rate, seed)[some], logits[some].argmax(axis=1)
                odds, numbers = label_log_odds(logits[some], top), np.arange(len(some))
                claims, truth = (
                    Claims(numbers, top, odds, top != given),
                    np.eye(77, dtype=bool)[given],
                )
                words = [texts[row] for row in some]
                blamed += bool(find_wrong_labels(claims, words, truth, numbers, 0.01, 0.05))
            rows.append([name, f"{rate:.0%}", f"{blamed} of 10"])
    show(["Model", "Planted", "Blames the labels"], rows)


def scale(_: Path, work: Path) -> None:
    """The whole command but for the encoder, on made-up texts and embeddings with 77 labels."""
    random, rows = np.random.default_rng(0), []
    centres = random.normal(size=(77, 384)).astype(np.float32)
    for count in (10_000, 100_000):
        gold = random.integers(77, size=count)
        vectors = centres[gold] + 4 * random.standard_normal((count, 384), dtype=np.float32)
        words = random.zipf(1.3, (count, 12)) % 5000 + 50 * gold[:, None] * (np.arange(12) < 2)
        given = planted(vectors, gold, 0.05, 0)
        data = [
            {"text": " ".join(f"w{word}" for word in text) + f" {number}", "label": f"l{label}"}
            for number, (text, label) in enumerate(zip(words.tolist(), given.tolist(), strict=True))
        ]
        with mock.patch.object(scoring, "embedded", return_value=vectors):
            start = time.process_time()
            result = api.suspects(data, work / "scale.csv")
        each = (time.process_time() - start) / count * 1000
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append([f"{count:,}", f"{each:.2f}", f"{peak:.1f}", f"{result.wrong / count:.1%}"])
    show(["Rows", "CPU ms a row", "Peak GB", "Estimated wrong"], rows)


if __name__ == "__main__":
    part, folder, scratch = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    scratch.mkdir(parents=True, exist_ok=True)
    {x.__name__: x for x in (banking, counts, others, pairs, advice, scale)}[part](folder, scratch)
