"""Run BERT, RoBERTa and DistilBERT encoders on ONNX Runtime.

The graph is built straight from the weights when the model is first used, so a pipeline stores no
second copy of them and loads wherever ONNX Runtime is missing.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from ..core.numeric import Array
from .architecture import Architecture, Block
from .encoding import Encoded
from .hardware import has_vnni
from .int8 import inputs_seen
from .runtime import Output, collect, reads_first_token

_FUSED = "com.microsoft"
_TINY = 1e-9


class OnnxRuntime:
    """Run an encoder's blocks as an ONNX graph on the CPU, and its embeddings and head in torch."""

    batch_tokens = 512
    mixes_lengths = True

    def __init__(
        self,
        architecture: Architecture,
        pooling: str,
        precision: str,
        run_sample: Callable[[], object],
    ) -> None:
        """Build the graph. For int8, `run_sample` is called to find the large input channels."""
        self._architecture, self._pooling = architecture, pooling
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 3
        # Threads that spin on after a run would take the cores from whatever runs next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        onnxruntime.disable_telemetry_events()
        peaks = _input_peaks(architecture, run_sample) if precision == "int8" else None
        graph = _Graph(architecture.heads, peaks)
        model = graph.build(architecture.blocks, first_only=reads_first_token(pooling))
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    @torch.inference_mode()
    def run(self, rows: Sequence[Encoded], layers: Sequence[int]) -> Output:
        """Return the output for one batch of rows, with the hidden states after `layers`."""
        lengths = np.array([len(row.ids) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        embedded = self._architecture.embed(rows).numpy()
        x = np.zeros((*mask.shape, embedded.shape[1]), dtype=np.float32)
        x[mask] = embedded
        last, firsts = self._session.run(None, {"x": x, "mask": mask.astype(np.int32)})
        if self._pooling == "mean":
            values = torch.from_numpy((last * mask[:, :, None]).sum(1) / lengths[:, None])
        else:
            values = torch.from_numpy(last[mask] if self._pooling == "tokens" else last[:, 0])
            values = self._architecture.head(values) if self._architecture.head else values
        return collect(values, [torch.from_numpy(firsts[:, depth - 1]) for depth in layers])


def _input_peaks(
    architecture: Architecture, run_sample: Callable[[], object]
) -> dict[nn.Module, Array]:
    """Return each linear layer's largest input by channel. `down` gains nothing, and has none."""
    seen = inputs_seen(architecture, run_sample)
    for block in architecture.blocks:
        seen.pop(block.down, None)
    return {layer: torch.maximum(x.high, -x.low).numpy() for layer, x in seen.items()}


class _Graph:
    """Build the graph from padded embeddings to the last states and each layer's first state."""

    def __init__(self, heads: int, peaks: Mapping[nn.Module, Array] | None) -> None:
        """Start an empty graph, whose matrix products are in int8 if `peaks` is given."""
        self._heads, self._peaks = heads, peaks
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def build(self, blocks: Sequence[Block], *, first_only: bool) -> bytes:
        """Return the serialized model. With `first_only`, its last block gives one token a row."""
        x, firsts = "x", []
        for block in blocks:
            x = self._block(x, block, first_only and block is blocks[-1])
            firsts.append(self._first(x))
        outputs = [x, self._node("Concat", *firsts, axis=1)]
        describe, width = helper.make_tensor_value_info, blocks[0].query.in_features
        inputs = [
            describe("x", TensorProto.FLOAT, ["rows", "tokens", width]),
            describe("mask", TensorProto.INT32, ["rows", "tokens"]),
        ]
        ends = [describe(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "encoder", inputs, ends, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        )

    def _block(self, x: str, block: Block, first_only: bool) -> str:
        queries = self._first(x) if first_only else x
        projections = [(queries, block.query), (x, block.key), (x, block.value)]
        bias = self._constant(torch.cat([layer.bias for _, layer in projections]))
        projected = [self._product(source, layer) for source, layer in projections]
        context = self._node(
            "MultiHeadAttention", *projected, bias, "mask", domain=_FUSED, num_heads=self._heads
        )
        x = self._add_and_norm(context, block.attention_out, queries, block.attention_norm)
        up = [self._product(x, block.up), self._constant(block.up.bias)]
        return self._add_and_norm(
            self._node("BiasGelu", *up, domain=_FUSED), block.down, x, block.norm
        )

    def _add_and_norm(self, x: str, layer: nn.Linear, skip: str, norm: nn.LayerNorm) -> str:
        constants = map(self._constant, (norm.weight, norm.bias, layer.bias))
        inputs = (self._product(x, layer), skip, *constants)
        return self._node("SkipLayerNormalization", *inputs, domain=_FUSED, epsilon=norm.eps)

    def _product(self, x: str, layer: nn.Linear) -> str:
        """Add the nodes for `layer` without its bias, which the next fused operation adds."""
        weight = layer.weight.detach().numpy()
        if self._peaks is None:
            return self._node("MatMul", x, self._constant(weight.T))
        if layer in self._peaks:
            # A few input channels are huge. Half of their size is moved into the weights.
            peaks = np.maximum(self._peaks[layer], np.median(self._peaks[layer]) + _TINY)
            shift = np.sqrt(peaks / (np.abs(weight).max(axis=0) + _TINY))
            x, weight = self._node("Mul", x, self._constant(1 / shift)), weight * shift
        # A scale for each token: one for the whole batch would tie a row to its neighbours.
        peak = self._node("ReduceMax", self._node("Abs", x), axes=[-1])
        step, zero = self._constant(np.array(1 / 127, "f")), self._constant(np.array(128, "B"))
        codes = self._node("QuantizeLinear", self._node("Div", x, peak), step, zero)
        scales = (np.abs(weight).max(axis=1) + _TINY) / 127
        rounded = np.rint(weight.T / scales)
        if has_vnni():
            operands = [self._constant(rounded.astype(np.int8)), step, self._constant(scales), zero]
        else:  # There, signed weights overflow the processor's 16-bit sums.
            unsigned = self._constant((rounded + 128).astype(np.uint8))
            operands = [unsigned, step, self._constant(scales), zero, zero]
        product = self._node("MatMulIntegerToFloat", codes, *operands, domain=_FUSED)
        return self._node("Mul", product, peak)

    def _first(self, x: str) -> str:
        return self._node("Gather", x, self._constant(np.zeros(1, dtype=np.int64)), axis=1)

    def _node(self, operation: str, *inputs: str, **attributes: Any) -> str:
        name = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operation, inputs, [name], **attributes))
        return name

    def _constant(self, value: Array | torch.Tensor) -> str:
        array = value.detach().numpy() if isinstance(value, torch.Tensor) else value
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name
