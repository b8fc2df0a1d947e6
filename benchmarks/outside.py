"""Evidence from outside the model: neighbours, second opinions and the check for unfamiliar rows.

    python benchmarks/outside.py DATA WORK [PART...]

The parts are textcat, unseen, encoder, pairs and opinion. DATA holds banking77/ and the paper's
sets. Each model and annotation file is kept in WORK, so a second run only fits and measures.
"""

import random
import re
import string
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import spacy
from classifiers import banking_rows, train_textcat
from common import CROSS_ENCODER, public_rows, show
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from spacy.language import Language
from spacy.tokens import Doc

import spacy_selective as api
from spacy_selective.calibration.ceiling import Capped
from spacy_selective.calibration.selector import Selector
from spacy_selective.core.formatting import gain_text, percent
from spacy_selective.core.table import SignalTable
from spacy_selective.datasets.annotations import read_annotations, write_annotations
from spacy_selective.measures import metrics
from spacy_selective.measures.intervals import binomial_interval, interval
from spacy_selective.model.inference import Backend
from spacy_selective.model.similarity import DEFAULT_STS_MODEL, Similarity
from spacy_selective.reporting import plots
from spacy_selective.reporting.summary import Outcomes, summarise
from spacy_selective.signals.vocabulary import VocabularyDistance, hashed

Rows = list[dict[str, str]]
DUPLICATES = {"1": "duplicate", "0": "not_duplicate"}
QQP_TEST = slice(2000, 4000)
"""The word features were chosen on the rows before these."""


