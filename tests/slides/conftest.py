import numpy as np
import pytest
import tifffile
from PIL import Image

from icl_eval.slides.recipe import TileRecipe
from icl_eval.slides.synthetic import PATTERNS, draw_slide


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A synthetic slide for each pattern."""
    folder = tmp_path_factory.mktemp("drawn")
    for pattern in PATTERNS:
        draw_slide(folder / f"{pattern}.tiff", pattern=pattern, seed=0)
    return {pattern: folder / f"{pattern}.tiff" for pattern in PATTERNS}


@pytest.fixture(scope="session")
def texture(drawn):
    """Square pixels that are all tissue, of a pattern and a side."""

    def make(side, pattern="glands"):
        middle = tifffile.imread(drawn[pattern])[336:784, 336:784]
        return np.tile(middle, (-(-side // 448), -(-side // 448), 1))[:side, :side].copy()

    return make


@pytest.fixture(scope="session")
def write_slide():
    def write(path, pixels, *, mpp=0.5, downsamples=(1, 4)):
        with tifffile.TiffWriter(path) as tiff:
            for downsample in downsamples:
                per_cm = 1e4 / (mpp * downsample) if mpp else None
                tiff.write(
                    np.asarray(Image.fromarray(pixels).reduce(downsample)),
                    photometric="rgb",
                    tile=(256, 256),
                    compression="zlib",
                    compressionargs={"level": 1},
                    resolution=per_cm and (per_cm, per_cm),
                    resolutionunit="CENTIMETER" if mpp else "NONE",
                    subfiletype=int(downsample > 1),
                    metadata=None,
                )
        return path

    return write


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    """A real DINOv2 with few, random weights, for tests that are not about the features."""
    import torch
    from transformers import BitImageProcessorPil, Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=32)
    Dinov2Model(config).save_pretrained(folder)
    BitImageProcessorPil().save_pretrained(folder)
    return TileRecipe(encoder=str(folder))
