"""Hashes of other components' weights and patterns, and quick ways to see that they have changed.

Stored selectors hold these hashes, so none may be computed in another way.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from spacy.tokenizer import Tokenizer
from thinc.api import Model

from ..model.container import edits_of, torch_modules
from .fixed_texts import TEXTS

_WATCHED_PARAMETERS, _MOST_WATCHED_VALUES = 3, 10_000
_CLASS_AXES = {"upper": {"W": 0, "b": 0}, "lower": {"W": 1, "b": 0, "pad": 2}}
"""Where the parameters of an `ner`'s output layer have their classes."""


def sha256_of(chunks: Iterable[bytes]) -> str:
    """Return the first 32 hex digits of the SHA-256 of these `chunks`, one after the other."""
    state = hashlib.sha256()
    for chunk in chunks:
        state.update(chunk)
    return state.hexdigest()[:32]


def pattern_hash(ruler: Any) -> str:
    """Return a hash of a ruler's patterns, whatever their order."""
    return sha256_of(sorted(json.dumps(rule, sort_keys=True).encode() for rule in ruler.patterns))


def tokenizer_hash(tokenizer: Any) -> str:
    """Return a hash of the tokens of our fixed texts, and of the rules of spaCy's own tokenizer."""
    found: list[Any] = []
    for text in TEXTS:
        try:
            found.append([token.text for token in tokenizer(text)])
        except Exception:  # A tokenizer of the user's may accept only their kind of text.
            found.append(None)
    if isinstance(tokenizer, Tokenizer):
        regexes = [getattr(match, "__self__", None) for match in _matchers(tokenizer)]
        found += [getattr(regex, "pattern", None) for regex in regexes]
        found += sorted(tokenizer.rules or ())
    return sha256_of([json.dumps(found).encode()])


def tokenizer_glance(tokenizer: Any) -> list[Any]:
    """Return what changes when the tokenizer is replaced or gets other rules. It takes no time."""
    if not isinstance(tokenizer, Tokenizer):
        return [tokenizer]
    return [tokenizer, len(tokenizer.rules or ()), *_matchers(tokenizer)]


def _matchers(tokenizer: Any) -> list[Any]:
    names = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
    return [getattr(tokenizer, name) for name in names]


def thinc_hash(model: Model[Any, Any]) -> str:
    """Return a hash of a Thinc model's weights.

    It leaves out the classes that an `ner` grows when it meets a ruler's label, and never predicts.
    """
    layer, axes = _output_layer(model)
    grown = [n for n in _blank_classes(model) if n in model.attrs["unseen_classes"]]

    def values(node: Any, name: str) -> bytes:
        array = node.ops.to_numpy(node.get_param(name))
        return bytes((np.delete(array, grown, axes[name]) if node is layer else array).tobytes())

    return sha256_of(values(*parameter) for parameter in _parameters(model))


def mask_grown_classes(model: Model[Any, Any], wanted_hash: str) -> None:
    """Mask an `ner`'s grown classes again, if that gives `model` the `wanted_hash`.

    spaCy saves those classes, but not that they are masked.
    """
    blank = _blank_classes(model)
    if not blank or thinc_hash(model) == wanted_hash:
        return
    before = model.attrs["unseen_classes"]
    for first in range(len(blank)):
        model.attrs["unseen_classes"] = before | set(blank[first:])
        if thinc_hash(model) == wanted_hash:
            return
    model.attrs["unseen_classes"] = before


def torch_hash(model: Model[Any, Any]) -> str:
    """Return a hash of the weights of the torch modules inside a Thinc model."""
    return sha256_of(map(_tensor_bytes, _tensors(model)))


class WeightWatch:
    """Notices training without hashing every weight: it reads a few biases, which all move."""

    def __init__(self, model: Model[Any, Any]) -> None:
        by_size = sorted(_parameters(model), key=lambda x: x[0].get_param(x[1]).size)
        small = [x for x in by_size if x[0].get_param(x[1]).size <= _MOST_WATCHED_VALUES]
        self._smallest = (small or by_size[:1])[:_WATCHED_PARAMETERS]
        self._shimmed = [node for node in model.walk() if node.shims]
        self._tensors = _tensors(model)
        self._biases = sorted(self._tensors, key=lambda x: x.numel())[:_WATCHED_PARAMETERS]

    def glance(self) -> list[Any]:
        """Return a value that changes when the model is trained or its weights are replaced."""
        return [
            [node.ops.to_numpy(node.get_param(name)).tobytes() for node, name in self._smallest],
            [id(module) for node in self._shimmed for module in torch_modules(node)],
            [edits_of(tensor) for tensor in self._tensors],
            [_tensor_bytes(tensor) for tensor in self._biases],
        ]


def _parameters(model: Model[Any, Any]) -> list[tuple[Any, str]]:
    nodes = model.walk()
    return [(node, name) for node in nodes for name in node.param_names if node.has_param(name)]


def _output_layer(model: Model[Any, Any]) -> tuple[Any, dict[str, int]]:
    """Return the output layer of an `ner` or a parser, and its class axes. Others have none."""
    if "unseen_classes" not in model.attrs:
        return None, {}
    name = "upper" if model.attrs["has_upper"] else "lower"
    return model.get_ref(name), _CLASS_AXES[name]


def _blank_classes(model: Model[Any, Any]) -> list[int]:
    """Return the last classes of the output layer, as far as all their weights are zero."""
    layer, axes = _output_layer(model)
    if layer is None or not layer.has_param("W"):
        return []
    weights = np.moveaxis(layer.ops.to_numpy(layer.get_param("W")), axes["W"], 0)
    used = np.flatnonzero(weights.reshape(len(weights), -1).any(axis=1))
    return list(range(used.max(initial=-1) + 1, len(weights)))


def _tensors(model: Model[Any, Any]) -> list[Any]:
    named = (dict(module.named_parameters()) for module in torch_modules(model))
    return [tensors[name] for tensors in named for name in sorted(tensors)]


def _tensor_bytes(tensor: Any) -> bytes:
    return bytes(tensor.detach().float().cpu().numpy().tobytes())
