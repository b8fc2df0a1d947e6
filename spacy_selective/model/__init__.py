"""Everything that touches torch, transformers or ONNX Runtime."""
