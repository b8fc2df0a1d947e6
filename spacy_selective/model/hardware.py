"""Choose the device that our models run on, and find out what this processor can do."""

import contextlib
from collections.abc import Iterator

import torch
from thinc.api import get_current_ops, get_torch_default_device, prefer_gpu
from thinc.util import gpu_is_available
from threadpoolctl import threadpool_limits

from ..core.errors import SelectiveError, warn

_wants_gpu: bool | None = None
"""What `use_gpu` was last told, or None if it was never called."""


def use_gpu(wanted: bool = True) -> None:
    """Run the Hugging Face models that this process loads from now on on the GPU.

    They need only torch. spaCy's own components move too if CuPy is installed. With `wanted` set
    to False, the models follow spaCy's device, and an idle GPU brings no warning.
    Raises a SelectiveError if a GPU is wanted and neither torch nor spaCy finds one.
    """
    global _wants_gpu
    if wanted and not prefer_gpu() and not torch.cuda.is_available():
        raise SelectiveError(
            f"torch {torch.__version__} finds no GPU. Check the driver and install a build of "
            "torch for your CUDA, or leave out --gpu and use_gpu()."
        )
    _wants_gpu = wanted


def only_torch_uses_gpu() -> bool:
    """Return True if a GPU was asked for that spaCy's own components cannot use without CuPy."""
    return bool(_wants_gpu) and not gpu_is_available()


def spacy_device() -> torch.device:
    """Return the device for a model that is loaded now: that of `use_gpu`, or else spaCy's."""
    if only_torch_uses_gpu():
        return torch.device("cuda")
    # Without CuPy, spacy.prefer_gpu() leaves no trace that it was called. Counting the devices,
    # unlike asking whether CUDA is available, leaves the process safe to fork.
    if _wants_gpu is None and not gpu_is_available() and torch.cuda.device_count():
        warn(
            "The model runs on the CPU, though torch sees a GPU: without CuPy, spacy.prefer_gpu() "
            "does nothing. Before loading, call spacy_selective.use_gpu(), or use_gpu(False) to "
            "stay on the CPU."
        )
    # CuPy can find a GPU that torch was not built for.
    if get_current_ops().name == "cupy" and not torch.cuda.is_available():
        raise SelectiveError(
            f"spaCy is set to a GPU, which torch {torch.__version__} cannot use. Install a build "
            "of torch for your CUDA, or leave out --gpu and spacy.prefer_gpu()."
        )
    return get_torch_default_device()


@contextlib.contextmanager
def single_thread() -> Iterator[None]:
    """Compute on one thread, since a process that has started OpenMP's pool hangs after a fork."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "openmp"):
            yield
    finally:
        torch.set_num_threads(before)


def has_native_bfloat16(device: torch.device) -> bool:
    """Return True if `device` has bfloat16 in hardware. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return device.type == "cpu" and any(getattr(torch.cpu, name, bool)() for name in checks)


def has_onednn() -> bool:
    """Return True if oneDNN's fused linear layer, with weights packed once, can be used."""
    return bool(
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def has_onednn_int8() -> bool:
    """Return True if oneDNN's int8 linear layer can be used."""
    return has_onednn() and hasattr(torch.ops.onednn, "qlinear_pointwise")


def has_vnni() -> bool:
    """Return True if the processor has VNNI, which sums int8 products in 32 bits."""
    return bool(getattr(torch.cpu, "_is_vnni_supported", bool)())
