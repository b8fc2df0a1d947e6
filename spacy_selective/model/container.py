"""Wrap all that we use of spacy-transformers, and every private member of a library."""

from typing import Any

import torch
from spacy.tokens import Doc
from spacy_transformers.data_classes import HFObjects
from spacy_transformers.layers.hf_wrapper import HFWrapper
from thinc.api import Model, noop
from transformers import AutoModelForSequenceClassification

from .hardware import spacy_device

_DOC_STATE = (
    *("cats", "user_data", "sentiment", "has_unknown_spaces", "noun_chunks_iterator", "tensor"),
    *("user_hooks", "user_token_hooks", "user_span_hooks"),
)
"""What the constructor of a Doc resets, besides its tokens and span groups."""


def wrap(tokenizer: Any, module: Any) -> Model[Any, Any]:
    """Move `module` to its device, and return a Thinc model for spaCy's optimizers to update.

    No forward pass goes through that model, since its shim switches off a GPU's autocast.
    """
    device = spacy_device()
    model: Model[Any, Any] = HFWrapper(
        HFObjects(tokenizer, module, None),
        grad_scaler_config={},  # The default is one dict, shared and written to.
        model_cls=AutoModelForSequenceClassification,
    )
    module.to(device)  # The wrapper knows only of a GPU that CuPy or Metal gives to spaCy.
    return model


def holder() -> Model[Any, Any]:
    """Return an empty Thinc model, which a component keeps while the layer in it is replaced."""
    return noop()


def torch_modules(model: Model[Any, Any]) -> list[Any]:
    """Return the torch modules in a Thinc model, whose weights are not among its parameters."""
    held = [shim._model for node in model.walk() for shim in node.shims]
    return [module for module in held if hasattr(module, "named_parameters")]


def edits_of(tensor: Any) -> tuple[int, int]:
    """Return a value that changes whenever `tensor` is edited in place or given other data."""
    return tensor._version, tensor.data_ptr()


def reorder_for_onednn(weight: Any, tokens: int) -> Any:
    """Return a linear layer's weight in oneDNN's layout for batches of about `tokens` tokens."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, tokens)


def onednn_linear(x: Any, weight: Any, bias: Any, *, gelu: bool) -> Any:
    """Return a linear layer's output for `x`, given a weight from `reorder_for_onednn`.

    With `gelu`, the activation is applied in the same kernel.
    """
    fused: tuple[object, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, *fused)


def int8_for_onednn(codes: Any) -> Any:
    """Return an int8 weight matrix in the layout that `onednn_int8_linear` takes."""
    return torch.ops.onednn.qlinear_prepack(codes, [1024, codes.shape[1]])


def onednn_int8_linear(codes: Any, weight: Any, scales: Any, bias: Any) -> torch.Tensor:
    """Multiply uint8 `codes` by a weight from `int8_for_onednn`, and return float32.

    Each output is multiplied by its entry in `scales`, and `bias` is added. The zero point of the
    codes must be folded into `bias`, as passing it to oneDNN is slower on AVX2.
    """
    zeros, output = torch.zeros(len(scales), dtype=torch.int64), (1.0, 0, torch.float32)
    y: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
        codes, 1.0, 0, weight, scales, zeros, bias, *output, "none", [], ""
    )
    return y


def uint8_rows(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return codes from 0 for each row's least value to 255 for its greatest, and its (n, 1) step.

    This kernel needs one pass over `x`, where torch's public operations need four.
    """
    packed = torch.ops.quantized.embedding_bag_byte_prepack(x)
    return packed[:, :-8], packed[:, -8:].reshape(-1).view(torch.float32)[::2, None]


def gelu_in_place(x: torch.Tensor) -> torch.Tensor:
    """Overwrite `x` with its GELU, and return it."""
    torch.ops.aten.gelu_(x)
    return x


def replace_backend(tokenizer: Any, backend: Any) -> None:
    """Make a fast tokenizer use `backend`, a `tokenizers.Tokenizer`."""
    tokenizer._tokenizer = backend


def replace_tokens(doc: Doc, words: list[str], spaces: list[bool]) -> None:
    """Give the Doc new tokens at once. spaCy's retokenizer walks the whole Doc for each split."""
    kept, groups, memory = {x: getattr(doc, x) for x in _DOC_STATE}, dict(doc.spans), doc.mem
    Doc.__init__(doc, doc.vocab, words, spaces)
    doc.mem.own_pyref(memory)  # A Token that someone still holds points into it.
    doc.spans.update(groups)
    for name, value in (kept | {"_vector_norm": None}).items():
        setattr(doc, name, value)
