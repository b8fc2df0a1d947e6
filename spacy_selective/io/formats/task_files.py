"""Recognise our own files of tasks, which the flags about a user's file must not garble."""

import contextlib
import zipfile
from dataclasses import replace

from ..marks import SAMPLE
from .files import File


def as_written(file: File) -> File:
    """Return `file`, and if it holds our tasks, without the options on a table's layout.

    A command reads a user's file and the answers about it with the same options.
    """
    options = file.options
    is_plain = not (options.no_header or options.delimiter or options.sheet or options.encoding)
    if is_plain or not file.path.is_file() or not _holds_tasks(file):
        return file
    encoding = options.encoding  # Excel may have saved our UTF-8 in the user's encoding.
    with contextlib.suppress(UnicodeError):
        encoding = file.whole().decode("utf-8") and "utf-8"
    plain = replace(options, no_header=False, delimiter=None, sheet=None, encoding=encoding)
    return replace(file, options=plain)


def _holds_tasks(file: File) -> bool:
    if zipfile.is_zipfile(file.path):
        with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(file.path) as book:
            with book.open("xl/workbook.xml") as contents:
                names = contents.read(2**16)
            return b'name="review"' in names and b'name="choices"' in names
        return False
    with file.open() as stream:
        return SAMPLE.encode() in stream.read(2**16)
