"""Score the rows of requests that arrive together in one batch, and keep slow rows out of it."""

import asyncio
import contextlib
import contextvars
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar, cast

from ..core.connection import PUT_OFF, may_wait
from ..core.errors import SelectiveError, Unavailable, first_line
from ..core.progress import CHUNK_ROWS, chunks_of
from ..judge.annotators import sources_among
from ..judge.judge import Judge
from ..sources.base import Texts
from ..tasks.view import Record

Result = TypeVar("Result")
_BATCH_CHARS = 8_000
"""Enough to spread the fixed cost of a batch, and little enough that the next comes soon."""
_LINGER_SHARE, _LINGER_SECONDS = 0.2, 0.05
_LONG_THREADS, _WAITING_THREADS = 2, 512
_MOST_APART = 256
"""Half of the server's queue, so that a stalled LLM leaves room for the rows that need none."""


class Crowded(SelectiveError):
    """The rows would have to wait for an LLM, as too many requests already do."""


class RowFailure(SelectiveError):
    """The pipeline failed on the row at `position`, or if that is None, on the rows together."""

    def __init__(self, cause: str, position: int | None) -> None:
        super().__init__(cause)
        self.position = position


class _Piece(NamedTuple):
    """Some rows of one request, which wait for a shared batch."""

    rows: Sequence[Texts]
    found: asyncio.Future[Sequence[Record | None]]


class Batcher:
    """Scores for the tasks of one event loop, in threads that take turns at the pipeline.

    Ordinary rows go through one thread, in a batch of all that arrived while the last one ran. Long
    texts have threads of their own. So have rows that wait for an LLM, and those of a batch that
    failed, so that a request gets only its own delays and errors.
    """

    def __init__(self, judge: Judge, explain: bool, count_batch: Callable[[int], None]) -> None:
        """Score with the context variables of the caller. `count_batch` gets each batch's size."""
        self._judge, self._explain, self._count_batch = judge, explain, count_batch
        self._context = contextvars.copy_context()
        source = judge.source
        direct = (x for x in sources_among(source, judge.signals) if x not in source.parts)
        self._always_waits = any(x.is_remote for x in direct)
        self._sometimes_waits = not self._always_waits and any(x.is_remote for x in source.parts)
        self._pools = [*map(ThreadPoolExecutor, (1, _LONG_THREADS, _WAITING_THREADS))]
        self._shared, self._long, self._apart = self._pools
        self._queue: deque[_Piece] = deque()
        self._waiting = 0
        self._arrived = asyncio.Event()
        self._draining: asyncio.Task[None] | None = None

    def close(self) -> None:
        """Drop the work that has not begun, and let the threads end."""
        for pool in self._pools:
            pool.shutdown(wait=False, cancel_futures=True)

    async def records(self, rows: Sequence[Texts]) -> list[Record]:
        """Return the judge's record for each of one request's `rows`.

        Raises RowFailure if the pipeline fails on them, and Unavailable if it fails for another
        reason. Raises Crowded if they cannot wait for an LLM.
        """
        records: list[Record | None] = []
        # One piece at a time, so that a large request lets the others in between.
        for piece in chunks_of(rows, chars=_BATCH_CHARS):
            start = len(records)
            records += await self._without_waiting(piece)
            if left := [n for n in range(start, len(records)) if records[n] is None]:
                for n, record in zip(left, await self._waited_for(rows, left), strict=True):
                    records[n] = record
        return cast(list[Record], records)

    async def _waited_for(self, rows: Sequence[Texts], positions: Sequence[int]) -> list[Record]:
        if self._sometimes_waits and self._waiting >= _MOST_APART:
            raise Crowded("Too many requests are waiting for the LLM. Try again in a moment.")
        self._waiting += 1
        try:
            return await self.apart(self._alone, rows, positions)
        finally:
            self._waiting -= 1

    async def apart(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Return `work(*arguments)`, from a thread in which it may wait as long as it needs."""
        return await self._run(self._apart, in_passing_thread, work, *arguments)

    def _run(
        self, pool: ThreadPoolExecutor, work: Callable[..., Result], *arguments: Any
    ) -> asyncio.Future[Result]:
        return asyncio.wrap_future(pool.submit(self._context.copy().run, work, *arguments))

    async def _without_waiting(self, rows: Sequence[Texts]) -> Sequence[Record | None]:
        if self._always_waits:
            return [None] * len(rows)
        if _size(rows) > 2 * _BATCH_CHARS:
            return await self._run(self._long, in_passing_thread, self._attempt, rows)
        self._queue.append(piece := _Piece(rows, asyncio.get_running_loop().create_future()))
        self._arrived.set()
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await piece.found

    async def _drain(self) -> None:
        while self._queue:
            pieces, rows, size, began = [], list[Texts](), 0, time.monotonic()
            while self._queue and size < _BATCH_CHARS and len(rows) < CHUNK_ROWS:
                pieces.append(piece := self._queue.popleft())
                rows += piece.rows
                size += _size(piece.rows)
            found = iter(await self._run(self._shared, self._attempt, rows))
            for piece in pieces:
                records = [next(found) for _ in piece.rows]
                if not piece.found.cancelled():
                    piece.found.set_result(records)
            if size < _BATCH_CHARS:
                took = time.monotonic() - began
                await self._linger(len(self._queue) + len(pieces), _LINGER_SHARE * took)

    async def _linger(self, expected: int, seconds: float) -> None:
        """Give the clients that were just answered a moment to send their next rows.

        Otherwise steady clients fall into two groups, and each pays the fixed cost of a batch.
        """
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LINGER_SECONDS)):
                while len(self._queue) < expected:
                    self._arrived.clear()
                    await self._arrived.wait()

    def _attempt(self, rows: Sequence[Texts]) -> Sequence[Record | None]:
        """Return the records of `rows`, with None for each that has to be scored apart."""
        may_wait.set(False)
        try:
            records = self._score(rows)
        except Exception:
            return [None] * len(rows)
        return [None if x.get("abstain_reason") == PUT_OFF else x for x in records]

    def _alone(self, rows: Sequence[Texts], positions: Sequence[int]) -> list[Record]:
        """Return the records of the `rows` at `positions`. If that fails, bisect for the cause."""
        try:
            return self._score([rows[n] for n in positions])
        except Unavailable:
            raise
        except (OSError, MemoryError) as error:
            raise Unavailable(_cause(error)) from None
        except Exception as error:
            cause = _cause(error)
        if len(positions) == 1:
            raise RowFailure(cause, positions[0])
        middle = len(positions) // 2
        self._alone(rows, positions[:middle])
        self._alone(rows, positions[middle:])
        raise RowFailure(cause, None)

    def _score(self, rows: Sequence[Texts]) -> list[Record]:
        self._count_batch(len(rows))
        return self._judge.records(rows, self._explain)


def in_passing_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Return `work(*arguments)`, from a thread that ends with it.

    A thread that has run torch keeps its OpenMP workers. With more of those than cores, they sleep
    between operations, which slows down the thread that scores by a third.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, work, *arguments).result()


def _size(rows: Sequence[Texts]) -> int:
    return sum(len(text) for row in rows for text in row)


def _cause(error: Exception) -> str:
    if isinstance(error, SelectiveError):
        return str(error)
    return f"The pipeline failed with {type(error).__name__}: {first_line(error)}."
