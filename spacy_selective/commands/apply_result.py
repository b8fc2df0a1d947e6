"""What `apply` counts while it writes, and the record of that."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.errors import warn
from ..datasets.dataset import TextRow
from ..datasets.gold import Gold
from ..judge.judge import Judge
from ..reporting.wording import Wording
from ..tasks.view import Record
from .apply_rows import Job

_SHIFT = 0.1
_SHOWN = 3
_HAS, _ABSTAINED = "has ", "abstained:"


@dataclass(frozen=True)
class Example:
    """One prediction that `apply` wrote, to be shown in the terminal."""

    texts: tuple[str, ...]
    """The row's text, the two of its pair, or that of a span."""
    label: str
    confidence: float | None
    """The calibrated one, or the model's own score where there is none."""
    abstain_reason: str | None
    explanation: str | None


@dataclass(frozen=True)
class ApplyResult:
    """What `apply` wrote."""

    rows: int
    answered: int
    """Rows, or for a span pipeline, spans."""
    abstained: dict[str, int]
    """The number of abstentions for each reason."""
    coverage: float | None
    """For a span pipeline, among the spans that it judges, as in `evaluate`."""
    expected_coverage: float | None
    """The coverage at calibration. It is approximate, since saved scores are blurred."""
    risk: float | None
    """The error rate among answered rows that have a gold label, if `label` was given."""
    examples: list[Example]
    """A few answered and a few abstained. There are none with a mask, or with `only`."""
    words: Wording
    rows_with: dict[str, int]
    """How many rows have a tag that is yes, or something masked."""
    truncated: int
    """Rows that were too long to be read in full, whether or not they abstain."""
    remarks: list[str]
    """Sentences that help to read the counts of this kind of pipeline."""
    output: str
    """The file or folder that was written."""
    unit: str
    """What `rows` counts: `row`, or `file` if the input was documents."""


class Tally:
    """Counts of the rows so far. `counts` is saved with the progress, for a resumed run."""

    def __init__(self, judge: Judge, counts: Mapping[str, int], *, keeps_examples: bool) -> None:
        self._judge, self.counts = judge, Counter(counts)
        self._most_shown, self._shown = _SHOWN * keeps_examples, list[Example]()

    def add(self, row: TextRow, record: Record, gold: Gold) -> None:
        """Count one row, given the fields that were added to it and any gold label."""
        task, counts = self._judge.task, self.counts
        counts["truncated"] += bool(record.get("truncated"))
        for name, has_it in task.view.outcomes_in(record).items():
            counts[_HAS + name] += has_it
        verdicts = list(task.view.verdicts_in(record))
        counts["blank"] += not (verdicts or any(map(str.strip, row.texts)))
        for verdict in verdicts:
            reason, is_answered = verdict["abstain_reason"], not verdict["abstain"]
            outcome = "answered" if is_answered else _ABSTAINED + reason
            counts[outcome] += 1
            if verdict["calibrated_conf"] is not None and reason != "truncated":
                counts.update(scored=1, passed=is_answered)
            if task.view.counts_for_coverage(verdict):
                counts["covered" if is_answered else "uncovered"] += 1
            if is_answered and any(gold):
                is_right = gold.confirms(verdict["predicted"])
                counts["unknown" if is_right is None else "labelled"] += 1
                counts["wrong"] += is_right is False
            most = min(self._most_shown, 1 if "explanation" in verdict else _SHOWN)
            if reason in (None, "low_confidence", "unfamiliar") and counts[outcome] <= most:
                texts = (verdict["text"],) if "text" in verdict else row.texts
                score = verdict["calibrated_conf"] or verdict.get("maxprob")
                label, why = task.view.caption(verdict), verdict.get("explanation")
                self._shown.append(Example(texts, label, score, reason, why))

    def result(self, job: Job) -> ApplyResult:
        """Return the totals of the finished `job`. Warns if its coverage has shifted."""
        judge, counts = self._judge, self.counts
        if unknown := counts["unknown"]:
            warn(f"{unknown} rejected rows with no known gold label are left out of the risk.")
        expected, counted = None, counts["covered"] + counts["uncovered"]
        # A selector for tags stores too little to tell how many rows have no tag that abstains.
        if judge.selector is not None and judge.task.sampling.keeps_all:
            passes = judge.selector.answered(judge.selector.quoted(judge.selector.sample.estimates))
            expected = float(passes.mean())
            _warn_of_shift(counts["passed"], counts["scored"], expected, len(passes))
        remarks = [remark for kind in judge.policy.cuts_by_promise() for remark in kind.on_applying]
        if blank := counts["blank"]:  # With no prediction to abstain on, they would go unnoticed.
            remarks.append(f"The text is empty or missing in {blank:,} of the {job.unit}s.")
        return ApplyResult(
            job.journal.rows,
            counts["answered"],
            self._named(_ABSTAINED),
            counts["covered"] / counted if counted else None,
            expected,
            counts["wrong"] / counts["labelled"] if counts["labelled"] else None,
            sorted(self._shown, key=lambda example: example.abstain_reason or ""),
            judge.task.words,
            self._named(_HAS),
            counts["truncated"],
            remarks,
            str(job.output),
            job.unit,
        )

    def _named(self, prefix: str) -> dict[str, int]:
        return {k.removeprefix(prefix): n for k, n in self.counts.items() if k.startswith(prefix)}


def _warn_of_shift(passed: int, scored: int, expected: float, calibrated: int) -> None:
    if not scored:
        return
    pooled = (passed + expected * calibrated) / (scored + calibrated)
    noise = np.sqrt(pooled * (1 - pooled) * (1 / scored + 1 / calibrated))
    if abs(passed / scored - expected) > max(_SHIFT, 3 * noise):
        warn(
            f"Coverage is {passed / scored:.0%} here, and was {expected:.0%} at calibration. The "
            "input has probably shifted, so confidences and any certificate may not hold. "
            "`monitor` shows what has changed, and `review` draws a sample to calibrate on."
        )
