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


def flag_columns(columns: Columns, texts: Sequence[str]) -> list[str]:
    """Those of 0, 1 and now and then a word for unknown, unless another column has the gold."""
    if columns.options.label or any(row.answers is not None for row in columns.rows):
        return []
    flags = []
    for name in columns.names:
        if name not in texts and not is_ours_or_id(name):
            values = Counter(str(row.fields.get(name, "")) for row in columns.rows)
            keys = {
                own: label_key(own)
                for own in values
                if len(values) < 20 and own.strip() not in ("", "None")
            }
            strays = [own for own, key in keys.items() if key not in TRUTH]
            is_count = any(own.isdigit() for own in strays)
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
    return {name: _truth(row.fields.get(name)) for name in names}


def _truth(value: Any) -> bool | None:
    if isinstance(value, int | float):
        return value > 0.5 if value >= 0 else None
    return TRUTH.get(value if value in TRUTH else label_key(value))


def bits_of(value: Any) -> list[bool] | None:
    """Of a list or a cell that holds nothing but several 0s and 1s."""
    parts = re.split(r"[\s,;|]+", value.strip()) if isinstance(value, str) else value
    if not isinstance(parts, list) or len(parts) < 2:
        return None
    bits = [_BITS.get(own) if isinstance(own, str | int | float) else None for own in parts]
    return None if None in bits else [*map(bool, bits)]


def vector_width(values: Sequence[Any]) -> int:
    """If the file has a 0 or 1 for each output, how many. One row could be the tags 0 and 1."""
    given = [own for own in values if own not in (None, "", [])]
    widths = Counter(len(bits) for bits in map(bits_of, given) if bits)
    return next((width for width, count in widths.items() if count > 0.9 * len(given)), 0)


def from_vector(value: Any, width: int) -> list[int] | None:
    if value in (None, "", []):
        return None
    if (bits := bits_of(value)) is None or len(bits) != width:
        raise SelectiveError(
            f"The other rows have a 0 or 1 for each of {width} tags, and it has not."
        )
    return [at for at, bit in enumerate(bits) if bit]
