"""The result of `evaluate`, from which metrics.json, the summary and the page are made."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..core.formatting import percent
from ..core.numeric import Array
from ..promises.checking import Check
from ..promises.policy import Policy
from . import sentences
from .figures import Facet, Section, TaskFigures
from .summary import Case, Outcomes, Summary
from .wording import Wording

_VERSION = 1
Breakdown = Mapping[str, Summary]
"""The metrics for each value of something, such as the predicted label."""


@dataclass(frozen=True)
class LeftForPeople:
    """How many rows have anything that abstains, which `apply --abstained` would set aside."""

    rows: int
    of: int

    def sentence(self, words: Wording) -> str:
        """Return that as a sentence, in the task's words."""
        if not self.rows:
            return "No row is left for people."
        which = f": those with one or more {words.unit} that abstain" * (not words.counts_rows)
        verb = "is" if self.rows == 1 else "are"
        return f"{self.rows:,} of the {self.of:,} rows {verb} left for people{which}."


@dataclass(frozen=True)
class Confusion:
    """How often the model gives one label where another is right. An entry of `confusions`."""

    gold: str
    predicted: str
    count: int
    answered: int
    """How many of those mistakes the pipeline let through."""


@dataclass(frozen=True)
class FileMetrics:
    """The metrics of one labelled file, or of several together."""

    summary: Summary
    truncated: int
    """The number of rows that are too long for the model to read in full."""
    left: LeftForPeople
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
    confusions: Sequence[Confusion]
    """The most frequent first."""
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

    @property
    def confusion_section(self) -> Section:
        """The table of the labels that are taken for each other."""
        rows = [(x.gold, x.predicted, f"{x.count:,}", f"{x.answered:,}") for x in self.confusions]
        return Section(
            "The labels that are most often confused",
            "These are the model's mistakes. The last column counts those that the pipeline let "
            "through.",
            [("True label", "Taken for", self.words.unit.capitalize(), self.words.column), *rows],
        )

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
            found["left_for_people"] = asdict(file.left)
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
            "confusions": [*map(asdict, self.confusions)],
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
    """For each kind of evidence, named in words, how far the confidence moves if it is shuffled."""
    mistakes: Sequence[Case]
    unfamiliar: Sequence[Case]
    heldout: Mapping[str, tuple[Array, Array]]
    """Values of the annotated held-out rows by name, each with whether the model was right."""
    suspects: Sequence[Case]
    """Held-out rows that may be mislabelled."""
    least_threshold: float
