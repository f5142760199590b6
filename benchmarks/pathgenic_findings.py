"""Does a real language model learn findings that lie in a few patches of generated bags?

    python benchmarks/pathgenic_findings.py [NAME=VALUE ...]

The arguments are training settings; with none, it trains with the defaults. Each bag has 50 to 150
patches, of which 4 give the subtype and 4 the HER2 status, so a quarter of guesses are right.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import timed

import icl_eval

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.bags import finding_bags, shuffle_features

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def shares_right(data, checkpoint):
    """Of the test slides, by arm, those whose whole report is right."""
    options = {"model": {"pathgenic": checkpoint}, "k": [0, 1], "max_new_tokens": 40}
    rows = icl_eval.evaluate(data, metrics="bleu", **options).predictions
    return ", ".join(
        f"{arm} {np.mean([row.prediction == row.reference for row in rows if row.arm == arm]):.0%}"
        for arm in ("copy-nearest", "pathgenic/k0", "pathgenic/k1")
    )


def main(folder):
    os.environ["ICL_EVAL_CACHE"] = str(folder / "cache")
    settings = {"model": BASE, **dict(argument.split("=") for argument in sys.argv[1:])}
    data = finding_bags(folder, cases=(96, 12, 40), patches=(50, 150), width=64, seed=1)
    seconds, trained = timed(
        lambda: icl_eval.train("pathgenic", data, out=folder / "checkpoint", **settings)
    )
    print(f"Trained in {seconds:.0f} s. Unseen slides: {shares_right(data, trained.folder)}")

    (folder / "shuffled").mkdir()
    shuffle_features(folder / "features", folder / "shuffled")
    shuffled = icl_eval.load_dataset(folder / "reports.csv", features=folder / "shuffled")
    print(f"Features shuffled between slides: {shares_right(shuffled, trained.folder)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
