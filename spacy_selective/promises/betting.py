"""Certify the error rate of all tags together, where the tags of one text are dependent.

Say a text has A tags above a threshold, at most `cap`, and F of them are wrong. The error rate of
tags exceeds R exactly when the mean over texts of the gain (R A - F) / cap is negative. Texts are
independent and gains are at least R - 1, so a betting martingale tests that (Waudby-Smith and
Ramdas).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ..core.identity import ranks_within
from ..core.numeric import Array
from ..measures.metrics import Steps
from .draws import Draws
from .fixed_sequence import Evidence, certify, rows_needed
from .held_out import NEVER

# These constants affect only power. They were chosen on simulated models.
_KEPT_TAGS = 0.9
_MOST_STAKE = 0.99
_LEAST_BOLDNESS = 0.3
_PRIOR_TEXTS = 5
_BATCH_SHARE = 0.05
_PILOT_SHARE, _MOST_PILOT_TEXTS = 0.1, 150
_CANDIDATES = 50
_FIRST_START = 0.13
_RESTARTS, _RESTART_WEIGHT = (0.5, 1.0), 0.05


@dataclass(frozen=True)
class Tags:
    """The tags that are likely to apply, with one entry for each in every (n,) array."""

    confidence: Array
    correct: Array
    rows: Array
    """The id of each tag's text."""

    @property
    def candidates(self) -> tuple[Array, Array]:
        """The tags' confidences and outcomes, in the form that `Evidence.of` takes."""
        return self.confidence, self.correct

    def take(self, tags: Array) -> "Tags":
        """Return the tags at these positions, or under this mask."""
        return Tags(self.confidence[tags], self.correct[tags], self.rows[tags])


def tag_cap(scores: Tags) -> int:
    """Return the smallest limit on tags per text that keeps 90% of the tags in `scores`.

    A lower cap allows larger bets, so the test needs fewer texts. `scores` must come from other
    rows than those that certify.
    """
    ranks = ranks_within(scores.rows, -scores.confidence)
    return int(np.quantile(ranks, _KEPT_TAGS, method="higher")) + 1 if len(ranks) else 1


def chance(gains: Array, risk: float, cap: int, level: float = 0.1) -> Array:
    """Return a p-value for "the error rate exceeds `risk`", from a betting martingale.

    `gains` has a row for each text, in random order, and may have a column for each threshold, with
    NaN where the text has no tag above it. The result has one p-value for each column.

    Wealth starts at 1, and each text multiplies it by 1 + stake * gain. A stake depends only on
    earlier gains and on how many remain, and is under 1 / (1 - risk). Under the null hypothesis
    wealth is therefore a non-negative supermartingale, and its inverse is a p-value.

    The stakes aim to end at exactly 1 / `level`, and stop there: they follow the slope of the
    conditional power of a z-test. That wastes almost none of the level, but makes the p-value
    useless at any lower one.
    """
    counted, gains = ~np.isnan(gains), np.nan_to_num(gains)
    total = counted.sum(axis=0)
    seen, log_wealth = np.zeros(gains.shape[1:]), np.zeros(gains.shape[1:])
    squares = np.full(gains.shape[1:], _PRIOR_TEXTS * risk * (1 - risk) / cap)
    start = 0
    while start < len(gains):
        # Batches shrink towards the end, where the best stake changes fastest.
        batch = slice(start, start + max(1, int(_BATCH_SHARE * (len(gains) - start))))
        progress = np.exp(np.clip(log_wealth + np.log(level), -600, 0))
        slope = np.exp(-(ndtri(progress) ** 2) / 2) / np.sqrt(2 * np.pi)
        spread = np.sqrt(np.maximum(total - seen, 1) * squares / (seen + _PRIOR_TEXTS))
        stake = np.maximum(slope / progress, _LEAST_BOLDNESS) / spread
        stake = np.minimum(stake, _MOST_STAKE / (1 - risk)) * (progress < 1)
        log_wealth += np.log1p(stake * gains[batch]).sum(axis=0)
        squares += (gains[batch] ** 2).sum(axis=0)
        seen += counted[batch].sum(axis=0)
        start = batch.stop
    return np.asarray(np.exp(-np.maximum(log_wealth, 0)))


