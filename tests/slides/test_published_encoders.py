"""Checkpoints load whole and as their authors build them, or not at all."""

import importlib.util
import json
import shutil
import sys
from dataclasses import replace

import h5py
import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import icl_eval
from icl_eval.retrieval.recipe import IndexRecipe, load_recipe
from icl_eval.slides.encoders import pretrained
from icl_eval.slides.encoders.protocol import open_encoder
from icl_eval.slides.feature_cache import SlideEmbedder
from icl_eval.slides.recipe import TileRecipe
from icl_eval.support.errors import InputError
from icl_eval.support.hub import locate_model
from tests.slides import checkpoints

needs_timm = pytest.mark.skipif(not importlib.util.find_spec("timm"), reason="needs the timm extra")
TILES = np.random.default_rng(0).integers(256, size=(2, 7, 7, 3), dtype=np.uint8)
TILES = TILES.repeat(32, axis=1).repeat(32, axis=2)
FIELDS = ("index", "hub_id", "tile_size", "save")
PUBLISHED = [
    pytest.param(*row, id=row[0], marks=marks)
    for marks, *row in [
        (needs_timm, "uni", "MahmoodLab/UNI", 256, checkpoints.uni),
        (needs_timm, "uni2-h", "MahmoodLab/UNI2-h", 256, checkpoints.uni2),
        (needs_timm, "virchow", "paige-ai/Virchow", 224, checkpoints.virchow),
        (needs_timm, "virchow2", "paige-ai/Virchow2", 224, checkpoints.virchow2),
        (needs_timm, "h-optimus", "bioptimus/H-optimus-0", 224, checkpoints.optimus),
        (needs_timm, "prov-gigapath", "prov-gigapath/prov-gigapath", 256, checkpoints.gigapath),
        ((), "phikon-v2", "owkin/phikon-v2", 224, checkpoints.phikon),
        ((), "hibou", "histai/hibou-L", 224, checkpoints.hibou),
        ((), "midnight", "kaiko-ai/midnight", 224, checkpoints.midnight),
    ]
]


def vectors(encoder=None, index="default", dtype="float32"):
    encoder = open_encoder(load_recipe(index, encoder=encoder).tiles, dtype=dtype, device="cpu")
    assert encoder.input_size == 224
    return encoder(TILES)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(FIELDS, PUBLISHED)
def test_a_recipe_gives_its_authors_vectors(tmp_path, monkeypatch, index, hub_id, tile_size, save):
    folder = tmp_path / ("Midnight" if index == "midnight" else "weights")
    expected = save(folder)(TILES)
    recipe = load_recipe(index)
    assert (recipe.tiles.encoder, recipe.tiles.tile_size) == (hub_id, tile_size)
    stored = json.loads(json.dumps(recipe.model_dump()))
    assert (stored, IndexRecipe.model_validate(stored)) == (recipe.model_dump(), recipe)

    assert_same(vectors(folder), expected)
    assert_same(vectors(shutil.copytree(folder, tmp_path / "copy"), index), expected)
    mixed = torch.from_numpy(vectors(folder, dtype="bfloat16"))
    assert torch.cosine_similarity(mixed, expected).min() > 0.99

    in_hub_cache = replace(locate_model(str(folder)), name=hub_id, is_local=False, is_offline=True)
    monkeypatch.setattr(pretrained, "locate_model", {hub_id: in_hub_cache}.__getitem__)
    assert_same(vectors(f"hf-hub:{hub_id}"), expected)
    assert_same(vectors(index=index), expected)


@needs_timm
def test_one_encoder_is_not_built_by_anothers_recipe(tmp_path):
    expected = checkpoints.virchow2(tmp_path / "UNI")(TILES)
    assert_same(vectors(tmp_path / "UNI", "h-optimus"), expected)


@needs_timm
def test_a_real_timm_model_by_hub_id():
    import timm

    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
    expected = checkpoints.forward(model.eval(), checkpoints.IMAGENET)(TILES)
    assert_same(vectors("hf-hub:timm/resnet18.a1_in1k", dtype=None), expected)


