"""How large report.html is, and how long it takes to write, to open and to answer.

    python benchmarks/report.py [--cases 769] [--arms 20] [--words 100] [--metrics M] [--keep DIR]

The run is synthetic. Each report is real HistGen reports (under ICL_EVAL_TEST_DATA, default
../shared/data) joined up to --words, each model prediction joins pieces of two, and the views are
cut from the real regions. Times are CPU seconds, which other work on the machine moves least.
Needs playwright, and chromium on PATH.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from common import DATA
from PIL import Image
from playwright.sync_api import sync_playwright

from icl_eval import Arm
from icl_eval.data.prediction import Prediction
from icl_eval.metrics.protocols import first_words
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.report.page.write import write_page
from icl_eval.runs.folder import RunFolder
from icl_eval.runs.schema import CaseRecord, Run, RunConfig

MODEL_FREE = ("copy-nearest", "consensus", "constant", "random", "random-same-hospital")
GRID = [(3, "nearest"), (3, "random"), (1, "nearest"), (1, "random"), (0, None)]
WORDS_SHOWN = 100
PICTURES = 200  # Each case's view is a link to one of these, to spare the disk.
CHANGES = (("arm", "random"), ("sort", "bleu4-lowest"), ("search", "carcinoma"))
CHANGE = """([id, value]) => {
  const control = document.getElementById(id);
  control.value = value;
  control.dispatchEvent(new Event(id === "search" ? "input" : "change"));
  document.body.offsetHeight;
}"""


def make_cases(views: Path, size: int, words: int, rng: random.Random) -> list[CaseRecord]:
    annotation = json.loads((DATA / "histgen" / "annotation.json").read_text(encoding="utf-8"))
    real = [record["report"] for records in annotation.values() for record in records]
    regions = [Image.open(file) for file in sorted((DATA / "regions" / "images").iterdir())]
    views.mkdir(parents=True)
    cases = []
    for number in range(size):
        view = views / f"{number}.png"
        if number < PICTURES:
            left, top = rng.randrange(400), rng.randrange(400)
            rng.choice(regions).crop((left, top, left + 512, top + 512)).save(
                view, compress_level=0
            )
        else:
            view.hardlink_to(views / f"{number % PICTURES}.png")
        report = f"Case {number}."
        while report.count(" ") < words:
            report += f" {rng.choice(real)}"
        groups = {"hospital": f"H{rng.randrange(100)}", "category": f"C{rng.randrange(30)}"}
        cases.append(CaseRecord(id=f"case-{number}", report=report, views=[view.name], **groups))
    return cases


def make_arms() -> list[Arm]:
    common = {"word_limit": WORDS_SHOWN}
    arms = [Arm(name=name, kind="model-free", method=name, **common) for name in MODEL_FREE]
    common |= {"kind": "model", "visual_mode": "pixels", "decode": "greedy"}
    for model in ("small", "medium", "large"):
        for k, selector in GRID:
            name = "/".join(filter(None, [model, f"k{k}", selector]))
            arms.append(Arm(name=name, model=model, k=k, selector=selector, **common))
    return arms


def make_run(folder: RunFolder, options: argparse.Namespace) -> Run:
    rng = random.Random(0)
    cases = make_cases(folder.views, options.cases, options.words, rng)
    starts = {case.id: first_words(case.report, WORDS_SHOWN) for case in cases}
    rows = []
    for arm in make_arms()[: options.arms]:
        for case in cases:
            shown = rng.sample(cases, 1 if arm.k is None else arm.k)
            sources = [starts[each.id] for each in [*shown, *rng.sample(cases, 2)][:2]]
            pieces = (first_words(text, WORDS_SHOWN // 2) for text in sources)
            rows.append(
                Prediction(
                    axes=arm,
                    id=case.id,
                    prediction=" ".join(pieces) if arm.model else sources[0],
                    reference=case.report,
                    patient=case.id,
                    hospital=case.hospital,
                    category=case.category,
                    examples=tuple(example.id for example in shown),
                    similarities=tuple(rng.random() for _ in shown),
                    copied=rng.random() if shown else None,
                )
            )
    return Run(
        folder=folder.path,
        config=RunConfig(format_version=2, example_words=WORDS_SHOWN),
        predictions=tuple(rows),
        cases={case.id: case for case in cases},
        scores=score_arms(rows, Scorer(metrics=options.metrics)),
    )


def measure_in_browser(file: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")

        def cpu() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "ProcessTime")

        start = time.perf_counter()
        page.goto(file.absolute().as_uri())
        page.wait_for_selector("#prediction")
        print(f"open: {cpu():.2f} s of the tab's CPU; {time.perf_counter() - start:.1f} s in all")
        for change in CHANGES:
            before = cpu()
            page.evaluate(CHANGE, change)
            print(f"{change[0]}: {1000 * (cpu() - before):.0f} ms")
        print(page.text_content("#found"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=769)
    parser.add_argument("--arms", type=int, default=20, help="At most 20.")
    parser.add_argument("--words", type=int, default=100, help="The fewest in a report.")
    parser.add_argument("--metrics", nargs="+", help="With bleu4. Fewer make a large run sooner.")
    parser.add_argument("--keep", type=Path, help="Write the page in this new folder.")
    options = parser.parse_args()
    if not shutil.which("chromium"):
        sys.exit("chromium is not on PATH.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = RunFolder(options.keep or temporary)
        run = make_run(folder, options)
        start = time.process_time()
        write_page(run, folder.page, [folder.views])
        print(f"written: {time.process_time() - start:.1f} s")
        print(f"size: {folder.page.stat().st_size / 1e6:.1f} MB", flush=True)
        measure_in_browser(folder.page)


if __name__ == "__main__":
    main()
