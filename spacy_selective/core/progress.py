"""Long work and its progress. Library code reports it here and only the command line draws it."""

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


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Advance]:
    draw = display.get()
    if draw is None:
        yield lambda _steps: None
    else:
        with draw(title, total) as advance:
            yield advance


def chunks_of(rows: Iterable[Row], texts: TextsOf = tuple) -> Iterator[list[Row]]:
    """Bounded in rows and in characters. The cuts depend on the rows alone."""
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += sum(map(len, texts(row)))
        if len(chunk) == CHUNK_ROWS or size >= CHUNK_CHARS:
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
    """The one loop over rows: what `work` gives for each chunk. `done` rows came before these."""
    results = []
    with progress(title, len(rows) if isinstance(rows, Sized) else total) as advance:
        advance(done)
        for chunk in chunks_of(rows, texts):
            results.append(work(chunk))
            advance(len(chunk))
    return results
