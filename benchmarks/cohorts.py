"""How whole commands grow with the cohort, each at two sizes ten times apart.

    python benchmarks/cohorts.py axes|hospital|large|train|curate ... [--inputs FOLDER]

axes      A run at k = 3 with each axis in turn, beside the same run without one.
hospital  --exclude hospital, where nine cases in ten come from one hospital.
large     Reports of about 780 words: peak memory, and the sizes of the folder and the page.
train     One epoch of a small classifier and a small generator.
curate    Copies of real PDFs that have a text layer, and a table of OCR text.

Reports are real sentences in new orders, and features are synthetic. The backbone answers at once.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import synthetic
from common import DATA, measure_process
from PIL import Image

WIDTH, CATEGORIES = 384, 12
RUN = "run reports.csv --features a.npz --model instant:copy"
AXES = {
    "no axis": "",
    "aligned": "--select nearest,aligned",
    "5 folds": "--folds 5",
    "3 repeats": "--select nearest,random --repeats 3",
    "3 orders": "--order nearest-first,nearest-last,shuffled",
    "3 pool sizes": "--pool-size 50,100,all",
    "2 feature sets": "--features b.npz",
    "2 temperatures": "--temperature 0,0.7",
    "a field": "--fields category",
    "swapped slide": "--slides slides --view-size 32 --control swapped-slide",
    "saved pool": "--pool index",
}
TRAIN = "reports.csv --features bags --epochs 1 --set width=32"


def write_cohort(reports, hospital_of, cases, folder):
    synthetic.write_reports(
        folder / "reports.csv", cases, reports(), hospital_of=hospital_of, categories=CATEGORIES
    )
    for seed, name in enumerate(("a.npz", "b.npz")):
        synthetic.write_vectors(folder / name, cases, WIDTH, hospital_of=hospital_of, seed=seed)


def write_axes(cases, folder):
    write_cohort(synthetic.short_reports, synthetic.evenly, cases, folder)
    (folder / "slides").mkdir()
    for number in range(cases):
        pixels = np.random.default_rng(number).integers(40, 200, (32, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "slides" / f"s{number}.png")
    data = (folder / "reports.csv", "--features", folder / "a.npz")
    measure_process("-m", "icl_eval", "index", *data, "--out", folder / "index")


def write_bags(cases, folder):
    synthetic.write_reports(folder / "reports.csv", cases, synthetic.short_reports(), categories=2)
    synthetic.write_bags(folder / "bags", cases, 100, 64)


def write_documents(cases, folder):
    """`cases` PDFs, and a table with ten times as many reports."""
    (folder / "pdfs").mkdir()
    originals = sorted((DATA / "report-pdfs").glob("*.pdf"))
    for number in range(cases):
        # Bytes after its end make each file new to a cache, and change nothing in it.
        content = originals[number % len(originals)].read_bytes() + f"%{number}\n".encode()
        (folder / "pdfs" / f"r{number}.pdf").write_bytes(content)
    synthetic.write_reports(folder / "texts.csv", 10 * cases, synthetic.full_reports())


def mostly_one(number):
    return 0 if number % 10 else 1 + number // 10 % (synthetic.HOSPITALS - 1)


# For each: the larger size, what writes its inputs, and its commands by name.
BENCHMARKS = {
    "axes": (
        2_000,
        write_axes,
        {name: f"{RUN} --k 3 {options}" for name, options in AXES.items()},
    ),
    "hospital": (
        20_000,
        partial(write_cohort, synthetic.short_reports, mostly_one),
        {"one hospital": f"{RUN} --k 3 --select nearest,aligned --exclude hospital"},
    ),
    "large": (
        76_900,
        partial(write_cohort, synthetic.full_reports, synthetic.evenly),
        {"4 model arms": RUN},
    ),
    "train": (
        1_000,
        write_bags,
        {
            "train abmil": f"train abmil {TRAIN} --label category",
            "train migen": f"train migen {TRAIN} --set max_tokens=30 --max-patches 100",
        },
    ),
    "curate": (
        120,
        write_documents,
        {"curate PDFs": "curate pdfs", "curate a table": "curate texts.csv"},
    ),
}


def megabytes(path):
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return sum(file.stat().st_size for file in files) / 1e6


def measure(command, out):
    """Its seconds, and what there is to say of it."""
    out = out.with_suffix(".csv") if command.startswith("curate") else out
    arguments = ("-m", "icl_eval", *command.split(), "--out", out)
    seconds, peak = measure_process(*arguments, ICL_EVAL_CACHE=f"{out}-cache")
    figures = f"{seconds:7.1f} s{peak:6.0f} MB"
    if (page := out / "report.html").exists():
        figures += f", folder {megabytes(out):.0f} MB, page {megabytes(page):.0f} MB"
    return seconds, figures


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--cases", type=int, help="the larger size, in place of each one's own")
    parser.add_argument("--inputs", help="a folder in which to keep the inputs for next time")
    options = parser.parse_args()
    for benchmark in options.benchmarks:
        most, write, commands = BENCHMARKS[benchmark]
        most, smaller = options.cases or most, {}
        for cases in (most // 10, most):
            with synthetic.working_in(
                options.inputs, f"{benchmark}-{cases}", partial(write, cases)
            ):
                for number, (name, command) in enumerate(commands.items()):
                    seconds, figures = measure(command, Path(f"out{number}"))
                    growth = f", {seconds / smaller[name]:.1f}x the time" if name in smaller else ""
                    print(f"{name:<16}{cases:>7,} cases{figures}{growth}", flush=True)
                    smaller[name] = seconds


if __name__ == "__main__":
    main()