def as_given(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the texts and the label of a stored annotation."""
    return {name: row[name] for name in ("label", "text", "text_a", "text_b") if name in row}


class Experiment:
    """One model. It runs once on each set, and every variant is fitted on the stored signals."""

    def __init__(self, model: Path, name: str, heldout: Any, **options: Any) -> None:
        self.model, self.name, self.options = model, name, options
        self.heldout = self._annotated("heldout", heldout)

    def _annotated(self, part: str, rows: Any) -> Path:
        path = self.model.parent / f"outside-{self.name}-{part}.jsonl"
        if not path.exists():
            api.annotate(self.model, rows, path, unknown_labels="wrong", **self.options)
        return path

    def table(self, part: str, rows: Any) -> SignalTable:
        """With each row's words, which no stored column has."""
        table, stored = read_annotations(self._annotated(part, rows))
        texts = ([row.get(key, "") for key in ("text", "text_a", "text_b")] for row in stored)
        return table.with_columns({"words": np.fromiter(map(hashed, texts), object)})

    def fit(self, *, without: tuple[str, ...] = (), **options: Any) -> Selector:
        table, rows = read_annotations(self.heldout)
        gone = [signal for signal in table.header.signals if signal.kind in without]
        kept = tuple(signal for signal in table.header.signals if signal not in gone)
        table = table.without([name for signal in gone for name in signal.roles])
        table = replace(table, header=replace(table.header, signals=kept))
        folder, file = (self.model.parent / f"outside-fitted{end}" for end in ("", ".jsonl"))
        write_annotations(file, table, map(as_given, rows))
        print(f"{self.name} runs", api.fit(self.model, file, folder, **options).details.costs)
        return Selector.load(next(folder.glob("*/selector.json")))

    def costs(self) -> None:
        """Print each signal's time. `annotate` times one small sample, so this takes nine."""
        rows = [*map(as_given, read_annotations(self.heldout)[1])]
        file = self.model.parent / "outside-timed.jsonl"
        found = [
            api.annotate(self.model, rows[n::9], file, unknown_labels="wrong", **self.options)
            for n in range(9)
        ]
        for name in found[0].slowdowns:
            low, median, high = np.quantile([x.slowdowns[name] for x in found], [0, 0.5, 1])
            times = f"{median:.1f} ({low:.1f} to {high:.1f})"
            print(f"{self.name}: {name} takes {times} times the model's time")
        print()


NEW = ("neighbours", "second_opinion", "mapped_opinion")


def outcomes(selector: Selector, table: SignalTable) -> Outcomes:
    for signal in selector.header.signals:
        table = signal.as_served(table)
        if isinstance(signal, VocabularyDistance):
            table = table.with_columns({signal.kind: signal.distances(table.columns["words"])})
    decided = selector.decide(table)
    unfamiliar = decided.reasons == "unfamiliar"
    parts = (table.maxprob, table.correct, decided.answered, table.groups, unfamiliar)
    return Outcomes(decided.confidence, *parts)


def share(mask: np.ndarray) -> str:
    low, high = binomial_interval(int(mask.sum()), len(mask))
    return f"{mask.mean():.1%} [{low * 100:.1f}, {high * 100:.1f}]"


def coverage(judged: Outcomes, confidence: np.ndarray, risk: float) -> str:
    """At this risk, where unfamiliar rows are never answered."""
    rng = np.random.default_rng(0)

    def at(rows: np.ndarray) -> float:
        open_ = rows[~judged.unfamiliar[rows]]
        found = metrics.coverage_at_risk(confidence[open_], judged.correct[open_], risk)
        return (found or 0) * len(open_) / len(rows)

    low, high = interval(
        np.array([at(rng.integers(len(judged), size=len(judged))) for _ in range(300)])
    )
    return f"{at(np.arange(len(judged))):.2f} [{low:.2f}, {high:.2f}]"


def in_domain(selectors: Mapping[str, Selector], test: SignalTable, risk: float = 0.03) -> None:
    rows = []
    for name, selector in selectors.items():
        judged = outcomes(selector, test)
        if not rows:
            figures = [coverage(judged, judged.baseline, risk), "", share(judged.baseline > 0.8)]
            rows.append(["MaxProb", "0", *figures, ""])
        gain, turned = gain_text(vars(summarise(judged))), share(judged.unfamiliar)
        figures = [coverage(judged, judged.confidence, risk), turned, share(judged.answered)]
        ece = f"{metrics.ece(judged.confidence, judged.correct):.3f}"
        rows.append([f"{name} ({selector.method})", gain, *figures, ece])
    print(f"Accuracy {percent(test.correct.mean())} on {len(test)} rows")
    figures = [f"Coverage at {risk:.0%} risk", "Turned away", "Answered", "ECE"]
    show(["Confidence", "Gain [95%]", *figures], rows)


def elsewhere(selectors: Mapping[str, Selector], sets: Mapping[str, SignalTable]) -> None:
    """At the default threshold. Every answer to a text out of scope is wrong."""
    rows = []
    for title, table in sets.items():
        found = [outcomes(selector, table) for selector in selectors.values()]
        by_maxprob = (table.maxprob > 0.8) & ~table.correct
        wrong = [share(judged.answered & ~judged.correct) for judged in found]
        rows.append(
            [f"{title} ({len(table)})", share(by_maxprob), *wrong, share(found[-1].unfamiliar)]
        )
    show(["Wrong answers a row", "MaxProb", *selectors, "Turned away"], rows)


def variants(experiment: Experiment) -> dict[str, Selector]:
    return {"own signals": experiment.fit(without=NEW, unfamiliar=0), **compared(experiment.fit())}


def compared(selector: Selector) -> dict[str, Selector]:
    """Return a selector as it is by default, after a copy that lacks its ceilings."""
    calibrator = selector.estimator
    while isinstance(calibrator, Capped):
        calibrator = calibrator.calibrator
    return {"no ceiling": replace(selector, estimator=calibrator), "default": selector}


def out_of_scope(texts: list[str]) -> Rows:
    return [{"text": text, "label": f"none {at % 2}"} for at, text in enumerate(texts)]


def strange_texts(data: Path, test: Rows) -> dict[str, Rows]:
    rng, words = random.Random(0), sorted({word for row in test for word in row["text"].split()})

    def nonsense() -> str:
        sizes = [rng.randint(2, 9) for _ in range(rng.randint(3, 15))]
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=size)) for size in sizes)

    texts = {
        "MNLI premises": [row["text_a"] for row in public_rows("MNLI mismatched", data)[:3000:3]],
        "QQP questions": [row["text_a"] for row in public_rows("QQP", data)[QQP_TEST][:1000]],
        "gibberish": [nonsense() for _ in range(500)],
        "one word repeated": [f"{word} " * rng.randint(5, 60) for word in rng.sample(words, 500)],
    }
    return {name: out_of_scope(some) for name, some in texts.items()}


