"""Small random models, saved in the forms in which pathology encoders are published.

Each function saves one, and returns its authors' forward pass from uint8 tiles.
"""

import json

import torch
import transformers
from safetensors.torch import save_file

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
SMALL = {"embed_dim": 48, "depth": 2, "num_heads": 2}
DINO = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 224}


def shaken(model):
    """Fresh LayerScales and registers are near 0, where leaving them out would hardly show."""
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.detach().add_(0.2 * torch.randn_like(weight))
    return model.eval()


def forward(run, colours):
    mean, std = map(torch.tensor, colours)

    @torch.no_grad()
    def from_tiles(tiles):
        return run(((torch.tensor(tiles) / 255 - mean) / std).permute(0, 3, 1, 2))

    return from_tiles


def with_mean(tokens, first_patch):
    return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], dim=-1)


def swiglu():
    import timm

    return {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}


def save_timm(folder, architecture, *, in_code, in_config=SMALL, loose=(), pickled=False):
    """The authors give `in_code` to create_model. Their config holds the other arguments."""
    import timm

    model = shaken(timm.create_model(architecture, **{"num_classes": 0, **in_config, **in_code}))
    data = {"input_size": [3, 224, 224], "fixed_input_size": True, "crop_pct": 1.0}
    data |= {"mean": IMAGENET[0], "std": IMAGENET[1]}
    config = {"architecture": architecture, "num_classes": 0, "model_args": in_config}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config | dict(loose) | {"pretrained_cfg": data}))
    if pickled:
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    else:
        save_file(model.state_dict(), folder / "model.safetensors")
    return model


def uni(folder):
    given = {"init_values": 1e-5, "dynamic_img_size": True}
    model = save_timm(folder, "vit_large_patch16_224", in_code=given, loose=given, pickled=True)
    return forward(model, IMAGENET)


def uni2(folder):
    given = {"img_size": 224, "patch_size": 14, "init_values": 1e-5, "mlp_ratio": 2.66667 * 2}
    given |= {"no_embed_class": True, "reg_tokens": 8, "dynamic_img_size": True, **swiglu()}
    return forward(
        save_timm(folder, "vit_giant_patch14_224", in_code=given, pickled=True), IMAGENET
    )


def virchow(folder, registers=0):
    stated = SMALL | {"img_size": 224, "init_values": 1e-5, "num_classes": 0, "mlp_ratio": 5.3375}
    stated |= {"global_pool": "", "dynamic_img_size": True, "reg_tokens": registers}
    model = save_timm(folder, "vit_huge_patch14_224", in_code=swiglu(), in_config=stated)
    return forward(lambda pixels: with_mean(model(pixels), 1 + registers), IMAGENET)


def virchow2(folder):
    return virchow(folder, registers=4)


def optimus(folder):
    given = {"init_values": 1e-5, "dynamic_img_size": False, "img_size": 224}
    return forward(save_timm(folder, "vit_giant_patch14_reg4_dinov2", in_code=given), OPTIMUS)


def gigapath(folder):
    stated = SMALL | {"img_size": 224, "patch_size": 16, "init_values": 1e-5, "num_classes": 0}
    model = save_timm(folder, "vit_giant_patch14_dinov2", in_code={}, in_config=stated)
    return forward(model, IMAGENET)


def edit_config(folder, **values):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def save_dino(folder, family, colours, **options):
    config = getattr(transformers, f"{family}Config")(**DINO, **options)
    model = shaken(getattr(transformers, f"{family}Model")(config))
    model.save_pretrained(folder)
    if colours:
        mean, std = colours
        transformers.BitImageProcessorPil(image_mean=mean, image_std=std).save_pretrained(folder)
    return lambda pixels: model(pixels).last_hidden_state


def phikon(folder):
    tokens = save_dino(folder, "Dinov2", IMAGENET, patch_size=16)
    return forward(lambda pixels: tokens(pixels)[:, 0], IMAGENET)


def hibou(folder):
    tokens = save_dino(folder, "Dinov2WithRegisters", HIBOU, patch_size=14, use_swiglu_ffn=True)
    code = {
        "AutoConfig": "configuration_dinov2.Dinov2ConfigWithRegisters",
        "AutoModel": "modeling_dinov2.Dinov2ModelWithRegisters",
    }
    architectures = ["Dinov2ModelWithRegisters"]
    edit_config(folder, model_type="dinov2", auto_map=code, architectures=architectures)
    return forward(lambda pixels: tokens(pixels)[:, 0], HIBOU)


def midnight(folder):
    tokens = save_dino(folder, "Dinov2", None, use_swiglu_ffn=True)
    return forward(lambda pixels: with_mean(tokens(pixels), 1), ((0.5,) * 3, (0.5,) * 3))
