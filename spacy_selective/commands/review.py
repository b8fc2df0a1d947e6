"""`review`: tasks for people. A random audit measures the pipeline, and uncertain rows teach it."""

import contextlib
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import SelectiveError, warn
from ..core.identity import content_keys, digest
from ..core.keywords import with_keywords
from ..core.outputs import check_output_file
from ..core.progress import run_rows
from ..datasets.dataset import TextRow
from ..datasets.examples import text_columns
from ..datasets.gold import ANSWER, earlier_decisions, one_sided
from ..io.columns import WRITTEN, column_key, known_keys
from ..io.marks import AUDIT, SAMPLE, TASK, UNCERTAIN, task_name
from ..io.options import Data, PathName, refuse_to_overwrite
from ..io.output.untouched import may_replace, note_written
from ..io.rows import Reader
from ..judge.judge import Judge
from ..reviewing.files import WRITERS, ReviewRow, files_of, tool_for
from ..reviewing.subjects import Lowest, subjects_of
from ..serving.setup import imported_code
from ..serving.traffic import open_for_traffic, read_traffic, texts_in
from ..tasks.view import Record
from .options import ReviewOptions

_POOL = 5
"""The uncertain rows are spread over the subjects of this many times as many."""
_MOST_SUBJECTS = 200
_UNFAMILIAR_SHARE = 0.2
"""A few show what is new. More would teach little, as most fit no label."""
_MOST_TASKS = 100_000
_MOST_EXPLAINED = 5
_RESERVED = {
    *map(column_key, (ANSWER, "confidence", "spans", "tags", "annotator", "annotation_id"))
}


@dataclass(frozen=True)
class ReviewResult:
    files: tuple[Path, ...]
    """The tasks, and for Label Studio the labelling XML."""
    to: str
    rows: int
    """In the input."""
    audit: int
    uncertain: int


