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
from ..core.table import Omissions, SignalTable
from ..data.examples import Dataset, rejected_rows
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
    unknown: Array
    """The positions of rejected rows that say nothing of what the model predicted."""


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
    """Each row's label among the model's, or -1 where only a wrong one is known.

    A label that the model lacks is refused, with a proposal.
    """
    labels = classifier_of(pipeline).labels
    data = data.among(labels)
    named = [example.label or example.rejected for example in data.examples]
    positions = match_labels(filter(None, named), labels)
    unknown = sorted(name for name, at in positions.items() if at is None)
    if unknown:
        line = data.examples[next(at for at, name in enumerate(named) if name in unknown)].line
        raise SelectiveError(
            f"{data.name}, {data.unit} {line}: the model has the labels {listed(labels)}, and not "
            f"{listed(unknown)}. {_proposal(pipeline, data, positions)}"
        )
    return np.array([positions.get(label, -1) for label in data.labels], dtype=np.int64)


def observe(pipeline: Pipeline, data: Dataset, signals: Collection[str] | None) -> Observed:
    """Rows that cannot be scored or judged, or that abstain as truncated, are not in the table."""
    gold = gold_positions(pipeline, data)
    table, rows = _predict(pipeline, data, signals)
    if not len(rows):
        raise SelectiveError(f"No row of {data.name} could be scored: all are empty or too long.")
    judged = gold[rows] >= 0
    for at in np.flatnonzero(~judged):
        predicted = table.header.labels[table.predicted[at]]
        judged[at] = data.examples[rows[at]].gold.confirms(predicted) is not None
    unknown, rows = rows[~judged], rows[judged]
    bias = rejected_rows(data.name, len(unknown))
    if not len(rows):
        raise SelectiveError(f"No row can be judged: {bias}")
    if bias:
        warn(f"{data.name}: {len(unknown)} rejected rows with no known gold label are skipped.")
    table = replace(
        table.take(judged),
        gold=gold[rows],
        correct=table.predicted[judged] == gold[rows],
        keys=data.keys[rows],
        groups=data.groups[rows],
        omissions=data.omissions + Omissions(bias=bias),
    )
    if (table.gold >= 0).all():
        _warn_if_permuted(table, data.name)
    return Observed(table, rows, unknown)


def _predict(
    pipeline: Pipeline, data: Dataset, signals: Collection[str] | None
) -> tuple[SignalTable, Array]:
    """The table of the rows that could be answered, and their positions."""
    pipe, tables, kept = classifier_of(pipeline), [], list[int]()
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
    return SignalTable.join(tables), np.array(kept, dtype=np.int64)


def repeated_mistakes(left_out: SignalTable) -> Omissions:
    """Of rows that a model learnt from: traffic that repeats a text also repeats its mistake."""
    wrong = left_out.keys[~left_out.correct]
    return Omissions(unsure=len(wrong) - len(np.unique(wrong)))


def repeated_training_mistakes(pipeline: Pipeline, trained: Dataset) -> Omissions:
    """The same for rows that have not been scored. Only texts that repeat need to be."""
    keys, counts = np.unique(trained.keys, return_counts=True)
    repeated = trained.take(np.isin(trained.keys, keys[counts > 1]))
    if not len(repeated):
        return Omissions()
    table, rows = _predict(pipeline, repeated, ())
    correct = table.predicted == gold_positions(pipeline, repeated)[rows]
    return repeated_mistakes(replace(table, correct=correct, keys=repeated.keys[rows]))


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
