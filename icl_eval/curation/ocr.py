"""Reads a page's image with RapidOCR, whose models come in its package."""

import os
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

LONGEST_SIDE = 2000  # Pixels: 180 dpi on a letter page. RapidOCR would shrink anything larger.
_LEGIBLE, _SURE = 0.5, 0.9  # Of the recogniser's confidence in a phrase.
_UPRIGHT_SHARE = 0.6  # Of a page's characters, read surely and left to right.
_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}


@dataclass(frozen=True, slots=True)
class _Phrase:
    text: str
    confidence: float
    corners: NDArray[np.float64]  # Clockwise from the top left, as (x, y).

    @property
    def across(self) -> NDArray[np.float64]:
        return np.asarray(self.corners[1] - self.corners[0], dtype=np.float64)

    @property
    def height(self) -> float:
        return float(np.linalg.norm(self.corners[3] - self.corners[0]))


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
    return _as_lines([phrase for phrase in best if phrase.confidence >= _LEGIBLE])


def _phrases(image: Image.Image) -> list[_Phrase]:
    found = load_engine()(image.convert("RGB"))
    if not getattr(found, "txts", None):
        return []
    return list(map(_Phrase, found.txts, found.scores, np.asarray(found.boxes, dtype=float)))


def _sure_characters(phrases: list[_Phrase]) -> int:
    return sum(len(p.text) for p in phrases if p.confidence >= _SURE and p.across[0] > p.height)


def _as_lines(phrases: list[_Phrase]) -> str:
    """Join phrases that stand side by side, so that a form's answer follows its question."""
    if not phrases:
        return ""
    run, rise = np.sum([phrase.across for phrase in phrases], axis=0)
    slope = rise / max(run, 1)  # Scans are seldom straight.

    def level(phrase: _Phrase) -> float:
        x, y = phrase.corners.mean(axis=0)
        return float(y - slope * x)

    lines: list[list[_Phrase]] = []
    for phrase in sorted(phrases, key=level):
        first = lines[-1][0] if lines else None
        if first and level(phrase) - level(first) < min(phrase.height, first.height) / 2:
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    return "\n".join(
        " ".join(phrase.text for phrase in sorted(line, key=lambda p: p.corners[0, 0]))
        for line in lines
    )
