"""The multiplications that a sweep cannot do without, and the rate of a dense matrix product."""

from itertools import takewhile
from operator import eq

import torch
import transformers
from common import timed

from icl_eval.support.kernels import pack_linears


def dense_rate(dtype, device):
    """Multiplications a second: the best of torch's product and of oneDNN's on packed weights."""
    side = 2048 if device == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(getattr(torch, dtype))
    layer = torch.nn.Linear(side, side, bias=False).to(matrix).requires_grad_(False)

    def best():
        return min(timed(lambda: layer(matrix)[0, 0].item())[0] for _ in range(5))

    plain = best()
    pack_linears(layer)
    return side**3 / min(plain, best())


def useful_multiplications(name, prompts):
    """Each distinct prefix and image counts once. Padding and wrong guesses count for nothing."""
    config = transformers.AutoConfig.from_pretrained(name)
    text, vision = config.get_text_config(), getattr(config, "vision_config", None)
    auto = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
    with torch.device("meta"):
        model = auto.from_config(config)
    processor = transformers.AutoProcessor.from_pretrained(name)

    tokens = pairs = 0
    previous = []
    for symbols, written in sorted((_symbols(processor, p), p.output_tokens) for p in prompts):
        shared = sum(takewhile(bool, map(eq, previous, symbols)))
        end = len(symbols) + written - 1
        tokens += end - shared
        pairs += sum(range(shared + 1, end + 1))
        previous = symbols
    total = _in_layers(model.get_decoder(), text, tokens, pairs)
    total += sum(p.output_tokens for p in prompts) * text.vocab_size * text.hidden_size
    if images := {path for prompt in prompts for path in _images(prompt)}:
        patches = (vision.image_size // vision.patch_size) ** 2
        total += len(images) * _in_layers(model.get_encoder("image"), vision, patches, patches**2)
    return total


def _in_layers(network, config, tokens, pairs):
    """`pairs` is the number of times that a query meets a key."""
    weights = sum(m.weight.numel() for m in network.modules() if isinstance(m, torch.nn.Linear))
    heads = config.num_attention_heads
    width = heads * getattr(config, "head_dim", config.hidden_size // heads)
    return tokens * weights + 2 * pairs * width * config.num_hidden_layers


def _symbols(processor, prompt):
    """The prompt's tokens, with an image's path at each of the places that the image takes."""
    text = processor.apply_chat_template(
        prompt.messages, add_generation_prompt=True, tokenize=False
    )
    symbols = getattr(processor, "tokenizer", processor).tokenize(text)
    images = _images(prompt)
    for path in images:
        symbols[symbols.index(processor.image_token)] = path
    places = (prompt.prompt_tokens - len(symbols)) // max(len(images), 1) + 1
    return [symbol for symbol in symbols for _ in range(places if symbol in images else 1)]


def _images(prompt):
    parts = (p for m in prompt.messages if isinstance(m["content"], list) for p in m["content"])
    return [part["path"] for part in parts if part["type"] == "image"]
