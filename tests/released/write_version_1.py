"""Writes v1/study.tar.xz: what f437374 stores, from generated data. Run it with that commit:

    git worktree add ../released f437374
    PYTHONPATH=../released python tests/released/write_version_1.py

The files name the folder that they were written in, so it works in /data/study and removes it.
"""

import csv
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers as tf
from backbones import CHECKPOINTS, RICH, TRAINED, TRAINING, WIDE, Signer, copy_first_example
from PIL import Image

import icl_eval

COMMIT, STUDY = "f437374", Path("/data/study")
ARCHIVE = Path(__file__).absolute().parent / "v1" / "study.tar.xz"
SPLITS = ["train"] * 6 + ["test"] * 3
STAINS = {"ductal": (205, 110, 170), "lobular": (120, 70, 165)}
RECIPE = "tiles: {encoder: encoder, tile_size: 32, mpp: 0.5}\n"
CHAT = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def report(number, subtype):
    """Over 100 words, with findings on both sides of the hundredth."""
    blocks = " ".join(f"{'ABCDEFGHIJ'[number]}{n} is fat." for n in range(1, 31))
    return (
        f"Breast: invasive {subtype} carcinoma, grade {number % 3 + 1}, {number + 11} mm. {blocks} "
        f"Margins are {('negative', 'positive')[number // 2 % 2]}. HER2 is negative."
    )


def write_table(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def write_data():
    """The last query has no slide, so it fails."""
    rng, rows = np.random.default_rng(0), []
    Path("slides").mkdir()
    for number, split in enumerate(SPLITS):
        subtype = list(STAINS)[number % 2]
        rows.append(
            {"id": f"s{number}", "patient": f"p{number}", "hospital": f"h{number % 3}"}
            | {"category": subtype, "subtype": subtype, "split": split}
            | {"report": report(number, subtype)}
        )
        if number < len(SPLITS) - 1:
            width = WIDE if number == len(SPLITS) - 2 else 64
            cells = STAINS[subtype] + rng.integers(-25, 25, (4, width // 16, 3))
            pixels = cells.astype(np.uint8).repeat(16, axis=0).repeat(16, axis=1)
            Image.fromarray(pixels).save(f"slides/s{number}.png")
    write_table("reports.csv", rows)
    other = {"prediction": "Breast: invasive ductal carcinoma. Margins are negative."}
    write_table("other-system.csv", [{"id": r["id"]} | other for r in rows if r["split"] == "test"])
    Path("recipe.yaml").write_text(RECIPE)


def write_random_models():
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = tf.Dinov2Config(hidden_size=8, patch_size=8, image_size=32, **sizes)
    tf.Dinov2Model(config).save_pretrained("encoder")
    tf.BitImageProcessorPil(size={"shortest_edge": 32}, crop_size=32).save_pretrained("encoder")

    words = "<pad> </s> <unk> assistant: Breast: invasive ductal lobular carcinoma, grade".split()  # noqa: SIM905
    vocabulary = {word: number for number, word in enumerate(words)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", chat_template=CHAT
    ).save_pretrained("base")
    sizes |= {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.4}
    ids = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
    tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=len(words), **sizes, **ids)).save_pretrained(
        "base"
    )


def write_study():
    write_data()
    write_random_models()
    tiling = {"index": "recipe.yaml", "mpp": 0.5, "dtype": "float32"}
    assert not icl_eval.embed("slides", out="features", **tiling).failures
    data = icl_eval.load_dataset("reports.csv", slides="slides", features="features")
    bags = icl_eval.load_dataset("reports.csv", features="features")
    icl_eval.build_index(data, out="index", **tiling)
    trained = [
        icl_eval.train(kind, bags, out=f"checkpoints/{kind}", **TRAINING, **settings).folder
        for kind, settings in CHECKPOINTS.items()
    ]
    icl_eval.evaluate(data, model=Signer(), out="runs/rich", **RICH)
    icl_eval.evaluate(bags, model=copy_first_example, k=[0, 1], out="runs/function")
    icl_eval.evaluate(bags, k=[1, 3], out="runs/model-free")
    exact = icl_eval.evaluate(bags, model=trained, out="runs/trained", **TRAINED)
    # Text that survives bfloat16's rounding rests on no near tie in float32.
    rounded = icl_eval.evaluate(bags, model=trained, **TRAINED | {"dtype": "bfloat16"})
    for one, other in zip(exact.predictions, rounded.predictions, strict=True):
        assert one.prediction == other.prediction, (one, other)
    assert exact.labels.to_dict() == rounded.labels.to_dict()

    generated = {
        name: icl_eval.generate(source, index="index", model=model, k=k, **options).to_dict()
        for name, source, model, k, options in (
            ("slide", "slides/s6.png", Signer(), 3, {"mpp": 0.5, "dtype": "float32"}),
            ("features", "features/s7.h5", trained[0], 1, {"max_new_tokens": 5}),
        )
    }
    Path("generated.json").write_text(json.dumps(generated, indent=1))


if __name__ == "__main__":
    checkout = Path(icl_eval.__file__).parents[1]
    head = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    assert head.startswith(COMMIT), f"icl_eval must come from a checkout of {COMMIT}."
    STUDY.mkdir(parents=True)
    try:
        os.chdir(STUDY)
        write_study()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.name not in ("report.html", "loss.svg", ".lock"):
                    archive.add(path)
    finally:
        shutil.rmtree(STUDY)
