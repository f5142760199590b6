"""Times `embed` against a plain OpenSlide and transformers loop, or against its bare encoder on
each format, or measures its peak memory.

    python benchmarks/embed.py [--tiles 2000] [--magnification 20|40]
    python benchmarks/embed.py --formats [--tiles 2000] [--magnification 20|40]
    python benchmarks/embed.py --memory [--side 100000] [--no-pyramid] [--format .svs|.ome.tif]

The slides are synthetic: real regions from ICL_EVAL_TEST_DATA, repeated, on blank glass.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import openslide
import tifffile
from common import DATA, measure_process, timed
from PIL import Image

from icl_eval.slides.feature_folder import embed
from icl_eval.slides.reader import open_slide
from icl_eval.slides.recipe import TileRecipe
from icl_eval.slides.threads import map_ahead
from icl_eval.slides.tiling import tile_slide

RECIPE = TileRecipe()
FORMATS = (".svs", ".ome.tif")
BATCH, BARE_TILES, TIFF_TILE = 32, 320, 256


def write_slide(path, *, side, tiles, magnification, pyramid=True):
    """A square of about `tiles` tissue tiles in the corner of a slide `side` pixels wide.

    Its name makes it an Aperio slide or an OME-TIFF. Both hold the same JPEG tiles.
    """
    zoom = magnification // 20
    regions = sorted((DATA / "regions" / "images").glob("*.jpg"))[:25]
    if len(regions) < 25:
        sys.exit(f"The real regions are not under {DATA}. Set ICL_EVAL_TEST_DATA.")
    cells = [np.asarray(Image.open(file).resize((512 * zoom,) * 2)) for file in regions]
    sheet = Image.fromarray(np.vstack([np.hstack(cells[row::5]) for row in range(5)]))
    # The last row and column are half glass, as at the edge of real tissue.
    tissue = int((round(math.sqrt(tiles)) - 0.5) * RECIPE.tile_size * zoom)
    side = side or 2 * tissue
    downsamples, mpp, is_ome = (1, 4, 16) if pyramid else (1,), 0.5 / zoom, path.suffix != ".svs"
    with tifffile.TiffWriter(path, bigtiff=True, ome=is_ome) as tiff:
        for downsample in downsamples:
            if not is_ome:
                form = {"description": f"Aperio Image Library|MPP = {mpp}", "metadata": None}
            elif downsample == 1:
                form = {"subifds": len(downsamples) - 1, "metadata": {"PhysicalSizeX": mpp}}
            else:
                form = {"subfiletype": 1}
            width = side // downsample
            tiff.write(
                compressed_tiles(np.asarray(sheet.reduce(downsample)), width, tissue // downsample),
                shape=(width, width, 3),
                dtype=np.uint8,
                tile=(TIFF_TILE, TIFF_TILE),
                compression="jpeg",
                **form,
            )


def compressed_tiles(sheet, width, tissue):
    @cache
    def compress(x, y, across, down):
        tile = np.full((TIFF_TILE, TIFF_TILE, 3), 243, np.uint8)
        rows, columns = (y + np.arange(down)) % len(sheet), (x + np.arange(across)) % len(sheet)
        tile[:down, :across] = sheet[np.ix_(rows, columns)]
        return imagecodecs.jpeg8_encode(tile, level=80, subsampling="420")

    for y in range(0, width, TIFF_TILE):
        for x in range(0, width, TIFF_TILE):
            across, down = min(TIFF_TILE, tissue - x), min(TIFF_TILE, tissue - y)
            inside = across > 0 and down > 0
            place = (x % len(sheet), y % len(sheet), across, down) if inside else (0, 0, 0, 0)
            yield compress(*place)


def speed(folder, options):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    from icl_eval.slides.encoders.protocol import open_encoder

    path = folder / "slide.svs"
    write_slide(path, side=None, tiles=options.tiles, magnification=options.magnification)
    # Neither side pays for imports or a download; both pay for loading the model.
    encoder = open_encoder(RECIPE, device="cpu")
    dtype = getattr(torch, encoder.precision)
    processor = AutoImageProcessor.from_pretrained(RECIPE.encoder, backend="pil")

    ours, result = timed(lambda: embed(path, out=folder / "out", recipe=RECIPE, device="cpu"))
    with h5py.File(result.files["slide"]) as file:
        features, coords = torch.from_numpy(file["features"][:]), file["coords"][:].tolist()
        window = file.attrs["window"].tolist()

    slide = openslide.OpenSlide(path)

    def read(corners):
        size = (RECIPE.tile_size, RECIPE.tile_size)
        return [slide.read_region(at, 0, window).convert("RGB").resize(size) for at in corners]

    def prepare(tiles):
        inputs = processor(tiles, do_resize=False, do_center_crop=False, return_tensors="pt")
        return inputs.pixel_values

    @torch.inference_mode()
    def plain_loop():  # It is given our tiles, so it does not pay for finding tissue.
        model = AutoModel.from_pretrained(RECIPE.encoder, dtype=torch.float32)
        batches = (prepare(read(corners)) for corners in split(coords, BATCH))
        return torch.cat([model(batch).pooler_output for batch in batches])

    plain, expected = timed(plain_loop)

    # The bare rate, on tiles already in memory: the faster of stock and our own arrangement.
    tiles = read(coords[:BARE_TILES])
    stock, pixels = AutoModel.from_pretrained(RECIPE.encoder, dtype=dtype), prepare(tiles).to(dtype)
    with torch.inference_mode():
        stock(pixels[:BATCH])
        bare_stock, _ = timed(lambda: [stock(batch) for batch in pixels.split(BATCH)])
    with encoder.running():
        batches = split(tiles, encoder.batch_size)
        work = map_ahead(encoder, batches, workers=encoder.threads, ahead=len(batches))
        bare_ours, _ = timed(lambda: list(work))

    rate = len(coords) / ours
    print(f"{len(coords):,} tiles, {options.magnification}x, {torch.get_num_threads()} cores")
    print(f"plain loop, float32    {plain:7.1f} s {len(coords) / plain:7.1f} tiles/s")
    print(f"embed, {encoder.precision:<15} {ours:7.1f} s {rate:7.1f} tiles/s")
    print(f"ratio                  {plain / ours:7.2f}x")
    print(f"lowest cosine          {torch.cosine_similarity(features, expected).min():7.5f}")
    print(f"bare, stock batch {BATCH}   {len(tiles) / bare_stock:7.1f} tiles/s")
    print(f"bare, a batch a core   {len(tiles) / bare_ours:7.1f} tiles/s")
    print(f"share of the faster    {rate * min(bare_stock, bare_ours) / len(tiles):7.0%}")


def formats(folder, options):
    """The share of the bare encoder's rate that `embed` keeps, by the clock and by CPU time."""
    from icl_eval.slides.encoders.protocol import open_encoder

    paths = [folder / f"slide{suffix}" for suffix in FORMATS]
    for path in paths:
        write_slide(path, side=None, tiles=options.tiles, magnification=options.magnification)
    tiling, size = tile_slide(open_slide(paths[0]), RECIPE), (RECIPE.tile_size,) * 2
    tiles = [
        np.asarray(tiling.slide.read(at, tiling.window, size)) for at in tiling.corners.tolist()
    ]

    def bare(tiles):  # Like `embed`, it loads the model, but its tiles are in memory.
        encoder = open_encoder(RECIPE, device="cpu")
        with encoder.running():
            batches = split(tiles, encoder.batch_size)
            list(map_ahead(encoder, batches, workers=encoder.threads, ahead=len(batches)))

    def cost(function, *arguments, **settings):
        started = time.process_time()
        seconds, _ = timed(lambda: function(*arguments, **settings))
        return np.array([seconds, time.process_time() - started])

    bare(tiles[:BATCH])  # Imports and first calls.
    costs = {"bare, before": cost(bare, tiles)}
    for suffix, path in zip(FORMATS, paths, strict=True):
        costs[suffix] = cost(embed, path, out=folder / f"out{suffix}", recipe=RECIPE, device="cpu")
        with h5py.File(folder / f"out{suffix}" / "slide.h5") as file:
            assert len(file["features"]) == len(tiles), "The formats gave other tiles."
    costs["bare, after"] = cost(bare, tiles)
    least = (costs["bare, before"] + costs["bare, after"]) / 2
    print(f"{len(tiles):,} tiles, {options.magnification}x")
    for name, spent in costs.items():
        clock, cpu = least / spent
        print(
            f"{name:<13}{len(tiles) / spent[0]:6.1f} tiles/s, {clock:4.0%} of bare; "
            f"{1000 * spent[1] / len(tiles):5.1f} CPU ms a tile, {cpu:4.0%} of bare"
        )