def textcat(data: Path, work: Path) -> None:
    heldout, train, test = banking_rows(data / "banking77")
    if not (work / "textcat").exists():
        train_textcat(train).to_disk(work / "textcat")
    experiment = Experiment(work / "textcat", "textcat", heldout)
    selectors = variants(experiment)
    if not (work / "outside-trained").exists():
        api.calibrate(work / "textcat", heldout, work / "outside-trained", train=train)
    trained = Selector.load(next((work / "outside-trained").glob("*/selector.json")))
    tested = experiment.table("test", test)
    in_domain(selectors | {"with --train": trained}, tested)
    curves = {"Routing 77 banking intents": outcomes(selectors["default"], tested)}
    plots.save(plots.risk_coverage(curves, "The model's own score"), work / "risk_coverage.png")
    sets = strange_texts(data, test).items()
    elsewhere(selectors, {name: experiment.table(name.split()[0], rows) for name, rows in sets})
    experiment.costs()


@Language.factory("benchmark_regression")
def regression(nlp: Language, name: str, path: str) -> Callable[[Doc], Doc]:
    """A scikit-learn text pipeline, wrapped as docs/other-models.md shows."""
    model = joblib.load(path)

    def score(doc: Doc) -> Doc:
        probabilities = model.predict_proba([doc.text])[0].tolist()
        doc.cats = dict(zip(map(str, model.classes_), probabilities, strict=True))
        return doc

    return score


@cache
def sentence_encoder() -> Similarity:
    return Similarity.from_name(DEFAULT_STS_MODEL)


def embedded(texts: list[str]) -> np.ndarray:
    return sentence_encoder().embed(texts, Backend())


def train_regression(features: Any, rows: Rows, folder: Path) -> None:
    model = make_pipeline(features, LogisticRegression(C=30))
    model.fit([row["text"] for row in rows], [row["label"] for row in rows])
    joblib.dump(model, path := folder.with_suffix(".joblib").resolve())
    nlp = spacy.blank("en")
    nlp.add_pipe("benchmark_regression", config={"path": str(path)})
    nlp.to_disk(folder)


def unseen(data: Path, work: Path) -> None:
    """Print how many messages of ten intents are answered by models that never saw them."""
    heldout, train, test = banking_rows(data / "banking77")
    hidden = set(random.Random(0).sample(sorted({row["label"] for row in train}), 10))

    def known(rows: Rows) -> Rows:
        return [row for row in rows if row["label"] not in hidden]

    trainers = {
        "textcat": lambda rows, folder: train_textcat(rows).to_disk(folder),
        "tfidf": partial(train_regression, TfidfVectorizer(sublinear_tf=True)),
        "embeddings": partial(train_regression, FunctionTransformer(embedded)),
    }
    for kind, trainer in trainers.items():
        model, trained = work / f"{kind}-67", work / f"{kind}-67-trained"
        if not model.exists():
            trainer(known(train), model)
        experiment = Experiment(model, model.name, known(heldout))
        api.calibrate(model, known(heldout), trained, train=known(train))
        selectors = compared(experiment.fit())
        selectors["with --train"] = Selector.load(next(trained.glob("*/selector.json")))
        if kind == "textcat":
            told = Experiment(model, f"{model.name}-all", heldout)
            selectors["--unknown-labels wrong"] = told.fit()
        in_domain(selectors, experiment.table("test", known(test)))
        others = experiment.table("unseen", [row for row in test if row["label"] in hidden])
        elsewhere(selectors, {"10 unseen intents": others})


def encoder(data: Path, work: Path) -> None:
    heldout, train, test = banking_rows(data / "banking77")
    if not (work / "banking").exists():
        api.train(train, work / "banking", heldout=heldout)
    experiment = Experiment(work / "banking", "banking", work / "banking/heldout.jsonl")
    in_domain(variants(experiment), experiment.table("test", test))
    experiment.costs()


