"""Rows that JSON or Python holds in another way than as a list of objects."""

from collections.abc import Mapping
from typing import Any

from ...core.errors import SelectiveError, listed
from ..columns import Columns, column_key, known_keys, value_in
from ..options import ReadOptions
from .files import BadRow, Row


def as_record(value: Any) -> dict[str, Any] | None:
    """Return a mapping, or spaCy's pair `(text, annotations)`, as a dict, or else None."""
    if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str):
        return {**value[1], "text": value[0]} if isinstance(value[1], Mapping) else None
    return dict(value) if isinstance(value, Mapping) else None


def rows_inside(only: Row, name: str, options: ReadOptions) -> list[Row | BadRow]:
    """Return the rows that are wrapped in `only`, the single object of the file `name`.

    They may lie under a key, or in one of pandas' layouts. The list is empty if the object is a row
    itself. Raises SelectiveError if several keys hold rows.
    """
    try:
        columns = Columns.of(name, [only], options).texts(None, labelled=False)
        if not isinstance(value_in(only, columns[0]), dict | list):
            return []
    except SelectiveError:
        pass
    return [
        Row(number, fields)
        if (fields := as_record(item)) is not None
        else BadRow(number, repr(item), 'It is no object. Write each row like {"text": "..."}.')
        for number, item in enumerate(_items(only.fields, name, options), start=1)
    ]


def _items(whole: Mapping[str, Any], name: str, options: ReadOptions) -> list[Any]:
    values = list(whole.values())
    if isinstance(examples := whole.get("common_examples"), list):  # Rasa's JSON.
        return examples
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        names = [str(column) for column in whole["columns"]]
        return [
            dict(zip(names, cells, strict=False)) if isinstance(cells, list) else cells
            for cells in whole["data"]
        ]
    by_column = not known_keys(options).isdisjoint(map(column_key, whole))
    if values and all(isinstance(value, dict) for value in values):
        index = dict.fromkeys(key for value in values for key in value)
        if by_column or (all(key.isdecimal() for key in index) and len(index) > 0):
            return [{column: value.get(key) for column, value in whole.items()} for key in index]
        return values if len(values) > 1 else _items(values[0], name, options)
    if by_column and all(
        isinstance(value, list) and len(value) == len(values[0]) for value in values
    ):
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*values, strict=True)]
    lists = {k: v for k, v in whole.items() if isinstance(v, list) and v and as_record(v[0])}
    if len(lists) > 1:
        raise SelectiveError(f"{name} has rows under each of {listed(lists)}. Save one on its own.")
    return next(iter(lists.values()), [])
