"""Zero-shot classifiers and shortlists, on banking77.

python benchmarks/few_labels.py BANKING77 WORK [shortlist] [zero-shot] [speed]
"""

import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import spacy
import transformers
from classifiers import banking_rows, train_textcat
from common import CROSS_ENCODER, interleaved, processor, show
from samples import certified, fresh_rows, graded

import spacy_selective as api
from spacy_selective.core.formatting import gain_text, percent
from spacy_selective.promises.operating_point import OperatingPoint
from spacy_selective.promises.shortlist import Shortlist

TEMPLATE, TARGET, DELTA, TRIALS = "This text is about {}.", 0.95, 0.1, 1000


def shortlist(data: Path, work: Path) -> None:
    from mapie.classification import SplitConformalClassifier
    from sklearn.base import BaseEstimator, ClassifierMixin

    class AsGiven(ClassifierMixin, BaseEstimator):
        """Its input is the probabilities."""

        def fit(self, x: np.ndarray, y: None = None) -> "AsGiven":
            self.classes_, self.n_features_in_ = np.arange(x.shape[1]), x.shape[1]
            return self

        def predict_proba(self, x: np.ndarray) -> np.ndarray:
            return x

        def predict(self, x: np.ndarray) -> np.ndarray:
            return x.argmax(axis=1)

    heldout, train, test = banking_rows(data)
    if not (model := work / "textcat").exists():
        train_textcat(train).to_disk(model)
    rows = []
    variants = {
        "ours, --sts-model none": {"sts_model": "none"},
        "ours, --train": {"train": train},
        "ours": {},
    }
    for name, options in variants.items():
        result = api.calibrate(model, heldout, work / "listing", shortlist=TARGET, **options)
        lists = api.evaluate(result.output, test, work / "listing-report")["pooled"]["shortlist"]
        sizes = [f"{lists[key]:.2f}" for key in ("size", "size_if_abstained")]
        rows.append(
            [
                name,
                percent(lists["holds"]),
                sizes[0],
                percent(lists["holds_if_abstained"]),
                sizes[1],
            ]
        )
    nlp = spacy.load(model)
    labels = list(nlp.get_pipe("textcat").labels)
    (held, held_gold), (tested, gold) = (
        (
            np.array([list(doc.cats.values()) for doc in nlp.pipe(row["text"] for row in part)]),
            np.array([labels.index(row["label"]) for row in part]),
        )
        for part in (heldout, test)
    )

    def mapie(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        peer = SplitConformalClassifier(AsGiven().fit(held), confidence_level=TARGET, prefit=True)
        return peer.conformalize(probabilities, truth).predict_set(tested)[1][..., 0]

    sets = mapie(held, held_gold)
    rows.append(
        [
            "MAPIE",
            percent(sets[np.arange(len(gold)), gold].mean()),
            f"{sets.sum(1).mean():.2f}",
            "",
            "",
        ]
    )
    show(["Lists", "Hold the label", "Mean size", "If abstained: hold it", "Mean size"], rows)

    # The test rows are the population, and each sample is drawn from them with replacement.
    selector, table = graded(work / "listing", test)
    label_scores = selector.ranker.scores(table)
    listed = label_scores[np.arange(len(table)), table.gold]
    point = OperatingPoint(shortlist=TARGET, delta=DELTA)
    rng, kept = np.random.default_rng(0), {"ours": 0, "MAPIE": 0}
    for _ in range(TRIALS):
        drawn = rng.integers(len(table), size=750)
        scores = {"listed": listed[drawn], "label_scores": label_scores[drawn]}
        policy = certified(fresh_rows(table.maxprob[drawn], table.correct[drawn], **scores), point)
        kept["ours"] += (listed >= policy.cuts_of(Shortlist.rule)[None].value).mean() >= TARGET
        drawn = rng.integers(len(gold), size=1500)
        kept["MAPIE"] += (
            mapie(tested[drawn], gold[drawn])[np.arange(len(gold)), gold].mean() >= TARGET
        )
    show(["Lists", f"Promise kept, of {TRIALS:,}"], kept.items())


def eight_intents(data: Path, seed: int) -> list[list[dict[str, str]]]:
    """400 labelled rows and the test rows, with each intent's name as words."""
    heldout, train, test = banking_rows(data)
    intents = random.Random(seed).sample(sorted({row["label"] for row in test}), 8)
    labelled, test = (
        [row | {"label": row["label"].replace("_", " ")} for row in part if row["label"] in intents]
        for part in (heldout + train, test)
    )
    return [labelled[:400], test]


def zero_shot(data: Path, work: Path) -> None:
    rows = []
    for seed in range(3):
        labelled, test = eight_intents(data, seed)
        annotations, models = work / f"zero-shot-{seed}.jsonl", []
        api.annotate(CROSS_ENCODER, labelled, annotations, zero_shot=TEMPLATE)
        for name, relabel in (("zero-shot", False), ("relabelled", True)):
            api.fit(CROSS_ENCODER, annotations, folder := work / f"{name}-{seed}", relabel=relabel)
            models.append(api.evaluate(folder, test, work / "zero-shot-report")["pooled"])
        plain, relabelled = models
        figures = [percent(plain[key]) for key in ("coverage", "risk", "baseline_risk")]
        figures += [percent(relabelled[key]) for key in ("accuracy", "coverage", "risk")]
        rows.append([seed + 1, percent(plain["accuracy"]), gain_text(plain), *figures])
    header = ["Draw", "Accuracy", "Gain [95%]", "Answered", "Risk", "Risk by its own score"]
    show([*header, "Accuracy with --relabel", "Answered", "Risk"], rows)


def speed(data: Path, work: Path) -> None:
    """Run `zero-shot` first."""
    texts, nlp = (
        [row["text"] for row in eight_intents(data, 0)[1][::8]],
        spacy.load(work / "zero-shot-0"),
    )
    judge, peer = (
        nlp.pipeline[-1][1].judge,
        transformers.pipeline("zero-shot-classification", CROSS_ENCODER),
    )
    theirs = partial(peer, texts, list(judge.source.labels), hypothesis_template=TEMPLATE)

    def ours() -> list[dict[str, float]]:
        for signal in judge.signals:
            signal.forget()
        return [doc.cats for doc in nlp.pipe(texts)]

    apart = [
        abs(cats[label] - score)
        for cats, found in zip(ours(), theirs(), strict=True)
        for label, score in zip(found["labels"], found["scores"], strict=True)
    ]
    print(f"{processor()}. The probabilities differ by at most {max(apart):.1e}.")
    peers = {f"transformers, batches of {n}": partial(theirs, batch_size=n) for n in (1, 8, 16, 32)}
    times = interleaved({"ours, with its confidence": ours, **peers}, rounds=3)
    best = min(times[name] for name in peers)
    show(
        ["Contender", "Texts a second", "Times the best peer"],
        [[k, f"{len(texts) / v:.1f}", f"{best / v:.2f}"] for k, v in times.items()],
    )


if __name__ == "__main__":
    parts = {"shortlist": shortlist, "zero-shot": zero_shot, "speed": speed}
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[3:] or parts:
        parts[part](Path(sys.argv[1]), Path(sys.argv[2]))
