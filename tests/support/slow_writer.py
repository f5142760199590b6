"""Run by torchrun. Each process reads what a call wrote, though the writer's disk is slow."""

import sys
import time
from pathlib import Path

import icl_eval
from icl_eval.support.processes import processes

reports, features, out = map(Path, sys.argv[1:])
LAST_FILES = ["model/model.safetensors", "index/index.json", "run/report.html"]
replace = Path.replace


def late(scratch, path):
    if path in [out / name for name in LAST_FILES]:
        time.sleep(1)
    return replace(scratch, path)


def note(name):
    (out / f"{Path(name).name}-{processes().rank}.seen").write_text(str((out / name).exists()))


Path.replace = late
data = icl_eval.load_dataset(reports, features=features)
tiny = {"width": 8, "heads": 2, "layers": 1, "feed_forward": 8, "max_tokens": 12, "epochs": 1}
icl_eval.train("migen", data, out=out / "model", dtype="float32", device="cpu", **tiny)
note(LAST_FILES[0])
icl_eval.build_index(data, out=out / "index")
note(LAST_FILES[1])
icl_eval.evaluate(data, out=out / "run")
note(LAST_FILES[2])
