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
from ..io.exports.answers import GoldColumn
from ..io.exports.majority import by_task
from ..io.marks import AUDIT, GROUP, SAMPLE, TASK, Place, is_suspect, place_of, sample_of, task_name
from ..io.options import Data
from ..io.recorded import read_recorded, with_recorded
from ..io.rows import Reader, Rows
from .dataset import MINUS_ONE, Dataset, TextRow, joined_by
from .gold import Gold, label_column, read_gold

Result = TypeVar("Result")
_LEAST_MINUS_ONE = 0.05


def text_columns(rows: Rows, inputs: str | None, *, labelled: bool) -> tuple[str, tuple[str, ...]]:
    """Return whether `rows` hold a `pair` or a `text`, and the names of their text columns.

    The columns decide if `inputs` is None. `labelled` is as in `Columns.texts`. Raises
    SelectiveError if pairs are needed and the rows have single texts.
    """
    columns = rows.columns.texts(inputs, labelled=labelled)
    values = [str(value_in(row, columns[0])) for row in rows.head]
    joined = sum(split_pair(value) is not None for value in values)
    if inputs == "pair" and len(columns) == 1 and not joined:
        flags = rows.columns.text_flags("pair")
        raise SelectiveError(
            f"{rows.name} has single texts (columns: {listed(rows.columns.names)}), and the model "
            "takes pairs. Join the two sides with ' ||| ', or give each a column"
            + (f" and name both, as with {flags}." if flags else ": text_a and text_b.")
        )
    return inputs or ("pair" if len(columns) == 2 or joined > len(values) / 2 else "text"), columns


def examples_of(rows: Rows, inputs: str, columns: Sequence[str]) -> Iterator[TextRow]:
    """Yield each of `rows` as a TextRow, with the texts that `texts_from` reads in its `columns`.

    A row with a list or an object in place of a text is rejected as malformed.
    """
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
        texts = with_recorded(texts_from(values, inputs), read_recorded(row, rows.recorded))
        yield TextRow(row.line, row.fields, texts, **more)  # type: ignore[arg-type]


def texts_from(values: Sequence[object], inputs: str) -> tuple[str, ...]:
    """Return the cells `values` as texts, with "" for None.

    If `inputs` is `pair`, a single cell is split at the separator, and gives no texts if that
    fails.
    """
    texts = tuple("" if value is None else text_of(str(value)) for value in values)
    return (split_pair(texts[0]) or ()) if inputs == "pair" and len(texts) == 1 else texts


class Reading:
    """A labelled file while it is read into a Dataset, with a count of the skipped rows."""

    def __init__(self, reader: Reader, rows: Rows, inputs: str | None) -> None:
        rows.require_some()
        self._reader, self._rows, self._bad_before = reader, rows, reader.bad_rows
        self._skipped, self._unsure = Counter[str](), 0
        self._unanswered: list[Place] = []
        self.inputs, self.texts = text_columns(rows, inputs, labelled=True)
        examples = [[example] for example in examples_of(rows, self.inputs, self.texts)]
        self.examples = _numbered(self.each(examples, _with_known_mark))
        columns = Columns.of(rows.name, self.examples, reader.options)
        self.columns = columns.sparing(rows.columns.recorded)

    def each(
        self, tasks: Sequence[list[TextRow]], read: Callable[[list[TextRow]], Result]
    ) -> list[Result]:
        """Return `read(task)` for each task, which is a list of rows.

        A task for which `read` raises SelectiveError is rejected as malformed, and gives no result.
        """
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
        """Count `row` as skipped for want of gold, under the description `kind`.

        The row also counts as a possible mistake, unless it is from `review`, where it can only be
        a gap in an audit. A row from `suspects` without an answer just keeps its label.
        """
        if is_suspect(row.fields):
            return
        self._skipped[kind] += 1
        self._unsure += row.scorable and not sample_of(row.fields)
        if sample_of(row.fields) == AUDIT and (place := place_of(row.fields)):
            self._unanswered.append(place)

    def dataset(
        self, examples: Sequence[TextRow], gold: GoldColumn, split_by: str | None, group_column: str
    ) -> Dataset:
        """Return the Dataset of `examples`, whose gold column is `gold`, and warn of skipped rows.

        Rows form a group if they are duplicates, or share a value in `split_by` or in
        `group_column`, which the file may lack.
        """
        rows, keys = self._rows, content_keys(example.texts for example in examples)
        for kind, count in self._skipped.items():
            warn(f"{rows.name}: {count} {kind} are skipped.")
        has_groups = any(group_column in example.fields for example in examples)
        groups = joined_by(keys, examples, group_column if has_groups else None)
        groups = joined_by(groups, examples, split_by and self.columns.find(split_by, "--split-by"))
        data = Dataset(
            rows.name, rows.unit, self.inputs, examples, keys, groups, (*self.texts, gold.name)
        )
        unsure = self._unsure + self._reader.bad_rows - self._bad_before + data.noted_as_unlabelled
        unanswered = tuple(self._unanswered)
        return replace(data, omissions=Omissions(unsure), unanswered=unanswered, paths=gold.paths)


