"""Run long work in chunks. Library code reports progress here, and the command line draws it."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]
Row = TypeVar("Row")
Result = TypeVar("Result")
TextsOf = Callable[[Any], Sequence[str]]

CHUNK_ROWS, CHUNK_CHARS = 512, 500_000
display: ContextVar[Display | None] = ContextVar("progress_display", default=None)
_on_row: ContextVar[Callable[[], None] | None] = ContextVar("progress_on_row", default=None)


def finish_row() -> None:
    """Move the bar of `run_rows` by one row now, in work so slow that a chunk takes too long."""
    if report := _on_row.get():
        report()


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Advance]:
    """Yield a function to call with each number of finished steps, out of `total` if it is known.

    A bar named `title` is drawn only if the context variable `display` is set.
    """
    draw = display.get()
    if draw is None:
        yield lambda _steps: None
    else:
        with draw(title, total) as advance:
            yield advance


def chunks_of(rows: Iterable[Row], texts: TextsOf = tuple, chars: int = 0) -> Iterator[list[Row]]:
    """Yield `rows` in lists that end at `CHUNK_ROWS` rows, or at `chars` or else `CHUNK_CHARS`.

    `texts` gives the texts of a row. The same rows always give the same chunks.
    """
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += sum(map(len, texts(row)))
        if len(chunk) == CHUNK_ROWS or size >= (chars or CHUNK_CHARS):
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def run_rows(
    title: str,
    rows: Iterable[Row],
    work: Callable[[list[Row]], Result],
    texts: TextsOf = tuple,
    done: int = 0,
    total: int | None = None,
) -> list[Result]:
    """Call `work` on each chunk of `rows`, report progress as `title`, and return the results.

    `texts` gives the texts of a row. `done` counts rows that were finished earlier, and `total` is
    the number to show where `rows` has no length.
    """
    results, ahead = [], 0

    def on_row() -> None:
        nonlocal ahead
        ahead += 1
        advance(1)

    with progress(title, len(rows) if isinstance(rows, Sized) else total) as advance:
        advance(done)
        token = _on_row.set(on_row)
        try:
            for chunk in chunks_of(rows, texts):
                results.append(work(chunk))
                advance(len(chunk) - ahead)
                ahead = 0
        finally:
            _on_row.reset(token)
    return results
