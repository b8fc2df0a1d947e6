"""Running a pipeline on labelled rows, to get their signals and whether it was right."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from spacy.util import minibatch

from ..core.errors import SelectiveError, listed, warn
from ..core.labels import LabelMap, match_labels
from ..core.numeric import Array
from ..core.progress import progress
from ..core.table import SignalTable
from ..data.examples import Dataset
from ..pipeline.cats import SelectiveCats
from ..pipeline.classifier import SelectiveClassifier
from ..pipeline.doc_component import Item
from .pipelines import Pipeline

CHUNK = 512
_TRIAL_ROWS = 200


@dataclass(frozen=True)
class Observed:
    table: SignalTable
    rows: Array
    """For each row of the table, its position in the data set."""


def classifier_of(pipeline: Pipeline) -> SelectiveClassifier | SelectiveCats:
    assert isinstance(pipeline.pipe, SelectiveClassifier | SelectiveCats)
    return pipeline.pipe


def items_of(pipeline: Pipeline, rows: Sequence[Sequence[str]]) -> list[Item]:
    """A Hugging Face classifier reads strings, so no Doc is made and no vocabulary grows."""
    pipe = classifier_of(pipeline)
    if isinstance(pipe, SelectiveClassifier):
        return [Item(row) for row in rows]
    return [pipe._item(doc) for doc in pipeline.docs(rows)]


def adopt_labels(pipeline: Pipeline, data: Dataset, renames: LabelMap) -> None:
    """Apply --label-map to the model. A component that writes cats is first asked what they are."""
    pipe = classifier_of(pipeline)
    if not pipe.labels:
        trial = [example.texts for example in data.examples if example.scorable][:8]
        pipe._observe(items_of(pipeline, trial), ())
    if not pipe.labels:
        raise SelectiveError(
            f"{pipeline.source} writes no doc.cats. For entities, add --spans ents. Otherwise "
            "give a pipeline with a textcat, or a Hugging Face classifier."
        )
    pipe._rename(renames)


def gold_positions(pipeline: Pipeline, data: Dataset) -> Array:
    """Each row's label among the model's. A label that it lacks is refused, with a proposal."""
    labels = classifier_of(pipeline).labels
    positions = match_labels(data.labels, labels)
    unknown = sorted(name for name, at in positions.items() if at is None)
    if unknown:
        line = next(example.line for example in data.examples if example.label in unknown)
        raise SelectiveError(
            f"{data.name}, {data.unit} {line}: the model has the labels {listed(labels)}, and not "
            f"{listed(unknown)}. {_proposal(pipeline, data, positions)}"
        )
    return np.array([positions[label] for label in data.labels], dtype=np.int64)


def observe(pipeline: Pipeline, data: Dataset, signals: Collection[str] | None) -> Observed:
    """Rows that cannot be scored, or that abstain as truncated, are not in the table."""
    pipe, gold = classifier_of(pipeline), gold_positions(pipeline, data)
    tables, kept = [], list[int]()
    with progress(f"Scoring {data.name}", len(data)) as advance:
        for chunk in minibatch(range(len(data)), size=CHUNK):
            seen = pipe._observe(
                items_of(pipeline, [data.examples[at].texts for at in chunk]), signals
            )
            usable = ~pipe._refused(seen)
            tables.append(seen.table.take(usable))
            scored = [at for at, fault in zip(chunk, seen.faults, strict=True) if fault is None]
            kept += np.array(scored, dtype=np.int64)[usable].tolist()
            advance(len(chunk))
    if not kept:
        raise SelectiveError(f"No row of {data.name} could be scored: all are empty or too long.")
    rows, table = np.array(kept), SignalTable.join(tables)
    table = replace(
        table,
        gold=gold[rows],
        correct=table.predicted == gold[rows],
        keys=data.keys[rows],
        groups=data.groups[rows],
    )
    _warn_if_permuted(table, data.name)
    return Observed(table, rows)


def _best_matching(counts: Array) -> tuple[list[tuple[int, int]], float]:
    """The one-to-one pairs of row and column with the most counts, and their share of all."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(counts, maximize=True)
    pairs = list(zip(rows.tolist(), columns.tolist(), strict=True))
    return pairs, float(counts[rows, columns].sum() / max(counts.sum(), 1))


def _proposal(pipeline: Pipeline, data: Dataset, positions: dict[str, int | None]) -> str:
    pipe = classifier_of(pipeline)
    unknown = sorted(name for name, at in positions.items() if at is None)
    free = [at for at in range(len(pipe.labels)) if at not in positions.values()]
    rows = [ex for ex in data.examples if ex.label in unknown and ex.scorable]
    if not rows or len(unknown) > len(free):
        return f"Correct it, or rename it with --label-map {shlex.quote(unknown[0] + '=NAME')}."
    rows = rows[:: -(-len(rows) // max(_TRIAL_ROWS, 5 * len(unknown)))]
    seen = pipe._observe(items_of(pipeline, [example.texts for example in rows]), ())
    gold = [
        unknown.index(ex.label) for ex, fault in zip(rows, seen.faults, strict=True) if not fault
    ]
    counts = np.zeros((len(unknown), len(pipe.labels)))
    np.add.at(counts, (np.array(gold, dtype=np.int64), seen.table.predicted), 1)
    pairs = [(row, free[column]) for row, column in _best_matching(counts[:, free])[0]]
    agreement = sum(counts[pair] for pair in pairs) / max(len(gold), 1)
    flags = []
    for row, column in pairs:  # Whichever side has a real name keeps it.
        own, model = unknown[row], pipe.labels[column]
        flags.append(f"{own}={model}" if own.lstrip("-").isdigit() else f"{model}={own}")
    return (
        f"Labels are never matched by position. On {len(gold)} rows, this fits best, with "
        f"{agreement:.0%} right: {' '.join(f'--label-map {shlex.quote(flag)}' for flag in flags)}"
    )


def _warn_if_permuted(table: SignalTable, name: str) -> None:
    labels, count = table.header.labels, len(table.header.labels)
    counts = np.zeros((count, count))
    np.add.at(counts, (table.predicted, table.gold), 1)
    accuracy = table.correct.mean()
    chance = counts.sum(axis=0) @ counts.sum(axis=1) / len(table) ** 2
    noise = np.sqrt(max(chance * (1 - chance), 1e-9) / len(table))
    pairs, best = _best_matching(counts)
    # With three labels, swapping two leaves the accuracy near chance, not below it.
    if accuracy < chance - 3 * noise or (best > accuracy + max(0.25, 4 * noise) and best > 0.6):
        moves = [f"model:{labels[a]}={labels[b]}" for a, b in pairs if a != b]
        if moves:
            warn(
                f"Accuracy on {name} is {accuracy:.0%}, where chance is {chance:.0%}. The labels "
                f"are probably permuted: it would be {best:.0%} with "
                + " ".join(f"--label-map {shlex.quote(move)}" for move in moves)
            )
