"""What a row says of the right label. Every command reads it here, so that all of them agree."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.errors import SelectiveError, listed
from ..core.labels import LabelMap, is_missing, label_key
from ..io.columns import Columns, cell, column_key, value_in
from ..io.docs import text_of
from ..io.exports.answers import GoldColumn, gold_column, holds_spans
from ..io.exports.gold_spans import looks_like_spans
from ..io.exports.majority import most_chosen
from ..io.exports.repeated import require_a_list
from ..io.formats.files import Row
from ..io.guesses import flag, likely_labels
from .tag_columns import TagColumns

ANSWER = "answer"
"""Prodigy's column for the verdict on the label that it showed."""
_LEAST_OTHER_SIDE = 0.02
_MANY_SPANS, _FEW_MISSING, _BY_CHANCE = 5, 0.05, 0.01
_SPAN_MARK = re.compile(r"""["']abstain["']: ?(true|false)""", re.IGNORECASE)
"""In a list of spans, or in a table's cell that holds one as JSON."""


class Gold(NamedTuple):
    """What a row says of its label: the right one, one that is wrong, or nothing."""

    label: str = ""
    """The right label, or "" if it is not known."""
    rejected: str | None = None
    """A label that was found wrong. Empty where a row was rejected, and that rules out no label."""

    def among(self, labels: Sequence[str]) -> "Gold":
        """Return the other label as gold if one of just two `labels` was rejected, else self."""
        if not self.rejected or len(labels) != 2:
            return self
        others = [label for label in labels if label_key(label) != label_key(self.rejected)]
        return Gold(others[0]) if len(others) == 1 else self

    def confirms(self, predicted: str) -> bool | None:
        """Return whether the label `predicted` is right, or None if that is not known."""
        if self.label:
            return label_key(predicted) == label_key(self.label)
        return False if self.rejected and label_key(predicted) == label_key(self.rejected) else None


def label_column(columns: Columns, texts: Sequence[str]) -> GoldColumn:
    """Return where the gold labels are, given the `texts` columns, or raise SelectiveError."""

    def suits(value: Any) -> bool:
        return value not in (None, "", []) and not looks_like_spans(value)

    column = gold_column(columns, texts, suits, lambda: _plain_label(columns, texts))
    if not column.is_question:
        values = [value_in(row, column.name) for row in columns.rows]
        require_a_list(values, column.name, columns.source)
        _require_no_objects(values, column.name, columns)
    return column


def _plain_label(columns: Columns, texts: Sequence[str]) -> str:
    """Return the label column of a plain table, or refuse and say what other gold it has."""
    try:
        return columns.label(texts)
    except SelectiveError as error:
        if any(holds_spans(cell) for row in columns.rows[:100] for cell in row.fields.values()):
            raise SelectiveError(f"{error} Its spans are for `calibrate --spans ents`.") from None
        tags = TagColumns.of(columns, texts)
        if max(len(tags.names), len(tags.counts)) > 1 and not columns.label_flag(
            [*texts, *tags.names, *tags.counts]
        ):
            tags.refuse_counts(columns.source, "line or row")
        if len(tags.names) > 1:
            names = listed(tags.names, 4)
            other = (
                f"If {names} are tags, they need a model from `train --multi-label`. `convert` and "
                "`suspects` take that flag too."
            )
        elif len(tags.spoilt) > 1:
            other = tags.why_spoilt("line or row")
        else:
            raise
        raise SelectiveError(f"{error} {other}") from None


def _require_no_objects(values: Sequence[Any], name: str, columns: Columns) -> None:
    """Refuse labels like `{"name": "bug", "color": "red"}`, with the path to the likeliest part."""
    first = next(filter(None, values), None)
    item = first[0] if isinstance(first, list) else first
    if not isinstance(item, dict) or looks_like_spans(first) or "choices" in item:
        return
    parts = {k: v for k, v in columns.values.items() if k.startswith(f"{name}.")}
    if any(isinstance(value, str) for value in item.values()) and (usable := likely_labels(parts)):
        usable.sort(key=lambda path: not path.endswith((".name", ".label", ".value")))
        raise SelectiveError(
            f"{columns.source} has objects in `{name}`, with the parts {listed(parts)}. Name the "
            f"one that is the label, as with {flag('--label', usable[0])}."
        )


def read_gold(task: Sequence[Row], column: GoldColumn, renames: LabelMap) -> Gold | None:
    """Return what most annotations in the rows of `task` say, or None after a tie."""
    votes = [
        gold
        for row in task
        for value in column.votes(row)
        if (gold := _vote(value, verdict_of(row.fields, column.name), renames)) != Gold()
    ]
    if len(votes) < 2:
        return votes[0] if votes else Gold()
    return most_chosen(votes, lambda gold: (label_key(gold.label), label_key(gold.rejected)))


