"""Servers that lose part of a prompt in silence, and honest ones that look alike. All synthetic."""

import json
import math
import re
from dataclasses import dataclass, field
from os.path import commonprefix

import numpy as np
import pytest
from PIL import Image

import icl_eval
from icl_eval.backbones.protocol import Generation, ModelOptions, Request
from icl_eval.backbones.server.model import ServerModel
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest
from tests.backbones.scripted_server import Reply, ScriptedServer, completion, error

TOKENIZERS = {
    "words": str.split,
    "pieces": lambda text: re.findall(r" ?\w{1,5}|[^\w ]", text),
    "bytes": lambda text: list(text.encode()),
    "estimate": lambda text: range(math.ceil(len(text) / 4)),
}
CAP = 40


def oldest_turns(turns, room):
    """As Ollama does."""
    while len(turns) > 1 and sum(map(len, turns)) > room:
        turns = turns[1:]
    return start(turns, room)


def middle_turns(turns, room):
    while len(turns) > 2 and sum(map(len, turns)) > room:
        turns = [turns[0], *turns[2:]]
    return start(turns, room)


def start(turns, room):
    return [[token for turn in turns for token in turn][-room:]]


def end(turns, room):
    return [[token for turn in turns for token in turn][:room]]


def start_leaving_room(turns, room):
    return start(turns, room)


@dataclass
class Simulated:
    """Answers 'whole' or 'cut', by what its model saw."""

    tokenizer: str = "pieces"
    context: int = 10**6
    shorten: object = None  # None: it refuses.
    keep: object = lambda images: images
    image_tokens: int = 64
    mark_tokens: int = 0  # Left where an image was dropped.
    usage: object = lambda total, cached: {"prompt_tokens": total}
    looks: bool = False  # Its answer follows the images.
    extra: dict = field(default_factory=dict)
    cache: list = field(default_factory=list)

    def __call__(self, call):
        contents = [message["content"] for message in call.body["messages"]]
        contents = [[{"text": each}] if isinstance(each, str) else each for each in contents]
        images = [part for parts in contents for part in parts if "image_url" in part]
        kept = self.keep(images)

        def tokens(part):
            if "text" in part:
                return TOKENIZERS[self.tokenizer](part["text"])
            seen = any(part is image for image in kept)
            return [digest(part)] * self.image_tokens if seen else ["mark"] * self.mark_tokens

        turns = [["turn", *(t for part in parts for t in tokens(part))] for parts in contents]
        length = sum(map(len, turns))
        room = self.context - call.body["max_tokens"] * (self.shorten is start_leaving_room)
        if length > room and self.shorten is None:
            return error(400, "This model's maximum context length is too short.")
        seen = [str(token) for turn in (self.shorten or start)(turns, room) for token in turn]
        cached = max((len(commonprefix([seen, old])) for old in self.cache), default=0)  # noqa: RUF071
        self.cache.append(seen)
        text = "whole" if len(seen) == length and len(kept) == len(images) else "cut"
        body = completion(text + (f" {digest(kept)}" if self.looks else "")).body
        return Reply(body | {"usage": self.usage(len(seen), cached)} | self.extra)


def uncached(total, cached):
    return {"prompt_tokens": max(1, total - cached)}


def cached_apart(total, cached):
    return {"prompt_tokens": total - cached, "prompt_tokens_details": {"cached_tokens": cached}}


def cached_within(total, cached):
    return {"prompt_tokens": total, "prompt_tokens_details": {"cached_tokens": cached}}


@pytest.fixture(scope="module")
def listening():
    server = ScriptedServer()
    yield server
    server.stop()


@pytest.fixture
def server(listening):
    listening.calls.clear()
    return listening


@pytest.fixture
def prompt(tmp_path):
    def build(k, *, images=False, one_turn=False, query=0):
        def turn(role, text, view=None):
            parts = [{"type": "text", "text": text}]
            if images and view is not None:
                Image.new("RGB", (8, 8), (view, query, 0)).save(path := tmp_path / f"{view}.png")
                parts.insert(0, {"type": "image", "path": str(path)})
            return {"role": role, "content": parts}

        messages = []
        for n in range(k):
            report = f"Case {query} {n}: " + "invasive ductal carcinoma, margins clear. " * 8
            messages += [turn("user", "Write the report.", n), turn("assistant", report)]
        messages.append(turn("user", f"Write report {query}.", k))
        if one_turn:
            messages = [{"role": "user", "content": [p for m in messages for p in m["content"]]}]
        return Request(id=f"{query}/{k}", messages=messages, max_new_tokens=CAP)

    return build


def run(server, simulated, requests):
    server.script = simulated
    model = ServerModel("m", ModelOptions(base_url=server.url, concurrency=2))
    results = {result.id: result for result in model.generate(requests)}
    return [results[request.id] for request in requests], model


def length_of(server, tokenizer, request):
    return run(server, Simulated(tokenizer), [request])[0][0].prompt_tokens


@pytest.mark.parametrize(
    ("shorten", "tokenizer", "one_turn", "more"),
    [
        *((oldest_turns, tokenizer, False, {}) for tokenizer in TOKENIZERS),
        (oldest_turns, "pieces", True, {}),
        (oldest_turns, "words", False, {"usage": uncached}),
        (middle_turns, "pieces", False, {}),
        (start, "bytes", False, {"usage": cached_within}),
        (end, "estimate", True, {}),
        (start_leaving_room, "words", False, {}),
    ],
)
def test_a_prompt_that_would_lose_one_token_is_too_long(
    server, prompt, shorten, tokenizer, one_turn, more
):
    requests = [prompt(k, one_turn=one_turn) for k in (0, 3, 4, 9)]
    context = length_of(server, tokenizer, requests[2]) - 1 + CAP * (shorten is start_leaving_room)
    (none, three, four, nine), model = run(
        server, Simulated(tokenizer, context, shorten, **more), requests
    )
    assert (none.text, three.text) == ("whole", "whole")
    assert four.too_long and nine.too_long
    assert "shortens" in model.details["prompt_check"]


