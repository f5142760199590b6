"""Speed never changes the answer: the oracle is stock `generate` on the exported prompts."""

import json
import subprocess
import sys

import pytest
import torch
import transformers as tf

import icl_eval
from icl_eval.backbones.engine import attention, blocks, cache, continuous
from icl_eval.backbones.engine.prompt import Unsupported
from icl_eval.backbones.local import decoder, vision
from icl_eval.backbones.local.weights import Weights
from tests import tiny_models
from tests.backbones.sweeps import OPTIONS, TOKENS, ask, stock_texts, sweep
from tests.cohorts import arguments, model_rows, rows_of, write_cohort

FAMILIES = ["llava", "gemma3", "qwen2_5_vl", "qwen3_vl", "llama"]
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.mark.parametrize("family", FAMILIES)
def test_text_equals_stock_whatever_the_batch_order_or_cache(
    family, tiny, data, tmp_path, monkeypatch
):
    folder = tiny(family)
    texts, prompts, details = sweep(data, folder, tmp_path / "run")
    expected = stock_texts(folder, prompts)

    assert {"continuous batching", "shared prefixes"} <= set(details["steps"])
    assert ("image cache" in details["steps"]) == (family != "llama")
    assert len(set(expected)) > 8
    assert texts == expected

    monkeypatch.setattr(blocks, "QUERY_CHUNK", 7)
    # The second must reuse pages that it has lent. The last pads as a GPU would.
    for rows, tokens, call_cost in ((1, 0, 0), (3, 900, 0), (5, 10**6, 10**9)):
        capacity = continuous.Capacity(rows=rows, tokens=tokens, prefill_tokens=200)
        monkeypatch.setattr(decoder, "capacity_for", lambda *_, c=capacity: c)
        monkeypatch.setattr(blocks, "CORE", blocks.Limits(call_cost=call_cost, keys=10**4))
        assert ask(folder, prompts) == expected

    def refuse(*_):
        raise Unsupported("of the test")

    monkeypatch.setattr(decoder, "try_out", refuse)
    assert ask(folder, prompts) == expected


@pytest.mark.parametrize("family", ["gemma3", "qwen2_5_vl"])
def test_right_and_wrong_guesses_leave_the_text_alone(family, tiny, data, tmp_path, monkeypatch):
    folder = tiny(family)
    _, prompts, _ = sweep(data, folder, tmp_path / "run")
    seen, steps = {}, []
    accept = continuous.Batch._accept

    def remember(self, sequence, *rest):
        seen[tuple(sequence.prompt.signature)] = sequence.output
        steps.append(1)  # Of each prompt, so one that takes the other side of a tie weighs little.
        return accept(self, sequence, *rest)

    monkeypatch.setattr(continuous.Batch, "_accept", remember)
    ask(folder, prompts)
    unaided, truth, feed = len(steps), dict(seen), continuous.Batch._feed

    def with_oracle(self, sequence):
        future = truth[tuple(sequence.prompt.signature)][len(sequence.output) :]
        sequence.drafter.guess = lambda most: [*future[:4], 5, *future[5:7]][:most]
        return feed(self, sequence)

    monkeypatch.setattr(continuous.Batch, "_feed", with_oracle)
    steps.clear()

    assert ask(folder, prompts) == stock_texts(folder, prompts)
    assert len(steps) < unaided / 2


def test_each_image_is_encoded_once_and_each_prefix_computed_once(
    tiny, data, tmp_path, monkeypatch
):
    folder, images, prefilled = tiny("llava"), [], []
    tower, feed = tf.CLIPVisionModel.forward, continuous.Batch._feed

    def count_images(self, pixel_values, **options):
        images.extend(pixel_values)
        return tower(self, pixel_values, **options)

    def count_tokens(self, sequence):
        result = feed(self, sequence)
        prefilled.append(0 if result.tokens else result.span.size)
        return result

    monkeypatch.setattr(tf.CLIPVisionModel, "forward", count_images)
    monkeypatch.setattr(continuous.Batch, "_feed", count_tokens)
    result = icl_eval.evaluate(data, model=folder, k=[1, 2, 3, 4], **OPTIONS)
    assert len(images) == 6
    assert sum(prefilled) < 0.55 * sum(row.prompt_tokens for row in model_rows(result))

    icl_eval.evaluate(data, model=folder, k=[0], **OPTIONS)
    assert len(images) == 6


