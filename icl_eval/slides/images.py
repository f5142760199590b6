"""Decodes a plain image of any mode into upright 8-bit RGB."""

import threading
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from icl_eval.support.errors import CaseError, first_line

MAX_PIXELS = 150_000_000  # A plain image is decoded whole, at four bytes a pixel.
WHITE = (255, 255, 255)
_warning_filters = threading.Lock()  # catch_warnings changes state that threads share.


def load_image(path: Path) -> Image.Image:
    try:
        with _warning_filters, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of sizes that are within our limit.
            image = Image.open(path)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "TIFF" and ExifTags.Base.TileWidth in image.getexif():
                # Taking a slide for a plain image would ignore its resolution.
                raise OSError("a tiled TIFF that OpenSlide does not open")
            ImageOps.exif_transpose(image, in_place=True)
            return on_white(_to_8_bits(image))
    except Image.DecompressionBombError as error:
        raise CaseError(
            f"{path} is over the limit of {MAX_PIXELS:,} pixels for a plain image. "
            "Save it as a tiled, pyramidal TIFF."
        ) from error
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's decoders raise all three.
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> CaseError:
    return CaseError(
        f"{path} cannot be read ({first_line(error)}). "
        "If the file is damaged or incomplete, copy or export it again."
    )


def on_white(image: Image.Image) -> Image.Image:
    """An RGB copy in which whatever was transparent looks like glass, not black."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    canvas = Image.new("RGB", image.size, WHITE)
    canvas.paste(layer, mask=layer)
    return canvas


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep pixels at 255, which turns them white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Floats run to 1, and cameras put 10, 12 or 14 bits in a 16-bit file.
    brightest = float(values.max())
    white = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if brightest <= top), brightest)
    values *= 255 / white
    return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
