import json
import sys

import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfgen.canvas import Canvas

from icl_eval.curation import pdfs, reading
from icl_eval.curation.api import curate
from icl_eval.curation.ocr import read_image

DIAGNOSES = {
    "Kidney-1": ("kidney", "renal cell carcinoma"),
    "brain-2": ("brain", "astrocytoma"),
    "colon-1": ("colon", "adenocarcinoma"),
    "liver-1": ("liver", "hepatocellular carcinoma"),
    "lung-2": ("lung", "squamous cell carcinoma"),
    "uterine-1": ("uterus", "endometrioid"),
}


def scan():
    image = Image.new("L", (800, 740), 255)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(28)
    draw.text((40, 300), "Invasive ductal carcinoma", 0, font)
    draw.text((40, 350), "Margins:", 0, font)
    draw.text((500, 350), "negative", 0, font)
    return image


def methods(result):
    records = [json.loads(path.read_text()) for path in (result / "pages").iterdir()]
    return [page["method"] for record in records for page in record["pages"]]


@pytest.mark.parametrize(("ocr", "method"), [("auto", "text layer"), ("always", "ocr")])
def test_real_reports_keep_their_diagnoses(real_data, cli, out, rows_of, ocr, method):
    assert cli("curate", real_data / "report-pdfs", "--out", out, "--ocr", ocr).status == 0
    assert cli("extract", out, "--out", out.with_name("findings.csv")).status == 0

    found = rows_of(out.with_name("findings.csv"))
    for name, (organ, kind) in DIAGNOSES.items():
        assert found[name]["organ"] == organ
        assert kind in found[name]["histological_type"]
    assert (found["brain-2"]["grade"], found["liver-1"]["margins"]) == ("2", "negative")
    assert methods(out.with_suffix(".curation")) == [method] * 9
    assert "IIIIII" not in out.read_text(encoding="utf-8")


def test_scans_are_read_even_under_a_stamp(tmp_path, out, write_pdf, rows_of):
    pdf = write_pdf(tmp_path / "a.pdf", "Left breast.", (scan(), "Fax 12"), size=(400, 370))

    result = curate(pdf, out=out)

    assert methods(result.stages) == ["text layer", "ocr"]
    assert rows_of(out)["a"]["report"].splitlines()[::2] == [
        "Left breast.",
        "Invasive ductal carcinoma",
    ]


@pytest.mark.parametrize("angle", [3, 90, 180])
def test_a_turned_scan_is_read_in_order(angle):
    turned = scan().rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    assert read_image(turned) == "Invasive ductal carcinoma\nMargins: negative"


def test_what_is_typed_into_a_form_is_read(tmp_path, out, rows_of):
    canvas = Canvas(str(tmp_path / "form.pdf"), pagesize=(600, 150))
    canvas.drawString(20, 80, "Diagnosis:")
    canvas.acroForm.textfield(value="Seminoma", x=100, y=72, height=20)
    canvas.showPage()
    canvas.save()

    curate(tmp_path / "form.pdf", out=out)

    assert "Seminoma" in rows_of(out)["form"]["report"]


def test_bad_files_are_listed_while_the_others_finish(tmp_path, cli, out, write_pdf, rows_of):
    folder = tmp_path / "pdfs"
    good = write_pdf(folder / "good.PDF", "Colon: adenocarcinoma.")
    write_pdf(folder / "locked.pdf", "Secret.", encrypt="password")
    write_pdf(folder / "blank.pdf", "")
    (folder / "cut.pdf").write_bytes(good.read_bytes()[:300])
    (folder / "empty.pdf").touch()
    (folder / "gone.pdf").symlink_to(folder / "nowhere")

    outcome = cli("curate", folder, "--out", out)

    assert outcome.status == 1
    assert list(rows_of(out)) == ["good"]
    rejected = rows_of(tmp_path / "reports.rejected.csv")
    reasons = {"locked": "encrypted", "blank": "blank", "cut": "damaged", "empty": "damaged"}
    for name, word in (reasons | {"gone": "cannot be read"}).items():
        assert word in rejected[name]["reason"]
        assert f"{name}.pdf: " in outcome.err


def test_limits_are_checked_before_any_page_is_drawn(tmp_path, out, write_pdf, monkeypatch):
    folder = tmp_path / "pdfs"
    write_pdf(folder / "long.pdf", *[""] * (pdfs.MAX_PAGES + 1))
    write_pdf(folder / "wide.pdf", "", size=(14000, 14000))
    dense = write_pdf(folder / "dense.pdf", "", Image.new("L", (10000, 1)))
    dense.write_bytes(dense.read_bytes().replace(b"/Height 1 ", b"/Height 90000 "))
    monkeypatch.setattr(pdfs.pdfium.PdfPage, "render", lambda *_, **__: pytest.fail("drawn"))

    reasons = {failure.id: failure.reason for failure in curate(folder, out=out).failures}

    assert "201 pages, over the limit of 200" in reasons["long"]
    assert "14,000 x 14,000 pixels" in reasons["wide"]
    assert "Page 2 has 10,000 x 90,000 pixels" in reasons["dense"]


def test_only_a_changed_pdf_is_read_again(tmp_path, out, write_pdf, rows_of, monkeypatch):
    write_pdf(tmp_path / "pdfs/a.pdf", "Colon: adenoma.")
    write_pdf(tmp_path / "pdfs/b.pdf", "Skin: nevus.")
    curate(tmp_path / "pdfs", out=out)
    write_pdf(tmp_path / "pdfs/b.pdf", "Skin: melanoma.")
    opened, real = [], pdfs.pdf_pages
    monkeypatch.setattr(pdfs, "pdf_pages", lambda p, **k: opened.append(p.name) or real(p, **k))

    result = curate(tmp_path / "pdfs", out=out)

    assert opened == ["b.pdf"]
    assert [row["report"] for row in rows_of(out).values()] == [
        "Colon: adenoma.",
        "Skin: melanoma.",
    ]
    assert (result.stages / "clean/b.txt").read_text() == "Skin: melanoma."


def test_a_page_that_fails_takes_its_report_with_it(tmp_path, out, write_pdf, monkeypatch):
    pdf = write_pdf(tmp_path / "a.pdf", "Left breast.", scan())
    monkeypatch.setattr(reading, "read_image", lambda image: 1 / 0)

    result = curate(pdf, out=out)

    assert (result.ids, result.failures[0].reason) == ((), "OCR failed: division by zero")
    assert not (result.stages / "pages").exists()


def test_a_missing_extra_is_one_line(tmp_path, cli, out, write_pdf, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)

    outcome = cli("curate", write_pdf(tmp_path / "a.pdf", "Benign."), "--out", out)

    assert outcome.status == 2
    assert outcome.err.startswith("Error: Curation needs rapidocr.")
    assert outcome.err.endswith('pip install ".[curate]"\n')
