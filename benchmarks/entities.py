"""Confidence for the entities of en_core_web_sm: its quality, and its cost.

    python benchmarks/entities.py quality DATA WORK
    python benchmarks/entities.py time DATA WORK
    python benchmarks/entities.py unfamiliar DATA WORK [MODEL]

DATA holds uner_ewt/ and wnut17/. MODEL is another pipeline or tagger, such as dslim/bert-base-NER.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import spacy
from common import interleaved, processor, show

import spacy_selective as api
from spacy_selective.calibration.spans import SCORE
from spacy_selective.core.formatting import decimal, gain_text, percent
from spacy_selective.datasets.annotations import read_annotations
from spacy_selective.datasets.dataset import Dataset
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.measures import metrics

MODEL = "en_core_web_sm"
JOINED = {"PERSON": "PER", "GPE": "LOC", "FAC": "LOC"}
WNUT = {
    "data:person": "PER",
    "data:location": "LOC",
    "data:corporation": "ORG",
    "data:group": "ORG",
}
VARIANTS = {
    "precision": {"method": "precision"},
    "logistic": {"method": "logistic"},
    "auto --no-beam": {"beam": False},
    "auto": {},
}


def pipeline(name: str, data: Path, work: Path) -> Path:
    folder = work / f"entities-{name.replace(' ', '')}"
    if not folder.exists():
        dev = data / "uner_ewt/en_ewt-ud-dev.iob2"
        options = {"unfamiliar": 0, **VARIANTS[name]}  # `unfamiliar` measures that check.
        api.calibrate(MODEL, dev, folder, spans="ents", label_map=JOINED, **options)
    return folder


def quality(data: Path, work: Path) -> None:
    tests = {
        "UNER test": (data / "uner_ewt/en_ewt-ud-test.iob2", {}),
        "WNUT 17 test": (data / "wnut17/emerging.test.annotated", WNUT),
    }
    for title, (file, renames) in tests.items():
        api.annotate(MODEL, file, work / "spans.jsonl", spans="ents", label_map=JOINED | renames)
        spans, rows = read_annotations(work / "spans.jsonl")[0], []
        spans = spans.take(
            np.isin(np.array(spans.header.labels)[spans.predicted], ["PER", "LOC", "ORG"])
        )
        for name, confidence in (
            ("a constant 0.85", np.full(len(spans), 0.85)),
            ("raw beam score", spans.columns[SCORE]),
        ):
            scores = (
                f(confidence, spans.correct) for f in (metrics.auroc, metrics.ece, metrics.brier)
            )
            accepted = metrics.coverage_at_risk(confidence, spans.correct, 0.1)
            rows.append([name, percent(accepted), *map(decimal, scores), ""])
        for name in VARIANTS:
            folder = pipeline(name, data, work)
            figures = api.evaluate(folder, file, work / f"report-{file.stem}", label_map=renames)[
                "pooled"
            ]
            scores = (figures["calibrator"][key] for key in ("auroc", "ece", "brier"))
            accepted = figures["calibrator"]["coverage_at_risk"]["0.1"]
            rows.append([name, percent(accepted), *map(decimal, scores), gain_text(figures)])
        keys = ("rows", "accuracy", "recall_without_abstaining", "coverage", "risk", "recall")
        print(title, f"({len(spans)} spans)", {key: round(figures[key], 3) for key in keys})
        show(
            [
                "Confidence",
                "Coverage at 10% risk",
                "AUROC",
                "ECE",
                "Brier",
                "Gain over precision [95%]",
            ],
            rows,
        )


def _judged_spans(folder: Path, gold: Dataset, renames: dict[str, str]) -> np.ndarray:
    """Return for each text: its spans, those turned away, and answers and wrong ones twice.

    The first two of these are without the check for unfamiliar text, and the last two with it.
    """
    nlp = spacy.load(folder)
    threshold = nlp.get_pipe("selective_spans").operating_point["overall"]["threshold"]
    counts = np.zeros((len(gold), 6))
    records = api.score(nlp, [text for (text,) in gold.texts])
    for row, (example, record) in enumerate(zip(gold.examples, records, strict=True)):
        right = {(s.start, s.end, renames.get(f"data:{s.label}", s.label)) for s in example.spans}
        for span in (span for span in record["spans"] if span["calibrated_conf"] is not None):
            label = JOINED.get(span["label"], span["label"])
            is_wrong = (span["start"], span["end"], label) not in right
            before, after = span["calibrated_conf"] > threshold, not span["abstain"]
            is_far = span["abstain_reason"] == "unfamiliar"
            counts[row] += 1, is_far, before, before and is_wrong, after, after and is_wrong
    return counts


def _ratio(counts: np.ndarray, groups: np.ndarray, above: int, below: int) -> str:
    """Return one column's sum over another's, with a 95% bootstrap interval over the groups."""
    group = np.unique(groups, return_inverse=True)[1]
    sums = np.column_stack([np.bincount(group, counts[:, column]) for column in (above, below)])
    draws = np.random.default_rng(0).multinomial(len(sums), [1 / len(sums)] * len(sums), 2000)
    low, high = np.quantile(100 * np.divide(*(draws @ sums).T), [0.025, 0.975])
    return f"{100 * np.divide(*sums.sum(axis=0)):.1f} [{low:.1f}, {high:.1f}]"


def unfamiliar(data: Path, work: Path, model: str = MODEL) -> None:
    """Print what the check for unfamiliar text turns away, and the mistakes that it leaves."""
    folder = work / f"unfamiliar-{Path(model).name}"
    if not folder.exists():
        joined = JOINED if model == MODEL else {}
        dev = data / "uner_ewt/en_ewt-ud-dev.iob2"
        api.calibrate(model, dev, folder, spans="ents", label_map=joined)
    tests = {
        "UNER test": (data / "uner_ewt/en_ewt-ud-test.iob2", {}),
        "WNUT 17 test": (data / "wnut17/emerging.test.annotated", WNUT),
    }
    ratios = {
        "Turned away, %": (1, 0),
        "Answered, %": (2, 0),
        "With the check": (4, 0),
        "Wrong answers per 100 spans": (3, 0),
        "With the check ": (5, 0),
        "Risk, %": (3, 2),
        "With the check  ": (5, 4),
    }
    rows = []
    for title, (file, renames) in tests.items():
        gold = read_gold_spans(Reader(ReadOptions(), work), file, "ents")
        counts = _judged_spans(folder, gold, renames)
        figures = (_ratio(counts, gold.groups, *columns) for columns in ratios.values())
        rows.append([title, f"{counts[:, 0].sum():,.0f}", *figures])
    show([model, "Spans", *map(str.strip, ratios)], rows)


def time(data: Path, work: Path) -> None:
    gold = read_gold_spans(
        Reader(ReadOptions(), work), data / "uner_ewt/en_ewt-ud-test.iob2", "ents"
    )
    sentences = [text for (text,) in gold.texts]
    words = (" ".join(sentences).split() * 6)[:100_000]
    inputs = {
        f"{len(sentences)} sentences": (sentences, 5),
        "one Doc of 10,000 words": ([" ".join(words[:10_000])], 5),
        "one Doc of 100,000 words": ([" ".join(words)], 1),
    }
    pipelines = {name: spacy.load(pipeline(name, data, work)) for name in list(VARIANTS)[2:]}
    pipelines = {"plain": spacy.load(MODEL), **pipelines}
    rows = []
    for title, (texts, rounds) in inputs.items():
        runs = {
            name: partial(lambda n, t: list(n.pipe(t)), nlp, texts)
            for name, nlp in pipelines.items()
        }
        plain, *others = interleaved(runs, rounds).values()
        rows.append(
            [title, f"{plain:.2f} s", *(f"{seconds / plain - 1:+.0%}" for seconds in others)]
        )
    print(processor())
    show(["Input", *pipelines], rows)


if __name__ == "__main__":
    Path(sys.argv[3]).mkdir(parents=True, exist_ok=True)
    command = {"quality": quality, "time": time, "unfamiliar": unfamiliar}[sys.argv[1]]
    command(Path(sys.argv[2]), Path(sys.argv[3]), *sys.argv[4:])
