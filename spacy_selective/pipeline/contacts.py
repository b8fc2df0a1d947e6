"""The component that adds e-mail addresses and phone numbers to `doc.ents`, for a mask to hide.

It searches the text and not the tokens, since a tokenizer cuts both in ways that rules for tokens
cannot foresee. It would rather take a date for a phone number than miss one.
"""

import re
from collections.abc import Iterator

from spacy.tokens import Doc, Span

_PART = r"""[^\s<>()\[\]{},;:"|*`\u3001\u3002\uff08\uff09\uff0c\uff1a\uff1b]"""
"""All that does not end an address, so that any script will do. The escapes are CJK punctuation."""
_RUN = re.compile(rf'(?:{_PART}|"(?=@))++')
_HOST = re.compile(r"(?<=.)[@\uff20][^@\uff20.\uff0e]++[.\uff0e]\w")
_GAP = r"(?:&nbsp;|\u30fc|[^\w,:;|%$<>=\u3001\u3002\uff0c])"
"""All that may part the digits of one number. Japanese often has a long-vowel mark for a dash."""
_EXTENSION = r"(?i:[\s,(]{0,3}(?:x|ext|extension)[\s.:]{0,2}\d{1,6}+(?!-?\d))"
_PHONE = re.compile(rf"[+(\[]{{0,2}}\d(?:{_GAP}{{0,12}}+\d){{6,}}+{_EXTENSION}?")


def _contacts(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and label of each address and number in `text`."""
    for run in _RUN.finditer(text) if _HOST.search(text) else ():
        if _HOST.search(run[0]):
            yield run.start(), run.start() + len(run[0].rstrip(".!?'")), "EMAIL"
    for number in _PHONE.finditer(text):
        yield *number.span(), "PHONE"


def add_contacts(doc: Doc) -> Doc:
    """Add each address and number to `doc.ents`, as the whole tokens that it touches.

    Entities that overlap become one, with the contact's label, so that no part of either is lost.
    """
    places = _contacts(doc.text)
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
