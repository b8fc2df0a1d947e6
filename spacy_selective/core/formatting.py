"""Figures as people read them, the same in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

BASELINE_TITLES = {"maxprob": "MaxProb", "precision": "Annotator precision"}


def percent(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def decimal(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def gain_text(entry: Mapping[str, Any]) -> str:
    """In points, with its interval."""
    if entry["gain"] is None:
        return "–"
    spread = entry["gain_interval"]
    bounds = f" [{spread[0] * 100:+.1f}, {spread[1] * 100:+.1f}]" if spread else ""
    return f"{entry['gain'] * 100:+.1f}{bounds}"
