"""Tokens of spaCy's that hold a name and something else, and where they may be split."""

import re
from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup, Token

from ..core.characters import Kind, base_kinds, kinds_of, word_breaks
from ..core.numeric import Array
from ..model.container import replace_tokens
from .word_notes import word_offsets

_SEGMENTED = ("zh", "ja", "th")
"""The languages whose tokenizers in spaCy find such words themselves."""
_FULL_STOP = re.compile(r"(?<![\w.])\w{2,}(\.)[ \t]*$", re.MULTILINE)
"""At the end of a line, where the dot of "Ltd." may be the sentence's."""
_TOKEN_STATE = ("NORM", "ENT_IOB", "ENT_TYPE", "ENT_ID", "ENT_KB_ID", "SENT_START")
"""All that the tokens of a Doc that `can_split` may hold besides their text."""
_INSIDE, _NO_START = 1, 2**64 - 1
"""How spaCy's arrays write the tag I, and `is_sent_start=False`."""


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
    extensions = [v for k, v in doc.user_data.items() if isinstance(k, tuple) and k[:1] == ("._.",)]
    return not (is_annotated or doc.tensor.size or _holds_tokens([doc.spans.data, extensions]))


def _holds_tokens(value: object, depth: int = 5) -> bool:
    """Return True if `value` is a Token or a Span, or has one in its lists or dicts."""
    items = [*value.values()] if isinstance(value, dict) else value
    if depth and isinstance(items, list | tuple | set | SpanGroup):
        return any(_holds_tokens(item, depth - 1) for item in items)
    return isinstance(value, Token | Span)


def tokens_matter_after(nlp: Language, name: str) -> bool:
    """Return True if a component after `name` may expect the tokenizer's tokens, as rulers do."""
    names = nlp.component_names  # A ruler is disabled while its patterns go through the pipeline.
    later = names[names.index(name) + 1 :] if name in names else []
    factories = (nlp.get_pipe_meta(other).factory for other in later)
    return not all(factory.startswith(("selective_", "sentencizer")) for factory in factories)


def sentences_are_final(nlp: Language, name: str) -> bool:
    """Return True if a component before `name` marks sentences, and none after it does."""
    names = nlp.component_names
    marking = [x for x in nlp.pipe_names if "token.is_sent_start" in nlp.get_pipe_meta(x).assigns]
    return bool(marking) and name in names[names.index(marking[-1]) :]


def split_tokens(doc: Doc, edges: Collection[int], *, has_sentences: bool = False) -> None:
    """Split the tokens of a Doc that `can_split`, so that none runs across one of these offsets.

    A Doc of one token cannot show whether its sentences were marked, so `has_sentences` says that.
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
    columns["ENT_IOB"][~is_first & (columns["ENT_TYPE"] != 0)] = _INSIDE
    has_sentences = has_sentences if len(doc) == 1 else doc.has_annotation("SENT_START")
    columns["SENT_START"][~is_first] = _NO_START if has_sentences else 0
    replace_tokens(doc, words, spaces.tolist())
    table: Any = np.column_stack([*columns.values()])
    doc.from_array([*columns], table)


def _pieces(token: Token, edges: Collection[int]) -> list[str]:
    text, start = token.text, token.idx
    cuts = [n for n in range(1, len(text)) if start + n in edges]
    return [text[a:b] for a, b in pairwise([0, *cuts, len(text)])]
