"""Open a path or standard input as numbered lines of text, whatever its packing and encoding."""

import contextlib
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer

from ...core import limits
from ...core.errors import SelectiveError, first_line, warn
from ..options import PathName, ReadOptions

_BLOCK = 2**20
_UNDECODED = re.compile("[\udc80-\udcff]")
_ENCODINGS = ["utf_8", "cp1252", "utf_32", "utf_16", "utf_16_le", "utf_16_be"]
_START_BYTES = 8 * 2**20
_DEFLATE_RATIO = 1032
"""The highest compression ratio that gzip can reach."""


@dataclass(frozen=True, slots=True)
class Row:
    """One record of an input: its line or row number, and its values by column."""

    line: int
    fields: dict[str, Any]
    _: KW_ONLY
    original: dict[str, Any] | None = None
    """The record as the file has it, if `fields` is a plainer form of it."""
    answers: tuple[Mapping[str, Any], ...] | None = None
    """Each finished annotation by question, if the tool keeps annotations apart from the data."""
    task: tuple[str, str] | None = None
    """The id of the task and of its annotator, if each annotation is a separate row."""

    @property
    def as_given(self) -> dict[str, Any]:
        """The record as the file has it, before any reshaping."""
        return self.fields if self.original is None else self.original

    def reshaped(self, fields: Mapping[str, Any], **more: Any) -> "Row":
        """Return this row with new `fields`, and with `answers` or `task` if they are given.

        The record as the file has it stays in `original`.
        """
        return Row(self.line, dict(fields), original=self.as_given, **more)


@dataclass(frozen=True, slots=True)
class BadRow:
    """A malformed record: its line or row number, its raw text, and what is wrong with it."""

    line: int
    raw: str
    problem: str
    """A whole sentence or two: the cause, and the fix if there is more to it than an edit."""


