"""How long report.html takes to write, to open and to answer, at the size of a published test set.

    python benchmarks/report.py [--cases 769] [--keep DIR]

The run has 20 arms and is synthetic: each model prediction joins pieces of two real HistGen reports
(under ICL_EVAL_TEST_DATA, default ../shared/data), so nearly all are distinct, and each case has
a view of its own, cut from the real regions. The page is written twice: after scoring, as a run
writes it, and by `icl-eval report` in a new process. Needs playwright, and chromium on PATH.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DATA
from PIL import Image
from playwright.sync_api import sync_playwright

from icl_eval import Arm, make_report
from icl_eval.data.prediction import Prediction
from icl_eval.metrics.results.audit import copied_share
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.runs.folder import RunFolder
from icl_eval.runs.schema import CaseRecord, Run, RunConfig

MODEL_FREE = ("copy-nearest", "consensus", "constant", "random", "random-same-hospital")
GRID = [(0, None), (1, "nearest"), (3, "nearest"), (1, "random"), (3, "random")]
# Timed in the page, up to the end of layout.
CHANGE = """([id, value]) => {
  const control = document.getElementById(id), start = performance.now();
  control.value = value;
  control.dispatchEvent(new Event(id === "search" ? "input" : "change"));
  document.body.offsetHeight;
  return performance.now() - start;
}"""


def make_run(path: Path, size: int) -> None:
    rng, folder = random.Random(0), RunFolder(path)
    annotation = json.loads((DATA / "histgen" / "annotation.json").read_text(encoding="utf-8"))
    real = [record["report"] for records in annotation.values() for record in records]
    regions = [Image.open(file) for file in sorted((DATA / "regions" / "images").iterdir())]
    folder.views.mkdir(parents=True, exist_ok=True)
    cases = []
    for number in range(size):
        left, top, view = rng.randrange(400), rng.randrange(400), f"{number}.png"
        cut = rng.choice(regions).crop((left, top, left + 512, top + 512))
        cut.save(folder.views / view, compress_level=1)
        groups = {"hospital": f"H{rng.randrange(100)}", "category": f"C{rng.randrange(30)}"}
        report = f"Case {number}. {real[number % len(real)]}"
        cases.append({"id": f"case-{number}", "report": report, "views": [view], **groups})

    arms = {name: {"kind": "model-free", "method": name} for name in MODEL_FREE}
    for model in ("small", "medium", "large"):
        for k, selector in GRID:
            settings = {"model": model, "k": k, "selector": selector, "visual_mode": "pixels"}
            arms["/".join(filter(None, [model, f"k{k}", selector]))] = {"kind": "model", **settings}
    rows = []
    for name, settings in arms.items():
        for case in cases:
            shown = rng.sample(cases, settings.get("k", 1))
            texts = [example["report"] for example in shown]
            pieces = (text.split()[:50] for text in [*texts, *rng.sample(real, 2)][:2])
            text = " ".join(map(" ".join, pieces)) if "k" in settings else texts[0]
            rows.append(
                Prediction(
                    axes=Arm(name=name, **settings),
                    prediction=text,
                    reference=case["report"],
                    patient=case["id"],
                    examples=tuple(example["id"] for example in shown),
                    similarities=tuple(round(rng.random(), 6) for _ in shown),
                    copied=copied_share(text, texts),
                    **{key: case[key] for key in ("id", "hospital", "category")},
                )
            )
    run = Run(
        folder=path,
        config=RunConfig(format_version=2, example_words=100),
        predictions=tuple(rows),
        cases={case["id"]: CaseRecord(**case) for case in cases},
        scores=score_arms(rows, Scorer()),
    )
    folder.write(run)


def measure(path: Path) -> None:
    start = time.perf_counter()
    page_file = make_report(path)
    print(f"written after scoring: {time.perf_counter() - start:.1f} s")
    start = time.perf_counter()
    command = [sys.executable, "-m", "icl_eval", "report", str(path)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"icl-eval report: {time.perf_counter() - start:.1f} s")
    print(f"size: {page_file.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(page_file.absolute().as_uri())
        page.wait_for_selector("#prediction")
        print(f"open: {time.perf_counter() - start:.1f} s")
        for control, value in (("arm", "7"), ("sort", "3"), ("search", "carcinoma")):
            print(f"{control}: {page.evaluate(CHANGE, [control, value]):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=769)
    parser.add_argument("--keep", type=Path, help="Make the run in this folder, and leave it.")
    options = parser.parse_args()
    if not shutil.which("chromium"):
        sys.exit("chromium is not on PATH.")
    with tempfile.TemporaryDirectory() as temporary:
        path = options.keep or Path(temporary)
        make_run(path, options.cases)
        measure(path)


if __name__ == "__main__":
    main()
