"""Calibrate models that we did not train: an NLI cross-encoder, and a textcat with 77 labels.

python benchmarks/classifiers.py nli DATA WORK
python benchmarks/classifiers.py textcat BANKING77 WORK
"""

import random
import sys
from pathlib import Path
from typing import Any

import spacy
from common import CROSS_ENCODER, public_rows, show
from spacy.training import Example

import spacy_selective as api
from spacy_selective.calibration.choice import fit_method
from spacy_selective.calibration.methods import FitSettings
from spacy_selective.core.formatting import decimal, gain_text, percent
from spacy_selective.datasets.annotations import read_annotations
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.reporting.summary import Outcomes, summarise
from spacy_selective.tasks.label.task import LabelTask


def compare(model: str | Path, heldout: Any, test: Any, work: Path, name: str) -> None:
    """The model runs once on each set, and every method is fitted on the stored signals.

    Neighbours and second opinions are left to outside.py.
    """
    paths = [work / f"{name}-{part}.jsonl" for part in ("heldout", "test")]
    for rows, path in zip((heldout, test), paths, strict=True):
        if not path.exists():
            api.annotate(model, rows, path, sts_model="auto" if name == "nli" else "none")
    held, tested = (read_annotations(path)[0] for path in paths)
    table = []
    for method in ("maxprob", "forest", "calib-c", "stacked", "auto"):
        fitted = fit_method(held, FitSettings(LabelTask.methods, method))
        confidence = fitted.estimator.confidence(tested)
        outcomes = Outcomes(
            confidence,
            tested.maxprob,
            tested.correct,
            confidence > 0.8,
            tested.groups,
            confidence < 0,
        )
        figures = summarise(outcomes).to_dict("maxprob")
        quality = (decimal(figures["calibrator"][key]) for key in ("ece", "brier"))
        table.append(
            [method + f" ({fitted.method})" * (method == "auto"), gain_text(figures), *quality]
        )
    raw = ["raw MaxProb", "", *(decimal(figures["maxprob"][key]) for key in ("ece", "brier"))]
    print(f"{len(held)} held out, {len(tested)} tested, accuracy {percent(figures['accuracy'])}")
    show(["Method", "Gain [95%]", "ECE", "Brier"], [raw, *table])


def nli(data: Path, work: Path) -> None:
    heldout, test = (public_rows(f"MNLI {half}", data) for half in ("matched", "mismatched"))
    compare(CROSS_ENCODER, heldout[:1500], test[:2500], work, "nli")


def banking_rows(data: Path) -> list[list[dict[str, str]]]:
    """Held-out, training and test rows."""
    files = (
        read_labelled(Reader(ReadOptions(), data), data / f"{n}.csv") for n in ("train", "test")
    )
    rows, test = ([read.plain_row(example) for example in read.examples] for read in files)
    random.Random(0).shuffle(rows)
    return [rows[:1500], rows[1500:], test]


def textcat(data: Path, work: Path) -> None:
    heldout, train, test = banking_rows(data)
    if not (work / "textcat").exists():
        train_textcat(train).to_disk(work / "textcat")
    compare(work / "textcat", heldout, test, work, "textcat")


def train_textcat(rows: list[dict[str, str]]) -> spacy.Language:
    spacy.util.fix_random_seed(0)
    nlp, labels = spacy.blank("en"), sorted({row["label"] for row in rows})
    model = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": True, "length": 2**14}
    nlp.add_pipe("textcat", config={"model": {**model, "ngram_size": 1, "no_output_layer": False}})
    cats = ({label: label == row["label"] for label in labels} for row in rows)
    docs = (nlp.make_doc(row["text"]) for row in rows)
    examples = [
        Example.from_dict(doc, {"cats": gold_cats})
        for doc, gold_cats in zip(docs, cats, strict=True)
    ]
    optimizer = nlp.initialize(lambda: examples)
    optimizer.learn_rate = 0.02
    for _ in range(10):
        random.shuffle(examples)
        for batch in spacy.util.minibatch(examples, 64):
            nlp.update(batch, sgd=optimizer)
    return nlp


if __name__ == "__main__":
    Path(sys.argv[3]).mkdir(parents=True, exist_ok=True)
    {"nli": nli, "textcat": textcat}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
