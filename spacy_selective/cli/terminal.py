"""Messages, warnings and progress on standard error, and the exit status."""

import contextlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ..core.errors import CertificationError, SelectiveError, SelectiveWarning, logger, shortened
from ..core.progress import Advance, display
from ..core.spelling import on_command_line

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """Return `value` as text, with each character that could steer a terminal escaped."""
    return _CONTROL.sub(lambda mark: ascii(mark[0])[1:-1], str(value))


def console(*, stderr: bool) -> Console:
    """Return a console for standard error or output, on which a user's [bracket] is no markup."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 140
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def _say(kind: str, message: object, style: str) -> None:
    console(stderr=True).print(f"{kind}: {printable(message)}", style=style, soft_wrap=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("Note", record.getMessage(), "")


@contextlib.contextmanager
def _bar(title: str, total: int | None) -> Iterator[Advance]:
    title, screen = shortened(printable(title), 70), console(stderr=True)
    if not screen.is_terminal:
        screen.print(f"{title}...")
        yield lambda _steps: None
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    with Progress(*columns, TimeRemainingColumn(), console=screen, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Show a command's progress and messages, and end it without a traceback on a mistake."""
    said, usual = set[str](), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if not issubclass(category, SelectiveWarning):
            usual(message, category, *details)
        elif str(message) not in said:
            said.add(str(message))
            _say("Warning", message, "yellow")

    token, notes, level = display.set(_bar), _Notes(), logger.level
    spelling = on_command_line.set(True)
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=SelectiveWarning):
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    except SelectiveError as error:
        _say("Error", error, "red")
        raise typer.Exit(3 if isinstance(error, CertificationError) else 1) from None
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except (OSError, MemoryError) as error:
        cause = str(error) or "out of memory"
        _say("Error", f"{cause}. Earlier outputs are whole. Fix that and run it again.", "red")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        _say("Stopped", "earlier outputs are whole. train and apply --resume go on from here.", "")
        raise typer.Exit(130) from None
    finally:
        display.reset(token)
        on_command_line.reset(spelling)
        logger.removeHandler(notes)
        logger.setLevel(level)