def look_alikes(duplicates: list[tuple[str, str]]) -> Rows:
    """Duplicates in whose second text two names, or two numbers, have been exchanged.

    The rule labels them all as no duplicates. It passes over things that stand in one list.
    """
    rows = []
    for first, text in duplicates:
        for pattern in (
            r"(?<=[a-z] )[A-Z][a-z]+(?: [A-Z][a-z]+)*",
            r"(?<![\w.,])\d+(?:[.,]\d+)*\b",
        ):
            found = list(re.finditer(pattern, text))
            if len(found) < 2 or found[0][0] == found[-1][0]:
                continue
            a, b = found[0], found[-1]
            between = text[a.end() : b.start()]
            if not re.search(r"\b(and|or)\b", between) and len(between.split()) > 1:
                swapped = text[: a.start()] + b[0] + between + a[0] + text[b.end() :]
                rows.append({"text_a": first, "text_b": swapped, "label": "not_duplicate"})
    return rows


def shuffled_phrases(duplicates: list[tuple[str, str]]) -> Rows:
    """Duplicates in whose first text any two phrases of up to three words have been exchanged."""
    rng, rows = random.Random(0), []
    for text, second in duplicates:
        words, sizes = text.split(), rng.choices((1, 2, 3), k=2)
        if len(words) <= sum(sizes):
            continue
        a, b = sorted(rng.sample(range(len(words) - sum(sizes) + 1), 2))
        b += sizes[0]
        early, late = words[a : a + sizes[0]], words[b : b + sizes[1]]
        swapped = [*words[:a], *late, *words[a + sizes[0] : b], *early, *words[b + sizes[1] :]]
        rows.append({"text_a": " ".join(swapped), "text_b": second, "label": "not_duplicate"})
    return rows


def duplicate_rows(name: str, data: Path) -> Rows:
    """Return a public set of pairs, with the same names for the labels of MRPC and QQP."""
    rows = public_rows(name, data)
    return [row | {"label": DUPLICATES.get(row["label"], row["label"])} for row in rows]


def on_mrpc(data: Path, work: Path, name: str, **options: Any) -> Experiment:
    """Return the quick encoder that is trained on MRPC, annotated with these options."""
    if not (work / "mrpc").exists():
        api.train(duplicate_rows("MRPC train", data), work / "mrpc", heldout_size=800)
    return Experiment(work / "mrpc", name, work / "mrpc/heldout.jsonl", **options)


def show_pairs(data: Path, experiment: Experiment, selectors: Mapping[str, Selector]) -> None:
    """Print what each selector gives on MRPC, on QQP and on look-alikes."""
    test = duplicate_rows("MRPC", data)
    sets = {"QQP": experiment.table("qqp", duplicate_rows("QQP", data)[QQP_TEST])}
    paraphrases = [(row["text_a"], row["text_b"]) for row in test if row["label"] == "duplicate"]
    for name, title, rows in (
        ("alike", "look-alikes", look_alikes([(row["text_a"], row["text_a"]) for row in test])),
        ("reworded", "reworded look-alikes", look_alikes(paraphrases)),
        ("shuffled", "paraphrases with any two phrases exchanged", shuffled_phrases(paraphrases)),
    ):
        # `annotate` wants both labels, so one ordinary row goes along and is then left out.
        table = experiment.table(name, [*rows[:300], test[0]])
        sets[title] = table.take(np.arange(len(table) - 1))
    for risk in (0.03, 0.1):
        in_domain(selectors, experiment.table("test", test), risk)
    in_domain(selectors, sets["QQP"])
    elsewhere(selectors, sets)
    experiment.costs()


def pairs(data: Path, work: Path) -> None:
    """Print what the sentence encoder and the check for unfamiliar rows add for pairs."""
    experiment = on_mrpc(data, work, "mrpc")
    show_pairs(data, experiment, variants(experiment))
    experiment = on_mrpc(data, work, "mrpc-plain", sts_model="none")
    show_pairs(data, experiment, {"--sts-model none": experiment.fit()})


def opinion(data: Path, work: Path) -> None:
    """Print what the NLI cross-encoder adds as a second opinion on pairs."""
    experiment = on_mrpc(data, work, "mrpc-opinion", second_opinions=[CROSS_ENCODER])
    show_pairs(data, experiment, {"second opinion": experiment.fit()})


if __name__ == "__main__":
    parts = {"textcat": textcat, "unseen": unseen, "encoder": encoder}
    parts |= {"pairs": pairs, "opinion": opinion}
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[3:] or parts:
        print(f"## {part}\n")
        parts[part](Path(sys.argv[1]), Path(sys.argv[2]))
