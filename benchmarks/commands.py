"""Times each command and its Python twin at two sizes ten times apart, with peak memory.

    python benchmarks/commands.py [--cases 7690] [--patches 100] [--width 1024] [--only run]

Reports are HistGen's, each made distinct. Bags are synthetic: float16, one in a hundred of them
with 10,000 patches. The backbone answers at once, so the harness alone is timed.
"""

import argparse
import csv
import json
import os
import random
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, measure_process

BACKBONE = """
def copy(messages):
    return messages[min(1, len(messages) - 1)]["content"][0]["text"]
copy.fingerprint = "1"
"""


def write_dataset(folder, cases, options):
    records = json.loads((DATA / "histgen" / "annotation.json").read_text())
    reports = [record["report"].split(". ") for own in records.values() for record in own]
    (folder / "bags").mkdir(parents=True)
    rng, rows = random.Random(0), [("id", "patient", "hospital", "split", "report")]
    for number in range(cases):
        shape = (10_000 if number % 100 == 0 else options.patches, options.width)
        bag = np.random.default_rng(number).random(shape, dtype=np.float32)
        np.save(folder / "bags" / f"s{number}.npy", bag.astype(np.float16))
        sentences = rng.choice(reports)
        report = ". ".join(rng.sample(sentences, len(sentences)))
        split = {0: "test", 1: "val"}.get(rng.randrange(10), "train")
        rows.append(
            (f"s{number}", f"p{number}", f"h{number % 37}", split, f"Case {number}. {report}")
        )
    with (folder / "reports.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    (folder / "instant.py").write_text(BACKBONE)


def jobs(out):
    """Each job's name, its command, and its Python twin. Later ones use earlier ones' output."""
    data, load = "reports.csv --features bags", "load_dataset('reports.csv', features='bags')"
    sweep = f"run {data} --model instant:copy --out {out}/run"
    evaluate = f"evaluate({load}, model='instant:copy', out='{out}/run')"
    arms = (f"{out}/run:constant", f"{out}/run:consensus")
    return {
        "run, cold cache": (f"run {data} --out {out}/free", f"evaluate({load}, out='{out}/free')"),
        "check": (f"check {data}", f"check({load})"),
        "run, 4 model arms": (sweep, evaluate),
        "run, resumed": (sweep, evaluate),
        "index": (f"index {data} --out {out}/index", f"build_index({load}, out='{out}/index')"),
        "generate": (
            f"generate bags/s0.npy --from {out}/index --model instant:copy",
            f"generate('bags/s0.npy', index='{out}/index', model='instant:copy')",
        ),
        "prompts": (
            f"prompts {out}/run --out {out}/p.jsonl",
            f"export_prompts('{out}/run', out='{out}/p.jsonl')",
        ),
        "score": (f"score {out}/run", f"score_file('{out}/run')"),
        "compare": (f"compare {' '.join(arms)}", f"compare{arms}"),
        "extract": (f"extract reports.csv --out {out}/f.csv", "extract('reports.csv')"),
        "report": (f"report {out}/run", f"make_report('{out}/run')"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=7_690)
    parser.add_argument("--patches", type=int, default=100)
    parser.add_argument("--width", type=int, default=1_024)
    parser.add_argument("--only", default="", help="jobs whose name starts with this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for cases in (options.cases // 10, options.cases):
            folder = Path(scratch, str(cases))
            write_dataset(folder, cases, options)
            os.chdir(folder)
            print(f"{f'{cases:,} cases':<20}{'command':>18}{'Python':>18}")
            for name, (command, _) in jobs("cli").items():
                if not name.startswith(options.only):
                    continue
                twin = jobs("api")[name][1]
                names = [twin.partition("(")[0], "load_dataset"]
                code = f"from icl_eval import {', '.join(names)}; {twin}"
                figures = (
                    measure_process("-m", "icl_eval", *command.split(), ICL_EVAL_CACHE="cli-cache"),
                    measure_process("-c", code, ICL_EVAL_CACHE="api-cache"),
                )
                print(
                    f"{name:<20}" + "".join(f"{s:7.1f} s{mb:6.0f} MB" for s, mb in figures),
                    flush=True,
                )


if __name__ == "__main__":
    main()
