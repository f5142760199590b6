"""Loads a checkpoint whole, or refuses it: a network built in part gives plausible vectors."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from icl_eval.slides.encoders.published import is_timm, read_config, refusal
from icl_eval.slides.recipe import NetworkRecipe
from icl_eval.support.errors import InputError, first_line, some
from icl_eval.support.hub import ModelSource, quiet_loading

Config = Mapping[str, Any]
MAY_BE_MISSING = ("pooler.", "mask_token", "num_batches_tracked")
# Parts that come after the features, or serve only in training.
MAY_BE_UNUSED = re.compile(
    r"(\w+_)?(classifier|head|pooler)\.|(fc|head_dist|last_linear|classif|decoder)\."
    r"|(text_model|text_projection|visual_projection)\.|logit_(scale|bias)$|(.+\.)?mask_token$"
)
NEEDS_RECIPE = (
    "If it is a copy of an encoder in docs/encoders.md, name its recipe with --index. "
    "Otherwise write a recipe for it, or give your own encoder, as that page shows."
)


def load_model(source: ModelSource, recipe: NetworkRecipe) -> tuple[Any, bool]:
    """The vision model, and whether its pooler can be trusted."""
    stated = read_config(source)
    own_code = (stated.get("auto_map") or {}).keys() & {"AutoConfig", "AutoModel"}
    if own_code and recipe.architecture is None:
        raise refusal(source, "it needs its own code, which we do not run", NEEDS_RECIPE)
    with _explained(source):
        model, report = transformers.AutoModel.from_pretrained(
            source.location,
            **_config(source, stated, recipe),
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            trust_remote_code=False,
            **source.pin,
        )
        missing, unused = sorted(report["missing_keys"]), _unused(model, stated, report)
    if hasattr(model, "vision_model"):  # CLIP and SigLIP also hold a text tower.
        model = model.vision_model
        missing = [key for key in missing if key.startswith("vision_model.")]
    if model.main_input_name != "pixel_values":
        raise refusal(source, "it does not take images alone")
    for fault, keys in {
        "its files lack the weights {}": [
            key for key in missing if not any(part in key for part in MAY_BE_MISSING)
        ],
        "the weights {} have other shapes than its config gives": sorted(
            key for key, *_ in report["mismatched_keys"]
        ),
        "the weights {} would be left unused": unused,
    }.items():
        if keys:
            names = some((key.removeprefix("timm_model.") for key in keys), 2)
            raise refusal(source, fault.format(names), NEEDS_RECIPE)
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0  # A masked autoencoder would hide most of each tile.
    # ViT's dense pooler is never trained, though some checkpoints store its random weights.
    dense_pooler = hasattr(getattr(model, "pooler", None), "dense")
    return model, not dense_pooler and not any("pooler." in key for key in missing)


def load_processor(source: ModelSource) -> Any:
    options: dict[str, Any] = {**source.pin, "trust_remote_code": False}
    with _explained(source):
        try:
            # Left to itself, transformers picks another backend where torchvision is installed.
            processor = transformers.AutoImageProcessor.from_pretrained(
                source.location, backend="pil", **options
            )
        except OSError as error:
            raise refusal(source, "its files do not state its colours", NEEDS_RECIPE) from error
    if "AutoImageProcessor" in getattr(processor, "auto_map", {}):
        raise refusal(source, "its processor needs its own code, which we do not run", NEEDS_RECIPE)
    return processor


def _config(source: ModelSource, stated: Config, recipe: NetworkRecipe) -> dict[str, Any]:
    """Arguments for `from_pretrained`. The recipe fills in what the config leaves unsaid."""
    if is_timm(stated):
        return {"config": _timm_config(source, stated, recipe)}
    if not (recipe.architecture or recipe.arguments):
        return {}
    values = {**recipe.arguments, **stated}
    model_type = values.pop("model_type", None)
    model_type = recipe.architecture or model_type
    values.pop("auto_map", None)
    return {"config": transformers.AutoConfig.for_model(model_type, **values)}


def _timm_config(source: ModelSource, stated: Config, recipe: NetworkRecipe) -> Any:
    try:
        import timm
    except ImportError as error:
        fix = 'In the checkout, run: pip install ".[timm]"'
        raise InputError(f"{source.name} needs timm. {fix}") from error

    arguments: dict[str, Any] = {**recipe.arguments, **(stated.get("model_args") or {})}
    arguments.pop("num_classes", None)  # transformers sets it to 0 itself.
    for name in [name for name in arguments if name.endswith("_layer")]:
        layers = (getattr(home, str(arguments[name]), None) for home in (timm.layers, torch.nn))
        arguments[name] = next(filter(None, layers), arguments[name])
    # timm sizes a network by its config's input_size, and transformers does not.
    data = stated.get("pretrained_cfg") or {}
    sizes = {name: data[name] for name in ("input_size", "fixed_input_size") if name in data}
    return transformers.TimmWrapperConfig(
        architecture=recipe.architecture or stated["architecture"],
        model_args={"pretrained_cfg_overlay": sizes, **arguments},
    )


def _unused(model: Any, stated: Config, report: Mapping[str, Any]) -> list[str]:
    prefix = f"{model.base_model_prefix}."
    left = {k for k in report["unexpected_keys"] if not MAY_BE_UNUSED.match(k.removeprefix(prefix))}
    saved_as = getattr(transformers, next(iter(stated.get("architectures") or []), ""), None)
    if left and saved_as and saved_as.config_class is type(model.config) and not is_timm(stated):
        # A task's model, such as BeitForMaskedImageModeling, knows which weights are its head's.
        with torch.device("meta"):
            left -= {k for k in saved_as(model.config).state_dict() if not k.startswith(prefix)}
    return sorted(left)


@contextmanager
def _explained(source: ModelSource) -> Iterator[None]:
    try:
        with quiet_loading():
            yield
    except InputError:
        raise
    except Exception as error:  # A bad config or a damaged file can raise nearly anything.
        raise refusal(source, first_line(error)) from error
