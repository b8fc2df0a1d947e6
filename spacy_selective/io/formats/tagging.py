"""From words and their tags, in IOB1, IOB2, BILUO, BIOES, BMES or plain, to a text with spans."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

TAG = re.compile(r"O|[BILUESM][-_]\S.*")
CHUNKS = {"NP", "VP", "PP"}
"""The labels of syntactic chunks, which are tagged as entities are."""
UNSPACED = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff]")


def tag_spans(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield (first word, word after the last, label) for each span in a sequence of tags."""
    start, label, is_open = 0, "", False
    for index, tag in enumerate([*tags, "O"]):
        role, tag_label = (tag[0], tag[2:]) if TAG.fullmatch(tag) else ("I", tag)
        if not (is_open and role in "ILEM" and tag_label == label):
            if label:
                yield start, index, label
            start, label = index, tag_label
        is_open = role in "BIM"


def tagged_text(words: Sequence[str], tags: Sequence[str], text: str | None) -> dict[str, Any]:
    """Return the fields `text` and `spans` for a sentence's words and their tags.

    The given `text` is kept if it is these words with any spacing. Otherwise the words are joined.
    """
    starts = _places(words, text) if text else None
    if text is None or starts is None:
        text = _joined(words)
        starts = _places(words, text) or []
    spans = [
        {"start": starts[first], "end": starts[last - 1] + len(words[last - 1]), "label": label}
        for first, last, label in tag_spans(tags)
    ]
    return {"text": text, "spans": spans}


def _places(words: Sequence[str], text: str) -> list[int] | None:
    starts, end = [], 0
    for word in words:
        starts.append(start := text.find(word, end))
        if start < 0 or text[end:start].strip():
            return None
        end = start + len(word)
    return None if text[end:].strip() else starts


def _joined(words: Sequence[str]) -> str:
    """Join words with spaces, but Chinese, Japanese and Thai without.

    In those, only two whole words of another script get a space between them.
    """
    unspaced = [bool(UNSPACED.match(word)) for word in words]
    spaced = sum(
        word.isalpha() and not is_unspaced
        for word, is_unspaced in zip(words, unspaced, strict=True)
    )
    if not any(unspaced) or (sum(unspaced) < spaced and max(map(len, words)) > 1):
        return " ".join(words)
    is_word = [
        len(word) > 1 and not is_unspaced for word, is_unspaced in zip(words, unspaced, strict=True)
    ]
    gaps = ["", *(" " * (left and right) for left, right in pairwise(is_word))]
    return "".join(gap + word for gap, word in zip(gaps, words, strict=True))
