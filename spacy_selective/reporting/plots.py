"""The plots. They are drawn without pyplot, so they need no display and touch no global state."""

import io
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.errors import clipped
from ..core.numeric import Array
from ..measures.metrics import equal_bins, risk_curve
from .summary import Outcomes

_OURS, _BASELINE, _IDEAL = "#0072b2", "#d55e00", "#777777"
_POINTS = 300
_COLUMNS, _MOST_PANELS = 2, 8


def risk_coverage(files: Mapping[str, Outcomes], baseline: str) -> Figure:
    """Draw risk against coverage for the confidence, the named `baseline` and a perfect ranking.

    Returns a figure with a panel for each of the first eight `files`.
    """
    shown = list(files.items())[:_MOST_PANELS]
    columns = min(len(shown), _COLUMNS)
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(4.8 * columns, 3.6 * rows), layout="constrained")
    for panel, (name, outcomes) in enumerate(shown, start=1):
        axes, scored = figure.add_subplot(rows, columns, panel), outcomes.scored()
        count = len(scored)
        # The first few rows swing between 0 and 1, and would set the scale for nothing.
        ranks = np.unique(np.linspace(count // 100, count - 1, _POINTS).astype(int))
        curves = (
            ("Our confidence", scored.confidence, _OURS, "-"),
            (baseline, scored.baseline, _BASELINE, "--"),
            ("Best possible", scored.correct.astype(float), _IDEAL, ":"),
        )
        for label, confidence, colour, style in curves:
            risk = risk_curve(confidence, scored.correct)[ranks]
            axes.plot((ranks + 1) / count, risk, style, color=colour, label=label)
        if scored.answered.any():
            point = (scored.answered.mean(), 1 - scored.correct[scored.answered].mean())
            axes.plot(*point, "o", color=_OURS, markeredgecolor="white", label="Threshold")
        _label(axes, "Answered (coverage)", "Wrong among those (risk)")
        axes.set_title(clipped(name, 44), parse_math=False, fontsize=11)
        axes.set(xlim=(0, 1.02), ylim=(0, None))
    return figure


def reliability(outcomes: Outcomes, baseline: str) -> Figure:
    """Draw a reliability diagram of the confidence and of the named `baseline`."""
    figure = Figure(figsize=(4.8, 3.6), layout="constrained")
    axes, scored = figure.add_subplot(), outcomes.scored()
    axes.plot([0, 1], [0, 1], ":", color=_IDEAL, label="Perfect")
    axes.plot(
        *equal_bins(scored.confidence, scored.correct)[:2],
        "o-",
        color=_OURS,
        label="Our confidence",
    )
    axes.plot(
        *equal_bins(scored.baseline, scored.correct)[:2], "s--", color=_BASELINE, label=baseline
    )
    _label(axes, "Stated confidence", "Share right")
    return figure


def accuracy_against(series: Mapping[str, tuple[Array, Array]]) -> Figure:
    """Draw accuracy against each named (values, correct), in ten bins: the paper's Figure 1."""
    figure = Figure(figsize=(4.8 * len(series), 3.4), layout="constrained")
    for panel, (name, (values, correct)) in enumerate(series.items(), start=1):
        axes = figure.add_subplot(1, len(series), panel)
        axes.plot(*equal_bins(values, correct, 10)[:2], "o-", color=_OURS)
        _label(axes, name, "Accuracy")
        axes.set(ylim=(-0.03, 1.03))
    return figure


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{round(share * 100, 4):g}%")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize=9)


def save(figure: Figure, path: Path) -> None:
    """Write a figure to `path` as a PNG file."""
    figure.savefig(path, format="png", dpi=130, metadata={"Software": None})


def as_svg(figure: Figure) -> bytes:
    """Return a figure as SVG, with the same bytes on every run."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "spacy-selective"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
