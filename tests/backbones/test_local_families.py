"""Models that are saved, registered or prompted in unusual ways get what their rows claim."""

import json
import weakref

import pytest
import transformers as tf

import icl_eval
from icl_eval.backbones.local import weights
from icl_eval.backbones.protocol import Request
from icl_eval.backbones.thoughts import apart_from_thoughts
from icl_eval.support.files import digest
from icl_eval.support.processes import Processes
from tests import tiny_models
from tests.backbones.sweeps import OPTIONS, TOKENS, ask, chat, open_model, stock_texts, sweep
from tests.cohorts import model_rows

OWN_CODE = """
import transformers as tf

class Config(tf.LlavaConfig):
    model_type = "own"

class Network(tf.LlavaForConditionalGeneration):
    config_class = Config
"""


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def answer(model, max_new_tokens=8):
    request = Request(id="a", messages=chat("Hello"), max_new_tokens=max_new_tokens)
    return next(model.generate([request]))


def test_onevision_equals_stock_with_lone_images_and_with_several(tiny, data, tmp_path):
    folder = tiny("llava_onevision")
    texts, prompts, _ = sweep(data, folder, tmp_path / "run", k=[0, 1], limit=2)
    expected = stock_texts(folder, prompts)

    assert texts == expected
    assert ask(folder, prompts[-1:]) == expected[-1:]


def test_llava_next_gets_each_view_as_one_tile(tiny, data, tmp_path):
    folder = tiny("llava_next")
    texts, prompts, _ = sweep(data, folder, tmp_path / "run", k=[0, 1], limit=2)
    model = tf.AutoModelForImageTextToText.from_pretrained(folder, image_grid_pinpoints=[[32, 32]])
    processor = tiny_models.load_processor(folder)
    processor.image_processor.image_grid_pinpoints = [[32, 32]]

    assert texts == [
        tiny_models.stock_text(model, processor, p["messages"], TOKENS) for p in prompts
    ]
    assert texts != stock_texts(folder, prompts)


