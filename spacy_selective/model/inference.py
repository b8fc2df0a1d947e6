"""Choose a run time for a model, and run it on texts to get logits and hidden states."""

import importlib.util
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..core.errors import SelectiveError, first_line, require_choice
from ..core.numeric import Array
from ..core.turns import pass_turn
from .architecture import Architecture, recognise
from .encoding import Encoded, Encoder, Texts, batches_by_length
from .hardware import has_native_bfloat16, has_onednn_int8
from .int8 import inputs_seen
from .packed import PackedRuntime
from .parity import SAMPLE, fast_path, ignores_padding
from .runtime import GeneralRuntime, Output, Readout, Runtime

PRECISIONS = {"torch": ("float32", "bfloat16", "float16", "int8"), "onnx": ("float32", "int8")}
_ASSUMED_DEVICES = {"bfloat16": "cpu", "float16": "cuda"}
"""The half precisions, each with the device that stands in where none was stored."""
_HOME_PROCESS = os.getpid()


@dataclass(frozen=True)
class Backend:
    """The run time and the precision in which a model runs."""

    runtime: str = "torch"
    precision: str = "float32"
    device: str | None = None
    """The kind of device. It is set only in half precision, where each rounds differently."""

    def __post_init__(self) -> None:
        assumed = _ASSUMED_DEVICES.get(self.precision)
        object.__setattr__(self, "device", assumed and (self.device or assumed))

    @classmethod
    def choose(cls, runtime: str, precision: str) -> "Backend":
        """Return the backend for these settings, or raise a SelectiveError if there is none.

        The run time `auto` means torch, whose packed path is the fastest exact one. For int8 it
        means ONNX, which runs on every processor, and which stored pipelines were calibrated with.
        """
        require_choice("runtime", runtime, ["auto", *PRECISIONS])
        if runtime == "auto":
            runtime = "onnx" if precision == "int8" else "torch"
        require_choice(f"precision, on the {runtime} run time,", precision, PRECISIONS[runtime])
        return cls(runtime, precision)

    def obstacle(self, module: Any) -> str | None:
        """Return why this machine cannot run `module` on this backend, or None if it can."""
        device = module.device
        if self.runtime == "onnx":
            if not all(importlib.util.find_spec(name) for name in ("onnx", "onnxruntime")):
                return "ONNX Runtime is not installed (it comes with the `onnx` extra)"
            if device.type != "cpu":
                return "the onnx run time is for CPUs, and the model is on a GPU"
            if recognise(module) is None:
                return "the onnx run time is for BERT, RoBERTa and DistilBERT encoders"
        elif self.precision == "int8":
            if device.type != "cpu" or not has_onednn_int8():
                return "int8 on torch is for x86 processors with AVX2"
            if recognise(module) is None:
                return "int8 is for BERT, RoBERTa and DistilBERT encoders"
        if self.precision == "bfloat16" and not has_native_bfloat16(device):
            return "this processor has no native bfloat16"
        if self.precision == "float16" and device.type == "cpu":
            return "float16 needs a GPU"
        return None

    def on(self, module: Any, name: str, warn: Callable[[str], None]) -> "Backend":
        """Return this backend on the module's device, or warn and return the default instead."""
        if obstacle := self.obstacle(module):
            warn(f"{name} runs on {Backend()}, not on {self}: {obstacle}.")
        return Backend() if obstacle else replace(self, device=module.device.type)

    def require(self, module: Any) -> None:
        """Raise a SelectiveError if this machine cannot run `module` on this backend."""
        if obstacle := self.obstacle(module):
            raise SelectiveError(
                f"Cannot run on {self}: {obstacle}. Use --runtime torch --precision float32."
            )

    @property
    def arithmetic(self) -> str:
        """A name that backends share if they give the same results on the same device."""
        return "torch's own int8" if self == Backend("torch", "int8") else self.precision

    def __str__(self) -> str:
        return f"{self.runtime} {self.precision}"


