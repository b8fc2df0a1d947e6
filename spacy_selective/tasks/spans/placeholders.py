"""Replace what a mask hides with placeholders such as [PERSON_1], which are numbered by name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, groupby
from typing import NamedTuple

LINE_BREAK = re.compile(r"(?<!\s)\s*?[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]\s*")
"""A run of white space in which a line ends. No mask hides that."""
NO_LABEL = "MASKED"
"""Stands for masked words that are in no span, and are no mention of a name that is."""
_PEOPLE = ("PER", "PERS", "PERSON")
"""Only a person goes by a part of the name. York is not New York."""
_LONGEST_NAME = 8
"""A mention outside the spans is looked for in at most this many words."""
_WORD = re.compile(r"\S+")
_ENDING = re.compile(r"['\u2019]s\W{0,8}$")
_ADDRESS = re.compile(r"\W*+(\w[^@]*+@\w++(?:[.-]\w++)++)\W*+")
_NUMBERED = re.compile(r"\b\w+_\d+")

Spelling = tuple[str, ...]
"""The words of a mention, without case, accents, punctuation or a possessive ending."""


class Labelled(NamedTuple):
    """A stretch of a text, in characters, and its label."""

    start: int
    end: int
    label: str


class _Name(NamedTuple):
    """What all mentions with one placeholder have in common."""

    label: str
    spelling: Spelling


class _Mention(NamedTuple):
    start: int
    end: int
    name: _Name | None
    """None for punctuation or an 's beside a name, which is left out with no placeholder."""


def with_placeholders(text: str, mask: Sequence[Sequence[int]], spans: Iterable[Labelled]) -> str:
    """Return `text` with placeholders for the ordered (start, end) stretches of `mask`.

    Those of `spans` that are wholly masked give the labels. Mentions of one name share a number,
    and no number is used that `text` already has in a placeholder. Line breaks stay.
    """
    spans = _masked_spans(text, mask, spans)
    mentions = [*_mentions(text, mask, spans, _names(text, spans))]
    placeholders = _numbered((x.name for x in mentions if x.name), text)
    parts, done = [], 0
    for start, end, name in mentions:
        parts += [text[done:start], placeholders[name] if name else ""]
        parts += LINE_BREAK.findall(text[start:end])
        done = end
    return "".join([*parts, text[done:]])


def _spelling(words: str) -> Spelling:
    found = tuple(map(_word_spelling, words.split()))
    joined = "".join(found)
    return (joined,) if joined.isdigit() else found  # A number can be spaced in many ways.


def _word_spelling(word: str) -> str:
    if address := _ADDRESS.fullmatch(word):  # There, a dot or a hyphen makes another mailbox.
        return address[1].casefold()
    # Accents are marks, and so are the vowels of Indic scripts, which have to stay.
    return "".join(
        letter
        for letter in _ENDING.sub("", unicodedata.normalize("NFKD", word.casefold()))
        if unicodedata.category(letter)[0] in "LMN" and not "\u0300" <= letter <= "\u036f"
    )


def _masked_spans(
    text: str, mask: Sequence[Sequence[int]], spans: Iterable[Labelled]
) -> list[Labelled]:
    """Return, in order, the wholly masked `spans`. Of two that overlap, the longer is kept."""
    is_free, kept = bytearray(len(text)), []
    for start, end in mask:
        is_free[start:end] = b"\1" * len(text[start:end])
    for start, end, label in sorted(spans, key=lambda span: (span[0] - span[1], span[0], span[2])):
        words = text[start:end]
        start, end = start + len(words) - len(words.lstrip()), start + len(words.rstrip())
        if start < end and 0 not in is_free[start:end]:
            is_free[start:end] = bytes(end - start)
            kept.append(Labelled(start, end, re.sub(r"\W+", "_", label.upper()) or NO_LABEL))
    return sorted(kept)


