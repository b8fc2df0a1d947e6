"""The output of a running `apply`: hidden partial files, and a note of how far they are whole."""

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

from ..core.atomic import atomic_file, beside, check_output_file
from ..core.errors import SelectiveError
from ..data.examples import Example
from ..data.options import PathName
from ..data.writing import check_format, json_line, publish_rows

_START_AGAIN = "Leave out --resume to start again."


class Journal:
    def __init__(self, outputs: Sequence[PathName]) -> None:
        """An output that is `-`, a device or a pipe is written as the rows come."""
        self._targets = [
            Path("-" if str(x) in ("/dev/stdout", "/dev/fd/1") else x) for x in outputs
        ]
        if len({target.resolve() for target in self._targets}) < len(outputs):
            raise SelectiveError("--output and --abstained are the same file. Give two.")
        self._direct = [
            str(target) == "-" or target.is_fifo() or target.is_char_device()
            for target in self._targets
        ]
        for target, direct in zip(self._targets, self._direct, strict=True):
            if not direct:
                check_output_file(target)
                check_format(target)
        self._note = None if any(self._direct) else beside(self._targets[0], "progress")
        self._streams: list[IO[bytes]] = []
        self._seen = hashlib.sha256()
        self._state: dict[str, Any] = {"rows": 0, "tally": {}, "sizes": [0] * len(outputs)}

    @property
    def rows(self) -> int:
        return int(self._state["rows"])

    @property
    def tally(self) -> Mapping[str, int]:
        return dict(self._state["tally"])

    @contextlib.contextmanager
    def open(self, identity: str, *, resume: bool) -> Iterator[None]:
        """The outputs appear when the block ends without an error."""
        self._state["identity"] = [identity, *(target.name for target in self._targets)]
        if resume:
            self._resume()
        elif self._note is not None:
            self._note.unlink(missing_ok=True)
        try:
            with contextlib.ExitStack() as stack:
                self._streams = [self._stream(at, stack) for at in range(len(self._targets))]
                yield
        except BaseException:
            if not self.rows or self._note is None:  # There is nothing to resume.
                self._clean_up()
            raise
        for target, direct in zip(self._targets, self._direct, strict=True):
            if not direct:
                publish_rows(beside(target, "partial"), target)
        self._clean_up()

    def skip(self, examples: Iterator[Example]) -> None:
        """Pass over the rows that are done, and check that they are the same ones."""
        self._see(islice(examples, self.rows))
        if self.rows and self._seen.hexdigest() != self._state["input"]:
            raise SelectiveError(f"The input has changed since the interrupted run. {_START_AGAIN}")

    def write(
        self,
        chunk: Sequence[Example],
        lines: Sequence[Mapping[str, Any]],
        routes: Sequence[int],
        tally: Mapping[str, int],
    ) -> None:
        for line, route in zip(lines, routes, strict=True):
            self._streams[route].write(json_line(line))
        for stream in self._streams:
            stream.flush()
        self._state["rows"] += len(chunk)
        if self._note is None:
            return
        for stream in self._streams:
            os.fsync(stream.fileno())
        self._see(chunk)
        sizes = [stream.tell() for stream in self._streams]
        self._state |= {"sizes": sizes, "tally": dict(tally), "input": self._seen.hexdigest()}
        with atomic_file(self._note) as draft:
            draft.write_text(json.dumps(self._state), "utf-8")

    def _see(self, examples: Iterable[Example]) -> None:
        for example in examples:
            self._seen.update(json_line(example.fields))

    def _resume(self) -> None:
        if self._note is None:
            raise SelectiveError("--resume needs files as output, not a stream.")
        try:
            state = json.loads(self._note.read_text("utf-8"))
            sizes = [beside(target, "partial").stat().st_size for target in self._targets]
        except (FileNotFoundError, ValueError):
            return  # Stopped before the first chunk, or while the outputs were put in place.
        if state["identity"] != self._state["identity"]:
            raise SelectiveError(
                f"The interrupted run had another pipeline or options. {_START_AGAIN}"
            )
        if all(size >= whole for size, whole in zip(sizes, state["sizes"], strict=True)):
            self._state = state

    def _stream(self, at: int, stack: contextlib.ExitStack) -> IO[bytes]:
        target = self._targets[at]
        if self._direct[at]:
            return (
                sys.stdout.buffer if str(target) == "-" else stack.enter_context(target.open("wb"))
            )
        partial = beside(target, "partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        stream = stack.enter_context(partial.open("ab"))
        stream.truncate(self._state["sizes"][at])
        stream.seek(0, os.SEEK_END)
        return stream

    def _clean_up(self) -> None:
        if self._note is not None:
            self._note.unlink(missing_ok=True)
        for target, direct in zip(self._targets, self._direct, strict=True):
            if not direct:
                beside(target, "partial").unlink(missing_ok=True)
