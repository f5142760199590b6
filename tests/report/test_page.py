"""The page in a real browser, less its case browser."""

import pytest

from icl_eval import load_run, make_report
from icl_eval.data.prediction import FailedCase
from icl_eval.metrics.labels.scores import score_labels
from icl_eval.metrics.results.schema import LEAK_WARNING

MARKUP = '</script><!--<img id="made" src=x>{{ 7*7 }} &amp; "q" $x$'
CENTRES = """all => all.map(node => node.getBoundingClientRect())
  .map(box => [box.x + box.width / 2, box.y + box.height / 2])"""


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_the_page_opens_with_the_verdict_and_shows_the_scores(study, browse):
    page = browse(make_report(study.add_sweep().save(length=[100, 5])))
    assert texts(page, "h1") == ["m/k3 has the highest BLEU-4"]
    assert "3 examples, chosen by the similarity" in texts(page, "#answer dd")[0]
    for part in (".verdict", ".ladder figure"):
        assert page.locator(part).last.bounding_box()["y"] < page.viewport_size["height"]
    assert study.scores.notes[0] in texts(page, "#notes li")
    shown = texts(page, "#scores > .table td:nth-child(5)")
    assert [text[:5] for text in shown] == [f"{v:.3f}" for v in study.scores.table()["bleu4"]]
    page.locator("#scores tbody abbr").first.hover()
    assert texts(page, "#tip") == ["No model: it copies a random report."]
    page.locator("#scores > .table thead abbr", has_text="clinical").hover()
    assert "diagnosis" in texts(page, "#tip")[0]

    page.locator("#by-category").get_by_role("button", name="clinical").click()
    page.reload()
    cells = texts(page, "#by-category .panel:visible td")
    expected = [f"{value:.3f}" for value in study.scores.by("category")["clinical"]]
    assert [text[:5] for text in cells] == expected
    assert page.locator("#by-length .panel:visible tbody tr").count() == 2
    assert "private-address" not in page.content()


def test_the_top_explains_a_losing_model_and_gives_its_gains_on_other_metrics(study, browse):
    study.add("copy-nearest").add("m/k0", k=0, text="Tissue.").add("m/k1", k=1, text="mm. Grade")
    page = browse(make_report(study.save(metrics=["bleu4", "rouge_l"], primary="bleu4")))
    assert texts(page, "#answer > .arms dt") == ["copy-nearest", "m/k0"]
    assert texts(page, ".verdict strong")[0] == "No significant difference"
    gains = ["the gain is significant on ROUGE-L" in text for text in texts(page, ".verdict small")]
    assert gains[:3] == [True, False, False]


def test_tables_sort_filter_and_keep_their_names_on_a_phone(study, browse):
    for place, case in enumerate(study.cases):
        case["hospital"] = f"H{place}"
    page = browse(make_report(study.add_sweep().save()))
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    table = page.locator("#by-hospital .panel:visible")
    table.locator("thead th").nth(4).click()
    values = [float(text[:5]) for text in texts(table, "td:nth-child(5)")]
    assert values == sorted(values, reverse=True) != sorted(values)

    table.locator(".scroll").evaluate("node => node.scrollTo(0, 0)")
    table.get_by_text("More columns").wait_for()
    table.locator(".scroll").evaluate("node => node.scrollTo(999, 200)")
    table.get_by_text("More columns").wait_for(state="hidden")
    table.locator(".scroll").scroll_into_view_if_needed()
    on_top = """node => { const box = node.getBoundingClientRect();
      return node.contains(document.elementFromPoint(box.x + 9, box.y + box.height / 2)); }"""
    assert table.locator("tbody th").nth(8).evaluate(on_top)

    table.get_by_label("Filter the rows").fill("h17")
    assert texts(table, "tbody tr:visible a") == ["H17"]
    table.get_by_role("link", name="H17").click()
    page.get_by_text("1 of 24 cases").wait_for()
    assert texts(page, "#case h3") == ["case-17"]


def test_dots_lie_where_the_axis_says_and_equal_curves_hide_nothing(study, browse):
    study.add_sweep().add("n/k1", k=1, step=2).add("n/k3", k=3)
    page = browse(make_report(study.save()))
    plot = page.locator("#plots figure").first
    plot.scroll_into_view_if_needed()
    grid = [y for _, y in plot.locator(".grid").evaluate_all(CENTRES)]
    ticks = list(map(float, texts(plot, ".tick")))
    origins = "all => all.map(node => node.getScreenCTM()).map(({ e, f }) => [e, f])"
    dots = plot.locator("polygon").evaluate_all(origins)
    read = [ticks[0] + (ticks[1] - ticks[0]) * (grid[0] - y) / (grid[0] - grid[1]) for _, y in dots]
    names = ["m/k0", "m/k1", "m/k3", "n/k1", "n/k3", "random"]
    assert read == pytest.approx([study.scores[n].metrics["bleu1"].value for n in names], abs=0.005)
    for place in (2, 4):
        page.mouse.move(*dots[place])
        assert texts(page, "#tip")[0].startswith(f"{names[place]}, at k = 3: ")

    page.locator("#plots .legend li").nth(1).click()
    assert plot.locator("g:not(.faded) polygon").count() == 2


def test_users_text_stays_text_in_the_page_and_in_a_notebook(study, browse, tmp_path):
    study.cases[0] |= dict.fromkeys(("id", "report", "hospital", "category"), MARKUP)
    study.add("random", step=1).add(f"{MARKUP}/k0", k=0, text=MARKUP).add(f"{MARKUP}/k1", k=1)
    truth = {case["id"]: case["category"] for case in study.cases}
    labels = score_labels(MARKUP, {MARKUP: truth}, truth, {id_: id_ for id_ in truth})
    folder = study.save(labels=labels, failures=[FailedCase(id="x", arm=None, reason=MARKUP)])
    page = browse(make_report(folder))
    page.select_option("#arm", index=1)
    page.select_option("#hospital", MARKUP)
    page.reload()
    page.wait_for_selector("#prediction")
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
    assert page.locator(".warning + .caption + .table").count() == page.locator("table").count() > 0


def test_one_case_one_metric_and_a_lost_view_still_give_a_page(study, browse, caplog):
    del study.cases[1:]
    study.add_sweep().add_views()
    (study.folder.views / "0.png").write_bytes(b"damaged")
    page = browse(make_report(study.save(metrics=["rouge_l"])))
    assert "Cannot be tested" in texts(page, ".verdict strong")
    assert texts(page, "#reference") == [study.cases[0]["report"]]
    assert page.locator("img").count() == 0
    assert "leaves out 1 view" in caplog.text
