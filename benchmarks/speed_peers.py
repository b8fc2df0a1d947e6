"""`CrossEncoder` on ONNX Runtime and OpenVINO, for `speed.py`, in an environment of its own.

    python -m venv PEERS && PEERS/bin/pip install "sentence-transformers[onnx,openvino]" datasets
    PEERS/bin/opt_in_out --opt_out   # OpenVINO's usage statistics.

It reads a JSON line with the model and its held-out pairs, and answers with the contenders' names.
Each later line has a name, pairs and a batch size, and gets the pairs' labels.
"""

import json
import os
import sys
from pathlib import Path

os.environ["CI"] = "true"  # With this, OpenVINO sends nothing even if nobody opted out.

from datasets import Dataset
from optimum.intel import OVConfig, OVQuantizationConfig, OVQuantizer
from sentence_transformers import CrossEncoder, export_dynamic_quantized_onnx_model


def onnx(name: str, folder: Path, processor: str) -> dict[str, CrossEncoder]:
    if not (folder / "onnx" / f"model_{processor}.onnx").exists():
        model = CrossEncoder(name, backend="onnx")
        model.save_pretrained(str(folder))
        export_dynamic_quantized_onnx_model(model, processor, str(folder), file_suffix=processor)
    return {
        f"ONNX {precision}": CrossEncoder(
            str(folder), backend="onnx", model_kwargs={"file_name": f"onnx/{file}.onnx"}
        )
        for precision, file in (("float32", "model"), ("int8", f"model_{processor}"))
    }


def openvino(name: str, folder: Path, heldout: list[list[str]]) -> dict[str, CrossEncoder]:
    """Its int8 has static scales from the held-out pairs. Its default may be bfloat16."""
    plain, int8 = folder / "plain", folder / "int8"
    if not int8.exists():
        model = CrossEncoder(name, backend="openvino")
        for variant in (plain, int8):
            model.save_pretrained(str(variant))
        rows = Dataset.from_list([dict(model.tokenizer(*pair)) for pair in heldout])
        config = OVConfig(quantization_config=OVQuantizationConfig())
        OVQuantizer.from_pretrained(model.model).quantize(rows, int8, ov_config=config)
    exact = {"ov_config": {"INFERENCE_PRECISION_HINT": "f32"}}
    settings = {"float32": (plain, exact), "default": (plain, {}), "int8": (int8, {})}
    return {
        f"OpenVINO {precision}": CrossEncoder(str(variant), backend="openvino", model_kwargs=more)
        for precision, (variant, more) in settings.items()
    }


def main() -> None:
    answers, sys.stdout = os.fdopen(os.dup(1), "w"), sys.stderr
    os.dup2(2, 1)  # The libraries print.
    asked = json.loads(sys.stdin.readline())
    name, work = asked["model"], Path(asked["work"])
    models = onnx(name, work / "onnx", "avx512_vnni" if asked["vnni"] else "avx2")
    models |= openvino(name, work / "openvino", asked["heldout"])
    print(json.dumps(list(models)), file=answers, flush=True)
    for name, pairs, size in map(json.loads, sys.stdin):
        labels = models[name].predict(pairs, batch_size=size).argmax(axis=1)
        print(json.dumps(labels.tolist()), file=answers, flush=True)


if __name__ == "__main__":
    main()
