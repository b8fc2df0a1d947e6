"""`evaluate`: risk against coverage on labelled files, as metrics.json, a report and plots."""

import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..calibration.influence import influence
from ..calibration.methods import baseline_method
from ..calibration.targets import difficulty
from ..core.atomic import atomic_folder, check_output_folder
from ..core.errors import SelectiveError, warn
from ..core.numeric import Array
from ..core.table import FORMAT_VERSION, SignalTable
from ..data.annotations import read_annotations, texts_of_rows
from ..data.columns import Columns, cell
from ..data.examples import Dataset, read_gold_spans, read_labelled
from ..data.options import Data, DataOptions, PathName, ReadOptions, refuse_to_overwrite, several
from ..data.rows import Reader
from ..evaluation.certificates import CONTRADICTED, check_certificate
from ..evaluation.report import Case, Report, write_report
from ..evaluation.summary import Outcomes, summarise
from .judging import SHOWN, Judged, judge_rows, judge_spans
from .observing import adopt_labels, classifier_of, gold_positions
from .pipelines import Pipeline, open_pipeline
from .precision_check import use_runtime
from .threshold import require_selector

_REPORT = "report"
_MOST_VALUES = 1000
_BREAKDOWN_DRAWS = 200
_SUSPECT_BELOW = 0.25


def evaluate(
    pipeline: PathName,
    data: Data | Sequence[Data],
    output: PathName,
    *,
    report_by: str | None = None,
    annotations: PathName | None = None,
    split_by: str | None = None,
    runtime: str | None = None,
    component: str | None = None,
    **options: Unpack[DataOptions],
) -> dict[str, Any]:
    """Judge the pipeline on one labelled file or several. Returns what metrics.json holds."""
    target, reader = Path(output), Reader(ReadOptions(**options), output)
    check_output_folder(target, _REPORT)
    refuse_to_overwrite(target, pipeline, data, annotations)
    held = read_annotations(annotations) if annotations is not None else None
    opened = open_pipeline(pipeline, component)
    use_runtime(opened, runtime)
    datasets = _read(opened, several(data), reader, split_by)
    values = _column(list(datasets.values()), report_by, reader) if report_by else None
    if held is not None:
        _check_annotations(opened, held[0], str(annotations))

    for bias in filter(None, (rows.omissions.bias for rows in datasets.values())):
        warn(f"These figures may not hold for new rows: {bias}")
    judge = judge_spans if opened.task == "spans" else judge_rows
    judged = {name: judge(opened, rows, name) for name, rows in datasets.items()}
    metrics = _metrics(opened, judged, {report_by: values} if report_by and values else {})
    selector, tables = opened.pipe._selector, [one.table for one in judged.values()]
    mistakes = sorted((c for one in judged.values() for c in one.mistakes), key=lambda c: -c.score)
    folder = str(pipeline) if Path(pipeline).exists() else "new-pipeline"
    words = ["spacy-selective", "threshold", str(pipeline), "--output", folder]
    words += ["--component", component] if component else []
    report = Report(
        metrics,
        {name: one.outcomes for name, one in judged.items()},
        shlex.join(words) + " --threshold=",
        influence(selector.estimator, SignalTable.join(tables)) if selector else {},
        mistakes[:SHOWN],
        *(_heldout_parts(*held) if held else ()),
    )
    with atomic_folder(target, _REPORT) as draft:
        (draft / "metrics.json").write_text(json.dumps(metrics, indent=1, allow_nan=False), "utf-8")
        write_report(report, draft)
    return metrics


def _read(
    pipeline: Pipeline, sources: Sequence[Data], reader: Reader, split_by: str | None
) -> dict[str, Dataset]:
    """Every file is read and checked before any is scored."""
    names = [Path(s).name if isinstance(s, str | PathLike) else "data" for s in sources]
    selector, datasets = pipeline.pipe._selector, dict[str, Dataset]()
    seen = selector.fitted_keys if selector else np.empty(0, dtype=np.uint64)
    for at, (name, source) in enumerate(zip(names, sources, strict=True)):
        if pipeline.task == "spans":
            key = require_selector(pipeline).header.settings["spans"]
            data = read_gold_spans(reader, source, key, split_by)
        else:
            data = read_labelled(reader, source, pipeline.task, split_by)
            if not datasets:
                adopt_labels(pipeline, data, reader.options.renames)
            gold_positions(pipeline, data)
            seen = np.union1d(seen, classifier_of(pipeline)._history.trained)
        if overlap := int(np.isin(data.keys, seen).sum()):
            warn(
                f"The pipeline was trained or fitted on {overlap} of the {len(data)} rows of "
                f"{data.name}, which flatters these figures. Evaluate on other rows."
            )
        if chosen := int((_chosen_on(pipeline, data) & ~np.isin(data.keys, seen)).sum()):
            warn(
                f"The threshold was chosen on {chosen} of the {len(data)} rows of {data.name}, "
                "which flatters the risk at it. Evaluate on other rows."
            )
        datasets[name if names.count(name) == 1 else f"{at + 1}: {data.name}"] = data
    return datasets


def _chosen_on(pipeline: Pipeline, data: Dataset) -> Array:
    """Which rows helped to place a threshold that is in force."""
    selector, cuts = pipeline.pipe._selector, pipeline.pipe._policy.cuts
    if selector is None or not any(cut.chosen_by in ("coverage", "max_risk") for cut in cuts):
        return np.zeros(len(data), dtype=bool)
    return np.isin(data.keys, selector.sample.keys)


