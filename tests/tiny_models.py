"""Small random-weight models of each family, saved as folders that load like any other."""

import tokenizers
import torch
import transformers as tf

SPECIAL = {
    "llava": {"image_token": "<image>"},
    "onevision": {"image_token": "<image>", "video_token": "<video>"},
    "gemma3": {"image_token": "<soft>", "boi_token": "<boi>", "eoi_token": "<eoi>"},
    "qwen": {
        "image_token": "<|image_pad|>",
        "video_token": "<|video_pad|>",
        "start_token": "<|vision_start|>",
        "end_token": "<|vision_end|>",
    },
    "text": {},
}
PLACEHOLDER = {
    "llava": "<image>",
    "onevision": "<image>",
    "gemma3": "<boi>",
    "qwen": "<|vision_start|><|image_pad|><|vision_end|>",
    "text": "",
}
TEMPLATE = (
    "<s>{% for m in messages %}{{ m.role }}: {% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{{ p.text if p.type == 'text' else 'IMAGE' }}{% endfor %}{% endif %}"
    "</s>{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
)
# Weights large enough that attention, positions and masks all move the next token.
TEXT = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
VISION = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
    "initializer_range": 0.2,
}
GRIDS = [[32, 64], [64, 32], [64, 64]]
# Rounding moves these models' logits by about 1e-5, and differently on each kind of processor.
NEAR_TIE = 2e-4


def make_tokenizer(family, texts=()):
    """Bytes, with merges learned from `texts`."""
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<pad>", "<s>", "</s>", *SPECIAL[family].values()],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(texts, trainer)
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens=SPECIAL[family],
        chat_template=TEMPLATE.replace("IMAGE", PLACEHOLDER[family]),
    )


def save_model(name, folder, **changes):
    torch.manual_seed(0)
    model, processor = BUILDERS[name](**changes)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def llama(texts=(), architecture="Llama", **changes):
    tokenizer = make_tokenizer("text", texts)
    config = getattr(tf, f"{architecture}Config")(vocab_size=len(tokenizer), **TEXT | changes)
    return tf.AutoModelForCausalLM.from_config(config), tokenizer


def llava():
    tokenizer = make_tokenizer("llava")
    config = tf.LlavaConfig(
        text_config=tf.LlamaConfig(vocab_size=len(tokenizer), **TEXT),
        vision_config=tf.CLIPVisionConfig(**VISION),
        image_token_id=tokenizer.image_token_id,
    )
    processor = tf.LlavaProcessor(
        tf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=tokenizer.chat_template,
    )
    return tf.LlavaForConditionalGeneration(config), processor


def llava_next():
    tokenizer = make_tokenizer("llava")
    config = tf.LlavaNextConfig(
        text_config=tf.LlamaConfig(vocab_size=len(tokenizer), **TEXT),
        vision_config=tf.CLIPVisionConfig(**VISION),
        image_token_index=tokenizer.image_token_id,
        image_grid_pinpoints=GRIDS,
    )
    images = tf.LlavaNextImageProcessorPil(
        size={"shortest_edge": 32},
        crop_size={"height": 32, "width": 32},
        image_grid_pinpoints=GRIDS,
    )
    processor = tf.LlavaNextProcessor(
        images,
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=tokenizer.chat_template,
    )
    return tf.LlavaNextForConditionalGeneration(config), processor


def llava_onevision():
    """It tiles an image only when the prompt has no other."""
    tokenizer = make_tokenizer("onevision")
    config = tf.LlavaOnevisionConfig(
        text_config=tf.Qwen2Config(vocab_size=len(tokenizer), **TEXT),
        vision_config=tf.SiglipVisionConfig(**VISION),
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        image_grid_pinpoints=GRIDS,
    )
    images = tf.LlavaOnevisionImageProcessorPil(
        size={"height": 32, "width": 32}, image_grid_pinpoints=GRIDS
    )
    return tf.LlavaOnevisionForConditionalGeneration(config), _Parts(images, tokenizer)


def gemma3():
    """Its images attend both ways, and its window is shorter than an image."""
    tokenizer = make_tokenizer("gemma3")
    config = tf.Gemma3Config(
        text_config=tf.Gemma3TextConfig(
            vocab_size=len(tokenizer),
            head_dim=16,
            query_pre_attn_scalar=4,
            sliding_window=12,
            layer_types=["sliding_attention", "full_attention"],
            **TEXT,
        ),
        vision_config=tf.SiglipVisionConfig(**VISION),
        mm_tokens_per_image=16,
        image_token_id=tokenizer.image_token_id,
        boi_token_id=tokenizer.boi_token_id,
        eoi_token_id=tokenizer.eoi_token_id,
        tie_word_embeddings=False,
    )
    model = tf.Gemma3ForConditionalGeneration(config)
    torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    processor = tf.Gemma3Processor(
        tf.Gemma3ImageProcessorPil(size={"height": 32, "width": 32}),
        tokenizer,
        image_seq_length=16,
        chat_template=tokenizer.chat_template,
    )
    return model, processor