def _with_known_mark(task: list[TextRow]) -> TextRow:
    if (mark := sample_of(task[0].fields)) not in SAMPLES:
        raise SelectiveError(f"Its {SAMPLE} is {listed([mark])}. It must be audit or uncertain.")
    return task[0]


def _numbered(examples: Sequence[TextRow]) -> list[TextRow]:
    """Give each audit row that has lost its task name a new one, from its position in the file."""
    tasks = by_task(
        ex for ex in examples if sample_of(ex.fields) == AUDIT and not place_of(ex.fields)
    )
    batch = digest(text for task in tasks[:5] for text in task[0].texts)
    names = {id(ex): task_name(batch, place) for place, task in enumerate(tasks, 1) for ex in task}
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
    """Read `data` as rows that have one gold label, or one rejected label. Others are skipped.

    `inputs` is `pair`, `text`, or None to let the columns decide. Rows that share a value in the
    column `split_by` form a group. `for_model` leaves it to `Dataset.for_labels` whether -1 is a
    label. Raises SelectiveError if no row has gold.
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
        dataset = _with_one_spelling(reading.dataset(examples, column, split_by, GROUP))
    # Whether -1 is a label shows in the file that is corrected, not in a few answers.
    for_model = for_model or is_suspect(examples[0].fields)
    return dataset if for_model or _is_a_scale(dataset) else dataset.for_labels(())


def _is_a_scale(data: Dataset) -> bool:
    """Return True if -1 is a label, as in -1, 0, 1. Beside 0, 1, 2, or if rare, it means none."""
    counts = Counter(data.labels)
    is_even = counts.keys() <= {MINUS_ONE, "0", "1", ""} or "-2" in counts
    if not is_even or not _LEAST_MINUS_ONE * len(data) <= counts[MINUS_ONE] < len(data):
        return False
    warn(f"{data.name}: -1 is taken for a label. If it stands for none, pass --label-map=-1=-.")
    return True


def rejected_rows(name: str, count: int) -> str | None:
    """Return why the file `name` cannot certify without `count` rejected rows, or None for 0."""
    if not count:
        return None
    return (
        f"{count} rows of {name} are rejected without saying what is right, and the rest are "
        "no random sample without them. Correct those rows and accept them."
    )


def _with_one_spelling(data: Dataset) -> Dataset:
    """Return the rows with each label in its most frequent spelling."""
    counts = Counter(data.labels)
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    if len(usual) > limits.LABELS:
        raise SelectiveError(
            f"{data.name} has {len(usual):,} different labels in `{data.used_columns[-1]}`, and "
            f"the limit is {limits.LABELS:,}.{data.other_labels}"
        )
    spelling = {label: usual[label_key(label)] for label in counts}
    return replace(data, examples=[replace(x, label=spelling[x.label]) for x in data.examples])