@dataclass(frozen=True)
class File:
    """An input that can be read more than once. `name` is what messages call it."""

    name: str
    path: Path
    options: ReadOptions

    @cached_property
    def suffix(self) -> str:
        """The extension of the name in lower case, ignoring a final `.gz`."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def is_gzip(self) -> bool:
        """Whether the content is gzip, whatever the name says."""
        with self.path.open("rb") as stream:
            return stream.read(2) == b"\x1f\x8b"

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the unpacked content as a binary stream. A damaged gzip raises SelectiveError."""
        try:
            with gzip.open(self.path) if self.is_gzip else self.path.open("rb") as stream:
                yield cast(IO[bytes], stream)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SelectiveError(
                f"{self.name} is a damaged gzip file: {first_line(error)}. Pack or copy it again."
            ) from error

    def start(self) -> bytes:
        """Return the first 4,096 bytes of the unpacked content."""
        with self.open() as stream:
            return stream.read(4096)

    def whole(self) -> bytes:
        """Return all unpacked content, or raise SelectiveError if it is over the size limit."""
        return b"".join(self.blocks(limits.WHOLE_FILE_BYTES))

    def blocks(self, most: int) -> Iterator[bytes]:
        """Yield the unpacked content in blocks, and raise SelectiveError after `most` bytes."""
        with self.open() as stream:
            while block := stream.read(_BLOCK):
                if stream.tell() > most:
                    raise too_large(self.name, most)
                yield block

    @cached_property
    def encoding(self) -> str:
        """The encoding that `--encoding` names, or else the one detected from the file's start.

        Raises SelectiveError if no usual encoding fits.
        """
        if self.options.encoding:
            return self.options.encoding
        with self.open() as stream:
            start = stream.read(_START_BYTES)
        end = len(start)
        while len(start) == _START_BYTES and not start[end - 2 : end].isascii():
            end -= 4  # A start that ends inside a character would fit no encoding.
        matches = charset_normalizer.from_bytes(start[:end], threshold=0.5, cp_isolation=_ENCODINGS)
        # Of those that fit, its own favourite is at times Windows-1252 for UTF-8 with an emoji.
        match = min(
            matches,
            key=lambda candidate: (candidate.encoding != "utf_8", candidate.encoding != "cp1252"),
            default=None,
        )
        if match is None:
            raise SelectiveError(_not_a_usual_encoding(self.name, start[:end]))
        if match.encoding == "cp1252":
            warn(
                f"{self.name} is not UTF-8, so it is read as Windows-1252. If its accents come out "
                f"wrong, name its encoding with --encoding.{_if_damaged(start)}"
            )
        return match.encoding

    @cached_property
    def opening(self) -> str:
        """The first characters after any white space. A JSON array may have no line ends."""
        with self.open() as stream:
            text = io.TextIOWrapper(stream, self.encoding, "replace")
            return text.read(_BLOCK).lstrip("\ufeff").lstrip()[:4096]

    def lines(self, *, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Yield each line with its number from 1. Line ends become LF unless `keep_ends` is set.

        Bytes that the encoding does not allow become surrogates, which `undecoded` finds. Raises
        SelectiveError for a line that is over the limit.
        """
        number, encoding = 0, self.encoding
        with self.open() as stream:
            text = io.TextIOWrapper(
                stream, encoding, "surrogateescape", newline="" if keep_ends else None
            )
            try:
                while line := text.readline(limits.LINE_CHARS + 1):
                    number += 1
                    if len(line) > limits.LINE_CHARS:
                        raise SelectiveError(
                            f"{self.name}, line {number}: it has over {limits.LINE_CHARS:,} "
                            "characters, which is the limit. Write one row a line."
                        )
                    yield number, line.removeprefix("\ufeff")
            except UnicodeError as error:
                fix = "Leave out --encoding, or save" if self.options.encoding else "Save"
                raise SelectiveError(
                    f"{self.name} is not valid {encoding} after line {number}. {fix} it as UTF-8."
                ) from error


def _not_a_usual_encoding(name: str, start: bytes) -> str:
    """Return the message for the file `name`, whose first bytes `start` fit no usual encoding."""
    if b"\0" in start:
        return f"{name} is a binary file in a format that is not read. Save its rows as CSV."
    guess = charset_normalizer.from_bytes(start).best()
    fix = f", or name its encoding, which may be --encoding {guess.encoding}" if guess else ""
    return (
        f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8{fix}."
        + _if_damaged(start)
    )


def _if_damaged(start: bytes) -> str:
    """Return how to read `start` as damaged UTF-8, unless that would lose half of its lines."""
    lines = start.decode("utf-8", "surrogateescape").splitlines()
    if 2 * sum(bool(_UNDECODED.search(line)) for line in lines) >= len(lines):
        return ""
    return " If it is UTF-8 with a few bad bytes, pass --encoding utf-8 --skip-bad-rows."


def undecoded(line: int, text: str) -> BadRow | None:
    """Return a BadRow for `line` if `text` has bytes that its encoding does not allow, or None."""
    if text.isascii() or not _UNDECODED.search(text):
        return None
    return BadRow(line, text, "It has bytes in another encoding. Save the whole file as UTF-8.")


def too_large(name: str, most: int) -> SelectiveError:
    """Return the error to raise for the file `name`, which unpacks to over `most` bytes."""
    return SelectiveError(
        f"{name} unpacks to over {most // 2**20:,} MB, the limit for its format. Split it, or "
        "give it as plain JSON Lines or CSV, which have no limit."
    )


@contextlib.contextmanager
def open_file(name: PathName, options: ReadOptions) -> Iterator[File]:
    """Yield the file or folder `name` as a File.

    A pipe, or `-` for standard input, is copied first. Raises SelectiveError if it does not exist,
    or is a gzip file that unpacks to too much.
    """
    path = Path(name)
    if str(name) != "-" and not path.exists():
        raise SelectiveError(f"There is no file {name}. Check the path.")
    if str(name) != "-" and (path.is_file() or path.is_dir()):
        yield _checked(File(str(name), path, options))
        return
    with tempfile.TemporaryDirectory() as folder:  # A pipe can be read only once.
        copy = Path(folder) / "input"
        with contextlib.ExitStack() as stack, copy.open("wb") as sink:
            pipe = sys.stdin.buffer if str(name) == "-" else stack.enter_context(path.open("rb"))
            shutil.copyfileobj(pipe, sink)
        yield _checked(File("standard input" if str(name) == "-" else str(name), copy, options))


def _checked(file: File) -> File:
    """Refuse a gzip file that unpacks to too much, before any row is used."""
    size = file.path.stat().st_size
    most = max(limits.GZIP_BYTES, limits.GZIP_RATIO * size)
    if file.path.is_file() and file.is_gzip and size * _DEFLATE_RATIO > most:
        deque(file.blocks(most), maxlen=0)
    return file
