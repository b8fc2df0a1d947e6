"""Gives every mention of a name in a document the highest score that any mention has.

Scores only rise, and the mentions end up equal, so at any cut they are masked all or none.
"""

import unicodedata
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from spacy.vocab import Vocab

from ..core.characters import Kind, kind_of
from ..core.numeric import Array

_PARTICLES = frozenset(
    "the an of and for in on at to der die das und von van het le la les de du des et "  # noqa: SIM905
    "el los las del il di da do dos".split()
)
"""Words that often open or join a name, and are none themselves. Some languages, such as
spaCy's `xx`, have no list of stop words."""
_LONGEST_NUMBER = 3
"""Such as 12, 3rd and a4. A longer one may identify someone."""
_LONGEST_RUN = 3
"""Of the incidental words on one side of a name word, this many can be part of its name."""


def at_every_mention(words: Sequence[str], scores: Array, vocab: Vocab) -> Array:
    """Return the (words, labels) `scores` of one document, raised to each name's highest.

    A name word shares its score with the same word in any letter case. An incidental word, such
    as "of" or a hyphen, shares it only where it stands beside the same name word. So do the
    letters of an unspaced script, two at a time. `vocab` has the language's stop words.
    """
    folded = [_folded(word) for word in words]
    is_name = [
        _is_name_word(word, folded[n], words[n - 1] if n else "", vocab)
        for n, word in enumerate(words)
    ]
    names = np.flatnonzero(is_name)
    scores = scores.copy()
    _level(scores, names[:, None], _numbered([folded[n] for n in names]))
    phrases = [*_phrases(folded, is_name)]
    # A word between two names is in a phrase with each, and may pass a score from one to the other.
    while any([_level(scores, positions, groups) for positions, groups in phrases]):  # noqa: C419
        pass
    return scores


def _folded(word: str) -> str:
    """Return the spelling that mentions share: no case, accents or invisible characters."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold().replace("\u0131", "i"))
    return "".join(
        letter
        for letter in letters
        if not ("\u0300" <= letter <= "\u036f" or unicodedata.category(letter) == "Cf")
    )


def _is_name_word(word: str, folded: str, previous: str, vocab: Vocab) -> bool:
    """Return True if the word could name something by itself, as "Will" can and "will" cannot."""
    if sum(map(str.isalnum, word)) < 2 or folded in ("'ll", "'ve", "'re"):
        return False
    if len(word) <= _LONGEST_NUMBER and word == word.lower() and any(map(str.isdigit, word)):
        return False
    if folded in _PARTICLES:  # Inside a sentence, its capital makes "Le" a surname.
        return word.istitle() and previous[-1:].isalnum()
    return word != word.lower() or not vocab[word].is_stop


def _phrases(folded: Sequence[str], is_name: Sequence[bool]) -> Iterator[tuple[Array, Array]]:
    """Yield, for each length, the (n, length) positions of phrases and a number for each text.

    A phrase has a name word in at least one of its mentions, or is two unspaced letters.
    """
    names = np.array(is_name, dtype=bool)
    is_unspaced = np.array([bool(w) and kind_of(w[0]) == Kind.UNSPACED for w in folded], bool)
    for length in range(2, _LONGEST_RUN + 2):
        groups = _numbered([*zip(*(folded[n:] for n in range(length)), strict=False)])
        positions = np.arange(len(groups))[:, None] + np.arange(length)
        has_name = names[positions].any(axis=1)
        if length == 2:
            has_name |= is_unspaced[positions].all(axis=1)
        is_repeated = np.bincount(groups)[groups] > 1
        kept = is_repeated & (np.bincount(groups, has_name)[groups] > 0)
        if kept.any():
            yield positions[kept], np.unique(groups[kept], return_inverse=True)[1]


def _numbered(keys: Sequence[Hashable]) -> Array:
    """Return a number below `len(keys)` for each key, the same for equal keys."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def _level(scores: Array, positions: Array, groups: Array) -> bool:
    """Raise each phrase's words to the highest cut that masks a whole phrase of its group.

    Returns True if any score rose.
    """
    lowest = scores[positions].min(axis=1)
    highest = np.zeros_like(lowest)
    np.maximum.at(highest, groups, lowest)
    for column in positions.T:
        scores[column] = np.maximum(scores[column], highest[groups])
    return bool((highest[groups] > lowest).any())
