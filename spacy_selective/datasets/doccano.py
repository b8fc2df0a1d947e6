"""doccano's exports, which write a row that nobody has opened as one with no tags or entities."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from ..core.errors import SelectiveError, warn
from ..io.columns import Columns
from ..io.exports.answers import GoldColumn, structured
from ..io.guesses import flag
from .dataset import TextRow

Origin = Literal["doccano", "like doccano", "other"]
_CHANCE = 1e-4


def origin_of(columns: Columns, column: GoldColumn) -> Origin:
    """Return whether the gold in `column` is from doccano, only looks like it, or neither.

    Older exports of doccano lack `Comments`, and so cannot be recognised for certain.
    """
    names = {*columns.names}
    if column.is_question or "id" not in names or column.name not in ("label", "entities", "cats"):
        return "other"
    if "Comments" in names or ({"entities", "relations"} <= names and _has_its_entities(columns)):
        return "doccano"
    values = (row.fields.get(column.name) for row in columns.rows)
    is_listed = column.name == "label" and all(isinstance(value, list) for value in values)
    return "like doccano" if is_listed else "other"


def _has_its_entities(columns: Columns) -> bool:
    """Return False if the rows have entities, and none is written as doccano writes them."""
    cells = (structured(row.fields.get("entities")) for row in columns.rows)
    entities = [entity for cell in cells if isinstance(cell, list) for entity in cell]
    return not entities or any(isinstance(x, dict) and "start_offset" in x for x in entities)


def require_opened(
    examples: Sequence[TextRow], columns: Columns, column: GoldColumn, *, are_tags: bool
) -> None:
    """Refuse a file whose empty rows may not be annotated, unless `--label` vouches for them.

    Any empty row of doccano's tags is in doubt. Texts without entities are common, so those are
    in doubt only if they are the majority, or come last in doccano's order of work.
    """
    origin = origin_of(columns, column)
    if origin == "doccano" and all(type(row.fields.get("id")) is int for row in examples):
        examples = sorted(examples, key=lambda row: row.fields["id"])
    empty = [not (row.tags or row.spans or row.refuted or row.answers) for row in examples]
    run = len(list(takewhile(bool, reversed(empty))))
    before = empty[: len(empty) - run]
    ends_early = run > 4 and ((sum(before) + 1) / (len(before) + 2)) ** run < _CHANCE
    is_doubtful = {
        "doccano": any(empty) if are_tags else run > 0 or 2 * sum(empty) > len(empty),
        "like doccano": ends_early,
        "other": False,
    }[origin]
    things = "tags" if are_tags else "spans"
    if is_doubtful and not columns.options.label:
        example = examples[-run if run else empty.index(True)]
        raise SelectiveError(
            f"{columns.source} has no {things} in {sum(empty)} of {len(empty)} rows, such as id "
            f"{example.fields.get('id')}, and doccano writes a row that nobody has opened in the "
            'same way. Export with "Export only approved documents". Once every row is annotated, '
            f"pass {flag('--label', column.name)} to say that the empty ones have no {things}."
        )
    if ends_early and (origin != "other" or not are_tags):
        warn(
            f"The last {run} rows of {columns.source} have no {things}, so all that are found "
            "there count as wrong. If they are not annotated yet, remove them."
        )
