"""What `evaluate` prints when it ends."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.errors import listed
from ..core.formatting import decimal, gain_text, percent
from ..reporting import sentences
from .printing import next_step, review_uses, say, table, unjudged

Entry = Mapping[str, Any]
_FEW = 10


def evaluated(metrics: Entry, pipeline: str, output: Path, verbose: bool) -> None:
    for name, entry in metrics["files"].items():
        outcome, without_us = sentences.evaluated(metrics, entry)
        say(*(f"In {name}, {own}" for own in (*sentences.mask(entry), outcome)), style="bold")
        say(*filter(None, (without_us, sentences.recall(metrics["words"], entry))))
        further = [*sentences.shortlist(entry), *sentences.tags(entry)]
        further += filter(
            None, [sentences.truncation(entry["truncated"], metrics["answers_truncated"])]
        )
        say(*(f"In {name}, {own}" for own in further))
    say(*(check["message"] for check in metrics["certificates"]))
    silent = [name for name, own in metrics["labels"].items() if own["coverage"] == 0]
    if silent and metrics["pooled"]["coverage"]:
        say(f"It abstains whenever the model says {listed(silent, 5)}.")
    unjudged(metrics.get("unjudged"))
    review_uses(metrics.get("review"))
    say(f"Wrote {output / 'report.html'} and metrics.json.")
    if metrics["method"]:
        next_step("open the report, to see the mistakes and try other thresholds")
    else:
        command = ("calibrate", pipeline, "LABELLED_FILE", "--output", "calibrated")
        next_step("these figures are of the model's own score, so give it a confidence", *command)

    most = 60 if verbose else _FEW
    title = "By the label that the model gave, the highest error rate first"
    if "recall" in metrics["pooled"]:
        title = "By label, the worst first: those with many wrong or few found"
    _breakdown(metrics, title, "Label", metrics["labels"], most)
    _breakdown(metrics, "By annotator", "Annotator", metrics.get("annotators", {}), most)
    for column, entries in metrics["report_by"].items():
        _breakdown(metrics, f"By {column}", column, entries, 60)
    for name, entry in metrics["files"].items():
        misses = entry.get("mask", {}).get("examples", [])[:5]
        rows = [(miss["text"], miss["label"], miss["where"]) for miss in misses]
        table(f"Some that the mask misses in {name}", ["Text", "Label", "Where"], rows)
    if verbose:
        _research(metrics)


def _breakdown(metrics: Entry, title: str, column: str, entries: Entry, most: int) -> None:
    columns = {metrics["words"]["column"]: "coverage", "Wrong among those": "risk"}
    columns |= {"True ones found": "recall"} if "recall" in metrics["pooled"] else {}
    columns |= {"Unfamiliar": "unfamiliar"} if "limits" in metrics["operating_point"] else {}
    table(
        title,
        [column, metrics["words"]["unit"].capitalize(), *columns],
        [
            (name, f"{entry['rows']:,}", *(percent(entry[key]) for key in columns.values()))
            for name, entry in entries.items()
        ],
        most=most,
    )


def _research(metrics: Entry) -> None:
    files, baseline = dict(metrics["files"]), metrics["baseline"]
    files |= {"all together": metrics["pooled"]} if len(files) > 1 else {}
    names = ("AURC", "AUROC", "ECE", "Brier")
    rows = [
        (
            file,
            *(
                " / ".join(decimal(entry[side][name.lower()]) for side in ("calibrator", baseline))
                for name in names
            ),
            gain_text(entry),
        )
        for file, entry in files.items()
    ]
    title = f"The confidence / {metrics['words']['baseline']}, which is the baseline"
    table(title, ["File", *names, "Gain [95%]"], rows)
    say(*(f"{name}: {meaning}" for name, meaning in sentences.GLOSSARY.items()))
