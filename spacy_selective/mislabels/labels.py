"""Wrong labels where each row has one."""

from collections.abc import Sequence

import numpy as np

from ..core.identity import ranks_within
from ..core.labels import NO_LABEL_FITS
from ..core.numeric import Array, label_log_odds
from ..core.table import SignalTable
from ..tasks.questions import OneLabel, Question
from ..training.objectives import objective_for
from .features import MOST_NEIGHBOURS, Features, cosines, linear_scores
from .kind import Claims, GoldKind, OutOfFold, Verdicts, unlearnt_share
from .noise import Answers, NoiseModel

_NEAREST, _MOST_FITTED = 3, 10_000
_RIVALS, _BLOCKS = 10, 6
"""The likeliest labels are candidates one by one, and the rest in this many blocks."""
_REACH = 2.0
"""A mistake goes e times less often to a label that is this many places further in similarity."""
_ALIKE = 0.2
"""The share of a label's unlearnt texts that look like those of a similar label."""
_APART = 0.1
"""The scale of each classifier's own score, beside their mean."""
_RARE = 0.01
"""Habits are scaled to the mean rate of mistakes, or to this if that is lower."""


class LabelKind(GoldKind):
    """A mistake gives a row any other label, a similar one, or the same wrong one as others got."""

    objective = objective_for(multi_label=False)

    def scores(self, train: Features, gold: Array, test: Features, count: int) -> Array:
        nearest = _nearest_cosines(train.vectors, gold, test.vectors, count)
        return np.dstack([linear_scores(train, gold, test, count), nearest])

    def verdicts(self, found: OutOfFold, gold: Array, seed: int) -> Verdicts:
        candidates, answers = _answers(found, gold)
        some = np.random.default_rng(seed).permutation(len(gold))[:_MOST_FITTED]
        model = NoiseModel.fit(answers.take(some), seed)
        by_text = model.by_text(answers)
        suggested = candidates[
            np.arange(len(gold)), (by_text / np.exp(answers.offsets)).argmax(axis=1)
        ]
        return Verdicts(model.wrong(answers), by_text[:, 0], suggested)

    def claims(self, table: SignalTable) -> tuple[Claims, Array]:
        log_odds = label_log_odds(table.logits, table.predicted)
        claims = Claims(np.arange(len(table)), table.predicted, log_odds, ~table.correct)
        # A row whose label the model lacks is a mistake of another kind.
        return claims.take(table.gold >= 0), table.gold[:, None] == np.arange(table.logits.shape[1])

    def names(self, gold: Array, labels: Sequence[str]) -> list[str]:
        return [labels[int(gold)]]

    def question(self, labels: Sequence[str], chosen: Sequence[str]) -> Question:
        has_room = len(labels) > 2 and NO_LABEL_FITS not in labels
        return OneLabel([*labels, NO_LABEL_FITS] if has_room else labels, chosen)


def _nearest_cosines(train: Array, gold: Array, test: Array, count: int) -> Array:
    """Return (test rows, count): the mean cosine to each label's three nearest training rows."""
    # Rare labels keep all their rows, and the most common ones are thinned.
    turns = ranks_within(gold, np.random.default_rng(0).random(len(gold)))
    kept = np.argsort(turns, kind="stable")[: max(MOST_NEIGHBOURS, 10 * count)]
    kept = kept[np.argsort(gold[kept], kind="stable")]
    labels, starts = np.unique(gold[kept], return_index=True)
    chunks = []
    for chunk in cosines(test, train[kept]):
        blocks = np.split(chunk, starts[1:], axis=1)
        means = np.column_stack([np.sort(x, axis=1)[:, -_NEAREST:].mean(axis=1) for x in blocks])
        chunks.append(np.repeat(means.min(axis=1, keepdims=True), count, axis=1))
        chunks[-1][:, labels] = means
    return np.concatenate(chunks)