@pytest.mark.parametrize("saved", ["as it was", "with its own template"])
def test_an_adapter_saved_with_its_tokenizer_alone_sees_images(saved, tiny, data, tmp_path):
    import peft

    base, folder = tiny("llava"), tmp_path / "adapter"
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(tf.AutoModelForImageTextToText.from_pretrained(base), config)
    adapted.eval().save_pretrained(folder)
    processor = tiny_models.load_processor(base)
    if saved != "as it was":
        processor.chat_template = processor.tokenizer.chat_template = "!" + processor.chat_template
    processor.tokenizer.save_pretrained(folder)
    changes = {"processor_class": None}
    if saved != "as it was":  # As transformers 4 kept a template.
        changes = {"processor_class": "LlavaProcessor", "chat_template": processor.chat_template}
        (folder / "chat_template.jinja").unlink()
    edit_json(folder / "tokenizer_config.json", **changes)
    texts, prompts, _ = sweep(data, folder, tmp_path / "run", k=1, limit=2)

    assert '"image"' in json.dumps(prompts)
    assert texts == [
        tiny_models.stock_text(adapted, processor, p["messages"], TOKENS) for p in prompts
    ]


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A LLaVA that brings its own classes, and registers them only as a causal model."""
    monkeypatch.setattr(tf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = tiny_models.save_model("llava", tmp_path / tmp_path.name)
    network = tf.AutoModelForImageTextToText.from_pretrained(folder)
    network.save_pretrained(folder, save_original_format=False)
    (folder / "own.py").write_text(OWN_CODE)
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Network"}
    edit_json(folder / "config.json", model_type="own", auto_map=classes)
    return folder


def test_a_vlm_registered_as_a_causal_model_sees_images(own_code, tiny, data, tmp_path):
    texts, prompts, _ = sweep(
        data, own_code, tmp_path / "run", k=1, limit=2, trust_remote_code=True
    )

    assert '"image"' in json.dumps(prompts)
    assert texts == stock_texts(tiny("llava"), prompts)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for m in messages %}{{ m.role + m.content }}{% endfor %}", "has no processor"),
        ("{% for m in messages %}{{ m.content }}{% endfor %}", "has no processor"),
        (tiny_models.TEMPLATE.replace("IMAGE", ""), "images"),
        (
            tiny_models.TEMPLATE.replace("'IMAGE'", "'<image>' * (m is sameas messages[-1])"),
            "images",
        ),
    ],
)
def test_images_that_cannot_reach_the_model_are_never_claimed(template, cause, own_code, data):
    (own_code / "chat_template.jinja").write_text(template)
    options = OPTIONS | {"model": own_code, "k": 1, "limit": 1, "trust_remote_code": True}

    with pytest.raises(icl_eval.InputError, match=f"{cause}.*--text-only"):
        icl_eval.evaluate(data, **options)


def test_such_a_model_runs_on_text_alone(own_code, data):
    (own_code / "chat_template.jinja").write_text("{{ messages[-1].content + '!' }}")
    options = {"k": 1, "limit": 1, "trust_remote_code": True, "text_only": True}
    result = icl_eval.evaluate(data, model=own_code, **OPTIONS | options)

    assert [row.visual_mode for row in model_rows(result)] == ["none"]


@pytest.mark.parametrize("kind", ["llava", "llava_mistral", "lora"])
def test_llavas_original_format_is_named(kind, tmp_path):
    config = {"model_type": kind, "mm_vision_tower": "openai/clip-vit-large-patch14-336"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    if kind == "lora":  # Its base is the language model alone.
        (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "."}')

    with pytest.raises(icl_eval.InputError, match=r"original format.*convert_llava"):
        open_model(tmp_path)


def scripted(folder, words, *, special=(), opening=""):
    """A model that writes these tokens, whatever it is asked, and then stops."""
    tokenizer = tiny_models.make_tokenizer("text")
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.add_tokens([word for word in words if word not in special])
    tokenizer.chat_template += opening
    script = [*tokenizer.convert_tokens_to_ids(words), tokenizer.eos_token_id]
    model = tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=len(tokenizer), **tiny_models.TEXT))
    model.generation_config.sequence_bias = [
        [script[: place + 1], 100.0 * (place + 1)] for place in range(len(script))
    ]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return open_model(folder)


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        (["[THINK]"], ["[/THINK]"]),
        (
            ["<|channel|>", "analysis", "<|message|>"],
            ["<|end|>", "<|start|>", "assistant", "<|channel|>", "final", "<|message|>"],
        ),
    ],
)
def test_markers_of_thoughts_survive_as_special_tokens(opens, closes, tmp_path):
    words = [*opens, "Hmm.", *closes, "Benign.", "<|other|>"]
    model = scripted(tmp_path, words, special=[word for word in words if word[0] in "[<"])
    result = apart_from_thoughts(answer(model, 20))

    assert (result.thoughts, result.text) == ("Hmm.", "Benign.")


def test_thoughts_that_the_prompt_opened_are_no_report_when_cut_off(tmp_path):
    model = scripted(tmp_path / "a", ["Hmm.", "</think>", "Benign."], opening="<think>\n")
    results = [apart_from_thoughts(answer(model, limit)) for limit in (1, 3, 9)]
    direct = scripted(tmp_path / "b", ["Benign."], opening="<think>\n")

    assert [(r.thoughts, r.text) for r in results] == [("Hmm.", ""), *[("Hmm.", "Benign.")] * 2]
    assert apart_from_thoughts(answer(direct)).text == "Benign."


@pytest.mark.parametrize(
    ("family", "reused"),
    [("llama", True), ("llava", True), ("llava_next", False), ("llava_onevision", False)],
)
def test_the_first_releases_answers_are_reused_unless_they_would_differ(family, reused, tiny):
    model = open_model(tiny(family))
    revision = {"revision": model.details["revision"]}

    assert (model.fingerprint == digest(revision, "float32", "greedy", "unsplit images")) == reused


def test_gemma_avoids_float16_unless_asked(tiny, monkeypatch):
    from icl_eval.training.pathgenic import PathGenICSettings

    monkeypatch.setattr(weights, "choose_precision", lambda _: "float16")  # As on a T4.
    gemma, llama = tiny("gemma3"), tiny("llama")

    assert open_model(gemma, dtype=None).details["dtype"] == "float32"
    assert PathGenICSettings(model=str(gemma)).precision_on("cpu") == "float32"
    assert open_model(gemma, dtype="float16").details["dtype"] == "float16"
    assert open_model(llama, dtype=None).details["dtype"] == "float16"


def test_under_a_launcher_a_model_is_never_spread(tiny, monkeypatch):
    folder, load, maps = tiny("llama"), tf.AutoModelForCausalLM.from_pretrained, []

    def watched(*args, **options):
        maps.append(options["device_map"])
        return load(*args, **options)

    monkeypatch.setattr(tf.AutoModelForCausalLM, "from_pretrained", watched)
    for count in (1, 2):
        monkeypatch.setattr(weights, "processes", lambda n=count: Processes(rank=0, count=n))
        weights.Weights.locate(str(folder), trust_remote_code=False).load_model(
            "cpu", "float32", spread=True
        )
    assert maps == ["auto", "cpu"]


def test_close_frees_the_weights_and_the_model_loads_again(tiny, data):
    model = open_model(tiny("llava"))
    messages = chat("Hello")
    messages[0]["content"].append({"type": "image", "path": str(data.sources.slides / "s0.png")})
    requests = [Request(id="a", messages=messages, max_new_tokens=4)]
    first = list(model.generate(requests))
    held = list(map(weakref.ref, model._decoder.model.parameters()))
    model.close()

    assert held and not any(each() is not None for each in held)
    assert list(model.generate(requests)) == first
