"""All that we use of spacy-transformers, and every private member of a library that we need."""

from typing import Any

import torch
from spacy_transformers.data_classes import HFObjects
from spacy_transformers.layers.hf_wrapper import HFWrapper
from thinc.api import Model, noop
from transformers import AutoModelForSequenceClassification

from .hardware import spacy_device


def wrap(tokenizer: Any = None, module: Any = None) -> Model[Any, Any]:
    """Move `module` to its device, and return a Thinc model for spaCy's optimizers to update.

    Nothing runs through it, since its shim switches off a GPU's autocast.
    """
    device = spacy_device()
    model: Model[Any, Any] = HFWrapper(
        HFObjects(tokenizer, module, None),
        grad_scaler_config={},  # The default is one dict, shared and written to.
        model_cls=AutoModelForSequenceClassification,
    )
    if module is not None:
        module.to(device)  # The wrapper knows only of a GPU that CuPy or Metal gives to spaCy.
    return model


def holder() -> Model[Any, Any]:
    """For a component's `model`, which stays the same while its one layer is exchanged."""
    return noop()


def torch_modules(model: Model[Any, Any]) -> list[Any]:
    """Thinc keeps torch's weights in shims, outside its own parameters."""
    held = [shim._model for node in model.walk() for shim in node.shims]
    return [module for module in held if hasattr(module, "named_parameters")]


def edits_of(tensor: Any) -> tuple[int, int]:
    """Changes whenever the tensor is edited in place or given other data."""
    return tensor._version, tensor.data_ptr()


def reorder_for_onednn(weight: Any, tokens: int) -> Any:
    return torch.ops.mkldnn._reorder_linear_weight(weight, tokens)


def onednn_linear(x: Any, weight: Any, bias: Any, *, gelu: bool) -> Any:
    fused: tuple[object, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, *fused)


def int8_for_onednn(codes: Any) -> Any:
    return torch.ops.onednn.qlinear_prepack(codes, [1024, codes.shape[1]])


def onednn_int8_linear(codes: Any, weight: Any, scales: Any, bias: Any) -> torch.Tensor:
    """From unsigned bytes to float32. No zero point is given, as that is slower on AVX2."""
    zeros, output = torch.zeros(len(scales), dtype=torch.int64), (1.0, 0, torch.float32)
    y: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
        codes, 1.0, 0, weight, scales, zeros, bias, *output, "none", [], ""
    )
    return y


def gelu_in_place(x: torch.Tensor) -> torch.Tensor:
    torch.ops.aten.gelu_(x)
    return x


def replace_backend(tokenizer: Any, backend: Any) -> None:
    tokenizer._tokenizer = backend
