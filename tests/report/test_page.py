"""The page in a real browser."""

import pytest

from icl_eval import load_run, make_report
from icl_eval.data.prediction import FailedCase
from icl_eval.metrics.labels.scores import score_labels
from icl_eval.metrics.results.schema import LEAK_WARNING

MARKUP = '</script><!--<img id="made" src=x>{{ 7*7 }} &amp; "q" $x$'


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_the_page_opens_with_the_answer_and_shows_the_scores(study, browse):
    page = browse(make_report(study.add_sweep().save(length=[100, 5])))
    assert texts(page, "h1") == ["m/k3 has the highest BLEU-4"]
    assert page.locator(".verdict").last.bounding_box()["y"] < page.viewport_size["height"]
    assert study.scores.notes[0] in texts(page, "#notes li")
    shown = texts(page, "#scores > .scroll td:nth-child(5)")
    assert [text[:5] for text in shown] == [f"{v:.3f}" for v in study.scores.table()["bleu4"]]

    page.locator("#by-category").get_by_role("button", name="clinical").click()
    cells = texts(page, "#by-category .panel:visible td:not(:first-child)")
    expected = [f"{value:.3f}" for value in study.scores.by("category")["clinical"]]
    assert [text[:5] for text in cells] == expected
    assert page.locator("#by-length .panel:visible tbody tr").count() == 2
    assert "private-address" not in page.content()

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_points_and_baselines_lie_where_the_axis_says(study, browse):
    page = browse(make_report(study.add_sweep().save()))
    plot = page.locator("#plots figure").first

    def heights(selector):
        middle = "all => all.map(e => e.getBBox().y + e.getBBox().height / 2)"
        return plot.locator(selector).evaluate_all(middle)

    grid, top = heights(".grid"), float(texts(plot, ".tick")[-1])
    read = [top * (grid[0] - y) / (grid[0] - grid[-1]) for y in heights(".level, circle")]
    assert read == pytest.approx(list(study.scores.table()["bleu1"]), abs=0.002)


def test_the_browser_sorts_searches_and_switches_arm(study, browse):
    page = browse(make_report(study.add_sweep().add_views().save()))
    page.select_option("#arm", label="m/k1 (visual pixels)")
    page.select_option("#sort", label="BLEU-1, lowest first")
    scores = study.scores.per_case().query("arm == 'm/k1'").sort_values("bleu1", kind="stable")
    assert texts(page, "#list span") == list(scores["id"])
    assert texts(page, "#list b") == [f"{value:.3f}" for value in scores["bleu1"]]
    page.locator("#list button").first.press("ArrowDown")
    assert texts(page, "#case h3") == [scores["id"].iloc[1]]

    page.fill("#search", "GRADE 3, 22 MM")  # One reference, and the prediction that copies it.
    assert sorted(texts(page, "#list span")) == ["case-20", "case-22"]
    page.get_by_title("case-20").click()
    assert texts(page, "#prediction") == [study.cases[22]["report"]]
    assert texts(page, ".example .caption")[0].startswith("case-22 · similarity 0.625")
    reds = page.locator("#case img").evaluate_all("""all => Promise.all(all.map(async image => {
      await image.decode();
      const canvas = new OffscreenCanvas(1, 1).getContext("2d");
      canvas.drawImage(image, 0, 0);
      return canvas.getImageData(0, 0, 1, 1).data[0];
    }))""")
    assert reds == pytest.approx([200, 220], abs=3)

    page.select_option("#arm", label="m/k0 (visual pixels)")
    assert texts(page, "#case h3") == ["case-22"]
    assert texts(page, "#prediction") == ["Tissue."]
    page.fill("#search", "nowhere")
    assert texts(page, "#case") == ["No case matches the search."]


def test_findings_and_copied_spans_are_marked_on_the_right_letters(study, browse):
    written = "🔬🔬 Colon: Invasive adenocarcinoma, grade 3, 1 mm.\nNecrosis is seen."
    page = browse(make_report(study.add("m/k1", k=1, step=1, text=written).save()))
    page.get_by_title("case-0", exact=True).click()
    assert texts(page, "#prediction") == [written]
    assert "".join(texts(page, "#prediction .copied")) == "grade 3, 1 mm.\nNecrosis is"
    assert texts(page, "#prediction .matched")[0] == "Colon"
    assert texts(page, "#prediction .invented") == ["grade 3", "1 mm", "Necrosis"]
    assert texts(page, "#reference .missed")[0] == "grade 2"
    assert "margins: negative" in texts(page, ".findings .missed")


def test_users_text_stays_text_in_the_page_and_in_a_notebook(study, browse, tmp_path):
    study.cases[0] |= dict.fromkeys(("id", "report", "hospital", "category"), MARKUP)
    study.add("random", step=1).add(f"{MARKUP}/k0", k=0, text=MARKUP).add(f"{MARKUP}/k1", k=1)
    truth = {case["id"]: case["category"] for case in study.cases}
    labels = score_labels(MARKUP, {MARKUP: truth}, truth, {id_: id_ for id_ in truth})
    folder = study.save(labels=labels, failures=[FailedCase(id="x", arm=None, reason=MARKUP)])
    page = browse(make_report(folder))
    page.select_option("#arm", index=1)
    page.fill("#search", "&amp;")
    page.get_by_title(MARKUP).click()
    for selector in ("h1", "#prediction", "#reference", "#case h3", "#labels", "#failures"):
        assert MARKUP in texts(page, selector)[0]
    assert page.locator("img").count() == 0

    fragment = tmp_path / "cell.html"
    fragment.write_text(
        f"<h1 id=outer>Notebook</h1>{load_run(study.folder.path)._repr_html_()}", encoding="utf-8"
    )
    page = browse(fragment)
    assert MARKUP in texts(page, "table")[0]
    assert page.locator("img, script").count() == 0
    assert page.evaluate("getComputedStyle(outer).fontSize") == "32px"  # The browser's own.


def test_exclude_self_marks_the_answer_the_plots_the_cases_and_every_table(study, browse):
    page = browse(make_report(study.add_sweep(exclude="self").save()))
    for section in ("answer", "plots", "cases"):
        assert texts(page, f"#{section} > .warning") == [LEAK_WARNING]
    assert (
        page.locator(".warning + .caption + .scroll").count() == page.locator("table").count() > 0
    )


def test_one_case_one_metric_and_a_lost_view_still_give_a_page(study, browse, caplog):
    del study.cases[1:]
    study.add_sweep().add_views()
    (study.folder.views / "0.png").write_bytes(b"damaged")
    page = browse(make_report(study.save(metrics=["rouge_l"])))
    assert "Cannot be tested" in texts(page, ".verdict strong")
    assert texts(page, "#reference") == [study.cases[0]["report"]]
    assert page.locator("img").count() == 0
    assert "leaves out 1 view" in caplog.text


def test_findings_from_another_lexicon_than_the_scores_are_not_marked(study, browse):
    path = study.add("copy-nearest").save() / "scores.json"
    path.write_text(path.read_text().replace("clinical:lexicon:", "clinical:lexicon:older"))
    page = browse(make_report(path.parent))
    assert page.locator("#prediction .copied").count() > 0
    assert page.locator(".matched").count() == 0
