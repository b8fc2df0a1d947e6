"""Run a Hugging Face token classifier on texts of any length."""

import copy
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForTokenClassification

from ..core.characters import Kind, kind_of, word_breaks
from ..core.errors import SelectiveError
from ..core.numeric import Array, softmax
from .container import wrap
from .encoding import Encoded, Encoder
from .inference import Backend, ModelRunner, limit_threads_after_fork
from .loading import Loaded, load_model, load_saved, save_model
from .location import loading
from .runtime import Readout
from .tagger_text import TaggerText
from .vetting import require_whole_tagger
from .windows import windows

_AUTO = AutoModelForTokenClassification
_OVERLAP = 4
"""Windows overlap by 1/_OVERLAP of their length. A piece is read where it is more central."""
_SPACE_PIECES = ("\u2581", "\u0120")
"""How SentencePiece and byte-level BPE write the space before a word."""
_TOKENIZING = threading.Lock()


@dataclass(frozen=True)
class Pieces:
    """The tokens of one text, as the model's tokenizer cuts it, without those of white space."""

    offsets: Array
    """The start and end of each piece in characters, as (n, 2)."""
    starts_word: Array
    """For each piece, whether it is the first of a word."""
    probabilities: Array
    """The probability of each tag for each piece, as (n, tags)."""


