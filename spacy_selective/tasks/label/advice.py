"""Advice where the gold labels and the model's do not seem to belong together."""

import shlex
from collections.abc import Mapping, Sequence

import numpy as np

from ...core.errors import listed, warn
from ...core.labels import label_key
from ...core.numeric import Array
from ...core.table import SignalTable
from ...datasets.dataset import Dataset
from ...datasets.tag_examples import split_tags
from ...sources.classifier import entailment_among
from ..gold import Predict

_TRIAL_ROWS = 200


def _best_matching(counts: Array) -> tuple[list[tuple[int, int]], float]:
    """Return the one-to-one pairs of row and column with the most counts, and their share."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(counts, maximize=True)
    pairs = list(zip(rows.tolist(), columns.tolist(), strict=True))
    return pairs, float(counts[rows, columns].sum() / max(counts.sum(), 1))


def other_kind_of_model(labels: Sequence[str], unknown: Sequence[str], inputs: str) -> str | None:
    """Return advice if no renaming of `labels` would fit the `unknown` gold ones, or None."""
    known = set(map(label_key, labels))
    for name in unknown:
        if len(parts := split_tags(name)) > 1 and known.issuperset(map(label_key, parts)):
            return (
                f"{listed([name])} is several labels, and this model gives one. Tags need a "
                "multi-label model, which `train --multi-label` makes."
            )
    if inputs == "text" and entailment_among(labels) is not None:
        return (
            f"the model is for NLI pairs, and these are single texts with the labels "
            f'{listed(unknown, 5)}. To classify them with it, pass --zero-shot "This text is about '
            '{}."'
        )
    return None


def proposal(
    labels: Sequence[str], data: Dataset, positions: Mapping[str, int | None], predict: Predict
) -> str:
    """Return advice with the `--label-map` that fits a few rows of `data` best.

    `positions` has each gold label's position among the model's `labels`, or None if it has none.
    """
    unknown = sorted(name for name, n in positions.items() if n is None)
    free = [n for n in range(len(labels)) if n not in positions.values()]
    rows = [ex for ex in data.examples if ex.label in unknown and ex.scorable]
    if not rows or len(unknown) > len(free):
        return f"Correct it, or rename it with --label-map {shlex.quote(unknown[0] + '=NAME')}."
    rows = rows[:: -(-len(rows) // max(_TRIAL_ROWS, 5 * len(unknown)))]
    table = predict([example.texts for example in rows]).table
    gold = [unknown.index(rows[n].label) for n in table.rows]
    counts = np.zeros((len(unknown), len(labels)))
    np.add.at(counts, (np.array(gold, dtype=np.int64), table.predicted), 1)
    pairs = [(row, free[column]) for row, column in _best_matching(counts[:, free])[0]]
    agreement = sum(counts[pair] for pair in pairs) / max(len(gold), 1)
    flags = []
    for row, column in pairs:  # Whichever side has a real name keeps it.
        gold_name, model = unknown[row], labels[column]
        flags.append(
            f"{gold_name}={model}" if gold_name.lstrip("-").isdigit() else f"{model}={gold_name}"
        )
    return (
        f"Pair the names that mean the same label. On {len(gold)} rows, this fits best, with "
        f"{agreement:.0%} right: {' '.join(f'--label-map {shlex.quote(flag)}' for flag in flags)}"
    )


def warn_if_permuted(table: SignalTable, name: str) -> None:
    """Warn if the graded `table` of the file `name` looks as if its labels were swapped."""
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
