"""Make up texts near real ones. A teacher's answers to them show a student where labels end."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..core.numeric import Array

_PIECE = re.compile(r"[^\s\u0e00-\u9fff]+\s*|\S\s*")
"""A word with the space after it, or one character of a script that has no spaces."""
_NOISE, _NEAR_LABELS = 0.15, 4


def variants_of(texts: Sequence[str], chances: Array, count: int, seed: int) -> list[str]:
    """Return `count` made-up texts, given the (n, labels) probabilities of the real `texts`.

    Half are a text with some words dropped or replaced. The others begin like one text, and end
    like another that has one of its likeliest labels.
    """
    rng, pieces = random.Random(seed), [_PIECE.findall(f"{text} ") for text in texts]
    by_label = defaultdict(list)
    for label, row in zip(chances.argmax(axis=1).tolist(), pieces, strict=True):
        by_label[label].append(row)
    near = np.argsort(-chances, axis=1)[:, :_NEAR_LABELS].tolist()

    def noisy(row: int) -> list[str]:
        kept = [piece for piece in pieces[row] if rng.random() > _NOISE] or pieces[row]
        return [x if rng.random() > _NOISE else rng.choice(rng.choice(pieces)) for x in kept]

    def spliced(row: int) -> list[str]:
        start, end = pieces[row], rng.choice(by_label[rng.choice(near[row])] or pieces)
        share = rng.uniform(0.3, 0.8)
        return start[: max(int(share * len(start)), 1)] + end[int(share * len(end)) :]

    made = ((noisy if n % 2 else spliced)(n // 2 % len(texts)) for n in range(count))
    return ["".join(row).strip() for row in made]
