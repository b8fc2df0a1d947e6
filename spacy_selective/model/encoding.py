"""Turn texts into token ids exactly as the model's tokenizer does, and ids into batches."""

import copy
import json
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import SelectiveError
from ..core.numeric import Array
from ..core.progress import chunks_of
from .container import replace_backend

Texts = Sequence[str]
"""One row: a pair of texts, or one."""

TRUNCATIONS = ("longest_first", "only_first", "only_second")
_CHARS_PER_TOKEN = 100
"""Text beyond this many characters for each token that fits is not even tokenised."""
_DEFAULT_LENGTH = 512
_TOKENIZING = threading.Lock()
"""A fast tokenizer keeps its truncation as state, so threads take turns."""
_CHARS_AT_ONCE = 100_000
_BRACKETED = re.compile(r"[<\[].+[>\]]")
"""This tells [SEP] or </s> from an ordinary token that doubles as padding, like GPT-2's "!"."""


@dataclass(frozen=True, slots=True)
class Encoded:
    """One row's token ids, its segment ids if the model takes any, and whether text was cut off."""

    ids: list[int]
    types: list[int] | None
    truncated: bool


class Encoder:
    """Tokenize and truncate rows for one model. Threads may share an encoder."""

    def __init__(
        self, tokenizer: Any, module: Any, max_length: int | None, truncation: str, prompt: str = ""
    ) -> None:
        """Limit rows to `max_length` tokens, or to the model's limit if that is None.

        `truncation` is one of `TRUNCATIONS`, and `prompt` goes before the first text of every row.
        Raises a SelectiveError if the model cannot take `max_length` tokens.
        """
        self._truncation, self._prompt = truncation, prompt
        self._set_up_escaping(copy.deepcopy(tokenizer))
        self._positions = getattr(module.config, "max_position_embeddings", None) or 0
        self._room = self._positions - _unusable_positions(module)
        limits = [size for size in (tokenizer.model_max_length, self._room) if 0 < size < 10**6]
        limit = int(min(limits)) if limits else None
        max_length = self.usable(max_length)
        least = max(tokenizer.num_special_tokens_to_add(pair=pair) for pair in (True, False)) + 2
        self._framing = least
        if max_length is not None and not least <= max_length <= (limit or max_length):
            raise SelectiveError(
                f"max_length is {max_length}, but this model takes {least} to "
                f"{limit or 'any number of'} tokens. Set it in that range, or leave it out."
            )
        self.max_length: int = max_length or limit or _DEFAULT_LENGTH

    def usable(self, max_length: int | None) -> int | None:
        """Return `max_length`, lowered to the tokens that fit if it is the number of positions.

        RoBERTa's config has 514 positions, for example, of which tokens can take 512.
        """
        return self._room if max_length and max_length == self._positions else max_length

    def _set_up_escaping(self, tokenizer: Any) -> None:
        """Make `tokenizer` read a user's [SEP] as text, but a marker such as <e1> as one token."""
        roles = ("cls_token", "sep_token", "pad_token", "eos_token")
        tokens = (str(getattr(tokenizer, role, None) or "") for role in roles)
        escaped = set(filter(_BRACKETED.search, tokens))
        added = tokenizer.added_tokens_decoder.values()
        self.markers = [t.content for t in added if t.special and t.content not in escaped]
        self._tokenizer = tokenizer
        self._splits = tokenizer.is_fast and not any(token in self._prompt for token in escaped)
        if self._splits and not tokenizer.split_special_tokens:
            # Every special token would be split, so the markers must cease to be special.
            backend = tokenizer.backend_tokenizer
            state = json.loads(backend.to_str())
            for token in state["added_tokens"]:
                token["special"] = token["content"] in escaped
            replace_backend(tokenizer, type(backend).from_str(json.dumps(state)))
        # Some tokenizers, Unigram among them, find such a token in their vocabulary all the same.
        self._unsplit = [
            token
            for token in sorted(escaped)
            if tokenizer.convert_tokens_to_ids(token)
            in self._call([(token,)], add_special_tokens=False)[0][0]
        ]

    def _escape(self, text: str) -> str:
        for token in self._unsplit:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def encode(self, rows: Sequence[Texts]) -> list[Encoded]:
        """Return the tokens of each row, truncated to `max_length`. All rows have as many texts."""
        most = self.max_length * _CHARS_PER_TOKEN
        from_end = self._tokenizer.truncation_side == "left"
        stripped = [[self._escape(text.strip()) for text in row] for row in rows]
        stripped = [[self._prompt + first, *rest] for first, *rest in stripped]
        kept = [[text[-most:] if from_end else text[:most] for text in row] for row in stripped]
        encoded = []
        for whole, row, (ids, types) in zip(stripped, kept, self._call(kept), strict=True):
            too_long = len(ids) > self.max_length
            if too_long:
                ids, types = self._truncate(row)
            encoded.append(Encoded(ids, types, too_long or row != whole))
        return encoded

    def fits(self, rows: Sequence[Texts]) -> list[bool]:
        """Return for each row whether `encode` would keep all of its text."""
        # No byte takes more than a token, apart from the space that some tokenizers put first.
        room = self.max_length - len(self._prompt.encode()) - self._framing
        is_tiny = [all(map(str.isascii, row)) and sum(map(len, row)) <= room for row in rows]
        others = (row for row, known in zip(rows, is_tiny, strict=True) if not known)
        encoded = (
            x for chunk in chunks_of(others, chars=_CHARS_AT_ONCE) for x in self.encode(chunk)
        )
        return [known or not next(encoded).truncated for known in is_tiny]

    def count(self, texts: Sequence[str]) -> list[int]:
        """Return the number of tokens in each of these short `texts`, without any around them."""
        rows = [(self._escape(text),) for text in texts]
        return [len(ids) for ids, _ in self._call(rows, add_special_tokens=False)]

    def _truncate(self, row: Texts) -> tuple[list[int], list[int] | None]:
        strategy = self._truncation if len(row) == 2 else "longest_first"
        if strategy != "longest_first":
            spared = row[strategy == "only_first"]
            if len(self._call([(spared, "")])[0][0]) >= self.max_length:
                strategy = "longest_first"  # The side to be spared does not fit by itself.
        return self._call([row], truncation=strategy, max_length=self.max_length)[0]

    def _call(
        self, rows: Sequence[Texts], **options: Any
    ) -> list[tuple[list[int], list[int] | None]]:
        found = list[tuple[list[int], list[int] | None]]()
        for chunk in chunks_of(rows, chars=_CHARS_AT_ONCE):
            with _TOKENIZING:
                output = self._tokenizer(
                    *map(list, zip(*chunk, strict=True)),
                    split_special_tokens=self._splits,
                    return_attention_mask=False,
                    verbose=False,
                    **options,
                )
            types = output.get("token_type_ids") or [None] * len(chunk)
            found += zip(output["input_ids"], types, strict=True)
        return found


