"""One row's gold spans, as each tool writes them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ...core.errors import SelectiveError, clipped
from ...core.labels import LabelMap

_NAMES = (
    ("start", "start_offset", "start_position", "start_char", "startOffset", "begin"),
    ("end", "end_offset", "end_position", "end_char", "endOffset"),
    ("label", "labels", "entity_type", "entity_group", "entity", "type", "tag"),
    ("text", "entity_value"),
)
_PLACES = ("span", "offset", "offsets", "position", "range")
"""The keys under which an object has its start and end together."""
_MENTIONS = ("name", "mention", "surface", "word")
"""The keys that quote such an object's text, unless they give a name that the text lacks."""
_MARKED = re.compile(r"\[\[(?!\[)((?:(?!\[\[).)+?)\|([^|\[\]]+)\]\]", re.DOTALL)


class GoldSpan(NamedTuple):
    """A checked gold span, with offsets in characters and an exclusive end."""

    start: int
    end: int
    label: str


class GivenSpan(NamedTuple):
    """A span as a file gives it, with offsets in whatever units its tool counts."""

    start: int
    end: int
    label: str
    text: str | None = None


def looks_like_spans(value: Any) -> bool:
    """Return True if a cell's value has the form of spans, and not that of labels."""
    if isinstance(value, str):
        return bool(_MARKED.search(value))
    if isinstance(value, dict):
        return any(map(looks_like_spans, value.values())) or _has_offsets(value)
    first = value[0] if isinstance(value, list) and value else None
    return _has_offsets(first) if isinstance(first, dict) else isinstance(first, list | tuple)


def _has_offsets(item: Mapping[str, Any]) -> bool:
    return not item.keys().isdisjoint(_NAMES[0]) or _place_in(item) is not None


def _place_in(item: Mapping[str, Any]) -> Any:
    """Return an object's `[start, end]`, or the list of those that Arrow makes, or None."""
    for place in filter(None, map(item.get, _PLACES)):
        if isinstance(place, dict) and "start" in place:
            return [place["start"], place.get("end")]
        if isinstance(place, list):
            pair = place[0] if isinstance(place[0], list) else place
            if len(pair) == 2 and not isinstance(pair[0], dict | list):
                return place
    return None


def given_spans(value: Any, text: str, key: str) -> list[GivenSpan]:
    """Return the spans that a cell's `value` marks in `text`, or raise SelectiveError if malformed.

    `value` is a list of objects or triples, a dict of span groups from which `key` picks one, or a
    copy of the text with marks like `[[Ada|PERSON]]`.
    """
    if isinstance(value, str):
        return _unmarked(value, text)
    if isinstance(value, dict) and all(isinstance(entry, list) for entry in value.values()):
        if _has_offsets(value):  # Arrow turns a list of objects into an object of lists.
            value = [
                dict(zip(value, cells, strict=True)) for cells in zip(*value.values(), strict=False)
            ]
        elif key in value or len(value) < 2:
            value = value.get(key, next(iter(value.values()), []))
    if not isinstance(value, list):
        raise SelectiveError("Its spans are not a list.")
    return [span for item in value for span in _given(item, text)]


def _given(item: Any, whole: str) -> list[GivenSpan]:
    parts = item
    if isinstance(item, dict):
        parts = [
            next((item[k] for k in names if item.get(k) is not None), None) for names in _NAMES
        ]
        if parts[0] is None and (place := _place_in(item)):
            name = next((item[k] for k in _MENTIONS if isinstance(item.get(k), str)), None)
            quote = parts[3] or (name if name and name in whole else None)
            if isinstance(place[0], list):  # BigBio lists the pieces of a span, and their texts.
                place = _joined(place, whole)
                quote = " ".join(map(str, quote)) if isinstance(quote, list) else quote
            parts = [*place, parts[2], quote]
    elif isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], list | tuple):
        parts = [*item[0], item[1], None]
    elif isinstance(item, list | tuple) and len(item) in (3, 4):
        parts = [*item[:3], None]
        if isinstance(item[0], str) and not isinstance(item[2], str):  # Argilla's label is first.
            parts = [*item[1:3], item[0], None]
    shown = clipped(json.dumps(item, default=str), 80)
    labels = parts[2] if isinstance(parts, list) and len(parts) == 4 else None
    labels = labels if isinstance(labels, list) else [labels]
    if not labels or not all(map(_is_label, labels)):
        raise SelectiveError(f"Its span {shown} needs a start, an end and a label.")
    start, end = (int(x) if isinstance(x, float) and x.is_integer() else x for x in parts[:2])
    if type(start) is not int or type(end) is not int:
        raise SelectiveError(f"Its span {shown} needs whole numbers for start and end.")
    text = parts[3] if isinstance(parts[3], str) else None
    return [GivenSpan(start, end, label, text) for label in labels]


