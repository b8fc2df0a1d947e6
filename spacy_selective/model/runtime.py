"""The interface that run times plug into, and the general one, which takes any architecture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from ..core.numeric import Array
from .encoding import Encoded, pad


@dataclass(frozen=True)
class Output:
    values: Array
    """(n, outputs): a classifier's logits, or an encoder's pooled state."""
    states: Array
    """(n, layers asked for, width): the first token's state after each."""


class Runtime(Protocol):
    batch_tokens: int

    def run(self, rows: Sequence[Encoded], layers: Sequence[int]) -> Output:
        """Rows come shortest first. Layers count from 1."""


class GeneralRuntime:
    """The model's own forward pass on padded batches, on any device."""

    def __init__(self, module: Any, pooling: str, precision: str) -> None:
        self._module, self._pooling, self._precision = module, pooling, precision
        self.batch_tokens = 1024 if module.device.type == "cpu" else 16384

    @torch.inference_mode()
    def run(self, rows: Sequence[Encoded], layers: Sequence[int]) -> Output:
        module, device = self._module, self._module.device
        batch = pad(rows, module.config.pad_token_id)
        inputs = {name: torch.as_tensor(values, device=device) for name, values in batch.items()}
        if self._precision == "float32":
            output = module(**inputs, output_hidden_states=bool(layers))
        else:
            with torch.autocast(device.type, getattr(torch, self._precision)):
                output = module(**inputs, output_hidden_states=bool(layers))
        if self._pooling == "logits":
            values = output.logits
        elif self._pooling == "cls":
            values = output.last_hidden_state[:, 0]
        else:
            mask = inputs["attention_mask"][:, :, None]
            values = (output.last_hidden_state.float() * mask).sum(1) / mask.sum(1)
        hidden = output.get("hidden_states") or output.get("encoder_hidden_states")
        return collect(values, [hidden[layer][:, 0] for layer in layers])


def collect(values: torch.Tensor, states: Sequence[torch.Tensor]) -> Output:
    """Tensors of any dtype and device as an Output."""
    arrays = [state.float().cpu().numpy() for state in states]
    stacked = np.stack(arrays, 1) if arrays else np.empty((len(values), 0, 0), np.float32)
    return Output(values.float().cpu().numpy(), stacked)
