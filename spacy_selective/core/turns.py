"""Let threads take turns at a pipeline, and give up their turn for a wait or in long work.

spaCy's components and users' own are not all safe to run from two threads at once. So one thread
computes at a time, and the others get their turn at the points that are marked with this module.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterator

_SLICE_SECONDS = 0.25


class Turns:
    """A lock that threads get in the order in which they asked for it."""

    def __init__(self) -> None:
        self._queue: deque[threading.Event] = deque()
        """The first has the turn."""
        self._guard = threading.Lock()

    @property
    def is_mine(self) -> bool:
        """Return True if the calling thread is within `taken`."""
        return self in _held.turns

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        """Wait for the calling thread's turn, and run the block in it. Blocks may not nest."""
        try:
            if not _held.turns:
                _held.since = None
            _held.turns[self] = ticket = threading.Event()
            self.enter(ticket)
            yield
        finally:
            self.leave(_held.turns.pop(self))

    def enter(self, ticket: threading.Event) -> None:
        """Put `ticket` in the queue, and return once it is the first."""
        with self._guard:
            self._queue.append(ticket)
            self._queue[0].set()
        ticket.wait()
        _held.since = _held.since or time.monotonic()

    def leave(self, ticket: threading.Event) -> None:
        """Take `ticket` out of the queue, if it is in it, and wake the next thread."""
        with self._guard:
            if ticket in self._queue:
                self._queue.remove(ticket)
            ticket.clear()
            if self._queue:
                self._queue[0].set()


class _Held(threading.local):
    def __init__(self) -> None:
        self.turns: dict[Turns, threading.Event] = {}
        """The outermost first: a cascade's, and then that of its stage."""
        self.since: float | None = None


_held = _Held()


@contextlib.contextmanager
def stepping_aside() -> Iterator[None]:
    """Give up this thread's turns for the block, which must use nothing of spaCy's.

    The caller must hold no other lock, since the next thread may need it.
    """
    turns, _held.turns = _held.turns, {}
    try:
        for turn, ticket in reversed(turns.items()):
            turn.leave(ticket)
        yield
    finally:
        _held.turns, _held.since = turns, None
        for turn, ticket in turns.items():
            turn.enter(ticket)


def pass_turn() -> None:
    """Let the threads that are waiting go first, if this one has had its turn for a while."""
    if _held.turns and time.monotonic() - (_held.since or 0) > _SLICE_SECONDS:
        with stepping_aside():
            pass
