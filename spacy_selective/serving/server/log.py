"""Append the served rows to a file that `review` and `monitor` read as it is."""

import json
import mmap
import os
from collections.abc import Sequence
from io import FileIO
from pathlib import Path

from ...core.errors import SelectiveError, WarnOnce
from ...datasets.dataset import TextRow
from ...io.columns import id_columns
from ...io.exports.kinds import recognised
from ...io.formats.files import Row
from ...io.output.writing import json_line
from ...io.recorded import recorded_with
from ...tasks.view import Record


class Log:
    """A JSON Lines file that only its owner can read. It may be moved away at any time."""

    def __init__(self, path: Path) -> None:
        """Raise SelectiveError, before anything is written, if `path` is unfit."""
        self._path, self._warn_once = path, WarnOnce()
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise SelectiveError(f"--log {path} is no name for JSON Lines. End it in .jsonl.")

    def begin(self) -> None:
        """Make the file, or mend a last line that a kill has cut short."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._opened("a+") as file:
            if not file.tell():
                return
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                first, start = content[:1], content.rfind(b"\n") + 1
                last = content[start:]
            if first != b"{" or last[:1] not in (b"", b"{"):
                raise SelectiveError(f"--log {self._path} has other content. Give another file.")
            try:
                if last and json.loads(last) is not None:
                    file.write(b"\n")
            except ValueError:
                file.truncate(start)

    def append(
        self, rows: Sequence[TextRow], lines: Sequence[Record], names: Sequence[str]
    ) -> bool:
        """Write the `lines` of `rows`, with their texts under `names`. Return False if it fails."""
        entries = (_entry(row, line, names) for row, line in zip(rows, lines, strict=True))
        content = b"".join(map(json_line, entries))
        try:
            with self._opened("a") as file:
                if (written := file.write(content)) < len(content):
                    file.truncate(file.tell() - written)
                    raise OSError(0, "No space is left")
        except OSError as error:
            self._warn_once(
                f"Cannot write to --log {self._path}: {error.strerror}. Requests are still "
                "answered, and the log lacks their rows until you mend that."
            )
            return False
        return True

    def _opened(self, mode: str) -> FileIO:
        return FileIO(self._path, mode, opener=lambda path, flags: os.open(path, flags, 0o600))


def _entry(row: TextRow, line: Record, names: Sequence[str]) -> Record:
    """Return a row for the log. Clients may name their texts differently, and a file cannot."""
    texts = dict(zip(names, row.texts, strict=True))
    entry = {**texts, **recorded_with(row.texts), **line} | texts
    if recognised(Row(row.line, entry)):  # Its own fields would pass for an annotation tool's.
        ids = {name: row.fields[name] for name in id_columns(row.fields)}
        return {**texts, **ids, **recorded_with(row.texts)}
    return entry
