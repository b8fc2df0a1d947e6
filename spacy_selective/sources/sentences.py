"""Cut a text into sentences, so that a mask reads a sentence alike alone and in a document.

Stored masks depend on these rules.
"""

import re

import numpy as np
from spacy.tokens import Doc

from ..core.numeric import Array

_GAP = re.compile(r"\s+|(?<=[\u3002\uff01\uff1f])(?![\u3002\uff01\uff1f\u300d\u300f])")
_ENDS = ".!?\u2026\u3002\uff01\uff1f\u061f\u0964"
_CLOSERS = "\"')]*\u2019\u201d\u00bb"
_WRAPPED = 50
"""A line of this many characters that stops inside a sentence was wrapped, and goes on."""


def sentence_offsets(doc: Doc) -> Array:
    """Return the (n, 2) characters of the Doc's sentences, without the white space between them.

    Only the text and its tokens count, and not `doc.sents`, which depends on the other components.
    """
    text = doc.text
    abbreviations = {t.idx + len(t) for t in doc if t.text[-1] == "." and t.text[0].isalpha()}
    edges, line_start = [0], 0
    for gap in _GAP.finditer(text):
        start, end = gap.span()
        before = text[max(start - 8, 0) : start].rstrip(_CLOSERS)
        is_end = before.endswith(tuple(_ENDS)) and start not in abbreviations
        if breaks := len(f"{gap[0]}.".splitlines()) - 1:
            is_end |= (
                breaks > 1 or start - line_start < _WRAPPED or not text[end : end + 1].isalnum()
            )
            line_start = end
        if is_end or not start or end == len(text):
            edges += [start, end]
    offsets = np.array([*edges, len(text)], dtype=np.int64).reshape(-1, 2)
    return np.asarray(offsets[offsets[:, 0] < offsets[:, 1]])
