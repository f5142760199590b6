"""The models behind the released runs, and those runs' settings. Changing them needs new runs."""

import hashlib
import json

from PIL import Image

import icl_eval

MOST_IMAGES = 3  # Of the one query whose prompts can be too long.
WIDE = 96  # That query's image is the only one this wide.

RICH = {
    "k": [0, 1, 3],
    "select": ["nearest", "random"],
    "prompt": ["default", "single-turn"],
    "context": ["guideline,feedback"],
    "decode": "consensus",
    "label": "subtype",
    "predictions": ["other-system.csv"],
    "length": [20, 100],
}
TRAINED = {"k": [0, 1], "label": "subtype", "max_new_tokens": 5, "dtype": "float32"}
CHECKPOINTS = {
    "pathgenic": {"model": "base", "k": 1, "context": "none", "tokens": 2, "heads": 2, "layers": 1}
    | {"width": 8, "lora_rank": 4, "report_words": 5, "example_words": 5, "alignment_epochs": 20}
    | {"learning_rate": 1e-2, "validation_cases": 1, "epochs": 150},
    "migen": {"width": 8, "heads": 2, "layers": 1, "feed_forward": 8, "max_tokens": 8}
    | {"learning_rate": 2e-2, "min_count": 2, "epochs": 60},
    "abmil": {"label": "subtype", "width": 8, "learning_rate": 2e-2, "epochs": 10},
}
TRAINING = {"dtype": "float32", "device": "cpu", "patience": 1000}


class Signer:
    """Its answer depends on every word and pixel of the prompt, and on nothing else."""

    name = "signer"
    fingerprint = "1"

    def __init__(self):
        self.requests = []

    def generate(self, requests):
        for request in requests:
            self.requests.append(request)
            parts = [part for turn in request.messages for part in turn["content"]]
            images = [Image.open(part["path"]) for part in parts if part["type"] == "image"]
            if len(images) > MOST_IMAGES and images[-1].width == WIDE:
                yield icl_eval.Failure(id=request.id, reason="Too many images.", too_long=True)
            else:
                yield icl_eval.Generation(id=request.id, text=sign(request.messages))


def sign(messages):
    seen = [
        [turn["role"], part.get("text") or Image.open(part["path"]).tobytes().hex()]
        for turn in messages
        for part in turn["content"]
    ]
    code = hashlib.sha256(json.dumps(seen).encode()).hexdigest()
    subtype = ("ductal", "lobular")[int(code, 16) % 2]
    return f"Breast: invasive {subtype} carcinoma, block {code[:6]}."


def copy_first_example(messages):
    """A plain function, so with no fingerprint. It fails without an example."""
    return [turn for turn in messages if turn["role"] == "assistant"][0]["content"][0]["text"]  # noqa: RUF015
