"""The exceptions and the warning that users see."""

import logging
import warnings
from collections.abc import Iterable
from contextvars import ContextVar

logger = logging.getLogger("spacy_selective")

withholds_text: ContextVar[bool] = ContextVar("withholds_text", default=False)
"""While it is set, `clipped` quotes nothing, and so neither do `listed` and `first_line`."""


class SelectiveError(ValueError):
    """A mistake in the input or the settings. The message gives the cause and the fix."""


class CertificationError(SelectiveError):
    """The rows do not support the risk that was asked for."""


class SelectiveWarning(UserWarning):
    """The work went on, but its result needs a second look."""


def warn(message: str) -> None:
    """For what the user can act on. The message says how."""
    warnings.warn(message, SelectiveWarning, stacklevel=3)


def note(message: str) -> None:
    """For what is worth knowing, and asks nothing of the user."""
    logger.info("%s", message)


class WarnOnce:
    """Gives each warning the first time only, since a component meets its cause in every batch."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)


def listed(values: Iterable[object], most: int = 12) -> str:
    """Join values for a message, without letting users' data flood it."""
    shown = [clipped(str(value), 60) for value in values]
    if len(shown) > most:
        return ", ".join(shown[:most]) + f" and {len(shown) - most} more"
    return ", ".join(shown) or "none"


def clipped(text: str, most: int) -> str:
    """Return a user's text as a message may quote it: at most `most` characters."""
    if withholds_text.get():
        return "(withheld)"
    return text if len(text) <= most else text[: most - 1] + "…"


def first_line(error: BaseException) -> str:
    """The part of a library's exception that is worth quoting in ours."""
    lines = str(error).strip().splitlines()
    return clipped(lines[0].rstrip("."), 240) if lines else type(error).__name__


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    options = list(choices)
    if value not in options:
        raise SelectiveError(f"{name} cannot be {value!r}. Use one of: {listed(options)}.")


def other_weights(component: str, what: str) -> SelectiveError:
    return SelectiveError(
        f"The selector of {component} was fitted for other weights of {what}, so its confidence "
        "would be wrong. Restore the model that it was fitted with, or calibrate the new one."
    )
