"""The Thinc model around a Hugging Face classifier: all that we use of spacy-transformers."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from spacy_transformers.data_classes import HFObjects
from spacy_transformers.layers.hf_wrapper import HFWrapper
from thinc.api import ArgsKwargs, Model, torch2xp, xp2torch
from transformers import AutoModelForSequenceClassification

from ..core.numeric import Array


def wrap(tokenizer: Any = None, module: Any = None) -> Model[Any, Any]:
    """A model from a padded batch to float32 logits. It moves `module` to spaCy's device."""
    model: Model[Any, Any] = HFWrapper(
        HFObjects(tokenizer, module, None),
        convert_inputs=_convert_inputs,
        convert_outputs=_convert_outputs,
        grad_scaler_config={},  # The default is one dict, shared and written to.
        model_cls=AutoModelForSequenceClassification,
    )
    return model


def _convert_inputs(
    model: Any, batch: Mapping[str, Array], is_train: bool
) -> tuple[ArgsKwargs, Callable[[Any], None]]:
    device = model.shims[0].device
    tensors = {name: torch.as_tensor(values, device=device) for name, values in batch.items()}
    return ArgsKwargs(args=(), kwargs=tensors), lambda _gradient: None


def _convert_outputs(
    model: Any, inputs_and_outputs: Any, is_train: bool
) -> tuple[Any, Callable[[Any], ArgsKwargs]]:
    logits = inputs_and_outputs[1].logits.float()

    def backprop(gradient: Any) -> ArgsKwargs:
        tensor = xp2torch(gradient, device=logits.device)
        return ArgsKwargs(args=(logits,), kwargs={"grad_tensors": tensor})

    return torch2xp(logits.detach()), backprop
