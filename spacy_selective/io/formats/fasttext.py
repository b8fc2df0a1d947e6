"""fastText's training files: a text a line, with `__label__x` before it or after."""

import re
from collections.abc import Iterator

from .files import BadRow, File, Row, undecoded

_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
_COMMENTS = re.compile(r"(?<!\S)__comment__.*")
"""doccano appends its annotators' comments, which may give the label away."""


def looks_like_fasttext(file: File) -> bool:
    """Return True if the first line of `file` starts or ends with a `__label__x`."""
    words = file.opening.partition("\n")[0].split()
    return any(_LABEL.match(word) for word in words[:1] + words[-1:])


def read_fasttext(file: File) -> Iterator[Row | BadRow]:
    """Yield a row with `text` and `label` for each line of `file` that is not empty."""
    for number, line in file.lines():
        if line.strip():
            labels = _LABEL.findall(line)
            fields = {"text": _COMMENTS.sub("", _LABEL.sub("", line)).strip()}
            label = labels[0] if len(labels) == 1 else labels
            yield undecoded(number, line) or Row(number, {**fields, "label": label})
