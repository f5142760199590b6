import h5py
import numpy as np
import openslide
import pytest
import torch
import transformers
from PIL import Image

from icl_eval.slides.feature_cache import SlideEmbedder
from icl_eval.slides.recipe import TileRecipe
from icl_eval.support.errors import InputError

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SMALL | {"intermediate_size": 32, "image_size": 64, "patch_size": 16}
TEXT = SMALL | {"intermediate_size": 32}


def embedded(path, encoder, *, tiles=3, **options):
    recipe = TileRecipe(encoder=str(encoder), max_tiles=tiles)
    with h5py.File(SlideEmbedder(recipe, **options).embed([path])[path]) as file:
        return file["features"][:], file["coords"][:]


def stock(path, coords, encoder, *, side=224, tower=lambda model: model):
    """What OpenSlide and transformers give for the same tiles, uncropped."""
    with openslide.OpenSlide(path) as slide:
        tiles = [slide.read_region(at, 0, (224, 224)).convert("RGB") for at in coords.tolist()]
    processor = transformers.AutoImageProcessor.from_pretrained(encoder, backend="pil")
    tiles = [tile.resize((side, side), Image.Resampling.BICUBIC) for tile in tiles]
    inputs = processor(tiles, do_resize=False, do_center_crop=False, return_tensors="pt")
    with torch.no_grad():
        return tower(transformers.AutoModel.from_pretrained(encoder))(inputs.pixel_values)


@pytest.mark.parametrize(
    ("encoder", "tiles", "pick"),
    [
        ("facebook/dinov2-small", 8, lambda output: output.pooler_output),
        ("microsoft/resnet-50", 2, lambda output: output.pooler_output.flatten(1)),
        ("google/vit-base-patch16-224", 2, lambda output: output.last_hidden_state[:, 0]),
    ],
)
def test_real_encoders_match_stock_float32(real_data, encoder, tiles, pick):
    path = real_data / "slides/cmu-1-small-region.svs"
    features, coords = embedded(path, encoder, tiles=tiles)
    expected = pick(stock(path, coords, encoder))
    assert torch.cosine_similarity(torch.from_numpy(features), expected).min() >= 0.999


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
@pytest.mark.parametrize("with_text", [True, False])
def test_vision_towers_match_stock(tmp_path, drawn, family, with_text):
    def named(suffix):
        return getattr(transformers, family + suffix)

    if with_text:
        model = named("Model")(named("Config")(vision_config=VISION, text_config=TEXT))
    else:
        model = named("VisionModel")(named("VisionConfig")(**VISION))
    model.save_pretrained(tmp_path)
    square = {"height": 64, "width": 64}
    named("ImageProcessorPil")(size=square, crop_size=square).save_pretrained(tmp_path)

    features, coords = embedded(drawn["glands"], tmp_path, dtype="float32")
    mixed, _ = embedded(drawn["glands"], tmp_path, dtype="bfloat16")

    expected = stock(
        drawn["glands"], coords, tmp_path, side=64, tower=lambda m: getattr(m, "vision_model", m)
    )
    np.testing.assert_allclose(features, expected.pooler_output, atol=1e-4)
    np.testing.assert_allclose(mixed, features, atol=0.1)


def test_a_model_with_missing_weights_or_no_eyes_is_refused(tmp_path, drawn, tiny_recipe):
    model = transformers.AutoModel.from_pretrained(tiny_recipe.encoder)
    model.config.num_hidden_layers = 2
    model.save_pretrained(tmp_path / "partial")
    transformers.BitImageProcessorPil().save_pretrained(tmp_path / "partial")
    with pytest.raises(InputError, match="lack the weights"):
        embedded(drawn["glands"], tmp_path / "partial")

    transformers.BertModel(transformers.BertConfig(**TEXT)).save_pretrained(tmp_path / "text")
    with pytest.raises(InputError, match="text cannot be used as a tile encoder"):
        embedded(drawn["glands"], tmp_path / "text")


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_features_do_not_depend_on_other_slides(tmp_path, texture, monkeypatch, dtype):
    paths = [tmp_path / f"{side}.png" for side in (20, 100, 224)]
    for path in paths:
        Image.fromarray(texture(int(path.stem))).save(path)
    embedder, cores = SlideEmbedder(TileRecipe(), dtype=dtype), torch.get_num_threads()

    together = embedder.embed(paths)[paths[-1]]
    monkeypatch.setenv("ICL_EVAL_CACHE", str(tmp_path / "other"))
    alone = embedder.embed(paths[-1:])[paths[-1]]

    with h5py.File(together) as first, h5py.File(alone) as second:
        assert first["features"].shape == (1, 384)
        np.testing.assert_array_equal(first["features"], second["features"])
    assert torch.get_num_threads() == cores
