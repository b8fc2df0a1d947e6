"""What `apply` reads and where it writes, and the usual kind of that: rows in and rows out."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ..core.errors import SelectiveError
from ..datasets.dataset import TextRow
from ..datasets.gold import Gold
from ..io.columns import id_columns
from ..io.options import Data, PathName, ReadOptions
from ..io.output.in_place import StrictReader, can_rewrite, require_all_kept
from ..io.rows import Reader
from ..judge.judge import Judge
from ..serving.journal import Journal
from ..serving.setup import imported_code
from ..serving.traffic import read_traffic, texts_in
from ..tasks.gold import ReadsRowGold
from .options import ApplyOptions


@dataclass(frozen=True, kw_only=True)
class Job:
    """An open input of `apply`, and the locked journal that its results go to."""

    name: str
    """What messages call the input."""
    rows: Iterator[TextRow]
    ids: Sequence[str]
    """The column that identifies a row, if there is one."""
    reader: Reader
    journal: Journal
    output: PathName
    unit: str = "row"
    total: int | None = None
    """The number of rows, if it is known beforehand."""
    in_place: bool = False
    gold_of: Callable[[TextRow], Gold] | None = None


class RowFiles:
    """An input with any number of rows, which are written to files of rows."""

    def __init__(self, data: Data, output: PathName, options: ApplyOptions) -> None:
        """Raise SelectiveError, before any pipeline is loaded, for a path that is unfit."""
        self.reader, self._data, self._output = Reader(options.reading, output), data, output
        self._is_split = options.abstained is not None
        self._journal = Journal([x for x in (output, options.abstained) if x is not None])
        if isinstance(data, str | PathLike) and str(data) != "-" and not Path(data).exists():
            raise SelectiveError(f"There is no file {data}. Check the path.")

    @contextlib.contextmanager
    def open(self, judge: Judge, named: Sequence[str], safe: Sequence[str]) -> Iterator[Job]:
        """Lock the outputs, and yield the job.

        `named` are the fields that the user asked for, and `safe` those that a mask allows.
        """
        data, output, reader, journal = self._data, self._output, self.reader, self._journal
        with journal.lock():
            in_place = not (self._is_split or named or safe) and can_rewrite(data, output)
            journal.spare(None if in_place else data, judge.source.nlp.path, *imported_code)
            if in_place:
                _check_in_place(data, Path(output), judge, reader.options)
            with read_traffic(reader, data, judge) as rows:
                examples, gold, gold_of = texts_in(rows, judge.inputs), judge.task.gold, None
                if reader.options.label and rows.head and isinstance(gold, ReadsRowGold):
                    # People annotated each of these rows, so they are few enough to hold.
                    voting = list(examples) if any(row.task for row in rows.head) else []
                    examples = iter(voting) if voting else examples
                    gold_of = gold.row_reader(rows, reader, judge.source, voting)
                yield Job(
                    name=rows.name,
                    rows=examples,
                    ids=id_columns(rows.columns.names),
                    reader=reader,
                    journal=journal,
                    output=output,
                    in_place=in_place,
                    gold_of=gold_of,
                )


def _check_in_place(data: Data, target: Path, judge: Judge, options: ReadOptions) -> None:
    """Read the file once before the long work, to see that all of it would be written back."""
    with read_traffic(StrictReader(options, target), data, judge) as rows:
        examples = texts_in(rows, judge.inputs) if rows.head else ()
        require_all_kept(target, (example.as_given for example in examples), options)
