"""Wrong labels where each row has any number of tags. A row is wrong if one of its tags is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.numeric import Array, logit
from ..core.table import SignalTable
from ..tasks.questions import AnyTags, Question
from ..training.objectives import objective_for
from .features import MOST_NEIGHBOURS, Features, cosines, linear_scores
from .kind import Claims, GoldKind, OutOfFold, Verdicts, unlearnt_share
from .labels import LabelKind
from .noise import Answers, NoiseModel

_NEAREST, _SHARPNESS, _MOST_FITTED = 20, 10, 10_000
_LEAST_TO_SUGGEST = 0.1


class TagKind(GoldKind):
    """A mistake leaves a tag out, adds a common one or any one, or swaps one for another."""

    objective = objective_for(multi_label=True)

    def scores(self, train: Features, gold: Array, test: Features, count: int) -> Array:
        linear = []
        for truth in gold.T:
            known = train if (truth >= 0).all() else train.take(truth >= 0)
            no, yes = linear_scores(known, truth[truth >= 0], test, 2).transpose(1, 0, 2)
            linear.append(yes - no)
        votes = _votes(train.vectors, gold, test.vectors)
        return np.dstack([np.stack(linear, axis=1), logit(votes).astype(np.float32)])

    def verdicts(self, found: OutOfFold, gold: Array, seed: int) -> Verdicts:
        cells = _Cells(found, gold)
        model = NoiseModel.fit(cells.sample(seed), seed)
        rows, tags = np.nonzero(gold > 0)
        swaps = LabelKind().verdicts(_as_single_labels(found, gold), tags, seed)
        right, support = np.ones((len(model.draws), len(gold))), np.ones(len(gold))
        doubts = np.zeros(gold.shape, dtype=np.float32)
        for tag in range(gold.shape[1]):
            known = np.flatnonzero(gold[:, tag] >= 0)
            wrong = model.wrong(answers := cells.answers(tag, known))
            is_given = gold[known, tag] > 0
            # A tag that is out of place shows in both models, and is one mistake.
            wrong[:, is_given] = np.maximum(wrong[:, is_given], swaps.wrong[:, tags == tag])
            right[:, known] *= 1 - wrong
            support[known] *= model.by_text(answers)[:, 0]
            doubts[known, tag] = wrong.mean(axis=0)
        is_swap = (swaps.suggested != tags) & (gold[rows, swaps.suggested] == 0)
        is_swap &= cells.blend[rows, swaps.suggested] > cells.middle
        places = rows[is_swap], swaps.suggested[is_swap]
        np.maximum.at(doubts, places, swaps.wrong.mean(axis=0)[is_swap])
        least = np.maximum(doubts.max(axis=1, keepdims=True) / 3, _LEAST_TO_SUGGEST)
        return Verdicts(1 - right, support, np.where(doubts > least, 1 - gold, gold))

    def claims(self, table: SignalTable) -> tuple[Claims, Array]:
        cells = np.nonzero((table.logits > 0) & (table.tags >= 0))
        return Claims(
            cells[0], cells[1], table.logits[cells], table.tags[cells] == 0
        ), table.tags > 0

    def names(self, gold: Array, labels: Sequence[str]) -> list[str]:
        return [labels[tag] for tag in np.flatnonzero(gold > 0).tolist()]

    def question(self, labels: Sequence[str], chosen: Sequence[str]) -> Question:
        return AnyTags(labels, chosen)


def _shares(gold: Array) -> Array:
    return np.asarray(((gold > 0).sum(axis=0) + 0.5) / ((gold >= 0).sum(axis=0) + 1))


def _votes(train: Array, gold: Array, test: Array) -> Array:
    """Return (test rows, tags): each tag's share among the nearest training rows."""
    kept = np.random.default_rng(0).permutation(len(train))[:MOST_NEIGHBOURS]
    shares, count, chunks = _shares(gold), min(_NEAREST, len(kept)), []
    for chunk in cosines(test, train[kept]):
        nearest = np.argpartition(-chunk, count - 1, axis=1)[:, :count]
        closeness = np.take_along_axis(chunk, nearest, axis=1)
        weights = np.exp(_SHARPNESS * (closeness - closeness.max(axis=1, keepdims=True)))
        tags = gold[kept[nearest]]
        yes, known = (np.einsum("nk,nkt->nt", weights, mask) for mask in (tags > 0, tags >= 0))
        chunks.append((yes + shares) / (known + 1))
    return np.concatenate(chunks)


