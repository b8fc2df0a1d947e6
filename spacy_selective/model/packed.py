"""Run encoders fast on torch: no padding, fused layers, and a last layer for one token only."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .architecture import Architecture, Block
from .container import onednn_linear, reorder_for_onednn
from .encoding import Encoded
from .hardware import has_onednn
from .int8 import Inputs, Int8FeedForward, Int8Linear
from .runtime import Output, collect, reads_first_token

_BATCH_TOKENS = 1024
Seen = Mapping[nn.Module, Inputs]


def _aligned(x: Tensor) -> Tensor:
    """Pad `x` with zero rows to one of a few sizes, since oneDNN keeps a kernel for each shape."""
    step = 8 if len(x) <= 64 else 32
    return functional.pad(x, (0, 0, 0, -len(x) % step)) if len(x) % step else x


class _Linear:
    """Compute several linear layers on the same input, with weights laid out for oneDNN once."""

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype) -> None:
        weight = torch.cat([layer.weight.detach() for layer in layers]).to(dtype)
        self._bias = torch.cat([layer.bias.detach() for layer in layers]).to(dtype)
        if has_onednn():
            weight = reorder_for_onednn(weight, _BATCH_TOKENS)
        self._weight = weight

    def __call__(self, x: Tensor, *, gelu: bool = False) -> Tensor:
        x = x.to(self._bias.dtype)
        if self._weight.is_mkldnn:
            y: Tensor = onednn_linear(_aligned(x), self._weight, self._bias, gelu=gelu)
            return y[: len(x)]
        y = functional.linear(x, self._weight, self._bias)
        return functional.gelu(y) if gelu else y


class _FeedForward:
    """Compute a block's two linear layers with the GELU between them."""

    def __init__(self, block: Block, dtype: torch.dtype) -> None:
        self._up, self._down = _Linear([block.up], dtype), _Linear([block.down], dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return self._down(self._up(x, gelu=True))


def _split(x: Tensor, runs: Sequence[tuple[int, int]]) -> Sequence[Tensor]:
    """Split `x` by `runs` of (row count, row length). The last piece is `_aligned`'s padding."""
    sizes = [count * length for count, length in runs]
    pieces: Sequence[Tensor] = x.split([*sizes, len(x) - sum(sizes)])
    return pieces


class _Layer:
    """Compute one block on the tokens of all rows end to end. Sums and norms stay in float32."""

    def __init__(
        self, block: Block, heads: int, dtype: torch.dtype, first_only: bool, seen: Seen | None
    ) -> None:
        """Lay out the block's weights, in int8 if `seen` gives the statistics of their inputs."""
        self._block, self._heads, self._first_only = block, heads, first_only
        projections = [block.query] if first_only else [block.query, block.key, block.value]

        def linear(*layers: nn.Linear) -> _Linear | Int8Linear:
            return Int8Linear(layers, seen[layers[0]]) if seen else _Linear(layers, dtype)

        self._project, self._out = linear(*projections), linear(block.attention_out)
        self._feed_forward = (
            Int8FeedForward(block.up, block.down, seen) if seen else _FeedForward(block, dtype)
        )

    def __call__(self, x: Tensor, runs: Sequence[tuple[int, int]], firsts: Tensor) -> Tensor:
        if self._first_only:
            x, context = x[firsts], self._attend_first(x, runs, firsts)
        else:
            context = self._attend(x, runs)
        x = self._block.attention_norm(x.add_(self._out(context)))
        y: Tensor = self._block.norm(x.add_(self._feed_forward(x)))
        return y

    def _attend(self, x: Tensor, runs: Sequence[tuple[int, int]]) -> Tensor:
        """Return every token's attention output. Rows of one length go together, with no mask."""
        context = []
        *by_run, spare = _split(self._project(x).float(), runs)
        for qkv, (count, length) in zip(by_run, runs, strict=True):
            query, key, value = qkv.view(count, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(query, key, value)
            context.append(mixed.transpose(1, 2).reshape(count * length, -1))
        return torch.cat([*context, spare[:, : x.shape[1]]])

    def _attend_first(self, x: Tensor, runs: Sequence[tuple[int, int]], firsts: Tensor) -> Tensor:
        """Return the attention output of each row's first token.

        With one query a row, q·(Wk x) = (Wkᵀ q)·x and Σ p (Wv x) = Wv Σ p x. So no key or value is
        computed for any token. The key's bias drops out of the softmax.
        """
        block, width = self._block, x.shape[1]
        size = width // self._heads
        query = self._project(x[firsts]).float().view(-1, self._heads, size) * size**-0.5
        reach = query.transpose(0, 1) @ block.key.weight.view(self._heads, size, width)
        queries = reach.transpose(0, 1).split([count for count, _ in runs])
        by_run = _split(x, runs)[:-1]
        means = []
        for run_queries, run_tokens, (count, length) in zip(queries, by_run, runs, strict=True):
            tokens = run_tokens.view(count, length, width)
            means.append((run_queries @ tokens.mT).softmax(-1) @ tokens)
        values = block.value.weight.view(self._heads, size, width)
        mixed = torch.cat(means).transpose(0, 1) @ values.mT
        return mixed.transpose(0, 1).reshape(-1, width) + block.value.bias


class PackedRuntime:
    """Run an encoder on the CPU with the tokens of a batch laid end to end, without padding."""

    mixes_lengths = True

    def __init__(
        self, architecture: Architecture, pooling: str, precision: str, seen: Seen | None = None
    ) -> None:
        """Lay out the weights in `precision`. For int8, `seen` is the result of `inputs_seen`.

        A last layer that runs for the first token alone costs little, and so is not quantized.
        """
        self._architecture, self._pooling, self._layers = architecture, pooling, []
        # In int8 the products are so quick that each call's fixed cost shows.
        self.batch_tokens = _BATCH_TOKENS * (2 if precision == "int8" else 1)
        dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
        for block in architecture.blocks:
            first_only = block is architecture.blocks[-1] and reads_first_token(pooling)
            statistics = None if first_only else seen
            self._layers.append(_Layer(block, architecture.heads, dtype, first_only, statistics))

    @torch.inference_mode()
    def run(self, rows: Sequence[Encoded], layers: Sequence[int]) -> Output:
        """Return the output for one batch of rows, with the hidden states after `layers`."""
        lengths = np.array([len(row.ids) for row in rows])
        starts = np.cumsum(lengths) - lengths
        runs = [(len(list(same)), length) for length, same in groupby(lengths.tolist())]
        x = _aligned(self._architecture.embed(rows))
        firsts, states = torch.from_numpy(starts), {}
        for depth, layer in enumerate(self._layers, start=1):
            x = layer(x, runs, firsts)
            if depth in layers:
                states[depth] = x if len(x) == len(rows) else x[firsts]
        if self._pooling == "mean":
            x = torch.segment_reduce(x[: lengths.sum()], "mean", lengths=torch.from_numpy(lengths))
        elif self._architecture.head is not None:
            x = self._architecture.head(x[: lengths.sum()])
        return collect(x, [states[depth] for depth in layers])
