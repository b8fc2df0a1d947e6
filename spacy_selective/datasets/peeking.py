"""Look into labelled files before they are read, to settle which task they are for."""

import contextlib
import random
import warnings
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from ..core.errors import SelectiveError, SelectiveWarning
from ..io.marks import sample_of
from ..io.options import Data, ReadOptions
from ..io.rows import Reader
from .examples import examples_of, text_columns
from .tag_examples import has_several_labels

_TRIAL_ROWS = 64


@contextlib.contextmanager
def _peeking() -> Iterator[None]:
    """Silence our warnings and errors, which come again when the file is read in full."""
    quiet = warnings.catch_warnings(action="ignore", category=SelectiveWarning)
    with quiet, contextlib.suppress(SelectiveError):
        yield


class _Peeker(Reader):
    """A reader that skips bad rows silently."""

    def reject(self, *_: Any, **__: Any) -> None:
        pass


def _not_piped(files: Sequence[Data]) -> list[Data]:
    return [
        file
        for file in files
        if not isinstance(file, str | PathLike) or Path(file).is_file() or Path(file).is_dir()
    ]


def holds_tags(files: Sequence[Data], options: ReadOptions, recorded: Sequence[str] = ()) -> bool:
    """Return True if any of `files` gives its rows several gold labels. Pipes are not read.

    The columns `recorded` have an annotator's answers, and are no gold. Answers to our tasks decide
    only if there is no other file, since a reviewer who is unsure may type two labels.
    """
    files = _not_piped(files)
    own = [file for file in files if len(files) > 1 and not _is_answers(file, options, recorded)]
    for file in own or files:
        with _peeking():
            if has_several_labels(_Peeker(options, "", recorded), file):
                return True
    return False


def _is_answers(file: Data, options: ReadOptions, recorded: Sequence[str]) -> bool:
    with _peeking(), _Peeker(options, "", recorded).open(file) as rows:
        return all(sample_of(row.fields) for row in rows.head)
    return False


def sample_texts(
    files: Sequence[Data], options: ReadOptions, recorded: Sequence[str]
) -> list[tuple[str, ...]]:
    """Return a few rows' texts from the first of `files` that can be read, to try a model on."""
    for file in _not_piped(files):
        with _peeking(), _Peeker(options, "", recorded).open(file) as rows:
            rows.require_some()
            examples = examples_of(rows, *text_columns(rows, None, labelled=True))
            scorable = [example.texts for example in examples if example.scorable]
            # From the whole file, which may be sorted by label.
            return random.Random(0).sample(scorable, min(len(scorable), _TRIAL_ROWS))
    return []