class ModelRunner:
    """Run one module on a backend, through the fastest run time that gives its answers.

    The run time is built on first use. A runner is safe to share between threads, to fork and to
    pickle.
    """

    def __init__(self, module: Any, encoder: Encoder, readout: Readout, backend: Backend) -> None:
        self.module, self.encoder, self.readout, self.backend = module, encoder, readout, backend
        self._by_process: dict[int, tuple[threading.Lock, list[Runtime]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelRunner, (self.module, self.encoder, self.readout, self.backend)

    def run(self, rows: Sequence[Texts], layers: Sequence[int] = ()) -> tuple[Output, Array]:
        """Return the output for one or more rows, in order, and a mask of the truncated ones.

        The output has hidden states for each of `layers`, which count from 1. Raises a
        SelectiveError if the model fails, or gives NaN or infinity.
        """
        with self._process_state()[0]:
            encoded = self.encoder.encode(rows)
        order, outputs = self._run(encoded, layers)
        back = np.argsort(order)
        values = np.concatenate([output.values for output in outputs])[back]
        states = np.concatenate([output.states for output in outputs])[back]
        return Output(values, states), np.array([row.truncated for row in encoded])

    def run_tokens(self, rows: Sequence[Encoded]) -> list[Array]:
        """Return a token classifier's logits for each tokenized row, as (tokens, tags)."""
        if not rows:
            return []
        order, outputs = self._run(rows, ())
        ends = np.cumsum([len(rows[index].ids) for index in order])
        logits = np.split(np.concatenate([output.values for output in outputs]), ends[:-1])
        return [logits[index] for index in np.argsort(order)]

    def _process_state(self) -> tuple[threading.Lock, list[Runtime]]:
        """Return this process's lock and run time, since neither survives a fork."""
        return self._by_process.setdefault(os.getpid(), (threading.Lock(), []))

    def _run(self, rows: Sequence[Encoded], layers: Sequence[int]) -> tuple[Array, list[Output]]:
        """Return the order in which the rows ran, and the output of each batch."""
        (lock, built), outputs = self._process_state(), []
        try:
            with lock:
                if not built:
                    built.append(self._build())
            runtime = built[0]
            batches = list(batches_by_length(rows, runtime.batch_tokens, runtime.mixes_lengths))
            for batch in batches:
                pass_turn()
                with lock:
                    outputs.append(runtime.run([rows[i] for i in batch], layers))
        except (IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
            lengths = [len(row.ids) for row in rows]
            raise SelectiveError(
                f"{type(self.module).__name__} failed on rows of {min(lengths)} to "
                f"{max(lengths)} tokens: {first_line(error)}. Check that the model runs in "
                "transformers with this tokenizer. If only long rows fail, lower max_length."
            ) from error
        if not all(np.isfinite(output.values).all() for output in outputs):
            raise SelectiveError(
                f"The model gave NaN or infinity on {self.backend}. Use float32; if that is "
                "what ran, its weights are damaged or its training diverged."
            )
        return np.concatenate(batches), outputs

    def _build(self) -> Runtime:
        limit_threads_after_fork()
        self.module.eval()
        model = (self.module, self.encoder, self.readout)
        precision = self.backend.precision
        # Lower precision differs by design, so the trial is of the same code in float32.
        fast = fast_path(*model, lambda architecture: self._fast(architecture, "float32"))
        if fast is None:
            precision = "float32" if precision == "int8" else precision
            # In half precision, padding changes the rounding. A GPU needs its full batches anyway.
            may_pad = precision == "float32" or self.module.device.type != "cpu"
            mixes = may_pad and ignores_padding(*model)
            return GeneralRuntime(self.module, self.readout, precision, mixes)
        architecture, runtime = fast
        return runtime if precision == "float32" else self._fast(architecture, precision)

    def _fast(self, architecture: Architecture, precision: str) -> Runtime:
        def run_sample() -> None:
            GeneralRuntime(self.module, self.readout).run(self.encoder.encode(SAMPLE), ())

        if self.backend.runtime == "torch":
            seen = inputs_seen(architecture, run_sample) if precision == "int8" else None
            return PackedRuntime(architecture, self.readout.pooling, precision, seen)
        from .onnx_runtime import OnnxRuntime

        return OnnxRuntime(architecture, self.readout.pooling, precision, run_sample)


def limit_threads_after_fork() -> None:
    """Limit torch to one thread if this process is a forked child, which would hang with more."""
    if os.getpid() != _HOME_PROCESS:
        torch.set_num_threads(1)
