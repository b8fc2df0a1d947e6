"""The component that adds e-mail addresses and phone numbers to `doc.ents`, for a mask to hide.

It searches the text and not the tokens, since a tokenizer cuts both in ways that rules for tokens
cannot foresee. It would rather take a date for a phone number than miss one.
"""

import re

from spacy.tokens import Doc, Span

_LOCAL = r"""[^\s<>()\[\]{},;:"|*`@]"""
_GAP = r"[\s().·/\-\u2010-\u2015\u2212\u00ad\u200b\u2060]"
_PATTERNS = {
    # The look-behind makes a long word be tried once, and not from each of its letters.
    "EMAIL": re.compile(
        rf"(?<!{_LOCAL}){_LOCAL}++@[\w\u0300-\u036f-]++(?:\.[\w\u0300-\u036f-]++)+"
    ),
    "PHONE": re.compile(rf"[+(]{{0,2}}\d(?:{_GAP}{{0,4}}+\d){{6,}}+(?i:,? ?(?:x|ext\.?) ?\d++)?"),
}


def add_contacts(doc: Doc) -> Doc:
    """Add each address and number to `doc.ents`, as the whole tokens that it touches.

    Entities that overlap become one, with the contact's label, so that no part of either is lost.
    """
    text = doc.text
    found = [
        span
        for label, pattern in _PATTERNS.items()
        for match in pattern.finditer(text)
        if (span := doc.char_span(*match.span(), label, alignment_mode="expand"))
    ]
    if not found:
        return doc
    joined: list[Span] = []
    for span in sorted([*found, *doc.ents], key=lambda span: span.start):
        if joined and span.start < joined[-1].end:
            last = joined.pop()
            label = last.label_ if last.label_ in _PATTERNS else span.label_
            span = Span(doc, last.start, max(last.end, span.end), label)
        joined.append(span)
    doc.set_ents(joined, default="unmodified")
    return doc
