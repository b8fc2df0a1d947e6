"""Prepare a text for a token classifier's tokenizer, and map offsets back to the user's text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.characters import Kind, base_kinds, kinds_of
from ..core.numeric import Array


@dataclass(frozen=True)
class TaggerText:
    """A text in the form that a tokenizer reads best."""

    text: str
    sources: Array
    """The start and end in the user's text of each character of `text`, as (characters, 2)."""

    @classmethod
    def of(cls, text: str) -> "TaggerText":
        """Return `text` with its accents composed, and a space between a letter and an emoji.

        WordPiece reads a whole word as unknown if it lacks one of its characters, which hides the
        name in it. Letters of an unspaced script are set apart from others for the same reason.
        """
        starts = np.arange(len(text))
        if text.isascii():
            return cls(text, np.c_[starts, starts + 1])
        kinds = kinds_of(text)
        edges = np.unique(np.r_[0, starts[kinds != Kind.MARK], len(text)])
        clusters = [
            " " if text[start:end] == "\u200b" else unicodedata.normalize("NFC", text[start:end])
            for start, end in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
        ]
        sources = np.repeat(np.c_[edges[:-1], edges[1:]], [*map(len, clusters)], axis=0)
        composed = cls("".join(clusters), sources)
        kinds = base_kinds(kinds_of(composed.text))
        is_letter, is_foreign = kinds == Kind.LETTER, np.isin(kinds, (Kind.SYMBOL, Kind.UNSPACED))
        touches = (is_letter[:-1] & is_foreign[1:]) | (is_foreign[:-1] & is_letter[1:])
        return composed.with_spaces((np.flatnonzero(touches) + 1).tolist())

    def with_spaces(self, positions: Sequence[int]) -> "TaggerText":
        """Return a copy with a space before the character at each of these ascending positions."""
        ranges = zip([0, *positions], [*positions, len(self.text)], strict=True)
        text, places = " ".join(self.text[a:b] for a, b in ranges), np.array(positions, np.int64)
        empty = self.sources[places][:, [0, 0]]
        return TaggerText(text, np.insert(self.sources, places, empty, axis=0))

    def trimmed(self, offsets: Array) -> Array:
        """Return these (n, 2) offsets in `text` without white space at their ends.

        Offsets that hold nothing else come back with a start that is not below their end.
        """
        visible = np.flatnonzero(kinds_of(self.text) != Kind.SPACE)
        starts = np.r_[visible, len(self.text)][np.searchsorted(visible, offsets[:, 0])]
        ends = np.r_[0, visible + 1][np.searchsorted(visible, offsets[:, 1])]
        return np.asarray(np.c_[starts, ends])

    def in_original(self, offsets: Array) -> Array:
        """Return where these (n, 2) offsets in `text`, none empty, lie in the user's text."""
        return np.asarray(np.c_[self.sources[offsets[:, 0], 0], self.sources[offsets[:, 1] - 1, 1]])