def _as_single_labels(found: OutOfFold, gold: Array) -> OutOfFold:
    """Return scores for each given tag, as if it were chosen among those that its row lacks.

    A swap keeps a row's number of tags, and so hides from the test of each tag by itself.
    """
    rows, tags = np.nonzero(gold > 0)
    scores, is_taken = found.scores[rows], gold[rows] != 0
    is_taken[np.arange(len(rows)), tags] = False
    scores[is_taken] = found.scores.min(axis=(0, 1))
    return OutOfFold(scores, [fold[rows] for fold in found.folds], found.vectors[rows])


class _Cells:
    """The yes or no that each row has for each tag, with the evidence on it."""

    def __init__(self, found: OutOfFold, gold: Array) -> None:
        self._found, self._gold = found, gold
        scores = found.scores - found.scores.mean(axis=(0, 1))
        self.blend = (scores / scores.std(axis=(0, 1)).clip(1e-6)).mean(axis=2)
        self.middle = np.quantile(self.blend, 1 - (gold > 0).mean())
        """The blend above which as many cells lie as there are tags."""
        self._best_two = np.sort(self.blend, axis=1)[:, -2:]
        self._tag_counts = (gold > 0).sum(axis=1)

    def sample(self, seed: int) -> Answers:
        """Return the answers to fit on. Most are a plain no, so those are thinned and weighted."""
        random, gold = np.random.default_rng(seed), self._gold
        is_telling = (gold > 0) | (self.blend > self.middle)
        telling, plain = (min(_MOST_FITTED / max(x.sum(), 1), 1) for x in (is_telling, ~is_telling))
        sets = []
        for tag in range(gold.shape[1]):
            chances = np.where(is_telling[:, tag], telling, plain)
            rows = np.flatnonzero((random.random(len(gold)) < chances) & (gold[:, tag] >= 0))
            counts = max(telling, plain) / chances[rows]
            sets.append(replace(self.answers(tag, rows), counts=counts))
        return Answers.join(sets)

    def answers(self, tag: int, rows: Array) -> Answers:
        """Return what each of `rows` says of one tag, with the opposite as its rival."""
        truth, share = self._gold[:, tag], float(_shares(self._gold[:, tag]))
        unlearnt = np.empty((len(truth), 2))
        for fold in self._found.folds:
            taught = np.bincount(truth[~fold & (truth >= 0)], minlength=2)
            unlearnt[fold] = np.array([1 - share, share]) * unlearnt_share(taught)
        candidates = np.column_stack([truth[rows], 1 - truth[rows]])
        # The odds that each of the three ways turns a true no, and a true yes, into its opposite.
        ways = np.array([[0, share, 1 / self._gold.shape[1]], [1, 0, 0]])[candidates]
        return Answers(
            candidates[:, :, None] * self._evidence(tag, rows, float(logit(share)))[:, None],
            np.zeros(candidates.shape),
            np.take_along_axis(unlearnt[rows], candidates, axis=1),
            ways * [[0], [1]],
            ways,
            np.ones(len(rows)),
        )

    def _evidence(self, tag: int, rows: Array, usual: float) -> Array:
        """Return the evidence for a yes. `usual` is the log-odds of the tag over all rows.

        Whatever the scores fail to explain would be taken for mistakes. So their slope may depend
        on how rare the tag is, and may flatten at the ends.
        """
        blend, (second, best) = self.blend[rows, tag], self._best_two[rows].T
        rival = np.where(blend == best, second, best)
        other_tags = self._tag_counts[rows] - self._gold[rows, tag]
        curve = [blend * usual, np.arcsinh(blend - self.middle)]
        levels = np.tile([usual, 1], (len(rows), 1))
        scores = self._found.scores[rows, tag]
        return np.column_stack([scores, rival, other_tags == 0, other_tags > 1, *curve, levels])
