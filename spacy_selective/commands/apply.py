"""`apply`: score a file of any size, in order, in bounded memory, and resumably."""

from collections.abc import Sequence
from typing import cast

from ..core.errors import SelectiveError, listed
from ..core.keywords import with_keywords
from ..core.options import given_in
from ..core.progress import run_rows
from ..datasets.dataset import TextRow
from ..datasets.gold import Gold
from ..io.columns import free_names
from ..io.options import Data, PathName, ReadOptions
from ..judge.judge import Judge
from ..serving.hiding import guarding_text, hides_text, placeholder_fields, safe_fields
from ..serving.journal import identity_of
from ..serving.traffic import open_for_traffic
from ..tasks.base import HidesText
from ..tasks.view import Record
from .apply_documents import DocumentFiles, are_documents
from .apply_result import ApplyResult, Tally
from .apply_rows import Job, RowFiles
from .options import ApplyOptions


@with_keywords
def apply(pipeline: PathName, data: Data, output: PathName, options: ApplyOptions) -> ApplyResult:
    """Write every row of `data`, in order, with its prediction, confidence and whether to abstain.

    `output` is JSON Lines, unless its name ends in .csv, .tsv or .parquet; `-` is standard
    output. A pipeline with a mask writes just `id`, `redacted` and `mask` unless `only` names other
    fields, and quotes no text in any message. A mask whose certificate is void is refused.

    If `data` is a folder, each .txt or .md file under it is one text, and `output` may be a folder
    too. A mask writes the redacted files there, and any other pipeline `results.jsonl`. One such
    file with another as `output` is one text as well. Files that cannot be read raise a
    SelectiveError once the others are written, unless `skip_bad_rows` is set.

    Returns the counts that the command prints.
    """
    files: DocumentFiles | RowFiles
    if are_documents(data, output, options.reading):
        files = DocumentFiles(cast(PathName, data), output, options)
    else:
        files = RowFiles(data, output, options)
    judge = open_for_traffic(pipeline, options.component, options.runtime, files.reader)
    judge.task.rules.refuse("apply", [x.name for x in given_in(options.reading, ReadOptions)])
    named = [options.only] if isinstance(options.only, str) else list(options.only or ())
    safe = (placeholder_fields if options.placeholders else safe_fields)(judge, named)
    if safe and options.explain and "spans" not in named:
        raise SelectiveError(
            "--explain is about the spans, which hold the names that the mask hides, and so "
            "are not written. To have them, add --only spans."
        )
    with guarding_text(judge), files.open(judge, named, safe) as job:
        kept = named or (safe and [*job.ids, *safe])
        form = (job.unit, options.explain, options.placeholders, *kept)
        identity = identity_of(judge, job.reader, form)
        with job.journal.open(identity, resume=options.resume, in_place=job.in_place):
            tally = _score(judge, job, kept, options)
    return tally.result(job)


def _score(judge: Judge, job: Job, kept: Sequence[str], options: ApplyOptions) -> Tally:
    """Write the rows that the job's journal lacks, with the fields `kept`, or else with all."""
    journal, task, is_split = job.journal, judge.task, options.abstained is not None
    journal.skip(job.rows)
    tally = Tally(judge, journal.tally, keeps_examples=not (kept or hides_text(judge)))

    def as_written(row: TextRow, record: Record) -> Record:
        if options.placeholders:
            record = cast(HidesText, task).with_placeholders(record, row.texts[0])
        return task.as_written(record, row)

    def write(chunk: Sequence[tuple[TextRow, Record]]) -> None:
        for row, record in chunk:
            tally.add(row, record, job.gold_of(row) if job.gold_of else Gold())
        lines = [_merged(row, as_written(row, record), kept) for row, record in chunk]
        if kept and not journal.rows:
            _require_fields(kept, lines, [task.as_written(record) for _, record in chunk])
        lines = [{name: line.get(name) for name in kept} for line in lines] if kept else lines
        routes = [int(is_split and task.review.is_needed(record)) for _, record in chunk]
        journal.write([row for row, _ in chunk], lines, routes, tally.counts)

    scored = options.engine.score(judge, job.rows, explain=options.explain)
    title = f"Scoring {job.name}"
    run_rows(title, scored, write, lambda pair: pair[0].texts, journal.rows, job.total)
    return tally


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
