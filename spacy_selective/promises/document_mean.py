"""The test that a cut misses, on average, no more than a stated share of each document's items.

It is Gaffke's test for the mean of a bounded variable (Gaffke 2005), which Vlassis and Thomas
(2026) proved valid for any distribution. With one item in each document it is the binomial test.
"""

import bisect

import numpy as np

from ..core.identity import ranks_within
from ..core.numeric import Array
from .held_out import NEVER

_MOST_ITEMS = 8
"""A document's share of misses is taken from this many random items. More gain next to nothing,
and a rare count would tell whoever has the pipeline which saved scores are from one document."""


def places(scores: Array, documents: Array, seed: int) -> Array:
    """Return (n, 2): how many items were drawn from each item's document, and its rank among them.

    The lowest score has the rank 1. An item that was not drawn gets two zeros.
    """
    order = np.random.default_rng(seed).permutation(len(scores))
    drawn = np.flatnonzero(ranks_within(documents, order) < _MOST_ITEMS)
    _, document, sizes = np.unique(documents[drawn], return_inverse=True, return_counts=True)
    found = np.zeros((len(scores), 2), dtype=np.uint8)
    found[drawn] = np.c_[sizes[document], 1 + ranks_within(document, scores[drawn])]
    return found


def p_value(shares: Array, counts: Array, bound: float) -> float:
    """Return a p-value for "the mean share is above `bound`", given `counts` of these `shares`.

    That is the chance that the shares, and one more of 1, average above `bound` under uniformly
    random weights. Such weights are exponential variables over their sum, so the chance follows
    from a characteristic function.
    """
    from scipy.integrate import quad  # Serving needs no scipy.

    excess, counts = np.r_[shares, 1] - bound, np.r_[counts, 1]
    excess /= np.sqrt(counts @ excess**2)
    if abs(deviations := counts @ excess) > 15:  # The integrand would swing too fast to follow.
        return float(deviations > 0)
    area = quad(
        lambda t: np.exp(-counts @ np.log(1 - 1j * excess * t)).imag / t, 0, np.inf, limit=200
    )
    return float(0.5 + area[0] / np.pi)


def highest_mean_cut(scores: Array, place: Array, unsure: int, bound: float, delta: float) -> float:
    """Return the highest of `scores` at which the test passes, or `NEVER` if there is none.

    `place` comes from `places`. `unsure` further documents count as wholly missed.
    """
    sizes, misses = np.indices((_MOST_ITEMS + 1, _MOST_ITEMS + 1))

    def fails(cut: float) -> bool:
        at_least = np.zeros((_MOST_ITEMS + 1, _MOST_ITEMS + 2))  # Documents by size and misses.
        np.add.at(at_least, tuple(place[(scores < cut) & (place[:, 1] > 0)].T), 1)
        np.add.at(at_least[:, 0], place[place[:, 1] == 1, 0], 1)
        counts = -np.diff(at_least, axis=1)
        counts[1, 1] += unsure
        return p_value(misses[counts > 0] / sizes[counts > 0], counts[counts > 0], bound) > delta

    cuts = np.unique(scores).tolist()
    passed = bisect.bisect_left(cuts, True, key=fails)
    return cuts[passed - 1] if passed else NEVER