def _qwen(version, vision, text):
    """Positions have three planes, and an image's tokens depend on its size."""
    tokenizer = make_tokenizer("qwen")
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = getattr(tf, f"{version}Config")(
        text_config={"vocab_size": len(tokenizer), "rope_parameters": rope, **TEXT, **text},
        vision_config={"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
        | {"out_hidden_size": 64, "patch_size": 8, "initializer_range": 0.2, **vision},
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        vision_start_token_id=tokenizer.start_token_id,
        vision_end_token_id=tokenizer.end_token_id,
    )
    size = {"shortest_edge": 32 * 32, "longest_edge": 96 * 96}
    return tf.AutoModelForImageTextToText.from_config(config), _Parts(
        tf.Qwen2VLImageProcessorPil(patch_size=8, size=size), tokenizer
    )


class _Parts:
    """A processor's files, for a family whose own class cannot be built without torchvision."""

    def __init__(self, *parts):
        self.parts = parts

    def save_pretrained(self, folder):
        for part in self.parts:
            part.save_pretrained(folder)


def qwen2_5_vl():
    model, parts = _qwen("Qwen2_5_VL", {"fullatt_block_indexes": [1], "window_size": 32}, {})
    model.generation_config.repetition_penalty = 1.05  # As the real one has.
    return model, parts


def qwen3_vl():
    vision = {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16}
    return _qwen("Qwen3VL", vision, {"head_dim": 16})


BUILDERS = {
    build.__name__: build
    for build in (llama, llava, llava_next, llava_onevision, gemma3, qwen2_5_vl, qwen3_vl)
}
# Processors with a video part, which alone needs torchvision: class, image part and options.
WITH_VIDEO = {
    "qwen2_5_vl": ("Qwen2_5_VLProcessor", "Qwen2VLImageProcessorPil", {}),
    "qwen3_vl": ("Qwen3VLProcessor", "Qwen2VLImageProcessorPil", {}),
    "llava_onevision": (
        "LlavaOnevisionProcessor",
        "LlavaOnevisionImageProcessorPil",
        {"num_image_tokens": 16},
    ),
}


def load_processor(folder):
    """The family's own processor class, less any video part."""
    family = tf.AutoConfig.from_pretrained(folder).model_type
    if family not in WITH_VIDEO:
        processor = tf.AutoProcessor.from_pretrained(folder)
        if hasattr(processor, "image_processor"):
            processor.image_processor = tf.AutoImageProcessor.from_pretrained(folder, backend="pil")
        return processor
    name, image_part, options = WITH_VIDEO[family]
    unchecked = type(name, (getattr(tf, name),), {"check_argument_for_proper_class": lambda *_: 0})
    tokenizer = tf.AutoTokenizer.from_pretrained(folder)
    images = getattr(tf, image_part).from_pretrained(folder)
    return unchecked(images, tokenizer, None, chat_template=tokenizer.chat_template, **options)


class StockText(str):
    """Also equals the texts that follow from the other side of a near tie."""

    others = ()
    __hash__ = str.__hash__

    def __eq__(self, text):
        return str.__eq__(self, text) is True or text in self.others

    def __ne__(self, text):
        return not self == text


def stock_text(model, processor, messages, max_new_tokens, *, adjust=None, **options):
    """What anyone gets from transformers alone, one prompt at a time.

    `adjust` takes each step's logits and its number.
    """
    common = {"add_generation_prompt": True, "return_dict": True, "return_tensors": "pt"}
    if hasattr(processor, "tokenizer"):
        common |= {"tokenize": True, "processor_kwargs": options}
    else:
        messages = [{**turn, "content": turn["content"][0]["text"]} for turn in messages]
    inputs = processor.apply_chat_template(messages, **common)
    start = inputs["input_ids"].shape[1]
    beginnings = [[]]

    def text_from(beginning):
        def step(ids, logits):
            written = ids[0, start:].tolist()
            if len(written) < len(beginning):
                return (torch.arange(logits.shape[1]) == beginning[len(written)]).float()[None]
            logits = adjust(logits, len(written)) if adjust else logits
            close = (logits[0] > logits.max() - NEAR_TIE).nonzero().flatten().tolist()
            beginnings.extend([*written, token] for token in close if token != logits.argmax())
            return logits

        tokens = model.generate(
            **inputs, do_sample=False, max_new_tokens=max_new_tokens, logits_processor=[step]
        )
        return processor.decode(tokens[0, start:], skip_special_tokens=True).strip()

    text = StockText(text_from(beginnings.pop()))
    while beginnings:
        text.others += (text_from(beginnings.pop()),)
    return text
