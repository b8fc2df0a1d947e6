"""Write a long job's output to hidden partial files, with a note of how far they are whole."""

import contextlib
import hashlib
import json
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol

from ..core.atomic import atomic_file, beside, locked
from ..core.errors import SelectiveError
from ..core.identity import digest
from ..core.outputs import check_output_file, file_identity
from ..datasets.dataset import TextRow
from ..io.options import PathName, refuse_to_overwrite
from ..io.output.writing import check_format, json_line, publish_rows
from ..io.rows import Reader
from ..judge.judge import Judge

START_AGAIN = "Leave out --resume to start again."
_STANDARD_OUTPUT = ("/dev/stdout", "/dev/fd/1")


def identity_of(judge: Judge, reader: Reader, form: object) -> str:
    """Return a hash of what must be the same for a run to be resumed, besides its rows.

    It covers the judge's pipeline and policy, the reader's options, and the `repr` of `form`, which
    stands for whatever else shapes the output.
    """
    source, selector, folder = judge.source, judge.selector, Path(judge.source.nlp.path or "")
    # Any component before ours, down to one pattern, can change the result.
    names = judge.source.nlp.pipe_names if source.needs_docs else []
    files = sorted(file for name in names for file in (folder / name).rglob("*") if file.is_file())
    model = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files], source.header()
    fitted = selector and (
        selector.header,
        selector.method,
        selector.sample.estimates.confidence.sum(),
    )
    ingredients = (model, fitted, source.settings, judge.policy, reader.options, form)
    return f"{digest(map(repr, ingredients)):016x}"


class Publisher(Protocol):
    """Makes an output of the JSON Lines that a journal wrote, where that is no file of rows."""

    def check(self) -> None:
        """Raise a SelectiveError if the output cannot be written, or if something would be lost."""

    def publish(self, rows: Path) -> None:
        """Write the output from the finished file `rows`. After a kill, it is called again."""


