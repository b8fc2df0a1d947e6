"""What this processor can do."""

import torch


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


def has_vnni() -> bool:
    """Whether int8 products are summed in 32 bits."""
    return bool(getattr(torch.cpu, "_is_vnni_supported", bool)())
