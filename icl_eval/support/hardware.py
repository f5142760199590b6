"""The device to compute on, and the precision that suits it."""

import os
from typing import Literal

from icl_eval.support.errors import InputError, first_line

Precision = Literal["float32", "bfloat16", "float16"]


def choose_device(requested: str | None = None) -> str:
    """CUDA, else MPS, else the CPU. Under a launcher, each process takes its own GPU."""
    import torch

    if requested not in (None, "auto"):
        try:
            torch.empty(1, device=requested)
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"Device '{requested}' cannot be used ({first_line(error)}). "
                "Leave --device out to use the best one available."
            ) from error
        return str(requested)
    if torch.cuda.is_available():
        return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def choose_precision(device: str) -> Precision:
    """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    import torch

    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bfloat16" if native else "float16"
    if device.startswith("mps"):
        return "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else "float16"
    features = torch.cpu.get_capabilities()
    return "bfloat16" if features.get("avx512_bf16") or features.get("amx_bf16") else "float32"
