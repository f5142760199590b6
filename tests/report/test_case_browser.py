"""The page's case browser, in a real browser."""

from dataclasses import replace

import pytest

from icl_eval import make_report

REDS = """all => Promise.all(all.map(async image => {
  await image.decode();
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  canvas.drawImage(image, 0, 0);
  return canvas.getImageData(0, 0, 1, 1).data[0];
}))"""


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def listed(page):
    return texts(page, "#list span")


def everything(page):
    page.wait_for_selector("#prediction")
    chosen = [page.input_value(f"#{name}") for name in ("arm", "sort", "search", "category")]
    return [*chosen, texts(page, "#list"), texts(page, "#case")]


def test_reload_back_and_a_link_all_show_the_same_case(study, browse):
    path = make_report(study.add_sweep().save())
    page = browse(path)
    page.select_option("#arm", "m/k1")
    page.select_option("#with", "m/k0")
    page.select_option("#sort", label="BLEU-1, lowest first")
    page.select_option("#category", "C1")
    page.fill("#search", "carcinoma")
    page.get_by_title("case-7", exact=True).click()
    before = everything(page)
    assert texts(page, ".column h4") == ["Reference", "m/k1", "m/k0\N{MULTIPLICATION SIGN}"]
    assert texts(page, ".column .text") == [*(study.cases[n]["report"] for n in (7, 9)), "Tissue."]

    assert everything(browse(path, "#" + page.url.partition("#")[2])) == before
    page.reload()
    assert everything(page) == before
    page.select_option("#arm", "random")
    assert texts(page, "#case h3") == ["case-7"]
    page.go_back()
    assert everything(page) == before
    page.get_by_role("link", name="Plots").click()
    page.goto("about:blank")
    page.go_back()
    assert everything(page) == before
    assert "not in this page" in texts(browse(path, "#cases?case=gone&arm=gone"), "#case")[0]


def test_sorting_keeps_the_case_and_the_keys_move_through_the_list(study, browse):
    page = browse(make_report(study.add_sweep().save()), "#cases?arm=m/k1&case=case-5")
    page.set_viewport_size({"width": 1280, "height": 1200})
    page.select_option("#sort", label="BLEU-4, lowest first")
    assert texts(page, "#case h3") == ["case-5"]
    scores = study.scores.per_case().query("arm == 'm/k1'").set_index("id")
    order = listed(page)
    assert texts(page, "#list b") == [f"{value:.3f}" for value in sorted(scores["bleu4"])]
    merit = scores.drop(columns="arm").rank(method="max").sum(axis=1)
    tied = list(merit[[id_ for id_ in order if scores["bleu4"][id_] == 0]])
    assert tied == sorted(tied) != sorted(tied, reverse=True)

    page.set_viewport_size({"width": 1280, "height": 500})
    for key, place in (("End", 23), ("ArrowUp", 22), ("Home", 0), ("PageDown", 6)):
        page.press("#list", key)
        assert texts(page, "#case h3") == [order[place]]
        assert 0 < page.locator("[aria-selected=true]").bounding_box()["y"] <= 470
    assert len(listed(page)) < len(order)  # Only the rows in view are drawn.


def test_search_knows_categories_and_the_filters_know_errors(study, browse):
    for case in study.cases[:2]:
        case["category"] = "CAR"
    page = browse(make_report(study.add("m/k1", k=1).add("m/k2", k=2, step=1).save()))
    for search, found in (("car", [0, 1]), ("CAR grade 3", [1]), ('"3, 1 MM" lung', [1, 22])):
        page.fill("#search", search)
        assert sorted(listed(page)) == [f"case-{number}" for number in found]
    page.fill("#search", "nowhere (")
    assert texts(page, "#case") == ["No case matches."]

    page.fill("#search", "")
    assert "Grave: any (24)" not in texts(page, "#error option")
    page.select_option("#arm", "m/k2")
    page.select_option("#error", label="Grave: wrong organ (24)")
    page.select_option("#error", "Missed: margins")
    page.select_option("#hospital", "H0")
    assert sorted(listed(page)) == ["case-0", "case-12", "case-18", "case-6"]


def test_a_number_is_found_after_the_words_that_reports_put_before_it(study, browse):
    wordings = ("Gleason 7.", "Gleason score of 7.", "GLEASON SUM SCORE: 7", "Gleason 6, 7 mm.")
    for case, wording in zip(study.cases, wordings, strict=False):
        case["report"] = wording
    path = make_report(study.add("m/k0", k=0, text="Tissue.").save(metrics=["bleu1"]))
    assert sorted(listed(browse(path, "#cases?search=gleason+7"))) == [f"case-{n}" for n in "012"]


