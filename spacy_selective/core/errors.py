"""The exceptions and the warning that users see.

Write an option in a message as its flag. In Python it is shown as the keyword: see `spelling`.
"""

import logging
import warnings
from collections.abc import Iterable
from contextvars import ContextVar

from .spelling import keep_verbatim, spelled, verbatim

logger = logging.getLogger("spacy_selective")

withholds_text: ContextVar[bool] = ContextVar("withholds_text", default=False)
"""While it is set, `clipped` quotes nothing, and so neither do `listed` and `first_line`."""


class _Message(Exception):
    """Holds a message as written, with flags, and spells it for its reader when it is shown."""

    _kept: tuple[str, ...] = ()

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        message = super().__str__()
        self._kept = tuple(text for text in verbatim.get() if text in message)

    def __str__(self) -> str:
        return spelled(super().__str__(), self._kept)


class SelectiveError(_Message, ValueError):
    """A mistake in the input or the settings. The message gives the cause and the fix."""


class CertificationError(SelectiveError):
    """The rows do not support the risk that was asked for."""


class Unavailable(SelectiveError):
    """Something that the pipeline needs has failed, such as an LLM's server. No row is to blame."""


class SelectiveWarning(_Message, UserWarning):
    """The work went on, but its result needs a second look."""


def warn(message: str) -> None:
    """Issue a SelectiveWarning about something that the user can act on. `message` says how."""
    warnings.warn(SelectiveWarning(message), stacklevel=3)


def note(message: str) -> None:
    """Log `message`, which is worth knowing but asks nothing of the user, at the level INFO."""
    logger.info("%s", spelled(message, verbatim.get()))


class WarnOnce:
    """Gives each warning the first time only, since a component meets its cause in every batch."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)


def listed(values: Iterable[object], most: int = 12) -> str:
    """Return up to `most` values joined by commas, so that users' data cannot flood a message."""
    shown = [clipped(str(value), 60) for value in values]
    if withholds_text.get():
        shown = shown[:1]
    if len(shown) > most:
        return ", ".join(shown[:most]) + f" and {len(shown) - most} more"
    return ", ".join(shown) or "none"


def clipped(text: str, most: int) -> str:
    """Return a user's text as a message may quote it: at most `most` characters."""
    if withholds_text.get():
        return "(withheld because of the mask)"
    return keep_verbatim(shortened(text, most))


def shortened(text: str, most: int) -> str:
    """Return at most `most` characters of `text`. For a user's text, call `clipped` instead."""
    return text if len(text) <= most else text[: most - 1] + "…"


def first_line(error: BaseException) -> str:
    """Return the first line of a library's exception, or its type, to quote in our message."""
    lines = str(error).strip().splitlines()
    return clipped(lines[0].rstrip("."), 240) if lines else type(error).__name__


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise SelectiveError unless `value` is one of `choices`. `name` is its flag or setting."""
    options = list(choices)
    if value not in options:
        raise SelectiveError(f"{name} cannot be {value!r}. Use one of: {listed(options)}.")


def other_weights(component: str, what: str) -> SelectiveError:
    """Return the error for a `component` that was calibrated with other weights of `what`."""
    return SelectiveError(
        f"The selector of {component} was fitted for other weights of {what}, so its confidence "
        "would be wrong. Restore the model that it was fitted with, or calibrate the new one."
    )
