"""`apply`: score a file of any size, in order, in bounded memory, and resumably."""

from typing import cast

from ..core.keywords import with_keywords
from ..core.options import given_in
from ..core.progress import run_rows
from ..datasets.gold import Gold
from ..io.options import Data, PathName, ReadOptions
from ..judge.judge import Judge
from ..serving.hiding import guarding_text, hides_text
from ..serving.journal import identity_of
from ..serving.layout import Layout, Scored
from ..serving.traffic import open_for_traffic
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
    layout = Layout(judge, options.only, placeholders=options.placeholders, explain=options.explain)
    with guarding_text(judge), files.open(judge, layout.named, layout.safe) as job:
        kept = layout.kept(job.ids)
        form = (job.unit, options.explain, options.placeholders, *kept)
        identity = identity_of(judge, job.reader, form)
        with job.journal.open(identity, resume=options.resume, in_place=job.in_place):
            tally = _score(judge, job, layout, options)
    return tally.result(job)


def _score(judge: Judge, job: Job, layout: Layout, options: ApplyOptions) -> Tally:
    """Write the rows that the job's journal lacks."""
    journal, task, is_split = job.journal, judge.task, options.abstained is not None
    kept = layout.kept(job.ids)
    journal.skip(job.rows)
    tally = Tally(judge, journal.tally, keeps_examples=not (kept or hides_text(judge)))

    def write(chunk: Scored) -> None:
        for row, record in chunk:
            tally.add(row, record, job.gold_of(row) if job.gold_of else Gold())
        lines = layout.lines(chunk, kept, check=not journal.rows)
        routes = [int(is_split and task.review.is_needed(record)) for _, record in chunk]
        journal.write([row for row, _ in chunk], lines, routes, tally.counts)

    scored = options.engine.score(judge, job.rows, explain=options.explain)
    title = f"Scoring {job.name}"
    run_rows(title, scored, write, lambda pair: pair[0].texts, journal.rows, job.total)
    return tally
