"""Define the interface of run times, and the general one, which takes any architecture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from ..core.numeric import Array
from .encoding import Encoded, pad


@dataclass(frozen=True)
class Readout:
    """What is taken from a forward pass."""

    pooling: str = "logits"
    """`logits` for a classifier, `tokens` for a tagger, and `mean` or `cls` for a bare encoder."""
    start: int = 0
    """The number of leading tokens that pooling leaves out."""
    probe_token: int = 0
    """The token whose hidden states are returned: 0 is the first, and -1 the last."""


def reads_first_token(pooling: str) -> bool:
    """Return True if this `Readout.pooling` needs only the last state of the first token."""
    return pooling in ("logits", "cls")


@dataclass(frozen=True)
class Output:
    """What a run time computed for n rows."""

    values: Array
    """A classifier's logits or an encoder's pooled state, as (n, outputs).

    With the pooling `tokens`, it has a row for each token, those of all texts end to end.
    """
    states: Array
    """The probe token's hidden state after each requested layer, as (n, layers, width)."""


class Runtime(Protocol):
    """Compute a model's forward pass, one batch of tokenized rows at a time."""

    batch_tokens: int
    """The number of tokens, padding included, up to which a batch is filled."""
    mixes_lengths: bool
    """Whether rows of different lengths may share a batch."""

    def run(self, rows: Sequence[Encoded], layers: Sequence[int]) -> Output:
        """Return the output for one batch, whose `rows` come shortest first.

        The output has the probe token's hidden state after each of `layers`, which count from 1.
        """


class GeneralRuntime:
    """Run the model's own forward pass on padded batches, on any device."""

    def __init__(
        self, module: Any, readout: Readout, precision: str = "float32", mixes_lengths: bool = True
    ) -> None:
        self._module, self._readout, self._precision = module, readout, precision
        self.batch_tokens = 1024 if module.device.type == "cpu" else 16384
        self.mixes_lengths = mixes_lengths

    @torch.inference_mode()
    def run(self, rows: Sequence[Encoded], layers: Sequence[int]) -> Output:
        """Return the output for one batch of rows, with the hidden states after `layers`."""
        device, readout = self._module.device, self._readout
        options = {"output_hidden_states": True} if layers else {}
        if self._precision == "float32":
            output = forward(self._module, rows, **options)
        else:
            with torch.autocast(device.type, getattr(torch, self._precision)):
                output = forward(self._module, rows, **options)
        if readout.pooling == "logits":
            values = output["logits"]
        elif readout.pooling == "tokens":
            padded = zip(output["logits"], rows, strict=True)
            values = torch.cat([logits[: len(row.ids)] for logits, row in padded])
        else:
            end = readout.start + 1 if readout.pooling == "cls" else None
            tokens = zip(output["last_hidden_state"].float(), rows, strict=True)
            values = torch.stack(
                [states[readout.start : end or len(row.ids)].mean(0) for states, row in tokens]
            )
        hidden = output.get("hidden_states") or output.get("encoder_hidden_states")
        probed = [readout.probe_token % len(row.ids) for row in rows]
        return collect(values, [hidden[layer][range(len(rows)), probed] for layer in layers])


def forward(module: Any, rows: Sequence[Encoded], **options: Any) -> Any:
    """Pad `rows`, which come shortest first, and return what `module` gives with `options`."""
    config = module.config.get_text_config()
    batch = pad(rows, config.pad_token_id)
    if has_sparse_attention(module):
        # BigBird takes full attention for a short batch, and would keep it for every later one.
        is_long = len(rows[-1].ids) > (5 + 2 * config.num_random_blocks) * config.block_size
        outermost = next(m for m in module.modules() if hasattr(m, "set_attention_type"))
        outermost.set_attention_type("block_sparse" if is_long else "original_full")
    inputs = {name: torch.as_tensor(ids, device=module.device) for name, ids in batch.items()}
    return module(**inputs, **options)


def has_sparse_attention(module: Any) -> bool:
    """Return True if the module is configured for block-sparse attention, as BigBird is."""
    return getattr(module.config, "attention_type", None) == "block_sparse"


def collect(values: torch.Tensor, states: Sequence[torch.Tensor]) -> Output:
    """Return `values` and each layer's `states`, from any dtype and device, as float32 arrays."""
    arrays = [state.float().cpu().numpy() for state in states]
    stacked = np.stack(arrays, 1) if arrays else np.empty((len(values), 0, 0), np.float32)
    return Output(values.float().cpu().numpy(), stacked)
