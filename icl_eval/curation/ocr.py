"""Reads a page's image with RapidOCR, whose models come in its package."""

import os
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from PIL import Image

from icl_eval.curation.layout import Phrase, lines_of, text_of

LONGEST_SIDE = 2000  # Pixels: 180 dpi on a letter page. RapidOCR would shrink anything larger.
_LEGIBLE, _SURE = 0.5, 0.9  # Of the recogniser's confidence in a phrase.
_UPRIGHT_SHARE = 0.6  # Of a page's characters, read surely and left to right.
_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}


@dataclass(frozen=True, slots=True, kw_only=True)
class _Seen(Phrase):
    confidence: float


def ocr_version() -> str:
    return f"rapidocr {version('rapidocr')}"


@cache
def load_engine() -> Any:
    # ONNX Runtime reports usage to its maker unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import rapidocr

    models = Path(rapidocr.__file__).with_name("models")
    return rapidocr.RapidOCR(
        params={
            # Given a model's path, RapidOCR never tries to download it.
            **{f"{part}.model_path": str(models / name) for part, name in _MODELS.items()},
            "Global.log_level": "critical",
            "Global.text_score": 0.0,
            "Global.use_cls": False,  # It turns single lines over; `read_image` turns the page.
            "Rec.rec_batch_num": 1,  # A batch is padded to its longest line.
            # Pages run side by side, a core each.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )


def read_image(image: Image.Image) -> str:
    """The page's lines from the top, whichever way up it was scanned."""
    readings = []
    for angle in (0, 180, 90, 270):
        phrases = _phrases(image.rotate(angle, expand=True))
        readings.append(phrases)
        if _sure_characters(phrases) >= _UPRIGHT_SHARE * sum(len(p.text) for p in phrases):
            break
    best = max(readings, key=_sure_characters)
    return text_of(lines_of([phrase for phrase in best if phrase.confidence >= _LEGIBLE]))


def _phrases(image: Image.Image) -> list[_Seen]:
    found = load_engine()(image.convert("RGB"))
    if not getattr(found, "txts", None):
        return []
    return list(map(_seen, found.txts, found.scores, found.boxes))


def _seen(text: str, confidence: float, corners: Any) -> _Seen:
    top_left, top_right, bottom_right, bottom_left = (complex(x, y) for x, y in corners)
    return _Seen(
        text=text,
        confidence=confidence,
        start=(top_left + bottom_left) / 2,
        end=(top_right + bottom_right) / 2,
        height=abs(bottom_left - top_left),
    )


def _sure_characters(phrases: list[_Seen]) -> int:
    upright = (phrase for phrase in phrases if (phrase.end - phrase.start).real > phrase.height)
    return sum(len(phrase.text) for phrase in upright if phrase.confidence >= _SURE)
