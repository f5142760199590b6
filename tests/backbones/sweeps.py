"""Sweeps with a local model, and stock `generate`'s text for their prompts."""

import random

import transformers as tf
import yaml

import icl_eval
from icl_eval.backbones.local.model import LocalModel
from icl_eval.backbones.protocol import ModelOptions, Request
from tests import tiny_models
from tests.cohorts import model_rows

TOKENS = 24
OPTIONS = {"dtype": "float32", "device": "cpu", "max_new_tokens": TOKENS, "metrics": "bleu"}


def stock_texts(folder, prompts):
    config = tf.AutoConfig.from_pretrained(folder)
    auto = tf.AutoModelForImageTextToText if "vision_config" in config else tf.AutoModelForCausalLM
    model, processor = auto.from_pretrained(folder), tiny_models.load_processor(folder)
    return [tiny_models.stock_text(model, processor, p["messages"], TOKENS) for p in prompts]


def sweep(data, model, out, **options):
    result = icl_eval.evaluate(data, model=model, out=out, **{"k": [0, 1, 3]} | OPTIONS | options)
    assert not result.failures
    details = yaml.safe_load((out / "config.yaml").read_text())["models"][str(model)]["details"]
    return [row.prediction for row in model_rows(result)], icl_eval.export_prompts(out), details


def open_model(folder, **options):
    return LocalModel(str(folder), ModelOptions(**{"dtype": "float32", "device": "cpu"} | options))


def ask(folder, prompts):
    """Each prompt may have `sampling`: a temperature and a seed."""
    requests = [
        Request(
            id=str(number),
            messages=prompt["messages"],
            max_new_tokens=TOKENS,
            **prompt.get("sampling", {}),
        )
        for number, prompt in enumerate(prompts)
    ]
    random.Random(0).shuffle(requests)
    results = open_model(folder).generate(requests)
    return [getattr(r, "text", r) for r in sorted(results, key=lambda result: int(result.id))]


def chat(text):
    return [{"role": "user", "content": [{"type": "text", "text": text}]}]
