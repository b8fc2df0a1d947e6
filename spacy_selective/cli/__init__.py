"""The command line: arguments in, tables and progress out.

Nothing slow is imported up here, where Ctrl-C would still give a traceback.
"""

import os
import signal
import sys
from types import FrameType

_INTERRUPTED = 130


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # Not where it is ignored.
        signal.signal(signal.SIGINT, _interrupt)
    try:
        from .arguments import app

        unquote_arguments()
        app(prog_name="spacy-selective")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _interrupt(_number: int, frame: FrameType | None) -> None:
    """Raise while a command works, so that it tidies up. Before and after, leave at once.

    An exception would not do there: while torch or numpy loads, it is swallowed, becomes an
    ImportError or aborts the process, and in an exit handler it is printed.
    """
    while frame is not None:
        if frame.f_code is main.__code__:
            raise KeyboardInterrupt
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "<module>" and module.startswith("spacy_selective."):
            break
        frame = frame.f_back
    os._exit(_INTERRUPTED)


def unquote_arguments() -> None:
    """Strip from `sys.argv` the quotes that `spacy project run` passes on under Windows."""
    for position, word in enumerate(sys.argv):
        if word.count('"') == 2 and word[0] == word[-1] == '"':
            sys.argv[position] = word[1:-1]
