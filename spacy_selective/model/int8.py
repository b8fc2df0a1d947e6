"""Linear layers in int8, for the packed run time.

Each token gets a scale of its own, so that a row depends neither on its batch nor on how like the
calibration rows it is. Weights have 7 bits, since 8 overflow the 16-bit sums of a processor without
VNNI, and a pipeline has to compute the same on both kinds.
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
"""GELU gives nothing under minus this."""


@dataclass(frozen=True)
class Inputs:
    """What a linear layer got, on each of its channels."""

    low: Tensor
    high: Tensor
    mean: Tensor


def inputs_seen(
    architecture: Architecture, exercise: Callable[[], object]
) -> dict[nn.Module, Inputs]:
    """`exercise` runs the torch module once, on a fixed text."""
    seen = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        tokens = inputs[0].flatten(0, -2)
        seen[layer] = Inputs(tokens.amin(0), tokens.amax(0), tokens.mean(0))

    with contextlib.ExitStack() as hooks:
        for own in architecture.blocks:
            for layer in (own.query, own.key, own.value, own.attention_out, own.up, own.down):
                hooks.enter_context(layer.register_forward_pre_hook(note))
        exercise()
    return seen


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers, and the scale of each output."""
    scales = (weight.abs().amax(1) + _TINY) / _TOP_WEIGHT
    return (weight / scales[:, None]).round(), scales


class _Product:
    """Of codes from 0 to 255, in which `zero` stands for 0, and rounded weights."""

    def __init__(self, weight: Tensor, zero: int) -> None:
        codes, self._scales = _rounded(weight)
        self._offset = -zero * codes.sum(1) * self._scales
        self._packed = int8_for_onednn(codes.to(torch.int8))

    def __call__(self, codes: Tensor, steps: Tensor, bias: Tensor) -> Tensor:
        y = onednn_int8_linear(codes.to(torch.uint8), self._packed, self._scales, self._offset)
        return torch.addcmul(bias, y, steps, out=y)


class Int8Linear:
    """Linear layers side by side, which take the same input."""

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
        x = torch.addcmul(self._offset, x, self._factor)
        steps = (torch.maximum(x.amax(1, True), -x.amin(1, True)) + _TINY) / 127
        y = self._product(x.mul_(1 / steps).add_(128.5), steps, self._bias)
        return gelu_in_place(y) if gelu else y


class Int8AfterGelu:
    """Its input is hardly ever negative, so the codes are twice as fine. It overwrites that."""

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, seen: Inputs) -> None:
        self._product = _Product(layer.weight, zero=0)
        codes, scales = _rounded(layer.weight)
        rounded = codes * scales[:, None]
        self._bias = (
            layer.bias - _GELU_DEPTH * rounded.sum(1) + (layer.weight - rounded) @ seen.mean
        )

    def __call__(self, x: Tensor) -> Tensor:
        steps = (x.amax(1, True) + _GELU_DEPTH) / 255
        return self._product(x.mul_(1 / steps).add_(_GELU_DEPTH / steps + 0.5), steps, self._bias)