def test_images_that_overflow_cost_examples_and_are_not_taken_for_dropped(server, prompt):
    simulated = Simulated(context=2000, shorten=oldest_turns, image_tokens=768)
    (one, two), _ = run(server, simulated, [prompt(k, images=True) for k in (1, 2)])
    assert one.text == "whole" and two.too_long


@pytest.mark.parametrize("template", ["default", "single-turn"])
def test_rows_of_a_single_k_claim_only_what_was_seen(server, tmp_path, template):
    ids = [f"case{n}" for n in range(6)]
    rows = [f"{id_},{f'Finding {id_} of {id_} ' * 20}" for id_ in ids]
    (tmp_path / "reports.csv").write_text("\n".join(["id,report", *rows]))
    np.savez(tmp_path / "features.npz", ids=ids, features=np.random.default_rng(0).random((6, 4)))
    data = icl_eval.load_dataset(tmp_path / "reports.csv", features=tmp_path / "features.npz")
    server.script = Simulated("words", 240, oldest_turns)
    settings = {"model": "openai:m", "base_url": server.url, "k": 4, "metrics": "bleu", "limit": 2}

    result = icl_eval.evaluate(data, out=tmp_path / "run", prompt=template, **settings)

    rows = [row for row in result.predictions if row.arm.startswith("openai:")]
    assert [(row.prediction, len(row.examples)) for row in rows] == [("whole", 2)] * 2
    server.calls.clear()
    icl_eval.evaluate(data, out=tmp_path / "run", prompt=template, **settings)
    assert not server.calls


HONEST = {
    **{name: {"tokenizer": name} for name in TOKENIZERS},
    "cached tokens left out": {"usage": uncached},
    "cached tokens apart": {"usage": cached_apart},
    "cached tokens within": {"usage": cached_within},
    "no usage": {"usage": lambda total, cached: None},
    "zero": {"usage": lambda total, cached: {"prompt_tokens": 0}},
    "a constant": {"usage": lambda total, cached: {"prompt_tokens": 11}},
    "a fifth": {"usage": lambda total, cached: {"prompt_tokens": total // 5}},
    "one token an image": {"image_tokens": 1},
    "images left out of the count": {"image_tokens": 0, "looks": True},
    "just enough context": {"context": 700},
    "Ollama with room": {"shorten": oldest_turns, "extra": {"system_fingerprint": "fp_ollama"}},
}


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_server_is_never_accused(server, prompt, kind):
    requests = [prompt(k, images=True, query=query) for query in range(2) for k in (0, 3)]
    results, model = run(server, Simulated(**HONEST[kind]), requests)
    assert all(isinstance(each, Generation) and "whole" in each.text for each in results)
    assert "without saying" not in json.dumps(model.details)
    assert ("prompt_check" in model.details) == (kind in ("no usage", "zero", "a constant"))


@pytest.mark.parametrize(("images", "checks"), [(False, 2), (True, 5)])
def test_an_honest_server_is_checked_once(server, prompt, images, checks):
    requests = [prompt(k, images=images, query=query) for query in range(3) for k in (0, 1, 3)]
    _, model = run(server, Simulated(), requests)
    list(model.generate(requests[:2]))
    assert len(server.calls) == len(requests) + 2 + checks


def test_a_later_batch_of_longer_prompts_is_checked_again(server, prompt):
    (short,), model = run(server, Simulated(context=400, shorten=oldest_turns), [prompt(0)])
    (long,) = model.generate([prompt(9)])
    assert short.text == "whole" and long.too_long


def test_a_prompt_that_fails_for_its_own_reasons_does_not_end_the_checks(server, prompt):
    simulated = Simulated(context=400, shorten=oldest_turns)
    (bad, long), _ = run(
        server,
        lambda call: error(400, "No") if "report 7" in str(call.body) else simulated(call),
        [prompt(9, query=7), prompt(8)],
    )
    assert not bad.too_long and long.too_long


@pytest.mark.parametrize("k", [0, 2])
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"usage": uncached},
        {"context": 200, "shorten": oldest_turns},
        {"mark_tokens": 7, "extra": {"system_fingerprint": "fp_ollama"}},
    ],
)
def test_a_server_that_drops_images_stops_the_run(server, prompt, k, more):
    requests = [prompt(k, images=True), prompt(0, images=True, query=1)]
    with pytest.raises(InputError, match=r"drops images.*--text-only"):
        run(server, Simulated(keep=lambda images: [], looks=True, **more), requests)


@pytest.mark.parametrize("kept", [slice(1), slice(2), slice(-1, None), slice(-2, None)])
def test_so_does_one_that_keeps_only_some(server, prompt, kept):
    with pytest.raises(InputError, match="drops some of a prompt's 3 images"):
        run(server, Simulated(keep=lambda images: images[kept]), [prompt(2, images=True)])


def test_answers_that_vary_by_chance_do_not_prove_sight(server, prompt):
    def script(call):
        usage = Simulated(keep=lambda images: [])(call).body["usage"]
        return Reply(completion(f"Report {call.number}").body | {"usage": usage})

    with pytest.raises(InputError, match="drops images"):
        run(server, script, [prompt(0, images=True)])
