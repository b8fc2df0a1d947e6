"""Whether new traffic, which has no labels, looks like the rows of the calibration.

With many rows any test fires, so a change has to be both beyond chance and large.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats

from ..core.errors import clipped
from ..core.formatting import percent, upper_first
from ..core.numeric import Array
from .wording import Wording

_CHANCE = 0.0005
"""The significance level of each check. It is small because people look after every batch."""
_HINT = 0.05
"""The level at which a large change is mentioned without an alarm."""
BINS = 10


@dataclass(frozen=True)
class Quantity:
    """A figure that is compared between calibration and now, with the templates that report it."""

    name: str
    least: float
    """The least change that matters: for `MIX` in Cohen's w, for `SCORED` as a relative drop."""
    title: str
    """Names its row in the page's table. It is empty if it has none."""
    sentence: str
    advice: str = ""
    show: Callable[[float], str] = percent


_SHARE = "{now} of the {unit} are %s, against {then} at calibration."
UNFAMILIAR = Quantity("unfamiliar", 0.03, "Unfamiliar", _SHARE % "unfamiliar")
ANSWERED = Quantity("answered", 0.05, "{answered}", _SHARE % "{answered}")
CONFIDENCE = Quantity(
    "confidence",
    0.05,
    "Mean confidence",
    "The mean confidence is {now}, and was {then}.",
    show="{:.2f}".format,
)
LABEL = Quantity("label", 0.1, "Predicted as", _SHARE % "predicted as {label}")
MIX = Quantity("labels", 0.5, "", "The mix of predicted labels is far from that at calibration.")
SCORED = Quantity(
    "scored",
    0.25,
    "Rows with any confidence",
    "Only {now} of the rows got any confidence, far fewer than before.",
    "Check the input: its texts may be empty, in another column, or changed in form.",
)


@dataclass(frozen=True)
class ShiftCheck:
    """One quantity at calibration and now, and whether the change is a shift."""

    quantity: Quantity
    then: float
    now: float
    alarm: bool
    label: str | None = None
    is_hint: bool = False
    """True if the change is large and unlikely by chance, though perhaps not enough to alarm."""

    @property
    def shows_more_doubt(self) -> bool:
        """True if more rows are unfamiliar than at calibration, or the pipeline is less sure."""
        is_less_sure = self.quantity in (ANSWERED, CONFIDENCE) and self.now < self.then
        return is_less_sure or (self.quantity is UNFAMILIAR and self.now > self.then)

    def title(self, words: Wording) -> str:
        """Return the name of its row in the page's table, which any label is to follow."""
        return upper_first(self.quantity.title.format(answered=words.answered))

    def sentence(self, words: Wording) -> str:
        """Return the change as a sentence, in the task's words."""
        then, now = map(self.quantity.show, (self.then, self.now))
        names = {"unit": words.watched_unit, "label": clipped(self.label or "", 60)}
        return self.quantity.sentence.format(then=then, now=now, answered=words.answered, **names)

    def to_dict(self) -> dict[str, Any]:
        """Return its entry in monitor.json."""
        entry = {
            "name": self.quantity.name,
            "then": self.then,
            "now": self.now,
            "alarm": self.alarm,
        }
        return entry if self.label is None else entry | {"label": self.label}


@dataclass
class Profile:
    """Counts of predictions, whose size does not grow with their number."""

    labels: Array
    confidences: Array = field(default_factory=lambda: np.zeros(BINS))
    count: int = 0
    draws: int = 0
    """The number of independent units. All spans of one text are one."""
    answered: int = 0
    unfamiliar: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(
        self, labels: Array, confidence: Array, answered: Array, unfamiliar: Array, draws: int
    ) -> None:
        """Count predictions, given as (n,) arrays, that come from `draws` independent units."""
        self.labels += np.bincount(labels, minlength=len(self.labels))
        self.confidences += np.histogram(confidence, BINS, (0, 1))[0]
        self.count += len(labels)
        self.draws += draws
        self.answered += int(answered.sum())
        self.unfamiliar += int(unfamiliar.sum())
        self.total += float(confidence.sum())
        self.squares += float((confidence**2).sum())

    @property
    def mean(self) -> float:
        """The mean confidence."""
        return self.total / self.count

    @property
    def variance(self) -> float:
        """The variance of the confidence, kept above zero."""
        return max(self.squares / self.count - self.mean**2, 1e-6)

    @property
    def histogram(self) -> list[float]:
        """The share of the predictions in each bin of confidence."""
        return [float(count) / max(self.count, 1) for count in self.confidences]


