"""Views small enough to carry inside the page."""

import base64
import io
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from icl_eval.support.errors import count, some

QUALITY = 70
log = logging.getLogger(__name__)


def thumbnails(folders: Sequence[Path], sides: Mapping[str, int]) -> list[str | None]:
    """A data URL for each file name, at most that many pixels a side; None if unreadable."""

    def shrink(name: str) -> str | None:
        found = (_shrink(folder / Path(name).name, sides[name]) for folder in folders)
        return next(filter(None, found), None)

    with ThreadPoolExecutor(4) as pool:  # Pillow lets other threads run while it decodes.
        urls = list(pool.map(shrink, sides))
    if lost := [name for name, url in zip(sides, urls, strict=True) if url is None]:
        log.warning(
            "The report leaves out %s that cannot be read from %s: %s.",
            *(count(len(lost), "view"), some(folders), some(lost, 2)),
        )
    return urls


def _shrink(path: Path, side: int) -> str | None:
    from PIL import Image

    jpeg = io.BytesIO()
    try:
        with Image.open(path) as image:
            image.thumbnail((side, side))
            image.convert("RGB").save(jpeg, "JPEG", quality=QUALITY, optimize=True)
    except OSError:
        return None
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
