"""A small synthetic dataset: drawn slides, with reports made up to match."""

import csv
import io
from dataclasses import replace
from pathlib import Path

from icl_eval.data.dataset import Dataset, load_dataset
from icl_eval.slides.synthetic import draw_slide
from icl_eval.support.files import StrPath, replacing, write_text

DEMO_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SYNTHETIC = "The slides and reports are synthetic: these scores say nothing about real tissue."
SLIDES_A_PATTERN = 4
REPORTS = {
    "glands": (
        "Colon, {side} hemicolectomy: Invasive adenocarcinoma, {differentiation} differentiated, "
        "{size} cm. The tumour forms irregular glands and invades the muscularis propria."
    ),
    "sheets": (
        "Lung, {side} upper lobe, lobectomy: Squamous cell carcinoma, {differentiation} "
        "differentiated, {size} cm. The tumour grows in solid sheets of polygonal cells."
    ),
    "spindle": (
        "Soft tissue, {side} thigh, excision: Leiomyosarcoma, grade {grade}, {size} cm. "
        "The tumour consists of spindle cells in intersecting fascicles."
    ),
}
# Each hospital closes its reports in its own way, as real ones do.
CLOSINGS = {
    "north": "Margins are negative. Lymphovascular invasion is not identified.",
    "south": "The resection margins are free of tumour. No vascular invasion is seen.",
}


def demo_dataset(folder: StrPath) -> Dataset:
    """Write twelve synthetic slides and their reports under `folder`, and load them."""
    reports, slides = Path(folder, "reports.csv"), Path(folder, "slides")
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["id", "patient", "hospital", "category", "report"])
    patterns = [pattern for pattern in REPORTS for _ in range(SLIDES_A_PATTERN)]
    for number, pattern in enumerate(patterns):
        name, hospital = f"synthetic-{number + 1:02}", list(CLOSINGS)[number % 2]
        findings = REPORTS[pattern].format(
            side=("left", "right")[number // 2 % 2],
            differentiation=("well", "moderately", "poorly")[number % 3],
            grade=number % 3 + 1,
            size=f"{1.5 + 0.4 * number:.1f}",
        )
        table.writerow([name, name, hospital, pattern, f"{findings} {CLOSINGS[hospital]}"])
        if not (slide := slides / f"{name}.tiff").exists():
            with replacing(slide) as scratch:
                draw_slide(scratch, pattern=pattern, seed=number)
    write_text(reports, text.getvalue())
    data = load_dataset(reports, slides=slides)
    return replace(data, notes=(*data.notes, SYNTHETIC))
