"""Views small enough to carry inside the page."""

import base64
import io
import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from icl_eval.support.errors import count, some

QUALITY = 70
LARGEST, SMALLEST = 512, 160  # Pixels a side.
PIXELS = 48_000_000  # Of all views together. As JPEG, that is about 20 MB of the page.
log = logging.getLogger(__name__)


def thumbnails(folders: Sequence[Path], names: Sequence[str]) -> dict[str, str]:
    """A data URL for each file that can be read. All have one size, which falls as their number
    grows; past the smallest, the last are left out."""
    names = names[: PIXELS // SMALLEST**2]
    side = min(math.isqrt(PIXELS // max(len(names), 1)), LARGEST)

    def shrink(name: str) -> str | None:
        found = (_shrink(folder / Path(name).name, side) for folder in folders)
        return next(filter(None, found), None)

    with ThreadPoolExecutor(4) as pool:  # Pillow lets other threads run while it decodes.
        urls = dict(zip(names, pool.map(shrink, names), strict=True))
    if lost := [name for name, url in urls.items() if url is None]:
        log.warning(
            "The report leaves out %s that cannot be read from %s: %s.",
            *(count(len(lost), "view"), some(folders), some(lost, 2)),
        )
    return {name: url for name, url in urls.items() if url}


def _shrink(path: Path, side: int) -> str | None:
    from PIL import Image

    jpeg = io.BytesIO()
    try:
        with Image.open(path) as image:
            image.thumbnail((side, side), reducing_gap=1)
            image.convert("RGB").save(jpeg, "JPEG", quality=QUALITY, optimize=True)
    except OSError:
        return None
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
