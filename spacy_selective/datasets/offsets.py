"""Which units a file's offsets are in. Tools in JavaScript do not always count characters."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from ..core.errors import SelectiveError, clipped, warn
from ..io.exports.gold_spans import GivenSpan, GoldSpan, matches_its_quote
from ..io.formats.tagging import UNSPACED
from .doccano import Origin

_WIDE = "[\U00010000-\U0010ffff]"
_ODD = re.compile(f"{_WIDE}|\r\n")
_MANY_CUT = 0.1


class Units(NamedTuple):
    """One way of counting offsets."""

    pattern: str | None
    """A regular expression for what it counts differently from Python, or None for nothing."""
    words: str
    """How messages describe it, after "the offsets"."""

    def in_characters(self, spans: Sequence[GivenSpan], text: str) -> list[GivenSpan]:
        """Return `spans` of `text` with their offsets converted from these units to characters."""
        if self.pattern is None or not spans:
            return list(spans)
        places, shifts = [], [0]
        for found in re.finditer(self.pattern, text):
            places.append(found.start() - shifts[-1])
            shifts.append(shifts[-1] + (1 if found[0] == "\r\n" else -1))

        def moved(offset: int) -> int:
            return offset + shifts[bisect_left(places, offset)]

        return [span._replace(start=moved(span.start), end=moved(span.end)) for span in spans]


CHARACTERS = Units(None, "")
_UTF16 = Units(_WIDE, "count an emoji as two characters (UTF-16)")
_OTHERS = (
    _UTF16,
    Units("\r\n", "count a CRLF as one character"),
    Units(_ODD.pattern, "count an emoji as two characters and a CRLF as one"),
)


def units_of(rows: Sequence[tuple[str, Sequence[GivenSpan]]], name: str, origin: Origin) -> Units:
    """Return the units of the offsets in `rows`, which are texts with their spans.

    Refuses the file `name` if no one way of counting fits it, or if it cannot be told which.
    """
    units = _by_misfits(rows, name)
    return _by_names_and_origin(rows, name, origin) if units is CHARACTERS else units


def _by_names_and_origin(
    rows: Sequence[tuple[str, Sequence[GivenSpan]]], name: str, origin: Origin
) -> Units:
    """Choose characters or UTF-16, by which gives spans that recur and by the file's origin.

    This is for Chinese and Japanese, which have no word ends to show a shift.
    """
    steady, shifted = set(), []
    for text, spans in rows:
        for span, moved in zip(spans, _UTF16.in_characters(spans, text), strict=True):
            readings = [text[given.start : given.end].strip() for given in (span, moved)]
            if span == moved:
                steady.add(readings[0])
            elif not _fits(text, moved, trimmed=True):
                if _fits(text, span, trimmed=True):
                    return CHARACTERS
            elif span.text is None and readings[0] != readings[1]:
                shifted.append(readings)
    if not shifted:
        return CHARACTERS
    lead = sum((utf16 in steady) - (plain in steady) for plain, utf16 in shifted)
    if lead < 0 or (origin == "other" and lead < 2):
        return CHARACTERS
    plain, utf16 = (repr(clipped(reading, 40)) for reading in shifted[0])
    if not lead and origin != "doccano":
        raise SelectiveError(
            f"{name} may be from doccano, whose offsets {_UTF16.words}. One span is {utf16} in "
            f"that way, and {plain} in characters. If the first is right, add "
            '"Comments": [] to a row, as newer doccano does. If the second is, rename `label` to '
            "`spans`."
        )
    fix = f" If it is {plain}, rename their column to `spans`." * (not lead)
    warn(f"The offsets in {name} {_UTF16.words}, so one span is read as {utf16}.{fix}")
    return _UTF16


def _by_misfits(rows: Sequence[tuple[str, Sequence[GivenSpan]]], name: str) -> Units:
    """Return characters, unless exactly one other way of counting mends all spans that misfit."""
    odd = [(text, spans) for text, spans in rows if _ODD.search(text)]
    given = [(text, span) for text, spans in odd for span in spans]
    if not (misfits := [pair for pair in given if not _fits(*pair, trimmed=True)]):
        return CHARACTERS
    left: dict[tuple[GivenSpan, ...], tuple[int, int, Units]] = {}
    for units in _OTHERS:
        moved = [(text, span) for text, spans in odd for span in units.in_characters(spans, text)]
        # A span that does not move, such as a word inside a hashtag, says nothing of the units.
        changes = [(new, old) for new, old in zip(moved, given, strict=True) if new != old]
        count = sum(not _fits(*new) for new, _ in changes)
        if mended := sum(_fits(*new) and not _fits(*old, trimmed=True) for new, old in changes):
            left.setdefault(tuple(span for _, span in moved), (count, mended, units))
    ranked = sorted(left.values(), key=lambda candidate: (candidate[0], -candidate[1]))
    if not ranked:
        return CHARACTERS
    count, mended, units = ranked[0]
    if not count and [candidate[:2] for candidate in ranked].count((0, mended)) == 1:
        warn(f"The offsets in {name} {units.words}. They are read in that way.")
        return units
    if mended > count and len(misfits) > 1:
        text, span = misfits[0]
        raise SelectiveError(
            f"Many offsets in {name} seem to {units.words}, but no one way of counting fits all "
            f"spans. {span.start}-{span.end} gives {clipped(text[span.start : span.end], 40)!r}. "
            "Export them in characters."
        )
    return CHARACTERS


def _fits(text: str, span: GivenSpan, *, trimmed: bool = False) -> bool:
    covered = text[span.start : span.end]
    if not 0 <= span.start < span.end <= len(text) or not covered.strip():
        return False
    if span.text is not None:
        return matches_its_quote(span, text)
    return (trimmed or covered == covered.strip()) and not _cuts_a_word(text, span)


def _cuts_a_word(text: str, span: GivenSpan | GoldSpan) -> bool:
    edges = (text[cut - 1 : cut + 1] for cut in (span.start, span.end) if 0 < cut < len(text))
    return any(edge.isalnum() and not UNSPACED.search(edge) for edge in edges)


def warn_of_cut_words(rows: Sequence[tuple[str, Sequence[GoldSpan]]], name: str) -> None:
    """Warn if over a tenth of the gold spans in the file `name` start or end inside a word.

    `rows` has each text with its spans.
    """
    spans = [(text, span) for text, row_spans in rows for span in row_spans]
    cut = [(text, span) for text, span in spans if _cuts_a_word(text, span)]
    if len(cut) > _MANY_CUT * len(spans):
        text, span = cut[0]
        warn(
            f"{name}: {len(cut)} of {len(spans)} gold spans cut through a word, such as "
            f"{clipped(text[span.start : span.end], 40)!r}, and a prediction seldom does. "
            "Offsets count characters from 0, and the end is exclusive."
        )
