"""Turns the .pth weights of a DINO-style ViT, such as HIPT's, into a folder for --encoder.

    python scripts/convert_dino.py vit256_small_dino.pth hipt-vit256 --like hipt

No code in the file is run. Of a training checkpoint, the teacher is taken.
"""

import argparse
import math
import pickle
import re
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import ViTConfig, ViTImageProcessorPil

# The weights do not say how images were prepared: their side, and each colour's mean and spread.
INPUTS = {
    "hipt": (256, [0.5, 0.5, 0.5], [0.5, 0.5, 0.5]),
    "dino": (224, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
}
NAMES = {
    r"cls_token$": "embeddings.cls_token",
    r"pos_embed$": "embeddings.position_embeddings",
    r"patch_embed\.proj\.": "embeddings.patch_embeddings.projection.",
    r"blocks\.(\d+)\.norm1\.": r"encoder.layer.\1.layernorm_before.",
    r"blocks\.(\d+)\.attn\.(query|key|value)\.": r"encoder.layer.\1.attention.attention.\2.",
    r"blocks\.(\d+)\.attn\.proj\.": r"encoder.layer.\1.attention.output.dense.",
    r"blocks\.(\d+)\.norm2\.": r"encoder.layer.\1.layernorm_after.",
    r"blocks\.(\d+)\.mlp\.fc1\.": r"encoder.layer.\1.intermediate.dense.",
    r"blocks\.(\d+)\.mlp\.fc2\.": r"encoder.layer.\1.output.dense.",
    r"norm\.": "layernorm.",
}
HEAD_WIDTH = 64  # In DINO's tiny, small and base sizes.


def convert(source: Path, out: Path, *, like: str, heads: int | None = None) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ValueError(f"{out} is not an empty folder. Give a new one.")
    weights = read_weights(source)
    side, mean, spread = INPUTS[like]
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    heads = heads or width // HEAD_WIDTH
    if heads < 1 or width % heads:
        raise ValueError(f"A width of {width} cannot have {heads} heads. Give --heads.")
    config = ViTConfig(
        hidden_size=width,
        num_hidden_layers=sum(name.endswith("attn.qkv.weight") for name in weights),
        num_attention_heads=heads,
        intermediate_size=len(weights["blocks.0.mlp.fc1.weight"]),
        qkv_bias="blocks.0.attn.qkv.bias" in weights,
        layer_norm_eps=1e-6,
        image_size=side,
        patch_size=patch,
    )
    weights["pos_embed"] = resize_positions(weights["pos_embed"], side // patch)
    for name in [name for name in weights if ".qkv." in name]:
        for part, value in zip(("query", "key", "value"), weights.pop(name).chunk(3), strict=True):
            weights[name.replace("qkv", part)] = value.clone()
    renamed = {new_name(name): value.contiguous() for name, value in weights.items()}
    config.save_pretrained(out)
    save_file(renamed, out / "model.safetensors", {"format": "pt"})
    size = {"height": side, "width": side}
    ViTImageProcessorPil(size=size, image_mean=mean, image_std=spread).save_pretrained(out)


def read_weights(source: Path) -> dict[str, torch.Tensor]:
    # DINO's training checkpoints also hold their arguments, and learning rates as NumPy numbers.
    number = np.float64(0).__reduce__()[0]
    harmless = [argparse.Namespace, np.dtype, np.dtypes.Float64DType, number]
    try:
        with torch.serialization.safe_globals(
            [*harmless, (number, "numpy.core.multiarray.scalar")]
        ):
            content = torch.load(source, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise ValueError(f"{source} is damaged, or holds more than weights.") from error
    for key in ("teacher", "state_dict", "model"):
        content = content.get(key, content) if isinstance(content, dict) else {}
    named = {re.sub(r"^(module\.|backbone\.)+", "", name): each for name, each in content.items()}
    for needed in ("cls_token", "pos_embed", "patch_embed.proj.weight", "blocks.0.mlp.fc1.weight"):
        if needed not in named:
            raise ValueError(f"{source} has no '{needed}', so it is no ViT that reads pixels.")
    return {name: each.float() for name, each in named.items() if not name.startswith("head.")}


def resize_positions(positions: torch.Tensor, side: int) -> torch.Tensor:
    """As DINO does on each call, with its 0.1 against rounding. HIPT stores those of 224 px."""
    stored = math.isqrt(positions.shape[1] - 1)
    if stored == side:
        return positions
    grid = positions[:, 1:].mT.unflatten(2, (stored, stored))
    grid = torch.nn.functional.interpolate(grid, scale_factor=(side + 0.1) / stored, mode="bicubic")
    return torch.cat([positions[:, :1], grid.flatten(2).mT], dim=1)


def new_name(name: str) -> str:
    for old, new in NAMES.items():
        if re.match(old, name):
            return re.sub(old, new, name, count=1)
    raise ValueError(f"'{name}' is no part of a plain ViT, and features would be wrong without it.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--like", choices=INPUTS, required=True, help="whose image preparation")
    parser.add_argument("--heads", type=int, help=f"default: the width / {HEAD_WIDTH}")
    arguments = parser.parse_args()
    try:
        convert(arguments.weights, arguments.out, like=arguments.like, heads=arguments.heads)
    except (ValueError, OSError) as error:
        parser.exit(2, f"Error: {error}\n")
    print(f"Use it with: icl-eval embed SLIDES --index hipt --encoder {arguments.out} --out DIR")


if __name__ == "__main__":
    main()
