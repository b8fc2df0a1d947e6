"""Inference as one interface: texts in, logits and probed states out."""

import importlib.util
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..core.errors import SelectiveError, first_line, require_choice
from ..core.numeric import Array
from .architecture import Architecture, recognise
from .encoding import Encoder, Texts, batches_by_length
from .hardware import has_native_bfloat16
from .packed import PackedRuntime
from .parity import SAMPLE, fast_path, ignores_padding
from .runtime import GeneralRuntime, Output, Readout, Runtime

PRECISIONS = {"torch": ("float32", "bfloat16", "float16"), "onnx": ("float32", "int8")}
_HOME_PROCESS = os.getpid()


@dataclass(frozen=True)
class Backend:
    runtime: str = "torch"
    precision: str = "float32"

    @classmethod
    def choose(cls, runtime: str, precision: str) -> "Backend":
        """`auto` is torch, whose packed path is the fastest exact one, unless only ONNX will do."""
        require_choice("runtime", runtime, ["auto", *PRECISIONS])
        if runtime == "auto":
            runtime = "onnx" if precision == "int8" else "torch"
        require_choice(f"precision, on the {runtime} run time,", precision, PRECISIONS[runtime])
        return cls(runtime, precision)

    def obstacle(self, module: Any) -> str | None:
        """Why this machine cannot run the module so, if it cannot."""
        device = module.device
        if self.runtime == "onnx":
            if not all(importlib.util.find_spec(name) for name in ("onnx", "onnxruntime")):
                return "ONNX Runtime is not installed (it comes with the `onnx` extra)"
            if device.type != "cpu":
                return "the onnx run time is for CPUs, and spaCy is set to a GPU"
            if recognise(module) is None:
                return "the onnx run time is for BERT, RoBERTa and DistilBERT encoders"
        if self.precision == "bfloat16" and not has_native_bfloat16(device):
            return "this processor has no native bfloat16"
        if self.precision == "float16" and device.type == "cpu":
            return "float16 needs a GPU"
        return None

    def __str__(self) -> str:
        return f"{self.runtime} {self.precision}"


class Engine:
    """Runs one module. Safe to share between threads, to fork and to pickle."""

    def __init__(self, module: Any, encoder: Encoder, readout: Readout, backend: Backend) -> None:
        self.module, self.encoder, self.readout, self.backend = module, encoder, readout, backend
        self._by_process: dict[int, tuple[threading.Lock, list[Runtime]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.module, self.encoder, self.readout, self.backend)

    def run(self, rows: Sequence[Texts], layers: Sequence[int] = ()) -> tuple[Output, Array]:
        """The output for one or more rows, in their order, and which of them were truncated."""
        # Neither a lock nor a pool of threads survives a fork, so each process has its own.
        lock, built = self._by_process.setdefault(os.getpid(), (threading.Lock(), []))
        with lock:
            encoded = self.encoder.encode(rows)
            try:
                if not built:
                    built.append(self._build())
                runtime = built[0]
                batches = list(
                    batches_by_length(encoded, runtime.batch_tokens, runtime.mixes_lengths)
                )
                outputs = [runtime.run([encoded[i] for i in batch], layers) for batch in batches]
            except (IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
                lengths = [len(row.ids) for row in encoded]
                raise SelectiveError(
                    f"{type(self.module).__name__} failed on rows of {min(lengths)} to "
                    f"{max(lengths)} tokens: {first_line(error)}. Check that the model runs in "
                    "transformers with this tokenizer. If only long rows fail, lower max_length."
                ) from error
        back = np.argsort(np.concatenate(batches))
        values = np.concatenate([output.values for output in outputs])[back]
        if not np.isfinite(values).all():
            raise SelectiveError(
                f"The model gave NaN or infinity on {self.backend}. Use float32; if that is "
                "what ran, its weights are damaged or its training diverged."
            )
        states = np.concatenate([output.states for output in outputs])[back]
        return Output(values, states), np.array([row.truncated for row in encoded])

    def _build(self) -> Runtime:
        limit_threads_after_fork()
        self.module.eval()
        parts = (self.module, self.encoder, self.readout)
        precision = self.backend.precision
        # Lower precision differs by design, so the trial is of the same code in float32.
        fast = fast_path(*parts, lambda architecture: self._fast(architecture, "float32"))
        if fast is None:
            precision = "float32" if self.backend.runtime == "onnx" else precision
            return GeneralRuntime(self.module, self.readout, precision, ignores_padding(*parts))
        architecture, runtime = fast
        return runtime if precision == "float32" else self._fast(architecture, precision)

    def _fast(self, architecture: Architecture, precision: str) -> Runtime:
        if self.backend.runtime == "torch":
            return PackedRuntime(architecture, self.readout.pooling, precision)
        from .onnx_runtime import OnnxRuntime

        def exercise() -> None:
            GeneralRuntime(self.module, self.readout).run(self.encoder.encode(SAMPLE), ())

        return OnnxRuntime(architecture, self.readout.pooling, precision, exercise)


def limit_threads_after_fork() -> None:
    """torch hangs in a forked child that uses more than one thread."""
    if os.getpid() != _HOME_PROCESS:
        torch.set_num_threads(1)
