"""Evaluate a judge on labelled files: the metrics, their breakdowns, and checks of certificates."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..calibration.contributions import LOGITS
from ..calibration.influence import influence
from ..calibration.targets import difficulty
from ..core.errors import SelectiveError, warn
from ..core.numeric import Array
from ..core.table import SignalTable
from ..datasets.annotations import texts_of_rows
from ..datasets.audits import as_sample, review_counts, without_uncertain
from ..datasets.dataset import Dataset, join_datasets
from ..io.columns import Columns, value_in
from ..io.options import ReadOptions
from ..promises.checking import Check, Trials, check
from ..reporting.evaluation import (
    Breakdown,
    Confusion,
    Evaluation,
    FileMetrics,
    LeftForPeople,
    Report,
)
from ..reporting.kinds import FACETS
from ..reporting.summary import Case, Outcomes, Summary, summarise
from ..tasks.measures import row_name
from .explanation import by_topic
from .judge import Judge
from .outcomes import SHOWN, Judged, judge_file

Annotations = tuple[SignalTable, Sequence[Mapping[str, Any]]]
_MOST_VALUES = 1000
_MOST_CONFUSIONS = 100
_LEAST_INFLUENCE = 0.0005
_BREAKDOWN_DRAWS = 200
_SUSPECT_BELOW = 0.25


def evaluate_files(
    judge: Judge,
    files: Mapping[str, Dataset],
    options: ReadOptions,
    report_by: str | None = None,
    annotations: Annotations | None = None,
) -> Report:
    """Score labelled files, given by name, and return all that `evaluate` reports of them.

    `report_by` names a column to break the metrics down by, and `options` are those that the files
    were read with. `annotations` are the pipeline's held-out rows, to find mislabelled ones among.
    """
    whole = as_sample(join_datasets(list(files.values())))
    files = _sampled(files, whole)
    _warn_of_seen_rows(judge, files.values())
    columns = {report_by: _column(list(files.values()), report_by, options)} if report_by else {}
    if bias := whole.omissions.bias:
        warn(f"These figures may not hold for new rows: {bias}")
    judged = {name: judge_file(judge, rows, name) for name, rows in files.items()}
    mistakes = [case for file in judged.values() for case in file.mistakes]
    heldout, suspects = _heldout(*annotations) if annotations else ({}, [])
    return Report(
        evaluation=_evaluation(judge, judged, columns, review_counts(whole, "measure")),
        outcomes={name: file.outcomes for name, file in judged.items()},
        influence=_influence(judge, [file.graded.table for file in judged.values()]),
        mistakes=sorted(mistakes, key=lambda case: -case.score)[:SHOWN],
        unfamiliar=[case for file in judged.values() for case in file.unfamiliar][:SHOWN],
        heldout=heldout,
        suspects=suspects,
        least_threshold=judge.task.rules.least_threshold,
    )


def _influence(judge: Judge, tables: Sequence[SignalTable]) -> dict[str, float]:
    """Return how far each kind of evidence moves the confidence, without those that do not."""
    if judge.selector is None:
        return {}
    estimator, table = judge.selector.estimator, SignalTable.join(tables)
    topics = by_topic(table.header, [*estimator.signals, *[LOGITS] * bool(len(table.logits))])
    changes = influence(estimator, table, topics)
    return {topic: change for topic, change in changes.items() if change >= _LEAST_INFLUENCE}


def _confusions(files: Sequence[Judged]) -> list[Confusion]:
    """Return the most frequent pairs of a gold label and the label that was predicted instead."""
    found = [entry for file in files for entry in file.confusions]
    counts = Counter((gold, predicted) for gold, predicted, _ in found)
    answered = Counter((gold, predicted) for gold, predicted, is_answered in found if is_answered)
    order = sorted(counts, key=lambda pair: (-counts[pair], -answered[pair], pair))
    return [Confusion(*pair, counts[pair], answered[pair]) for pair in order[:_MOST_CONFUSIONS]]


def _sampled(datasets: Mapping[str, Dataset], whole: Dataset) -> dict[str, Dataset]:
    """Return each file without its uncertain rows, and without tasks that a later file repeats."""
    kept, found = set(map(id, whole.examples)), {}
    for name, data in datasets.items():
        data = without_uncertain(data)
        if len(sample := data.take(np.array([id(row) in kept for row in data.examples]))):
            found[name] = sample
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
    for name, files in sets.items() if (certificates := judge.policy.certificates) else ():
        keys = np.concatenate([one.data.keys for one in files])
        chosen = np.concatenate([_chosen_on(judge, one.data) for one in files])
        same_rows = len(np.unique(keys[chosen])) > len(np.unique(keys)) / 2
        for certificate in certificates:
            rule = certificate.promise.rule
            if trials := [one.trials[rule] for one in files if rule in one.trials]:
                checks.append(check(certificate, Trials.join(trials), name, same_rows=same_rows))
    for found in checks:
        if found.status == "contradicted":
            warn(found.message)
    return checks


def _column(datasets: Sequence[Dataset], column: str, options: ReadOptions) -> list[Array]:
    """Return the column's values in each file. A file may lack it if another has it."""
    rows = [example for data in datasets for example in data.examples]
    found = Columns.of(datasets[0].name, rows, options).find(column, "--report-by")
    cells = [[value_in(example, found) for example in data.examples] for data in datasets]
    values = [["(none)" if x in (None, "") else str(x).strip() for x in file] for file in cells]
    if (count := len({value for file in values for value in file})) > _MOST_VALUES:
        raise SelectiveError(
            f"--report-by {column} has {count:,} values, and the limit is {_MOST_VALUES:,}. "
            "Choose a column that names a domain or a source."
        )
    return [np.array(file, dtype=object) for file in values]


