"""Rows as the texts that a model reads, with their gold labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from ..core import limits
from ..core.errors import SelectiveError, listed, warn
from ..core.identity import content_keys, digest
from ..core.labels import label_key
from ..core.table import SAMPLES, Omissions
from ..io.columns import Columns, value_in
from ..io.docs import split_pair, text_of
from ..io.exports.majority import by_task
from ..io.marks import AUDIT, GROUP, SAMPLE, TASK, Place, place_of, sample_of, task_name
from ..io.options import Data
from ..io.rows import Reader, Rows
from .dataset import MINUS_ONE, Dataset, TextRow, joined_by
from .gold import Gold, label_column, read_gold

Result = TypeVar("Result")
_LEAST_MINUS_ONE = 0.05


def text_columns(rows: Rows, inputs: str | None, *, labelled: bool) -> tuple[str, tuple[str, ...]]:
    """`pair` or `text`, which the columns decide if `inputs` is None, and the texts' columns."""
    columns = rows.columns.texts(inputs, labelled=labelled)
    values = [str(value_in(row, columns[0])) for row in rows.head]
    joined = sum(split_pair(value) is not None for value in values)
    if inputs == "pair" and len(columns) == 1 and not joined:
        raise SelectiveError(
            f"{rows.name} has single texts (columns: {listed(rows.columns.names)}), and the model "
            "takes pairs. Name both sides with --text-a and --text-b, or join them with ' ||| '."
        )
    return inputs or ("pair" if len(columns) == 2 or joined > len(values) / 2 else "text"), columns


def examples_of(rows: Rows, inputs: str, columns: Sequence[str]) -> Iterator[TextRow]:
    is_rule = all(
        any(isinstance(value_in(row, column), dict | list) for column in columns)
        for row in rows.head
    )
    for row in rows:
        values = [value_in(row, column) for column in columns]
        if any(isinstance(value, dict | list) for value in values):
            rows.reject(
                row,
                f"It has a list or an object in {listed(columns)}, not a text.",
                is_rule=is_rule,
            )
            continue
        more = {"original": row.original, "answers": row.answers, "task": row.task}
        yield TextRow(row.line, row.fields, texts_from(values, inputs), **more)  # type: ignore[arg-type]


def texts_from(values: Sequence[object], inputs: str) -> tuple[str, ...]:
    texts = tuple("" if value is None else text_of(str(value)) for value in values)
    return (split_pair(texts[0]) or ()) if inputs == "pair" and len(texts) == 1 else texts


class Reading:
    """A labelled file on its way to a Dataset, with an account of the rows that fall away."""

    def __init__(self, reader: Reader, rows: Rows, inputs: str | None) -> None:
        rows.require_some()
        self._reader, self._rows, self._bad_before = reader, rows, reader.bad_rows
        self._skipped, self._unsure = Counter[str](), 0
        self._unanswered: list[Place] = []
        self.inputs, self.texts = text_columns(rows, inputs, labelled=True)
        examples = [[example] for example in examples_of(rows, self.inputs, self.texts)]
        self.examples = _numbered(self.each(examples, _with_known_mark))
        self.columns = Columns.of(rows.name, self.examples, reader.options)

    def each(
        self, tasks: Sequence[list[TextRow]], read: Callable[[list[TextRow]], Result]
    ) -> list[Result]:
        """What `read` makes of each task's rows. Where it raises, the row is malformed."""
        results, faults = [], []
        for task in tasks:
            try:
                results.append(read(task))
            except SelectiveError as error:
                faults.append((task[0], str(error)))
        # Where most rows are bad the cause is in the file, and to skip them is no advice.
        is_rule = not results or (
            len(faults) > len(results) and not self._reader.options.skip_bad_rows
        )
        for row, problem in faults:
            self._rows.reject(row, problem, is_rule=is_rule)
        return results

    def skip(self, row: TextRow, kind: str) -> None:
        """A row from `review` is not counted here, but as a gap in its audit if it is one."""
        self._skipped[kind] += 1
        self._unsure += row.scorable and not sample_of(row.fields)
        if sample_of(row.fields) == AUDIT and (place := place_of(row.fields)):
            self._unanswered.append(place)

    def dataset(
        self, examples: Sequence[TextRow], gold: str, split_by: str | None, own_groups: str
    ) -> Dataset:
        rows, keys = self._rows, content_keys(example.texts for example in examples)
        for kind, count in self._skipped.items():
            warn(f"{rows.name}: {count} {kind} are skipped.")
        has_own = any(own_groups in example.fields for example in examples)
        groups = joined_by(keys, examples, own_groups if has_own else None)
        groups = joined_by(groups, examples, split_by and self.columns.find(split_by, "--split-by"))
        data = Dataset(
            rows.name, rows.unit, self.inputs, examples, keys, groups, (*self.texts, gold)
        )
        unsure = self._unsure + self._reader.bad_rows - self._bad_before + data.noted_as_unlabelled
        return replace(data, omissions=Omissions(unsure), unanswered=tuple(self._unanswered))


