"""Read tags that are written as 0 and 1: a column for each tag, or one multi-hot vector."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..core.errors import SelectiveError
from ..core.labels import label_key
from ..io.columns import Columns, column_key, is_ours_or_id
from ..io.formats.files import Row

_MOST_STRAYS = 0.1
TRUTH = {"1": True, "yes": True, "0": False, "no": False}
_BITS = {0: False, 1: True, "0": False, "1": True}
FLAG_COLUMNS = "0/1 columns"
"""The name that stands for the gold column where each tag has a column."""


def flag_columns(columns: Columns, texts: Sequence[str]) -> list[str]:
    """Return the columns besides `texts` that each hold 0 or 1 for a tag.

    A few other words in such a column are allowed, and mean unknown. The list is empty if another
    column has the gold.
    """
    if columns.options.label or any(row.answers is not None for row in columns.rows):
        return []
    flags = []
    for name in columns.names:
        if name not in texts and not is_ours_or_id(name):
            values = Counter(str(row.fields.get(name, "")) for row in columns.rows)
            keys = {
                value: label_key(value)
                for value in values
                if len(values) < 20 and value.strip() not in ("", "None")
            }
            strays = [value for value, key in keys.items() if key not in TRUTH]
            is_count = any(value.isdigit() for value in strays)
            if (
                keys
                and not is_count
                and sum(map(values.__getitem__, strays))
                <= _MOST_STRAYS * sum(map(values.__getitem__, keys))
            ):
                flags.append(name)
    with contextlib.suppress(SelectiveError):
        found = columns.label(texts)  # A tag can have a name like `quality` too.
        if found not in flags or column_key(found) == "label" or len(flags) < 2:
            return []
    return flags


def flags_of(row: Row, names: Sequence[str]) -> dict[str, bool | None]:
    """Return whether each tag in `names` applies to `row`, with None where that is unknown."""
    return {name: _truth(row.fields.get(name)) for name in names}


def _truth(value: Any) -> bool | None:
    if isinstance(value, int | float):
        return value > 0.5 if value >= 0 else None
    return TRUTH.get(value if value in TRUTH else label_key(value))


def bits_of(value: Any) -> list[bool] | None:
    """Return a list or a string of several 0s and 1s as booleans, and anything else as None."""
    items = re.split(r"[\s,;|]+", value.strip()) if isinstance(value, str) else value
    if not isinstance(items, list) or len(items) < 2:
        return None
    bits = [_BITS.get(item) if isinstance(item, str | int | float) else None for item in items]
    return None if None in bits else [*map(bool, bits)]


def vector_width(values: Sequence[Any]) -> int:
    """Return the length of the multi-hot vectors in `values`, or 0 unless over 90% are such.

    The whole file decides, since a single row could mean the tags 0 and 1.
    """
    given = [value for value in values if value not in (None, "", [])]
    widths = Counter(len(bits) for bits in map(bits_of, given) if bits)
    return next((width for width, count in widths.items() if count > 0.9 * len(given)), 0)


def from_vector(value: Any, width: int) -> list[int] | None:
    """Return the positions of the 1s in a multi-hot cell, or None if the cell is empty.

    Raises SelectiveError if it is no vector of this `width`.
    """
    if value in (None, "", []):
        return None
    if (bits := bits_of(value)) is None or len(bits) != width:
        raise SelectiveError(
            f"The other rows have a 0 or 1 for each of {width} tags, and it has not."
        )
    return [position for position, bit in enumerate(bits) if bit]
