"""Count predictions in the traffic, and correct those counts with an audit."""

from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import stats

from ..core.identity import content_keys
from ..core.numeric import Array
from ..core.progress import run_rows
from ..datasets.dataset import Dataset, TextRow, join_datasets
from ..judge.judge import Judge
from ..measures.shares import Design, Predictors, Share
from ..reporting import shares as report
from ..reporting.shares import LabelShare, Shares
from ..tasks.view import Record
from .auditing import used_by_pipeline
from .sampling import Stratum, chance_of_places, chance_of_repeats, drawn_by_review, drawn_otherwise

_MOST_UNCOVERED = 0.1
"""Rows that no audit was drawn from widen each interval by their share, until it says nothing."""
_LEAST_TAUGHT = 0.25
"""Of rows that the pipeline used, a smaller share can be repeats of those that it learnt from."""
_CHANCE = 0.001
"""The level of each test that refuses a file as no sample of the traffic."""
_DRIFT, _MILESTONES = 0.05, 64
"""The level at which predictions change along the traffic, and at how many rows that is tested."""


class ShareCounter:
    """Adds up the predictions on a stream of traffic, and keeps those for the audited texts.

    With an audit, it also keeps eight bytes for each row, to find the rows that `review` drew from.
    """

    def __init__(self, judge: Judge, reviewed: Sequence[Dataset]) -> None:
        self._judge, self._labels = judge, judge.source.labels
        self._files = [file for file in reviewed if not file.is_uncertain.all()]
        self._audited = {key for file in self._files for key in file.keys.tolist()}
        self._keys, self._rows = array("Q"), 0
        self._total, self._most = np.zeros((2, 3, len(self._labels) + 1))
        self._sums: dict[int, Array] = {}
        self._copies = Counter[int]()
        self._milestones, self._step = list[Array](), 1
        """The counts of the predictions so far, after every `_step` rows."""

    @property
    def keys(self) -> Array:
        """The content key of each row so far that has a text, or none if there is no audit."""
        return np.array(self._keys, dtype=np.uint64)

    def see(self, chunk: Sequence[TextRow], records: Sequence[Record]) -> None:
        """Count these rows, given the record of each. A row without a text has no label."""
        if not (kept := [x for x in zip(chunk, records, strict=True) if x[0].scorable]):
            return
        evidence = np.array([self._evidence(record) for _, record in kept])
        for count, so_far in enumerate(evidence[:, 0].cumsum(axis=0), start=self._rows + 1):
            if not count % self._step:
                self._milestones.append(self._total[0] + so_far)
            if len(self._milestones) == _MILESTONES:
                self._milestones, self._step = self._milestones[1::2], 2 * self._step
        self._rows += len(kept)
        self._total += evidence.sum(axis=0)
        self._most = np.maximum(self._most, evidence.max(axis=0))
        if not self._audited:
            return
        keys = content_keys(row.texts for row, _ in kept).tolist()
        self._keys.extend(keys)
        for key, values in zip(keys, evidence, strict=True):
            if key in self._audited:
                self._sums[key] = self._sums.get(key, 0) + values
                self._copies[key] += 1

    def _evidence(self, record: Record) -> Array:
        """Return (3, labels + 1): 1 for what the row is predicted to have, and two predictors.

        The last column stands for no label. Its first value is 1 if the row is left for people.
        """
        evidence, task = np.zeros((3, len(self._labels) + 1)), self._judge.task
        evidence[:, :-1] = task.view.label_evidence(record)
        evidence[0, -1] = task.review.is_needed(record)
        return evidence

    def shares(self) -> Shares:
        """Return the share of each label in the rows so far, if an audit is a sample of them."""
        rows, having = self._rows, self._judge.task.view.having
        counts = zip(self._labels, self._total[0].tolist(), strict=False)
        predicted = {label: count / max(rows, 1) for label, count in counts}
        if not self._files or not rows:
            return Shares(having, rows, predicted)
        strata, is_within = drawn_by_review(self._files, self.keys), True
        uncovered = rows - sum(stratum.rows for stratum in strata)
        if is_assumed := uncovered > _MOST_UNCOVERED * rows:
            stratum, is_within = drawn_otherwise(self._files, self._copies, rows)
            if stratum is None:
                problem = report.OF_A_PART if strata else report.OF_OTHER_ROWS
                return Shares(having, rows, predicted, uncovered=uncovered, problem=problem)
            strata, uncovered = [stratum], 0
        audit = join_datasets([stratum.audit for stratum in strata])
        used = used_by_pipeline(self._judge, audit, self.keys)
        if len(used) and not is_within:
            return Shares(having, rows, predicted, problem=report.OF_OTHER_ROWS)
        evidence = self._evidence_on(audit)
        if is_assumed and (flaw := self._why_no_sample(audit, evidence[:, 0], is_within)):
            return Shares(having, rows, predicted, problem=flaw)
        # Predictions are too good on rows that the pipeline learnt from, and are then not used.
        # Rows that only set a threshold changed no prediction.
        is_taught = self._judge.seen.find(used.keys).sum() > _LEAST_TAUGHT * len(used)
        found = self._estimates(strata, audit, None if is_taught else evidence, is_within)
        total = sum(x.estimate for x in found.values()) if self._judge.task.words.counts_rows else 1
        widest = max(found.values(), key=lambda share: share.interval[1] - share.interval[0])
        return Shares(
            having,
            rows,
            predicted,
            {
                label: LabelShare(
                    float(np.clip(x.estimate / (total or 1), *x.interval)), x.interval
                )
                for label, x in found.items()
            },
            audit=len(audit),
            gaps=sum(stratum.gaps for stratum in strata),
            uncovered=uncovered,
            is_assumed=is_assumed,
            rows_to_halve=widest.rows_to_halve(),
        )

    def _evidence_on(self, audit: Dataset) -> Array:
        """Return the evidence on each audit row, as it was counted in the traffic.

        An LLM may answer differently when asked again, so a text gets the mean over its copies.
        Only a text that the traffic lacks is scored.
        """
        keys = audit.keys.tolist()
        missing = [
            row.texts
            for row, key in zip(audit.examples, keys, strict=True)
            if key not in self._sums
        ]
        scored = chain.from_iterable(
            run_rows("Scoring the audit", missing, self._judge.records) if missing else ()
        )
        return np.array(
            [
                self._sums[key] / self._copies[key]
                if key in self._sums
                else self._evidence(next(scored))
                for key in keys
            ]
        )

    def _why_no_sample(self, audit: Dataset, marks: Array, is_within: bool) -> str | None:
        """Return what shows that rows which `review` did not draw are no random sample."""
        if self._is_unlike_traffic(marks, is_within):
            return report.UNLIKE
        if is_within and chance_of_repeats(audit.keys, self.keys) < _CHANCE:
            return report.OTHER_REPEATS
        # Any stretch of traffic that is in a random order is a random sample.
        if is_within and self._drifts() and chance_of_places(audit.keys, self.keys) < _CHANCE:
            return report.UNEVEN
        return None

    def _drifts(self) -> bool:
        """Return True if the predictions change from the traffic's start to its end."""
        rate = self._total[0] / self._rows
        expected = self._step * np.arange(1, len(self._milestones) + 1)[:, None] * rate
        spread = np.sqrt(self._rows * rate * (1 - rate)).clip(1)
        farthest = (np.abs(np.array(self._milestones) - expected) / spread).max()
        return bool(stats.kstwobign.sf(farthest) * len(rate) < _DRIFT)

    def _is_unlike_traffic(self, marks: Array, is_within: bool) -> bool:
        """Return True if chance cannot explain an audit's predicted labels, or its abstentions."""
        counts, totals, size = marks.sum(axis=0).round(), self._total[0], len(marks)
        chance = stats.binom(size, totals / self._rows)
        if not is_within:  # The traffic is then only another sample, which may lack a rare label.
            chance = stats.hypergeom(self._rows + size, totals + counts, size)
        p_values = 2 * np.minimum(chance.cdf(counts), chance.sf(counts - 1))
        return bool(min(p_values[:-1].min() * len(self._labels), p_values[-1]) < _CHANCE)

    def _estimates(
        self, strata: Sequence[Stratum], audit: Dataset, evidence: Array | None, is_within: bool
    ) -> dict[str, Share]:
        """Estimate each label of the pipeline or the audit. Unanswered rows follow the others."""
        gaps = [stratum.gaps for stratum in strata]
        sizes = [*(len(stratum.audit) for stratum in strata), *gaps]
        weights = np.repeat([stratum.rows / stratum.drawn for stratum in strata] * 2, sizes)
        design, found = Design(self._rows, weights, is_within), {}
        prior = np.array([1, 1 / max(len(self._labels) - 1, 1)])
        names, truth = self._judge.task.gold.presence(audit, self._judge.calibrated.header)
        for position, name in enumerate(names):
            audited, (mean, most) = np.full((len(weights), 2), np.nan), np.zeros((2, 2))
            audited[: len(audit)] = 0
            if evidence is not None and position < len(self._labels):
                audited[: len(audit)] = evidence[:, 1:, position]
                mean, most = self._total[1:, position] / self._rows, self._most[1:, position]
            known = np.r_[truth[:, position], np.full(sum(gaps), np.nan)]
            found[name] = Share(known, Predictors(audited, mean, most, prior), design)
        return found
