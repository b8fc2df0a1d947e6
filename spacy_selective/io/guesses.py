"""Tell from their values which columns look like texts or labels, to advise a flag that works."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import clipped, withholds_text
from .exports.gold_spans import looks_like_spans

Values = Mapping[str, Sequence[Any]]
"""The filled cells of each column, or of each path into nested rows."""
_LETTER = re.compile(r"[^\W\d_]")
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*|0,\d{3,}")


def flag(name: str, value: str) -> str:
    """Return the flag `name` with a column or another `value` of the user's, ready for a shell."""
    if value.isdecimal() and len(value) < 3:  # A column's number gives no text away.
        return f"{name} {value}"
    return f"{name} {'NAME' if withholds_text.get() else shlex.quote(clipped(value, 200))}"


def values_by_path(rows: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return the filled values of each column in `rows`, and of each dotted path into them.

    Lists of spans are left out, since no part of one is a text or a label.
    """
    values = defaultdict(list)
    for fields in rows:
        for path, value in _leaves(fields):
            if value not in (None, "", []):
                values[path].append(value)
    return dict(values)


def _leaves(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, list) and looks_like_spans(value):
            continue
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        elif isinstance(value, list) and value and all(isinstance(x, dict) for x in value):
            names = dict.fromkeys(key for item in value for key in item)
            yield from ((f"{prefix}{name}.{k}", [item.get(k) for item in value]) for k in names)
        else:
            yield f"{prefix}{name}", value


def likely_texts(values: Values) -> list[tuple[str, int]]:
    """Return each column that has words with its number of characters, the longest first."""
    sizes = Counter[str]()
    for name, cells in values.items():
        sizes[name] = sum(len(x) for x in cells if isinstance(x, str) and _LETTER.search(x))
    return (+sizes).most_common()


def likely_labels(values: Values) -> list[str]:
    """Return the columns that could be trained on as labels, those with the fewest values first.

    Left out are constants, scores, and columns that differ in most rows, such as dates.
    """
    counts = {}
    for name, cells in reversed([*values.items()]):
        items = [x for cell in cells for x in (cell if isinstance(cell, list) else [cell])]
        count = len(set(map(str, items)))
        is_score = any(isinstance(x, dict | list) or _FRACTION.fullmatch(str(x)) for x in items)
        is_id = count > max(len(items) / 2, 20) or count == len(items) > 9
        if not (is_score or is_id) and count >= min(len(cells), 2):
            counts[name] = count
    return sorted(counts, key=counts.__getitem__)


def header_is_data(values: Values) -> bool:
    """Return True if a column's name is a sentence, a number, or one of the column's own values."""
    return any(
        len(name.split()) > 2 or name.endswith(tuple(".?!")) or name.isdecimal() or name in cells
        for name, cells in values.items()
    )
