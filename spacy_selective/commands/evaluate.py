"""`evaluate`: risk against coverage on labelled files, as metrics.json, a report and plots."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.influence import influence
from ..calibration.targets import difficulty
from ..core.atomic import atomic_folder
from ..core.errors import SelectiveError, warn
from ..core.keywords import with_keywords
from ..core.numeric import Array
from ..core.outputs import check_output_folder
from ..core.table import SignalTable
from ..datasets.annotations import read_annotations, texts_of_rows
from ..datasets.audits import as_sample, review_counts, without_uncertain
from ..datasets.dataset import Dataset, join_datasets
from ..io.columns import Columns, value_in
from ..io.options import Data, PathName, refuse_to_overwrite, several
from ..io.rows import Reader
from ..judge.explanation import topics_of
from ..judge.gold import read_gold
from ..judge.judge import Judge
from ..judge.opening import open_pipeline
from ..judge.outcomes import SHOWN, Judged, judge_file
from ..promises.checking import Check, Trials, check
from ..reporting.report import Report, write_report
from ..reporting.summary import Case, Outcomes, summarise
from .options import EvaluateOptions

_METRICS_VERSION = 1
_REPORT = "report"
_MOST_VALUES = 1000
_BREAKDOWN_DRAWS = 200
_SUSPECT_BELOW = 0.25


@with_keywords
def evaluate(
    pipeline: PathName, data: Data | Sequence[Data], output: PathName, options: EvaluateOptions
) -> dict[str, Any]:
    """Judge the pipeline on one labelled file or several. Returns what metrics.json holds."""
    target, reader = Path(output), Reader(options.reading, output)
    check_output_folder(target, _REPORT)
    refuse_to_overwrite(target, pipeline, data, options.annotations)
    held = read_annotations(options.annotations) if options.annotations is not None else None
    judge = open_pipeline(pipeline, options.component, options.runtime)
    judge.task.rules.refuse("evaluate", ["annotations"] if held else [])
    datasets = _read(judge, several(data), reader, options.split_by, options.unknown_labels)
    whole = as_sample(join_datasets(list(datasets.values())))
    datasets = _sampled(datasets, whole)
    _warn_of_seen_rows(judge, datasets.values())
    values = (
        _column(list(datasets.values()), options.report_by, reader) if options.report_by else None
    )
    if held is not None and held[0].header.fingerprint != judge.calibrated.header.fingerprint:
        raise SelectiveError(
            f"{options.annotations}, line 1: these annotations were made by another model than "
            f"that of {pipeline}. Give the file that it was fitted on."
        )
    if bias := whole.omissions.bias:
        warn(f"These figures may not hold for new rows: {bias}")

    judged = {name: judge_file(judge, rows, name) for name, rows in datasets.items()}
    metrics = _metrics(
        judge, judged, {options.report_by: values} if options.report_by and values else {}
    )
    if counts := review_counts(whole, "measure"):
        metrics["review"] = counts
    selector, tables = judge.selector, [one.graded.table for one in judged.values()]
    mistakes = sorted((c for one in judged.values() for c in one.mistakes), key=lambda c: -c.score)
    folder = str(pipeline) if Path(pipeline).exists() else "new-pipeline"
    words = ["spacy-selective", "threshold", str(pipeline), "--output", folder]
    words += ["--component", options.component] if options.component else []
    report = Report(
        str(pipeline),
        metrics,
        {name: one.outcomes for name, one in judged.items()},
        shlex.join(words) + " --threshold=",
        influence(selector.estimator, SignalTable.join(tables)) if selector else {},
        mistakes[:SHOWN],
        *(_heldout_parts(*held) if held else ()),
    )
    report = replace(
        report,
        least_threshold=judge.task.rules.least_threshold,
        unfamiliar=[case for one in judged.values() for case in one.unfamiliar][:SHOWN],
        topics=topics_of(tables[0].header),
    )
    with atomic_folder(target, _REPORT) as draft:
        (draft / "metrics.json").write_text(json.dumps(metrics, indent=1, allow_nan=False), "utf-8")
        write_report(report, draft)
    return metrics


def _read(
    judge: Judge, files: Sequence[Data], reader: Reader, split_by: str | None, unknown_labels: str
) -> dict[str, Dataset]:
    """Every file is read and checked before any is scored."""
    names = [Path(s).name if isinstance(s, str | PathLike) else "data" for s in files]
    datasets = dict[str, Dataset]()
    if judge.task.needs_calibrator:
        _ = judge.calibrated
    for at, (name, file) in enumerate(zip(names, files, strict=True)):
        data = read_gold(judge, reader, file, split_by, unknown_labels, is_first=not datasets)
        datasets[name if names.count(name) == 1 else f"{at + 1}: {data.name}"] = data
    return datasets


def _sampled(datasets: Mapping[str, Dataset], whole: Dataset) -> dict[str, Dataset]:
    """Each file without its uncertain rows, and without the tasks that a later one has again."""
    kept, found = set(map(id, whole.examples)), {}
    for name, data in datasets.items():
        data = without_uncertain(data)
        if len(own := data.take(np.array([id(row) in kept for row in data.examples]))):
            found[name] = own
    return found


def _warn_of_seen_rows(judge: Judge, datasets: Iterable[Dataset]) -> None:
    cuts = [cut for cut in judge.policy.cuts if cut.chosen_by in ("coverage", "max_risk")]
    for data in datasets:
        if overlap := int((is_seen := judge.seen.find(data.keys)).sum()):
            warn(
                f"The pipeline was trained or fitted on up to {overlap} of the {len(data)} rows of "
                f"{data.name}, which flatters these figures. Evaluate on other rows."
            )
        if cuts and (chosen := int((_chosen_on(judge, data) & ~is_seen).sum())):
            warn(
                f"The threshold was chosen on up to {chosen} of the {len(data)} rows of "
                f"{data.name}, which flatters the risk at it. Evaluate on other rows."
            )


def _chosen_on(judge: Judge, data: Dataset) -> Array:
    """Return a mask of the rows that may have helped to place a cut."""
    return judge.calibrated.sample.chosen_on.find(data.keys)


def _checks(judge: Judge, judged: Mapping[str, Judged]) -> list[Check]:
    """Test each certificate against each file, and against all of them together."""
    sets = {name: [one] for name, one in judged.items()}
    sets |= {"all files together": list(judged.values())} if len(judged) > 1 else {}
    checks = []
    for name, parts in sets.items() if (certificates := judge.policy.certificates) else ():
        keys = np.concatenate([one.data.keys for one in parts])
        chosen = np.concatenate([_chosen_on(judge, one.data) for one in parts])
        same_rows = len(np.unique(keys[chosen])) > len(np.unique(keys)) / 2
        for certificate in certificates:
            rule = certificate.promise.rule
            if trials := [one.trials[rule] for one in parts if rule in one.trials]:
                checks.append(check(certificate, Trials.join(trials), name, same_rows=same_rows))
    for found in checks:
        if found.status == "contradicted":
            warn(found.message)
    return checks


def _column(datasets: Sequence[Dataset], column: str, reader: Reader) -> list[Array]:
    """Each row's value. A file without the column is fine if another has it."""
    rows = [example for data in datasets for example in data.examples]
    found = Columns.of(datasets[0].name, rows, reader.options).find(column, "--report-by")
    cells = [[value_in(example, found) for example in data.examples] for data in datasets]
    values = [["(none)" if x in (None, "") else str(x).strip() for x in own] for own in cells]
    if (count := len({value for own in values for value in own})) > _MOST_VALUES:
        raise SelectiveError(
            f"--report-by {column} has {count:,} values, and the limit is {_MOST_VALUES:,}. "
            "Choose a column that names a domain or a source."
        )
    return [np.array(own, dtype=object) for own in values]