def compare(
    then: Profile, now: Profile, labels: Sequence[str], *, has_unfamiliar: bool
) -> list[ShiftCheck]:
    """Test the traffic `now` against the calibration `then`, and return a check for each quantity.

    Of `labels`, the five whose share moved most get a check. `has_unfamiliar` says whether the
    pipeline turns unfamiliar rows away.
    """

    def check(quantity: Quantity, before: float, after: float, p_value: float) -> ShiftCheck:
        change = after - before if quantity is UNFAMILIAR else abs(after - before)
        alarm, is_hint = (bool(change >= quantity.least and p_value < x) for x in (_CHANCE, _HINT))
        return ShiftCheck(quantity, float(before), float(after), alarm, is_hint=is_hint)

    def share(quantity: Quantity, before: float, after: float, tests: int = 1) -> ShiftCheck:
        before, after = before / then.count, after / now.count
        return check(quantity, before, after, tests * _fisher(before, then.draws, after, now.draws))

    checks = [share(UNFAMILIAR, then.unfamiliar, now.unfamiliar)] if has_unfamiliar else []
    checks.append(share(ANSWERED, then.answered, now.answered))
    variance = max(then.variance, now.variance) * (1 / then.draws + 1 / now.draws)
    p_value = 2 * stats.t.sf(
        abs(now.mean - then.mean) / np.sqrt(variance), min(then.draws, now.draws)
    )
    checks.append(check(CONFIDENCE, then.mean, now.mean, p_value))
    checks.append(check(MIX, 0.0, *_mix(then, now)))
    moved = np.argsort(-np.abs(now.labels / now.count - then.labels / then.count), kind="stable")
    return checks + [
        replace(share(LABEL, then.labels[n], now.labels[n], len(labels)), label=labels[n])
        for n in moved[:5]
    ]


def scored_share(before: float, rows: int, scored: int, new_rows: int) -> ShiftCheck:
    """Test whether far fewer rows get any confidence, as empty ones and those without spans do not.

    At calibration it was a share `before` of `rows`. It is `scored` of `new_rows` in the traffic.
    """
    after = scored / new_rows
    alarm = after < (1 - SCORED.least) * before and _fisher(before, rows, after, new_rows) < _CHANCE
    return ShiftCheck(SCORED, before, after, alarm)


def _fisher(before: float, rows: int, after: float, new_rows: int) -> float:
    """Return the two-sided p-value of Fisher's exact test that two shares are equal."""
    old, new = round(before * rows), round(after * new_rows)
    counts = stats.hypergeom(rows + new_rows, old + new, new_rows)
    return float(2 * min(counts.cdf(new), counts.sf(new - 1)))


def _mix(then: Profile, now: Profile) -> tuple[float, float]:
    """Return Cohen's w between the mixes of labels, less its bias, and the chi-squared p-value."""
    before, after = then.labels / then.count, now.labels / now.count
    pooled = (before * then.draws + after * now.draws) / (then.draws + now.draws)
    weight = 1 / (1 / then.draws + 1 / now.draws)
    is_common = pooled * min(then.draws, now.draws) >= 3  # The rare ones count as one.
    before, after, pooled = (
        np.r_[mix[is_common], mix[~is_common].sum()] for mix in (before, after, pooled)
    )
    if (freedom := int((pooled > 0).sum()) - 1) < 1:
        return 0.0, 1.0
    statistic = weight * ((after - before) ** 2 / pooled.clip(1e-12)).sum()
    return float(np.sqrt(max(statistic - freedom, 0) / weight)), float(
        stats.chi2.sf(statistic, freedom)
    )
