"""Rows as texts with their gold spans."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core.errors import SelectiveError, listed
from ..core.table import Omissions
from ..io.columns import Columns, cell
from ..io.exports.answers import GoldColumn, gold_column, structured
from ..io.exports.gold_spans import GivenSpan, checked, given_spans, looks_like_spans, require_apart
from ..io.exports.majority import by_task, mostly_marked
from ..io.guesses import flag
from ..io.marks import DOCUMENT, SAMPLE, UNANNOTATED, UNCERTAIN, sample_of
from ..io.options import Data
from ..io.rows import Reader
from .dataset import Dataset, TextRow
from .doccano import origin_of, require_opened
from .examples import Reading, rejected_rows
from .gold import verdict_of
from .offsets import Units, units_of, warn_of_cut_words

_COLUMNS = [
    "spans",
    "entities",
    "ents",
    "label",
    "labels",
    "annotations",
    "annotation",
    "input_spans",
]


class _Vote(NamedTuple):
    """The spans that one annotation marks."""

    spans: Sequence[GivenSpan]
    answer: str | None = None
    """`accept` or `reject`, if that is all that was said, and only of these spans."""


def read_gold_spans(reader: Reader, data: Data, key: str, split_by: str | None = None) -> Dataset:
    """Read `data` as texts with gold spans, or raise SelectiveError if it has none.

    `key` is `ents`, where no spans may overlap, or a span group. Rows that share a value in the
    column `split_by` form a group.
    """
    with reader.open(data, spans=key) as rows:
        reading = Reading(reader, rows, "text")
        columns = reading.columns
        column = gold_column(
            columns, reading.texts, looks_like_spans, lambda: _column(columns, key)
        )
        votes = _Votes(reading.examples, column, key)
        tasks = reading.each(by_task(reading.examples), lambda task: (task, votes.of(task)))
        given = [
            (task[0].texts[0], vote.spans) for task, task_votes in tasks for vote in task_votes
        ]
        units = units_of(given, rows.name, origin_of(columns, column))
        votes_by_task = {id(task): task_votes for task, task_votes in tasks}

        def settled(task: list[TextRow]) -> TextRow | None:
            example = _settled(task[0], votes_by_task[id(task)], units, reading)
            if example and key == "ents":
                require_apart(example.spans)
            return example

        examples = [*filter(None, reading.each([task for task, _ in tasks], settled))]
        if not any(example.spans or example.refuted for example in examples):
            raise SelectiveError(
                f"{rows.name} has no gold spans from {rows.unit} {rows.head[0].line} to its end "
                f"(columns: {listed(columns.names)}). {_where_spans_are(columns, column)}"
            )
        dataset = reading.dataset(examples, column, split_by, DOCUMENT)
    warn_of_cut_words([(row.texts[0], row.spans) for row in examples], rows.name)
    require_opened(examples, columns, column, are_tags=False)
    bias = rejected_rows(rows.name, votes.rejected)
    values = (value for row in examples for value in column.values(row))
    if not reader.options.label and _is_predicted(values):
        bias = (
            f"the `{column.name}` of {rows.name} are what `apply` predicted, and no gold. If "
            f"people have checked them all and removed the wrong ones, pass "
            f"{flag('--label', column.name)}."
        )
    return replace(dataset, omissions=dataset.omissions + Omissions(bias=bias))


def _column(columns: Columns, key: str) -> str:
    is_review, predicted = SAMPLE in columns.names, None
    for name in ["ents"] * (key == "ents" and "ents" in columns.names) + _COLUMNS:
        values = [structured(cell(row.fields, name)) for row in columns.rows]
        if _is_predicted(values):
            predicted = name
        elif any(map(looks_like_spans, values)) and not (is_review and name == "input_spans"):
            return name
    return predicted or ("label" if is_review and "label" in columns.names else "spans")


def _where_spans_are(columns: Columns, read: GoldColumn) -> str:
    """Return the advice for a file with no spans in the column that was `read`."""
    for row in columns.rows:
        for name, value in row.fields.items():
            if name != read.name and looks_like_spans(structured(value)):
                return f"If they are in `{name}`, pass {flag('--label', name)}."
    return "Give each row `spans` with start, end and label."


def _is_predicted(values: Iterable[object]) -> bool:
    spans = [span for value in values if isinstance(value, list) for span in value]
    return bool(spans) and all(
        isinstance(span, dict) and "calibrated_conf" in span for span in spans
    )


class _Votes:
    """The reader of each annotation's spans, which learns the file's conventions from all rows."""

    def __init__(self, rows: Sequence[TextRow], column: GoldColumn, key: str) -> None:
        self._column, self._key, self.rejected = column, key, 0
        values = [value for row in rows for value in column.values(row)]
        # A file that writes [] for "no spans" means something else where it has nothing.
        self._omits_empty = [] not in values
        verdicts = Counter(verdict_of(row.fields, column.name) for row in rows)
        one_each = all(isinstance(value, list) and len(value) == 1 for value in values)
        is_scored = one_each and all(
            isinstance(value[0], dict) and "score" in value[0] for value in values
        )
        self._is_yes_no = one_each and not verdicts[""] and bool(verdicts["reject"] or is_scored)

    def of(self, task: Sequence[TextRow]) -> list[_Vote]:
        """Return a vote for each annotation in the rows of `task` that says something of spans."""
        found = (self._vote(row, value) for row in task for value in self._column.votes(row))
        return [vote for vote in found if vote is not None]

    def _vote(self, row: TextRow, value: object) -> _Vote | None:
        verdict, view = verdict_of(row.fields, self._column.name), row.fields.get("_view_id")
        if verdict == "ignore":
            return None
        if value is None or (isinstance(value, str) and not value.strip()):
            is_plain = self._omits_empty and not sample_of(row.fields)
            if not (verdict or self._column.is_question or is_plain):
                return None
            value = []
        spans = given_spans(value, row.texts[0], self._key)
        is_yes_no = view in ("ner", "spans") if view else self._is_yes_no
        if (
            is_yes_no
            and spans
            and (verdict == "accept" or (verdict == "reject" and len(spans) == 1))
        ):
            return _Vote(spans, verdict)
        self.rejected += verdict == "reject" and sample_of(row.fields) != UNCERTAIN
        return None if verdict == "reject" else _Vote(spans)


def _settled(
    row: TextRow, votes: Sequence[_Vote], units: Units, reading: Reading
) -> TextRow | None:
    (text,), renames = row.texts, reading.columns.options.renames
    unannotated = tuple(map(tuple, structured(row.fields.get(UNANNOTATED)) or ()))
    if not votes or (text and unannotated == ((0, len(text)),)):
        reading.skip(row, "texts that are rejected, ignored or not annotated")
        return None
    marked = mostly_marked(
        [
            [
                (checked(span, text, renames), vote.answer == "reject")
                for span in units.in_characters(vote.spans, text)
            ]
            for vote in votes
        ]
    )
    if marked is None:
        reading.skip(row, "tasks whose annotations are tied")
        return None
    spans, refuted = (
        tuple(sorted(span for span, no in marked if no is side)) for side in (False, True)
    )
    if any(vote.answer for vote in votes):
        unannotated = ((0, len(text)),)
    return replace(row, spans=spans, refuted=refuted, unannotated=unannotated)
