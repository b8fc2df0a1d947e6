"""Load and run Hugging Face models, with torch or ONNX Runtime."""
