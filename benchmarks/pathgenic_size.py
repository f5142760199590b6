"""PathGenIC's time and memory at the paper's sizes: a 7B shape, 400 tokens, 10,000 patches.

    python benchmarks/pathgenic_size.py [--layers 32] [--steps 8] [--queries 32]

Weights, bags and reports are random, so it needs no network. It uses a GPU where there is one; on a
CPU give it few --layers. Training and the sweep each have a process of their own. Memory is the
most that torch reserved on the GPU, or else the process's peak.
"""

import argparse
import csv
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import measure_process, timed

PATCHES, FEATURES, VOCABULARY = 10_000, 1024, 32_000
# A word is one token here, so these cover a real 500-word report, and an example with both notes.
REPORT_WORDS, EXAMPLE_WORDS = 1000, 500
TEMPLATE = (
    "{% for m in messages %}w3 {{ m.content }} w2 {% endfor %}{{ 'w3' * add_generation_prompt }}"
)


def prepare(folder, options):
    import tokenizers
    import torch
    import transformers

    words = {f"w{number}": number for number in range(VOCABULARY)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="w0"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=TEMPLATE)
    tokenizer.save_pretrained(folder / "base")
    config = transformers.LlamaConfig(
        num_hidden_layers=options.layers, max_position_embeddings=4096
    )
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder / "base")

    rng, rows = np.random.default_rng(0), [("id", "split", "report")]
    (folder / "features").mkdir()
    for number, split in enumerate(["train"] * options.steps + ["test"] * options.queries):
        bag = rng.standard_normal((PATCHES, FEATURES), dtype=np.float32)
        np.save(folder / "features" / f"slide{number}.npy", bag)
        report = " ".join(f"w{word}" for word in rng.integers(4, VOCABULARY, REPORT_WORDS))
        rows.append((f"slide{number}", split, report))
    with (folder / "reports.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def train(folder, options):
    from torch.optim.optimizer import register_optimizer_step_post_hook

    import icl_eval

    ends = []
    register_optimizer_step_post_hook(lambda *_: ends.append(time.perf_counter()))
    icl_eval.train(
        "pathgenic",
        load(folder),
        model=folder / "base",
        out=folder / "checkpoint",
        epochs=1,
        alignment_epochs=0,  # Its steps are far smaller, and would be counted.
        context="none",
        context_dropout=0,
        report_words=REPORT_WORDS,
        example_words=EXAMPLE_WORDS,
        dtype="bfloat16",
        gradient_checkpointing=options.gradient_checkpointing,
    )
    return f"A training step takes {np.median(np.diff(ends)):.2f} s"


def sweep(folder, options):
    import icl_eval

    ks = [k for k in (0, 1, 3, 5) if k <= options.steps]
    settings = {"model": folder / "checkpoint", "k": ks, "dtype": "bfloat16", "metrics": "bleu"}
    seconds, result = timed(lambda: icl_eval.evaluate(load(folder), **settings))
    if result.failures:
        sys.exit(result.failures[0].reason)
    rows = [row for row in result.predictions if row.model]
    tokens = sum(row.output_tokens for row in rows)
    return f"A sweep of {len(rows)} prompts and {tokens:,} new tokens takes {seconds:.0f} s"


def load(folder):
    import icl_eval

    return icl_eval.load_dataset(folder / "reports.csv", features=folder / "features")


def run_stage(options):
    import torch

    if outcome := globals()[options.stage](options.folder, options):
        if torch.cuda.is_available():
            reserved = torch.cuda.max_memory_reserved() / 1e9
            outcome += f", in {reserved:.1f} GB of {torch.cuda.get_device_name()}"
        (options.folder / "outcome.txt").write_text(outcome)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--queries", type=int, default=32)
    parser.add_argument("--gradient-checkpointing", action="store_true")
    parser.add_argument("--stage", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.stage:
        run_stage(options)
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ICL_EVAL_CACHE"] = str(Path(folder, "cache"))
        for stage in ("prepare", "train", "sweep"):
            _, megabytes = measure_process(*sys.argv, "--stage", stage, "--folder", folder)
            if stage != "prepare":
                outcome = Path(folder, "outcome.txt").read_text()
                print(f"{outcome}; the process peaks at {megabytes / 1000:.1f} GB.", flush=True)


if __name__ == "__main__":
    main()
