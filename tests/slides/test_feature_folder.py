import os
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from icl_eval.slides.encoders import network
from icl_eval.slides.feature_cache import SlideEmbedder
from icl_eval.slides.feature_folder import embed
from icl_eval.support.errors import CaseError, InputError
from tests.launching import TORCHRUN


def features(path):
    with h5py.File(path) as file:
        return file["features"][:]


@pytest.fixture
def folder(tmp_path, drawn):
    (tmp_path / "slides").mkdir()
    for path in drawn.values():
        shutil.copy(path, tmp_path / "slides")
    return tmp_path / "slides"


def test_the_file_holds_features_coords_and_identity(drawn, tiny_recipe):
    embedder = SlideEmbedder(tiny_recipe)
    for outcome in embedder.embed(list(drawn.values())).values():
        with h5py.File(outcome) as file:
            rows = len(file["coords"])
            assert 12 <= rows <= 20
            assert (file["features"].shape, file["features"].dtype) == ((rows, 32), np.float32)
            assert {name: file.attrs[name] for name in embedder.identity} == embedder.identity
            assert file.attrs["format_version"] == 1


def test_bad_slides_fail_alone(folder, tmp_path, texture, write_slide, tiny_recipe, empty_cache):
    damaged = write_slide(folder / "holed.tiff", texture(1120))
    with tifffile.TiffFile(damaged) as tiff:
        offset = tiff.pages[0].dataoffsets[12]
    with damaged.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(500))
    (folder / "cut.tiff").write_bytes((folder / "glands.tiff").read_bytes()[:9000])
    (folder / "junk.svs").write_text("not a slide")
    (folder / "gone.svs").symlink_to(tmp_path / "nowhere")
    Image.fromarray(texture(448)).save(folder / "short.jpg")
    os.truncate(folder / "short.jpg", 9000)
    write_slide(folder / "white.tiff", np.full((600, 600, 3), 255, np.uint8))

    result = embed(folder, out=tmp_path / "out", recipe=tiny_recipe)

    assert "white.tiff shows no tissue" in result.failures.pop("white")
    assert set(result.failures) == {"holed", "cut", "junk", "gone", "short"}
    assert all(name in why and "cannot be read" in why for name, why in result.failures.items())
    assert sorted((tmp_path / "out").iterdir()) == sorted(result.files.values())
    assert len(list((empty_cache / "features").iterdir())) == len(result.files) == 3
    alone = shutil.copy(folder / "sheets.tiff", tmp_path / "alone.tiff")
    expected = SlideEmbedder(tiny_recipe).embed([alone])[alone]
    np.testing.assert_array_equal(features(result.files["sheets"]), features(expected))


