"""Find the .txt and .md files under a folder, and read each as one text."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..core.errors import SelectiveError
from .formats.files import File, open_file, undecoded
from .options import ReadOptions

_SUFFIXES = (".txt", ".md")
_UNMARKED = ("utf_16_le", "utf_16_be")
"""Nearly any bytes fit these, so a damaged file would come out as Chinese, with no name masked."""


class Entry(NamedTuple):
    """Something under a folder. `name` is its path from there, with forward slashes."""

    name: str
    path: Path
    is_wanted: bool
    """True for a document, and for a folder that cannot be listed, which may hold some."""


def is_document(path: Path) -> bool:
    """Return True if the name of `path` ends in .txt or .md, in any letter case."""
    return path.suffix.lower() in _SUFFIXES


def entries_in(folder: Path, prefix: str = "") -> Iterator[Entry]:
    """Yield the files and links under `folder`, in the order of `sort_key`.

    Hidden ones are passed over, and no link to a folder is followed. Only the names in one branch
    of folders are held at a time. Raises OSError if `folder` itself cannot be listed.
    """
    for name in sorted(os.listdir(folder)):
        if name.startswith("."):
            continue
        path = folder / name
        if os.path.islink(path) or not os.path.isdir(path):
            yield Entry(prefix + name, path, is_document(path) and not os.path.isdir(path))
        elif os.access(path, os.R_OK | os.X_OK):
            yield from entries_in(path, f"{prefix}{name}/")
        else:
            yield Entry(prefix + name, path, True)


def sort_key(name: str) -> list[str]:
    """Return what the `name` of an entry is ordered by, which no locale or file system changes."""
    return name.split("/")


def read_document(path: Path, options: ReadOptions, most: int) -> str:
    """Return the text of the file `path`, with its line ends as they are and no byte order mark.

    Raises SelectiveError, which names the file and quotes none of it, if it cannot be read, is no
    text, or has over `most` characters.
    """
    try:
        if path.is_dir():
            raise SelectiveError(
                f"{path} is a folder that cannot be opened. Check its permissions."
            )
        if not path.is_file():
            raise SelectiveError(f"{path} is a broken link, a pipe or a device. Remove it.")
        with open_file(path, options) as file:
            return "".join(_lines(file, most))
    except OSError as error:
        raise SelectiveError(f"{path} cannot be read: {error.strerror}.") from None


def _lines(file: File, most: int) -> Iterator[str]:
    size, is_guess = 0, not file.options.encoding and file.encoding in _UNMARKED
    for number, line in file.lines(keep_ends=True):
        if is_guess or "\0" in line:
            fix = f", or if it is such text, pass --encoding {file.encoding}" * is_guess
            raise SelectiveError(f"{file.name} is not plain text. Save it as UTF-8{fix}.")
        if bad := undecoded(number, line):
            raise SelectiveError(f"{file.name}, line {number}: {bad.problem}")
        if (size := size + len(line)) > most:
            raise SelectiveError(
                f"{file.name} has over {most:,} characters, which is the most that this pipeline "
                "reads. Split it."
            )
        yield line
