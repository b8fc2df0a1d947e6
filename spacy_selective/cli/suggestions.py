"""The command line that a command suggests as the next step.

It repeats the flags that a saved pipeline needs and never holds: where its LLM is, and which code
registers its own components.
"""

import contextlib
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextvars import ContextVar

flags_of: dict[str, Collection[str]] = {}
"""The flags that each command takes."""
_repeated: ContextVar[Sequence[tuple[str, str]]] = ContextVar("repeated", default=())


@contextlib.contextmanager
def repeating(code: Sequence[str], base_url: str | None) -> Iterator[None]:
    """Have the lines that are suggested within the block repeat `--code` and `--base-url`."""
    flags = [("--code", path) for path in code]
    if base_url:
        may_hold_secret = "@" in base_url or "?" in base_url
        flags.append(("--base-url", "URL" if may_hold_secret else base_url))
    token = _repeated.set(flags)
    try:
        yield
    finally:
        _repeated.reset(token)


def command_line(name: object, *arguments: object) -> str:
    """Return the line that runs the command `name`, quoted for a shell."""
    again = [word for flag in _repeated.get() if flag[0] in flags_of[str(name)] for word in flag]
    return shlex.join(["spacy-selective", *map(str, [name, *arguments]), *again])
