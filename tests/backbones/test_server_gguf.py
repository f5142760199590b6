"""Real llama.cpp and Ollama on loopback. docs/servers.md says what they need; else they skip."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from PIL import Image

from icl_eval.backbones.protocol import Generation, ModelOptions, Request
from icl_eval.backbones.server.model import ServerModel
from icl_eval.support.errors import InputError

CONTEXT = 512
IMAGE_TOKENS = 64
REPORT = "Invasive ductal carcinoma of the left breast, grade 2. The margins are clear. " * 6


def needed(program, *variables):
    if not shutil.which(program) or not all(map(os.environ.get, variables)):
        pytest.skip(f"Needs {program} and {', '.join(variables)}.")
    return [Path(os.environ[name]).resolve() for name in variables]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@contextmanager
def serving(command, address, log, environment=None):
    url = f"http://{address}/v1"

    def ready():
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/models", trust_env=False).is_success

    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not ready():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield url
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Four slots that share one cache, as by default."""
    weights, projector = needed("llama-server", "ICL_EVAL_TEST_VLM", "ICL_EVAL_TEST_MMPROJ")
    address, log = free_address(), tmp_path_factory.mktemp("llama") / "log"
    command = ["llama-server", "-m", weights, "--mmproj", projector, "-t", "1", "-c", str(CONTEXT)]
    command += ["--host", "127.0.0.1", "--port", address.partition(":")[2], "-np", "4", "-kvu"]
    with serving(command, address, log) as url:
        yield url


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    (weights,) = needed("ollama", "ICL_EVAL_TEST_LM")
    address, home = free_address(), tmp_path_factory.mktemp("ollama")
    (home / "Modelfile").write_text(f"FROM {weights}\nPARAMETER num_thread 1\n")
    environment = os.environ | {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": address,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
    }
    with serving(["ollama", "serve"], address, home / "log", environment) as url:
        create = ["ollama", "create", "m", "-f", home / "Modelfile"]
        subprocess.run(create, env=environment, check=True, capture_output=True)
        yield url


@pytest.fixture
def image(tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "red.png")
    return {"type": "image", "path": str(tmp_path / "red.png")}


def turn(role, text, *images):
    return {"role": role, "content": [*images, {"type": "text", "text": text}]}


def with_examples(k, case="A"):
    example = [turn("user", f"{case}: write the report."), turn("assistant", REPORT)]
    return [*example * k, turn("user", "Write the report.")]


def ask(url, *prompts, cap=2):
    model = ServerModel("m", ModelOptions(base_url=url))
    requests = [
        Request(id=str(n), messages=each, max_new_tokens=cap) for n, each in enumerate(prompts)
    ]
    return sorted(model.generate(requests), key=lambda result: result.id), model.details


def test_llama_sees_an_image_and_passes_the_checks(llama, image):
    question = "What colour is this image?"
    (blind, seeing), details = ask(
        llama, [turn("user", question)], [turn("user", question, image)], cap=8
    )
    assert seeing.prompt_tokens >= blind.prompt_tokens + IMAGE_TOKENS
    assert "red" in seeing.text.lower() and set(details) == {"base_url"}


def test_llama_says_when_a_prompt_overflows(llama):
    (short, long), _ = ask(llama, with_examples(1), with_examples(6))
    assert isinstance(short, Generation)
    assert long.too_long and "exceeds the available context size" in long.reason


def test_llama_cuts_a_report_short_where_its_context_ends(llama):
    (result,), _ = ask(llama, [turn("user", "1 2 3 4 5 6 7 8 9 " * 27 + "go on")], cap=60)
    assert result.too_long and "ended before" in result.reason


def test_llamas_full_cache_loses_nothing(llama, caplog):
    results, _ = ask(llama, *(with_examples(2, case) for case in "ABCD"), cap=8)
    assert "Context size has been exceeded" in caplog.text
    assert all(CONTEXT / 3 < result.prompt_tokens < CONTEXT for result in results)


def test_ollama_is_caught_dropping_turns(ollama):
    (one, two, three, five), details = ask(ollama, *map(with_examples, (1, 2, 3, 5)))
    step = two.prompt_tokens - one.prompt_tokens
    assert three.prompt_tokens == two.prompt_tokens + step > CONTEXT - 2 * step
    assert five.too_long and "shortens" in details["prompt_check"]


def test_ollama_is_caught_cutting_one_long_turn(ollama):
    (short, long), _ = ask(ollama, [turn("user", REPORT * 3)], [turn("user", REPORT * 6)])
    assert isinstance(short, Generation) and long.too_long


def test_ollama_is_caught_dropping_an_image(ollama, image):
    with pytest.raises(InputError, match="drops images"):
        ask(ollama, [turn("user", "Write the report.", image)])
