"""The component that adds e-mail addresses and phone numbers to `doc.ents`, for a mask to hide.

It searches the text and not the tokens, since a tokenizer cuts both in ways that rules for tokens
cannot foresee. It would rather take a date for a phone number than miss one.
"""

import re
from collections.abc import Iterator

from spacy.tokens import Doc, Span

_WRAP = r"(?:\r?\n[ \t>]*+)"
"""A line break, with any indent and the marks of a quoted mail."""
_PART = r"""[^\s<>()\[\]{},;:"|*`\u3001\u3002\uff08\uff09\uff0c\uff1a\uff1b]"""
"""All that does not end an address, so that any script will do. The escapes are CJK punctuation."""
_RUN = re.compile(rf'(?:{_PART}|"(?=@)|(?<=\w[@_-]){_WRAP}(?=\w))++')
_HOST = re.compile(
    r"(?<=.)(?:[@\uff20]|%40)[^@\uff20%.\uff0e]++[.\uff0e]\w|(?<=[A-Za-z0-9])@[A-Za-z]{2}"
)
_GAP = rf"(?:{_WRAP}|&nbsp;|%20|[_\u30fc]|(?<!\s)\+|[^\w+,:;|%$<>=\u3001\u3002\uff0c])"
"""All that may part the digits of one number. Japanese often has a long-vowel mark for a dash."""
_EXTENSION = r"(?i:[\s,(-]{0,3}(?:x|extn?|extension)[\s.:#]{0,3}\d{1,6}+(?!-?\d))"
_PHONE = re.compile(rf"[+(\[]{{0,2}}\d(?:{_GAP}{{0,12}}+\d){{6,}}+{_EXTENSION}?")
_BETWEEN = re.compile(r"[\n\t]|\s[-/]\s|\.\s")
"""What parts two numbers of a list, though it can also lie inside one."""


def _addresses(text: str) -> Iterator[tuple[int, int]]:
    for run in _RUN.finditer(text) if _HOST.search(text) else ():
        if _HOST.search(run[0]):
            yield run.start(), run.start() + len(run[0].rstrip(".!?'"))


def _numbers(text: str) -> Iterator[tuple[int, int]]:
    """Yield each run of digits, cut in two wherever both sides are whole numbers."""
    for run in _PHONE.finditer(text):
        start, end = run.span()
        gaps = [gap.start() for gap in _BETWEEN.finditer(text, start, end)]
        for gap, stop in zip(gaps, [*gaps[1:], end], strict=False):
            after = _PHONE.search(text, gap, stop)
            before = after and _PHONE.match(text, start, gap)
            if after and before and not any(map(str.isdigit, text[before.end() : after.start()])):
                yield start, before.end()
                start = after.start()
        yield start, end


def add_contacts(doc: Doc) -> Doc:
    """Add each address and number to `doc.ents`, as the whole tokens that it touches.

    The rest of such a token is often a name or a PIN, so it is not split off. Entities that overlap
    become one, with the contact's label, so that no part of either is lost.
    """
    text = doc.text
    places = [*((*x, "EMAIL") for x in _addresses(text)), *((*x, "PHONE") for x in _numbers(text))]
    found = [span for x in places if (span := doc.char_span(*x, alignment_mode="expand"))]
    if not found:
        return doc
    joined: list[Span] = []
    for span in sorted([*found, *doc.ents], key=lambda span: span.start):
        if joined and span.start < joined[-1].end:
            last = joined.pop()
            label = last.label_ if last.label_ in ("EMAIL", "PHONE") else span.label_
            span = Span(doc, last.start, max(last.end, span.end), label)
        joined.append(span)
    doc.set_ents(joined, default="unmodified")
    return doc
