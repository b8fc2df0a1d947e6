"""Carry the columns in which an annotator's answers are recorded, from a row to its source."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ..core.errors import SelectiveError, listed
from .columns import WRITTEN, Columns, column_key, value_in
from .formats.files import Row
from .marks import SAMPLE

_WRITTEN_BY_APPLY = (*WRITTEN, "tags")
_WRITTEN_BY_REVIEW = {*map(column_key, (*WRITTEN, "label", "answer", "confidence"))}
_VERDICTS = ("accept", "reject", "ignore")


class RecordedTexts(tuple[str, ...]):
    """A row's texts, with the values that were `recorded` beside them.

    It is equal to the plain tuple, so code that only passes texts on needs to know nothing of it.
    Copies of a text can have different values, so never look those up by text.
    """

    recorded: Mapping[str, Any]

    @classmethod
    def of(cls, texts: Iterable[str], recorded: Mapping[str, Any]) -> Self:
        """Return the `texts`, with the values `recorded` attached."""
        row = cls(texts)
        row.recorded = recorded
        return row


def recorded_with(texts: Sequence[str]) -> Mapping[str, Any]:
    """Return the values that are attached to a row's `texts`, by column. There may be none."""
    return texts.recorded if isinstance(texts, RecordedTexts) else {}


def with_recorded(texts: Iterable[str], recorded: Mapping[str, Any]) -> tuple[str, ...]:
    """Return `texts` as a tuple, with the values `recorded` attached if there are any."""
    return RecordedTexts.of(texts, recorded) if recorded else tuple(texts)


def swapped_pair(texts: Sequence[str]) -> tuple[str, ...]:
    """Return a pair's `texts` in the other order, with the same values attached."""
    return with_recorded(reversed(texts), recorded_with(texts))


def read_recorded(row: Row, places: Mapping[str, str]) -> dict[str, Any]:
    """Return the row's value for each name in `places`, which `find_recorded` gave."""
    return {name: value_in(row, place) for name, place in places.items()}


def find_recorded(columns: Columns, names: Iterable[str]) -> dict[str, str]:
    """Return where an input has each of the annotators' columns `names`, if it has them.

    `apply` and `review` rename a user's column where they write one of the same name. What they
    wrote is then never taken for the annotator's.
    """
    is_review, is_applied, places = SAMPLE in columns.names, "abstain" in columns.names, {}
    for name in names:
        may_be_renamed = is_review or (is_applied and name in _WRITTEN_BY_APPLY)
        if may_be_renamed and columns.has(f"input_{name}"):
            places[name] = columns.find(f"input_{name}", "")
        elif columns.has(name) and not (is_review and column_key(name) in _WRITTEN_BY_REVIEW):
            places[name] = columns.find(name, "")
    return places


def require_recorded(columns: Columns, names: Iterable[str], places: Mapping[str, str]) -> None:
    """Refuse an input that lacks one of the annotators' columns `names`, given their `places`."""
    if missing := [name for name in names if name not in places]:
        raise SelectiveError(
            f"{columns.source} has no column {listed(missing)} (found: {listed(columns.names)}), "
            "from which the annotator's answers are read. Add it, under that name."
        )


def refuse_double_use(columns: Columns, places: Mapping[str, str]) -> None:
    """Refuse an input in which an annotator's column would also be read as its text or its gold."""
    options = columns.options
    named = {"--text-a": options.text_a, "--text-b": options.text_b, "--label": options.label}
    for place in places.values():
        for flag, name in named.items():
            if name and column_key(name) == column_key(place):
                raise SelectiveError(
                    f"{columns.source}: the column {listed([place])} has the annotator's answers, "
                    f"so it cannot be {flag} too. Name another column."
                )
        values = (str(value_in(row, place)).strip().casefold() for row in columns.rows)
        if column_key(place) == "answer" and any(value in _VERDICTS for value in values):
            raise SelectiveError(
                f"{columns.source}: accept, reject and ignore in the column {place} are read as a "
                "reviewer's verdict on the gold. Give the annotator's column another name."
            )
