"""A Hugging Face token classifier: the probability of each tag, for each piece of any long text."""

import copy
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForTokenClassification

from ..core.errors import SelectiveError
from ..core.numeric import Array, softmax
from .container import wrap
from .encoding import Encoded, Encoder
from .inference import Backend, Engine, limit_threads_after_fork
from .loading import Loaded, load_model, load_saved, save_model
from .location import loading
from .runtime import Readout
from .vetting import require_whole_tagger

_AUTO = AutoModelForTokenClassification
_OVERLAP = 4
"""Windows share this part of their length. A piece is read in the one where it is more central."""
_TOKENIZING = threading.Lock()


@dataclass(frozen=True)
class Pieces:
    """The tokens of one text, as the model's tokenizer cuts it."""

    offsets: Array
    """(n, 2), in characters."""
    starts_word: Array
    probabilities: Array
    """(n, tags)."""


class Tagger:
    def __init__(self, tokenizer: Any, module: Any, max_length: int | None) -> None:
        self.tokenizer, self.module = tokenizer, module
        self.thinc_model = wrap(tokenizer, module)
        self.encoder = Encoder(tokenizer, module, max_length, "longest_first")
        self._engine: Engine | None = None
        self._cutter = copy.deepcopy(tokenizer)  # A call changes its state, which would be saved.
        self._frame = self._cutter("a", return_special_tokens_mask=True)

    @classmethod
    def load(cls, name: str, max_length: int | None, trust: bool) -> "Tagger":
        limit_threads_after_fork()
        with loading(name) as location:
            loaded = load_model(location, _AUTO, trust)
        return cls._vetted(name, loaded, max_length)

    @classmethod
    def restore(cls, folder: Path, max_length: int | None, trust: bool) -> "Tagger":
        limit_threads_after_fork()
        return cls._vetted(str(folder), load_saved(folder, _AUTO, trust), max_length)

    @classmethod
    def _vetted(cls, name: str, loaded: Loaded, max_length: int | None) -> "Tagger":
        claimed = loaded.module.config.architectures or ()
        require_whole_tagger(name, claimed, loaded.module, loaded.made_up, loaded.unused)
        if not loaded.tokenizer.is_fast:
            raise SelectiveError(
                f"The tokenizer of {name} is a slow one, which gives no character offsets, so its "
                "spans cannot be placed. Add a tokenizer.json to it, or use another model."
            )
        return cls(loaded.tokenizer, loaded.module, max_length)

    @property
    def tags(self) -> list[str]:
        config = self.module.config
        return [str(config.id2label[at]) for at in range(config.num_labels)]

    def read(self, texts: Sequence[str], backend: Backend) -> list[Pieces]:
        if not texts:
            return []
        engine = self._engine
        if engine is None or engine.backend != backend:
            engine = self._engine = Engine(self.module, self.encoder, Readout("tokens"), backend)
        with _TOKENIZING:
            cuts = self._cutter(
                list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False
            ).encodings
        windows = [[*self._windows(cut.ids)] for cut in cuts]
        logits = iter(engine.run_tokens([row for own in windows for row, _ in own]))
        found = []
        for text, cut, own in zip(texts, cuts, windows, strict=True):
            parts = [np.empty((0, len(self.tags))), *(next(logits)[kept] for _, kept in own)]
            offsets = np.array(cut.offsets, dtype=np.int64).reshape(-1, 2)
            starts = np.array(self._word_starts(text, cut), dtype=bool)
            starts[:1] = True
            if cut.tokens[:1] == ["\u2581"]:  # A space of the tokenizer's own, before the text.
                offsets[0] = 0
            found.append(Pieces(offsets, starts, softmax(np.concatenate(parts))))
        return found

    def _windows(self, ids: list[int]) -> Iterator[tuple[Encoded, slice]]:
        """Each with the special tokens around it, and the part of its output that counts."""
        is_special, frame = self._frame["special_tokens_mask"], self._frame["input_ids"]
        before, after = is_special.index(0), len(frame) - is_special[::-1].index(0)
        room = self.encoder.max_length - sum(is_special)
        margin, types, done = room // _OVERLAP // 2, self._frame.get("token_type_ids"), 0
        while done < len(ids):
            start = max(min(done - margin, len(ids) - room), 0)
            own = ids[start : start + room]
            end = len(ids) if start + room >= len(ids) else start + room - margin
            kinds = types and [*types[:before], *[types[before]] * len(own), *types[after:]]
            row = Encoded([*frame[:before], *own, *frame[after:]], kinds, False)
            yield row, slice(before + done - start, before + end - start)
            done = end

    def _word_starts(self, text: str, cut: Any) -> list[bool]:
        """As transformers' pipeline has them: by the ## of WordPiece, and otherwise by spaces."""
        has_marks = getattr(self._cutter.backend_tokenizer.model, "continuing_subword_prefix", "")
        unknown, spaced = self._cutter.unk_token_id, f" {text}"
        return [
            number == unknown
            or (len(piece) == end - start if has_marks else " " in spaced[start : start + 2])
            for number, piece, (start, end) in zip(cut.ids, cut.tokens, cut.offsets, strict=True)
        ]

    def save(self, folder: Path) -> None:
        save_model(folder, self.tokenizer, self.module)