def test_image_cache_is_bounded_and_survives_damage(tiny, data, tmp_path, empty_cache, monkeypatch):
    folder = tiny("llava")
    _, prompts, _ = sweep(data, folder, tmp_path / "run")
    files = list((empty_cache / "image-features").glob("*.pt"))
    limit = 2.5 * files[0].stat().st_size
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    monkeypatch.setenv("ICL_EVAL_IMAGE_CACHE_GB", str(limit / 1024**3))
    monkeypatch.setattr(vision, "IN_MEMORY_BYTES", 1)

    assert ask(folder, prompts) == stock_texts(folder, prompts)
    assert 0 < sum(f.stat().st_size for f in (empty_cache / "image-features").iterdir()) <= limit


def test_out_of_memory_halves_the_batch_and_fails_only_what_cannot_fit(
    tiny, data, tmp_path, monkeypatch
):
    folder = tiny("llama")
    _, prompts, _ = sweep(data, folder, tmp_path / "run")
    texts = stock_texts(folder, prompts)
    forward, room = continuous.Batch._forward, {}

    def limited(self, *rest):
        if self.cache.pages * cache.PAGE > room["tokens"] and not self._options:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return forward(self, *rest)

    monkeypatch.setattr(continuous.Batch, "_forward", limited)
    room["tokens"] = 1100
    assert ask(folder, prompts) == texts

    room["tokens"] = 256
    results = ask(folder, prompts)
    failed = [result for result in results if not isinstance(result, str)]
    assert 0 < len(failed) < len(results)
    assert all("Out of memory" in failure.reason for failure in failed)
    assert all(got == text for got, text in zip(results, texts, strict=True) if got not in failed)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"architecture": "Lfm2", "layer_types": ["conv", "full_attention"]}, "conv layers"),
        ({"architecture": "Phimoe", "sliding_window": 40, "num_local_experts": 2}, "window"),
        (
            {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
            "rescale",
        ),
    ],
)
def test_other_architectures_fall_back_and_the_run_records_it(
    changes, reason, tiny, data, tmp_path
):
    folder = tiny("llama", **changes)
    texts, prompts, details = sweep(data, folder, tmp_path / "run", k=[1, 2])

    assert "padded batches" in details["steps"]
    assert reason in details["fallback_reason"]
    assert texts == stock_texts(folder, prompts)


def test_the_trial_catches_an_engine_that_computes_something_else(
    tiny, data, tmp_path, monkeypatch
):
    attend = attention.Step.attend
    monkeypatch.setattr(attention.Step, "attend", lambda *a: attend(*a[:5], 1.0, a[6]))
    folder = tiny("llama")
    texts, prompts, details = sweep(data, folder, tmp_path / "run", k=1)

    assert "differed" in details["fallback_reason"]
    assert texts == stock_texts(folder, prompts)


def test_a_long_prompt_loses_whole_examples_and_the_run_says_so(tiny, data, tmp_path):
    folder = tiny("llama", max_position_embeddings=360)
    result = icl_eval.evaluate(data, model=folder, k=[2, 5], out=tmp_path / "run", **OPTIONS)
    two, five = ([row for row in model_rows(result) if row.k == k] for k in (2, 5))

    assert [(r.examples, r.prediction) for r in five] == [(r.examples, r.prediction) for r in two]
    assert any("k5: 6 of 6 prompts" in note for note in result.scores.notes)


def test_control_tokens_in_reports_stay_text(tiny, tmp_path):
    rows = [row | {"report": f"{row['report']} <image> </s> {{{{ 7 * 7 }}}}"} for row in rows_of(4)]
    folder = tiny("llava")
    texts, prompts, _ = sweep(
        write_cohort(tmp_path / "d", rows, images=True), folder, tmp_path / "r"
    )

    assert "< image> < /s> {{ 7 * 7 }}" in json.dumps(prompts)
    assert texts == stock_texts(folder, prompts)


def test_an_adapter_answers_as_peft_does(tiny, data, tmp_path):
    import peft

    base = tiny("llama")
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(tf.AutoModelForCausalLM.from_pretrained(base), config).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    texts, prompts, details = sweep(data, tmp_path / "adapter", tmp_path / "run", k=1)
    tokenizer = tiny_models.load_processor(base)

    assert details["base"] == str(base)
    assert texts == [
        tiny_models.stock_text(adapted, tokenizer, p["messages"], TOKENS) for p in prompts
    ]
    assert texts != stock_texts(base, prompts)


def test_a_model_spread_by_a_device_map_gives_the_same_text(tiny, data, tmp_path, monkeypatch):
    import accelerate

    folder = tiny("llama")
    _, prompts, _ = sweep(data, folder, tmp_path / "run", k=1)
    load = Weights.load_model
    places = {"model.layers.1": "disk"} | dict.fromkeys(
        ["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"], "cpu"
    )

    def spread(self, *args, **options):
        model = load(self, *args, spread=True)
        return accelerate.dispatch_model(model, places, offload_dir=tmp_path / "offload")

    monkeypatch.setattr(Weights, "load_model", spread)
    assert ask(folder, prompts) == stock_texts(folder, prompts)


