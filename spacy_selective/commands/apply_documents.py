"""`apply` on documents: each .txt or .md file is one text, and a mask writes files again."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ..core import limits
from ..core.errors import SelectiveError, warn
from ..core.options import given_in
from ..core.outputs import ROW_FILES
from ..datasets.dataset import TextRow
from ..io.documents import Entry, entries_in, is_document, read_document
from ..io.folders import holds_rows
from ..io.formats.files import BadRow
from ..io.options import Data, PathName, ReadOptions, refuse_to_overwrite, same_file
from ..io.output.redacted import RedactedFile, RedactedFolder
from ..io.output.writing import check_format
from ..io.rows import Reader
from ..judge.annotators import columns_read
from ..judge.judge import Judge
from ..serving.hiding import hides_text
from ..serving.journal import Journal, is_stream
from ..serving.setup import imported_code
from .apply_rows import Job, RowFiles
from .options import ApplyOptions

_ROWS_IN_A_FOLDER = "results.jsonl"
_NOT_FOR_TABLES_ALONE = ("encoding", "skip_bad_rows", "label_map")
_MOST_NAMED = 10


def are_documents(data: Data, output: PathName, options: ReadOptions) -> bool:
    """Return True if `data` is a folder of documents, or one document with another as `output`."""
    if not isinstance(data, str | PathLike):
        return False
    if (path := Path(data)).is_dir():
        return not holds_rows(path)
    is_table = bool(_table_flags(options))
    return path.is_file() and is_document(path) and is_document(Path(output)) and not is_table


def _table_flags(options: ReadOptions) -> list[str]:
    return [x.flag for x in given_in(options, ReadOptions) if x.name not in _NOT_FOR_TABLES_ALONE]


class DocumentFiles:
    """A folder of documents, or a single one. They become redacted files, or a row each."""

    def __init__(self, data: PathName, output: PathName, options: ApplyOptions) -> None:
        """Count the documents. Raises SelectiveError if there is none, or an option is unfit."""
        self._data, self._output, self._options = Path(data), Path(output), options
        self._is_folder = self._data.is_dir()
        self._to_folder = self._is_folder and _names_a_folder(output)
        # A file that cannot be read never holds up the others, so the flag only decides the end.
        self.reader = Reader(replace(options.reading, skip_bad_rows=True), self._output)
        self._problems: list[str] = []
        if flags := _table_flags(options.reading):
            raise SelectiveError(
                f"{flags[0]} is for tables, and each file under {data} is read as one text. Leave "
                "it out, or give a table as the input."
            )
        self._total = self._count()

    def open(
        self, judge: Judge, named: Sequence[str], safe: Sequence[str]
    ) -> contextlib.AbstractContextManager[Job]:
        """Return a context that locks the outputs and gives the job. See `RowFiles.open`.

        At its end, files that could not be read raise a SelectiveError, or with `--skip-bad-rows`
        bring a warning. A single file is read as rows for a judge that needs more than one text.
        """
        if judge.inputs != "pair" and not columns_read(judge.source, judge.signals):
            return self._open(judge, named, safe)
        if not self._is_folder:
            return RowFiles(self._data, self._output, self._options).open(judge, named, safe)
        needed = "pairs of texts" if judge.inputs == "pair" else "an annotator's column"
        raise SelectiveError(
            f"{judge.title} reads {needed}, and each file under {self._data} is just one text. "
            "Give it a file of rows."
        )

    @contextlib.contextmanager
    def _open(self, judge: Judge, named: Sequence[str], safe: Sequence[str]) -> Iterator[Job]:
        output, journal = self._outputs(named, safe)
        with journal.lock():
            journal.spare(judge.source.nlp.path, *imported_code)
            # A mask hides all of a longer text, which would look like success and help nobody.
            most = judge.source.nlp.max_length if hides_text(judge) else limits.LINE_CHARS
            yield Job(
                name=str(self._data),
                rows=self._rows(most),
                ids=["id"],
                reader=self.reader,
                journal=journal,
                output=output,
                unit="file",
                total=self._total,
            )
            self._report(output, journal.rows)

    def _count(self) -> int:
        """Return the number of documents, and warn of all else that is in the folder."""
        total, others, example = 0, 0, ""
        for entry in self._entries():
            total += entry.is_wanted
            if not (entry.is_wanted or self._is_output(entry.path)):
                others, example = others + 1, example or entry.name
        if not total:
            raise SelectiveError(
                f"{self._data} is a folder with no .txt, .md or .spacy files. Save each document "
                "as plain text, or name a file of rows."
            )
        if others:
            warn(
                f"{self._data}: only .txt and .md files are read, and no link to a folder is "
                f"followed. That leaves out {example}{f' and {others - 1:,} more' * (others > 1)}."
            )
        return total

    def _is_output(self, path: Path) -> bool:
        """Return True if `path` leads to the output, or into one that does not hold the input."""
        output = self._output.resolve()
        if self._data.resolve().is_relative_to(output):
            output /= _ROWS_IN_A_FOLDER
        return Path(os.path.realpath(path)).is_relative_to(output)

    def _entries(self) -> Iterator[Entry]:
        if self._is_folder:
            return entries_in(self._data)
        return iter([Entry(self._data.name, self._data, True)])

    def _outputs(self, named: Sequence[str], safe: Sequence[str]) -> tuple[Path, Journal]:
        """Return the main output, and a journal for all."""
        output, abstained = self._output, self._options.abstained
        if safe and (self._to_folder or not self._is_folder):
            if named or abstained is not None:
                raise SelectiveError(
                    f"{'--only' if named else '--abstained'} is for rows, and {output} would get "
                    "just the redacted text. For rows, give a folder as the input, and an output "
                    "such as clean.jsonl."
                )
            if self._is_folder:
                return output, Journal([output], RedactedFolder(output, self._data))
            refuse_to_overwrite(output, self._data)
            return output, Journal([output], RedactedFile(output))
        output = output / _ROWS_IN_A_FOLDER if self._to_folder else output
        targets = [Path(x) for x in (output, abstained) if x is not None]
        for target in targets:
            if self._is_folder and is_document(target):
                raise SelectiveError(
                    f"{self._data} is a folder, and {target} would be one document. Give a folder "
                    "as the output, or a name that ends in .jsonl or .csv."
                )
            inputs = (entry.path for entry in self._entries() if entry.is_wanted)
            if target.exists() and any(same_file(target, path) for path in inputs):
                raise SelectiveError(
                    f"{target} is an input, which would be lost. Give another output."
                )
        return output, Journal(targets)

    def _rows(self, most: int) -> Iterator[TextRow]:
        documents = (entry for entry in self._entries() if entry.is_wanted)
        for number, entry in enumerate(documents, start=1):
            try:
                text = self._read(entry.path, most)
            except SelectiveError as error:
                if not self._is_folder:
                    old = f" {self._output} is still the earlier one." * self._output.exists()
                    raise SelectiveError(f"{error.args[0]}{old}") from None
                self.reader.reject(entry.name, "number", BadRow(number, "", str(error)))
                self._problems += [error.args[0]] * (len(self._problems) < _MOST_NAMED)
            else:
                yield TextRow(number, {"id": entry.name, "text": text}, (text,))

    def _read(self, path: Path, most: int) -> str:
        if self._is_folder and path.is_symlink() and self._is_output(path):
            raise SelectiveError(f"{path} is a link into the output. Remove it.")
        return read_document(path, self.reader.options, most)

    def _report(self, output: Path, written: int) -> None:
        """Name the files that could not be read."""
        if not (count := self.reader.bad_rows):
            if self.reader.side_file.is_file():  # It is about an earlier run.
                self.reader.side_file.unlink()
            return
        for problem in self._problems[1:]:
            warn(problem)
        message = (
            f"Of the {count + written:,} files in {self._data}, {count:,} could not be read, and "
            f"{output} has only the other {written:,}. {self.reader.side_file} lists those left "
            f"out. The first: {self._problems[0]}"
        )
        if not self._options.reading.skip_bad_rows:
            raise SelectiveError(f"{message} To accept that, pass --skip-bad-rows.")
        warn(message)


def _names_a_folder(output: PathName) -> bool:
    """Return True unless `output` is a stream, or has the name of a file that we could write."""
    path = Path(output)
    if path.is_dir() or str(output).endswith(("/", os.sep)):
        return True
    check_format(path)
    is_file = path.name.lower().endswith((*ROW_FILES, ".json", ".gz")) or is_document(path)
    return not (is_file or is_stream(path))
