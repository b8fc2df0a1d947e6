"""Note the files that `review` writes, and tell whether it may write them again."""

from pathlib import Path

from ...core.atomic import atomic_file
from ...core.checksums import checksum, checksum_file


def may_replace(file: Path) -> bool:
    """Return True if `file` is absent, empty, or has the bytes that `note_written` last saw."""
    if not file.is_file() or not file.stat().st_size:
        return True
    record = checksum_file(file)
    return record.is_file() and record.read_bytes() == checksum(file)


def note_written(file: Path) -> None:
    """Store the checksum of `file`, which we have just written, in a hidden file beside it."""
    if file.is_file():
        with atomic_file(checksum_file(file)) as draft:
            draft.write_bytes(checksum(file))
