"""Read users' data: pick the reader for its format, and deal with malformed rows."""

import contextlib
import json
import re
from array import array
from collections.abc import Iterator, MutableSequence, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import cast

from ..core.checksums import release
from ..core.errors import SelectiveError, warn, withholds_text
from .columns import Columns
from .exports.kinds import in_plain_form, recognised
from .folders import holds_docbins, read_folder
from .formats.conll import looks_like_conll, read_conll
from .formats.delimited import could_be_table, has_known_header, read_delimited
from .formats.docbin import read_docbins
from .formats.fasttext import looks_like_fasttext, read_fasttext
from .formats.files import BadRow, File, Row, open_file, undecoded
from .formats.foreign import READ, refuse_by_bytes, refuse_by_opening, refuse_by_suffix
from .formats.json_rows import read_json
from .formats.rasa import looks_like_rasa, read_rasa
from .formats.tables import arrow_files, read_objects, read_parquet, read_saved_dataset
from .formats.task_files import as_written
from .formats.webanno import looks_like_webanno, read_webanno
from .formats.wrapped import rows_inside
from .formats.xlsx import read_xlsx
from .options import Data, PathName, ReadOptions
from .recorded import find_recorded, refuse_double_use, require_recorded

_LOOKAHEAD = 100
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'(\[\s*)?\{\s*"|\[\s*\[\s*"')


@dataclass
class Reader:
    """The reader of all inputs of one command, which keeps count of their malformed rows."""

    options: ReadOptions
    output: PathName
    """The command's output. Skipped rows are kept beside it."""
    recorded: Sequence[str] = ()
    """The columns with an annotator's answers, which are neither text nor gold."""
    needs_recorded: bool = True
    """Whether an input without those columns is refused."""
    bad_lines: MutableSequence[int] = field(default_factory=lambda: array("q"), init=False)

    @property
    def bad_rows(self) -> int:
        """The number of malformed rows that have been set aside, over all inputs."""
        return len(self.bad_lines)

    @property
    def side_file(self) -> Path:
        """The JSON Lines file beside the output that lists the rows that were set aside."""
        name = "output" if str(self.output) == "-" else self.output
        return Path(f"{Path(name).absolute()}.bad-rows.jsonl")

    @contextlib.contextmanager
    def open(
        self, data: Data, *, spans: str | None = None, plain_text: bool = False
    ) -> Iterator["Rows"]:
        """Yield the rows of `data`, a path or a Python object, and warn if any were set aside.

        `spans` is `ents` or the key of a span group, if gold spans are to be read. `plain_text`
        allows a file with one text a line. Raises SelectiveError if the file is missing or
        unreadable.
        """
        before, places = self.bad_rows, list[str]()
        with contextlib.ExitStack() as stack:
            if isinstance(data, str | PathLike):
                file = as_written(stack.enter_context(open_file(data, self.options)))
                name = file.name
                unit, records = _read(file, spans, plain_text, self.recorded, places)
            else:
                name, unit, records = "The data", "row", read_objects(data)
            records = _in_plain_form(records, name, self.options, bool(spans))
            yield Rows(self, name, unit, records, places)
        if self.bad_rows > before:
            count = self.bad_rows - before
            some = "1 bad row is" if count == 1 else f"{count:,} bad rows are"
            warn(f"{name}: {some} listed in {self.side_file}.")

    def reject(self, name: str, unit: str, bad: BadRow, *, is_rule: bool = False) -> None:
        """Raise SelectiveError for the row `bad`, or under `--skip-bad-rows` add it to `side_file`.

        `name` is the input, and `unit` is what its rows are called, such as "line". `is_rule` says
        that most rows have the fault, so that skipping cannot help and the error is always raised.
        """
        if is_rule:
            raise SelectiveError(f"{name}, {unit} {bad.line}: {bad.problem}")
        if not self.options.skip_bad_rows:
            raise SelectiveError(
                f"{name}, {unit} {bad.line}: {bad.problem} To set such rows aside, pass "
                "--skip-bad-rows."
            )
        self.side_file.parent.mkdir(parents=True, exist_ok=True)
        entry = {"file": name, unit: bad.line, "problem": bad.problem}
        entry |= {} if withholds_text.get() else {"raw": bad.raw}
        if not self.bad_rows:
            release(self.side_file)
        with self.side_file.open("a" if self.bad_rows else "w", encoding="utf-8") as stream:
            stream.write(json.dumps(entry) + "\n")
        self.bad_lines.append(bad.line)


