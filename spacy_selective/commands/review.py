"""`review`: tasks for people. A random audit measures the pipeline, and uncertain rows teach it."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ..core.errors import SelectiveError, warn
from ..core.keywords import with_keywords
from ..core.progress import run_rows
from ..datasets.examples import text_columns
from ..datasets.gold import one_sided
from ..io.marks import AUDIT, SAMPLE, UNCERTAIN
from ..io.options import Data, PathName
from ..io.rows import Reader
from ..judge.requests import readable_twice
from ..reviewing.clusters import files_in
from ..reviewing.content import task_for_row, user_columns
from ..reviewing.files import TaskFiles, noting_bad_rows, spare_work
from ..reviewing.likeness import Likeness
from ..reviewing.picker import Picker
from ..serving.hiding import require_raw_text
from ..serving.setup import imported_code
from ..serving.traffic import open_for_traffic, read_traffic, texts_in
from .options import ReviewOptions

_MOST_TASKS = 100_000


@dataclass(frozen=True)
class ReviewResult:
    """What `review` wrote."""

    files: tuple[Path, ...]
    """The tasks, and for Label Studio the labelling XML."""
    to: str
    rows: int
    """The number of rows in the input."""
    audit: int
    uncertain: int


@with_keywords
def review(
    pipeline: PathName, data: Data, output: PathName, options: ReviewOptions
) -> ReviewResult:
    """Write `audit` rows drawn at random, shuffled with the `uncertain` rows that teach most.

    With `like`, the uncertain rows are those most like the rows of these files, which take turns.
    In a file of answers that has new labels, only the rows of those count.
    `to` is `label-studio`, `prodigy` or `table`. If it is not given, the name of `output` says.
    Returns the files and the number of tasks of each kind. A file is replaced only if `review`
    wrote it and nobody has changed it since.
    """
    audit, uncertain, seed = options.audit, options.uncertain, options.seed
    if min(uncertain, audit, seed) < 0 or not 0 < uncertain + audit <= _MOST_TASKS:
        raise SelectiveError(
            f"--audit and --uncertain must add up to between 1 and {_MOST_TASKS:,}, and neither "
            "they nor --seed can be negative."
        )
    target, reader = Path(output), Reader(options.reading, output)
    if reader.options.label:
        raise SelectiveError("review reads no labels. Leave out --label.")
    if options.like is not None and not uncertain:
        raise SelectiveError("--like chooses the uncertain rows, so --uncertain cannot be 0.")
    examples = [] if options.like is None else files_in(readable_twice(options.like))
    written = TaskFiles(target, options.to, data, pipeline, examples, *imported_code)
    if reader.options.skip_bad_rows:
        spare_work(reader.side_file)
    judge = open_for_traffic(pipeline, options.component, options.runtime, reader)
    like = Likeness(judge, uncertain, audit)
    for file in examples:
        like.read(file, reader)
    picker = Picker(judge, audit, uncertain, seed, like if examples else None)
    with noting_bad_rows(reader), read_traffic(reader, data, judge) as rows:
        rows.require_some()
        require_raw_text(rows, judge)
        used = text_columns(rows, judge.inputs, labelled=False)[1]
        stream = texts_in(rows, judge.inputs)
        run_rows(f"Scoring {rows.name}", stream, picker.see, lambda row: row.texts)
    picked = picker.picked()
    counts = Counter(mark[SAMPLE] for _, mark in picked)
    if not picked:
        raise SelectiveError(
            f"{rows.name} has no row to review: none that is new abstains, or all are empty. "
            "--audit N draws rows at random."
        )
    side = one_sided(picker.decisions) if audit else None
    if side:
        warn(
            f"{rows.name} has {side[1]}, so its audit is no sample of your traffic, and cannot "
            f"certify. Give `review` all rows. If these are all, remove `{side[0]}`."
        )
    texts = [row.texts for row, _ in picked]
    records = run_rows("Explaining", texts, lambda chunk: judge.records(chunk, explain=True))
    tasks = [
        task_for_row(
            judge,
            row,
            record,
            marks,
            user_columns(row, used, reader, keeps_side=bool(side)),
            f"{rows.name}, {rows.unit} {row.line}",
        )
        for (row, marks), record in zip(picked, chain.from_iterable(records), strict=True)
    ]
    written.write(tasks, judge.task.review.options)
    return ReviewResult(written.files, written.to, picker.count, counts[AUDIT], counts[UNCERTAIN])
