"""Compute the common encoders' training pass on a CPU, for about half the usual work.

The gradient is the same. Only attention sees padding, the last layer runs for the first token
alone, and dropout masks come from numpy, whose generator is several times faster than torch's.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .architecture import Architecture
from .encoding import Encoded

_TOKEN_STEP = 64


def training_logits(model: Architecture, rows: Sequence[Encoded]) -> Tensor:
    """Return a classifier's (rows, outputs) logits, with dropout applied and gradients tracked."""
    assert model.head is not None
    random = np.random.SFC64(int(torch.randint(2**62, ())))

    def drop(x: Tensor, rate: float) -> Tensor:
        if not rate:
            return x
        draws = random.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
        keep = torch.from_numpy((draws >= round(rate * 2**16)).view(np.uint8))
        return x * keep.view(x.shape).to(x.dtype) / (1 - rate)

    lengths = torch.tensor([len(row.ids) for row in rows])
    real = torch.arange(int(lengths.max())) < lengths[:, None]
    slots, firsts = real.flatten().nonzero()[:, 0], lengths.cumsum(0) - lengths
    padding_bias = torch.zeros(real.shape).masked_fill(~real, -torch.inf)[:, None, None]
    # oneDNN compiles a kernel for each shape, so the tokens are padded to one of a few sizes. Not
    # under dropout, where that would change the masks that a seed gives.
    spare = (0, 0, 0, 0 if model.dropout else -len(slots) % _TOKEN_STEP)

    def by_head(x: Tensor) -> Tensor:
        """Reshape (tokens, width) or (rows, width) to (rows, heads, longest or 1, head size)."""
        if len(x) != len(rows):
            x = x.new_zeros(real.numel(), x.shape[1]).index_copy_(0, slots, x[: len(slots)])
        return x.view(len(rows), -1, model.heads, x.shape[1] // model.heads).transpose(1, 2)

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if model.attention_dropout:
            weights = (query @ key.mT + padding_bias.to(query.dtype)).softmax(-1)
            return drop(weights, model.attention_dropout) @ value
        with torch.autocast("cpu", enabled=False):  # The fused kernel is fastest in float32.
            inputs = (query.float(), key.float(), value.float())
            return functional.scaled_dot_product_attention(*inputs, padding_bias, scale=1.0)

    x = drop(functional.pad(model.embed(rows), spare), model.dropout)
    for block in model.blocks:
        key, value = by_head(block.key(x)), by_head(block.value(x))
        if block is model.blocks[-1]:
            x = x[firsts]
        context = attend(by_head(block.query(x) * key.shape[-1] ** -0.5), key, value)
        context = context.transpose(1, 2).reshape(-1, x.shape[1])
        if block is not model.blocks[-1]:
            context = functional.pad(context.index_select(0, slots), spare)
        rate = model.dropout if model.drops_attention_output else 0.0
        x = block.attention_norm(x + drop(block.attention_out(context), rate))
        x = block.norm(x + drop(block.down(functional.gelu(block.up(x))), model.dropout))
    return model.head(x)
