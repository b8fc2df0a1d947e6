"""Describe BERT, RoBERTa and DistilBERT as one architecture, for the fast run times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .encoding import Encoded

_BERT_LIKE = ("bert", "roberta", "xlm-roberta", "camembert")


@dataclass(frozen=True)
class Block:
    """The layers of one transformer block: self-attention, and then the feed-forward network."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_out: nn.Linear
    attention_norm: nn.LayerNorm
    up: nn.Linear
    down: nn.Linear
    norm: nn.LayerNorm


@dataclass(frozen=True)
class Architecture:
    """References to a Hugging Face module's own layers. No weight is copied."""

    words: nn.Embedding
    positions: nn.Embedding
    types: nn.Embedding | None
    norm: nn.LayerNorm
    blocks: Sequence[Block]
    heads: int
    first_position: int
    """The position id of the first token. RoBERTa counts from past its padding id."""
    head: Callable[[Tensor], Tensor] | None
    """The map from a token's last hidden state to logits, or None for a bare encoder."""
    dropout: float
    attention_dropout: float
    drops_attention_output: bool

    def embed(self, rows: Sequence[Encoded]) -> Tensor:
        """Return the input embeddings of all rows' tokens, end to end, as (tokens, width)."""
        states = self.words(torch.tensor([token for row in rows for token in row.ids]))
        if self.types is not None:
            types = [kind for row in rows for kind in row.types or ()]
            states += self.types(torch.tensor(types)) if types else self.types.weight[0]
        places = np.concatenate([np.arange(len(row.ids)) for row in rows]) + self.first_position
        normed: Tensor = self.norm(states.add_(self.positions(torch.from_numpy(places))))
        return normed


def recognise(module: Any) -> Architecture | None:
    """Return the architecture of `module`, or None if no fast run time computes it exactly."""
    config = module.config
    stock = type(module).__module__.startswith("transformers.models.")
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    plain = (
        getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not getattr(config, "is_decoder", False)
        and not getattr(config, "pruned_heads", None)
    )
    if not (stock and plain and activation == "gelu"):
        return None
    if config.model_type not in ("distilbert", *_BERT_LIKE):
        return None
    found = _distilbert(module) if config.model_type == "distilbert" else _bert(module)
    tags_tokens = type(module).__name__.endswith("ForTokenClassification")
    return replace(found, head=module.classifier) if tags_tokens else found


def _bert(module: Any) -> Architecture:
    base, is_bert = module.base_model, module.config.model_type == "bert"
    blocks = [
        Block(
            layer.attention.self.query,
            layer.attention.self.key,
            layer.attention.self.value,
            layer.attention.output.dense,
            layer.attention.output.LayerNorm,
            layer.intermediate.dense,
            layer.output.dense,
            layer.output.LayerNorm,
        )
        for layer in base.encoder.layer
    ]

    def head(first: Tensor) -> Tensor:
        states = first[:, None]
        logits: Tensor = module.classifier(
            module.dropout(base.pooler(states)) if is_bert else states
        )
        return logits

    return Architecture(
        base.embeddings.word_embeddings,
        base.embeddings.position_embeddings,
        base.embeddings.token_type_embeddings,
        base.embeddings.LayerNorm,
        blocks,
        module.config.num_attention_heads,
        0 if is_bert else module.config.pad_token_id + 1,
        None if base is module else head,
        module.config.hidden_dropout_prob,
        module.config.attention_probs_dropout_prob,
        drops_attention_output=True,
    )


def _distilbert(module: Any) -> Architecture:
    base = module.base_model
    blocks = [
        Block(
            layer.attention.q_lin,
            layer.attention.k_lin,
            layer.attention.v_lin,
            layer.attention.out_lin,
            layer.sa_layer_norm,
            layer.ffn.lin1,
            layer.ffn.lin2,
            layer.output_layer_norm,
        )
        for layer in base.transformer.layer
    ]

    def head(first: Tensor) -> Tensor:
        logits: Tensor = module.classifier(module.dropout(module.pre_classifier(first).relu()))
        return logits

    return Architecture(
        base.embeddings.word_embeddings,
        base.embeddings.position_embeddings,
        None,
        base.embeddings.LayerNorm,
        blocks,
        module.config.n_heads,
        0,
        None if base is module else head,
        module.config.dropout,
        module.config.attention_dropout,
        drops_attention_output=False,
    )