def split(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def memory(folder, options):
    for scale in (10, 1):
        side, path = round(options.side / math.sqrt(scale)), folder / f"{scale}{options.format}"
        write_slide(
            path,
            side=side,
            tiles=options.tiles / scale,
            magnification=options.magnification,
            pyramid=not options.no_pyramid,
        )
        out = folder / f"out-{scale}"
        seconds, peak = measure_process("-m", "icl_eval", "embed", path, "--out", out)
        with h5py.File(out / f"{scale}.h5") as file:
            tiles = len(file["coords"])
        print(f"{side:,} x {side:,} pixels, {tiles:,} tiles: {seconds:.1f} s, peak {peak:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tiles", type=int, default=2000)
    parser.add_argument("--magnification", type=int, choices=(20, 40), default=20)
    parser.add_argument("--formats", action="store_true", help="compare .svs and OME-TIFF")
    parser.add_argument("--format", choices=FORMATS, default=".svs", help="of --memory slides")
    parser.add_argument("--memory", action="store_true", help="measure the whole command's memory")
    parser.add_argument("--side", type=int, default=100_000, help="of the larger --memory slide")
    parser.add_argument("--no-pyramid", action="store_true", help="give --memory slides one level")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ICL_EVAL_CACHE"] = str(Path(folder, "cache"))
        (memory if options.memory else formats if options.formats else speed)(Path(folder), options)


if __name__ == "__main__":
    main()