def _vote(value: Any, verdict: str, renames: LabelMap) -> Gold:
    if verdict == "ignore":
        return Gold()
    if isinstance(value, dict) and len(value) == 1 and not chosen_labels(value):
        # All that is known is one label that is false.
        value, verdict = next(iter(value)), "reject"
    labels = chosen_labels(value)
    if len(set(map(label_key, labels))) > 1:
        raise SelectiveError(
            "It has several labels, and this model gives one. For tags, give --multi-label to "
            "`train`, `convert` or `suspects`, or to `calibrate` with a zero-shot model."
        )
    value = labels[0] if labels else None
    label = text_of(renames.for_data(value))
    label = "" if is_missing(label) else label
    if verdict == "reject":
        # Where --label-map joins several labels, the right one may be another of those.
        return Gold(rejected="" if renames.joins(value) else label)
    return Gold(label)


def chosen_labels(value: Any) -> list[Any]:
    """Return the labels in a cell: one label, a list, Label Studio's `choices`, or spaCy's `cats`.

    Raises SelectiveError if the cell holds spans or another kind of object.
    """
    if looks_like_spans(value) and not isinstance(value, str):
        raise SelectiveError("It has spans, not a label. Spans are for `calibrate --spans ents`.")
    if isinstance(value, dict) and isinstance(value.get("choices"), list):
        value = value["choices"]
    if isinstance(value, dict) and all(
        isinstance(score, int | float | None) for score in value.values()
    ):
        return [label for label, score in value.items() if (score or 0) > 0.5]
    labels = value if isinstance(value, list) else [value]
    if any(isinstance(label, dict | list) for label in labels):
        raise SelectiveError("Its label is an object. Write it as a string, or a list of them.")
    return labels


def verdict_of(fields: Mapping[str, Any], gold_column: str) -> str:
    """Return the row's `answer` in lower case, such as Prodigy's `accept`, `reject` or `ignore`.

    Returns "" if the row has none, or if `answer` is itself the `gold_column`.
    """
    answer = cell(fields, ANSWER)
    is_verdict = isinstance(answer, str) and column_key(gold_column) != ANSWER
    return answer.strip().casefold() if is_verdict else ""


class Decision(NamedTuple):
    """What `apply` decided for a row, as one of its columns says."""

    column: str
    abstentions: int
    predictions: int = 1
    """More than one for a text with several spans."""

    @property
    def abstained(self) -> bool:
        """Whether `apply --abstained` sets the row aside."""
        return self.abstentions > 0


def earlier_decisions(fields: Mapping[str, Any]) -> Iterator[Decision]:
    """Yield each decision that `apply` left in `fields`."""
    for name, value in fields.items():
        key = str(name).strip().casefold().replace("input_", "")  # As a second `apply` renames it.
        if (
            key == "abstain"
            and isinstance(value, int | float | str)
            and label_key(value) in ("0", "1")
        ):
            yield Decision(name, int(label_key(value)))
        elif key == "spans" and (marks := _SPAN_MARK.findall(str(value))):
            yield Decision("abstain", sum(mark.casefold() == "true" for mark in marks), len(marks))


def one_sided(decisions: Counter[Decision]) -> tuple[str, str] | None:
    """Detect rows that were selected for being answered, or for being abstained on.

    `decisions` counts what `earlier_decisions` yields. Returns the column and a phrase that
    describes the rows, or None if nothing suggests such a selection.
    """
    sides = Counter[tuple[str, bool]]()
    for decision, count in decisions.items():
        sides[decision.column, decision.abstained] += count
    for (column, abstained), count in sides.items():
        if sides[column, not abstained] >= _LEAST_OTHER_SIDE * count:
            continue
        rows = {x: n for x, n in decisions.items() if x.column == column and x.abstained}
        if abstained and _length_explains(rows):
            continue
        side, mark = ("abstained on", "true") if abstained else ("answered", "false")
        only = "nearly only" if sides[column, not abstained] else "only"
        return column, f"{only} rows that were {side} (`{column}` is {mark})"
    return None


def _length_explains(rows: Mapping[Decision, int]) -> bool:
    """Return True if these rows have so many spans that nearly any such row has one that abstains.

    The rate at which spans abstain is estimated without the rows' lone abstentions, which undoes
    the effect of seeing only rows that have at least one (the Li-Mantel estimator).
    """
    count, spans = sum(rows.values()), sum(x.predictions * n for x, n in rows.items())
    if spans < _MANY_SPANS * count:
        return False
    lone = sum(n for x, n in rows.items() if x.abstentions == 1)
    rate = (sum(x.abstentions * n for x, n in rows.items()) - lone) / (spans - lone)
    all_answered = sum((1 - rate) ** x.predictions * n for x, n in rows.items()) / count
    return all_answered < _FEW_MISSING or (1 - all_answered) ** count > _BY_CHANCE