class Rows:
    """The well-formed rows of one input, which can be iterated once.

    `head` has the first rows in advance, and `columns` has their columns. `recorded` says under
    which name the input has each of the reader's `recorded` columns. For a folder, `places` has the
    file and line of each row.
    """

    def __init__(
        self,
        reader: Reader,
        name: str,
        unit: str,
        records: Iterator[Row | BadRow],
        places: Sequence[str] = (),
    ) -> None:
        self.name, self.unit, self._reader, self._places = name, unit, reader, places
        first = list(islice(records, _LOOKAHEAD))
        self.head = [record for record in first if isinstance(record, Row)]
        self._records = chain(first, records)
        if first and not self.head:
            if not reader.options.skip_bad_rows:
                self._reject(cast(BadRow, first[0]), is_rule=True)
            self.head = list(islice(self, _LOOKAHEAD))
            self._records = chain(self.head, self._records)
        columns = Columns.of(name, self.head, reader.options)
        self.recorded = find_recorded(columns, reader.recorded)
        refuse_double_use(columns, self.recorded)
        if self.head and reader.needs_recorded:
            require_recorded(columns, reader.recorded, self.recorded)
        self.columns = columns.sparing(self.recorded.values())

    def __iter__(self) -> Iterator[Row]:
        for record in self._records:
            if isinstance(record, Row):
                yield record
            else:
                self._reject(record)

    def reject(self, row: Row, problem: str, *, is_rule: bool = False) -> None:
        """Treat `row` as malformed for the reason `problem`, as `Reader.reject` describes."""
        self._reject(BadRow(row.line, json.dumps(row.as_given), problem), is_rule=is_rule)

    def _reject(self, bad: BadRow, *, is_rule: bool = False) -> None:
        if self._places:
            bad = replace(bad, problem=f"That is {self._places[bad.line - 1]}. {bad.problem}")
        self._reader.reject(self.name, self.unit, bad, is_rule=is_rule)

    def require_some(self) -> None:
        """Raise SelectiveError if the input has no well-formed row."""
        if not self.head:
            raise SelectiveError(
                f"{self.name} has no rows. Check that it is the right file, and that a table has "
                "a header above its rows."
            )


def _in_plain_form(
    records: Iterator[Row | BadRow], name: str, options: ReadOptions, for_spans: bool
) -> Iterator[Row | BadRow]:
    """Unwrap a file that is one JSON object, and turn each tool's records into plain rows."""
    first = list(islice(records, _LOOKAHEAD))
    if len(first) == 1 and isinstance(first[0], Row) and not recognised(first[0]):
        first = rows_inside(first[0], name, options) or first
    head = [record for record in first[:_LOOKAHEAD] if isinstance(record, Row)]
    return in_plain_form(head, chain(first, records), name, options, for_spans)


def _read(
    file: File, spans: str | None, plain_text: bool, recorded: Sequence[str], places: list[str]
) -> tuple[str, Iterator[Row | BadRow]]:
    """Return what the file's rows are called in messages, and the rows.

    The content of the file decides its format before its name does. A folder fills `places`.
    """
    if file.path.is_dir() and arrow_files(file):
        return "row", read_saved_dataset(file)
    if file.path.is_dir() and not holds_docbins(file.path):
        return "row", read_folder(file, places)
    if file.path.is_dir() or file.suffix == ".spacy":
        return "Doc", read_docbins(file, spans, recorded)
    refuse_by_bytes(file)
    start = file.start()
    if start.startswith(b"PK\x03\x04"):
        return "row", read_xlsx(file)
    if start.startswith(b"PAR1\x15") or file.suffix == ".parquet":
        return "row", read_parquet(file)
    if start.startswith((b"x\x9c", b"x\xda", b"x\x01")):
        return "Doc", read_docbins(file, spans, recorded)
    return "line", _read_text(file, spans, plain_text)


def _read_text(file: File, spans: str | None, plain_text: bool) -> Iterator[Row | BadRow]:
    """Return the rows of a text file, or raise SelectiveError if its format is not one of ours."""
    options, is_named_table = file.options, file.suffix in (".csv", ".tsv")
    if looks_like_webanno(file):
        return read_webanno(file)
    if not options.no_header:  # Or else the first row's text could open in any way.
        refuse_by_opening(file)
    if file.suffix in _JSON_SUFFIXES or _JSON_START.match(file.opening):
        return read_json(file)
    if looks_like_rasa(file):
        return read_rasa(file)
    if not is_named_table and looks_like_fasttext(file):
        return read_fasttext(file)
    may_be_conll = spans or not (options.no_header or file.suffix == ".csv")
    if may_be_conll and looks_like_conll(file, expects_spans=bool(spans)):
        return read_conll(file)
    if is_named_table or options.delimiter or options.no_header or has_known_header(file):
        return read_delimited(file)
    refuse_by_suffix(file)
    if plain_text and not options.text_a:
        return _read_plain(file)
    if not could_be_table(file):
        fix = "Leave out --text-a to read a text a line." if plain_text else f"We read {READ}."
        raise SelectiveError(
            f"{file.name} is plain text without columns, or in a format that is not read. {fix}"
        )
    return read_delimited(file)


def _read_plain(file: File) -> Iterator[Row | BadRow]:
    for number, text in file.lines():
        if text.strip():
            yield undecoded(number, text) or Row(number, {"text": text.rstrip("\n")})