def _answers(found: OutOfFold, gold: Array) -> tuple[Array, Answers]:
    """Return each row's candidate labels, its own first, and the evidence on them."""
    count, rows = found.scores.shape[1], np.arange(len(gold))
    scores = found.scores - found.scores.mean(axis=1, keepdims=True)
    scores /= scores.std(axis=(0, 1)).clip(1e-6)
    ranking = scores.sum(axis=2)
    top, margin = ranking.argmax(axis=1), np.diff(np.sort(ranking, axis=1)[:, -2:])[:, 0]
    ranking[rows, gold] = np.inf
    places, sizes = _blocks(count)
    candidates = np.argsort(-ranking, axis=1, kind="stable")[:, places]
    shares = np.bincount(gold, minlength=count).clip(0.5) / len(gold)
    ways = _ways(found.vectors, gold, shares)
    # Texts that a label has too few rows to teach look like any other, or like a similar label's.
    alike = ways[-1][top[:, None], candidates] * (shares[candidates] / shares[top, None]).clip(
        max=1
    )
    unlearnt = (1 - _ALIKE) * shares[candidates] + _ALIKE * alike
    for fold in found.folds:
        unlearnt[fold] *= unlearnt_share(np.bincount(gold[~fold], minlength=count))[
            candidates[fold]
        ]
    to_given, to_any = _habits(top, margin, gold, candidates, count)
    evidence = np.take_along_axis(scores, candidates[:, :, None], axis=1)
    # Scaling a score down narrows its prior: all count alike unless the rows show otherwise.
    apart = np.dstack([evidence, np.log(shares)[candidates] / 2]) * _APART
    return candidates, Answers(
        np.dstack([evidence.mean(axis=2), apart]),
        np.broadcast_to(np.log(sizes), candidates.shape),
        unlearnt * sizes,
        np.dstack([*(way[candidates, gold[:, None]] for way in ways), to_given]),
        np.dstack([*np.ones((len(ways), *candidates.shape)), to_any]),
        np.ones(len(gold)),
    )


def _blocks(count: int) -> tuple[Array, Array]:
    """Return which places in a ranking of labels are candidates, and for how many each stands.

    The unlikely labels cannot just be left out: flat scores would then explain every mistake.
    """
    head = min(_RIVALS + 1, count)
    edges = np.unique(np.r_[:head, np.geomspace(head, count, _BLOCKS + 1).round().astype(int)])
    return (edges[:-1] + edges[1:] - 1) // 2, np.diff(edges)


def _ways(vectors: Array, gold: Array, shares: Array) -> list[Array]:
    """Return where a mistake goes, as (true, given): anywhere, to a common or a similar label."""
    centres = np.zeros((len(shares), vectors.shape[1]))
    np.add.at(centres, gold, vectors)
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-12)
    others = 1 - np.eye(len(shares))
    places = np.argsort(np.argsort(np.where(others, -centres @ centres.T, np.inf), axis=1), axis=1)
    ways = others, others * shares, others * np.exp(-places / _REACH)
    return [way / way.sum(axis=1, keepdims=True) for way in ways]


def _habits(
    top: Array, margin: Array, gold: Array, candidates: Array, count: int
) -> tuple[Array, Array]:
    """Return `to_given` and `to_any` for mistakes that keep confusing the same two labels.

    Those show in the clearer half of the rows that are predicted as each label, `top`. A row's own
    label is left out of the count, so that it is no evidence against itself.
    """
    is_clear = ranks_within(top, -margin) < np.bincount(top)[top] / 2
    counts = np.zeros((count, count))
    np.add.at(counts, (top[is_clear], gold[is_clear]), 1)
    totals = counts.sum(axis=1)
    np.fill_diagonal(counts, 0)
    scale = ((totals + 1) * max(counts.sum() / totals.sum(), _RARE))[candidates]
    is_own = (is_clear & (top != gold))[:, None] & (candidates == top[:, None])
    to_given = counts[candidates, gold[:, None]] - is_own
    return to_given / scale, counts.sum(axis=1)[candidates] / scale