def test_many_arms_stay_in_one_row_and_scroll_past_the_reference(study, browse):
    for k in range(1, 7):
        study.add(f"Lab/Model/k{k}", k=k, model="Lab/Model")
    beside = "".join(f"&with=Lab/Model/k{k}" for k in range(2, 6))
    page = browse(make_report(study.save(metrics=["bleu1"])), f"#cases?arm=Lab/Model/k1{beside}")
    assert texts(page, "#arm option")[0].startswith("Model/k1")
    page.locator("#case").get_by_text("More columns").wait_for()
    left = page.locator("#reference").bounding_box()["x"]

    page.select_option("#with", "Lab/Model/k6")
    page.click("#next")
    boxes = [text.bounding_box() for text in page.locator(".column .text").all()]
    assert len(boxes) == 7 and len({box["y"] for box in boxes}) == 1
    assert boxes[0]["x"] == pytest.approx(left, abs=1)
    assert left < boxes[-1]["x"] < page.viewport_size["width"] - boxes[-1]["width"]

    page.set_viewport_size({"width": 390, "height": 700})
    assert len({text.bounding_box()["x"] for text in page.locator(".column .text").all()}) == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_querys_view_stands_beside_its_examples_and_both_enlarge(study, browse):
    study.add_sweep().add("m/k1/swapped", k=1, kind="control", control="swapped-slide").add_views()
    study.rows[-4] = replace(study.rows[-4], shown_slide="case-5", thoughts="Let me see.")
    page = browse(make_report(study.save()), "#cases?arm=m/k1/swapped&case=case-20")
    images = page.locator("#case img")
    assert images.evaluate_all(REDS) == pytest.approx([200, 50, 230], abs=3)
    boxes = [image.bounding_box() for image in images.all()]
    assert len({(round(box["y"]), round(box["width"])) for box in boxes}) == 1
    assert "Let me see." in texts(page, ".thoughts")[0]
    images.last.click()
    large = page.locator("dialog img")
    assert large.evaluate_all(REDS) == pytest.approx([200, 230], abs=3)
    assert large.first.bounding_box()["width"] > 2 * boxes[0]["width"]


def test_findings_are_marked_on_the_right_letters(study, browse):
    written = "🔬🔬 Colon: Invasive adenocarcinoma, grade 3, 1 mm.\nNecrosis is seen."
    path = make_report(study.add("m/k1", k=1, step=1, text=written).save())
    page = browse(path, "#cases?case=case-0")
    assert texts(page, "#prediction") == [written]
    assert "".join(texts(page, "#prediction .copied")) == "grade 3, 1 mm.\nNecrosis is"
    assert texts(page, "#prediction .matched")[0] == "Colon"
    assert texts(page, "#prediction .invented") == ["grade 3", "1 mm", "Necrosis"]
    assert texts(page, "#reference .missed")[0] == "grade 2"
    assert "margins: negative" in texts(page, ".findings .missed")
    assert "Rules, not a pathologist" in texts(page, ".key")[0]


def test_each_passage_goes_to_the_example_that_the_prompt_held(study, browse):
    stock, unseen = "s1 s2 s3 s4", "u1 u2 u3 u4"
    study.cases[1]["report"] = f"a1 a2 {stock} a3 . t1 t2 t3 t4"
    study.cases[2]["report"] = f"{stock} . t1 t2 t3 t4 . b1 b2 b3 b4 {'. ' * 100}{unseen}"
    study.add("m/k2", k=2, text=f"a1 a2 {stock} a3 x b1 b2 b3 b4 x t1 t2 t3 t4 x {unseen} x x x")
    study.rows[0] = replace(study.rows[0], examples=("case-1", "case-2"), similarities=(0.9, 0.8))
    page = browse(make_report(study.save(metrics=["bleu4"])), "#cases?case=case-0")
    passages = page.locator("#prediction .copied")
    assert passages.evaluate_all("all => all.map(one => [one.dataset.tag, one.textContent])") == [
        ["1", f"a1 a2 {stock} a3"],
        ["2", "b1 b2 b3 b4"],
        ["1,2", "t1 t2 t3 t4"],
    ]
    assert [text[:3] for text in texts(page, ".share")] == ["28%", "16%"]  # Of 25 words.
    assert texts(page.locator(".example").last, ".copied") == ["t1 t2 t3 t4", "b1 b2 b3 b4"]


def test_draws_and_a_control_that_lacks_a_case_are_told_as_they_are(study, browse):
    study.add("m/k1", k=1, text="First.").add("m/k1", k=1, text="Second.", repeat=1)
    study.add("oracle", kind="control")
    del study.rows[-1]
    page = browse(make_report(study.save()), "#cases?case=case-23&with=oracle")
    assert texts(page, ".draws") == ["These scores are over all 2 draws. Below is draw 1."]
    page.get_by_role("button", name="Draw 2").click()
    assert texts(page, "#prediction") == ["Second."]
    assert texts(page, ".column .notice") == ["It has no report for this case."]
    page.select_option("#arm", "oracle")
    assert texts(page, "#found")[0].startswith("23 of 24 cases")


def test_a_large_run_is_compressed_and_gets_a_stated_sample(study, browse, monkeypatch):
    monkeypatch.setattr("icl_eval.report.page.write.MOST_PLAIN", 0)
    monkeypatch.setattr("icl_eval.report.page.sample.MOST_CHARACTERS", 8000)
    page = browse(make_report(study.add_sweep().save()), "#cases?arm=m/k1&sort=bleu1-lowest")
    assert "carcinoma" not in study.folder.page.read_text(encoding="utf-8")
    ids = listed(page)
    assert f"sample of {len(ids)} of the 24 cases" in " ".join(texts(page, "#sample")[0].split())
    scores = study.scores.per_case().query("arm == 'm/k1'").set_index("id")["bleu1"]
    assert texts(page, "#list b") == [f"{value:.3f}" for value in scores[ids]]


def test_findings_from_another_lexicon_than_the_scores_are_not_marked(study, browse):
    path = study.add("copy-nearest").save() / "scores.json"
    path.write_text(path.read_text().replace("clinical:lexicon:", "clinical:lexicon:older"))
    page = browse(make_report(path.parent))
    assert page.locator("#prediction .copied").count() > 0
    assert page.locator(".matched").count() == 0