def _metrics(
    judge: Judge, judged: Mapping[str, Judged], columns: Mapping[str, list[Array]]
) -> dict[str, Any]:
    parts, selector = list(judged.values()), judge.selector
    pooled, baseline = Outcomes.join([one.outcomes for one in parts]), judge.task.methods[0]
    labels = parts[0].graded.table.header.labels
    counts = [one.graded.gold_counts for one in parts if one.graded.gold_counts is not None]
    gold = np.concatenate(counts) if counts else None

    def entry(outcomes: Outcomes, golds: Array | None, draws: int | None = None) -> dict[str, Any]:
        summary = summarise(outcomes, baseline, draws)
        if golds is not None:
            total = int(golds.sum())
            for name, found in (
                ("recall", outcomes.correct & outcomes.answered),
                # Without the tags that only the calibrator finds likely.
                ("recall_without_abstaining", outcomes.scored().correct),
            ):
                summary[name] = int(found.sum()) / total if total else None
            summary[f"gold_{judge.task.words.unit}"] = total
            # For spans that name is taken by the baseline.
            summary.setdefault(
                "precision", None if summary["risk"] is None else 1 - summary["risk"]
            )
        return summary

    def breakdown(values: Array, golds: Mapping[str, Array]) -> dict[str, Any]:
        names = sorted({*values.tolist(), *golds} - {None})
        return {
            name: entry(pooled.take(values == name), golds.get(name), _BREAKDOWN_DRAWS)
            for name in names
        }

    def facet(name: str) -> Array:
        return np.concatenate([one.facets[name] for one in parts])

    files: dict[str, dict[str, Any]] = {
        name: entry(one.outcomes, one.graded.gold_counts)
        | {"truncated": one.graded.table.omissions.truncated}
        for name, one in judged.items()
    }
    checks = _checks(judge, judged)
    for name, one in judged.items():
        for figures in one.figures:
            files[name] |= figures.to_dict([found for found in checks if found.file == name])
    truncated = {"truncated": sum(file["truncated"] for file in files.values())}
    by_label = {} if gold is None else dict(zip(labels, gold.T, strict=True))
    metrics: dict[str, Any] = {
        "format_version": _METRICS_VERSION,
        "task": judge.task.measures.title,
        "words": judge.task.words.to_dict(),
        "method": selector.method if selector else None,
        "baseline": baseline,
        "answers_truncated": any(one.graded.table.omissions.answers_truncated for one in parts),
        "operating_point": judge.policy.to_dict(),
        "certificates": [*map(asdict, checks)],
        "pooled": entry(pooled, gold) | truncated if len(files) > 1 else next(iter(files.values())),
        "files": files,
        "labels": breakdown(facet("labels"), by_label),
        "report_by": {},
    }
    for column, per_file in columns.items():
        by_row = np.concatenate(per_file)
        golds = {} if gold is None else {name: gold[by_row == name] for name in set(by_row)}
        values = np.concatenate([own[one.rows] for own, one in zip(per_file, parts, strict=True)])
        metrics["report_by"] = {column: breakdown(values, golds)}
    for name in parts[0].facets.keys() - {"labels"}:
        golds = {} if gold is None else dict.fromkeys(set(facet(name)), gold)
        metrics[name] = breakdown(facet(name), golds)
    order = _by_risk if gold is None else _f1
    metrics["labels"] = dict(sorted(metrics["labels"].items(), key=lambda own: order(own[1])))
    if gold is not None:
        metrics["unjudged"] = dict(sum((one.graded.unjudged for one in parts), Counter[str]()))
    return metrics