def _names(text: str, spans: Sequence[Labelled]) -> dict[Spelling, _Name]:
    """Return the name that each spelling stands for, with the label that most of its spans have.

    The start or end of one person's name stands for that person. If several people share it, it is
    a name of its own.
    """
    votes = defaultdict[Spelling, Counter[str]](Counter)
    for start, end, label in spans:
        votes[_spelling(text[start:end])][label] += 1
    names = {words: _Name(labels.most_common(1)[0][0], words) for words, labels in votes.items()}
    people = {words: name for words, name in names.items() if name.label in _PEOPLE}
    holders = defaultdict[Spelling, set[_Name]](set)
    for words in sorted(people, key=len, reverse=True):
        if words not in holders and len(words) <= _LONGEST_NAME:
            for size in range(1, len(words)):
                holders[words[:size]].add(people[words])
                holders[words[-size:]].add(people[words])
    for words, (first, *others) in holders.items():
        if any(words) and (words in people or words not in names):
            label = min(holder.label for holder in (first, *others))
            names[words] = _Name(label, words) if others else first
    return names


def _mentions(
    text: str,
    mask: Sequence[Sequence[int]],
    spans: Sequence[Labelled],
    names: Mapping[Spelling, _Name],
) -> Iterator[_Mention]:
    """Yield mentions in order, which cover all of `mask` but the white space between them."""
    waiting = list(reversed(spans))
    for start, end in mask:
        found, done = list[_Mention](), start
        while waiting and waiting[-1].start < end:
            span = waiting.pop()
            found += _outside_spans(text, done, span.start, names)
            name = names[_spelling(text[span.start : span.end])]
            found.append(_Mention(span.start, span.end, name))
            done = span.end
        found += _outside_spans(text, done, end, names)
        if found and not any(mention.name for mention in found):  # Or nothing would show a gap.
            found[0] = found[0]._replace(name=_Name(NO_LABEL, (text[start:end],)))
        yield from found


def _outside_spans(
    text: str, start: int, end: int, names: Mapping[Spelling, _Name]
) -> Iterator[_Mention]:
    """Yield the known names in this stretch, and each run of other words within a line."""
    words = list(_WORD.finditer(text, start, end))
    for line in _lines(text, words):
        spellings = tuple(_word_spelling(word[0]) for word in line)
        for is_known, run in groupby(_longest_names(spellings, names), lambda x: bool(x[2])):
            found = list(run)
            if not is_known:
                unknown = tuple(filter(None, spellings[found[0][0] : found[-1][1]]))
                found = [(found[0][0], found[-1][1], _Name(NO_LABEL, unknown) if unknown else None)]
            for first, stop, name in found:
                yield _Mention(line[first].start(), line[stop - 1].end(), name)


def _lines(text: str, words: Sequence[re.Match[str]]) -> list[list[re.Match[str]]]:
    lines: list[list[re.Match[str]]] = []
    for word in words:
        if not lines or LINE_BREAK.search(text, lines[-1][-1].end(), word.start()):
            lines.append([])
        lines[-1].append(word)
    return lines


def _longest_names(
    words: Spelling, names: Mapping[Spelling, _Name]
) -> Iterator[tuple[int, int, _Name | None]]:
    """Yield the start and stop of each name in `words` with that name, and of each other word."""
    first = 0
    while first < len(words):
        stops = range(min(first + _LONGEST_NAME, len(words)), first, -1)
        stop = next((stop for stop in stops if words[first:stop] in names), first + 1)
        yield first, stop, names.get(words[first:stop])
        first = stop


def _numbered(names: Iterable[_Name], text: str) -> dict[_Name, str]:
    """Return the placeholder of each name, numbered within its label by first mention."""
    taken = {found.upper() for found in _NUMBERED.findall(text)}
    numbers = defaultdict[str, Iterator[int]](lambda: count(1))
    placeholders = {}
    for name in dict.fromkeys(names):
        numbered = (f"{name.label}_{number}" for number in numbers[name.label])
        placeholders[name] = f"[{next(x for x in numbered if x not in taken)}]"
    return placeholders
