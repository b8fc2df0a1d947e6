"""Recognise a model by its answers to a few fixed texts, since its weights cannot be hashed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...core.numeric import Array
from ...core.stored import Stored
from ..annotator import Answer
from ..fixed_texts import TEXTS
from .prompt import Wording
from .styles import Style

Output = tuple[tuple[int, float], ...]
"""The position and probability of each label that has any."""
NO_LABEL: Output = ((-1, 1.0),)
Run = tuple[Output, ...]
"""One output for each of the `trial_rows`."""

STORED_RUNS, _RUNS_TO_CONFIRM = 3, 6
_FIXED, _MOST_DESCRIBED = (0, 1, 2, 3, 6, 7, 8, 9, 12, 23), 4
_ROUNDING = 0.02
"""A mean L1 distance between outputs that other hardware or another batch can cause."""
_CHANCE, _PERMUTATIONS = 5e-4, 40_000


@dataclass(frozen=True)
class Witness(Stored):
    """What a model answered when it was first met. It holds nothing of the user's rows."""

    kind = "llm_witness"
    style: Style
    names: tuple[str, ...]
    """What the server called the model."""
    runs: tuple[Run, ...]


def trial_rows(wording: Wording) -> list[tuple[str, ...]]:
    """Return the rows to recognise a model by: a few of the labels' own words, and fixed texts.

    Saved pipelines hold the answers by position, so these rows must stay as they are.
    """
    named = zip(wording.labels[:_MOST_DESCRIBED], wording.descriptions, strict=False)
    texts = [*(text or label for label, text in named), *(TEXTS[n] for n in _FIXED)]
    if wording.inputs != "pair":
        return [(text,) for text in texts]
    return [
        (text, texts[n - 1] if n % 2 else text[len(text) // 4 :]) for n, text in enumerate(texts)
    ]


def output_of(answer: Answer | None) -> Output:
    """Return what a witness keeps of an answer."""
    if answer is None:
        return NO_LABEL
    rounded = enumerate(answer.probabilities.round(3).tolist())
    return tuple((position, value) for position, value in rounded if value > 0.001)


def answers_differ(stored: Sequence[Run], runs: Callable[[int], Sequence[Run]]) -> bool:
    """Return True if the live model answers otherwise than `stored`, by more than its own noise.

    `runs` gives that many runs of the live model. One clears a model as a rule. A suspect is run
    again, and a permutation test then takes noise for a change less than once in 2,000 times.
    """
    count = len(stored)
    distances = _distances([*stored, *runs(1)]).mean(axis=0)
    noise = distances[:count, :count].sum() / (count * (count - 1))
    if distances[count, :count].mean() <= 1.25 * noise + _ROUNDING:
        return False
    distances = _distances([*stored, *runs(_RUNS_TO_CONFIRM)])
    splits = combinations(range(total := distances.shape[1]), count)  # The true one comes first.
    is_stored = np.array([np.isin(np.arange(total), split) for split in splits])
    energies = np.column_stack([_energy(distances, mask) for mask in is_stored])
    # Each request is drawn on its own, so each text's runs are permuted apart from the others'.
    drawn = np.random.default_rng(0).integers(len(is_stored), size=(len(energies), _PERMUTATIONS))
    by_chance, found = (
        np.take_along_axis(energies, drawn, axis=1).mean(axis=0),
        energies[:, 0].mean(),
    )
    return bool(found > 2 * _ROUNDING and np.mean(by_chance >= found - 1e-9) < _CHANCE)


def _distances(runs: Sequence[Run]) -> Array:
    """Return the L1 distances between the outputs of each text, as (texts, runs, runs)."""

    def distance(a: dict[int, float], b: dict[int, float]) -> float:
        return sum(abs(a.get(position, 0) - b.get(position, 0)) for position in {*a, *b})

    by_text = ([*map(dict, outputs)] for outputs in zip(*runs, strict=True))
    return np.array([[[distance(a, b) for b in outputs] for a in outputs] for outputs in by_text])


def _energy(distances: Array, is_stored: Array) -> Array:
    """Return each text's energy distance between the runs in the mask `is_stored` and the rest."""
    energy = 2 * distances[:, is_stored][:, :, ~is_stored].mean(axis=(1, 2))
    for side in (is_stored, ~is_stored):
        energy -= distances[:, side][:, :, side].sum(axis=(1, 2)) / (side.sum() * (side.sum() - 1))
    return np.asarray(energy)
