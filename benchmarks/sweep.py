"""Times a whole sweep against its peers on the same messages, with cold caches.

    python benchmarks/sweep.py [--limit N] [--model M] [--batch-sizes 4,8,16] [--share 0.2]
    python benchmarks/sweep.py --text-only --llama-server PROGRAM --gguf FILE [--slots 2,4]

Ours is the whole `evaluate` call: embedding, views, retrieval, loading, generation and scoring.
A peer only loads the model and generates, from our exported prompts. To stand in for a CPU with
AVX2 alone, set ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2.

Give llama.cpp a build for this CPU: its `system_info` line must list AVX2 or wider. conda-forge's
build 9222 lists SSE3 alone, and is several times slower.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
import transformers
import yaml
from common import DATA, timed
from sweep_limit import dense_rate, useful_multiplications
from sweep_peers import LLAMA_OPTIONS, llama, stock

import icl_eval
from icl_eval.backbones.local.model import LocalModel
from icl_eval.prompting.messages import text_of

VLM, TEXT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"


class Prompt(NamedTuple):
    query: str
    messages: list
    prompt_tokens: int
    output_tokens: int


def read_options():
    def numbers(text):
        return [int(number) for number in text.split(",") if number]

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text-only", action="store_true", help="pan-cancer, not the regions")
    parser.add_argument("--model")
    parser.add_argument("--limit", type=int, default=30, help="queries")
    parser.add_argument("--max-new-tokens", type=int, default=400)
    parser.add_argument("--batch-sizes", type=numbers, default="4,8,16", help="'' for no stock")
    parser.add_argument("--share", type=float, default=1, help="of stock's batches to run")
    parser.add_argument("--llama-server", help="llama.cpp's server program")
    parser.add_argument("--gguf", help="the same model for llama.cpp")
    parser.add_argument("--slots", type=numbers, default="2,4")
    parser.add_argument("--llama-options", default=LLAMA_OPTIONS)
    options = parser.parse_args()
    if options.llama_server and not (options.gguf and options.text_only):
        parser.error("--llama-server needs --gguf and --text-only")
    options.model = options.model or (TEXT_MODEL if options.text_only else VLM)
    return options


def ours(options, run):
    """The seconds of the whole call and of the model's part in it, and the distinct prompts."""
    if options.text_only:
        cohort = DATA / "pan-cancer"
        data = icl_eval.load_dataset(cohort / "reports.csv", features=cohort / "means.npz")
    else:
        data = icl_eval.load_dataset(DATA / "regions/reports.csv", slides=DATA / "regions/images")
    generate, in_model = LocalModel.generate, []

    def timed_generate(model, requests):
        seconds, answers = timed(lambda: list(generate(model, requests)))
        in_model.append(seconds)
        return answers

    sweep = {name: getattr(options, name) for name in ("model", "limit", "max_new_tokens")}
    with mock.patch.object(LocalModel, "generate", timed_generate):
        seconds, result = timed(lambda: icl_eval.evaluate(data, k=[0, 1, 3, 5], out=run, **sweep))
    prompts = {}
    rows = [row for row in result.predictions if row.model]
    for row, exported in zip(rows, icl_eval.export_prompts(run), strict=True):
        messages = exported["messages"]
        if options.text_only:
            messages = [{"role": turn["role"], "content": text_of(turn)} for turn in messages]
        prompt = Prompt(row.id, messages, row.prompt_tokens, row.output_tokens)
        prompts.setdefault(json.dumps(messages), prompt)
    return seconds, sum(in_model), list(prompts.values())


def hide_wider_instructions():
    """torch goes on reporting instructions that it was told not to use."""
    if torch.backends.cpu.get_cpu_capability() == "AVX2":
        known = torch.cpu.get_capabilities()
        usable = {name: known[name] for name in known if not name.startswith(("avx512", "amx"))}
        torch.cpu.get_capabilities = lambda: usable


def main():
    options = read_options()
    hide_wider_instructions()
    transformers.logging.disable_progress_bar()
    # Neither side pays for imports.
    _ = transformers.AutoModelForImageTextToText, transformers.AutoProcessor, icl_eval.evaluate

    with tempfile.TemporaryDirectory() as folder:
        os.environ["ICL_EVAL_CACHE"] = str(Path(folder, "cache"))
        run = Path(folder, "run")
        whole, in_model, prompts = ours(options, run)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        details = yaml.safe_load((run / "config.yaml").read_text())["models"][options.model]
        dtype, device = details["details"]["dtype"], details["details"]["device"]
        most = options.max_new_tokens

        def show(name, seconds, tokens):
            print(f"{name:28} {seconds:6.0f} s {tokens:7,} tokens {seconds / whole:5.1f}x")

        sys.stdout.reconfigure(line_buffering=True)
        print(f"{len(prompts)} distinct prompts, {dtype}, at most {most} new tokens")
        print(f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads")
        show("icl-eval", whole, sum(prompt.output_tokens for prompt in prompts))
        print(f"  peak memory {peak / (1e9 if sys.platform == 'darwin' else 1e9 / 1024):.2f} GB")
        rate = useful_multiplications(options.model, prompts) / in_model
        limit = dense_rate(dtype, device)
        print(
            f"  the model, with loading: {in_model:.0f} s at {2 * rate / 1e9:.0f} useful GFLOP/s, "
            f"{rate / limit:.0%} of a dense product's {2 * limit / 1e9:.0f}"
        )
        for slots in options.slots if options.llama_server else ():
            server = options.llama_server, options.gguf
            measured = llama(*server, prompts, most, slots=slots, options=options.llama_options)
            show(f"llama.cpp, {slots} slots", *measured)
        for size in options.batch_sizes:
            measured = stock(
                options.model, dtype, prompts, most, batch_size=size, share=options.share
            )
            show(f"stock, batch {size}{', estimated' * (options.share < 1)}", *measured)


if __name__ == "__main__":
    main()
