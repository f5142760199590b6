"""Faster CPU arithmetic for inference, swapped into a model's own modules."""

import ctypes
import os
import platform
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any, Self

import psutil
import torch
from torch.utils._pytree import tree_map_only
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

PRODUCT_ATTENTION = "icl_eval_products"
SCORES_AT_ONCE = 2**21  # So that they stay in the processor's cache.

# oneDNN compiles a kernel of 0.6 MB for each new shape, in a millisecond. It and torch would each
# keep 1,024 of them. They read these variables when they compile their first.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
os.environ.setdefault("LRU_CACHE_CAPACITY", "256")


def pack_linears(model: torch.nn.Module) -> bool:
    """Lay weights out for oneDNN once, as torch.compile would, and free the originals.

    The model can no longer be trained.
    """
    layers = [
        layer
        for layer in model.modules()
        if type(layer) is torch.nn.Linear
        and layer.weight.device.type == "cpu"
        and "forward" not in vars(layer)  # Not under accelerate's hooks.
        and layer.weight.dtype in _packable()
    ]
    size = sum(parameter.nbytes for parameter in model.parameters())
    if not layers or 2 * size > psutil.virtual_memory().available:
        return False  # Weights that stay mapped from their file can be paged out.
    for layer in layers:
        weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 128)
        layer.forward = partial(_packed_linear, weight, layer.bias)  # type: ignore[method-assign]
        layer._parameters["weight"] = _PackedWeight(weight)  # type: ignore[assignment]
    # The checkpoint's file stays in memory for as long as any tensor is mapped from it.
    for tensor in chain(model.parameters(), model.buffers()):
        if not isinstance(tensor, _PackedWeight):
            tensor.data = tensor.data.clone()
    if platform.libc_ver()[0] == "glibc":  # It keeps what was freed in the loading threads' heaps.
        ctypes.CDLL(None).malloc_trim(0)
    return True


class _PackedWeight(torch.Tensor):
    """Some models read a layer's weight without calling the layer. It is unpacked if they do."""

    packed: torch.Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, packed: torch.Tensor) -> Self:
        weight = torch.Tensor._make_wrapper_subclass(cls, packed.shape, dtype=packed.dtype)
        weight.packed = packed
        return weight

    @cached_property
    def plain(self) -> torch.Tensor:
        return self.packed.to_dense()

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(cls, lambda weight: weight.plain, (args, kwargs or {}))
        return func(*args, **kwargs)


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
    """As transformers' eager attention computes it. The mask is added to the last keys' scores.

    Operands are heads x rows x tokens x width, and all heads have the same mask.
    Each new shape is compiled, so callers keep shapes few.
    """
    step = max(1, SCORES_AT_ONCE // (query.shape[1] * query.shape[2] * key.shape[2]))
    if step < len(query):
        parts = zip(query.split(step), key.split(step), value.split(step), strict=True)
        return torch.cat([attend_by_products(*p, attn_mask=attn_mask, scale=scale) for p in parts])
    queries, keys = query.flatten(0, 1), key.flatten(0, 1).contiguous()
    scores = queries.new_empty(*queries.shape[:2], keys.shape[1])
    scores.baddbmm_(queries, keys.mT, beta=0, alpha=scale or query.shape[3] ** -0.5)
    if attn_mask is not None:
        scores.view(*query.shape[:3], -1)[..., -attn_mask.shape[3] :].add_(attn_mask)
    torch.softmax(scores, dim=-1, out=scores)
    return torch.bmm(scores, value.flatten(0, 1)).view(*query.shape[:3], -1)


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
    operands = (each.transpose(0, 1) for each in (query, key, value))
    output = attend_by_products(*operands, scale=options.get("scaling"))
    return output.permute(1, 2, 0, 3).contiguous(), None


AttentionInterface.register(PRODUCT_ATTENTION, _tower_attention)
AttentionMaskInterface.register(PRODUCT_ATTENTION, sdpa_mask)
