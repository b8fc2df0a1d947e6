"""Figures as people read them, the same in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

BASELINE_TITLES = {"maxprob": "MaxProb", "precision": "Annotator precision", "score": "Own score"}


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


def extra_figures(entry: Mapping[str, Any]) -> list[str]:
    """Of one file's shortlists, tags or mask, as sentences that lack only their start."""
    sentences = []
    if own := entry.get("shortlist"):
        sentences.append(
            f"the shortlist holds the right label for {percent(own['holds'])} of the rows, with "
            f"{own['size']:.1f} labels on average."
        )
        if own["size_if_abstained"] is not None:
            sentences[-1] += (
                f" Among abstained rows it is {percent(own['holds_if_abstained'])}, with "
                f"{own['size_if_abstained']:.1f}."
            )
    if "texts" in entry:
        sentences.append(
            f"{percent(entry['texts_decided'])} of the {entry['texts']:,} texts have no tag that "
            f"abstains. Of the true tags, {percent(entry['true_tags_refused'])} got a no."
        )
    if own := entry.get("mask"):
        sentences.append(
            f"the mask hides {percent(own['words_masked'])} of the words, and "
            f"{percent(own['recall'])} of the gold spans in full."
        )
    return sentences + [check["message"] for check in further_checks(entry)]


def further_checks(entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """What one file says of the promise of a shortlist or a mask."""
    parts = (entry.get(name, {}) for name in ("shortlist", "mask"))
    return [check for part in parts for check in part.get("certificates", ())]
