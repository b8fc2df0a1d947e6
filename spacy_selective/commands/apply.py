"""`apply`: score a file of any size, in order, in bounded memory, and resumably."""

import contextlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..core.errors import SelectiveError, listed
from ..core.keywords import with_keywords
from ..core.options import given_in
from ..core.progress import run_rows
from ..core.secrecy import withholding_text
from ..datasets.dataset import TextRow
from ..datasets.gold import Gold
from ..io.columns import free_names, id_columns
from ..io.options import Data, PathName, ReadOptions
from ..io.output.in_place import StrictReader, can_rewrite, require_all_kept
from ..io.rows import Reader
from ..judge.judge import Judge
from ..judge.opening import judges_in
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
    fields, and quotes no text in any message. Returns the counts that the command prints.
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
        safe = _safe_fields(judge, named, explain)
        in_place = abstained is None and not (named or safe) and can_rewrite(data, output)
        journal.spare(None if in_place else data, judge.source.nlp.path, *imported_code)
        if in_place:
            _check_in_place(data, Path(output), judge, reader.options)
        hides_text = bool(_hiding(judge))
        stack.enter_context(withholding_text() if hides_text else contextlib.nullcontext())
        rows = stack.enter_context(read_traffic(reader, data, judge))
        kept = named or (safe and [*id_columns(rows.columns.names), *safe])
        identity = identity_of(judge, reader, (explain, *kept))
        stack.enter_context(journal.open(identity, resume=options.resume, in_place=in_place))
        examples = texts_in(rows, judge.inputs)
        gold_of = None
        if reader.options.label and rows.head and isinstance(task.gold, ReadsRowGold):
            gold_of = task.gold.row_reader(rows, reader, judge.source)
        journal.skip(examples)
        tally = Tally(judge, journal.tally, keeps_examples=not (kept or hides_text))

        def write(chunk: Sequence[tuple[TextRow, Record]]) -> None:
            for row, record in chunk:
                tally.add(row, record, gold_of(row) if gold_of else Gold())
            lines = [_merged(row, task.as_written(record, row), kept) for row, record in chunk]
            lines = _narrowed(lines, kept, is_first=not journal.rows) if kept else lines
            routes = [int(abstained is not None and task.review.is_needed(x)) for _, x in chunk]
            journal.write([row for row, _ in chunk], lines, routes, tally.counts)

        scored = options.engine.score(judge, examples, explain=explain)
        run_rows(f"Scoring {rows.name}", scored, write, lambda pair: pair[0].texts, journal.rows)
    return tally.result(journal.rows)


def _hiding(judge: Judge) -> dict[str, Judge]:
    """Return, by name, the components of the judge's pipeline that have a mask."""
    judges = judges_in(judge.source.nlp).items()
    return {name: other for name, other in judges if other.safe_fields}


def _safe_fields(judge: Judge, named: Sequence[str], explain: bool) -> list[str]:
    """Return the judge's fields that hide the text, if it has a mask and that is the last one."""
    masking, safe = _hiding(judge), list(judge.safe_fields)
    if masking and judge is not masking[last := list(masking)[-1]] and (safe or not named):
        raise SelectiveError(
            f"{judge.title} has masks in {listed(masking)}, and {judge.source.name} would not "
            f"apply them all. Give --component {last}, which does. For a component that has no "
            "mask, you can also name the fields to write with --only."
        )
    if "redacted" in named and not safe:
        raise SelectiveError(
            f"--only redacted needs a mask, and {judge.source.name} has none. Calibrate with "
            "--min-recall."
        )
    if safe and explain and "spans" not in named:
        raise SelectiveError(
            "--explain is about the spans, which hold the names that the mask hides, and so are "
            "not written. To have them, add --only spans."
        )
    return safe


def _check_in_place(data: Data, target: Path, judge: Judge, options: ReadOptions) -> None:
    """Read the file once before the long work, to see that all of it would be written back."""
    with read_traffic(StrictReader(options, target), data, judge) as rows:
        examples = texts_in(rows, judge.inputs) if rows.head else ()
        require_all_kept(target, (example.as_given for example in examples), options)


def _merged(row: TextRow, record: Record, only: Sequence[str]) -> Record:
    """Return the row's fields and then ours. A field that has a name of ours is renamed."""
    ours = [*record, "truncated"]  # Spans have that only at times.
    written = [name for name in ours if not only or any(kept.endswith(name) for kept in only)]
    names = free_names(row.as_given, written)
    lifted = {name: row.fields[name] for name in only if name in row.fields and name not in ours}
    return lifted | {names.get(name, name): value for name, value in row.as_given.items()} | record


def _narrowed(lines: Sequence[Record], names: Sequence[str], is_first: bool) -> list[Record]:
    known = list(dict.fromkeys(name for line in lines for name in line))
    if is_first and (unknown := [name for name in names if name not in (*known, "truncated")]):
        raise SelectiveError(f"--only {', '.join(unknown)} is none of: {listed(known, 20)}.")
    return [{name: line.get(name) for name in names} for line in lines]