class Tagger:
    """Run a token classifier in overlapping windows of at most `max_length` tokens."""

    def __init__(self, tokenizer: Any, module: Any, max_length: int | None) -> None:
        self.tokenizer, self.module = tokenizer, module
        self.thinc_model = wrap(tokenizer, module)
        self.encoder = Encoder(tokenizer, module, max_length, "longest_first")
        self._runner: ModelRunner | None = None
        self._cutter = copy.deepcopy(tokenizer)  # A call changes its state, which would be saved.
        self._frame = self._cutter("a", return_special_tokens_mask=True)
        added = tokenizer.added_tokens_decoder.items()
        self._special = {n for n, token in added if token.special} - {tokenizer.unk_token_id}
        model = tokenizer.backend_tokenizer.model
        self.word_piece_prefix: str = getattr(model, "continuing_subword_prefix", None) or ""
        """WordPiece's ##. It is empty for a tokenizer that does not mark the inside of a word."""
        self.is_cased = self._cutter.tokenize("Anna") != self._cutter.tokenize("anna")

    @classmethod
    def load(cls, name: str, max_length: int | None, trust: bool) -> "Tagger":
        """Load and return the token classifier in a folder or on the hub.

        `trust` allows its custom code. Raises a SelectiveError if it is no complete token
        classifier, or if its tokenizer gives no character offsets.
        """
        limit_threads_after_fork()
        with loading(name) as location:
            loaded = load_model(location, _AUTO, trust)
        return cls._vetted(name, loaded, max_length)

    @classmethod
    def restore(cls, folder: Path, max_length: int | None, trust: bool) -> "Tagger":
        """Load and return the token classifier that `save` wrote to `folder`, as `load` would."""
        limit_threads_after_fork()
        return cls._vetted(str(folder), load_saved(folder, _AUTO, trust), max_length)

    @classmethod
    def _vetted(cls, name: str, loaded: Loaded, max_length: int | None) -> "Tagger":
        claimed = loaded.module.config.architectures or ()
        require_whole_tagger(name, claimed, loaded.module, loaded.missing, loaded.unused)
        if not loaded.tokenizer.is_fast:
            raise SelectiveError(
                f"The tokenizer of {name} is a slow one, which gives no character offsets, so its "
                "spans cannot be placed. Add a tokenizer.json to it, or use another model."
            )
        return cls(loaded.tokenizer, loaded.module, max_length)

    @property
    def tags(self) -> list[str]:
        """The model's tag, such as B-PER, for each column of the probabilities."""
        config = self.module.config
        return [str(config.id2label[index]) for index in range(config.num_labels)]

    def read(self, texts: Sequence[str], backend: Backend) -> list[Pieces]:
        """Run the model on texts of any length, and return each text's pieces with their tags."""
        if not texts:
            return []
        runner, readout = self._runner, Readout("tokens")
        if runner is None or runner.backend != backend:
            runner = self._runner = ModelRunner(self.module, self.encoder, readout, backend)
        prepared = [TaggerText.of(text) for text in texts]
        cuts = [*map(self._escaped, prepared, self._cut(prepared))]
        inputs = [[*self._windows(cut.ids)] for _, cut in cuts]
        logits = iter(runner.run_tokens([row for rows in inputs for row, _ in rows]))
        found = []
        for (text, cut), rows in zip(cuts, inputs, strict=True):
            outputs = [np.empty((0, len(self.tags))), *(next(logits)[kept] for _, kept in rows)]
            found.append(self._pieces(text, cut, softmax(np.concatenate(outputs))))
        return found

    def _cut(self, texts: Sequence[TaggerText]) -> list[Any]:
        """Return the tokenizer's `Encoding` of each text, with no special tokens around it."""
        with _TOKENIZING:
            cuts = self._cutter(
                [text.text for text in texts],
                add_special_tokens=False,
                split_special_tokens=True,
                verbose=False,
            )
        return list(cuts.encodings)

    def _escaped(self, text: TaggerText, cut: Any) -> tuple[TaggerText, Any]:
        """Return the text and its encoding, with a space put into any special token that it spells.

        Unigram finds `</s>` in its vocabulary even when told to split it, and also where only
        its normalizer makes that spelling, so the ids are searched and not the text.
        """
        if self._special.isdisjoint(cut.ids):
            return text, cut
        offsets = text.trimmed(np.array(cut.offsets)[np.isin(cut.ids, [*self._special])])
        text = text.with_spaces([start + 1 for start, end in offsets.tolist() if end - start > 1])
        return text, self._cut([text])[0]

    def _pieces(self, text: TaggerText, cut: Any, probabilities: Array) -> Pieces:
        """Return the visible pieces of an encoding, placed in the user's text."""
        tokens, words = cut.tokens, cut.word_ids
        offsets = text.trimmed(np.array(cut.offsets, dtype=np.int64).reshape(-1, 2))
        is_space = np.array([token in _SPACE_PIECES for token in tokens], dtype=bool)
        outside = self.tags.index("O")
        # A rare word opens with a bare space. Most models learn its tag there, and some after it.
        for n in np.flatnonzero(is_space[:-1]).tolist():
            space, first = probabilities[n : n + 2]
            is_telling = space.argmax() != outside or space[outside] < first[outside]
            if words[n] == words[n + 1] and is_telling:
                probabilities[n + 1] = space
        kept = np.flatnonzero(~is_space & (offsets[:, 0] < offsets[:, 1]))
        starts = offsets[kept, 0]
        is_first = word_breaks(text.text)[starts]
        if prefix := self.word_piece_prefix:
            is_first &= np.array(
                [
                    not tokens[n].startswith(prefix) or kind_of(text.text[start]) == Kind.UNSPACED
                    for n, start in zip(kept.tolist(), starts.tolist(), strict=True)
                ],
                dtype=bool,
            )
        is_first[1:] &= starts[1:] > starts[:-1]  # Several bytes may spell one character.
        is_first[:1] = True
        return Pieces(text.in_original(offsets[kept]), is_first, probabilities[kept])

    def _windows(self, ids: list[int]) -> Iterator[tuple[Encoded, slice]]:
        """Yield each window of `ids` as a model input, with the slice of its output to keep."""
        is_special, frame = self._frame["special_tokens_mask"], self._frame["input_ids"]
        before, after = is_special.index(0), len(frame) - is_special[::-1].index(0)
        room = self.encoder.max_length - sum(is_special)
        types = self._frame.get("token_type_ids")
        for read, kept in windows(len(ids), room, _OVERLAP):
            inside = ids[read]
            kinds = types and [*types[:before], *[types[before]] * len(inside), *types[after:]]
            row = Encoded([*frame[:before], *inside, *frame[after:]], kinds, False)
            yield row, slice(before + kept.start - read.start, before + kept.stop - read.start)

    def save(self, folder: Path) -> None:
        """Write the model and its tokenizer to `folder`, in Hugging Face's format."""
        save_model(folder, self.tokenizer, self.module)