def _certificates(pipeline: Pipeline, judged: Mapping[str, Judged]) -> list[dict[str, Any]]:
    """Each certificate against each file, and against all of them together."""
    point, checks = pipeline.pipe.operating_point, []
    cuts = {None: point["overall"], **point["by_label"]}
    sets = {name: [one] for name, one in judged.items()}
    sets |= {"all files together": list(judged.values())} if len(judged) > 1 else {}
    for name, parts in sets.items():
        outcomes = Outcomes.join([one.outcomes for one in parts])
        predicted = np.concatenate([one.facets["labels"] for one in parts])
        keys = np.concatenate([one.data.keys for one in parts])
        chosen = np.concatenate([_chosen_on(pipeline, one.data) for one in parts])
        same_rows = len(np.unique(keys[chosen])) > len(np.unique(keys)) / 2
        for label, cut in cuts.items():
            if cut["certified"]:
                covered = outcomes.answered & (True if label is None else predicted == label)
                correct = outcomes.correct[covered]
                checks.append(check_certificate(cut, label, name, correct, same_rows=same_rows))
    for check in checks:
        if check["status"] == CONTRADICTED:
            warn(check["message"])
    return checks


def _column(datasets: Sequence[Dataset], column: str, reader: Reader) -> list[Array]:
    """Each row's value. A file without the column is fine if another has it."""
    names = dict.fromkeys(name for data in datasets for ex in data.examples for name in ex.fields)
    found = Columns(datasets[0].name, list(names), reader.options).find(column, "--report-by")
    cells = [[cell(example.fields, found) for example in data.examples] for data in datasets]
    values = [["(none)" if x in (None, "") else str(x).strip() for x in own] for own in cells]
    if (count := len({value for own in values for value in own})) > _MOST_VALUES:
        raise SelectiveError(
            f"--report-by {column} has {count:,} values, and the limit is {_MOST_VALUES:,}. "
            "Choose a column that names a domain or a source."
        )
    return [np.array(own, dtype=object) for own in values]


def _check_annotations(pipeline: Pipeline, table: SignalTable, name: str) -> None:
    if pipeline.task == "spans":
        raise SelectiveError("--annotations adds training dynamics, which spans do not have.")
    if table.header.fingerprint != require_selector(pipeline).header.fingerprint:
        raise SelectiveError(
            f"{name}, line 1: these annotations were made by another model than that of "
            f"{pipeline.source}. Give the file that it was fitted on."
        )


def _metrics(
    pipeline: Pipeline, judged: Mapping[str, Judged], columns: Mapping[str, list[Array]]
) -> dict[str, Any]:
    parts, selector = list(judged.values()), pipeline.pipe._selector
    pooled, baseline = (
        Outcomes.join([one.outcomes for one in parts]),
        baseline_method(pipeline.task),
    )
    labels = parts[0].table.header.labels
    counts = [one.gold_counts for one in parts if one.gold_counts is not None]
    gold = np.concatenate(counts) if counts else None

    def entry(outcomes: Outcomes, golds: Array | None, draws: int | None = None) -> dict[str, Any]:
        summary = summarise(outcomes, baseline, draws)
        if golds is not None:
            total = int(golds.sum())
            for name, found in (
                ("recall", outcomes.correct & outcomes.answered),
                ("recall_without_abstaining", outcomes.correct),
            ):
                summary[name] = int(found.sum()) / total if total else None
            summary["gold_spans"] = total
        return summary

    def breakdown(values: Array, golds: Mapping[str, Array]) -> dict[str, Any]:
        names = sorted({*values.tolist(), *golds} - {None})
        return {
            name: entry(pooled.take(values == name), golds.get(name), _BREAKDOWN_DRAWS)
            for name in names
        }

    def facet(name: str) -> Array:
        return np.concatenate([one.facets[name] for one in parts])

    files = {name: entry(one.outcomes, one.gold_counts) for name, one in judged.items()}
    by_label = {} if gold is None else dict(zip(labels, gold.T, strict=True))
    metrics = {
        "format_version": FORMAT_VERSION,
        "task": pipeline.task,
        "method": selector.method if selector else None,
        "baseline": baseline,
        "operating_point": pipeline.pipe.operating_point,
        "certificates": _certificates(pipeline, judged),
        "pooled": entry(pooled, gold) if len(files) > 1 else next(iter(files.values())),
        "files": files,
        "labels": breakdown(facet("labels"), by_label),
        "report_by": {},
    }
    for column, per_file in columns.items():
        by_row = np.concatenate(per_file)
        golds = {} if gold is None else {name: gold[by_row == name] for name in set(by_row)}
        values = np.concatenate([own[one.rows] for own, one in zip(per_file, parts, strict=True)])
        metrics["report_by"] = {column: breakdown(values, golds)}
    if gold is not None:
        annotators = facet("annotators")
        metrics["annotators"] = breakdown(annotators, dict.fromkeys(set(annotators), gold))
        metrics["unjudged"] = dict(sum((one.unjudged for one in parts), Counter[str]()))
    return metrics


def _heldout_parts(table: SignalTable, rows: Sequence[Mapping[str, Any]]) -> tuple[Any, Any]:
    hardness, texts = difficulty(table.gold_probs), texts_of_rows(rows)
    rejected = np.flatnonzero(table.gold_probs.max(axis=1) < _SUSPECT_BELOW)
    suspects = [
        Case(
            f"Held-out row {at + 1}",
            texts[at],
            rows[at]["predicted"],
            rows[at]["label"] or f"not {rows[at]['predicted']}",
            hardness[at],
        )
        for at in rejected[np.argsort(-hardness[rejected], kind="stable")[:SHOWN]]
        if not table.correct[at]
    ]
    return {
        "MaxProb": (table.maxprob, table.correct),
        "Difficulty": (hardness, table.correct),
    }, suspects
