"""Tell a file that is still as `review` wrote it from one that holds somebody's work.

No reading of a file finds every note, colour or edit, so its checksum is kept beside it.
"""

import hashlib
from pathlib import Path

from .errors import SelectiveError


def checksum_file(file: Path) -> Path:
    """Return the hidden path that holds the checksum of `file`, if one was stored."""
    file = file.resolve()
    return file.with_name(f".{file.name}.sha256")


def checksum(file: Path) -> bytes:
    """Return the SHA-256 of `file`, in hexadecimal digits."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest().encode()


def refuse_if_edited(file: Path) -> None:
    """Raise SelectiveError if `file` has a stored checksum, and content that differs from it."""
    if not file.is_file() or not file.stat().st_size:
        return
    if (record := checksum_file(file)).is_file() and record.read_bytes() != checksum(file):
        raise SelectiveError(
            f"{file} has answers in it, or other content that would be lost: it is not as "
            f"`review` left it. Give another output, or move {file.name} away."
        )


def release(file: Path) -> None:
    """Refuse an edited `file`, and otherwise drop its checksum, as it is about to be replaced."""
    refuse_if_edited(file)
    checksum_file(file).unlink(missing_ok=True)
