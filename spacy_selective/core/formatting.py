"""Format figures for people, in the same way in the terminal and in reports."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_WIDEST_RATE, _WIDEST_GAIN = 0.5, 1.0
"""Wider intervals say nothing: a gain of 0 is that of no calibrator, and 1 of a perfect one."""


def percent(value: float | None) -> str:
    """Format a share as a percentage with one decimal, or None as a dash.

    A share that would round to 0.0% or 100.0% without being so is written <0.1% or >99.9%.
    """
    if value is None:
        return "–"
    text = f"{value:.1%}"
    return (
        {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 1e-9 < value < 1 - 1e-9 else text
    )


def stated(share: float) -> str:
    """Format a share that the user chose as a percentage without rounding, such as 5% or 0.25%."""
    return f"{share * 100:.12g}%"


def with_chance(delta: float) -> str:
    """Return a phrase such as "with probability 90%" for `1 - delta`, never rounded up to 100%."""
    return f"with probability {stated(round(1 - delta, 4 if delta > 1e-3 else 10))}"


def decimal(value: float | None, digits: int = 3) -> str:
    """Format a number with `digits` decimals, or None as a dash."""
    return "–" if value is None else f"{value:.{digits}f}"


def gain_text(entry: Mapping[str, Any]) -> str:
    """Format the `gain` and `gain_interval` of `entry` in points, as in "+1.2 [+0.3, +2.0]".

    An undefined gain gives a dash.
    """
    if entry["gain"] is None:
        return "–"
    spread = entry["gain_interval"]
    bounds = f" [{spread[0] * 100:+.1f}, {spread[1] * 100:+.1f}]" if spread else ""
    return f"{entry['gain'] * 100:+.1f}{bounds}"


def gain_for_people(entry: Mapping[str, Any]) -> str:
    """Format a gain as `gain_text` does, but with words for an interval that says nothing."""
    low, high = entry["gain_interval"] or (-math.inf, math.inf)
    if entry["gain"] == 0 and (low == high or math.isinf(low)):
        return "none"  # The ranking is that of the baseline.
    is_unknown = entry["gain"] is not None and high - low > _WIDEST_GAIN
    return "too few to tell" if is_unknown else gain_text(entry)


def is_vague(interval: Sequence[float]) -> bool:
    """Return True if the interval of a rate is too wide to be worth showing."""
    return interval[1] - interval[0] > _WIDEST_RATE


def upper_first(text: str) -> str:
    """Return `text` with its first letter in upper case and the rest unchanged."""
    return text[:1].upper() + text[1:]