def _unusable_positions(module: Any) -> int:
    """Return how many positions no token takes, as RoBERTa counts from past its padding id."""
    table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
    padding: int | None = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def batches_by_length(rows: Sequence[Encoded], tokens: int, mixed: bool) -> Iterator[list[int]]:
    """Yield the indices of `rows` in batches, from the shortest row to the longest.

    A padded batch has at most `tokens` tokens, unless a single row is longer. Without `mixed`, the
    rows of a batch all have the same length.
    """
    batch: list[int] = []
    for index in sorted(range(len(rows)), key=lambda index: len(rows[index].ids)):
        length = len(rows[index].ids)
        is_full = (len(batch) + 1) * length > tokens
        if batch and (is_full or not (mixed or length == len(rows[batch[0]].ids))):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def pad(rows: Sequence[Encoded], pad_id: int) -> dict[str, Array]:
    """Return the rows as a transformer's keyword arguments, padded on the right with `pad_id`."""
    lengths = np.array([len(row.ids) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    batch = {"input_ids": np.full(mask.shape, pad_id, dtype=np.int64)}
    batch["input_ids"][mask] = [token for row in rows for token in row.ids]
    batch["attention_mask"] = mask.astype(np.int64)
    if rows[0].types is not None:
        batch["token_type_ids"] = np.zeros(mask.shape, dtype=np.int64)
        batch["token_type_ids"][mask] = [kind for row in rows for kind in row.types or ()]
    return batch
