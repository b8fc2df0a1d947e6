"""Make a classifier's head a linear layer on the text's embedding, within stock architectures.

transformers' encoders classify from their first token, through a dense layer, but most sentence
encoders were trained for the mean of all tokens. We get that mean from ordinary weights, so that
the saved model needs no code of ours: one more block, whose attention is uniform, copies the mean
to the first token, and its layer norm scales it to a fixed length.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from .architecture import recognise
from .location import Location

_MEAN_GAIN = 256.0
"""The mean is added to the first token's own state, which this factor makes negligible.

A much larger one would overflow float16.
"""
_DENSE_GAIN = 0.125
"""This keeps the dense layer's outputs in the range where tanh and GELU are nearly straight."""
_RELU_SHIFT = 0.5
_FIXED = "selective_fixed_layers"
"""The config's key for the names of the layers that were set here, and must not be trained."""


def last_layer(module: Any) -> nn.Linear:
    """Return the linear layer that gives a classifier's logits."""
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]


def head_weights(module: Any) -> torch.Tensor:
    """Return the last layer as (outputs, width + 1) on the CPU, with its bias as the last column.

    A single output z counts as the two outputs [0, z].
    """
    last = last_layer(module)
    bias = last.weight.new_zeros(last.out_features) if last.bias is None else last.bias
    weights = torch.column_stack([last.weight, bias]).detach().cpu()
    return torch.cat([torch.zeros_like(weights), weights]) if len(weights) == 1 else weights


@torch.no_grad()
def set_head_weights(module: Any, weights: torch.Tensor) -> None:
    """Make the last layer compute `weights`, which are laid out as `head_weights` gives them."""
    last = last_layer(module)
    if last.out_features == 1:
        weights = weights.diff(dim=0)
    last.weight.copy_(weights[:, :-1])
    if last.bias is not None:
        last.bias.copy_(weights[:, -1])


def rearrange_outputs(module: Any, origins: Sequence[int | None]) -> None:
    """Give the last layer one output for each of `origins`: that old output, or zeros for None."""
    last, old = last_layer(module), head_weights(module)
    rows = [torch.zeros_like(old[0]) if origin is None else old[origin] for origin in origins]
    last.out_features = module.num_labels = len(origins)
    last.weight = nn.Parameter(last.weight.new_empty(len(origins), last.in_features))
    if last.bias is not None:
        last.bias = nn.Parameter(last.bias.new_empty(len(origins)))
    set_head_weights(module, torch.stack(rows))


def name_outputs(config: Any, labels: Sequence[str], *, multi_label: bool) -> None:
    """Write into a model's config which labels its outputs have, and whether several can apply."""
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = f"{'multi' if multi_label else 'single'}_label_classification"


def forget_activation(config: Any) -> None:
    """Remove a CrossEncoder's activation from its config, which then alone says what it is."""
    for key in ("sentence_transformers", "sbert_ce_default_activation_function"):
        vars(config).pop(key, None)


def pools_first_token(location: Location) -> bool:
    """Return True if the model is a sentence encoder that was trained for its first token."""
    pooling = [x["path"] for x in location.read("modules.json") if x["type"].endswith("Pooling")]
    settings = location.read(f"{pooling[0]}/config.json") if pooling else {}
    return bool(settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls")


@torch.no_grad()
def expose_embedding(module: Any, *, mean: bool) -> None:
    """Make the text's embedding the input of a new classifier's last layer.

    With `mean`, the embedding is the mean of the tokens if the model is a BERT, RoBERTa or
    DistilBERT. Otherwise it is whatever the model's class reads, which is usually the first token.
    """
    if hasattr(module.config, _FIXED):
        return
    names, last = {layer: name for name, layer in module.named_modules()}, last_layer(module)
    fixed = []
    for layer, name in names.items():
        is_square = isinstance(layer, nn.Linear) and layer.in_features == layer.out_features
        is_in_body = name.startswith(f"{module.base_model_prefix}.")
        if is_square and layer is not last and (not is_in_body or "pooler" in name):
            _copy_input(layer, _DENSE_GAIN, _RELU_SHIFT * (name == "pre_classifier"))
            fixed.append(name)
    if mean and recognise(module):
        fixed.append(_append_mean_block(module))
    setattr(module.config, _FIXED, fixed)


def freeze_fixed_layers(module: Any) -> None:
    """Keep any optimizer away from the layers that `expose_embedding` set."""
    prefixes = tuple(f"{name}." for name in getattr(module.config, _FIXED, ()))
    for name, weight in module.named_parameters():
        if name.startswith(prefixes):
            weight.requires_grad_(False)


def _append_mean_block(module: Any) -> str:
    """Add a block that gives every token the normalised mean of all, and return its name."""
    name, blocks = next(x for x in module.named_modules() if isinstance(x[1], nn.ModuleList))
    # The memo keeps the copy's config the model's own.
    blocks.append(copy.deepcopy(blocks[-1], {id(module.config): module.config}))
    module.config.num_hidden_layers = len(blocks)
    architecture = recognise(module)
    assert architecture is not None
    block = architecture.blocks[-1]
    for weight in blocks[-1].parameters():
        weight.zero_()
    _copy_input(block.value, 1.0)
    _copy_input(block.attention_out, _MEAN_GAIN)
    block.attention_norm.weight.fill_(1.0)
    block.norm.weight.fill_(1.0)
    return f"{name}.{len(blocks) - 1}"


def _copy_input(layer: nn.Linear, gain: float, shift: float = 0.0) -> None:
    nn.init.eye_(layer.weight).mul_(gain)
    if layer.bias is not None:
        layer.bias.fill_(shift)