@needs_timm
def test_timms_own_model_of_a_published_architecture_is_left_as_it_is(tmp_path):
    import timm

    small = checkpoints.SMALL | {"img_size": 112}
    model = checkpoints.shaken(timm.create_model("vit_giant_patch14_reg4_dinov2", **small))
    model.pretrained_cfg["input_size"] = (3, 112, 112)
    timm.models._hub.save_for_hf(model, tmp_path, model_args=checkpoints.SMALL)
    encoder = open_encoder(TileRecipe(encoder=tmp_path), dtype="float32")
    tiles = TILES[:, :112, :112]
    assert_same(encoder(tiles), checkpoints.forward(model, checkpoints.IMAGENET)(tiles))
    assert encoder.part.fingerprint == locate_model(str(tmp_path)).revision


@needs_timm
def test_a_new_encoder_is_a_yaml_file(tmp_path):
    given = {"init_values": 1e-5, "global_pool": "", **checkpoints.swiglu()}
    model = checkpoints.save_timm(tmp_path / "own", "vit_small_patch16_224", in_code=given)
    with pytest.raises(InputError, match=r"other shapes.*--index"):
        vectors(tmp_path / "own")

    arguments = "{init_values: 1e-5, mlp_layer: SwiGLUPacked, act_layer: SiLU, global_pool: ''}"
    recipe = tmp_path / "own.yaml"
    recipe.write_text(f"tiles:\n  network:\n    arguments: {arguments}\n")
    with pytest.raises(InputError, match="how its tokens are pooled"):
        vectors(tmp_path / "own", recipe)

    recipe.write_text(recipe.read_text() + "    feature: class-token\n")
    expected = checkpoints.forward(model, checkpoints.IMAGENET)(TILES)[:, 0]
    assert_same(vectors(tmp_path / "own", recipe), expected)

    recipe.write_text(recipe.read_text() + "    mean: [0.5, 0.5, 0.5]\n")
    with pytest.raises(InputError, match="mean and std together"):
        load_recipe(recipe)


@needs_timm
def test_layer_scales_that_nothing_asks_for_are_refused(tmp_path):
    checkpoints.save_timm(tmp_path / "m", "vit_large_patch16_224", in_code={"init_values": 1e-5})
    with pytest.raises(InputError, match=r"blocks\.0\.ls1\.gamma.* would be left unused"):
        vectors(tmp_path / "m")


def add_weight(folder, name):
    file = folder / "model.safetensors"
    save_file(load_file(file) | {name: torch.ones(1, 4, 48)}, file)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda f: add_weight(f, "embeddings.register_tokens"), "register_tokens would be left"),
        (lambda f: add_weight(f, "encoder.layer.0.head.weight"), "left unused"),
        (lambda f: add_weight(f, "adapter.weight"), "left unused"),
        (lambda f: checkpoints.edit_config(f, patch_size=14), "other shapes"),
        (lambda f: checkpoints.edit_config(f, auto_map={"AutoModel": "own.Net"}), "its own code"),
        (lambda f: (f / "preprocessor_config.json").unlink(), "colours.*--index"),
        (lambda f: (f / "model.safetensors").write_bytes(b"version https"), "cannot be used"),
        (lambda f: (f / "config.json").write_text("{"), "config is damaged"),
    ],
)
def test_what_cannot_be_run_whole_is_refused(tmp_path, spoil, reason):
    checkpoints.phikon(tmp_path)
    spoil(tmp_path)
    with pytest.raises(InputError, match=reason):
        vectors(tmp_path)


