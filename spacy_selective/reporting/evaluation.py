"""The result of `evaluate`, from which metrics.json, the summary and the page are made."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..core.formatting import percent
from ..core.numeric import Array
from ..promises.checking import Check
from ..promises.policy import Policy
from . import sentences
from .figures import Facet, TaskFigures
from .summary import Case, Outcomes, Summary
from .wording import Wording

_VERSION = 1
Breakdown = Mapping[str, Summary]
"""The metrics for each value of something, such as the predicted label."""


@dataclass(frozen=True)
class FileMetrics:
    """The metrics of one labelled file, or of several together."""

    summary: Summary
    truncated: int
    """The number of rows that are too long for the model to read in full."""
    figures: Sequence[TaskFigures] = ()

    def task_sentences(self, *, leading: bool) -> list[str]:
        """Return the sentences of the figures that go before coverage and risk, or after them."""
        return [text for x in self.figures if bool(x.lead) == leading for text in x.sentences()]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How a pipeline did on labelled files. docs/reference.md explains the metrics."""

    task: str
    words: Wording
    method: str | None
    """The calibrator's, or None if there is none."""
    baseline: str
    """The name of the method that it is compared with."""
    answers_truncated: bool
    policy: Policy
    checks: Sequence[Check]
    """Each certificate tested on each file, and on all files together."""
    pooled: FileMetrics
    files: Mapping[str, FileMetrics]
    labels: Breakdown
    """By predicted label, the worst first."""
    report_by: Mapping[str, Breakdown]
    """For each column that the user named."""
    facets: Mapping[Facet, Breakdown]
    unjudged: Mapping[str, int]
    """For each label that the gold data never used, the number of predictions."""
    review: Mapping[str, Mapping[str, int]]
    """How many audit rows and uncertain rows went to each use."""

    @property
    def has_recall(self) -> bool:
        """True if the gold data has things to find, such as spans or tags."""
        return self.pooled.summary.recall is not None

    @property
    def is_contradicted(self) -> bool:
        """True if any file contradicts a certificate."""
        return any(check.status == "contradicted" for check in self.checks)

    def outcome(self, summary: Summary) -> str:
        """Return the coverage and risk of a summary as a sentence that starts in lower case."""
        return sentences.outcome(self.words, summary.rows, summary.coverage, summary.risk)

    def comparisons(self, summary: Summary) -> list[str]:
        """Return sentences on what the risk and recall of a summary would be without abstaining."""
        words, baseline_risk = self.words, summary.baseline_risk if self.method else None
        found = sentences.without_us(words, summary.risk, summary.all_risk, baseline_risk)
        if (recall := summary.recall) and recall.gold:
            found.append(
                f"It finds {percent(recall.answered)} of the {recall.gold:,} true {words.unit}. "
                f"{words.everything} would find {percent(recall.without_abstaining)}."
            )
        return found

    def to_dict(self) -> dict[str, Any]:
        """Return what metrics.json holds."""

        def entries(breakdown: Breakdown) -> dict[str, Any]:
            return {k: v.to_dict(self.baseline, self.words.unit) for k, v in breakdown.items()}

        def entry(file: FileMetrics, name: str) -> dict[str, Any]:
            found = file.summary.to_dict(self.baseline, self.words.unit)
            found["truncated"] = file.truncated
            for figures in file.figures:
                found |= figures.to_dict([check for check in self.checks if check.file == name])
            return found

        return {
            "format_version": _VERSION,
            "task": self.task,
            "words": self.words.to_dict(),
            "method": self.method,
            "baseline": self.baseline,
            "answers_truncated": self.answers_truncated,
            "operating_point": self.policy.to_dict(),
            "certificates": [*map(asdict, self.checks)],
            "pooled": entry(self.pooled, next(iter(self.files))),  # Only a lone file has figures.
            "files": {name: entry(file, name) for name, file in self.files.items()},
            "labels": entries(self.labels),
            "report_by": {column: entries(found) for column, found in self.report_by.items()},
            **{facet.key: entries(found) for facet, found in self.facets.items()},
            **({"unjudged": self.unjudged} if self.has_recall else {}),
            **({"review": self.review} if self.review else {}),
        }


@dataclass(frozen=True, kw_only=True)
class Report:
    """An evaluation with the outcomes and example rows that only the page shows."""

    evaluation: Evaluation
    outcomes: Mapping[str, Outcomes]
    """Those of each file."""
    influence: Mapping[str, float]
    """For each signal, how far the confidence moves when it is shuffled."""
    topics: Mapping[str, str]
    """What those signals are about, in words."""
    mistakes: Sequence[Case]
    unfamiliar: Sequence[Case]
    heldout: Mapping[str, tuple[Array, Array]]
    """Values of the annotated held-out rows by name, each with whether the model was right."""
    suspects: Sequence[Case]
    """Held-out rows that may be mislabelled."""
    least_threshold: float
