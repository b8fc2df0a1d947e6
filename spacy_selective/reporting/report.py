"""report.html: one page that needs no network, of a size that does not grow with the rows."""

import base64
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..core.formatting import upper_first
from ..core.numeric import Array
from ..measures.metrics import Steps, share
from . import plots
from .pages import template
from .summary import Case, Outcomes

_SLIDER_STOPS = 200
_MOST_TABLE_ROWS = 200


@dataclass(frozen=True)
class Report:
    pipeline: str
    metrics: Mapping[str, Any]
    files: Mapping[str, Outcomes]
    command: str
    """Sets a threshold, once the number is put after it."""
    influence: Mapping[str, float]
    mistakes: Sequence[Case]
    heldout: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    """For Figure 1: values of the held-out rows by name, each with whether the model was right."""
    suspects: Sequence[Case] = ()
    least_threshold: float = -1.0
    unfamiliar: Sequence[Case] = ()
    topics: Mapping[str, str] = field(default_factory=dict)
    """What the names in `influence` are about."""


def write_report(report: Report, folder: Path) -> None:
    """The page, and each of its plots as a file."""
    pooled = Outcomes.join(list(report.files.values()))
    scored, baseline = pooled.scored(), upper_first(report.metrics["words"]["baseline"])
    figures = {
        "risk_coverage": plots.risk_coverage(report.files, baseline),
        "reliability": plots.reliability(pooled, baseline),
        "accuracy": plots.accuracy_against({"Confidence": (scored.confidence, scored.correct)}),
    }
    if report.heldout:
        figures["difficulty"] = plots.accuracy_against(report.heldout)
    panels = {
        name: plots.risk_coverage({name: outcomes}, baseline)
        for name, outcomes in list(report.files.items())[:8]
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for name, figure in figures.items():
            plots.save(figure, folder / f"{name}.png")
        # On the page every panel is an image of its own, so that they wrap on a narrow screen.
        images = {
            "curves": [_image(figure) for figure in panels.values()],
            "reliability": _image(figures["reliability"]),
            "accuracy": _image(figures["accuracy"]),
            "heldout": [_image(plots.accuracy_against({k: v})) for k, v in report.heldout.items()],
        }
    page = template("report.html.jinja").render(
        report=report,
        metrics=report.metrics,
        unfamiliar_risk=share(~scored.correct[scored.unfamiliar]),
        familiar_risk=share(~scored.correct[~scored.unfamiliar]),
        images=images,
        stops=slider_stops(
            pooled,
            report.metrics["operating_point"]["overall"]["threshold"],
            report.least_threshold,
        ),
        most=_MOST_TABLE_ROWS,
    )
    (folder / "report.html").write_text(page, "utf-8", errors="replace")


def slider_stops(
    outcomes: Outcomes, current: float, least: float = -1.0
) -> list[list[float | None]]:
    """Threshold, coverage and risk, by rising threshold. Each is exact for the digits shown."""
    own = outcomes.take(np.isfinite(outcomes.confidence))
    steps = Steps.of(own.confidence, own.correct)
    counts = np.linspace(1, len(own), _SLIDER_STOPS)
    thresholds = {round(steps.threshold(steps.reaching(count)), 6) for count in counts} | {current}
    stops: list[list[float | None]] = []
    for threshold in sorted({max(value, least) for value in thresholds}):
        wrong = ~own.correct[(own.confidence > threshold) & ~own.unfamiliar]
        stops.append([threshold, len(wrong) / len(outcomes), wrong.mean() if len(wrong) else None])
    return stops


def _image(figure: Any) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plots.as_svg(figure)).decode()
