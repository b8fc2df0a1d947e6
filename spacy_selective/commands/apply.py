"""`apply`: score a file of any size, in order, in bounded memory, and resumably."""

import contextlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..core.errors import SelectiveError, listed
from ..core.keywords import with_keywords
from ..core.options import given_in
from ..core.progress import run_rows
from ..datasets.dataset import TextRow
from ..datasets.gold import Gold
from ..io.columns import free_names, id_columns
from ..io.options import Data, PathName, ReadOptions
from ..io.output.in_place import StrictReader, can_rewrite, require_all_kept
from ..io.rows import Reader
from ..judge.judge import Judge
from ..serving.hiding import guarding_text, hides_text, safe_fields
from ..serving.journal import Journal, identity_of
from ..serving.setup import imported_code
from ..serving.traffic import open_for_traffic, read_traffic, texts_in
from ..tasks.gold import ReadsRowGold
from ..tasks.view import Record
from .apply_result import ApplyResult, Tally
from .options import ApplyOptions


@with_keywords
def apply(pipeline: PathName, data: Data, output: PathName, options: ApplyOptions) -> ApplyResult:
    """Write every row of `data`, in order, with its prediction, confidence and whether to abstain.

    `output` is JSON Lines, unless its name ends in .csv, .tsv or .parquet; `-` is standard
    output. A pipeline with a mask writes just `id`, `redacted` and `mask` unless `only` names other
    fields, and quotes no text in any message. A mask whose certificate is void is refused. Returns
    the counts that the command prints.
    """
    abstained, explain, only = options.abstained, options.explain, options.only
    reader = Reader(options.reading, output)
    journal = Journal([output] if abstained is None else [output, abstained])
    if isinstance(data, str | PathLike) and str(data) != "-" and not Path(data).exists():
        raise SelectiveError(f"There is no file {data}. Check the path.")
    named = [only] if isinstance(only, str) else list(only or ())
    with contextlib.ExitStack() as stack:
        stack.enter_context(journal.lock())
        judge = open_for_traffic(pipeline, options.component, options.runtime, reader)
        task = judge.task
        task.rules.refuse("apply", [x.name for x in given_in(reader.options, ReadOptions)])
        safe = safe_fields(judge, named)
        if safe and explain and "spans" not in named:
            raise SelectiveError(
                "--explain is about the spans, which hold the names that the mask hides, and so "
                "are not written. To have them, add --only spans."
            )
        in_place = abstained is None and not (named or safe) and can_rewrite(data, output)
        journal.spare(None if in_place else data, judge.source.nlp.path, *imported_code)
        if in_place:
            _check_in_place(data, Path(output), judge, reader.options)
        stack.enter_context(guarding_text(judge))
        rows = stack.enter_context(read_traffic(reader, data, judge))
        kept = named or (safe and [*id_columns(rows.columns.names), *safe])
        identity = identity_of(judge, reader, (explain, *kept))
        stack.enter_context(journal.open(identity, resume=options.resume, in_place=in_place))
        examples = texts_in(rows, judge.inputs)
        gold_of = None
        if reader.options.label and rows.head and isinstance(task.gold, ReadsRowGold):
            gold_of = task.gold.row_reader(rows, reader, judge.source)
        journal.skip(examples)
        tally = Tally(judge, journal.tally, keeps_examples=not (kept or hides_text(judge)))

        def write(chunk: Sequence[tuple[TextRow, Record]]) -> None:
            for row, record in chunk:
                tally.add(row, record, gold_of(row) if gold_of else Gold())
            lines = [_merged(row, task.as_written(record, row), kept) for row, record in chunk]
            if kept and not journal.rows:
                _require_fields(kept, lines, [record for _, record in chunk])
            lines = [{name: line.get(name) for name in kept} for line in lines] if kept else lines
            routes = [int(abstained is not None and task.review.is_needed(x)) for _, x in chunk]
            journal.write([row for row, _ in chunk], lines, routes, tally.counts)

        scored = options.engine.score(judge, examples, explain=explain)
        run_rows(f"Scoring {rows.name}", scored, write, lambda pair: pair[0].texts, journal.rows)
    return tally.result(journal.rows)


def _check_in_place(data: Data, target: Path, judge: Judge, options: ReadOptions) -> None:
    """Read the file once before the long work, to see that all of it would be written back."""
    with read_traffic(StrictReader(options, target), data, judge) as rows:
        examples = texts_in(rows, judge.inputs) if rows.head else ()
        require_all_kept(target, (example.as_given for example in examples), options)


def _merged(row: TextRow, record: Record, only: Sequence[str]) -> Record:
    """Return the row's fields and then ours. A field that has a name of ours is renamed."""
    ours = [*record, "truncated"]  # Spans have that only at times.
    renamed = [x for x in ours if not only or any(kept.endswith(f"input_{x}") for kept in only)]
    names = free_names(row.as_given, renamed)
    given = {names.get(name, name): value for name, value in row.as_given.items()}
    lifted = {name: row.fields[name] for name in only if name in row.fields and name not in ours}
    return lifted | {name: value for name, value in given.items() if name not in ours} | record


def _require_fields(names: Sequence[str], lines: Sequence[Record], ours: Sequence[Record]) -> None:
    """Refuse `names` that none of `lines` has. Only the input's own names can be withheld."""
    added = dict.fromkeys(name for record in ours for name in record)
    given = dict.fromkeys(name for line in lines for name in line if name not in added)
    if unknown := [name for name in names if name not in (*added, *given, "truncated")]:
        raise SelectiveError(
            f"--only {', '.join(unknown)} is none of: {', '.join(added)}, nor of the input's "
            f"columns: {listed(given, 20)}."
        )