def test_a_full_disk_leaves_nothing_half_written(drawn, tiny_recipe, empty_cache):
    resource = pytest.importorskip("resource")
    embedder, slide = SlideEmbedder(tiny_recipe), drawn["glands"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
        try:
            embedder.embed([slide])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((empty_cache / "features").iterdir())
    assert features(embedder.embed([slide])[slide]).any(axis=1).all()


def test_features_that_are_not_finite_fail_the_slide(drawn, tiny_recipe, monkeypatch):
    monkeypatch.setattr(network.Network, "_pool", lambda _, out: out.pooler_output / 0)
    for outcome in SlideEmbedder(tiny_recipe).embed(list(drawn.values())).values():
        assert isinstance(outcome, CaseError) and "not finite" in str(outcome)


def test_the_cache_answers_only_the_same_question(folder, tmp_path, tiny_recipe, monkeypatch):
    slide = folder / "glands.tiff"
    model = shutil.copytree(tiny_recipe.encoder, tmp_path / "model")
    recipe = tiny_recipe.model_copy(update={"encoder": str(model)})

    def ask(recipe=recipe, **options):
        return SlideEmbedder(recipe, **options).embed([slide])[slide]

    first = ask()
    original = features(first)
    with monkeypatch.context() as patch:
        patch.delattr(SlideEmbedder, "_compute")
        assert ask() == ask(mpp=0.25) == first

    os.truncate(first, first.stat().st_size - 100)
    np.testing.assert_array_equal(features(ask()), original)

    changes = [{"tile_size": 256}, {"mpp": 1.0}, {"min_tissue": 0.9}, {"max_tiles": 2}]
    answers = [first, ask(dtype="float32"), *(ask(recipe.model_copy(update=c)) for c in changes)]
    (model / "preprocessor_config.json").write_text(
        '{"image_processor_type": "BitImageProcessor", "do_normalize": false}'
    )
    answers.append(ask())
    shutil.copy(folder / "sheets.tiff", slide)
    answers.append(ask())
    assert len({features(answer).tobytes() for answer in answers[2:]} | {original.tobytes()}) == 7
    assert len(set(answers)) == len(answers)


def test_embed_resumes_and_keeps_other_work(folder, tmp_path, texture, write_slide, tiny_recipe):
    out = tmp_path / "out"
    write_slide(folder / "vague.tiff", texture(448), mpp=None)
    assert list(embed(folder, out=out, recipe=tiny_recipe).failures) == ["vague"]
    untouched = (out / "spindle.h5").stat().st_ino
    shutil.copy(folder / "sheets.tiff", folder / "glands.tiff")

    result = embed(folder, out=out, recipe=tiny_recipe, mpp=0.25)

    assert not result.failures and len(features(out / "vague.h5")) == 1
    assert (out / "spindle.h5").stat().st_ino == untouched
    np.testing.assert_array_equal(features(out / "glands.h5"), features(out / "sheets.h5"))
    with pytest.raises(InputError, match=r"vague.h5 was made with assumed_mpp 0.25, not 0.5"):
        embed(folder, out=out, recipe=tiny_recipe, mpp=0.5)
    with pytest.raises(InputError, match="made with tile_size 224, not 256"):
        embed(folder, out=out, recipe=tiny_recipe.model_copy(update={"tile_size": 256}))
    h5py.File(out / "glands.h5", "w").close()
    with pytest.raises(InputError, match=r"glands.h5 was not written by"):
        embed(folder, out=out, recipe=tiny_recipe)


def test_the_command_gives_features_or_a_cause(cli, real_data, tmp_path, tiny_recipe):
    command = ("embed", real_data / "slides", "--out", tmp_path, "--encoder", tiny_recipe.encoder)
    outcome = cli(*command)
    assert (outcome.status, outcome.out) == (
        1,
        f"Features of 1 slide are in {tmp_path}; 3 failed.\n",
    )
    assert "boxes.tiff claims 352.8 µm" in outcome.err
    assert "ts1.svs does not state its resolution. State it with --mpp" in outcome.err
    assert "boxes_0.dcm is 16 x 16 pixels, smaller than one tile" in outcome.err

    assert "3 slides" in cli(*command, "--mpp", 0.5).out


def test_the_command_refuses_bad_input(cli, folder, tmp_path, tiny_recipe):
    def refusal(slides, *options):
        out = tmp_path / "out"
        outcome = cli("embed", slides, "--out", out, "--encoder", tiny_recipe.encoder, *options)
        assert outcome.status == 2 and not out.exists()
        return outcome.err

    assert "holds no slides" in refusal(tiny_recipe.encoder)
    assert "--mpp 40 is not" in refusal(folder, "--mpp", 40)
    (folder / "glands.png").touch()
    assert f"{folder}/glands.png and {folder}/glands.tiff would both" in refusal(folder)


def test_two_processes_give_the_features_of_one(folder, tmp_path, tiny_recipe, monkeypatch):
    (folder / "junk.svs").touch()  # It falls to the second process; the first must report it.
    launched = subprocess.run(
        [
            *(*TORCHRUN, "-m", "icl_eval", "embed", folder),
            *("--out", tmp_path / "two", "--encoder", tiny_recipe.encoder),
        ],
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert launched.stdout == f"Features of 3 slides are in {tmp_path / 'two'}; 1 failed.\n"
    assert launched.returncode == 1 and launched.stderr.count("junk.svs cannot be read") == 1

    monkeypatch.setenv("ICL_EVAL_CACHE", str(tmp_path / "other"))
    for file in embed(folder, out=tmp_path / "one", recipe=tiny_recipe).files.values():
        np.testing.assert_array_equal(features(file), features(tmp_path / "two" / file.name))
