"""Tokens of spaCy's that hold a name and something else, and where they may be split."""

import re
from collections.abc import Collection
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Token

from ..core.characters import Kind, base_kinds, kinds_of, word_breaks
from ..core.numeric import Array
from .word_notes import word_offsets

_SEGMENTED = ("zh", "ja", "th")
"""The languages whose tokenizers in spaCy find such words themselves."""
_FULL_STOP = re.compile(r"(?<![\w.])\w{2,}(\.)[ \t]*$", re.MULTILINE)
"""At the end of a line, where the dot of "Ltd." may be the sentence's."""
_TOKEN_STATE = ("NORM", "ENT_IOB", "ENT_TYPE", "ENT_ID", "ENT_KB_ID", "SENT_START")
"""All that the tokens of a Doc that `can_split` may hold besides their text."""
_DOC_STATE = (
    *("cats", "user_data", "sentiment", "has_unknown_spaces", "noun_chunks_iterator"),
    *("user_hooks", "user_token_hooks", "user_span_hooks"),
)
_BEGINS, _GOES_ON, _NO_START = 3, 1, 2**64 - 1
"""How spaCy's arrays write an entity's first token, a later one, and `is_sent_start=False`."""


def fine_offsets(doc: Doc) -> Array:
    """Return the (n, 2) characters of the Doc's words, which are its tokens but for three cases.

    A tokenizer for another language makes one token of a whole clause in an unspaced script, so
    each of its letters is a word. So is an emoji or a line's full stop that was left on a token.
    """
    offsets, text = word_offsets(doc), doc.text
    cuts = np.array([found.start(1) for found in _FULL_STOP.finditer(text)], dtype=np.int64)
    if not text.isascii() and doc.lang_ not in _SEGMENTED:
        kinds = base_kinds(kinds_of(text))
        is_apart = np.isin(kinds, (Kind.UNSPACED, Kind.SYMBOL))
        is_edge = word_breaks(text)[1:] & (is_apart[1:] | is_apart[:-1])
        is_edge &= (kinds[1:] != Kind.SYMBOL) | (kinds[:-1] != Kind.SYMBOL)
        cuts = np.r_[cuts, np.flatnonzero(is_edge) + 1]
    cuts = np.setdiff1d(cuts, offsets)
    return np.asarray(np.sort(np.r_[offsets, np.c_[cuts, cuts]], axis=0))


def can_split(doc: Doc) -> bool:
    """Return True if no earlier component left anything that depends on the Doc's tokens."""
    is_annotated = any(map(doc.has_annotation, ("TAG", "POS", "DEP", "LEMMA", "MORPH")))
    return not (is_annotated or doc.tensor.size or any(map(len, doc.spans.values())))


def tokens_matter_after(nlp: Language, name: str) -> bool:
    """Return True if a component after `name` may expect the tokenizer's tokens, as rulers do."""
    names = nlp.component_names  # A ruler is disabled while its patterns go through the pipeline.
    later = names[names.index(name) + 1 :] if name in names else []
    factories = (nlp.get_pipe_meta(other).factory for other in later)
    return not all(factory.startswith(("selective_", "sentencizer")) for factory in factories)


def sets_sentences_before(nlp: Language, name: str) -> bool:
    """Return True if a component before `name` marks where sentences start."""
    earlier = takewhile(lambda other: other != name, nlp.pipe_names)
    return any("token.is_sent_start" in nlp.get_pipe_meta(other).assigns for other in earlier)


def split_tokens(doc: Doc, edges: Collection[int], *, has_sentences: bool = False) -> None:
    """Split the tokens of a Doc that `can_split`, so that none runs across one of these offsets.

    `has_sentences` says that its sentences are marked, which a Doc of one token cannot show.
    """
    pieces = [_pieces(token, edges) for token in doc]
    counts = np.array([*map(len, pieces)], dtype=np.int64)
    if counts.sum() == len(doc):
        return
    words = [word for parts in pieces for word in parts]
    columns = {name: np.repeat(doc.to_array(name), counts) for name in _TOKEN_STATE}
    is_first = np.isin(np.arange(len(words)), counts.cumsum() - counts)
    spaces = np.repeat(doc.to_array("SPACY"), counts).astype(bool) & np.roll(is_first, -1)
    columns["NORM"][np.repeat(counts > 1, counts)] = 0  # So each piece has that of its own text.
    columns["ENT_IOB"][~is_first & (columns["ENT_IOB"] == _BEGINS)] = _GOES_ON
    has_sentences = has_sentences or (len(doc) > 1 and doc.has_annotation("SENT_START"))
    columns["SENT_START"][~is_first] = _NO_START if has_sentences else 0
    _replace_tokens(doc, words, spaces.tolist())
    table: Any = np.column_stack([*columns.values()])
    doc.from_array([*columns], table)


def _pieces(token: Token, edges: Collection[int]) -> list[str]:
    text, start = token.text, token.idx
    cuts = [n for n in range(1, len(text)) if start + n in edges]
    return [text[a:b] for a, b in pairwise([0, *cuts, len(text)])]


def _replace_tokens(doc: Doc, words: list[str], spaces: list[bool]) -> None:
    """Give the Doc new tokens at once. spaCy's retokenizer walks the whole Doc for each split."""
    kept, groups, memory = {x: getattr(doc, x) for x in _DOC_STATE}, dict(doc.spans), doc.mem
    Doc.__init__(doc, doc.vocab, words, spaces)
    doc.mem.own_pyref(memory)  # A Token that someone still holds points into it.
    doc.spans.update(groups)
    for name, value in kept.items():
        setattr(doc, name, value)
