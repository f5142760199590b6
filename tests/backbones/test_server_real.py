"""A sweep with images against `transformers serve` and SmolVLM's real weights, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import icl_eval
from icl_eval.backbones.protocol import ModelOptions, Request
from icl_eval.backbones.server.model import ServerModel
from icl_eval.experiment.demo import DEMO_MODEL
from icl_eval.slides.synthetic import draw_slide
from icl_eval.support.errors import InputError

# It would decode images with torchvision, whose decoders do not load beside a CPU-only torch.
SERVE = (
    "import runpy, sys; sys.modules['torchvision'] = None; "
    "runpy.run_module('transformers.cli.transformers', run_name='__main__')"
)
CONTEXT = 1024
IMAGE_TOKENS = 16
# One tile of half the usual side for each image, where the default is 17 tiles.
SMALL_IMAGES = {
    "preprocessor_config.json": {
        "do_image_splitting": False,
        "max_image_size": {"longest_edge": 256},
    },
    "processor_config.json": {"image_seq_len": IMAGE_TOKENS},
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The model's name and the server's address."""
    from huggingface_hub import snapshot_download

    folder = tmp_path_factory.mktemp("served")
    files = ["*.json", "*.txt", "*.safetensors"]
    for file in Path(snapshot_download(DEMO_MODEL, allow_patterns=files)).iterdir():
        if file.name in SMALL_IMAGES:
            config = json.loads(file.read_text()) | SMALL_IMAGES[file.name]
            (folder / file.name).write_text(json.dumps(config))
        else:
            (folder / file.name).symlink_to(file)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("log") / "serve.log"
    command = [sys.executable, "-c", SERVE, "serve", folder]
    command += ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "float32"]
    command += ["--max-model-len", CONTEXT]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env=environment
        )
    try:
        deadline = time.monotonic() + 180
        while "Uvicorn running" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield str(folder), f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def test_a_sweep_with_images(served, tmp_path):
    name, url = served
    (tmp_path / "slides").mkdir()
    for pattern in ("glands", "sheets"):
        draw_slide(tmp_path / "slides" / f"{pattern}.tiff", pattern=pattern, seed=0)
    # Left as it is, the example's <image> would be a third image that the server was not sent.
    (tmp_path / "reports.csv").write_text(
        "id,split,report\nglands,train,Adenocarcinoma. See <image>.\nsheets,test,Carcinoma.\n"
    )
    np.savez(tmp_path / "features.npz", ids=["glands", "sheets"], features=np.eye(2))
    data = icl_eval.load_dataset(
        tmp_path / "reports.csv", slides=tmp_path / "slides", features=tmp_path / "features.npz"
    )

    result = icl_eval.evaluate(
        data, model=f"openai:{name}", base_url=url, k=[0, 1], max_new_tokens=4, metrics="bleu"
    )

    assert not result.failures
    alone, with_example = (row for row in result.predictions if row.arm.startswith("openai:"))
    for row in (alone, with_example):
        assert row.prediction and row.visual_mode == "pixels" and 0 < row.output_tokens <= 4
    assert IMAGE_TOKENS < alone.prompt_tokens < with_example.prompt_tokens - IMAGE_TOKENS


def test_its_own_errors_are_understood(served):
    name, url = served
    messages = [{"role": "user", "content": [{"type": "text", "text": "word " * CONTEXT}]}]
    requests = [Request(id="long", messages=messages, max_new_tokens=4)]
    (result,) = ServerModel(name, ModelOptions(base_url=url)).generate(requests)
    assert result.too_long
    with pytest.raises(InputError, match="NAME"):
        list(ServerModel("another", ModelOptions(base_url=url)).generate(requests))