@dataclass(frozen=True)
class TagEvidence:
    """The tags that could be `yes`, counted with and without related rows.

    A threshold must pass under each of the `countings`, of which the first has one text of each
    group. No text has more than `cap` tags. Each of the `unsure` texts, which could not be judged,
    counts as `cap` wrong tags. `seed` fixes the pilot texts and the order of the bets.
    """

    countings: Sequence[Tags]
    cap: int
    unsure: int
    seed: int

    @classmethod
    def of(cls, draws: Draws, cap: int, seed: int) -> "TagEvidence":
        """Return the evidence from the tags in `draws` that can be `yes`, for each counting."""
        kept = [counted.take(counted.score > NEVER) for counted, _ in draws.countings()]
        countings = [Tags(tags.score, tags.correct, tags.text) for tags in kept]
        return cls(countings, cap, draws.omissions.unsure, seed)

    def certify(self, risk: float, delta: float) -> float | None:
        """Return the lowest threshold whose error rate is certified to be at most `risk`, or None.

        A few random pilot texts place the candidate thresholds and the starts, and are not tested.
        From each start, a fixed-sequence test runs from strict to loose until it first fails. A
        sequence can certify a false threshold only by passing the first false one that it meets,
        which the tested texts have no part in choosing. The sequences' levels add up to `delta`,
        which therefore bounds the family-wise error, whether or not the risk is monotone.

        With a cap of 1 the tags are independent, and get the exact binomial test.
        """
        if not len(self.countings[0].correct):
            return None
        if self.cap == 1:
            first, *others = (tags.candidates for tags in self.countings)
            return certify(replace(Evidence.of(first, others), unsure=self.unsure), risk, delta)
        pilot = self._pilot(risk, delta)
        thresholds, levels = self._plan(pilot, risk, delta)
        gains = [self._gains(tags, pilot, thresholds, risk) for tags in self.countings]
        loosest = -1
        for start, level in sorted(levels.items(), reverse=True):
            p_values = [chance(gain[:, start:], risk, self.cap, level) for gain in gains]
            passed = int(np.cumprod(np.max(p_values, axis=0) <= level).sum())
            if passed:
                loosest = max(loosest, start + passed - 1)
        return None if loosest < 0 else float(thresholds[loosest])

    def _pilot(self, risk: float, delta: float) -> Array:
        """Draw the rows of the pilot texts, sparing as many texts as the shortest test needs."""
        independent = len(np.unique(self.countings[0].rows))
        spare = max(independent - self.cap * rows_needed(risk, delta), 0)
        share = min(_PILOT_SHARE * spare, _MOST_PILOT_TEXTS) / independent
        # Drawing from every counting leaves each of them a random sample.
        rows = np.unique(np.concatenate([tags.rows for tags in self.countings]))
        return np.random.default_rng([self.seed, 1]).permutation(rows)[: int(share * len(rows))]

    def _plan(self, pilot: Array, risk: float, delta: float) -> tuple[Array, dict[int, float]]:
        """Return the thresholds from strict to loose, and the level of each start, by position."""
        scores = self.countings[0].take(np.isin(self.countings[0].rows, pilot))
        if not len(scores.correct):
            return np.array([-1.0]), {0: delta}
        steps, tags = Steps.of(*scores.candidates), len(scores.correct)
        grid = np.unique([steps.reaching(tags * (k + 1) / _CANDIDATES) for k in range(_CANDIDATES)])
        texts, pilot_texts = len(np.unique(self.countings[0].rows)), len(np.unique(scores.rows))
        expected = tags / pilot_texts * max(texts - pilot_texts, 1)
        needed = self.cap * rows_needed(risk, delta, errors=1 + 2 * self.unsure)

        def position(share: float) -> int:
            return int(np.searchsorted(grid, steps.reaching(tags * share)))

        first = position(min(max(_FIRST_START, needed / expected), 1))
        levels = {position(x): _RESTART_WEIGHT * delta for x in _RESTARTS if position(x) > first}
        levels[first] = delta - sum(levels.values())
        return steps.thresholds[grid], levels

    def _gains(self, tested: Tags, pilot: Array, thresholds: Array, risk: float) -> Array:
        """Return the tested texts' gains as `chance` takes them: (texts, thresholds), shuffled."""
        tested = tested.take(~np.isin(tested.rows, pilot))
        texts, text = np.unique(tested.rows, return_inverse=True)
        # Each tag counts from the first threshold that lies below it. The last one is below all.
        cells = text, np.searchsorted(-thresholds, -tested.confidence, side="right")
        tags, wrong = np.zeros((2, len(texts), len(thresholds)))
        np.add.at(tags, cells, 1)
        np.add.at(wrong, cells, ~tested.correct)
        tags, wrong = tags.cumsum(axis=1), wrong.cumsum(axis=1)
        gains = np.where(tags > 0, (risk * tags - wrong) / self.cap, np.nan)
        gains = np.r_[gains, np.full((self.unsure, len(thresholds)), risk - 1)]
        return np.random.default_rng(self.seed).permutation(gains)

    def advice(self, risk: float, delta: float) -> str:
        """Return sentences on why `certify` failed, and on a higher risk that passes, if any."""
        risks = (float(r) for r in np.r_[1:10, 10:100:5] / 100 if r > risk)
        looser = next((r for r in risks if self.certify(r, delta) is not None), None)
        unsure = f" {self.unsure} rows could not be judged, and count as mistakes." * bool(
            self.unsure
        )
        return (
            f"A text's tags are tested together, up to {self.cap}, which takes more rows than one "
            f"tag with --for-label does.{unsure}"
            + (f" These rows would pass --max-risk {looser:g}." if looser else " Label more.")
        )
