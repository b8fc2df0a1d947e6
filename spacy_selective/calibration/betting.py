"""The certificate for tags of all labels together, of which those of one text are dependent.

If a text has A tags that are `yes`, at most M, and F of them are wrong, the wrong share is at most
R exactly when the mean of (R A - F) / M is not negative. That is tested by betting on it, after
Waudby-Smith and Ramdas.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.identity import common_copies, one_per_group, ranks_within
from ..core.numeric import Array
from ..evaluation.metrics import Steps
from .certify import loosest_passing, rows_needed
from .sample import Sample, Scores

_KEPT_TAGS = 0.95
_MOST_STAKE = 0.9


def tag_cap(scores: Scores) -> int:
    """The fewest tags a text that keeps nearly all likely ones. The test's power falls with it."""
    ranks = ranks_within(scores.rows, -scores.confidence)
    return int(np.quantile(ranks, _KEPT_TAGS, method="higher")) + 1 if len(ranks) else 1


def chance(gains: Array, risk: float, cap: int) -> float:
    """A p-value: one over the most that a bettor owns, who stakes on each gain in turn."""
    seen = np.arange(1, len(gains) + 1)
    mean = (risk / 2 / cap + np.cumsum(gains) - gains) / seen
    square = (risk / 2 / cap**2 + np.cumsum(gains**2) - gains**2) / seen
    stakes = np.clip(mean / square, 0, _MOST_STAKE / (1 - risk))
    return float(np.exp(-np.cumsum(np.log1p(stakes * gains)).max(initial=0)))


@dataclass(frozen=True)
class TagEvidence:
    """Like `Evidence`, it counts the same rows in several ways, and all have to pass."""

    ways: Sequence[Scores]
    cap: int
    unsure: int
    seed: int

    @classmethod
    def of(cls, sample: Sample, cap: int, seed: int) -> "TagEvidence":
        unused = sample.scores.take(sample.scores.unused)
        rows, first = np.unique(unused.rows, return_index=True)
        groups = unused.groups[first]
        independent = rows[one_per_group(groups, seed)]
        draws = (
            rows[ranks_within(groups, rows) % max(common_copies(groups), 1) == 0]
            if len(rows)
            else rows
        )
        ways = [unused.take(np.isin(unused.rows, own)) for own in (independent, draws)]
        ways.append(Scores.join([ways[1], sample.repeats]))
        is_open = [own.familiar & (ranks_within(own.rows, -own.confidence) < cap) for own in ways]
        return cls([*map(Scores.take, ways, is_open)], cap, sample.omissions.unsure, seed)

    def certify(self, risk: float, delta: float) -> float | None:
        if not len(self.ways[0].correct):
            return None
        steps = Steps.of(*self.ways[0].candidates)

        def worst(step: int) -> float:
            return max(self._chance(way, steps.threshold(step), risk) for way in self.ways)

        def least(level: float) -> int:
            return 2 * self.cap * rows_needed(risk, level, errors=1 + 2 * self.unsure)

        return loosest_passing(steps, risk, delta, worst, least)

    def _chance(self, way: Scores, threshold: float, risk: float) -> float:
        is_yes = way.confidence > threshold
        texts, text = np.unique(way.rows[is_yes], return_inverse=True)
        gains = np.bincount(text, risk - ~way.correct[is_yes], len(texts)) / self.cap
        gains = np.r_[gains, np.full(self.unsure, risk - 1)]
        return chance(np.random.default_rng(self.seed).permutation(gains), risk, self.cap)

    def advice(self, risk: float, delta: float) -> str:
        risks = (float(own) for own in np.r_[1:10, 10:100:5] / 100 if own > risk)
        looser = next((own for own in risks if self.certify(own, delta) is not None), None)
        unsure = f" {self.unsure} rows could not be judged, and count as mistakes." * bool(
            self.unsure
        )
        return (
            f"A text's tags are tested together, up to {self.cap}, which takes more rows than one "
            f"tag with --for-label does.{unsure}"
            + (f" These rows would pass --max-risk {looser:g}." if looser else " Label more.")
        )
