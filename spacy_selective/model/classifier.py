"""A Hugging Face sequence classifier: loading it, running it and its gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from ..core.errors import SelectiveError, listed, warn
from ..core.labels import match_labels
from ..core.numeric import Array, logsumexp, softmax
from .architecture import recognise
from .container import wrap
from .encoding import Encoded, Encoder, Texts, batches_by_length, pad
from .inference import Backend, Engine, limit_threads_after_fork
from .loading import fingerprint, load_model, loading, save_model
from .packed_training import training_logits


@dataclass(frozen=True)
class LoadOptions:
    max_length: int | None = None
    truncation: str = "longest_first"
    trust_remote_code: bool = False


@dataclass(frozen=True)
class Inference:
    logits: Array
    """(n, outputs), float64. A single logit z is given as [0, z]."""
    states: Array
    truncated: Array


class Classifier:
    def __init__(self, tokenizer: Any, module: Any, options: LoadOptions) -> None:
        self.tokenizer, self.module = tokenizer, module
        self.thinc_model = wrap(tokenizer, module)
        self.encoder = Encoder(tokenizer, module.config, options.max_length, options.truncation)
        self._fingerprint: str | None = None
        self._engine: Engine | None = None

    @classmethod
    def load(
        cls, name: str, options: LoadOptions, *, own: bool = False, like: "Classifier | None" = None
    ) -> "Classifier":
        """A fine-tuned model. `own` says that we saved it, and so have checked it before.

        `like` is the final model of which this is a checkpoint, and lends it its tokenizer.
        """
        limit_threads_after_fork()
        tokenizer, module, made_up = load_model(
            name,
            AutoModelForSequenceClassification,
            trust_remote_code=options.trust_remote_code,
            use_safetensors=own or None,
            tokenizer=like and like.tokenizer,
        )
        if made_up:
            raise SelectiveError(
                f"{name} is not a fine-tuned classifier: it has no weights for "
                f"{listed(made_up, 2)}. Fine-tune it with `spacy-selective train --base-model`."
            )
        config = module.config
        if config.problem_type == "multi_label_classification" and config.num_labels > 1:
            raise SelectiveError(
                f"{name} is a multi-label model, and a confidence needs one right label a row. "
                "Use a model with exclusive labels."
            )
        if like and _output_names(config) != like.outputs:
            raise SelectiveError(f"{name} has other labels than the model. Check --checkpoints.")
        if not (own or like) and config.num_labels == 1 and _looks_like_regressor(name, config):
            warn(
                f"{name} has one output and looks like a regressor. It is read as the log-odds "
                "of label 1, so trust its confidence only after calibrating on 0/1 labels."
            )
        return cls(tokenizer, module, options)

    @classmethod
    def for_training(cls, name: str, labels: Sequence[str], options: LoadOptions) -> "Classifier":
        """Keep the model's head if it has these labels, in any order. Else start a new one."""
        trust = options.trust_remote_code
        with loading(name) as source:
            config = AutoConfig.from_pretrained(name, trust_remote_code=trust, **source)
        own = _output_names(config)
        positions = match_labels(labels, own)
        is_classifier = "SequenceClassification" in "".join(config.architectures or ())
        fits = is_classifier and set(positions.values()) == set(range(len(own)))
        if not fits or config.num_labels > 1:
            names = sorted(labels, key=lambda label: positions[label] or 0) if fits else labels
            config.id2label = dict(enumerate(names))
            config.label2id = {label: index for index, label in enumerate(names)}
            config.problem_type = "single_label_classification"
        tokenizer, module, _ = load_model(
            name,
            AutoModelForSequenceClassification,
            config=config,
            ignore_mismatched_sizes=True,
            trust_remote_code=trust,
        )
        if is_classifier and not fits:  # An old head of the same size would match by position.
            last = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)][-1]
            last.reset_parameters()
        return cls(tokenizer, module, options)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The model's own name for each column of the logits."""
        return _output_names(self.module.config)

    @property
    def probe_layers(self) -> list[int]:
        """At 1/2, 2/3 and 5/6 of the depth."""
        depth = self.module.config.num_hidden_layers
        return sorted({max(1, round(depth * share)) for share in (1 / 2, 2 / 3, 5 / 6)})

    @property
    def fingerprint(self) -> str:
        if self._fingerprint is None:
            self._fingerprint = fingerprint(self.module)
        return self._fingerprint

    def weights_changed(self) -> None:
        self._fingerprint = self._engine = None

    def infer(
        self, rows: Sequence[Texts], backend: Backend, layers: Sequence[int] = ()
    ) -> Inference:
        engine = self._engine
        if engine is None or engine.backend != backend:
            engine = self._engine = Engine(self.module, self.encoder, "logits", backend)
        output, truncated = engine.run(rows, layers)
        return Inference(_two_or_more(output.values), output.states, truncated)

    def backprop(self, rows: Sequence[Texts], gold: Array) -> float:
        """Add the gradient of the mean cross-entropy to the weights', and return that loss.

        The batch is taken in parts of like length: the same gradient in bounded memory.
        """
        self.weights_changed()
        encoded, loss = self.encoder.encode(rows), 0.0
        device = self.module.device.type
        for part in batches_by_length(encoded, 4096 if device == "cpu" else 16384):
            raw, backward = self._begin_update([encoded[index] for index in part])
            logits, own = _two_or_more(raw), (range(len(part)), gold[part])
            loss += float((logsumexp(logits) - logits[own]).sum()) / len(rows)
            gradient = softmax(logits)
            gradient[own] -= 1
            with torch.autocast(device, enabled=False):
                backward((gradient[:, -raw.shape[1] :] / len(rows)).astype(np.float32))
        return loss

    def _begin_update(self, rows: Sequence[Encoded]) -> tuple[Array, Callable[[Array], object]]:
        architecture = recognise(self.module) if self.module.device.type == "cpu" else None
        if architecture is not None:
            self.module.train()
            logits = training_logits(architecture, rows).float()
            return logits.detach().numpy(), lambda d: torch.autograd.backward(
                logits, torch.tensor(d)
            )
        model = self.thinc_model
        raw, backward = model.begin_update(pad(rows, self.module.config.pad_token_id))
        return model.ops.to_numpy(raw), lambda d: backward(model.ops.asarray2f(d))

    def save(self, folder: Path) -> None:
        save_model(folder, self.tokenizer, self.module)


def _output_names(config: Any) -> tuple[str, ...]:
    if config.num_labels == 1:
        return ("0", "1")
    return tuple(str(config.id2label[index]) for index in range(config.num_labels))


def _two_or_more(logits: Array) -> Array:
    values = logits.astype(np.float64)
    return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values


def _looks_like_regressor(name: str, config: Any) -> bool:
    return bool(config.problem_type == "regression" or "stsb" in name.replace("-", "").lower())
