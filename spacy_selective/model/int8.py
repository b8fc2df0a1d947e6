"""Compute linear layers in int8, for the packed run time.

Each token gets its own scale, so that a row depends neither on its batch nor on how much it
resembles the calibration rows. Weights have 7 bits, since 8 overflow the 16-bit sums of a processor
without VNNI, and a pipeline has to compute the same on both kinds.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .architecture import Architecture
from .container import gelu_in_place, int8_for_onednn, onednn_int8_linear, uint8_rows

_TOP_WEIGHT, _TINY = 63, 1e-9
_GELU_DEPTH = 0.171
"""No output of GELU is lower than the negative of this number."""
_SPARE = 16
"""Columns beside a layer's input that fix the range of its codes. So many keep rows aligned."""
_AROUND_ZERO = torch.tensor([1, -128 / 127]).repeat(_SPARE // 2)
"""Times a row's peak, these give 0 the code 128."""


@dataclass(frozen=True)
class Inputs:
    """The minimum, maximum and mean of each input channel of a linear layer, on a sample text."""

    low: Tensor
    high: Tensor
    mean: Tensor


def inputs_seen(
    architecture: Architecture, run_sample: Callable[[], object]
) -> dict[nn.Module, Inputs]:
    """Return the statistics of the input to each linear layer in the architecture's blocks.

    They are recorded during `run_sample`, which must run the torch module once, on a fixed text.
    """
    seen = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        tokens = inputs[0].flatten(0, -2)
        seen[layer] = Inputs(tokens.amin(0), tokens.amax(0), tokens.mean(0))

    with contextlib.ExitStack() as hooks:
        for block in architecture.blocks:
            for layer in vars(block).values():
                if not isinstance(layer, nn.LayerNorm):
                    hooks.enter_context(layer.register_forward_pre_hook(note))
        run_sample()
    return seen


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return `weight` quantized to whole numbers, and the scale of each output channel."""
    scales = (weight.abs().amax(1) + _TINY) / _TOP_WEIGHT
    return (weight / scales[:, None]).round(), scales


class _Product:
    """Multiply a quantized weight by codes from 0 to 255, of which `zero` stands for 0."""

    def __init__(self, weight: Tensor, zero: int) -> None:
        codes, self._scales = _rounded(weight)
        self._offset = -zero * codes.sum(1) * self._scales
        self._packed, self._width = int8_for_onednn(codes.to(torch.int8)), weight.shape[1]

    def __call__(self, x: Tensor, bias: Tensor) -> Tensor:
        """Quantize each row of `x` over its whole range, and return the product plus `bias`.

        `x` has more columns than the weight reads. The caller sets the range with those.
        """
        codes, steps = uint8_rows(x)
        codes = codes[:, : self._width].contiguous()
        y = onednn_int8_linear(codes, self._packed, self._scales, self._offset)
        return torch.addcmul(bias, y, steps, out=y)


class Int8Linear:
    """Compute several linear layers on the same input in int8, and concatenate their outputs."""

    @torch.no_grad()
    def __init__(self, layers: Sequence[nn.Linear], seen: Inputs, spare: int = 0) -> None:
        """Quantize the weights. The result gets `spare` further columns of zeros."""
        weight = torch.cat([layer.weight for layer in layers])
        # A few input channels are huge. Half of their size is moved into the weights.
        peaks = torch.maximum(seen.high - seen.mean, seen.mean - seen.low)
        shift = ((peaks.clamp(peaks.median()) + _TINY) / (weight.abs().amax(0) + _TINY)).sqrt()
        self._factor, self._offset = 1 / shift, -seen.mean / shift
        bias = torch.cat([layer.bias for layer in layers]) + weight @ seen.mean
        self._bias = functional.pad(bias, (0, spare))
        self._product = _Product(functional.pad(weight * shift, (0, 0, 0, spare)), zero=128)

    def __call__(self, x: Tensor) -> Tensor:
        """Return the layers' outputs for `x`, which is (tokens, width)."""
        wide = x.new_empty(len(x), x.shape[1] + _SPARE)
        x = torch.addcmul(self._offset, x, self._factor, out=wide[:, :-_SPARE])
        peak = torch.maximum(x.amax(1, True), -x.amin(1, True)) + _TINY
        torch.mul(peak, _AROUND_ZERO, out=wide[:, -_SPARE:])
        return self._product(wide, self._bias)


class Int8FeedForward:
    """Compute in int8 two linear layers with a GELU between them.

    The second one's input is never far below zero, so its codes can be twice as fine.
    """

    @torch.no_grad()
    def __init__(self, up: nn.Linear, down: nn.Linear, seen: Mapping[nn.Module, Inputs]) -> None:
        self._up, self._down = Int8Linear([up], seen[up], _SPARE), _Product(down.weight, zero=0)
        codes, scales = _rounded(down.weight)
        rounded = codes * scales[:, None]
        lost = (down.weight - rounded) @ seen[down].mean
        self._bias = down.bias - _GELU_DEPTH * rounded.sum(1) + lost

    def __call__(self, x: Tensor) -> Tensor:
        """Return the second layer's output for `x`, which is (tokens, width)."""
        x = gelu_in_place(self._up(x))
        x[:, -_SPARE:] = -_GELU_DEPTH
        return self._down(x, self._bias)