@pytest.mark.parametrize("task", ["ForImageClassification", "ForMaskedImageModeling"])
def test_a_head_may_be_left_over_but_no_part_of_the_body(tmp_path, task):
    config = transformers.ViTConfig(**checkpoints.DINO, intermediate_size=48)
    model = checkpoints.shaken(getattr(transformers, f"ViT{task}")(config))
    model.save_pretrained(tmp_path)
    transformers.ViTImageProcessorPil().save_pretrained(tmp_path)
    run = checkpoints.forward(model.vit, ((0.5,) * 3, (0.5,) * 3))
    assert_same(vectors(tmp_path), run(TILES).last_hidden_state[:, 0])

    add_weight(tmp_path, "adapter.weight")
    with pytest.raises(InputError, match=r"weights adapter\.weight would be left unused"):
        vectors(tmp_path)
    checkpoints.edit_config(tmp_path, num_hidden_layers=1)
    with pytest.raises(InputError, match=r"layers?\.1\..* would be left unused"):
        vectors(tmp_path)


@pytest.fixture
def as_released(monkeypatch, tmp_path):
    """Files features under the key of version 0.1, which took the checkpoint's revision alone."""
    from icl_eval.slides.encoders import protocol

    slide = tmp_path / "slide.png"
    Image.fromarray(TILES[0]).save(slide)

    def embed(folder):
        def wrong(tiles):
            return np.ones((len(tiles), 48))

        wrong.name, wrong.fingerprint = str(folder), locate_model(str(folder)).revision
        with monkeypatch.context() as patch:
            patch.setattr(protocol, "PretrainedEncoder", lambda *_, **__: wrong)
            icl_eval.embed(slide, out=tmp_path / "old", encoder=folder)
        return slide

    return embed


@needs_timm
def test_features_of_a_uni_loaded_in_part_are_not_reused(tmp_path, as_released):
    expected = checkpoints.uni(tmp_path / "m")(TILES[:1])
    slide = as_released(tmp_path / "m")
    with pytest.raises(InputError, match="was made with revision"):
        icl_eval.embed(slide, out=tmp_path / "old", encoder=tmp_path / "m")
    with h5py.File(SlideEmbedder(TileRecipe(encoder=tmp_path / "m")).embed([slide])[slide]) as file:
        assert torch.cosine_similarity(torch.tensor(file["features"][:]), expected) > 0.99


def test_old_features_do_not_hide_a_refusal(tmp_path, as_released):
    checkpoints.phikon(tmp_path / "m")
    add_weight(tmp_path / "m", "embeddings.register_tokens")
    slide = as_released(tmp_path / "m")
    with pytest.raises(InputError, match="left unused"):
        icl_eval.embed(slide, out=tmp_path / "old", encoder=tmp_path / "m")


def test_a_checkpoint_that_was_right_keeps_its_recipe_and_revision(tmp_path, monkeypatch):
    checkpoints.phikon(tmp_path)
    tiles = load_recipe("phikon-v2", encoder=tmp_path).tiles
    released = {"tile_size": 224, "mpp": 0.5, "min_tissue": 0.25, "max_tiles": None}
    assert tiles.model_dump() == {"encoder": str(tmp_path), **released}
    assert SlideEmbedder(tiles).identity["revision"] == locate_model(str(tmp_path)).revision

    monkeypatch.delattr(pretrained.PretrainedEncoder, "_network")  # It is checked only once.
    SlideEmbedder(tiles)


def test_a_gated_model_says_how_to_get_access(cli, drawn, tmp_path, monkeypatch):
    class Gated(huggingface_hub.errors.GatedRepoError):
        def __init__(self):
            pass

    def refuse(*_, **__):
        raise Gated

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    done = cli("embed", drawn["glands"], "--out", tmp_path, "--index", "virchow2")
    assert done.status == 2
    assert "huggingface.co/paige-ai/Virchow2" in done.err
    assert "hf auth login" in done.err


def test_without_timm_the_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r'pip install "\.\[timm\]"'):
        vectors(tmp_path)


def test_off_the_cpu_one_thread_runs_the_network(tiny_recipe, monkeypatch):
    """So it runs in the caller's thread, whose GPU the launcher chose."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    threads = [open_encoder(tiny_recipe, device=device).threads for device in ("cpu", "meta")]
    assert threads == [4, 1]
