import pytest
from reportlab.pdfgen.canvas import Canvas

from icl_eval.curation.api import curate


@pytest.fixture
def curated(tmp_path, out, rows_of):
    def curated(texts, angle=0):
        """The report of a page that stores (x, y, text) in the order given."""
        canvas = Canvas(str(tmp_path / "a.pdf"), pagesize=(800, 800))
        canvas.translate(400, 400)
        canvas.rotate(angle)
        for x, y, text in texts:
            canvas.drawString(x - 350, -y, text)
        canvas.save()
        curate(tmp_path / "a.pdf", out=out)
        return rows_of(out)["a"]["report"].splitlines()

    return curated


@pytest.mark.parametrize("angle", [0, 2, 90, 180])
def test_a_forms_answers_follow_their_questions(curated, angle):
    questions = [(0, 0, "Histology"), (0, 15, "Comment"), (0, 30, "Grade"), (300, 30, "Stage")]
    answers = [(150, 0, "Seminoma"), (150, 31, "3"), (450, 30, "pT2"), (2000, 0, "Off the page")]

    assert curated(questions + answers, angle) == [
        "Histology Seminoma",
        "Comment",
        "Grade 3 Stage pT2",
    ]


def test_two_columns_of_prose_are_read_one_after_the_other(curated):
    texts = [(x, 15 * n, f"line {n} of the column at {x}") for x in (0, 300) for n in range(6)]
    assert curated(texts) == [text for _, _, text in texts]


def test_a_real_forms_stage_stays_with_its_labels(real_data, out, rows_of):
    curate(real_data / "report-pdfs" / "uterine-1.pdf", out=out)
    report = rows_of(out)["uterine-1"]["report"]

    assert "Grade/Differentiation III\nPathological T T4\nPathological N N1\n" in report
