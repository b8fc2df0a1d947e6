"""Give every labelled row the probability that its label is wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core import limits
from ..core.errors import SelectiveError
from ..core.identity import exact_keys
from ..core.numeric import Array
from .kind import GoldKind, OutOfFold, Verdicts
from .noise import HARD
from .scoring import Rows

_LEAST_ROWS = 20
_DOUBTED, _HABIT_ROWS, _HABIT_SHARE = 0.05, 3, 0.03
"""A habit is so many rows above this suspicion, and this share of a label, with one wrong label."""
_LEAST_AGREED = 0.7
_ROUGH = 0.1
"""The relative error of the estimate that comes from the noise model being only a model."""
_BLUR = 0.25
"""This share of the rows that are hard, beyond the usual, could as well be wrong labels."""


@dataclass(frozen=True)
class Suspicions:
    """How likely each row's label is to be wrong, and how many are."""

    wrong: Array
    """(n,) probabilities."""
    suggested: Array
    """The gold that the other rows suggest for each, in the form of `Dataset.targets`."""
    interval: tuple[float, float]
    """The likely range of the number of wrong labels, whose estimate is the sum of `wrong`."""


def check_size(rows: Rows, name: str) -> None:
    """Raise SelectiveError if the `rows` of the file `name` are too few or too many to search."""
    if (count := len(np.unique(exact_keys(rows.texts)))) < _LEAST_ROWS:
        raise SelectiveError(
            f"{name} has {count} different texts with a label. Each row is judged by the others, "
            f"which takes at least {_LEAST_ROWS}."
        )
    if len(np.unique(rows.groups)) < 2:
        raise SelectiveError(
            f"All rows of {name} are related, so none can be judged by the others. Give a "
            "--split-by column with more values."
        )
    if count * len(rows.labels) > limits.SUSPECT_SCORES:
        raise SelectiveError(
            f"{name} has {count:,} texts and {len(rows.labels):,} labels, and the limit is "
            f"{limits.SUSPECT_SCORES:,} for their product. Split the file, and search each part."
        )


def search(
    kind: GoldKind,
    rows: Rows,
    score: Callable[[Rows], OutOfFold],
    seed: int,
    checked: tuple[Array, Array] | None = None,
) -> Suspicions:
    """Judge the gold of `rows`. `score` gives the out-of-fold scores of the distinct ones.

    `checked` has a mask of the rows that a reviewer has answered for, which count as right, and
    the gold of all rows before that. The rate of mistakes is learnt from that older gold, since
    the reviewer has removed just those that show most clearly.
    """
    is_checked, before = checked or (np.zeros(len(rows.gold), dtype=bool), rows.gold)
    keys = exact_keys(rows.texts)
    # A row that was pasted twice is no second opinion.
    firsts: dict[tuple[int, bytes], int] = {}
    first = [firsts.setdefault((keys[n], gold.tobytes()), n) for n, gold in enumerate(rows.gold)]
    kept, places, copies = np.unique(first, return_inverse=True, return_counts=True)
    texts = [rows.texts[row] for row in kept]
    found = score(Rows(texts, rows.gold[kept], rows.groups[kept], rows.labels))
    verdicts = kind.verdicts(found, before[kept], seed)
    if found.again and (is_habit := _habits(verdicts, before[kept])).any():
        verdicts = kind.verdicts(found.again(~is_habit | is_checked[kept]), before[kept], seed)
    _settle_conflicts(verdicts, keys[kept], rows.gold[kept], copies)
    verdicts.wrong[:, is_checked[kept]] = 0
    verdicts.suggested[is_checked[kept]] = rows.gold[kept][is_checked[kept]]
    wrong, totals = verdicts.wrong.mean(axis=0), verdicts.wrong @ copies
    variance = totals.var() + (wrong * (1 - wrong)) @ copies**2 + (_ROUGH * totals.mean()) ** 2
    hardness = 1 - verdicts.support.mean() - wrong.mean()
    spread = 2 * np.sqrt(variance + (_BLUR * max(hardness - HARD, 0) * len(keys)) ** 2)
    low, high = np.clip([totals.mean() - spread, totals.mean() + spread], 0, len(keys)).tolist()
    return Suspicions(wrong[places], verdicts.suggested[places], (low, high))


def _habits(verdicts: Verdicts, gold: Array) -> Array:
    """Return a mask of the doubted rows that repeat one confusion, or of none if those are few.

    The classifiers learn such a habit from them, and then excuse it, so they are trained again
    without those rows. That needs classifiers that are mostly right. Scattered mistakes teach them
    nothing, and there a second pass would only lose the hard rows.
    """
    pairs = [(a.tobytes(), b.tobytes()) for a, b in zip(verdicts.suggested, gold, strict=True)]
    differs = np.array([suggested != given for suggested, given in pairs])
    is_doubted = differs & (verdicts.wrong.mean(axis=0) > _DOUBTED)
    sizes = Counter(suggested for suggested, _ in pairs)
    counts = Counter(pair for pair, doubted in zip(pairs, is_doubted, strict=True) if doubted)
    repeats = [counts[pair] >= max(_HABIT_ROWS, _HABIT_SHARE * sizes[pair[0]]) for pair in pairs]
    is_habit = is_doubted & repeats
    is_worth_it = 2 * is_habit.sum() > is_doubted.sum() and 1 - differs.mean() >= _LEAST_AGREED
    return np.asarray(is_habit & is_worth_it)


def _settle_conflicts(verdicts: Verdicts, keys: Array, gold: Array, copies: Array) -> None:
    """Raise the suspicion of rows that have one text and different gold, as only one is right."""
    same_text = defaultdict(list)
    for row, key in enumerate(keys.tolist()):
        same_text[key].append(row)
    for rows in (np.array(rows) for rows in same_text.values() if len(rows) > 1):
        said = gold[rows].reshape(len(rows), 1, -1)
        # A tag that one of the two rows leaves unknown is no conflict.
        differs = ((said != said[:, 0]) & (said >= 0) & (said[:, 0] >= 0)).any(axis=2)
        support = verdicts.support[rows].clip(1e-12) * copies[rows]
        lost = differs @ support / (differs @ support + support)
        verdicts.wrong[:, rows] = np.maximum(verdicts.wrong[:, rows], lost)
        verdicts.suggested[rows[lost > 0.5]] = gold[rows[support.argmax()]]
