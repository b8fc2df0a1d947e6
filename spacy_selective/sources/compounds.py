"""The words inside a token such as an e-mail address, a file name or a piece of markup."""

import re
from functools import cache

from ..core.characters import Kind, kind_of

_ESCAPE = re.compile(r"\\[nrt]|%[0-9A-F]{2}")
"""A separator as logs and links spell it, whose last letter would join the word after it."""
_SHAPES = {Kind.LETTER: "a", Kind.DIGIT: "0", Kind.UNSPACED: "u", Kind.MARK: "m"}
_RUN = re.compile(r"[Aa0][Aa0m]*|u[um]*")
_LETTERS_OR_DIGITS = re.compile(r"[Aa][Aam]*|0+")
_CAMEL_CASE = re.compile(r"(?:Am*)?a[am]*|(?:Am*+(?!a))+")


def runs_in(token: str) -> list[str]:
    """Return the token's runs of letters and digits, in order: `ab12.pdf` has `ab12` and `pdf`."""
    return _found(_RUN, _ESCAPE.sub(" ", token))


def words_in(token: str) -> set[str]:
    """Return the token's runs, and the letters and the digits of each apart.

    A backslash may start an escape or end a folder's name, so both readings count.
    """
    readings = {token, _ESCAPE.sub(" ", token)}
    return {
        word
        for reading in readings
        for pattern in (_RUN, _LETTERS_OR_DIGITS)
        for word in _found(pattern, reading)
    }


def camel_case_words(token: str) -> list[str]:
    """Return the token's letters, split before each capital that starts a word, as in `AdaKing`."""
    return _found(_CAMEL_CASE, token)


def is_plain(token: str) -> bool:
    """Return True if the token is ASCII letters with no second word in them, as most are."""
    return token.isascii() and token.isalpha() and (token[1:].islower() or token.isupper())


def _found(pattern: re.Pattern[str], token: str) -> list[str]:
    """Match on the characters' kinds, since `re` knows neither marks nor letter case."""
    shape = "".join(map(_shape, token))
    return [token[match.start() : match.end()] for match in pattern.finditer(shape)]


@cache
def _shape(character: str) -> str:
    return "A" if character.isupper() else _SHAPES.get(kind_of(character), " ")
