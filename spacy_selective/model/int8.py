"""Compute linear layers in int8, for the packed run time.

Each token gets its own scale, so that a row depends neither on its batch nor on how much it
resembles the calibration rows. Weights have 7 bits, since 8 overflow the 16-bit sums of a processor
without VNNI, and a pipeline has to compute the same on both kinds.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .container import gelu_in_place, int8_for_onednn, onednn_int8_linear

_TOP_WEIGHT, _TINY = 63, 1e-9
_GELU_DEPTH = 0.171
"""No output of GELU is lower than the negative of this number."""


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
        self._packed = int8_for_onednn(codes.to(torch.int8))

    def __call__(self, codes: Tensor, steps: Tensor, bias: Tensor) -> Tensor:
        y = onednn_int8_linear(codes.to(torch.uint8), self._packed, self._scales, self._offset)
        return torch.addcmul(bias, y, steps, out=y)


class Int8Linear:
    """Compute several linear layers on the same input in int8, and concatenate their outputs."""

    @torch.no_grad()
    def __init__(self, layers: Sequence[nn.Linear], seen: Inputs) -> None:
        weight = torch.cat([layer.weight for layer in layers])
        # A few input channels are huge. Half of their size is moved into the weights.
        peaks = torch.maximum(seen.high - seen.mean, seen.mean - seen.low)
        shift = ((peaks.clamp(peaks.median()) + _TINY) / (weight.abs().amax(0) + _TINY)).sqrt()
        self._factor, self._offset = 1 / shift, -seen.mean / shift
        self._bias = torch.cat([layer.bias for layer in layers]) + weight @ seen.mean
        self._product = _Product(weight * shift, zero=128)

    def __call__(self, x: Tensor, *, gelu: bool = False) -> Tensor:
        """Return the layers' outputs for `x`, which is (tokens, width), after a GELU if `gelu`."""
        x = torch.addcmul(self._offset, x, self._factor)
        steps = (torch.maximum(x.amax(1, True), -x.amin(1, True)) + _TINY) / 127
        y = self._product(x.mul_(1 / steps).add_(128.5), steps, self._bias)
        return gelu_in_place(y) if gelu else y


class Int8AfterGelu:
    """Compute in int8 a linear layer that follows a GELU, overwriting its input.

    That input is never far below zero, so its codes can be twice as fine as those of `Int8Linear`.
    """

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, seen: Inputs) -> None:
        self._product = _Product(layer.weight, zero=0)
        codes, scales = _rounded(layer.weight)
        rounded = codes * scales[:, None]
        self._bias = (
            layer.bias - _GELU_DEPTH * rounded.sum(1) + (layer.weight - rounded) @ seen.mean
        )

    def __call__(self, x: Tensor) -> Tensor:
        """Return the layer's output for `x`, which is (tokens, width) and is overwritten."""
        steps = (x.amax(1, True) + _GELU_DEPTH) / 255
        return self._product(x.mul_(1 / steps).add_(_GELU_DEPTH / steps + 0.5), steps, self._bias)
