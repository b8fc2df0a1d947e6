"""Where a command may send texts for an LLM, and what it has spent there.

The address comes only from the user, for one command or from the environment. It is never saved,
so a pipeline cannot bring one along.
"""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from .errors import SelectiveError, note

DEFAULT_CONCURRENCY = 8

may_wait: ContextVar[bool] = ContextVar("may_wait", default=True)
"""False in a batch that several requests share. A cascade then asks no LLM, and gives the rows that
need one the reason `PUT_OFF`, so that they can be scored again apart from the others."""
PUT_OFF = "put_off"


@dataclass
class Connection:
    """The server that the user named for one command, and a count of its use."""

    base_url: str | None = None
    concurrency: int | None = None
    spent: Counter[str] = field(default_factory=Counter)
    """The `calls`, the `checks` among those, `cached` answers, and `input` and `output` tokens."""
    has_model: bool = False
    """Whether the command has opened a model that needs it."""
    is_command: bool = False
    """Whether it lasts for one job, so that any batch may be its last. A server's does not."""

    @property
    def address(self) -> str | None:
        """The address from the option or else from `OPENAI_BASE_URL`, or None if there is none."""
        return (self.base_url or os.environ.get("OPENAI_BASE_URL", "")).strip().rstrip("/") or None


_current: ContextVar[Connection | None] = ContextVar("connection", default=None)


def take_connection() -> Connection:
    """Return the running command's connection for a model, or else one from the environment."""
    connection = _current.get() or Connection()
    connection.has_model = True
    return connection


def refuse_idle_connection() -> None:
    """Refuse the options about a server if the command has opened no model that needs one."""
    connection = _current.get()
    if connection and not connection.has_model and (connection.base_url or connection.concurrency):
        raise SelectiveError("--base-url and --concurrency belong to a model that is llm:NAME.")


@contextlib.contextmanager
def connected(connection: Connection) -> Iterator[None]:
    """Give the models that the block opens this connection, and at its end log what they spent."""
    token = _current.set(connection)
    try:
        yield
    finally:
        _current.reset(token)
        if (spent := connection.spent)["calls"]:
            note(
                f"Made {spent['calls']:,} calls to the LLM, {spent['checks']:,} of them to "
                f"recognise the model, for {spent['input']:,} input and {spent['output']:,} output "
                f"tokens. {spent['cached']:,} answers came from the cache."
            )