def _joined(pieces: list[Any], whole: str) -> list[Any]:
    """Return the start and end of a span's `pieces`. Refuses those with words between them."""
    if not all(isinstance(x, list) and [*map(type, x)] == [int, int] for x in pieces):
        return pieces[0] if len(pieces) == 1 else [None, None]
    for (_, end), (start, _) in pairwise(pieces):
        if start < end or whole[end:start].strip():
            raise SelectiveError(
                f"Its span {clipped(str(pieces), 80)} is in separate pieces, and a span must be "
                "one stretch of text. Give it one start and end, or make each piece a span."
            )
    return [pieces[0][0], pieces[-1][1]]


def _is_label(value: object) -> bool:
    return not isinstance(value, dict | list | None) and bool(str(value).strip())


def marked_up(text: str, spans: Iterable[GoldSpan]) -> str | None:
    """Return `text` with its spans marked as in `[[Ada|PERSON]] left`, which a person can edit.

    Returns None if the result would not be read back as the same spans.
    """
    spans, parts, done = sorted(spans), [], 0
    for start, end, label in spans:
        parts += [text[done:start], f"[[{text[start:end]}|{label}]]"]
        done = end
    result = "".join([*parts, text[done:]])
    try:
        is_exact = [GoldSpan(*span[:3]) for span in _unmarked(result, text)] == spans
    except SelectiveError:
        return None
    return result if is_exact else None


def _unmarked(marked: str, text: str) -> list[GivenSpan]:
    """Return the spans of `text` that its copy `marked` has marks for.

    White space is ignored, since spreadsheets change line ends and trim cells.
    """
    places = [offset for offset, character in enumerate(text) if not character.isspace()]
    if _squeezed(marked) == _squeezed(text):
        return []
    if _squeezed(_MARKED.sub(r"\1", marked)) != _squeezed(text):
        raise SelectiveError(
            "Its spans are neither JSON nor its text with marks like [[Ada|PERSON]]. Copy the "
            "text, and change only the marks."
        )
    spans, count, done = [], 0, 0
    for mark in _MARKED.finditer(marked):
        first = count + len(_squeezed(marked[done : mark.start()]))
        count, done = first + len(_squeezed(mark[1])), mark.end()
        if count > first:
            spans.append(GivenSpan(places[first], places[count - 1] + 1, mark[2], mark[1]))
    return spans


def _squeezed(text: str) -> str:
    return "".join(text.split())


def matches_its_quote(span: GivenSpan, text: str) -> bool:
    """Return True if the text that `span` quotes is what its offsets cover, white space aside.

    Label Studio's way of spelling out the line breaks in a span is allowed for.
    """
    quoted = span.text or ""
    return _squeezed(text[span.start : span.end]) in map(
        _squeezed, (quoted, quoted.replace("\\n", ""))
    )


def checked(span: GivenSpan, text: str, renames: LabelMap) -> GoldSpan:
    """Return `span` as a GoldSpan, trimmed of white space and with its label renamed.

    Raises SelectiveError if it is empty, lies outside `text`, or quotes other words than it covers.
    """
    start, end, covered = span.start, span.end, text[span.start : span.end]
    units = "Offsets count characters from 0, and the end is exclusive."
    if "\r\n" in text or max(text, default="") > "\uffff":
        units += " Some tools count an emoji as two characters, or a CRLF as one."
    if not 0 <= start < end <= len(text) or not covered.strip():
        raise SelectiveError(
            f"Its span {start}-{end} is empty or outside its text of {len(text)} characters. "
            + units
        )
    if span.text is not None and not matches_its_quote(span, text):
        raise SelectiveError(
            f"Its span {start}-{end} says that it is {clipped(span.text, 40)!r}, and the text has "
            f"{clipped(covered, 40)!r} there. {units}"
        )
    start += len(covered) - len(covered.lstrip())
    return GoldSpan(start, start + len(covered.strip()), renames.for_data(span.label))


def require_apart(spans: Sequence[GoldSpan]) -> None:
    """Raise SelectiveError if any two of these spans, which must be sorted, overlap."""
    for left, right in pairwise(spans):
        if right.start < left.end:
            raise SelectiveError(
                f"Its spans {left.start}-{left.end} and {right.start}-{right.end} overlap, which "
                "entities cannot. Keep one of them. Spans may overlap only for a pipeline that "
                "writes a span group, as in `calibrate --spans sc`."
            )
