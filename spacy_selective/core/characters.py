"""The kinds of characters that decide where a word ends, whatever the tokenizer."""

import unicodedata
from enum import IntEnum
from functools import cache

import numpy as np

from .numeric import Array

_UNSPACED = (
    *("CJK UNIFIED", "CJK COMPATIBILITY", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA"),
    *("HALFWIDTH KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR"),
)
"""How Unicode's names begin for the letters of scripts that put no space between words."""
_SYMBOLS = ("So", "Sk", "Sm", "Sc", "Me", "Co", "Cn")
"""Cn, unassigned, has the emoji that are newer than this Python."""
_EMOJI_STYLES = "\ufe0e\ufe0f"
_ZERO_WIDTH_SPACE = "\u200b"


class Kind(IntEnum):
    """What a character is to the word around it."""

    SPACE = 0
    LETTER = 1
    DIGIT = 2
    UNSPACED = 3
    """A letter of a script such as Chinese, Japanese or Thai."""
    MARK = 4
    """It belongs to the character before it, as a decomposed accent or a soft hyphen does."""
    SYMBOL = 5
    """An emoji, or another symbol beyond ASCII."""
    PUNCTUATION = 6


@cache
def kind_of(character: str) -> Kind:
    """Return the kind of one character."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character.isspace() or character == _ZERO_WIDTH_SPACE:
        return Kind.SPACE
    if character in _EMOJI_STYLES or (category in _SYMBOLS and not character.isascii()):
        return Kind.SYMBOL
    if category in ("Mn", "Mc", "Cf") or name.startswith(("HANGUL JUNGSEONG", "HANGUL JONGSEONG")):
        return Kind.MARK
    if character.isalpha():
        return Kind.UNSPACED if name.startswith(_UNSPACED) else Kind.LETTER
    return Kind.DIGIT if character.isalnum() else Kind.PUNCTUATION


def kinds_of(text: str) -> Array:
    """Return the `Kind` of each character of `text`, as an array of integers."""
    return np.fromiter(map(kind_of, text), np.int8, len(text))


def base_kinds(kinds: Array) -> Array:
    """Return `kinds` with each mark given the kind of the character that it belongs to."""
    positions = np.where(kinds == Kind.MARK, 0, np.arange(len(kinds)))
    return np.asarray(kinds[np.maximum.accumulate(positions)])


def word_breaks(text: str) -> Array:
    """Return, for each character of `text`, whether a word may start there.

    A word is a run of letters and digits with their marks, or any other single character.
    """
    kinds = kinds_of(text)
    in_run = np.isin(base_kinds(kinds), (Kind.LETTER, Kind.DIGIT))
    is_break = kinds != Kind.MARK
    is_break[1:] &= ~(in_run[1:] & in_run[:-1])
    is_break[1:] |= kinds[:-1] == Kind.SPACE
    return np.asarray(is_break)
