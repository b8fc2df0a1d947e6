"""Figures as people read them, the same in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any


def percent(value: float | None) -> str:
    """Only none is 0.0%, and only all is 100.0%."""
    if value is None:
        return "–"
    text = f"{value:.1%}"
    return (
        {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 1e-9 < value < 1 - 1e-9 else text
    )


def stated(share: float) -> str:
    """A share that somebody chose, with the digits that it has."""
    return f"{share * 100:.12g}%"


def with_chance(delta: float) -> str:
    """Never rounded up to a certainty."""
    return f"with probability {stated(round(1 - delta, 4 if delta > 1e-3 else 10))}"


def decimal(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def gain_text(entry: Mapping[str, Any]) -> str:
    """In points, with its interval."""
    if entry["gain"] is None:
        return "–"
    spread = entry["gain_interval"]
    bounds = f" [{spread[0] * 100:+.1f}, {spread[1] * 100:+.1f}]" if spread else ""
    return f"{entry['gain'] * 100:+.1f}{bounds}"


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]