@with_keywords
def review(
    pipeline: PathName, data: Data, output: PathName, options: ReviewOptions
) -> ReviewResult:
    """Write `audit` rows drawn at random, shuffled with the `uncertain` rows that teach most.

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
    files = files_of(target, to := tool_for(target, options.to))
    for file in files:
        check_output_file(file)
        refuse_to_overwrite(file, data, pipeline, *imported_code)
    _spare_work([*files, *[reader.side_file] * reader.options.skip_bad_rows])
    judge = open_for_traffic(pipeline, options.component, options.runtime, reader)
    picker = _Picker(judge, audit, uncertain, seed)
    with _noting_bad_rows(reader), read_traffic(reader, data, judge) as rows:
        rows.require_some()
        used = text_columns(rows, judge.inputs, labelled=False)[1]
        examples = texts_in(rows, judge.inputs)
        run_rows(f"Scoring {rows.name}", examples, picker.see, lambda example: example.texts)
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
        _task(
            judge,
            row,
            record,
            marks,
            _own_columns(row, used, reader, keeps_side=bool(side)),
            f"{rows.name}, {rows.unit} {row.line}",
        )
        for (row, marks), record in zip(picked, chain.from_iterable(records), strict=True)
    ]
    _spare_work(files)  # A reviewer may have saved one while the rows were being scored.
    WRITERS[to](target, tasks, judge.task.review.options)
    for file in files:
        note_written(file)
    return ReviewResult(tuple(files), to, picker.count, counts[AUDIT], counts[UNCERTAIN])


def _spare_work(files: Iterable[Path]) -> None:
    """A reviewer fills a table in where it lies, and an export may be saved over the tasks."""
    for file in files:
        if not may_replace(file):
            raise SelectiveError(
                f"{file} has answers in it, or other content that would be lost: it is not as "
                "`review` left it, or `review` did not write it. Give another output, or move "
                f"{file.name} away."
            )


@contextlib.contextmanager
def _noting_bad_rows(reader: Reader) -> Iterator[None]:
    """Note the file of skipped rows as ours, also if the run fails, so that it can be repeated."""
    try:
        yield
    finally:
        if reader.bad_rows:
            note_written(reader.side_file)


class _Picker:
    """Holds a few times as many rows as were asked for, however many it sees."""

    def __init__(self, judge: Judge, audit: int, uncertain: int, seed: int) -> None:
        self._judge, self._uncertain, self._seed = judge, uncertain, seed
        self._random, self._seen = random.Random(seed), judge.seen
        self._audit = Lowest[TextRow](audit)
        self._unsure = Lowest[TextRow](_POOL * uncertain + audit)
        self._unfamiliar = Lowest[TextRow](_POOL * uncertain + audit)
        self._previous: Sequence[str] = ()
        self.count, self.decisions = 0, Counter[tuple[str, bool]]()

    def see(self, chunk: Sequence[TextRow]) -> None:
        for row in chunk:
            self.count += 1
            self.decisions.update(earlier_decisions(row.fields))
            # A log that has grown gives much the same audit again, and those rows count once.
            row = replace(
                row,
                task=(f"{digest([str(self.count), *self._previous, *row.texts]) % 2**40:010x}", ""),
            )
            self._previous = row.texts
            if row.scorable:
                self._audit.add(self.count, self._random.random(), row)
        if not self._uncertain:
            return
        texts, task = [row.texts for row in chunk], self._judge.task
        keys = content_keys(texts)
        records, is_new = self._judge.records(texts), ~self._seen.find(keys)
        for row, record, key, new in zip(chunk, records, keys.tolist(), is_new, strict=True):
            doubts = [
                (task.review.sureness(own) or 0, own["abstain_reason"])
                for own in task.view.verdicts_in(record)
                if own["abstain_reason"] in ("low_confidence", "unfamiliar")
            ]
            if doubts and new:
                confidence, reason = min(doubts)
                if reason == "unfamiliar":  # Its confidence means nothing, and its hash is random.
                    self._unfamiliar.add(key, key, row)
                else:
                    self._unsure.add(key, confidence, row)

    def picked(self) -> list[tuple[TextRow, dict[str, str]]]:
        """Shuffled, each with its marks. The audit keeps its order, in which it was drawn."""
        audit = self._audit.items()
        taken = set(content_keys(row.texts for row in audit).tolist())
        unsure, unfamiliar = (
            [row for row in pool.items() if int(content_keys([row.texts])[0]) not in taken]
            for pool in (self._unsure, self._unfamiliar)
        )
        share = max(round(_UNFAMILIAR_SHARE * self._uncertain), self._uncertain - len(unsure))
        uncertain = self._spread(unfamiliar, share)
        uncertain += self._spread(unsure, self._uncertain - len(uncertain))
        self._random.shuffle(uncertain)
        queues = {AUDIT: self._marked(audit, AUDIT), UNCERTAIN: self._marked(uncertain, UNCERTAIN)}
        kinds = [AUDIT] * len(audit) + [UNCERTAIN] * len(uncertain)
        self._random.shuffle(kinds)
        return [next(queues[kind]) for kind in kinds]

    def _spread(self, pool: Sequence[TextRow], count: int) -> list[TextRow]:
        """The first row of each subject, then the second of each, and so on."""
        pool = pool[: _POOL * count]
        if len(pool) <= count:
            return list(pool)
        texts, turns = [row.texts for row in pool], []
        earlier = Counter[int]()
        for subject in subjects_of(self._judge, texts, min(count, _MOST_SUBJECTS), self._seed):
            turns.append(earlier[subject])
            earlier[subject] += 1
        return [pool[at] for at in np.argsort(turns, kind="stable")[:count]]

    def _marked(
        self, rows: Sequence[TextRow], kind: str
    ) -> Iterator[tuple[TextRow, dict[str, str]]]:
        batch = digest(
            [kind, str((self._seed, self.count)), *(x for row in rows for x in row.texts)]
        )
        for place, row in enumerate(rows, start=1):
            yield (
                row,
                {
                    SAMPLE: kind,
                    TASK: task_name(
                        batch, place, row.task[0] if row.task and kind == AUDIT else ""
                    ),
                },
            )


def _own_columns(
    row: TextRow, texts: Iterable[str], reader: Reader, *, keeps_side: bool
) -> dict[str, Any]:
    """Less what `apply` wrote. One that could later be read as a text or as gold is renamed."""
    own = {k: v for k, v in row.fields.items() if k not in texts and not k.startswith("selective_")}
    if decisions := list(earlier_decisions(own)):
        own = {
            k: v
            for k, v in own.items()
            if k.removeprefix("input_") not in (*WRITTEN, "spans", "tags")
        }
        own |= {"abstain": decisions[0][1]} if keeps_side else {}
    taken = {*known_keys(reader.options), *_RESERVED, *map(column_key, WRITTEN)} - {"abstain"}
    renamed: dict[str, Any] = {}
    for name, value in own.items():
        free = name
        while column_key(free) in taken or free in renamed or (free != name and free in own):
            free = f"input_{free}"
        renamed[free] = value
    return renamed


def _task(
    judge: Judge,
    row: TextRow,
    record: Record,
    marks: dict[str, str],
    columns: dict[str, Any],
    source: str,
) -> ReviewRow:
    verdicts = [
        v for v in judge.task.view.verdicts_in(record) if judge.task.view.counts_for_coverage(v)
    ]
    verdicts.sort(key=lambda verdict: verdict["calibrated_conf"] or 0)
    sentences = [
        (f"{verdict['text']}: " if "text" in verdict else "") + verdict["explanation"]
        for verdict in verdicts[:_MOST_EXPLAINED]
    ]
    names = ("text_a", "text_b") if judge.inputs == "pair" else ("text",)
    return ReviewRow(
        dict(zip(names, row.texts, strict=True)),
        judge.task.review.question(record),
        judge.task.review.sureness(verdicts[0]) if verdicts else None,
        "\n".join(sentences) or "Nothing was found.",
        marks,
        columns,
        source,
    )
