"""What this processor can do."""

import torch
from thinc.api import get_current_ops, get_torch_default_device

from ..core.errors import SelectiveError


def spacy_device() -> torch.device:
    """The device that spaCy is set to. CuPy can find a GPU that torch was not built for."""
    if get_current_ops().name == "cupy" and not torch.cuda.is_available():
        raise SelectiveError(
            f"spaCy is set to a GPU, which torch {torch.__version__} cannot use. Install a build "
            "of torch for your CUDA, or leave out --gpu and spacy.prefer_gpu()."
        )
    return get_torch_default_device()


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return device.type == "cpu" and any(getattr(torch.cpu, name, bool)() for name in checks)


def has_onednn() -> bool:
    """Whether oneDNN's fused linear layer, with weights packed once, can be used."""
    return bool(
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def has_onednn_int8() -> bool:
    return has_onednn() and hasattr(torch.ops.onednn, "qlinear_pointwise")


def has_vnni() -> bool:
    """Whether int8 products are summed in 32 bits."""
    return bool(getattr(torch.cpu, "_is_vnni_supported", bool)())
