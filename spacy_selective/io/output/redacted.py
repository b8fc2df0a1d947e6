"""Write redacted texts as files, and replace only what an earlier run wrote."""

import contextlib
import heapq
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.atomic import atomic_file
from ...core.checksums import checksum
from ...core.errors import SelectiveError, warn
from ...core.outputs import check_output_file, check_writable, file_identity
from ..documents import Entry, entries_in, sort_key
from .writing import write_jsonl

LISTING = ".spacy-selective-files"
"""JSON Lines in an output folder: the `id` and `sha256` of each file that we wrote, in order."""


@dataclass(frozen=True)
class RedactedFile:
    """Publishes the `redacted` text of a single row as the file `target`."""

    target: Path

    def check(self) -> None:
        """Raise SelectiveError if the file cannot be written."""
        check_output_file(self.target)

    def publish(self, rows: Path) -> None:
        """Replace the file with the text in `rows`, in one step."""
        (row,) = _rows_in(rows)
        with atomic_file(self.target) as draft:
            draft.write_bytes(row["redacted"].encode())


@dataclass(frozen=True)
class RedactedFolder:
    """Publishes each row's `redacted` text under `target`, with the name that it has in `source`.

    The folder is filled and never swapped, so it keeps its permissions and its other files.
    """

    target: Path
    source: Path

    def check(self) -> None:
        """Raise SelectiveError if the folders overlap, or if a file of the user's would be lost."""
        target, source = self.target, self.source
        if target.exists() and not target.is_dir():
            raise SelectiveError(f"{target} is a file. Give a folder for the output.")
        if _is_within(target, source) or _is_within(source, target):
            raise SelectiveError(
                f"The output {target} and the input {source} must be apart, with neither inside "
                "the other, or originals could be lost. Give a new folder beside the input."
            )
        check_writable(target)
        check_writable(target / LISTING)
        listing = self._listing()
        row = next(listing, None)
        for entry in self._with_input():
            while row and sort_key(row["id"]) < sort_key(entry.name):
                row = next(listing, None)
            if not (row and _is_as_listed(entry, row)):
                raise SelectiveError(
                    f"{entry.path} would be lost: `apply` did not write it, or it has been edited "
                    "since. Move it away, or give another output."
                )

    def publish(self, rows: Path) -> None:
        """Write the files, and remove the earlier output of any input that has no row now.

        All are written to a hidden folder first. The old ones go before the new listing comes, and
        the new ones after it, so that a kill leaves no file that is partial, stale or unlisted.
        """
        target, drafts = self.target, self.target / f"{LISTING}.draft"
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir(parents=True)
        try:
            new = (_draft(drafts, row["id"], row["redacted"]) for row in _rows_in(rows))
            old = (row for row in self._listing() if not self._has_input(row["id"]))
            write_jsonl(drafts / LISTING, heapq.merge(new, old, key=lambda x: sort_key(x["id"])))
            self.check()  # Again, since the scoring may have taken hours.
            for entry in self._with_input():
                entry.path.unlink()
            self._warn_of_others()
            (drafts / LISTING).replace(target / LISTING)
            for row in _rows_in(rows):
                (target / row["id"]).parent.mkdir(parents=True, exist_ok=True)
                (drafts / row["id"]).replace(target / row["id"])
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def _listing(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of the listing. Past any damage to it, files count as the user's."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            yield from _rows_in(self.target / LISTING)

    def _has_input(self, name: str) -> bool:
        return os.path.lexists(self.source / name)

    def _with_input(self) -> Iterator[Entry]:
        """Yield what is in the way of the outputs, including links that they would go through."""
        for entry in entries_in(self.target) if self.target.exists() else ():
            if (entry.is_wanted or entry.path.is_dir()) and self._has_input(entry.name):
                yield entry

    def _warn_of_others(self) -> None:
        # They are kept, since their originals may have been deleted once they were redacted.
        others = (entry.name for entry in entries_in(self.target) if entry.is_wanted)
        if first := next(others, None):
            more = sum(1 for _ in others)
            warn(
                f"{self.target} also holds {first}{f' and {more:,} more' * bool(more)}, which this "
                f"run did not write, as {self.source} has no such file. Delete what is out of date."
            )


def _is_within(inner: Path, outer: Path) -> bool:
    inner = inner.resolve()
    return file_identity(outer) in map(file_identity, (inner, *inner.parents))


def _is_as_listed(entry: Entry, row: dict[str, Any]) -> bool:
    is_plain_file = entry.path.is_file() and not entry.path.is_symlink()
    return is_plain_file and row == {"id": entry.name, "sha256": _sha256(entry.path)}


def _sha256(file: Path) -> str:
    return checksum(file).decode()


def _draft(folder: Path, name: str, text: str) -> dict[str, Any]:
    """Write `text` to the new file `name` under `folder`, and return its row for the listing."""
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as stream:  # On a drive that ignores case, two names may be one file.
        stream.write(text.encode())
        stream.flush()
        os.fsync(stream.fileno())
    return {"id": name, "sha256": _sha256(file)}


def _rows_in(file: Path) -> Iterator[dict[str, Any]]:
    with file.open("rb") as stream:
        yield from map(json.loads, stream)