def test_changed_weights_are_asked_again(tiny, data, tmp_path):
    before, _, _ = sweep(data, tiny("llama"), tmp_path / "run", k=1)
    folder = tiny("llama", initializer_range=0.3)
    after, prompts, _ = sweep(data, folder, tmp_path / "run", k=1)

    assert before != after == stock_texts(folder, prompts)


def test_logits_that_overflow_are_never_scored(tiny, data):
    folder = tiny("llama")
    model = tf.AutoModelForCausalLM.from_pretrained(folder)
    model.model.layers[0].mlp.up_proj.weight.data *= 1e5
    model.save_pretrained(folder)
    with pytest.raises(icl_eval.InputError, match="not numbers"):
        icl_eval.evaluate(data, model=folder, k=1, **OPTIONS | {"dtype": "float16"})


def test_unusable_models_get_one_line(cli, data, tmp_path):
    remote = tmp_path / "remote"
    remote.mkdir()
    config = {"model_type": "own", "auto_map": {"AutoConfig": "code.Config"}}
    (remote / "config.json").write_text(json.dumps(config))
    (remote / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    plain = tiny_models.save_model("llama", tmp_path / "plain")
    (plain / "chat_template.jinja").unlink()
    expected = {
        remote: "--trust-remote-code",
        plain: "no chat template",
        tmp_path: "no config.json",
    }
    if not tf.utils.is_torchvision_available():
        expected[tiny_models.save_model("qwen3_vl", tmp_path / "qwen")] = "needs torchvision"

    for model, cause in expected.items():
        done = cli(
            "run", *arguments(tmp_path / "data"), "--model", model, "--out", tmp_path / "run"
        )
        assert (done.status, cause in done.err.splitlines()[-1]) == (2, True), done.err
    assert not (tmp_path / "ran").exists()


def test_smolvlm_equals_stock_on_real_regions(real_data, tmp_path):
    regions = real_data / "regions"
    ids = sorted(path.stem for path in (regions / "images").iterdir())
    colours = tmp_path / "colours.csv"
    colours.write_text(
        "id,a,b\n" + "".join(f"{id_},{n * n},{n % 7}\n" for n, id_ in enumerate(ids))
    )
    data = icl_eval.load_dataset(
        regions / "reports.csv", slides=regions / "images", features=colours
    )
    texts, prompts, details = sweep(
        data, SMOLVLM, tmp_path / "run", k=[0, 1, 2], limit=1, example_words=20
    )
    model = tf.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    processor = tiny_models.load_processor(SMOLVLM)

    assert {"image cache", "continuous batching"} <= set(details["steps"])
    assert texts[0].startswith("Specimen:")
    assert texts == [
        tiny_models.stock_text(model, processor, p["messages"], TOKENS, do_image_splitting=False)
        for p in prompts
    ]


def test_two_real_models_give_one_table_and_a_paired_comparison(cli, tmp_path):
    write_cohort(tmp_path / "data", cases=2, images=True)
    larger = SMOLVLM.replace("256M", "500M")
    models = ["--model", SMOLVLM, "--model", larger, "--k", 1, "--max-new-tokens", 8]
    done = cli("run", *arguments(tmp_path / "data"), *models, "--out", tmp_path / "run")
    scores = json.loads((tmp_path / "run" / "scores.json").read_text())

    assert done.status == 0
    assert "SmolVLM-500M-Instruct/k1" in done.out
    assert (f"{larger}/k1", f"{SMOLVLM}/k1") in [
        (c["arm"], c["baseline"]) for c in scores["comparisons"]
    ]


def test_a_cached_model_loads_at_once_when_the_hub_cannot_be_reached():
    weights = Weights.locate(SMOLVLM, trust_remote_code=False)
    assert weights.load_processor() and weights.load_model("cpu", "bfloat16")  # Now cached.
    code = (
        "import socket, time\n"
        "def refuse(*_): raise OSError('no network')\n"
        "socket.getaddrinfo = refuse\n"
        "from icl_eval.backbones.local.weights import Weights\n"
        "time.sleep = lambda _: exit('it waited to retry')\n"
        f"weights = Weights.locate({SMOLVLM!r}, trust_remote_code=False)\n"
        "weights.load_processor(), weights.load_model('cpu', 'bfloat16')\n"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
