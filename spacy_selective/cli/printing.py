"""Sentences and tables on the terminal. Users' text stays text in both."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from ..core.errors import clipped, listed
from .suggestions import command_line
from .terminal import console, printable

_USES = {
    "fit": "fit the calibrator",
    "certify": "certify the risk",
    "threshold": "set the threshold",
    "measure": "are measured",
    "neighbours": "are kept as examples of their labels",
    "left_out": "are left out",
    "train": "are trained on",
    "heldout": "are held out",
}


def say(*sentences: str, stderr: bool = False, style: str = "") -> None:
    """Print each sentence on its own line, in a rich `style`, with control characters escaped."""
    for sentence in sentences:
        console(stderr=stderr).print(printable(sentence), soft_wrap=True, style=style)


def next_step(advice: str, *command: object, stderr: bool = False) -> None:
    """Print the advice, and the arguments of any `command` as a line that can be copied."""
    if not command:
        say(f"Next: {advice}.", stderr=stderr)
        return
    say(f"Next: {advice}:", f"  {command_line(*command)}", stderr=stderr)


def table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    legend: str = "",
    most: int = 60,
    names: int = 1,
    stderr: bool = False,
) -> None:
    """Print the first `most` rows under a title, with a `legend` below. No rows print nothing.

    The first `names` columns hold words, and are aligned left.
    """
    grid, body = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), list(rows)
    if not body:
        return
    for position, name in enumerate(header):
        side: Any = "left" if position < names else "right"
        grid.add_column(Text(printable(name)), justify=side, overflow="fold")
    for row in body[:most]:
        grid.add_row(*(Text(clipped(printable(value), 110)) for value in row))
    screen = console(stderr=stderr)
    screen.print(f"\n{printable(title)}", style="bold")
    screen.print(grid)
    if len(body) > most:
        say(f"... and {len(body) - most} more", stderr=stderr)
    if legend:
        say(legend, stderr=stderr, style="dim")


def review_uses(counts: Mapping[str, Mapping[str, int]] | None) -> None:
    """Print where reviewed rows went, given their counts by kind and then by use."""
    for kind, uses in (counts or {}).items():
        parts = [f"{count:,} {_USES[use]}" for use, count in uses.items() if count]
        say(
            f"Of the {kind} rows, {' and '.join(parts)}." if parts else f"There are no {kind} rows."
        )


def unjudged(counts: Mapping[str, int] | None) -> None:
    """Print, by label, how many spans are unjudged because the gold data lacks their label."""
    if counts:
        labels = listed(f"{label} ({count})" for label, count in counts.items())
        say(f"These spans are unjudged, since the gold data never uses their label: {labels}.")
