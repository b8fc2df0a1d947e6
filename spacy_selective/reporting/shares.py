"""How much of the traffic has each label: as predicted, and as an audit corrects that."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..core.formatting import percent
from ..measures.intervals import Interval
from .figures import Section

OF_OTHER_ROWS = "the audit was drawn from other rows than this traffic"
OF_A_PART = "the audit was drawn from only a part of this traffic"
UNLIKE = (
    "the reviewed rows are no random sample of this traffic, since the pipeline gives them other "
    "labels, or abstains on another share of them"
)
OTHER_REPEATS = (
    "the reviewed rows are no random sample of this traffic, since texts that come many times have "
    "another share of them, as when duplicates were removed"
)
UNEVEN = (
    "the reviewed rows are no random sample of this traffic, since they are mostly from one "
    "stretch of it, and its labels change from start to end"
)


@dataclass(frozen=True)
class LabelShare:
    """One label's share of the traffic, with its 95% interval. It is an entry of `shares`."""

    estimate: float
    interval: Interval


@dataclass(frozen=True)
class Shares:
    """The share of the traffic's rows that has each label or tag, or a span with that label."""

    having: str
    """What is counted, to follow "the share of the rows": "with each tag"."""
    rows: int
    """The number of rows that have a text, which all shares are of."""
    predicted: Mapping[str, float]
    """The share that is predicted to have each label, whether or not the pipeline answers."""
    estimates: Mapping[str, LabelShare] = field(default_factory=dict)
    """Empty unless an audit is a random sample of this traffic."""
    audit: int = 0
    gaps: int = 0
    """The numbers of audit rows behind the estimates that have an answer, and that have none."""
    uncovered: int = 0
    """The number of rows that no audit was drawn from."""
    is_assumed: bool = False
    """True if the audit does not say where it was drawn, and is taken for a random sample."""
    rows_to_halve: int = 0
    """How many more audit rows would halve the widest interval."""
    problem: str | None = None
    """Why there are no estimates, although there is an audit."""

    @property
    def section(self) -> Section:
        """The table for the terminal and the page, with the most common label first."""
        title = f"share of the {self.rows:,} rows {self.having}"
        if not self.estimates:
            order = sorted(self.predicted, key=lambda label: -self.predicted[label])
            counts = [(label, percent(self.predicted[label])) for label in order]
            note = (
                "These count predictions, mistakes included, and can be far from the true shares."
            )
            note += (
                f" Those are not known: {self.problem}."
                if self.problem
                else " An audit gives those."
            )
            return Section(f"The predicted {title}", note, [("Label", "Predicted"), *counts])
        table = [("Label", "Share", "95% interval", "Predicted")]
        for label, found in sorted(self.estimates.items(), key=lambda entry: -entry[1].estimate):
            reach = " to ".join(map(percent, found.interval))
            table.append(
                (label, percent(found.estimate), reach, percent(self.predicted.get(label)))
            )
        return Section(f"The {title}", " ".join(self._basis()), table)

    def _basis(self) -> list[str]:
        sample = ", which are taken for a random sample of this traffic" * self.is_assumed
        sentences = [f"Share is the prediction, corrected with {self.audit:,} audit rows{sample}."]
        if self.gaps:
            sentences.append(
                f"The intervals allow for any label on the {self.gaps:,} audit rows that have no "
                "answer."
            )
        if self.uncovered:
            sentences.append(
                f"The intervals allow for any label on the {self.uncovered:,} rows that no audit "
                "was drawn from."
            )
        if more := self.rows_to_halve:
            # A new draw does not know the earlier ones, so some of its rows are audited already.
            draws = math.ceil(more * self.rows / (self.rows - self.audit))
            why = " That draws more, since some will be rows that are audited already."
            sentences.append(
                f"About {more:,} more audit rows would halve the widest interval: run `review` on "
                f"this traffic with `--audit {draws}` and another `--seed`."
                + why
                * (draws > 1.1 * more)
            )
        return sentences

    def next_steps(self) -> list[str]:
        """Return what to do if an audit gave no estimates."""
        step = "For the true share of each label, run `review` on all rows of this traffic."
        return [step] if self.problem else []

    def to_dict(self) -> dict[str, Any]:
        """Return the entries of monitor.json. `shares` is there only if an audit gave estimates."""
        names = ("rows", "audit", "gaps", "uncovered", "rows_to_halve", "problem")
        entries: dict[str, Any] = {
            "predicted_shares": dict(self.predicted),
            "shares_basis": {name: getattr(self, name) for name in names},
        }
        if self.estimates:
            entries["shares"] = {label: asdict(x) for label, x in self.estimates.items()}
        return entries
