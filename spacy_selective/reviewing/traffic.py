"""Count new traffic, and compare it with the rows of the calibration."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..core.errors import SelectiveError, warn
from ..datasets.dataset import Dataset, TextRow
from ..judge.judge import Judge
from ..reporting.monitoring import Shift
from ..reporting.shift import ANSWERED, Profile, ShiftCheck, compare, scored_share
from ..tasks.view import Record
from .clusters import Clustering
from .shares import ShareCounter


class Traffic:
    """Counts a stream of rows, without keeping them.

    It keeps a sample of their texts in `clustering`, unless `hides_text` is set. `labels` counts
    their predictions, for the audits among the `reviewed` files to correct.
    """

    def __init__(
        self, judge: Judge, reviewed: Sequence[Dataset] = (), *, hides_text: bool = False
    ) -> None:
        self._judge, self._selector = judge, judge.calibrated
        self._labels = self._selector.header.labels
        self._thresholds = self._selector.policy.thresholds(self._labels)
        self._profile = Profile(np.zeros(len(self._labels)))
        self._counts = Counter[str]()
        self._routes = set[bool | None]()
        """Whether `apply --abstained` sets each row aside. None is for a row without its result."""
        # Even redacted text is not kept: a mask misses most in the rows that are unfamiliar.
        self.clustering = None if hides_text else Clustering(judge)
        self.labels = ShareCounter(judge, reviewed)

    def see(self, chunk: Sequence[TextRow]) -> None:
        """Count these rows. Those that do not carry a result of `apply` are scored first."""
        view = self._judge.task.view
        records = [self._recorded(row) for row in chunk]
        missing = [row.texts for row, found in zip(chunk, records, strict=True) if found is None]
        scored = iter(self._judge.records(missing) if missing else ())
        self._counts.update(rows=len(chunk), scored_again=len(missing))
        verdicts, draws, results = [], 0, [record or next(scored) for record in records]
        self.labels.see(chunk, results)
        for row, record, fields in zip(chunk, records, results, strict=True):
            every = view.watched(fields)
            self._counts["truncated"] += bool(fields.get("truncated"))
            judged = [verdict for verdict in every if _is_judged(verdict)]
            self._counts["unscored"] += sum(map(view.counts_for_coverage, every)) - len(judged)
            self._routes.add(self._judge.task.review.is_needed(record) if record else None)
            verdicts += judged
            draws += bool(judged)
            if self.clustering:
                self.clustering.see(row, fields)
        self._profile.add(
            np.array([view.position_of(verdict) for verdict in verdicts], dtype=np.int64),
            np.array([verdict["calibrated_conf"] for verdict in verdicts]),
            np.array([not verdict["abstain"] for verdict in verdicts]),
            np.array([verdict["abstain_reason"] == "unfamiliar" for verdict in verdicts]),
            draws,
        )

    def _recorded(self, row: TextRow) -> Record | None:
        """Return what `apply` wrote on a row, or None if this pipeline would not write that."""
        view = self._judge.task.view
        if (record := view.parse(row.fields)) is None:
            return None
        for verdict in filter(_is_judged, view.watched(record)):
            label = view.position_of(verdict)
            passes = label is not None and verdict["calibrated_conf"] > self._thresholds[label]
            if label is None or (
                verdict["abstain_reason"] != "unfamiliar" and passes == verdict["abstain"]
            ):
                self._counts["foreign"] += 1
                return None
        return record

    def shift(self, files: Sequence[str]) -> Shift:
        """Compare the rows so far with the calibration. `files` names where they came from."""
        now, scores, names = self._profile, self._selector.sample.watched, ", ".join(files)
        if not self._counts["rows"]:
            raise SelectiveError(
                f"{names} has no rows to monitor. Check what should have filled it."
            )
        if foreign := self._counts["foreign"]:
            warn(
                f"{foreign} rows of {names} were decided by another pipeline or threshold, and are "
                "scored again. The others may be too: give the raw rows to be sure."
            )
        then = Profile(np.zeros(len(self._labels)))
        answered, groups = self._selector.answered(scores), int(scores.first.sum())
        then.add(scores.predicted, scores.confidence, answered, ~scores.familiar, groups)
        has_limits = bool(self._selector.policy.limits)
        checks = compare(then, now, self._labels, has_unfamiliar=has_limits) if now.count else []
        rows, omissions = self._counts["rows"], self._selector.sample.omissions
        usual = 1 - omissions.silent / omissions.texts if omissions.texts else None
        if usual is None and (self._judge.task.judges_every_row or not now.count):
            usual = 1.0
        if usual is not None:
            checks.append(scored_share(usual, omissions.texts or groups, now.draws, rows))
        self._warn_if_split(names, checks)
        return Shift(
            files=files,
            rows=rows,
            rows_scored_now=self._counts["scored_again"],
            predictions=now.count,
            unscored=self._counts["unscored"],
            truncated=self._counts["truncated"],
            calibration_predictions=then.count,
            checks=checks,
            confidences={"then": then.histogram, "now": now.histogram},
            texts_withheld=self.clustering is None,
        )

    def _warn_if_split(self, names: str, checks: Sequence[ShiftCheck]) -> None:
        """Warn if an alarm may come from getting only one of the files of `apply --abstained`.

        A long document nearly always has a span that abstains, split or not. So the share that is
        answered must also have moved as a split would move it.
        """
        if self._routes not in ({True}, {False}) or not any(check.alarm for check in checks):
            return
        (set_aside,) = self._routes
        for x in (check for check in checks if check.quantity is ANSWERED):
            if (x.alarm or x.now in (0, 1)) and (x.now < x.then if set_aside else x.now > x.then):
                rows = "every row" if set_aside else "no row"
                warn(
                    f"In {names}, {rows} has a prediction that abstains. If `apply --abstained` "
                    "split the rows, give both files."
                )


def _is_judged(verdict: Record) -> bool:
    return verdict["calibrated_conf"] is not None and verdict["abstain_reason"] != "truncated"
