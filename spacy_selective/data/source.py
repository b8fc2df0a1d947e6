"""From a path or standard input to numbered lines of text, whatever the packing and encoding."""

import codecs
import contextlib
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

from ..core import limits
from ..core.errors import SelectiveError, first_line, warn
from .options import PathName, ReadOptions

_BLOCK = 2**20
_UNDECODED = re.compile("[\udc80-\udcff]")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    fields: dict[str, Any]


@dataclass(frozen=True, slots=True)
class BadRow:
    line: int
    raw: str
    problem: str
    """A whole sentence or two: the cause, and the fix if there is more to it than an edit."""


@dataclass(frozen=True)
class Source:
    """A file that can be read more than once."""

    name: str
    path: Path
    options: ReadOptions

    @cached_property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def is_gzip(self) -> bool:
        with self.path.open("rb") as stream:
            return stream.read(2) == b"\x1f\x8b"

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with gzip.open(self.path) if self.is_gzip else self.path.open("rb") as stream:
                yield cast(IO[bytes], stream)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SelectiveError(
                f"{self.name} is a damaged gzip file: {first_line(error)}. Pack or copy it again."
            ) from error

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(4096)

    def whole(self) -> bytes:
        with self.open() as stream:
            return b"".join(self._blocks(stream, limits.WHOLE_FILE_BYTES))

    def _blocks(self, stream: IO[bytes], most: int) -> Iterator[bytes]:
        size = 0
        while block := stream.read(_BLOCK):
            size += len(block)
            if size > most:
                raise too_large(self.name, most)
            yield block

    @cached_property
    def encoding(self) -> str:
        """Also the one pass that checks a gzip file's size, before any row is used."""
        start, size = self.start(), self.path.stat().st_size
        most = max(limits.GZIP_BYTES, limits.GZIP_RATIO * size)
        known = self.options.encoding or _wide_encoding(start)
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        total = valid = high = 0
        with self.open() as stream:
            for block in self._blocks(stream, most):
                total += len(block)
                if not known and not block.isascii():
                    own = len(block) - len(block.decode("ascii", "ignore"))
                    valid += len(decoder.decode(block).encode()) - (len(block) - own)
                    high += own
        # Other encodings seldom spell valid UTF-8, so a file that mostly does is damaged UTF-8.
        if known or valid * 2 >= high or start.startswith(codecs.BOM_UTF8):
            return known or "utf-8"
        if high > total / 4:
            raise SelectiveError(
                f"{self.name} is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with "
                "--encoding, or save it as UTF-8."
            )
        warn(f"{self.name} is not UTF-8, so it is read as Windows-1252. If not, pass --encoding.")
        return "cp1252"

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number and a plain line end. See `undecoded` for bad bytes."""
        number, encoding = 0, self.encoding
        with self.open() as stream:
            text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline=None)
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
                raise SelectiveError(
                    f"{self.name} is not valid {encoding} after line {number}. Name its encoding "
                    "with --encoding, or save it as UTF-8."
                ) from error


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def undecoded(line: int, text: str) -> BadRow | None:
    """A BadRow if the text holds bytes that its file's encoding does not allow."""
    if text.isascii() or not _UNDECODED.search(text):
        return None
    return BadRow(line, text, "It has bytes in another encoding. Save the file as UTF-8.")


def too_large(name: str, most: int) -> SelectiveError:
    return SelectiveError(
        f"{name} unpacks to over {most // 2**20:,} MB, the limit for its format. Split it, or "
        "give it as plain JSON Lines or CSV, which have no limit."
    )


@contextlib.contextmanager
def open_source(name: PathName, options: ReadOptions) -> Iterator[Source]:
    path = Path(name)
    if str(name) != "-" and not path.exists():
        raise SelectiveError(f"There is no file {name}. Check the path.")
    if str(name) != "-" and (path.is_file() or path.is_dir()):
        yield Source(str(name), path, options)
        return
    with tempfile.TemporaryDirectory() as folder:  # A pipe can be read only once.
        copy = Path(folder) / "input"
        with contextlib.ExitStack() as stack, copy.open("wb") as sink:
            pipe = sys.stdin.buffer if str(name) == "-" else stack.enter_context(path.open("rb"))
            shutil.copyfileobj(pipe, sink)
        yield Source("standard input" if str(name) == "-" else str(name), copy, options)
