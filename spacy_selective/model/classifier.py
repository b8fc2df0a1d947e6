"""Load, run and train a Hugging Face sequence classifier."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from ..core.errors import SelectiveError, listed, warn
from ..core.labels import match_labels
from ..core.numeric import Array, logsumexp, sigmoid, softmax
from ..core.progress import run_rows
from .architecture import Architecture, recognise
from .container import wrap
from .encoding import Encoded, Encoder, Texts, batches_by_length
from .head import (
    expose_embedding,
    forget_activation,
    freeze_fixed_layers,
    last_layer,
    name_outputs,
    pools_first_token,
    rearrange_outputs,
)
from .inference import Backend, ModelRunner, limit_threads_after_fork
from .loading import fingerprint, load_config, load_model, load_saved, save_model
from .location import loading
from .packed import PackedRuntime
from .packed_training import training_logits
from .parity import fast_path, ignores_padding, probe_token
from .runtime import Readout, forward
from .vetting import (
    adopt_cross_encoder,
    is_multi_label,
    refuse_setfit,
    require_whole_classifier,
    score_objection,
)
from .windows import Passages

_AUTO = AutoModelForSequenceClassification


@dataclass(frozen=True)
class LoadOptions:
    """The limit on a row's tokens, what becomes of a longer one, and if a model's code may run."""

    max_length: int | None = None
    truncation: str = "longest_first"
    trust_remote_code: bool = False
    windows: bool = False
    """Whether a longer row is read in windows, whose logits are averaged."""


@dataclass(frozen=True)
class Inference:
    """What a classifier computed for n rows."""

    logits: Array
    """The logits in float64, as (n, outputs). A single logit z is given as [0, z]."""
    states: Array
    """The hidden states of the probed token, as (n, requested layers, width)."""
    truncated: Array
    """For each row, whether some of its text was cut off."""
    windows: Sequence[Array] = ()
    """If some row was read in windows, the (windows, outputs) logits of each row."""

    def pooled(self, passages: Passages) -> "Inference":
        """Return the result for whole rows, given that this one is for their `passages`."""
        if not passages.is_cut:
            return self
        logits, states = passages.mean(self.logits), passages.mean(self.states)
        truncated = passages.mean(self.truncated.astype(float)) > 0
        return Inference(logits, states, truncated, passages.split(self.logits))


class Classifier:
    """Run and train a sequence classifier, given its tokenizer and its torch module."""

    def __init__(self, tokenizer: Any, module: Any, options: LoadOptions) -> None:
        self.tokenizer, self.module, self.options = tokenizer, module, options
        self.thinc_model = wrap(tokenizer, module)
        self.prompt: str = getattr(module.config, "selective_prompt", "")
        self.encoder = Encoder(
            tokenizer, module, options.max_length, options.truncation, self.prompt
        )
        self.new_outputs = np.zeros(len(self.outputs), dtype=bool)
        """A mask of the outputs that were added for training, and had learnt nothing then."""
        freeze_fixed_layers(module)
        self._fingerprint: str | None = None
        self._runners: dict[Backend, ModelRunner] = {}

    @classmethod
    def load(
        cls, name: str, options: LoadOptions, like: "Classifier | None" = None
    ) -> "Classifier":
        """Load and return the fine-tuned classifier in a folder or on the hub.

        If `name` is a checkpoint, `like` is the final model, which lends it its tokenizer and
        prompt. Raises a SelectiveError if the model cannot be loaded, is no complete classifier,
        gives no probabilities, or has other labels than `like`.
        """
        limit_threads_after_fork()
        with loading(name) as location:
            refuse_setfit(location)
            loaded = load_model(
                location, _AUTO, options.trust_remote_code, tokenizer=like and like.tokenizer
            )
            module, config = loaded.module, loaded.module.config
            if like is None:
                adopt_cross_encoder(loaded.home, loaded.tokenizer, config)
            has_names = bool(location.read("config.json"))  # An adapter may have none.
        claimed = config.architectures or ()
        require_whole_classifier(name, claimed, module, loaded.missing, loaded.unused)
        if like is not None:
            names = _output_names(config)
            if len(names) != len(like.outputs) or (has_names and names != like.outputs):
                raise SelectiveError(
                    f"{name} has other labels than the model. Check --checkpoints."
                )
            config.selective_prompt = like.prompt
        elif objection := score_objection(config):
            raise SelectiveError(
                f"{name} {objection}, and a confidence needs probabilities. Use a classifier."
            )
        elif config.num_labels == 1 and _looks_like_regressor(name, config):
            warn(
                f"{name} has one output and looks like a regressor. It is read as the log-odds "
                "of label 1, so trust its confidence only after calibrating on 0/1 labels."
            )
        return cls(loaded.tokenizer, module, options)

    @classmethod
    def restore(cls, folder: Path, options: LoadOptions) -> "Classifier":
        """Load and return the classifier that `save` wrote to `folder`."""
        limit_threads_after_fork()
        loaded = load_saved(folder, _AUTO, options.trust_remote_code)
        require_whole_classifier(str(folder), (), loaded.module, loaded.missing, loaded.unused)
        if objection := score_objection(loaded.module.config):
            warn(
                f"{folder} {objection}, so doc.cats and maxprob are not its own scores. Calibrate "
                "a model with exclusive labels."
            )
        return cls(loaded.tokenizer, loaded.module, options)

    @classmethod
    def for_training(
        cls,
        name: str,
        labels: Sequence[str],
        options: LoadOptions,
        shares: Array | None = None,
        *,
        embeds: bool = False,
    ) -> "Classifier":
        """Load the model `name`, and return a classifier for `labels` that is ready to train.

        The model keeps its head if that has these labels, in any order, and otherwise gets a new
        one. `shares` makes the task multi-label: it gives the probability that a new head starts
        out with for each label. With `embeds`, a new head reads the text's embedding.
        """
        with loading(name) as location:
            config = load_config(location, _AUTO, options.trust_remote_code)
            outputs = _output_names(config)
            positions = match_labels(labels, outputs)
            is_classifier = "SequenceClassification" in "".join(config.architectures or ())
            fits = is_classifier and set(positions.values()) == set(range(len(outputs)))
            fits &= shares is None or config.num_labels > 1
            if not fits or config.num_labels > 1:
                names = sorted(labels, key=lambda label: positions[label] or 0) if fits else labels
                name_outputs(config, names, multi_label=shares is not None)
            loaded = load_model(location, _AUTO, options.trust_remote_code, config=config)
            module = loaded.module
            if fits:
                adopt_cross_encoder(loaded.home, loaded.tokenizer, module.config)
            if embeds and not fits:
                expose_embedding(module, mean=not pools_first_token(loaded.home))
        forget_activation(module.config)
        last = last_layer(module)
        if is_classifier and not fits:  # An old head of the same size would match by position.
            last.reset_parameters()
        if shares is not None and not fits and last.bias is not None:
            last.bias.data = torch.tensor(shares, dtype=torch.float32).logit(eps=1e-4)
        body = f"{module.base_model_prefix}."
        if new := [key for key in loaded.missing if key.startswith(body) and "pooler" not in key]:
            warn(
                f"{name} has no weights for {listed(new, 2)}, so they start from random values. "
                f"Check that it is a base model for {type(module).__name__}."
            )
        classifier = cls(loaded.tokenizer, module, options)
        classifier.new_outputs[:] = not fits
        return classifier

    def with_outputs(
        self,
        labels: Sequence[str],
        origins: Sequence[int | None],
        options: LoadOptions,
        *,
        multi_label: bool,
    ) -> "Classifier":
        """Return a classifier for `labels` that takes over this one's module.

        `origins` has, for each label, the output of this classifier whose weights it keeps, or None
        for a label that starts from zero.
        """
        rearrange_outputs(self.module, origins)
        name_outputs(self.module.config, labels, multi_label=multi_label)
        forget_activation(self.module.config)
        classifier = Classifier(self.tokenizer, self.module, options)
        classifier.new_outputs[:] = [origin is None for origin in origins]
        return classifier

    @property
    def outputs(self) -> tuple[str, ...]:
        """The model's label for each column of the logits."""
        return _output_names(self.module.config)

    @property
    def multi_label(self) -> bool | None:
        """Whether the model is multi-label, or None if its config does not say."""
        config = self.module.config
        if is_multi_label(config):
            return True
        return False if config.problem_type or config.num_labels == 1 else None

    @property
    def probe_layers(self) -> list[int]:
        """The layers that probes read: those at 1/2, 2/3 and 5/6 of the depth, counted from 1."""
        depth = self.module.config.get_text_config().num_hidden_layers
        return sorted({max(1, round(depth * share)) for share in (1 / 2, 2 / 3, 5 / 6)})

    @property
    def probe_token(self) -> int | None:
        """The token that probes read (0 or -1), or None if the model gives no hidden states."""
        return probe_token(self.module, self.encoder)

    @cached_property
    def ignores_padding(self) -> bool:
        """Whether a row's logits stay the same when it is padded to the length of another."""
        is_known = recognise(self.module) is not None
        return is_known or ignores_padding(self.module, self.encoder, Readout())

    @property
    def fingerprint(self) -> str:
        """A hash of the weights and the prompt, which is cached until `weights_changed`."""
        if self._fingerprint is None:
            self._fingerprint = fingerprint(self.module, self.prompt)
        return self._fingerprint

    def weights_changed(self) -> None:
        """Drop the fingerprint and the run times, which were made from the earlier weights."""
        self._fingerprint, self._runners = None, {}

    def passages(
        self, rows: Sequence[Texts], as_input: Callable[[Texts], Texts] = tuple
    ) -> Passages:
        """Return the parts in which `rows` are read. `as_input` is as for `Passages.of`."""
        is_cut = self.options.windows
        return Passages.of(rows, self.encoder, as_input) if is_cut else Passages.whole(rows)

    def infer(
        self, rows: Sequence[Texts], backend: Backend, layers: Sequence[int] = (), token: int = 0
    ) -> Inference:
        """Run the model on one or more rows, and return their logits and hidden states.

        The states are those of the first token (`token` is 0) or the last (-1) after each of
        `layers`, which count from 1.
        """
        passages = self.passages(rows)
        return self.infer_once(passages.rows, backend, layers, token).pooled(passages)

    def infer_once(
        self, rows: Sequence[Texts], backend: Backend, layers: Sequence[int] = (), token: int = 0
    ) -> Inference:
        """Do what `infer` does, with one pass for each row, which truncates a long one."""
        runner, readout = self._runners.get(backend), Readout(probe_token=token)
        if runner is None or (layers and runner.readout != readout):
            runner = ModelRunner(self.module, self.encoder, readout, backend)
            self._runners[backend] = runner
        output, truncated = runner.run(rows, layers)
        return Inference(_two_or_more(output.values), output.states, truncated)

    def head_inputs(self, rows: Sequence[Texts], backend: Backend, title: str) -> Array:
        """Return what the last layer reads of each row, as (rows, width), under a progress bar."""
        runner = ModelRunner(self.module, self.encoder, Readout(), backend)

        def run(chunk: Sequence[Texts]) -> Array:
            passages = self.passages(chunk)  # That layer is linear, so the mean can come first.
            return passages.mean(runner.run(passages.rows)[0].values)

        with last_layer(self.module).register_forward_hook(lambda _, inputs, __: inputs[0]):
            return np.concatenate(run_rows(title, rows, run))

    def backprop(self, rows: Sequence[Texts], gold: Array, *, dropout: bool = True) -> float:
        """Add the gradient of the rows' mean cross-entropy to the weights', and return that loss.

        `gold` has each row's label index. For a multi-label model it is (n, labels), with 1, 0, or
        -1 for unknown. The rows run in smaller batches of like length, which gives the same
        gradient in bounded memory. For that, a row in windows first runs without a gradient.
        """
        self.weights_changed()
        passages, loss = self.passages(rows), 0.0
        encoded, device = self.encoder.encode(passages.rows), self.module.device
        owners = np.repeat(np.arange(len(rows)), passages.counts)
        is_part = passages.counts[owners] > 1
        pooled = np.zeros((len(encoded), len(self.outputs)))
        with torch.no_grad():
            for indices, raw in self._forward(encoded, np.flatnonzero(is_part), dropout=False):
                pooled[indices] = _two_or_more(raw.cpu().numpy())
        pooled = passages.mean(pooled)[owners]
        for indices, raw in self._forward(encoded, np.arange(len(encoded)), dropout=dropout):
            logits = _two_or_more(raw.detach().cpu().numpy())
            logits = np.where(is_part[indices, None], pooled[indices], logits)
            losses, gradient = _cross_entropy(logits, gold[owners[indices]])
            weights = passages.weights[indices]
            loss += float(losses @ weights) / len(rows)
            gradient = gradient[:, -raw.shape[1] :] * weights[:, None] / len(rows)
            with torch.autocast(device.type, enabled=False):
                raw.backward(raw.new_tensor(gradient))
        return loss

    def _forward(
        self, encoded: Sequence[Encoded], chosen: Array, *, dropout: bool
    ) -> Iterator[tuple[Array, torch.Tensor]]:
        """Yield the positions and the raw logits of each batch of the `chosen` rows."""
        architecture, mixed = self._trainable_architecture, self.ignores_padding
        self.module.train(dropout)
        if architecture is not None and not dropout:
            architecture = replace(architecture, dropout=0.0, attention_dropout=0.0)
        rows = [encoded[index] for index in chosen]
        tokens = 4096 if self.module.device.type == "cpu" else 16384
        for indices in batches_by_length(rows, tokens, mixed):
            batch = [rows[index] for index in indices]
            if architecture is None:
                yield chosen[indices], forward(self.module, batch)["logits"].float()
            else:
                yield chosen[indices], training_logits(architecture, batch).float()

    @cached_property
    def _trainable_architecture(self) -> Architecture | None:
        build = partial(PackedRuntime, pooling="logits", precision="float32")
        fast = fast_path(self.module, self.encoder, Readout(), build)
        return fast[0] if fast else None

    def save(self, folder: Path) -> None:
        """Write the model and its tokenizer to `folder`, in Hugging Face's format."""
        save_model(folder, self.tokenizer, self.module)


