"""Coarsen the scores of labelled rows, so that a saved score is no fingerprint of its text.

Whoever has a pipeline can run a guessed text through it. If the exact score were saved beside the
row's outcome, a match would confirm the guess and give away its label.
"""

import math

import numpy as np

from ..core.identity import digest
from ..core.numeric import Array

_LEAST_PER_BAND, _MOST_BANDS = 5, 100
_LOG_STEP = 0.1


def between(low: float, high: float, least_digits: int = 1) -> float:
    """Return a short decimal near the middle of [low, high), which gives away neither end."""
    digits = max(math.ceil(-math.log10((high - low) / 2)), least_digits)
    middle = round((low + high) / 2, digits)
    return middle if low <= middle < high else low


def band_edges(confidence: Array, groups: Array) -> Array:
    """Divide confidences into bands, each of which holds those of at least five unrelated rows.

    Returns the rising edges. A band has the confidences above one edge and up to the next.
    """
    values, value = np.unique(confidence, return_inverse=True)
    if not len(values):
        return np.array([0.0, 1.0])
    counts = np.cumsum(_groups_sharing(value, groups))
    size, edges, done = max(_LEAST_PER_BAND, counts[-1] // _MOST_BANDS), [], 0
    while counts[-1] - done >= 2 * size:
        last = int(np.searchsorted(counts, done + size))
        if counts[-1] - (done := counts[last]) >= size:
            edges.append(between(float(values[last]), float(values[last + 1])))
    lowest, highest = math.ceil(values[0] * 100) - 1, math.floor(values[-1] * 100) + 1
    return np.array([lowest / 100, *edges, min(highest / 100, 1.0)])


def rounded_up(confidence: Array, groups: Array) -> Array:
    """Replace each confidence by the upper edge of its band.

    A threshold at one of these values splits the rows exactly as it splits their true confidences.
    """
    edges = band_edges(confidence, groups)
    return np.asarray(edges[np.searchsorted(edges[1:-1], confidence) + 1])


def spread_evenly(confidence: Array, groups: Array) -> Array:
    """Replace the confidences of each band by evenly spaced ones, dealt out at random.

    Counts above any threshold stay about right. A value that five unrelated rows share stays.
    """
    edges = band_edges(confidence, groups)
    values, value = np.unique(confidence, return_inverse=True)
    # The seed is made of the exact scores, so the result repeats and nobody can undo the deal.
    random = np.random.default_rng(digest([values.tobytes().hex()]))
    bands = np.searchsorted(edges[1:-1], values)
    spread = values.copy()
    for band in np.unique(bands):
        inside = np.flatnonzero(bands == band)
        spaced = np.linspace(edges[band], edges[band + 1], len(inside) + 2)[1:-1]
        spread[inside] = random.permutation(spaced)
    is_common = _groups_sharing(value, groups) >= _LEAST_PER_BAND
    return np.asarray(np.where(is_common, values, spread)[value])


def _groups_sharing(value: Array, groups: Array) -> Array:
    """Count, for each number in `value`, the groups that have a row with it."""
    group, count = np.unique(groups, return_inverse=True)[1], max(len(groups), 1)
    return np.bincount(np.unique(value * count + group) // count)


def log_rounded_down(log_scores: Array) -> Array:
    """Round logarithms down to a tenth, so that a cut chosen on them lets at least as much pass."""
    return np.asarray(np.floor(log_scores / _LOG_STEP) * _LOG_STEP)
