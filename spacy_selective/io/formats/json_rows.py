"""JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...core import limits
from ...core.errors import SelectiveError
from .files import BadRow, File, Row, undecoded
from .wrapped import as_record

_GAP = re.compile(r"\s*")
_PAIR_START = re.compile(r'\[\s*"')
_TOO_DEEP = f"It nests deeper than {limits.JSON_DEPTH} levels, which is the limit."


class _Number(float):
    """A float whose `str` is as it was typed, such as 1e5 or 2.50, in case it is a text."""

    typed: str

    def __str__(self) -> str:
        return self.typed


def _number(typed: str) -> float | str:
    number = _Number(typed)
    number.typed = typed
    return typed if abs(number) == float("inf") else number


# pandas writes a missing value as NaN, and people leave tabs inside strings.
_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=lambda _: None, strict=False)


def read_json(file: File) -> Iterator[Row | BadRow]:
    """Yield a row for each object in JSON Lines or a JSON array, or a BadRow if malformed."""
    first = file.opening.partition("\n")[0].strip()
    is_array = first.startswith("[") and not _PAIR_START.match(first)
    if is_array or (first.startswith("{") and _runs_on(first, file)):
        yield from _read_whole(file)
        return
    for number, text in _filled_lines(file):
        try:
            yield undecoded(number, text) or _row(number, _DECODER.decode(text), text)
        except (ValueError, RecursionError) as error:
            yield BadRow(number, text, _problem(error))


def parse_json(text: str) -> Any:
    """Return the value in `text`, read as a file's rows are. Raises SelectiveError if malformed."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise SelectiveError(_problem(error)) from None
    if isinstance(value, dict | list) and _too_deep(value, text):
        raise SelectiveError(_TOO_DEEP)
    return value


def _runs_on(first: str, file: File) -> bool:
    """Return True if the first object goes on after its first line, or may be the whole file."""
    return first.endswith(("{", "[")) or (
        len(first) == len(file.opening) and file.suffix == ".json"
    )


def _filled_lines(file: File) -> Iterator[tuple[int, str]]:
    return (line for line in file.lines() if line[1].strip())


def _read_whole(file: File) -> Iterator[Row | BadRow]:
    """Yield the rows of a JSON array, or of objects that each run over several lines."""
    text = file.whole().decode(file.encoding, "surrogateescape").removeprefix("\ufeff")
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip()

    def skip(position: int, marks: str) -> int:
        position += len(_GAP.match(text, position)[0])  # type: ignore[index]
        return skip(position + 1, "") if marks and text.startswith(marks, position) else position

    start, line, counted = skip(0, "["), 1, 0
    closing = "]" if text[:start].strip() else ""
    while text[start : start + 2] != closing:
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # Nothing marks where the next item starts, so the rest is one bad row.
            yield BadRow(getattr(error, "lineno", line), text[start:], _problem(error))
            return
        yield undecoded(line, text[start:end]) or _row(line, value, text[start:end])
        start = skip(end, ",")


def _row(line: int, value: Any, raw: str) -> Row | BadRow:
    if (value := as_record(value)) is None:
        return BadRow(line, raw, 'It is not a JSON object. Write each row like {"text": "..."}.')
    if _too_deep(value, raw):
        return BadRow(line, raw, _TOO_DEEP)
    return Row(line, value)


def _too_deep(value: Any, raw: str) -> bool:
    if raw.count("{") + raw.count("[") <= limits.JSON_DEPTH:
        return False
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    return bool(level)


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        return f"It is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
    return "It holds a number too long to read."
