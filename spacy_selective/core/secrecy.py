"""Keep users' text out of every message, for a run whose purpose is to hide that text."""

import contextlib
import warnings
from collections.abc import Iterator

from .errors import SelectiveError, SelectiveWarning, withholds_text


@contextlib.contextmanager
def dropping_other_warnings() -> Iterator[None]:
    """Show no warnings of other libraries within the block, since they may quote users' text."""
    show = warnings.showwarning

    def show_ours(message: Warning | str, category: type[Warning], *details: object) -> None:
        if issubclass(category, SelectiveWarning):
            show(message, category, *details)  # type: ignore[arg-type]

    warnings.showwarning = show_ours  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show


@contextlib.contextmanager
def withholding_text() -> Iterator[None]:
    """Keep users' text out of the errors and warnings that arise within the block.

    Our messages quote nothing, and other libraries' warnings are dropped. Their exceptions, apart
    from OSError and MemoryError, become a SelectiveError that names only the type.
    """
    token = withholds_text.set(True)
    try:
        with dropping_other_warnings():
            yield
    except (OSError, MemoryError):
        raise
    except SelectiveError as error:  # Without its cause, which a traceback would print.
        raise type(error)(*error.args) from None
    except Exception as error:
        raise SelectiveError(
            f"The pipeline failed with a {type(error).__name__}. Its message is withheld, since it "
            "may quote the text that is to be hidden. To see it, run the pipeline in Python."
        ) from None
    finally:
        withholds_text.reset(token)
