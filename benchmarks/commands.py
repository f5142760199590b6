"""Times each command and its Python twin at two sizes ten times apart, with peak memory.

    python benchmarks/commands.py [--cases 7690] [--only run] [--twins run] [--inputs FOLDER]

Reports are HistGen's, each made distinct. Bags are synthetic: float16, one in a hundred of them
with 10,000 patches. The backbone answers at once, so the harness alone is timed.
"""

import argparse
from functools import partial

import synthetic
from common import measure_process


def write_dataset(cases, options, folder):
    synthetic.write_reports(folder / "reports.csv", cases, synthetic.short_reports())
    synthetic.write_bags(folder / "bags", cases, options.patches, options.width)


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


def measure(name, with_twin):
    yield measure_process(
        "-m", "icl_eval", *jobs("cli")[name][0].split(), ICL_EVAL_CACHE="cli-cache"
    )
    if with_twin:
        twin = jobs("api")[name][1]
        code = f"from icl_eval import {twin.partition('(')[0]}, load_dataset; {twin}"
        yield measure_process("-c", code, ICL_EVAL_CACHE="api-cache")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=7_690)
    parser.add_argument("--patches", type=int, default=100)
    parser.add_argument("--width", type=int, default=1_024)
    parser.add_argument("--only", default="", help="jobs whose name starts with this")
    parser.add_argument("--twins", default="", help="twins of jobs whose name starts with this")
    parser.add_argument("--inputs", help="a folder in which to keep the inputs for next time")
    options = parser.parse_args()
    for cases in (options.cases // 10, options.cases):
        inputs = f"bags-{cases}-{options.patches}-{options.width}"
        with synthetic.working_in(options.inputs, inputs, partial(write_dataset, cases, options)):
            print(f"{f'{cases:,} cases':<20}{'command':>18}{'Python':>18}")
            for name in (name for name in jobs("cli") if name.startswith(options.only)):
                figures = measure(name, name.startswith(options.twins))
                cells = "".join(f"{seconds:7.1f} s{peak:6.0f} MB" for seconds, peak in figures)
                print(f"{name:<20}{cells}", flush=True)


if __name__ == "__main__":
    main()
