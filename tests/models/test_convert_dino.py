import argparse

import numpy as np
import pytest
import torch
from torch.nn import functional

from icl_eval.retrieval.recipe import load_recipe
from icl_eval.slides.encoders.protocol import open_encoder
from scripts.convert_dino import convert

WIDTH, HEADS = 128, 2
DINO_NAMES = {
    "self_attn.in_proj_": "attn.qkv.",
    "self_attn.out_proj": "attn.proj",
    "linear": "mlp.fc",
}


@pytest.fixture
def vit():
    """DINO's ViT from torch's own layers: its weights under DINO's names, and its forward pass."""
    torch.manual_seed(0)
    options = {"activation": "gelu", "layer_norm_eps": 1e-6, "norm_first": True}
    blocks = torch.nn.Sequential(
        *(
            torch.nn.TransformerEncoderLayer(WIDTH, HEADS, 96, batch_first=True, **options)
            for _ in range(2)
        )
    ).eval()
    stem, norm = torch.nn.Conv2d(3, WIDTH, 16, 16), torch.nn.LayerNorm(WIDTH, eps=1e-6)
    weights = {"cls_token": torch.randn(1, 1, WIDTH), "pos_embed": torch.randn(1, 197, WIDTH)}
    for prefix, module in {"patch_embed.proj.": stem, "blocks.": blocks, "norm.": norm}.items():
        for name, value in module.state_dict(prefix=prefix).items():
            for ours, theirs in DINO_NAMES.items():
                name = name.replace(ours, theirs)
            weights[name] = value.add_(0.05 * torch.randn_like(value))

    @torch.no_grad()
    def forward(pixels):
        grid = weights["pos_embed"][:, 1:].reshape(1, 14, 14, WIDTH).permute(0, 3, 1, 2)
        if pixels.shape[-1] == 256:
            grid = functional.interpolate(grid, scale_factor=16.1 / 14, mode="bicubic")
        first = weights["cls_token"] + weights["pos_embed"][:, :1]
        return norm(blocks(torch.cat([first, (stem(pixels) + grid).flatten(2).mT], dim=1)))[:, 0]

    return weights, forward


@pytest.mark.parametrize(
    ("like", "side", "mean", "spread"),
    [("hipt", 256, 0.5, 0.5), ("dino", 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))],
)
def test_the_folder_encodes_tiles_as_the_weights_do(vit, tmp_path, like, side, mean, spread):
    weights, forward = vit
    teacher = {f"backbone.{name}": value for name, value in weights.items()}
    training = {
        "student": {},
        "teacher": teacher | {"head.mlp.0.weight": torch.ones(1)},
        "args": argparse.Namespace(arch="vit_small"),
        "optimizer": {"lr": np.float64(0.1)},
    }
    torch.save(training if like == "hipt" else weights, tmp_path / "vit.pth")
    convert(tmp_path / "vit.pth", tmp_path / "vit", like=like)
    tiles = load_recipe("hipt", encoder=str(tmp_path / "vit")).tiles
    encoder = open_encoder(tiles, dtype="float32", device="cpu")
    tile = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    pixels = torch.tensor((tile / 255 - mean) / spread).float().permute(2, 0, 1)[None]

    assert encoder.input_size == side
    np.testing.assert_allclose(encoder([tile]), forward(pixels), atol=1e-4)


@pytest.mark.parametrize(
    ("extra", "message"),
    [({"blocks.0.ls1.gamma": torch.ones(1)}, "ls1.gamma"), ({"code": print}, "more than weights")],
)
def test_other_networks_and_pickled_code_are_refused(vit, tmp_path, extra, message):
    torch.save(vit[0] | extra, tmp_path / "vit.pth")
    with pytest.raises(ValueError, match=message):
        convert(tmp_path / "vit.pth", tmp_path / "vit", like="dino")
    assert not (tmp_path / "vit").exists()
