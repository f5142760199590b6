"""Runs each command that needs no extra, as installed beside this Python. See `make test-base`.

The data is generated, and the models are tiny and random.
"""

import os
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import transformers as tf

from tests import repositories, tiny_models

# A folder of a model's name is read in its place, so the defaults need no download.
VLM, ENCODER = "HuggingFaceTB/SmolVLM-256M-Instruct", "facebook/dinov2-small"
BAGS = "demo/data/reports.csv --features features"
SLIDES = "demo/data/reports.csv --slides demo/data/slides"
SMALL = "--splits 60,20,20 --epochs 1 --set width=8"
COMMANDS = [
    "demo --out demo",
    f"check {SLIDES}",
    "embed demo/data/slides --out features",
    f"index {SLIDES} --out index",
    f"generate demo/data/slides/synthetic-01.tiff --from index --model {VLM} --max-new-tokens 4",
    f"train pathgenic {BAGS} {SMALL} --set tokens=2 --set example_words=4 --out pathgenic",
    f"train migen {BAGS} {SMALL} --set max_tokens=8 --out migen",
    f"train abmil {BAGS} {SMALL} --label hospital --out abmil",
    f"run {BAGS} --model pathgenic --model migen --model abmil --k 0,1 --label hospital "
    "--max-new-tokens 4 --out run",
    "prompts run --out prompts.jsonl",
    "score run --protocol histgen --per-case cases.csv",
    "compare run:constant run:copy-nearest",
    "extract demo/data/reports.csv --out findings.csv",
    "report run --export paper",
    "sheet run --out sheet.csv --key key.json",
    "ratings sheet.csv --key key.json",
]
NEED_AN_EXTRA = {
    "curate": "curate report.pdf --out curated.csv",
    "meteor": "score run --protocol coco --metrics meteor",
}


def run(command: str, status: int = 0) -> str:
    print("icl-eval", command, flush=True)
    program = Path(sys.executable).with_name("icl-eval")
    done = subprocess.run([program, *command.split()], capture_output=True, text=True)
    if done.returncode != status or "Traceback" in done.stderr:
        sys.exit(f"{done.stdout}{done.stderr}It ended with status {done.returncode}.")
    return done.stdout + done.stderr


def main() -> None:
    tiny_models.save_model("llava", VLM)
    config = tf.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    tf.Dinov2Model(config).save_pretrained(ENCODER)
    tf.BitImageProcessorPil().save_pretrained(ENCODER)
    Path("report.pdf").touch()
    clones = repositories.write_repositories(Path("clones"), *repositories.generated_cases())
    COMMANDS.append(" ".join(["benchmark", *repositories.as_options(clones)]))

    listed = re.findall(r"^  (\S+)", run("--help").partition("Commands:")[2], flags=re.MULTILINE)
    tried = {command.split()[0] for command in (*COMMANDS, *NEED_AN_EXTRA.values())}
    if untried := set(listed) - tried:
        sys.exit(f"Add to COMMANDS in {__file__}: {', '.join(untried)}.")
    for command in COMMANDS:
        if command.startswith("ratings"):
            sheet = pd.read_csv("sheet.csv")
            sheet.assign(rating=sheet.index % 6).to_csv("sheet.csv", index=False)
        run(command)
    for extra, command in NEED_AN_EXTRA.items():
        if f'pip install ".[{extra}]"' not in (message := run(command, status=2)):
            sys.exit(f"{message}It should say how to install the extra '{extra}'.")


if __name__ == "__main__":
    os.environ.pop("PYTHONPATH", None)  # The commands must find the wheel, not a checkout.
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ |= {"ICL_EVAL_CACHE": str(Path(folder, "cache")), "HF_HUB_OFFLINE": "1"}
        main()
