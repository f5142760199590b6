"""RapidOCR beside Tesseract, on synthetic scans: known text, drawn as pages and then degraded.

python benchmarks/curation_ocr.py ocr-and-summary.csv [--pages 8]

The text is the table's `summary` column. Needs the `tesseract` program.
"""

import argparse
import csv
import io
import os
import random
import re
import subprocess
import textwrap
from collections import Counter
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from rapidfuzz.distance import Levenshtein

from icl_eval.curation.ocr import LONGEST_SIDE, ocr_version, read_image

DPI = 300
FONTS = ("DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSansMono.ttf", "STIXGeneral.ttf")
# Degrees of tilt, the scanner's dpi, blur in its pixels, noise, and whether it is black and white.
SCANS = {
    "clean": (0, 300, 0, 0, False),
    "office": (1, 200, 0.6, 20, True),
    "fax": (2, 100, 0.4, 20, True),
}


def draw_page(text, font):
    page = Image.new("L", (int(8.5 * DPI), 11 * DPI), 255)
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", font)
    face = ImageFont.truetype(path, 10 * DPI // 72)
    ImageDraw.Draw(page).multiline_text((DPI, DPI), textwrap.fill(text, 75), 0, face, spacing=18)
    return page


def degrade(page, scan, rng):
    tilt, dpi, blur, noise, is_binary = scan
    page = page.rotate(rng.choice([-tilt, tilt]), Image.Resampling.BICUBIC, fillcolor=255)
    page = page.resize([side * dpi // DPI for side in page.size], Image.Resampling.BOX)
    pixels = np.asarray(page.filter(ImageFilter.GaussianBlur(blur)), dtype=float)
    pixels = pixels + rng.normal(0, noise, pixels.shape)
    pixels = 255 * (pixels > 180) if is_binary else pixels.clip(0, 255)
    return Image.fromarray(pixels.astype(np.uint8))


def at_height(page, height):
    return page.resize((page.width * height // page.height, height), Image.Resampling.BICUBIC)


def rapidocr(page):
    return read_image(at_height(page, LONGEST_SIDE))


def tesseract(page):
    """With its default settings, at the 300 dpi that its manual asks for."""
    file = io.BytesIO()
    at_height(page, 11 * DPI).save(file, "PNG", dpi=(DPI, DPI), compress_level=1)
    return subprocess.run(
        ["tesseract", "stdin", "stdout"],
        input=file.getvalue(),
        capture_output=True,
        check=True,
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},
    ).stdout.decode()


def errors(truth, read):
    numbers, found = (Counter(re.findall(r"\d+(?:\.\d+)?", text)) for text in (truth, read))
    return Counter(
        characters=len(truth),
        wrong_characters=Levenshtein.distance(truth, " ".join(read.split())),
        words=len(truth.split()),
        wrong_words=Levenshtein.distance(truth.split(), read.split()),
        numbers=numbers.total(),
        wrong_numbers=(numbers - found).total(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--pages", type=int, default=8)
    arguments = parser.parse_args()
    with arguments.table.open(encoding="utf-8", newline="") as file:
        summaries = [" ".join(row["summary"].split()) for row in csv.DictReader(file)]
    chosen = random.Random(0).sample(summaries, 2 * arguments.pages)
    texts = [" ".join(pair) for pair in zip(chosen[::2], chosen[1::2], strict=True)]
    version = subprocess.check_output(["tesseract", "--version"], text=True).splitlines()[0]
    print(f"{ocr_version()}, {version}; {len(texts)} synthetic pages a scan. Errors in:")
    rng = np.random.default_rng(0)
    for name, scan in SCANS.items():
        totals = {rapidocr: Counter(), tesseract: Counter()}
        for number, text in enumerate(texts):
            page = degrade(draw_page(text, FONTS[number % len(FONTS)]), scan, rng)
            for engine, total in totals.items():
                total.update(errors(text, engine(page)))
        for engine, total in totals.items():
            rates = (
                f"{unit} {total[f'wrong_{unit}'] / max(1, total[unit]):.2%} of {total[unit]}"
                for unit in ("characters", "words", "numbers")
            )
            print(f"{name:<8}{engine.__name__:<11}", *rates, sep="  ", flush=True)


if __name__ == "__main__":
    main()
