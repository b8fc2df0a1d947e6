"""Use the cosine as a first stage: find the similarity under which pairs are not worth judging."""

import math
from collections.abc import Sequence

import numpy as np

from ..core.numeric import Array
from ..core.progress import chunks_of, progress
from ..promises.order_statistic import order_statistic
from .pairing import Pairing
from .vectors import VectorFile

_KEPT_MATCHES, _CHANCE = 0.99, 0.5
"""The floor is the median estimate of the similarity that 99% of the matches reach."""
_MATCHES, _LEAST_MATCHES = 300, 150
_LEAST_PAIRS, _MOST_SAMPLED = 5000, 0.1
_BLOCK = 2**14


def similarities(vectors: VectorFile, pairs: Array) -> Array:
    """Return the cosine of each of the (n, 2) `pairs` of rows in `vectors`."""
    blocks = (vectors[pairs[start : start + _BLOCK]] for start in range(0, len(pairs), _BLOCK))
    return np.concatenate([np.empty(0), *((x[:, 0] * x[:, 1]).sum(axis=1) for x in blocks)])


def sampled_floor(
    pairing: Pairing, texts: Sequence[str], vectors: VectorFile, pairs: Array, cosines: Array
) -> float:
    """Judge random `pairs` of `texts`, and return the floor that loses about one match in 100.

    Returns 0, which is no floor, if a tenth of the pairs has too few matches to tell.
    """
    if len(pairs) < _LEAST_PAIRS:
        return 0.0
    size, found = int(_MOST_SAMPLED * len(pairs)), list[float]()
    sample = np.random.default_rng(0).choice(len(pairs), size, replace=False)

    def texts_at(number: int) -> tuple[str, ...]:
        return tuple(texts[side] for side in pairs[number])

    with progress("Trying a sample", None) as advance:
        for chunk in chunks_of(sample, texts_at):
            records = pairing.records([*map(texts_at, chunk)], vectors[pairs[chunk]])
            found += cosines[chunk][[*map(pairing.accepts, records)]].tolist()
            advance(len(chunk))
            if len(found) >= _MATCHES:
                break
    if len(found) < _LEAST_MATCHES:
        return 0.0
    return max(math.floor(100 * order_statistic(np.array(found), _KEPT_MATCHES, _CHANCE)) / 100, 0)
