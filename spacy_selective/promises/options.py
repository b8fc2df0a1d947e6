"""The options that say how much to answer and what to promise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..core.errors import SelectiveError
from ..core.options import Panel, option

DEFAULT_DELTA = 0.1
_SHARES = ("max_risk", "delta", "shortlist", "min_recall")

point_option = partial(option, panel=Panel.ANSWERING)


@dataclass(frozen=True)
class PointOptions:
    """An operating point as the user gives it. docs/thresholds.md explains each field."""

    threshold: float | None = point_option(
        None, "T", "Answer a row if its confidence is above this value, 0.8 by default."
    )
    coverage: float | None = point_option(
        None, "C", "Set the threshold so that this share of the rows, such as 0.7, is answered."
    )
    max_risk: float | None = point_option(
        None,
        "R",
        "Set the threshold so that at most this share of the answers, such as 0.05, is wrong, "
        "with a statistical guarantee.",
    )
    delta: float | None = point_option(
        None,
        "D",
        "The accepted chance that an unlucky sample of rows makes a guarantee false, "
        f"{DEFAULT_DELTA} by default.",
    )
    for_labels: Sequence[str] | str | None = point_option(
        None,
        "LABEL",
        "Set the threshold only for the rows that are predicted as this label, or a mask only for "
        "entities of this label.",
        flag="--for-label",
        repeatable=True,
    )
    shortlist: float | None = point_option(
        None,
        "P",
        "Also give each row a list of labels that includes the right one for this share of the "
        "rows, such as 0.95.",
    )
    min_recall: float | None = point_option(
        None,
        "R",
        "For redaction: mask enough words to hide this share of the entities, such as 0.95, with "
        "a statistical guarantee.",
    )

    def __post_init__(self) -> None:
        for name in ("threshold", "coverage", *_SHARES):
            if isinstance(text := getattr(self, name), str):
                raise SelectiveError(f"{name} is the text {text!r}. Give a number, like 0.1.")
        if sum(x is not None for x in (self.threshold, self.coverage, self.max_risk)) > 1:
            raise SelectiveError("Give only one of --threshold, --coverage and --max-risk.")
        if self.delta is not None and not self.certifies:
            raise SelectiveError(
                "--delta belongs to --max-risk, --shortlist or --min-recall. Add one, or leave "
                "it out."
            )
        if self.for_labels and self.shortlist is not None and not self.sets_threshold:
            raise SelectiveError("A shortlist is for all rows. Leave out --for-label.")
        if self.threshold is not None and not -1 <= self.threshold <= 1:
            raise SelectiveError(f"--threshold is {self.threshold}. Give a probability, like 0.8.")
        if self.coverage is not None and not 0 < self.coverage <= 1:
            raise SelectiveError(f"--coverage is {self.coverage}. Give a share up to 1, like 0.7.")
        for name in _SHARES:
            if (value := getattr(self, name)) is not None and not 1e-9 <= value < 1:
                flag = f"--{name.replace('_', '-')}"
                raise SelectiveError(f"{flag} is {value}. Give a share between 0 and 1.")

    @property
    def sets_threshold(self) -> bool:
        """True if the user gave a threshold, a coverage or a risk."""
        return any(value is not None for value in (self.threshold, self.coverage, self.max_risk))

    @property
    def leaves_threshold(self) -> bool:
        """True if only a shortlist or a mask was requested, so the threshold stays as it is."""
        return self.certifies and not self.sets_threshold

    @property
    def certifies(self) -> bool:
        """True if any promise was requested."""
        return self.needs_unused_rows or self.min_recall is not None

    @property
    def needs_unused_rows(self) -> bool:
        """True if a promise about fitted scores was requested, so rows are set aside for it."""
        return self.max_risk is not None or self.shortlist is not None

    @property
    def chance(self) -> float:
        """The probability with which each kind of promise may be false."""
        return self.delta or DEFAULT_DELTA
