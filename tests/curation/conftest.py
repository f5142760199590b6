import csv
import os

import pytest
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def write_pdf():
    """Each page is text, an image that fills it, or both as a tuple."""

    def write(path, *pages, size=(400, 200), **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        canvas = Canvas(str(path), pagesize=size, **options)
        for page in pages:
            for item in page if isinstance(page, tuple) else [page]:
                if isinstance(item, str):
                    lines = canvas.beginText(20, size[1] - 20)
                    lines.textLines(item)
                    canvas.drawText(lines)
                else:
                    canvas.drawImage(ImageReader(item), 0, 0, *size)
            canvas.showPage()
        canvas.save()
        return path

    return write


@pytest.fixture
def write_table(tmp_path):
    def write(name, *rows):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return tmp_path / name

    return write


@pytest.fixture
def rows_of():
    def read(path):
        with path.open(encoding="utf-8", newline="") as file:
            return {row["id"]: row for row in csv.DictReader(file)}

    return read


@pytest.fixture
def out(tmp_path):
    return tmp_path / "reports.csv"
