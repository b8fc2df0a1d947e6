"""From words and their tags, in IOB1, IOB2, BILUO, BIOES, BMES or plain, to a text with spans."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

TAG = re.compile(r"O|[BILUESM][-_]\S.*")
_OTHER_TAG = re.compile(r"([bi])-(.+)|(.+)[-_]([BI])")
CHUNKS = {"NP", "VP", "PP"}
"""The labels of syntactic chunks, which are tagged as entities are."""
UNSPACED = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff]")


def _usual_form(tag: str) -> str:
    """Return a tag as `B-PER`, if it is written `b-PER` or `PER-B`, or is a `B` with no type."""
    if tag in ("B", "I", "E", "S", "L", "U"):
        return f"{tag}-ENTITY"
    found = None if TAG.fullmatch(tag) else _OTHER_TAG.fullmatch(tag)
    return f"{(found[1] or found[4]).upper()}-{found[2] or found[3]}" if found else tag


def have_prefixes(tags: Iterable[str]) -> bool | None:
    """Return True for tags like B-PER, False for plain ones, and None if all are O or empty.

    A plain tag may look as if it had a prefix, as E-MAIL and U-BAHN do.
    """
    marks = [_usual_form(tag) for tag in tags if tag not in ("", "O")]
    parts = {(tag[0], tag[2:]) for tag in marks if TAG.fullmatch(tag)}
    opened = {label for role, label in parts if role in "BIUS"}
    count = sum(bool(TAG.fullmatch(tag)) and tag[2:] in opened for tag in marks)
    goes_on = any(("B", label) in parts for role, label in parts if role in "ILEM")
    return goes_on or 2 * count >= len(marks) if marks else None


def prefixed(tags: Sequence[str], has_prefixes: bool | None) -> list[str]:
    """Return a sentence's tags in the form B-PER, with an I- before each plain one.

    `has_prefixes` is what the file's first rows show. With None, this sentence decides.
    """
    has_prefixes = have_prefixes(tags) if has_prefixes is None else has_prefixes
    return [_usual_form(tag) if has_prefixes or tag in ("", "O") else f"I-{tag}" for tag in tags]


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
