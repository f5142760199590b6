"""The device to compute on, and the precision that suits it."""

import os
from typing import Literal

from icl_eval.support.errors import InputError, first_line

Precision = Literal["float32", "bfloat16", "float16"]


def choose_device(requested: str | None = None) -> str:
    """CUDA, else MPS, else the CPU. Under a launcher, each process takes its own GPU."""
    import torch

    launched = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if requested in (None, "auto", "cuda") and torch.cuda.is_available():
        # Always with its number: in a worker thread, plain "cuda" is GPU 0.
        return f"cuda:{_own_gpu() if launched else torch.cuda.current_device()}"
    if launched and requested and requested.startswith("cuda:"):
        raise InputError(
            f"--device {requested} would put every process on one GPU. Leave it out, and choose "
            "the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if requested not in (None, "auto"):
        try:
            torch.empty(1, device=requested)
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"Device '{requested}' cannot be used ({first_line(error)}). "
                "Leave --device out to use the best one available."
            ) from error
        return str(requested)
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _own_gpu() -> int:
    import torch

    gpus, here = torch.cuda.device_count(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if here > gpus:
        raise InputError(
            f"{here} processes were started on a machine with {gpus} GPU(s). Start one for each."
        )
    return int(os.environ.get("LOCAL_RANK", 0)) % gpus  # A scheduler may show each only its own.


def choose_precision(device: str) -> Precision:
    """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    import torch

    if device.startswith("cuda"):
        # torch's own test asks the current GPU, which may be another.
        native = torch.version.hip or torch.cuda.get_device_capability(device)[0] >= 8
        return "bfloat16" if native else "float16"
    if device.startswith("mps"):
        return "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else "float16"
    features = torch.cpu.get_capabilities()
    return "bfloat16" if features.get("avx512_bf16") or features.get("amx_bf16") else "float32"
