"""Gives every mention of a name in a document the highest score that any mention has.

Scores only rise, and the mentions end up equal, so at any cut they are masked all or none.
"""

import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from spacy.vocab import Vocab

from ..core.characters import Kind, kind_of
from ..core.numeric import Array
from .compounds import camel_case_words, is_plain, runs_in, words_in

_PARTICLES = frozenset(
    "the an of and for in on at to der die das und von van het le la les de du des et "  # noqa: SIM905
    "el los las del il di da do dos".split()
)
"""Words that often open or join a name, and are none themselves. Some languages, such as
spaCy's `xx`, have no list of stop words."""
_SHORTEST_RARE = 5
"""With an initial, a shorter surname often spells an ordinary word, as Sam Hall does."""
_LONGEST_NUMBER = 3
"""Such as 12, 3rd and a4. A longer one may identify someone."""
_LONGEST_RUN = 3
"""Of the incidental words on one side of a name word, this many can be part of its name."""


def at_every_mention(words: Sequence[str], scores: Array, vocab: Vocab) -> Array:
    """Return the (words, labels) `scores` of one document, raised to each name's highest.

    A name word shares its score with the same word in any letter case. An incidental word, such
    as "of" or a hyphen, shares it only where it stands beside the same name word. So do the
    letters of an unspaced script, two at a time. A token that holds a name word, as an e-mail
    address does, gets its score too. `vocab` has the language's stop words.
    """
    folded = [_folded(word) for word in words]
    is_name = [
        _is_name_word(word, folded[n], words[n - 1] if n else "", vocab)
        for n, word in enumerate(words)
    ]
    names = np.flatnonzero(is_name)
    scores = scores.copy()
    spellings = _numbered([folded[n] for n in names])
    _level(scores, names[:, None], spellings)
    _raise_particles(scores, words, is_name)
    _raise_compounds(scores, words, is_name, vocab)
    _level(scores, names[:, None], spellings)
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


def _raise_particles(scores: Array, words: Sequence[str], is_name: Sequence[bool]) -> None:
    """Give the score of a surname such as Le or To to the same word at the start of a sentence.

    A particle that is followed by a capital, as in "Jabba The Hutt", is no surname.
    """
    places = [n for n, word in enumerate(words) if word.istitle() and word.lower() in _PARTICLES]
    surnames: dict[str, Array] = {}
    for n in places:
        if is_name[n] and not (n + 1 < len(words) and words[n + 1][0].isupper()):
            surnames[words[n]] = np.maximum(scores[n], surnames.get(words[n], 0))
    for n in places:
        scores[n] = np.maximum(scores[n], surnames.get(words[n], 0))


def _raise_compounds(
    scores: Array, words: Sequence[str], is_name: Sequence[bool], vocab: Vocab
) -> None:
    """Raise each token to the highest score of a name that it spells or holds.

    A score takes one step only. Otherwise a name would pass it to its e-mail address, and that
    through the domain to every other address.
    """
    held = {word: _spellings_in(word) for word in dict.fromkeys(words)}
    takers = [
        (n, spelling)
        for n, word in enumerate(words)
        if is_name[n] or not word.isalpha()
        for spelling in held[word]
    ]
    wanted = {spelling for _, spelling in takers}
    givers = [name for name in _names(words, is_name, vocab) if name[2] in wanted]
    if not givers:
        return
    firsts, lasts, given = zip(*givers, strict=True)
    positions, taken = zip(*takers, strict=True)
    numbers = _numbered([*given, *taken])
    highest = np.zeros((len(wanted), scores.shape[1]), scores.dtype)
    np.maximum.at(highest, numbers[: len(given)], np.minimum(scores[[*firsts]], scores[[*lasts]]))
    np.maximum.at(scores, [*positions], highest[numbers[len(given) :]])


def _spellings_in(token: str) -> set[str]:
    """Return the folded spellings of the names that would be readable in the token."""
    if is_plain(token):
        return {token.lower()}
    runs = runs_in(token)
    joined = ["".join(runs), *map("".join, pairwise(runs))]  # For O'Brien and acme.com.
    found = {*map(_folded, [*words_in(token), *camel_case_words(token), *joined])}
    return found if token.isalpha() else found | {f"@{spelling}" for spelling in found}


def _names(
    words: Sequence[str], is_name: Sequence[bool], vocab: Vocab
) -> Iterator[tuple[int, int, str]]:
    """Yield the first and last position of each name, with a folded spelling that it can have.

    A word inside a token is a name only if the document has it with a capital somewhere, which
    rules out "com" and "https". A spelling that starts with @ counts only in a token that has more
    than letters, such as an address or a path.
    """
    inner = {word: [] if is_plain(word) else words_in(word) for word in set(words)}
    spelled = {x for word, found in inner.items() for x in found or [word]}
    with_capital = {_folded(word) for word in spelled if word != word.lower()}
    whole = {word: _folded("".join(runs_in(word)) if inner[word] else word) for word in inner}
    for n, word in enumerate(words):
        if not is_name[n]:
            continue
        yield n, n, whole[word]
        for inside in inner[word]:
            folded = _folded(inside)
            if folded in with_capital and _is_name_word(inside, folded, "", vocab):
                yield n, n, folded
        if n and is_name[n - 1]:
            first, last = whole[words[n - 1]], whole[word]
            is_rare = (
                len(last) >= _SHORTEST_RARE and word[0].isupper() and words[n - 1][0].isupper()
            )
            logins = ("@" * (not is_rare) + x for x in (first[:1] + last, last + first[:1]))
            for spelling in (first + last, last + first, *logins):
                yield n - 1, n, spelling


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
