"""Telling a file that is still as we wrote it from one that holds somebody's work.

No reading of a file finds every note, colour or edit, so its checksum is kept beside it.
"""

import hashlib
from pathlib import Path

from ...core.atomic import atomic_file, beside


def may_replace(file: Path) -> bool:
    """Return True if `file` is absent, empty, or has the bytes that `note_written` last saw."""
    if not file.is_file() or not file.stat().st_size:
        return True
    record = beside(file, "sha256")
    return record.is_file() and record.read_bytes() == _checksum(file)


def note_written(file: Path) -> None:
    """Store the checksum of `file`, which we have just written, in a hidden file beside it."""
    if file.is_file():
        with atomic_file(beside(file, "sha256")) as draft:
            draft.write_bytes(_checksum(file))


def _checksum(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest().encode()