def declares_tags(name: str) -> bool:
    """Return True if the settings of the model `name` say that it is multi-label.

    No weights are loaded. Settings that cannot be read give False, and `Classifier.load` reports
    why.
    """
    with contextlib.suppress(SelectiveError), loading(name) as location:
        config = SimpleNamespace(**{"problem_type": None, **location.read("config.json")})
        config.num_labels = len(getattr(config, "id2label", "01"))
        adopt_cross_encoder(location, SimpleNamespace(model_max_length=0), config)
        return is_multi_label(config)
    return False


def _cross_entropy(logits: Array, gold: Array) -> tuple[Array, Array]:
    """Return each row's cross-entropy, and its gradient with respect to `logits`."""
    if gold.ndim == 2:
        losses = np.logaddexp(0, logits) - gold * logits
        return (losses * (gold >= 0)).sum(axis=1), (sigmoid(logits) - gold) * (gold >= 0)
    gradient, gold_cells = softmax(logits), (range(len(gold)), gold)
    gradient[gold_cells] -= 1
    return logsumexp(logits) - logits[gold_cells], gradient


def _output_names(config: Any) -> tuple[str, ...]:
    names = config.id2label  # Each attribute of a config is slow to get.
    return ("0", "1") if len(names) == 1 else tuple(str(names[n]) for n in range(len(names)))


def _two_or_more(logits: Array) -> Array:
    values = logits.astype(np.float64)
    return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values


def _looks_like_regressor(name: str, config: Any) -> bool:
    return bool(config.problem_type == "regression" or "stsb" in name.replace("-", "").lower())
