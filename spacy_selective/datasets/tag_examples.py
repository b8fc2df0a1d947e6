"""Rows as texts with any number of gold tags."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from ..core import limits
from ..core.errors import SelectiveError
from ..core.labels import NO_LABEL_FITS, LabelMap, is_missing, label_key
from ..io.docs import text_of
from ..io.exports.answers import GoldColumn
from ..io.exports.majority import by_task, mostly_marked
from ..io.exports.repeated import Repeated
from ..io.exports.typed import Typed
from ..io.formats.files import Row
from ..io.marks import GROUP, is_suspect, sample_of
from ..io.options import Data
from ..io.rows import Reader
from .dataset import Dataset, TextRow
from .doccano import origin_of, require_opened
from .examples import Reading
from .gold import chosen_labels, label_column, verdict_of
from .tag_columns import FLAG_COLUMNS, TagColumns, bits_of, from_vector, vector_width
from .tag_dataset import TagDataset

_SEPARATORS = (re.compile(r"[;|\n]"), re.compile(r",|(?<=\w)#(?=\w)"))
"""A comma is part of a tag in a cell that has one of the first."""
_LEAST_SEVERAL, _MOST_SPREAD = 0.02, 0.1


class _Vote(NamedTuple):
    """The tags that one annotation gives a row."""

    tags: Sequence[str]
    untagged: Sequence[str] | None = None
    """The tags that are known not to apply. None stands for all others."""
    cell: str = ""
    """The cell as it was before it was split into tags."""


def split_tags(cell: str) -> list[str]:
    """Split a cell into tags at `;`, `|` and line breaks, or if it has none, at `,` and `#`."""
    separator = _SEPARATORS[not _SEPARATORS[0].search(cell)]
    return [tag.strip() for tag in separator.split(cell) if tag.strip()]


def read_tags(reader: Reader, data: Data, inputs: str | None, split_by: str | None) -> Dataset:
    """Read `data` as rows with any number of gold tags. Rows without an answer are skipped.

    `inputs` and `split_by` are as in `read_labelled`. Raises SelectiveError if there are no tags,
    or too many.
    """
    with reader.open(data) as rows:
        reading, renames = Reading(reader, rows, inputs), reader.options.renames
        tag_columns = TagColumns.of(reading.columns, reading.texts)
        tag_columns.refuse_counts(rows.name, rows.unit)
        tag_columns.warn_of_readings(rows.name, rows.unit)
        flags = tag_columns.names
        column = GoldColumn(FLAG_COLUMNS) if flags else label_column(reading.columns, reading.texts)
        width = (
            0
            if flags
            else vector_width([v for row in reading.examples for v in column.values(row)])
        )

        def settled(task: list[TextRow]) -> TextRow | None:
            given = [
                (row, value)
                for row in task
                for value in ([tag_columns.truth(row)] if flags else column.votes(row))
            ]
            given = [(row, from_vector(value, width) if width else value) for row, value in given]
            votes = [*filter(None, (_vote(row, value, column, renames) for row, value in given))]
            if (vote := _majority(votes) if votes else None) is None:
                reading.skip(task[0], "tasks that are tied" if votes else "rows with no gold tags")
                return None
            untagged = None if vote.untagged is None else tuple(vote.untagged)
            return replace(task[0], tags=tuple(vote.tags), untagged=untagged, label=vote.cell)

        examples = [*filter(None, reading.each(by_task(reading.examples), settled))]
        _refuse_a_row_for_each_tag(examples, rows.name)
        examples = examples if flags else _with_answers_joined(examples)
        names = {label_key(tag) for example in examples for tag in example.tags}
        is_correction = bool(examples) and is_suspect(examples[0].fields)  # They may remove all.
        if not (names or is_correction) or len(names) > limits.LABELS:
            raise SelectiveError(
                f"{rows.name} has {len(names):,} different tags in `{column.name}`, and needs 1 to "
                f"{limits.LABELS:,}. Check that the rows are annotated, and in that column."
            )
        require_opened(examples, reading.columns, column, are_tags=True)
        dataset = reading.dataset(examples, column, split_by, GROUP)
    # Rows that we write from these are settled, and must not look like doccano's again.
    marks = ["Comments"] * (origin_of(reading.columns, column) == "doccano")
    values = {field.name: getattr(dataset, field.name) for field in fields(dataset)}
    return replace(TagDataset(**values), used_columns=(*marks, *flags, *dataset.used_columns))


def _vote(row: Row, value: Any, column: GoldColumn, renames: LabelMap) -> _Vote | None:
    def named(values: Sequence[Any]) -> list[str]:
        names = dict.fromkeys(text_of(renames.for_data(item)) for item in values)
        no_tag = NO_LABEL_FITS if sample_of(row.fields) else None
        return [name for name in names if not is_missing(name) and label_key(name) != no_tag]

    verdict = verdict_of(row.fields, column.name)
    is_blank = value is None or (isinstance(value, str) and not value.strip())
    if verdict == "ignore" or (verdict == "reject" and (is_blank or not isinstance(value, str))):
        return None
    if is_blank:  # An empty cell is a row without tags, unless a reviewer has yet to fill it.
        is_done = column.is_question or verdict == "accept"
        return _Vote([]) if is_done or (value is not None and not sample_of(row.fields)) else None
    if isinstance(value, str) and verdict in ("accept", "reject"):  # A yes/no task on one tag.
        return _Vote(named([value]), []) if verdict == "accept" else _Vote([], named([value]))
    if isinstance(value, Typed):
        value = [*value.chosen, *(tag for text in value for tag in split_tags(text))]
    chosen = chosen_labels(value)
    if isinstance(value, dict) and not isinstance(value.get("choices"), list):
        false = [name for name, score in value.items() if score is not None and 0 <= score <= 0.5]
        tags = named(chosen)
        return (
            _Vote(tags, [tag for tag in named(false) if tag not in tags]) if tags or false else None
        )
    if isinstance(value, list | dict):
        tags, options = named(chosen), row.as_given.get("options")
        if (
            isinstance(options, list)
            and options
            and all(isinstance(x, dict) and "id" in x for x in options)
        ):
            # Prodigy's annotator could choose only among these.
            return _Vote(
                tags, [tag for tag in named([x["id"] for x in options]) if tag not in tags]
            )
        return _Vote(tags, cell=tags[0] if len(tags) == 1 else "")
    # A tool writes several choices as a list, so a comma in its string is part of the one choice.
    parts = split_tags(value) if isinstance(value, str) and not column.is_question else [value]
    return _Vote(named(parts), cell=renames.for_data(value) if len(parts) < 2 else value.strip())


def _refuse_a_row_for_each_tag(examples: Sequence[TextRow], name: str) -> None:
    if any(len(row.tags) > 1 or row.untagged is not None for row in examples):
        return
    tags: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for row in examples:
        tags[row.texts].update(row.tags)
    if (count := sum(len(text_tags) > 1 for text_tags in tags.values())) > _MOST_SPREAD * len(tags):
        raise SelectiveError(
            f"{name} has {count} texts that come again with another tag, and no row with two. "
            "If it has a row for each tag of a text, join them into one row, with a list of tags."
        )


def _with_answers_joined(examples: Sequence[TextRow]) -> list[TextRow]:
    """Merge the yes/no answers about one text, a row for each tag, into a single row.

    If a tag is asked about twice, the text came twice, and gets two rows.
    """
    joined: list[TextRow] = []
    places, seen = dict[Any, int](), Counter[Any]()
    for row in examples:
        known = (*row.tags, *(row.untagged or ()))
        if row.untagged is None or len(known) != 1 or sample_of(row.fields):
            joined.append(row)
            continue
        seen[row.texts, known] += 1
        index = places.setdefault((row.texts, seen[row.texts, known]), len(joined))
        if index == len(joined):
            joined.append(row)
        else:
            first = joined[index]
            joined[index] = replace(
                first,
                tags=(*first.tags, *row.tags),
                untagged=(*(first.untagged or ()), *row.untagged),
            )
    return joined


def _majority(votes: Sequence[_Vote]) -> _Vote | None:
    if len(votes) == 1:
        return votes[0]
    marked = mostly_marked(
        [
            [(tag, True) for tag in v.tags] + [(tag, False) for tag in v.untagged or ()]
            for v in votes
        ]
    )
    if marked is None:
        return None
    tags, untagged = (
        [name for name, applies in marked if applies is side] for side in (True, False)
    )
    return _Vote(tags, None if any(vote.untagged is None for vote in votes) else untagged)


def has_several_labels(reader: Reader, data: Data) -> bool:
    """Return True if the gold of `data` looks like tags, for use where no model says so."""
    with reader.open(data) as rows:
        reading = Reading(reader, rows, None)
    try:
        column = label_column(reading.columns, reading.texts)
    except SelectiveError:
        tags = TagColumns.of(reading.columns, reading.texts)
        other = reading.columns.label_flag([*reading.texts, *tags.names, *tags.spoilt])
        return tags.are_plainly_tags(other_labels=other is not None)
    values = [value for row in reading.examples for value in column.values(row)]
    if any(isinstance(value, Repeated) and len(value) > 1 for value in values):
        return True
    if width := vector_width(values):
        return sum(
            sum(bits) > 1 for bits in map(bits_of, values) if bits and len(bits) == width
        ) > _LEAST_SEVERAL * len(values)
    alone = {label_key(value) for value in values if isinstance(value, str | int)}
    cells = {value for value in values if isinstance(value, str)}
    mixed = Counter(label_key(tag) for cell in cells for tag in split_tags(cell))
    alone |= {tag for tag, count in mixed.items() if count > 1}

    def is_several(value: Any) -> bool:
        if not isinstance(value, str) or column.is_question:
            return len(set(map(label_key, chosen_labels(value)))) > 1
        # "Food, drink" is one label, unless its parts also come elsewhere.
        tags = split_tags(value)
        return len(tags) > 1 and all(label_key(tag) in alone for tag in tags)

    return sum(map(is_several, values)) > _LEAST_SEVERAL * len(values)
