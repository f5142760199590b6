"""A user's script under torchrun, on a slow disk. Each process saves what it met as RANK.json."""

import json
import sys
import time
from pathlib import Path

import pytest

import icl_eval
from icl_eval.support.processes import processes
from tests.cohorts import Echo

TINY = {"width": 8, "heads": 2, "layers": 1, "feed_forward": 8, "max_tokens": 12, "epochs": 1}
reports, features, out = map(Path, sys.argv[1:])
data, rank = icl_eval.load_dataset(reports, features=features), processes().rank
WRITERS = {
    "model/model.safetensors": lambda: icl_eval.train("migen", data, out=out / "model", **TINY),
    "index/index.json": lambda: icl_eval.build_index(data, out=out / "index"),
    "run/report.html": lambda: icl_eval.evaluate(data, out=out / "run"),
}
REFUSED = {
    "mixed run": lambda: icl_eval.evaluate(data, model=Echo(f"v{rank}"), out=out / "mixed"),
    "mixed training": lambda: icl_eval.train(
        "migen", data, out=out / "mixed", dtype=["float32", "bfloat16"][rank], **TINY
    ),
    "generate": lambda: icl_eval.generate(
        min(features.iterdir()), index=out / "index", model=Echo()
    ),
    "curate": lambda: icl_eval.curate(reports, out=out / "curated.csv"),
    "dry run": lambda: icl_eval.dry_run(data, model=Echo(), out=out / "run"),
}
replace = Path.replace


def late(scratch, path):
    if path in [out / file for file in WRITERS]:
        time.sleep(1)
    return replace(scratch, path)


Path.replace = late
outcomes = {}
for file, call in WRITERS.items():
    call()
    outcomes[file] = (out / file).exists()
for name, call in REFUSED.items():
    with pytest.raises(icl_eval.InputError) as refusal:
        call()
    outcomes[name] = str(refusal.value)
(out / f"{rank}.json").write_text(json.dumps(outcomes))
