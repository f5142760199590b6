"""Times a whole sweep against stock `generate` on the same messages, with cold caches.

    python benchmarks/sweep.py [--batch-sizes 1,8,24] [--limit N] [--model M]

Ours is the whole `evaluate` call: embedding, views, retrieval, loading, generation and scoring.
Stock only loads the model and generates, from our exported prompts sorted by length.
"""

import argparse
import os
import tempfile
from pathlib import Path

import torch
import transformers
import yaml
from common import DATA, timed

import icl_eval


def stock(name, dtype, prompts, batch_size, max_new_tokens):
    processor = transformers.AutoProcessor.from_pretrained(name)
    processor.image_processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    options = {"do_image_splitting": False, "padding": True, "padding_side": "left"}
    tokens = 0
    for start in range(0, len(prompts), batch_size):
        inputs = processor.apply_chat_template(
            prompts[start : start + batch_size],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=options,
        ).to(model.device, model.dtype)
        output = model.generate(**inputs, do_sample=False, max_new_tokens=max_new_tokens)
        new = output[:, inputs["input_ids"].shape[1] :]
        processor.batch_decode(new, skip_special_tokens=True)
        tokens += int((new != model.generation_config.pad_token_id).sum())
    return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--batch-sizes", default="1,8,24")
    parser.add_argument("--limit", type=int)
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    # Neither side pays for imports.
    _ = transformers.AutoModelForImageTextToText, transformers.AutoProcessor, icl_eval.evaluate

    with tempfile.TemporaryDirectory() as folder:
        os.environ["ICL_EVAL_CACHE"] = str(Path(folder, "cache"))
        run, regions = Path(folder, "run"), DATA / "regions"
        data = icl_eval.load_dataset(regions / "reports.csv", slides=regions / "images")
        sweep = {"model": options.model, "k": [0, 1, 3, 5], "limit": options.limit, "out": run}
        ours, result = timed(lambda: icl_eval.evaluate(data, **sweep))
        config = yaml.safe_load((run / "config.yaml").read_text())
        rows = [row for row in result.predictions if row.model]
        pairs = zip(rows, icl_eval.export_prompts(run), strict=True)
        prompts = [p["messages"] for _, p in sorted(pairs, key=lambda pair: pair[0].prompt_tokens)]
        dtype, limit = config["dtype"], config["max_new_tokens"]

        print(f"{len(rows)} prompts, {dtype}, at most {limit} new tokens")
        print(
            f"icl-eval        {ours:6.0f} s {sum(row.output_tokens for row in rows):7,} tokens",
            flush=True,
        )
        for size in map(int, options.batch_sizes.split(",")):
            seconds, tokens = timed(lambda n=size: stock(options.model, dtype, prompts, n, limit))
            ratio = seconds / ours
            print(
                f"stock, batch {size:<2} {seconds:6.0f} s {tokens:7,} tokens {ratio:5.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
