"""Progress of long work. Library code reports it here and only the command line draws it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

display: ContextVar[Display | None] = ContextVar("progress_display", default=None)


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Advance]:
    draw = display.get()
    if draw is None:
        yield lambda _steps: None
    else:
        with draw(title, total) as advance:
            yield advance
