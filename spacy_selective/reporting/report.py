"""report.html: one page that needs no network, of a size that does not grow with the rows."""

import base64
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..core.formatting import upper_first
from ..measures.metrics import Steps, share
from . import plots
from .evaluation import Evaluation, Report
from .figures import Section
from .pages import write_page
from .summary import Outcomes

_SLIDER_STOPS = 200
_MOST_TABLE_ROWS = 200


def write_report(report: Report, folder: Path, pipeline: str, command: str) -> None:
    """Write report.html into `folder`, and each of its plots as a PNG file.

    `pipeline` is the name to show. `command` sets a threshold, once a number is put after it.
    """
    found, pooled = report.evaluation, Outcomes.join(list(report.outcomes.values()))
    scored, baseline = pooled.scored(), upper_first(found.words.baseline)
    figures = {
        "risk_coverage": plots.risk_coverage(report.outcomes, baseline),
        "reliability": plots.reliability(pooled, baseline),
        "accuracy": plots.accuracy_against({"Confidence": (scored.confidence, scored.correct)}),
    }
    if report.heldout:
        figures["difficulty"] = plots.accuracy_against(report.heldout)
    panels = {
        name: plots.risk_coverage({name: outcomes}, baseline)
        for name, outcomes in list(report.outcomes.items())[:8]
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
    write_page(
        folder / "report.html",
        report=report,
        found=found,
        pipeline=pipeline,
        command=command,
        files=[(name, file.summary) for name, file in found.files.items()],
        sections=_sections(found),
        unfamiliar_risk=share(~scored.correct[scored.unfamiliar]),
        familiar_risk=share(~scored.correct[~scored.unfamiliar]),
        images=images,
        stops=_slider_stops(pooled, found.policy.overall.value, report.least_threshold),
        most=_MOST_TABLE_ROWS,
    )


def _sections(found: Evaluation) -> list[tuple[Section, list[tuple[str, str]]]]:
    """Return the sections on the task's own figures, each with its files and their sentences."""
    sections: dict[tuple[str, str], tuple[Section, list[tuple[str, str]]]] = {}
    for name, file in found.files.items():
        for figures in file.figures:
            section = figures.section(name)
            key = section.title, name if section.table else ""
            texts = [] if figures.lead else figures.sentences()  # A lead is at the top of the page.
            sections.setdefault(key, (section, []))[1].extend((name, text) for text in texts)
    return list(sections.values())


def _slider_stops(outcomes: Outcomes, current: float, least: float) -> list[list[float | None]]:
    """Return [threshold, coverage, risk] by rising threshold, exact for the digits shown."""
    rows = outcomes.take(np.isfinite(outcomes.confidence))
    steps = Steps.of(rows.confidence, rows.correct)
    counts = np.linspace(1, len(rows), _SLIDER_STOPS)
    thresholds = {round(steps.threshold(steps.reaching(count)), 6) for count in counts} | {current}
    stops: list[list[float | None]] = []
    for threshold in sorted({max(value, least) for value in thresholds}):
        wrong = ~rows.correct[(rows.confidence > threshold) & ~rows.unfamiliar]
        stops.append([threshold, len(wrong) / len(outcomes), wrong.mean() if len(wrong) else None])
    return stops


def _image(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plots.as_svg(figure)).decode()