def _evaluation(
    judge: Judge,
    judged: Mapping[str, Judged],
    columns: Mapping[str, list[Array]],
    review: Mapping[str, Mapping[str, int]],
) -> Evaluation:
    every = list(judged.values())
    outcomes = Outcomes.join([file.outcomes for file in every])
    counts = [file.graded.gold_counts for file in every if file.graded.gold_counts is not None]
    gold = np.concatenate(counts) if counts else None

    def breakdown(values: Array, golds: Mapping[str, Array | None]) -> Breakdown:
        return {
            name: summarise(outcomes.take(values == name), golds.get(name), _BREAKDOWN_DRAWS)
            for name in sorted({*values.tolist(), *golds} - {None})
        }

    def by_column(cells: list[Array]) -> Breakdown:
        by_row = np.concatenate(cells)
        values = np.concatenate([x[file.rows] for x, file in zip(cells, every, strict=True)])
        return breakdown(values, {} if gold is None else {x: gold[by_row == x] for x in {*by_row}})

    facets = {key: np.concatenate([file.facets[key] for file in every]) for key in every[0].facets}
    names = every[0].graded.table.header.labels
    golds = {} if gold is None else dict(zip(names, gold.T, strict=True))
    labels = breakdown(facets.pop("labels"), golds)
    files = {
        name: FileMetrics(
            summarise(x.outcomes, x.graded.gold_counts),
            x.graded.table.omissions.truncated,
            x.left,
            x.figures,
        )
        for name, x in judged.items()
    }
    pooled, *others = files.values()
    if others:
        left = LeftForPeople(sum(x.left.rows for x in every), sum(x.left.of for x in every))
        truncated = sum(x.truncated for x in files.values())
        pooled = FileMetrics(summarise(outcomes, gold), truncated, left)
    return Evaluation(
        task=judge.task.measures.title,
        words=judge.task.words,
        method=judge.selector.method if judge.selector else None,
        baseline=judge.task.methods[0],
        answers_truncated=any(file.graded.table.omissions.answers_truncated for file in every),
        policy=judge.policy,
        checks=_checks(judge, judged),
        pooled=pooled,
        files=files,
        labels=dict(sorted(labels.items(), key=lambda entry: _worst_first(entry[1]))),
        confusions=_confusions(every),
        report_by={column: by_column(cells) for column, cells in columns.items()},
        facets={FACETS[k]: breakdown(v, dict.fromkeys({*v}, gold)) for k, v in facets.items()},
        unjudged=dict(sum((file.graded.unjudged for file in every), Counter[str]())),
        review=review,
    )


def _worst_first(summary: Summary) -> tuple[float, float]:
    """Return a sort key: by F1 and then size if there is a recall, or else by the error rates."""
    if summary.recall is None:
        return -(summary.risk or 0), summary.accuracy or 0
    if summary.risk is None and summary.recall.answered is None:
        return 2, 0
    precision, recall = summary.precision or 0, summary.recall.answered or 0
    return 2 * precision * recall / (precision + recall or 1), -summary.rows


def _heldout(
    table: SignalTable, rows: Sequence[Mapping[str, Any]]
) -> tuple[dict[str, tuple[Array, Array]], list[Case]]:
    """Return the series to plot of annotated rows, and those whose gold label no epoch favoured."""
    hardness, texts = difficulty(table.gold_probs), texts_of_rows(rows)
    rejected = np.flatnonzero(table.gold_probs.max(axis=1) < _SUSPECT_BELOW)
    suspects = [
        Case(
            texts[row],
            rows[row]["predicted"],
            rows[row]["label"] or f"not {rows[row]['predicted']}",
            row_name(rows[row], f"held-out row {row + 1}"),
            hardness[row],
        )
        for row in rejected[np.argsort(-hardness[rejected], kind="stable")[:SHOWN]]
        if not table.correct[row]
    ]
    series = {
        "The model's own score": (table.maxprob, table.correct),
        "Difficulty": (hardness, table.correct),
    }
    return series, suspects