class Journal:
    """Write rows to one or more outputs, so that an interrupted job can be resumed.

    Inside `lock` and `open`, call `skip` for the rows that are done and `write` for the rest.
    """

    def __init__(self, outputs: Sequence[PathName], publisher: Publisher | None = None) -> None:
        """Check the `outputs`, and raise a SelectiveError if one is unfit or two are the same.

        An output that is `-`, a device or a pipe is written as the rows come, and cannot be
        resumed. A `publisher` makes something else than a file of rows of the one output.
        """
        self._publisher = publisher
        self._targets = [Path("-" if str(x) in _STANDARD_OUTPUT else x) for x in outputs]
        if len({file_identity(target) for target in self._targets}) < len(outputs):
            raise SelectiveError("--output and --abstained are the same file. Give two.")
        self._files = [target for target in self._targets if not is_stream(target)]
        for target in self._files:
            if publisher:
                publisher.check()
            else:
                check_output_file(target)
                check_format(target)
        self._note = beside(self._files[0], "progress") if self._files == self._targets else None
        self._streams: list[IO[bytes]] = []
        self._seen = hashlib.sha256()
        self._state: dict[str, Any] = {"rows": 0, "tally": {}, "sizes": [0] * len(outputs)}
        self._checksums = [0] * len(outputs)

    @property
    def rows(self) -> int:
        """The number of input rows that are done, including those of a run that was resumed."""
        return int(self._state["rows"])

    @property
    def tally(self) -> Mapping[str, int]:
        """The counts that `write` last stored with the progress."""
        return dict(self._state["tally"])

    def resumable(self, resume: bool) -> Path | None:
        """Return the output beside which progress is kept, or None if any output is a stream.

        Raises a SelectiveError if `resume` is asked of a stream.
        """
        if resume and self._note is None:
            raise SelectiveError("--resume needs files as output, not a stream.")
        return self._note and self._files[0]

    def spare(self, *inputs: Any) -> None:
        """Raise a SelectiveError if an output or its partial file would overwrite any input."""
        for target in self._files:
            refuse_to_overwrite(target, *inputs)
            refuse_to_overwrite(beside(target, "partial"), *inputs)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the output files against other runs for the length of the block.

        Take the lock before reading the input, which another run may be rewriting in place.
        """
        with contextlib.ExitStack() as stack:
            for target in self._files:
                stack.enter_context(locked(target))
            yield

    @contextlib.contextmanager
    def open(self, identity: str, *, resume: bool, in_place: bool) -> Iterator[None]:
        """Open the partial files, and publish them as the outputs if the block ends normally.

        With `resume`, go on from an interrupted run, or raise a SelectiveError if that had another
        `identity`. `in_place` says that the output replaces the input file.
        """
        self._state["identity"] = [identity, *(target.name for target in self._targets)]
        if self.resumable(resume) and self._note and resume:
            self._resume(self._note)
        elif self._note is not None:
            self._note.unlink(missing_ok=True)
        try:
            with contextlib.ExitStack() as stack:
                self._streams = [self._stream(index, stack) for index in range(len(self._targets))]
                yield
        except BaseException:
            if not self.rows or self._note is None:  # There is nothing to resume.
                self._clean_up()
            raise
        for target in self._files:
            if self._publisher:
                self._publisher.publish(beside(target, "partial"))
            else:
                publish_rows(beside(target, "partial"), target, in_place=in_place)
        self._clean_up()

    def skip(self, examples: Iterator[TextRow]) -> None:
        """Consume the rows that are done, and raise a SelectiveError if they have changed."""
        self._see(islice(examples, self.rows))
        if self.rows and self._seen.hexdigest() != self._state["input"]:
            raise SelectiveError(f"The input has changed since the interrupted run. {START_AGAIN}")

    def write(
        self,
        chunk: Sequence[TextRow],
        lines: Sequence[Mapping[str, Any]],
        routes: Sequence[int],
        tally: Mapping[str, int],
    ) -> None:
        """Write each of `lines` to the output whose index is in `routes`, and store the progress.

        `chunk` has the input rows that are then done, and `tally` the counts to restore on
        resuming.
        """
        for line, route in zip(lines, routes, strict=True):
            encoded = json_line(line)
            self._streams[route].write(encoded)
            self._checksums[route] = zlib.crc32(encoded, self._checksums[route])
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
            draft.write_text(json.dumps(self._state | {"checksums": self._checksums}), "utf-8")

    def _see(self, examples: Iterable[TextRow]) -> None:
        for example in examples:
            self._seen.update(json_line(example.fields))

    def _resume(self, note: Path) -> None:
        try:
            state = json.loads(note.read_text("utf-8"))
            sizes = [beside(target, "partial").stat().st_size for target in self._targets]
        except (FileNotFoundError, ValueError):
            return  # Stopped before the first chunk, or while the outputs were put in place.
        if state["identity"] != self._state["identity"]:
            raise SelectiveError(
                f"The interrupted run had another pipeline or options. {START_AGAIN}"
            )
        if any(size < whole for size, whole in zip(sizes, state["sizes"], strict=True)):
            return
        # A run that shares only one of the outputs may have put its own rows there since.
        checksums = list(map(_checksum, self._targets, state["sizes"]))
        if checksums == state.get("checksums"):
            self._state, self._checksums = state, checksums

    def _stream(self, index: int, stack: contextlib.ExitStack) -> IO[bytes]:
        target = self._targets[index]
        if target not in self._files:
            return (
                sys.stdout.buffer if str(target) == "-" else stack.enter_context(target.open("wb"))
            )
        partial = beside(target, "partial")
        stream = stack.enter_context(partial.open("ab"))
        stream.truncate(self._state["sizes"][index])
        stream.seek(0, os.SEEK_END)
        return stream

    def _clean_up(self) -> None:
        if self._note is not None:
            self._note.unlink(missing_ok=True)
        for target in self._files:
            beside(target, "partial").unlink(missing_ok=True)


def is_stream(target: Path) -> bool:
    """Return True if `target` is standard output, a pipe or a device."""
    return str(target) in ("-", *_STANDARD_OUTPUT) or target.is_fifo() or target.is_char_device()


def _checksum(target: Path, size: int) -> int:
    """Return the CRC-32 of the first `size` bytes of the target's partial file."""
    checksum = 0
    with beside(target, "partial").open("rb") as stream:
        while block := stream.read(min(size - stream.tell(), 2**20)):
            checksum = zlib.crc32(block, checksum)
    return checksum