def _by_risk(entry: Mapping[str, Any]) -> tuple[float, float]:
    """Sorts the highest error rate first: among the answers, and then among all."""
    return -(entry["risk"] or 0), entry["accuracy"] or 0


def _f1(entry: Mapping[str, Any]) -> tuple[float, float]:
    """Sorts the worst first, and of those that get nothing right, the commonest."""
    precision, recall = 0 if entry["risk"] is None else 1 - entry["risk"], entry["recall"] or 0
    if entry["risk"] is None and entry["recall"] is None:
        return 2, 0
    return 2 * precision * recall / (precision + recall or 1), -entry["rows"]


def _heldout_parts(table: SignalTable, rows: Sequence[Mapping[str, Any]]) -> tuple[Any, Any]:
    hardness, texts = difficulty(table.gold_probs), texts_of_rows(rows)
    rejected = np.flatnonzero(table.gold_probs.max(axis=1) < _SUSPECT_BELOW)
    suspects = [
        Case(
            texts[at],
            rows[at]["predicted"],
            rows[at]["label"] or f"not {rows[at]['predicted']}",
            f"Held-out row {at + 1}",
            hardness[at],
        )
        for at in rejected[np.argsort(-hardness[rejected], kind="stable")[:SHOWN]]
        if not table.correct[at]
    ]
    return {
        "MaxProb": (table.maxprob, table.correct),
        "Difficulty": (hardness, table.correct),
    }, suspects
