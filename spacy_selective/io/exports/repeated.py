"""A list of tags that is spread over columns of one name, as Jira exports its `Labels`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...core.errors import SelectiveError
from ..columns import LABEL_KEYS, column_key
from ..formats.files import BadRow, Row

_REPEAT = re.compile(r"(.+)\.\d+")
"""How our readers and pandas name the later columns: `Labels.1`, `Labels.2`."""


class Repeated(list[Any]):
    """The different values in a row's columns of one name."""

    cells: Sequence[Any]


def repeated_columns(names: Sequence[str], label: str | None) -> dict[str, list[str]]:
    """Return each repeated column that may be the gold, with the `names` of all its columns.

    `label` is the column that `--label` names, if any.
    """
    keys, columns = {*LABEL_KEYS, "tags", "tag", column_key(label or "")}, dict[str, list[str]]()
    for name in names:
        if (found := _REPEAT.fullmatch(name)) and found[1] in names:
            columns.setdefault(found[1], [found[1]]).append(name)
    return {name: parts for name, parts in columns.items() if column_key(name) in keys}


def with_lists(
    records: Iterator[Row | BadRow], columns: Mapping[str, Sequence[str]]
) -> Iterator[Row | BadRow]:
    """Yield each row with one list in place of each of the repeated `columns`."""
    later = {part for parts in columns.values() for part in parts[1:]}
    for row in records:
        if isinstance(row, Row):
            fields = {name: value for name, value in row.fields.items() if name not in later}
            for name, parts in columns.items():
                cells = ["" if (x := row.fields.get(part)) is None else x for part in parts]
                fields[name] = Repeated({str(x): x for x in cells if str(x).strip()}.values())
                fields[name].cells = cells
            row = row.reshaped(fields)
        yield row


def require_a_list(values: Sequence[Any], name: str, source: str) -> None:
    """Refuse columns of the one `name` that look like rival answers, and not like a list of tags.

    `values` has each row's value for them. A list fills its columns from the left, repeats no tag,
    and is sometimes short. Two annotators' columns are full, and often agree.
    """
    rows = [value for value in values if isinstance(value, Repeated)]
    if column_key(name) in ("labels", "tags") or all(len(row) < 2 for row in rows):
        return
    is_packed = all(not str(x).strip() for row in rows for x in row.cells[len(row) :])
    if not is_packed or all(len(row) == len(row.cells) for row in rows):
        raise SelectiveError(
            f"{source} has {len(rows[0].cells)} columns named {name}, and they differ. If one is "
            "the gold, rename the others. If they list a row's tags, name them all `tags`."
        )
