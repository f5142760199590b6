"""Turns pixels of any mode and depth into upright 8-bit RGB."""

import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from icl_eval.support.errors import CaseError, first_line

MAX_PIXELS = 150_000_000  # A plain image is decoded whole, at four bytes a pixel.
WHITE = (255, 255, 255)
# Floats run to 1, and cameras put 10, 12 or 14 bits in a 16-bit file.
WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
_warning_filters = threading.Lock()  # catch_warnings changes state that threads share.


def load_image(path: Path, page: int = 0) -> Image.Image:
    try:
        with _warning_filters, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of sizes that are within our limit.
            image = Image.open(path)
        with image:
            image.seek(page)
            if image.width * image.height > MAX_PIXELS:
                raise too_large(path)
            shallow = _to_8_bits(image, path)
            shallow.getexif().update(image.getexif())
            ImageOps.exif_transpose(shallow, in_place=True)
            return on_white(shallow)
    except Image.DecompressionBombError as error:
        raise too_large(path) from error
    except CaseError:
        raise
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:  # Decoders raise all four.
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> CaseError:
    return CaseError(
        f"{path} cannot be read ({first_line(error)}). "
        "If the file is damaged or incomplete, copy or export it again."
    )


def too_large(path: Path) -> CaseError:
    return CaseError(
        f"{path} is over the limit of {MAX_PIXELS:,} pixels for a plain image. "
        "Save it as a tiled, pyramidal TIFF."
    )


def on_white(image: Image.Image) -> Image.Image:
    """An RGB copy in which whatever was transparent looks like glass, not black."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    canvas = Image.new("RGB", image.size, WHITE)
    canvas.paste(layer, mask=layer)
    return canvas


def white_level(values: NDArray[Any]) -> float:
    """The value that stands for white among these pixels: rows x columns x channels."""
    colours = np.nan_to_num(values[..., : 3 if values.shape[2] >= 3 else 1])
    brightest = float(np.quantile(colours, 0.9999, method="higher"))  # Not a hot pixel.
    # Lossy compression and stain normalisation leave values a little over their range.
    margin = 1.5 if values.dtype.kind == "f" else 1.15
    return next((top for top in WHITE_LEVELS if brightest <= top * margin), brightest)


def from_array(values: NDArray[Any], white: float) -> Image.Image:
    """An 8-bit image of rows x columns x channels: grey or colour, and perhaps alpha."""
    channels = values.shape[2]
    if values.dtype.kind in "iu" and channels >= 3 and white in WHITE_LEVELS[2:]:
        # The top eight bits, which is how other programs show 16-bit colour.
        values = (values >> (int(white).bit_length() - 8)).clip(0, 255)
    elif values.dtype != np.uint8:
        values = (np.nan_to_num(values.astype(np.float32)) * (255 / white)).clip(0, 255).round()
    values = values.astype(np.uint8, copy=False)
    return Image.fromarray(values[..., 0] if channels == 1 else values)


def _to_8_bits(image: Image.Image, path: Path) -> Image.Image:
    """Pillow's own conversion turns deep grey white, and 12-bit colour in 16 bits black."""
    image.load()
    if image.mode.startswith(("I", "F")):
        values = np.atleast_3d(np.asarray(image))
    elif image.format in ("PNG", "JPEG2000") and _is_dark_colour(image):
        import imagecodecs

        decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
        values = decode(path.read_bytes())
    else:
        return image
    return from_array(values, white_level(values))


def _is_dark_colour(image: Image.Image) -> bool:
    """Whether it stays within the quarter of the range that 14 bits take of 16."""
    return image.mode in ("RGB", "RGBA") and not any(image.histogram()[65:256])
