"""The one way in for users' data: it picks the reader, and deals with rows that are malformed."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from os import PathLike
from pathlib import Path

from ..core.errors import SelectiveError, warn
from .columns import Columns
from .conll import looks_like_conll, read_conll
from .delimited import has_known_header, read_delimited
from .docbin import read_docbins
from .json_rows import read_json
from .options import Data, PathName, ReadOptions
from .source import BadRow, Row, Source, open_source, undecoded
from .tables import read_objects, read_parquet, read_xlsx

_LOOKAHEAD = 100
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass
class Reader:
    """Reads every input of one command."""

    options: ReadOptions
    output: PathName
    """The command's output. Skipped rows are kept beside it."""
    bad_rows: int = field(default=0, init=False)

    @property
    def side_file(self) -> Path:
        name = "output" if str(self.output) == "-" else self.output
        return Path(f"{Path(name).absolute()}.bad-rows.jsonl")

    @contextlib.contextmanager
    def open(
        self, data: Data, *, spans: str | None = None, plain_text: bool = False
    ) -> Iterator["Rows"]:
        """`spans` says which spans to read, and `plain_text` allows one text a line."""
        before = self.bad_rows
        with contextlib.ExitStack() as stack:
            if isinstance(data, str | PathLike):
                source = stack.enter_context(open_source(data, self.options))
                name, (unit, records) = source.name, _read(source, spans, plain_text)
            else:
                name, unit, records = "The data", "row", read_objects(data)
            yield Rows(self, name, unit, records)
        if self.bad_rows > before:
            warn(f"{name}: {self.bad_rows - before} bad rows are kept in {self.side_file}.")

    def reject(self, name: str, unit: str, bad: BadRow) -> None:
        if not self.options.skip_bad_rows:
            raise SelectiveError(
                f"{name}, {unit} {bad.line}: {bad.problem} To set such rows aside, pass "
                "--skip-bad-rows."
            )
        self.side_file.parent.mkdir(parents=True, exist_ok=True)
        entry = {"file": name, unit: bad.line, "problem": bad.problem, "raw": bad.raw}
        with self.side_file.open("a" if self.bad_rows else "w", encoding="utf-8") as stream:
            stream.write(json.dumps(entry) + "\n")
        self.bad_rows += 1


class Rows:
    """The well-formed rows of one source. They can be iterated once."""

    def __init__(
        self, reader: Reader, name: str, unit: str, records: Iterator[Row | BadRow]
    ) -> None:
        self.name, self.unit, self._reader = name, unit, reader
        first = list(islice(records, _LOOKAHEAD))
        self.head = [record for record in first if isinstance(record, Row)]
        self._records = chain(first, records)
        if not self.head:  # Let the first fault speak, if there is one.
            self.head = list(islice(self, _LOOKAHEAD))
            self._records = chain(self.head, self._records)
        names = dict.fromkeys(name for row in self.head for name in row.fields)
        self.columns = Columns(name, list(names), reader.options)

    def __iter__(self) -> Iterator[Row]:
        for record in self._records:
            if isinstance(record, Row):
                yield record
            else:
                self._reader.reject(self.name, self.unit, record)

    def reject(self, row: Row, problem: str) -> None:
        self._reader.reject(self.name, self.unit, BadRow(row.line, json.dumps(row.fields), problem))

    def require_some(self) -> None:
        if not self.head:
            raise SelectiveError(
                f"{self.name} has no rows. Check that it is the right file, and that it has a "
                "header if it is a table; if not, pass --no-header."
            )


def _read(
    source: Source, spans: str | None, plain_text: bool
) -> tuple[str, Iterator[Row | BadRow]]:
    """What the source's rows are called in messages, and the rows. Content outranks the name."""
    if source.path.is_dir() or source.suffix == ".spacy":
        return "Doc", read_docbins(source, spans)
    start, options = source.start(), source.options
    if start.startswith(b"PK\x03\x04"):
        return "row", read_xlsx(source)
    if start.startswith(b"PAR1\x15") or source.suffix == ".parquet":
        return "row", read_parquet(source)
    if start.startswith((b"x\x9c", b"x\xda", b"x\x01")):
        return "Doc", read_docbins(source, spans)
    if start.startswith((b"\xd0\xcf\x11\xe0", b"%PDF", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise SelectiveError(
            f"{source.name} is in a format that cannot be read. Save it as CSV, JSON Lines or "
            ".xlsx; of the compressors, only gzip is read."
        )
    opening = "".join(islice((text.strip() for _, text in source.lines() if text.strip()), 2))
    squeezed = "".join(opening[:200].split())
    if source.suffix in _JSON_SUFFIXES or squeezed.startswith(('{"', '[{"')) or squeezed == "[{":
        return "line", read_json(source)
    if spans is not None and looks_like_conll(source):
        return "line", read_conll(source)
    is_table = source.suffix in (".csv", ".tsv") or options.delimiter or options.no_header
    if plain_text and not is_table and not options.text_a and not has_known_header(source):
        return "line", _read_plain(source)
    return "line", read_delimited(source)


def _read_plain(source: Source) -> Iterator[Row | BadRow]:
    for number, text in source.lines():
        if text.strip():
            yield undecoded(number, text) or Row(number, {"text": text.rstrip("\n")})