def _with_known_mark(task: list[TextRow]) -> TextRow:
    if (mark := sample_of(task[0].fields)) not in SAMPLES:
        raise SelectiveError(f"Its {SAMPLE} is {listed([mark])}. It must be audit or uncertain.")
    return task[0]


def _numbered(examples: Sequence[TextRow]) -> list[TextRow]:
    """Audit rows that have lost their place in the review get that in the file."""
    tasks = by_task(
        ex for ex in examples if sample_of(ex.fields) == AUDIT and not place_of(ex.fields)
    )
    batch = digest(text for task in tasks[:5] for text in task[0].texts)
    names = {id(ex): task_name(batch, at) for at, task in enumerate(tasks, 1) for ex in task}
    return [
        replace(ex, fields=ex.fields | {TASK: names[id(ex)]}) if id(ex) in names else ex
        for ex in examples
    ]


def read_labelled(
    reader: Reader,
    data: Data,
    inputs: str | None = None,
    split_by: str | None = None,
    *,
    for_model: bool = False,
) -> Dataset:
    """Rows with one gold label each, or with one that was rejected. Others are skipped.

    `for_model` leaves it to `Dataset.for_labels` whether -1 is a label or the lack of one.
    """
    with reader.open(data) as rows:
        reading = Reading(reader, rows, inputs)
        column = label_column(reading.columns, reading.texts)

        def settled(task: list[TextRow]) -> TextRow | None:
            if (gold := read_gold(task, column, reader.options.renames)) is None:
                reading.skip(task[0], "tasks whose annotations are tied")
            elif gold == Gold():
                reading.skip(task[0], "rows with no gold label")
            else:
                return replace(task[0], label=gold.label, rejected=gold.rejected)
            return None

        examples = [*filter(None, reading.each(by_task(reading.examples), settled))]
        if not any(any(example.gold) for example in examples):
            raise SelectiveError(f"No row of {rows.name} has an answer in `{column.name}` yet.")
        examples = _with_one_spelling(examples, rows.name)
        dataset = reading.dataset(examples, column.name, split_by, GROUP)
    return dataset if for_model or _is_a_scale(dataset) else dataset.for_labels(())


def _is_a_scale(data: Dataset) -> bool:
    """Whether -1 is a label, as in -1, 0, 1. Beside 0, 1, 2, or if rare, it is the lack of one."""
    counts = Counter(data.labels)
    is_even = counts.keys() <= {MINUS_ONE, "0", "1", ""} or "-2" in counts
    if not is_even or not _LEAST_MINUS_ONE * len(data) <= counts[MINUS_ONE] < len(data):
        return False
    warn(f"{data.name}: -1 is taken for a label. If it stands for none, pass --label-map=-1=-.")
    return True


def rejected_rows(name: str, count: int) -> str | None:
    """Why a file cannot certify, if this many of its rejected rows had to be left out."""
    if not count:
        return None
    return (
        f"{count} rows of {name} are rejected without saying what is right, and the rest are "
        "no random sample without them. Correct those rows and accept them."
    )


def _with_one_spelling(examples: Sequence[TextRow], name: str) -> list[TextRow]:
    """Each label as it is most often spelled."""
    counts = Counter(example.label for example in examples)
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    if len(usual) > limits.LABELS:
        raise SelectiveError(
            f"{name} has {len(usual):,} different labels, and the limit is {limits.LABELS:,}. "
            "If that is the wrong column, name the right one with --label."
        )
    spelling = {label: usual[label_key(label)] for label in counts}
    return [replace(example, label=spelling[example.label]) for example in examples]
