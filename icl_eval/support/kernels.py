"""Faster CPU arithmetic for inference, swapped into a model's own modules."""

from functools import cache, partial
from typing import Any

import psutil
import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

PRODUCT_ATTENTION = "icl_eval_products"
SCORES_AT_ONCE = 2**21  # So that they stay in the processor's cache.


def pack_linears(model: torch.nn.Module) -> bool:
    """Lay weights out for oneDNN once, as torch.compile would, rather than on every call."""
    layers = [
        layer
        for layer in model.modules()
        if type(layer) is torch.nn.Linear
        and layer.weight.device.type == "cpu"
        and "forward" not in vars(layer)  # Not under accelerate's hooks.
        and layer.weight.dtype in _packable()
    ]
    if 4 * sum(layer.weight.nbytes for layer in layers) > psutil.virtual_memory().available:
        return False  # Packed weights are a second copy.
    for layer in layers:
        weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 128)
        layer.forward = partial(_packed_linear, weight, layer.bias)  # type: ignore[method-assign]
    return bool(layers)


def products_beat_fused_attention(device: torch.device, dtype: torch.dtype) -> bool:
    """torch's fused CPU attention uses bfloat16 instructions only through Intel's AMX."""
    native = device.type == "cpu" and dtype == torch.bfloat16 and dtype in _packable()
    return native and not torch.cpu.get_capabilities().get("amx_bf16")


def use_product_attention(config: Any, device: torch.device, dtype: torch.dtype) -> None:
    """Switch a vision tower to `attend_by_products`, where that is the faster one."""
    fused = getattr(config, "_attn_implementation", None) == "sdpa"
    if fused and products_beat_fused_attention(device, dtype):
        config._attn_implementation = PRODUCT_ATTENTION


def attend_by_products(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    attn_mask: torch.Tensor | None = None,
    scale: float | None = None,
) -> torch.Tensor:
    """As transformers' eager attention computes it. The mask is additive.

    oneDNN compiles a kernel for each new shape, in about 3 ms, so callers keep shapes few.
    """
    rows, heads, queries, width = query.shape
    keys = key.shape[2]
    bias = query.new_zeros(()) if attn_mask is None else attn_mask
    operands = (
        bias.expand(rows, heads, queries, keys),
        query,
        key.contiguous(),
        value.contiguous(),
    )
    step = max(1, SCORES_AT_ONCE // (queries * keys))
    parts = zip(*(operand.flatten(0, 1).split(step) for operand in operands), strict=True)
    beta, alpha = int(attn_mask is not None), scale or width**-0.5
    outputs = [
        torch.baddbmm(b, q, k.mT, beta=beta, alpha=alpha).softmax(dim=-1) @ v
        for b, q, k, v in parts
    ]
    return torch.cat(outputs).view(rows, heads, queries, -1)


@cache
def _packable() -> tuple[torch.dtype, ...]:
    features = torch.cpu.get_capabilities()
    if not torch.backends.mkldnn.is_available() or not features.get("avx2"):
        return ()
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    return (torch.float32, torch.bfloat16) if native else (torch.float32,)


def _packed_linear(weight: torch.Tensor, bias: torch.Tensor | None, x: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(x.to(weight.dtype), weight, bias, "none", [], "")


def _tower_attention(
    layer: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    causal = options.get("is_causal", getattr(layer, "is_causal", True))
    plain = attention_mask is None and options.get("position_bias") is None
    if causal or not plain or query.shape != key.shape or query.dtype != value.dtype:
        return sdpa_attention_forward(layer, query, key, value, attention_mask, **options)
    output = attend_by_products(query, key, value, scale=options.get("scaling"))
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(PRODUCT_ATTENTION, _tower_attention)
AttentionMaskInterface.register(PRODUCT_ATTENTION, sdpa_mask)
