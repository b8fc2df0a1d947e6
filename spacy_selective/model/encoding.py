"""Texts to token ids, exactly as the model's own tokenizer gives them, and ids to batches."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import SelectiveError
from ..core.numeric import Array

Texts = Sequence[str]
"""One row: a pair of texts, or one."""

TRUNCATIONS = ("longest_first", "only_first", "only_second")
_CHARS_PER_TOKEN = 100
"""Text beyond this many characters for each token that fits is not even tokenised."""
_DEFAULT_LENGTH = 512


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: list[int]
    types: list[int] | None
    truncated: bool


class Encoder:
    """Not safe for threads: a fast tokenizer keeps its truncation as state."""

    def __init__(
        self, tokenizer: Any, config: Any, max_length: int | None, truncation: str
    ) -> None:
        self._tokenizer = copy.deepcopy(tokenizer)
        self._truncation = truncation
        limit = _length_limit(tokenizer, config)
        least = tokenizer.num_special_tokens_to_add(pair=True) + 2
        if max_length is not None and not least <= max_length <= (limit or max_length):
            raise SelectiveError(
                f"max_length is {max_length}, but this model takes {least} to "
                f"{limit or 'any number of'} tokens. Set it in that range, or leave it out."
            )
        self.max_length: int = max_length or limit or _DEFAULT_LENGTH

    def encode(self, rows: Sequence[Texts]) -> list[Encoded]:
        most = self.max_length * _CHARS_PER_TOKEN
        from_end = self._tokenizer.truncation_side == "left"
        stripped = [[text.strip() for text in row] for row in rows]
        kept = [[text[-most:] if from_end else text[:most] for text in row] for row in stripped]
        encoded = []
        for whole, row, (ids, types) in zip(stripped, kept, self._call(kept), strict=True):
            too_long = len(ids) > self.max_length
            if too_long:
                ids, types = self._truncate(row)
            encoded.append(Encoded(ids, types, too_long or row != whole))
        return encoded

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
        if not rows:
            return []
        output = self._tokenizer(
            *map(list, zip(*rows, strict=True)),
            split_special_tokens=True,  # A literal [SEP] in a user's text is text.
            return_attention_mask=False,
            verbose=False,
            **options,
        )
        types = output.get("token_type_ids") or [None] * len(rows)
        return list(zip(output["input_ids"], types, strict=True))


def _length_limit(tokenizer: Any, config: Any) -> int | None:
    positions = getattr(config, "max_position_embeddings", None) or 0
    if config.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet"):
        positions -= config.pad_token_id + 1  # They count positions from past the padding id.
    known = [limit for limit in (tokenizer.model_max_length, positions) if 0 < limit < 10**6]
    return int(min(known)) if known else None


def batches_by_length(rows: Sequence[Encoded], tokens: int) -> Iterator[list[int]]:
    """Positions in batches of like length, each within `tokens` when padded."""
    batch: list[int] = []
    for index in sorted(range(len(rows)), key=lambda index: len(rows[index].ids)):
        if batch and (len(batch) + 1) * len(rows[index].ids) > tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def pad(rows: Sequence[Encoded], pad_id: int) -> dict[str, Array]:
    """The keyword arguments of a transformer, padded on the right."""
    lengths = np.array([len(row.ids) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    batch = {"input_ids": np.full(mask.shape, pad_id, dtype=np.int64)}
    batch["input_ids"][mask] = [token for row in rows for token in row.ids]
    batch["attention_mask"] = mask.astype(np.int64)
    if rows[0].types is not None:
        batch["token_type_ids"] = np.zeros(mask.shape, dtype=np.int64)
        batch["token_type_ids"][mask] = [kind for row in rows for kind in row.types or ()]
    return batch
