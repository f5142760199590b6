import csv
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from icl_eval import load_run
from icl_eval.metrics.results.schema import LEAK_WARNING
from icl_eval.report.api import make_report
from icl_eval.report.markup import latex
from icl_eval.report.tables import Cell, Table

NAME = r"=1+1 a|b *c* _d_ <i>e</i> [f](g) $\frac$ 5% &amp; `h`"


def test_a_saved_run_reads_back_as_it_was_scored(study):
    for case, id_ in zip(study.cases, ("=a", "'=a", "007", "7", "NA", "x\ny"), strict=False):
        case["id"] = id_
    scores = load_run(study.add_sweep().add("-x").save(length=[100, 5])).scores
    assert scores.to_dict() == study.scores.to_dict()
    assert scores.per_case().equals(study.scores.per_case())


def test_a_real_run_gets_its_page_without_torch_or_matplotlib(cli, real_data, tmp_path):
    data = real_data / "lung-hif"
    features = next(data.glob("features.*"))
    options = ["--features", features, "--limit", 8, "--metrics", "bleu", "--out", tmp_path]
    assert cli("run", data / "reports.csv", *options).status == 0
    (tmp_path / "report.html").unlink(missing_ok=True)
    script = (
        "import sys; from icl_eval.report.api import make_report; make_report(sys.argv[1]); "
        "assert not {'torch', 'matplotlib', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert "8 cases of 8 patients" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_each_text_and_view_is_stored_once(study):
    page = make_report(study.add_sweep().add_views().save()).read_text(encoding="utf-8")
    assert [page.count(case["report"]) for case in study.cases] == [1] * len(study.cases)
    assert page.count("data:image/jpeg") == len(study.cases)


def test_exports_keep_names_as_text_and_carry_the_warning(study, cli, tmp_path):
    folder = study.add_sweep(exclude="self").add(NAME).save(metrics=["bleu4"], length=[100, 5])
    out = tmp_path / "paper"
    assert cli("report", folder, "--export", out).status == 0
    names = ("scores", "audit", "comparisons", "by-category", "by-hospital", "by-length")
    for path in (out / f"{name}.{suffix}" for name in names for suffix in ("md", "csv", "tex")):
        assert LEAK_WARNING.removeprefix("--") in path.read_text(encoding="utf-8")

    html = MarkdownIt("js-default", {"html": True}).render((out / "scores.md").read_text("utf-8"))
    rows = ElementTree.fromstring(f"<div>{html}</div>").findall(".//tbody/tr")
    values = list(study.scores.table()["bleu4"])
    assert rows[-1][0].text == f"{NAME} (model-free)"
    assert ["".join(row[1].itertext())[:5] for row in rows] == [f"{v:.3f}" for v in values]
    with (out / "scores.csv").open(encoding="utf-8", newline="") as file:
        records = list(csv.DictReader(file))
    assert records[-1]["arm"] == f"'{NAME}"
    assert [float(record["bleu4"]) for record in records] == values
    drawn = list(ElementTree.parse(out / "bleu4.svg").getroot().itertext())
    assert NAME in drawn
    assert any("--exclude self" in text for text in drawn)
    assert (out / "bleu4.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("text", "written"),
    [
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("5% & $x_1$ #2", r"5\% \& \$x\_1\$ \#2"),
        ("[1]*^^5c~", r"{[}1{]}{*}\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("<0.001 --k\n", r"\textless{}0.001 -{}-k\textbackslash{}n"),
    ],
)
def test_latex_specials_are_escaped(text, written):
    table = Table(caption="", columns=[Cell("arm")], rows=[[Cell(text)]], warning=None)
    assert rf"{written} \\" in latex(table, "").splitlines()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.yaml", None, "is not a run folder"),
        ("scores.json", None, "the run is unfinished"),
        ("scores.json", lambda lines: lines[:20], "scores.json is damaged"),
        ("scores.json", lambda _: ['{"format_version": 99}'], "newer icl-eval"),
        ("case-scores.csv", lambda lines: [lines[0], *sorted(lines[1:])], "does not match"),
        ("predictions.jsonl", lambda lines: lines[:24], "was not made from the predictions"),
        ("cases.jsonl", lambda lines: lines[1:], "lacks the case case-0"),
    ],
)
def test_a_missing_or_changed_file_is_refused(study, cli, name, change, message):
    path = study.add_sweep().save(metrics=["bleu4"]) / name
    if change:
        path.write_text("".join(change(path.read_text().splitlines(keepends=True))))
    else:
        path.unlink()
    outcome = cli("report", path.parent)
    assert outcome.status == 2
    assert message in outcome.err
    assert not (path.parent / "report.html").exists()


def test_exports_never_overwrite_a_run_or_a_file(study, cli):
    folder = study.add("random").save(metrics=["bleu4"])
    assert "is a run folder" in cli("report", folder, "--export", folder).err
    assert "is a file" in cli("report", folder, "--export", folder / "scores.csv").err


def test_a_long_latex_table_is_split_and_loses_no_row():
    rows = [[Cell(f"row{number}")] for number in range(90)]
    text = latex(Table(caption="", columns=[Cell("arm")], rows=rows, warning="leak"), "")
    assert [line for line in text.split() if line.startswith("row")] == [r[0].text for r in rows]
    assert text.count(r"\begin{table}") == text.count("leak") == 3
