"""The same prompts answered by stock `generate` and by llama.cpp's server.

Each returns its seconds, loading included, and the tokens that it wrote.
"""

import socket
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import torch
import transformers
from common import timed

# The best of a small search on a CPU. Prompt lookup gains about 1.4x; the rest matters little.
LLAMA_OPTIONS = (
    "--flash-attn off --spec-type ngram-simple "
    "--spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 24"
)


def stock(name, dtype, prompts, max_new_tokens, *, batch_size, share):
    """Batches are of like length. With `share` below 1, evenly spaced ones stand for the rest.

    They are batches of the whole sweep: a smaller sweep's would hold more padding.
    """
    ordered = [prompt.messages for prompt in sorted(prompts, key=lambda p: p.prompt_tokens)]
    batches = [ordered[at : at + batch_size] for at in range(0, len(ordered), batch_size)]
    count = max(1, round(share * len(batches)))
    chosen = [batches[int((place + 0.5) * len(batches) / count)] for place in range(count)]
    loading, generate = timed(lambda: _load_stock(name, dtype, max_new_tokens))
    seconds, tokens = timed(lambda: sum(map(generate, chosen)))
    scale = len(ordered) / sum(map(len, chosen))
    return loading + scale * seconds, round(scale * tokens)


def _load_stock(name, dtype, max_new_tokens):
    processor = transformers.AutoProcessor.from_pretrained(name)
    if hasattr(processor, "image_processor"):
        processor.image_processor = transformers.AutoImageProcessor.from_pretrained(
            name, backend="pil"
        )
        auto = transformers.AutoModelForImageTextToText
        options = {"processor_kwargs": {"do_image_splitting": False, "padding": True}}
    else:
        auto, options = transformers.AutoModelForCausalLM, {"padding": True}
    getattr(processor, "tokenizer", processor).padding_side = "left"
    model = auto.from_pretrained(name, dtype=dtype)
    model.to("cuda" if torch.cuda.is_available() else "cpu")

    def generate(batch):
        inputs = processor.apply_chat_template(
            batch,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **options,
        ).to(model.device)
        output = model.generate(**inputs, do_sample=False, max_new_tokens=max_new_tokens)
        new = output[:, inputs["input_ids"].shape[1] :]
        processor.batch_decode(new, skip_special_tokens=True)
        return int((new != model.generation_config.pad_token_id).sum())

    return generate


def llama(program, gguf, prompts, max_new_tokens, *, slots, options):
    """A query's prompts go to one slot, shortest first, so that each finds its prefix cached."""
    queries = defaultdict(list)
    for prompt in sorted(prompts, key=lambda prompt: prompt.prompt_tokens):
        queries[prompt.query].append(prompt.messages)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    context = slots * (max(prompt.prompt_tokens for prompt in prompts) + max_new_tokens + 64)
    command = [program, "-m", gguf, "--host", "127.0.0.1", "--port", port, "-np", slots]
    command += ["-c", context, "-t", torch.get_num_threads(), "-lv", 1, *options.split()]
    settings = {"temperature": 0, "top_k": 1, "max_tokens": max_new_tokens, "cache_prompt": True}
    waiting = iter(list(queries.values())[::-1])

    def work(slot):
        tokens = 0
        for query in waiting:
            for messages in query:
                body = settings | {"messages": messages, "id_slot": slot}
                reply = client.post("/v1/chat/completions", json=body).raise_for_status()
                tokens += reply.json()["usage"]["completion_tokens"]
        return tokens

    def is_ready():
        if server.poll() is not None:
            sys.exit(f"{program} stopped with status {server.returncode}.")
        with suppress(httpx2.TransportError):
            return client.get("/health").is_success

    def answer_all():
        while not is_ready():
            time.sleep(0.05)
        with ThreadPoolExecutor(slots) as pool:
            return sum(pool.map(work, range(slots)))

    with (
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as client,
        subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as server,
    ):
        try:
            return timed(answer_all)
        finally:
            server.terminate()
