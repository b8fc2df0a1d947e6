"""Read the confidence that an annotator states: a number on one of several scales, or a word."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.labels import label_key
from ..core.stored import Stored

FORMS = {
    "probability": "probabilities from 0 to 1",
    "percent": "percentages",
    "log": "log-probabilities",
    "points": "points",
    "word": "words such as high",
}
"""The ways to state a confidence, as messages name them."""
_WORDS = {
    0.5: ("very low", "very unsure", "very uncertain", "not confident", "guess"),
    0.6: ("low", "unsure", "uncertain", "not sure", "weak", "slightly confident"),
    0.68: ("medium low", "low medium"),
    0.75: ("medium", "med", "mid", "moderate", "somewhat confident", "fairly confident", "likely"),
    0.83: ("medium high", "fairly high"),
    0.9: ("high", "confident", "sure", "strong", "very likely"),
    0.97: ("very high", "very confident", "very sure", "highly confident", "almost certain"),
    0.99: ("certain", "definite"),
}
"""Only the order matters, since the calibrator learns what each is worth."""
_WORTH = {word: worth for worth, words in _WORDS.items() for word in words}
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(%|/\s*[1-9]\d{0,2})?")
_LEAST_SHARE = 0.05
"""A form that is rarer than this among the labelled rows is a slip, and no scale."""
_NEAREST, _ROUNDING = 1e-12, 1e-5
"""The least doubt that counts, and how far rounding can put a log-probability above 0."""


def is_blank(value: Any) -> bool:
    """Return True for an empty cell, however a table or a data frame writes one."""
    return value is None or str(value).strip().casefold() in ("", "-", "nan", "na", "n/a", "null")


def _parsed(value: Any) -> tuple[str, float] | None:
    """Return a cell's form and number, where `number` is the form of one without a unit."""
    text = str(value).strip().casefold().replace(",", ".").replace("−", "-")
    if (found := _NUMBER.fullmatch(text)) is None:
        worth = _WORTH.get(label_key(text.rstrip(".")).removesuffix(" confidence"))
        return None if worth is None else ("word", worth)
    number, unit = float(found[1]), found[2]
    if unit is None:
        return "number", number
    share = number / (100 if unit == "%" else int(unit[1:]))
    if not 0 <= share <= 1:
        return None
    return ("percent", share) if unit == "%" else ("points", (1 + share) / 2)


@dataclass(frozen=True)
class Scale(Stored):
    """How a column states its confidence. It is settled once, so a row's reading is its own."""

    kind = "stated_scale"
    forms: tuple[str, ...] = ("probability", "percent", "log", "word")
    points: int = 0
    """The most points that there are, such as 5, or 0 if bare numbers are no points."""
    least: float = 0.0
    """The lowest probability among the labelled rows, which a row without one gets."""
    most: float = 1 - 1e-4
    """What certainty counts as: a little above the highest other score, so it is no outlier."""
    has_gaps: bool = False
    """Whether a good share of the labelled rows state no confidence."""

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Scale":
        """Return the scale of these cells. It has no `forms` if they fit none."""
        parsed = [*filter(None, map(_parsed, cells))]
        numbers = [number for form, number in parsed if form == "number"]
        above_one, points = [number for number in numbers if number > 1], 0
        if sum(number <= 10 for number in above_one) > max(
            len(above_one) / 2, _LEAST_SHARE * len(numbers)
        ):
            points = (
                5 if sum(number > 5 for number in above_one) < _LEAST_SHARE * len(numbers) else 10
            )
        has_logs = sum(number < 0 for number in numbers) > sum(
            number > _ROUNDING for number in numbers
        )
        trial = cls(("log",) * has_logs, points)
        counts = Counter(found[0] for found in map(trial._classified, cells) if found)
        forms = tuple(form for form in FORMS if counts[form] > _LEAST_SHARE * counts.total())
        if "log" in forms and {"probability", "percent", "points"} & set(forms):
            forms = ()  # Numbers of both signs are logits or margins, which could mean anything.
        scores = [x for x in map(cls(forms, points).probability, cells) if x is not None]
        doubt = 1 - max((score for score in scores if score < 1), default=0.9)
        most = 1 - max(float(f"{doubt / 2:.0e}"), _NEAREST)
        least = math.floor(100 * min([*scores, most])) / 100
        return cls(forms, points, least, most, len(scores) < (1 - _LEAST_SHARE) * len(cells))

    @property
    def described(self) -> str:
        """The scale in words, such as "percentages"."""
        return " or ".join(FORMS[form] for form in self.forms) + f" up to {self.points}" * bool(
            self.points
        )

    def probability(self, value: Any) -> float | None:
        """Return the probability that a cell stands for, or None if it is not on this scale."""
        found = self._classified(value)
        return found[1] if found and found[0] in self.forms else None

    def mistakes_for_percent(self, cells: Sequence[Any]) -> bool:
        """Return True if `cells` are points, which would be read as percentages too low to be."""
        if self.points or "percent" not in self.forms or self.least <= 0.1:
            return False
        return Scale.of(cells).forms == ("points",)

    def _classified(self, value: Any) -> tuple[str, float] | None:
        if (parsed := _parsed(value)) is None or parsed[0] != "number":
            return parsed
        number = parsed[1]
        is_log = "log" in self.forms and "probability" not in self.forms
        if number < 0 or (is_log and number <= _ROUNDING):
            return "log", math.exp(min(number, 0))
        if self.points:
            is_points = number == 0 or 1 <= number <= self.points
            return ("points", (1 + number / self.points) / 2) if is_points else None
        if number > 1 or (number == 0 and self.forms == ("percent",)):
            return ("percent", number / 100) if number <= 100 else None
        return "probability", number
