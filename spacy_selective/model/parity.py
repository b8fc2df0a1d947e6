"""Try a model on a few fixed rows, to find which shortcuts leave its answers unchanged."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..core.errors import first_line, warn
from ..core.numeric import Array
from .architecture import Architecture, recognise
from .encoding import Encoder
from .runtime import GeneralRuntime, Readout, Runtime, forward, has_sparse_attention

SAMPLE = [
    ("The 9:40 train to Leeds was late again, so we walked.", "Nobody took a train."),
    ("Why can't I reset my password? It's urgent!", "How do I (or my admin) change a password?"),
    ('Shares fell 3.5% on Monday after "weak" results, the firm said.', "Prices went down."),
    ("yeah well i don't know if it's worth it you know", "She is sure that it is worth the cost."),
]
_SHORT_AND_LONG = [("No",), (" ".join(SAMPLE[0]),)]


def agree(found: Array, expected: Array, tolerance: float = 1e-3) -> bool:
    """Return True if the arrays differ by at most `tolerance`, relative to the largest value.

    The largest value is taken from `expected`, and counts as at least 0.1. The default allows for
    float32's rounding.
    """
    return bool(np.abs(found - expected).max() <= tolerance * max(np.abs(expected).max(), 0.1))


def fast_path(
    module: Any, encoder: Encoder, readout: Readout, build: Callable[[Architecture], Runtime]
) -> tuple[Architecture, Runtime] | None:
    """Return the module's architecture and the float32 run time that `build` makes from it.

    Returns None if no fast run time supports the module, its device or `readout`. Warns and returns
    None if the run time fails on sample rows, or disagrees with the module's forward pass.
    """
    if module.device.type != "cpu" or readout != Readout(readout.pooling):
        return None
    architecture = recognise(module)
    if architecture is None:
        return None
    takes_pairs = architecture.types is None or architecture.types.num_embeddings > 1
    rows = encoder.encode(SAMPLE[:2] if takes_pairs else _SHORT_AND_LONG)
    rows.sort(key=lambda row: len(row.ids))
    with _exactly(module):
        expected = GeneralRuntime(module, readout).run(rows, ()).values
        if not np.isfinite(expected).all():
            return None
        try:
            runtime = build(architecture)
            if agree(runtime.run(rows, ()).values, expected):
                return architecture, runtime
            fault = "gives other values than the model's own forward pass"
        except Exception as error:
            fault = f"fails ({first_line(error)})"
    warn(
        f"The fast path {fault}, so this {type(module).__name__} runs its own code on torch, "
        "which is slower. Was the model changed after loading? If not, please report it."
    )
    return None


def ignores_padding(module: Any, encoder: Encoder, readout: Readout) -> bool:
    """Return True if a short row gives the same output alone as when it is padded in a batch.

    Not all do: XLNet reads the last position, and ConvBERT and FNet mix padding into the text.
    """
    if has_sparse_attention(module):
        return False
    rows, runtime = encoder.encode(_SHORT_AND_LONG), GeneralRuntime(module, readout)
    try:
        with _exactly(module):
            alone = runtime.run(rows[:1], ()).values
            return agree(runtime.run(rows, ()).values[: len(alone)], alone, 1e-4)
    except Exception:  # If the fault is not the padding's, real rows will meet it too.
        return False


def sample_output(module: Any, tokenizer: Any) -> Array:
    """Return a classifier's logits for a fixed text, or a bare encoder's last hidden states."""
    rows = Encoder(tokenizer, module, None, "longest_first").encode(_SHORT_AND_LONG[1:])
    with _exactly(module), torch.no_grad():
        output = forward(module, rows)
    return np.asarray(output["logits" if "logits" in output else "last_hidden_state"].cpu())


def probe_token(module: Any, encoder: Encoder) -> int | None:
    """Return the position of the token that has read the whole text: 0, or -1 for the last.

    Returns None if the model gives no hidden states.
    """
    if module.config.is_encoder_decoder:
        return 0
    (row,) = encoder.encode(_SHORT_AND_LONG[1:])
    other = replace(row, ids=[row.ids[0], abs(row.ids[1] - 1), *row.ids[2:]])
    try:
        with _exactly(module):
            states = GeneralRuntime(module, Readout()).run([row, other], [1]).states
    except (IndexError, TypeError):
        return None
    is_decoder = agree(states[0], states[1], 1e-6)  # Configs do not say so reliably.
    return -1 if is_decoder or getattr(module.config, "summary_type", None) == "last" else 0


@contextlib.contextmanager
def _exactly(module: Any) -> Iterator[None]:
    """Switch off the dropout and the lower precision of a training step that may be under way."""
    module.eval()
    with torch.autocast(module.device.type, enabled=False):
        yield
