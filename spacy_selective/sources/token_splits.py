"""Tokens of spaCy's that hold a name and something else, and where they may be split."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ..core.characters import Kind, base_kinds, kinds_of, word_breaks
from ..core.numeric import Array
from .word_notes import word_offsets

_SEGMENTED = ("zh", "ja", "th")
"""The languages whose tokenizers in spaCy find such words themselves."""
_FULL_STOP = re.compile(r"(?<![\w.])\w{2,}(\.)[ \t]*$", re.MULTILINE)
"""At the end of a line, where the dot of "Ltd." may be the sentence's."""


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


def split_tokens(doc: Doc, edges: Collection[int]) -> None:
    """Split the Doc's tokens so that none runs across one of these character offsets."""
    cuts = {
        token: inner
        for token in doc
        if (inner := [n for n in range(1, len(token)) if token.idx + n in edges])
    }
    if not cuts:
        return
    # The retokenizer derives sentences from the parse, and there is none.
    sentence_starts = {token.idx: token.is_sent_start for token in doc}
    rest = False if doc.has_annotation("SENT_START") and len(doc) > 1 else None
    with doc.retokenize() as retokenizer:
        for token, inner in cuts.items():
            texts = [token.text[a:b] for a, b in zip([0, *inner], [*inner, None], strict=True)]
            # Without these, a new token has the ids of the one that stood in its place.
            ids: Any = {"ENT_ID": [token.ent_id], "ENT_KB_ID": [token.ent_kb_id]}
            attrs = {name: value * len(texts) for name, value in ids.items()}
            retokenizer.split(token, texts, [(token, n) for n in range(len(texts))], attrs)
    flags = {True: 1, False: -1, None: 0}
    starts = [flags[sentence_starts.get(token.idx, rest)] for token in doc]
    column: Any = np.array(starts, np.int64).astype(np.uint64)  # spaCy stores -1 unsigned.
    doc.from_array(["SENT_START"], column)
